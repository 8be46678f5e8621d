"""Findings as one HTML page, with its figures and tables beside it."""
