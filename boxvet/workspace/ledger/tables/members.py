"""The images of each pool, and their states.

Nothing writes a state. The schema derives it from two columns: `review`, which is what reviewers said, and
`handling`, which is what the pool does with the image.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from boxvet.terms import CONFIRMED, DECIDED, FIRST_ROUND, Handling, State
from boxvet.workspace.ledger.sql import UNANSWERED_SQL, UNTOUCHED_SQL, Table, sql_list
from boxvet.workspace.ledger.tables.images import LabelledImage

MANIFEST_COLUMNS = ("file", "source", "state", "reason", "annotator", "answered_at", "seconds", "teacher", "image")

_MEMBERS = """SELECT image, id || suffix, source, width, height, state, handling, labels, answer
    FROM members JOIN images ON id = image WHERE pool = ?1"""
_UNPROPOSED = """state IN ('pending', 'spare')
    AND NOT EXISTS (SELECT 1 FROM requests WHERE requests.pool = ?1 AND requests.image = members.image)"""


class Member(NamedTuple):
    image: str
    name: str
    """Its file's, in the store."""
    source: str
    width: int
    height: int
    state: State
    handling: Handling
    labels: str | None
    """YOLO rows: provided, certified, or of the answer that counts."""
    answer: int | None
    """The review event that counts."""


class Untouched(NamedTuple):
    """An image that nobody has answered or skipped as of the last pull, and that is in its first round."""

    image: str
    state: State
    has_boxes: bool
    """It has a proposal, with at least one box."""
    was_rejected_as_check: bool


class Unanswered(NamedTuple):
    image: str
    state: State
    has_answered_check: bool


class Members(Table):
    def find(self, pool: str, image: str) -> Member | None:
        found = self._members("image = ?2", pool, image)
        return found[0] if found else None

    def of_pool(self, pool: str, states: Iterable[State] = State) -> list[Member]:
        return self._members(f"state IN {sql_list(states)} ORDER BY image", pool)

    def without_proposal(self, pool: str) -> list[Member]:
        return self._members(f"{_UNPROPOSED} ORDER BY source", pool)

    def await_proposals(self, pool: str) -> bool:
        return self._exists(f"SELECT 1 FROM members WHERE pool = ?1 AND {_UNPROPOSED}", pool)

    def ids(self, pool: str, states: Iterable[State]) -> set[str]:
        return set(self._column(f"SELECT image FROM members WHERE pool = ? AND state IN {sql_list(states)}", pool))

    def names(self, pool: str, states: Iterable[State] = State) -> set[str]:
        """Of their files in the store."""
        query = (
            f"SELECT id || suffix FROM members JOIN images ON id = image WHERE pool = ? AND state IN {sql_list(states)}"
        )
        return set(self._column(query, pool))

    def sources(self, pool: str) -> dict[str, str]:
        """By image."""
        return dict(self._rows("SELECT image, source FROM members WHERE pool = ?", pool))

    def labelled(self, pool: str, states: Iterable[State]) -> list[LabelledImage]:
        query = f"""SELECT id || suffix, width, height, labels, '', state = 'certified'
            FROM members JOIN images ON id = image WHERE pool = ? AND state IN {sql_list(states)}"""
        return [LabelledImage(*row) for row in self._rows(query, pool)]

    def confirmed(self, pool: str) -> list[LabelledImage]:
        """The images whose boxes a person has given, the latest answer first."""
        query = f"""SELECT id || suffix, width, height, labels FROM members JOIN images ON id = image
            WHERE pool = ? AND state IN {sql_list(CONFIRMED)} ORDER BY answer DESC"""
        return [LabelledImage(*row) for row in self._rows(query, pool)]

    def state_counts(self, pool: str) -> Counter[State]:
        rows = self._rows("SELECT state, count(*) FROM members WHERE pool = ? GROUP BY state", pool)
        return Counter({State(state): count for state, count in rows})

    def count(self, pool: str) -> int:
        return self._count("SELECT count(*) FROM members WHERE pool = ?", pool)

    def count_decided_without_answer(self) -> int:
        """0, unless the ledger is damaged."""
        return self._count(f"SELECT count(*) FROM members WHERE state IN {sql_list(DECIDED)} AND answer IS NULL")

    def mean_size(self, pool: str) -> tuple[float, float]:
        query = "SELECT avg(width), avg(height) FROM members JOIN images ON id = image WHERE pool = ?"
        width, height = self._row(query, pool)
        return width, height

    def untouched(self, pool: str) -> list[Untouched]:
        rows = self._rows(
            f"""SELECT members.image, state, coalesce(regions != '{{}}', FALSE), EXISTS (
                SELECT 1 FROM review_events WHERE pool = ?1 AND image = members.image AND verdict = 'rejected')
            FROM members LEFT JOIN requests
                ON requests.pool = ?1 AND requests.image = members.image AND round = {FIRST_ROUND}
            WHERE members.pool = ?1 AND {UNTOUCHED_SQL}""",
            pool,
        )
        return [Untouched(image, State(state), has_boxes, rejected) for image, state, has_boxes, rejected in rows]

    def unanswered(self, pool: str) -> list[Unanswered]:
        """Those that nobody has answered or skipped, other than as a check."""
        rows = self._rows(
            f"""SELECT image, state, EXISTS (SELECT 1 FROM review_events WHERE pool = ?1 AND image = members.image)
            FROM members WHERE pool = ?1 AND {UNANSWERED_SQL}""",
            pool,
        )
        return [Unanswered(image, State(state), has_check) for image, state, has_check in rows]

    def manifest(self, pool: str, with_file: Iterable[State]) -> Iterator[Sequence[object]]:
        """Rows of `MANIFEST_COLUMNS`. Only images in the states `with_file` have a file."""
        return self._connection.execute(
            f"""SELECT CASE WHEN state IN {sql_list(with_file)} THEN images.id || suffix ELSE '' END,
                source, state, members.reason, annotator, answered_at, seconds, teacher, images.id
            FROM members JOIN images ON images.id = members.image
            LEFT JOIN review_events ON review_events.id = members.answer
            WHERE members.pool = ? ORDER BY source""",
            [pool],
        )

    def _members(self, condition: str, *values: object) -> list[Member]:
        rows = self._rows(f"{_MEMBERS} AND {condition}", *values)
        return [
            Member(image, name, source, width, height, State(state), Handling(handling), labels, answer)
            for image, name, source, width, height, state, handling, labels, answer in rows
        ]


