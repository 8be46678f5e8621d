"""Decides which images people review, in what order, and when they may stop."""
