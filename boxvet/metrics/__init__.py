"""Pure functions: arrays or boxes in, numbers out."""
