"""Storage: the settings, the ledger and the image store."""

from boxvet.workspace.folder import SPLITS, LabelledImage, Workspace

__all__ = ["SPLITS", "LabelledImage", "Workspace"]
