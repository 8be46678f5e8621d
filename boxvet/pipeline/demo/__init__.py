"""`boxvet demo`, with its toy scenes and its simulated annotator."""
