"""Pure functions: arrays or boxes in, numbers out."""

from boxvet.metrics.catalogue import METRICS, Metric, Scores
from boxvet.metrics.embedding import Reference, compare
from boxvet.metrics.layouts import Layout, compare_boxes
from boxvet.metrics.neighbours import nearest

__all__ = ["METRICS", "Layout", "Metric", "Reference", "Scores", "compare", "compare_boxes", "nearest"]
