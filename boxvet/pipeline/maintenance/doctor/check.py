"""What one check found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    subject: str
    outcome: Literal["ok", "note", "problem"]
    """A note is about something that is not set up yet, or could not be checked."""
    finding: str
    remedy: str = ""
