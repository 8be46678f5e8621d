"""Pure functions on a results table, and the report."""

from boxvet.analysis.findings import Findings, analyse
from boxvet.analysis.reading import read_results

__all__ = ["Findings", "analyse", "read_results"]
