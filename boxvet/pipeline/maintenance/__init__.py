"""The commands that look after a workspace: status, backup, doctor and repair."""
