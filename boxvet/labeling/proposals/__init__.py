"""Where the first boxes come from: the teacher, its thresholds and its refits."""