class MembersWriter(Members):
    def add(self, pool: str, image: str, source: str, provided_labels: str | None) -> None:
        review = State.PENDING if provided_labels is None else State.PROVIDED
        statement = "INSERT INTO members (pool, image, source, review, labels) VALUES (?, ?, ?, ?, ?)"
        self._change(statement, pool, image, source, review, provided_labels)

    def delete(self, pool: str, images: Iterable[str]) -> None:
        """With their requests. None of them may have a review event."""
        keys = [(pool, image) for image in images]
        self._change_each("DELETE FROM requests WHERE pool = ? AND image = ?", keys)
        self._change_each("DELETE FROM members WHERE pool = ? AND image = ?", keys)

    def set_source(self, pool: str, image: str, source: str) -> None:
        self._change("UPDATE members SET source = ? WHERE pool = ? AND image = ?", source, pool, image)

    def replace_provided_labels(self, pool: str, image: str, labels: str) -> None:
        self._change("UPDATE members SET labels = ? WHERE pool = ? AND image = ?", labels, pool, image)

    def set_review(
        self, pool: str, image: str, review: State, reason: str, labels: str | None, answer: int | None
    ) -> None:
        """Note what reviewers said. That outranks any handling by the pool, except that a leak stays out."""
        statement = f"""UPDATE members
            SET review = ?, reason = ?, labels = ?, answer = ?, handling = '{Handling.AS_REVIEWED}'
            WHERE pool = ? AND image = ? AND handling != '{Handling.LEAK}'"""
        self._change(statement, review, reason, labels, answer, pool, image)

    def set_handling(self, pool: str, images: Iterable[str], handling: Handling, reason: str = "") -> None:
        """Note what the pool does with these images. They are left with no labels."""
        statement = """UPDATE members SET handling = ?, reason = ?, labels = NULL, answer = NULL
            WHERE pool = ? AND image = ?"""
        self._change_each(statement, [(handling, reason, pool, image) for image in images])

    def certify(self, pool: str, labels_by_image: Mapping[str, str]) -> None:
        statement = f"UPDATE members SET handling = '{Handling.CERTIFIED}', labels = ? WHERE pool = ? AND image = ?"
        self._change_each(statement, [(labels, pool, image) for image, labels in labels_by_image.items()])
