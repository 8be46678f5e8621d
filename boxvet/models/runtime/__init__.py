"""What every network needs: the child process that it runs in, its device and its memory."""
