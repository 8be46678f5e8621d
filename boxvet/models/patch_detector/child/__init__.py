"""The part that imports torch, and so runs in the child process."""
