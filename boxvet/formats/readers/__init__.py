"""A module for each format, with `find` for its files in a tree and `read` for their annotations."""
