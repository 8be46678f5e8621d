"""The commands that bring images into a workspace and take them out: init, add, generate, export, remove."""
