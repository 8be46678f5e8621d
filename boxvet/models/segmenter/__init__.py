"""Tightens boxes to the outline of what they hold, with SAM 2. The network runs in a child process."""
