"""From the real dataset to mixes, runs and results."""
