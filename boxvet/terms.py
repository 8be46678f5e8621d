"""The audit's vocabulary, which the ledger's rows and the labelling code share. docs/glossary.md explains the words."""

from enum import Enum, StrEnum, auto
from typing import NamedTuple


class State(StrEnum):
    """Where a pool's image stands. A single answer's verdict is also one of these."""

    PENDING = "pending"
    ACCEPTED = "accepted"
    CORRECTED = "corrected"
    EMPTY = "empty"
    REJECTED = "rejected"
    SKIPPED = "skipped"
    CONFLICT = "conflict"
    SUSPECT = "suspect"
    PROVIDED = "provided"
    CERTIFIED = "certified"
    SPARE = "spare"


OPEN = (State.PENDING, State.CONFLICT, State.SUSPECT)
"""An audit is finished when no image is in one of these."""
CONFIRMED = (State.ACCEPTED, State.CORRECTED, State.EMPTY)
"""A person has said which boxes the image has."""
DECIDED = (*CONFIRMED, State.REJECTED)
LABELLED = (State.ACCEPTED, State.CORRECTED, State.PROVIDED, State.CERTIFIED)
"""The image has boxes to train on."""


class Handling(StrEnum):
    """What the pool does with an image, as opposed to what reviewers said about it. The two make up its state."""

    AS_REVIEWED = "as reviewed"
    SPARE = "spare"
    CERTIFIED = "certified"
    REMOVED = "removed"
    """It would have been deleted, but answers to its check task refer to it. Users see it as skipped."""
    LEAK = "leak"
    """It was made from a held-out image, so no answer can let it in. Users see it as skipped."""


class ProposerKind(StrEnum):
    """What a source of boxes is."""

    TEACHER = "teacher"
    BROUGHT = "brought"
    """Predictions or layouts from the user's files."""
    RESIZED = "resized"
    """The teacher, at another size."""
    POOL_REFIT = "pool refit"
    """The teacher, trained further for one pool."""
    PATCH_DETECTOR = "patch detector"
    TIGHTENER = "tightener"
    FUSION = "fusion"
    """It makes its boxes from those of others."""


class Mark(StrEnum):
    """A review event that is about an earlier answer, and is none itself."""

    WITHDRAWN = "withdrawn"
    RESTORED = "restored"


class Cause(StrEnum):
    """Why an image was put to annotators."""

    PROPOSAL = "proposal"
    CONFLICT = "conflict"
    SUSPECT = "suspect"
    SECOND_REVIEW = "second review"
    CHECK = "check"


class TaskKind(Enum):
    FIRST_REVIEW = auto()
    """It shows the image's proposal."""
    LATER_REVIEW = auto()
    """It starts from an earlier answer."""
    CHECK = auto()
    """It has a planted fault. Its answers are about the reviewer, and have no say in the image's state."""


FIRST_ROUND, CHECK_ROUND = 0, -1
"""How the ledger stores those two kinds of task. Later reviews count up from 1."""


class RequestKey(NamedTuple):
    """Names one occasion on which an image was put to annotators. Each has one task on the server."""

    pool: str
    image: str
    round: int = FIRST_ROUND

    @classmethod
    def of_check(cls, pool: str, image: str) -> RequestKey:
        return cls(pool, image, CHECK_ROUND)

    @property
    def kind(self) -> TaskKind:
        if self.round == FIRST_ROUND:
            return TaskKind.FIRST_REVIEW
        return TaskKind.CHECK if self.round == CHECK_ROUND else TaskKind.LATER_REVIEW

    @property
    def first_review(self) -> RequestKey:
        """The request that shows the same image's proposal."""
        return RequestKey(self.pool, self.image)


class Action(StrEnum):
    """What a reviewer did to a box."""

    KEPT = "kept"
    MOVED = "moved"
    RELABELLED = "relabelled"
    DELETED = "deleted"
    ADDED = "added"


class Edit(NamedTuple):
    action: Action
    region: str
    class_id: int
    """The proposed class, or the drawn one for an added box."""
