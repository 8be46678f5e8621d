"""The code that runs in the child process, where the hub cannot be reached."""
