"""Storage: the settings, the ledger and the image store."""

from boxvet.workspace.folder import SPLITS, Workspace
from boxvet.workspace.ledger.tables.images import LabelledImage

__all__ = ["SPLITS", "LabelledImage", "Workspace"]
