"""What the scheduler needs of wherever runs are trained."""

from pathlib import Path
from typing import NamedTuple, Protocol

from boxvet.models.yolo.jobs import Epoch, Trained
from boxvet.models.yolo.training import Training


class Interrupted(NamedTuple):
    """The run stopped through no fault of its own, and should be started again."""

    cause: str


type News = Epoch | Trained | Interrupted | Exception


class Executor(Protocol):
    def capacity(self) -> int:
        """How many runs can train at once, as far as is known."""

    def has_room(self) -> bool: ...

    def start(self, name: str, training: Training, folder: Path) -> str:
        """Begin, or go on from the checkpoint in `folder`, where the run's files end up. Returns where it runs."""

    def wait(self, seconds: float) -> list[tuple[str, News]]:
        """News by name, as soon as there is any. All but an `Epoch` mean that the run has ended."""

    def close(self) -> None:
        """Stop whatever is running."""
