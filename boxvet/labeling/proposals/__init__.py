"""Where the first boxes come from: the proposers, their fusion, thresholds and improvements."""
