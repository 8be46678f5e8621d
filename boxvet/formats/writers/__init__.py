"""Writes datasets for other tools, a module for each format."""
