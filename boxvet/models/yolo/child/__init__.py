"""The code that runs in the child process, cut off from the network and from the user's own settings."""
