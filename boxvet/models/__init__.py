"""The neural networks. Each runs in a child process, so that the rest of boxvet imports no torch."""
