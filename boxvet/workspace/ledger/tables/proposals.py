"""Each image's proposal, which is the request of its first round, and its place in the queue."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from boxvet.boxes import Boxes, Regions
from boxvet.terms import DECIDED, FIRST_ROUND, Cause, State
from boxvet.workspace.ledger.sql import UNTOUCHED_SQL, Table, decode_candidates, decode_regions, sql_list

_PROPOSED = f"""members JOIN requests
    ON requests.pool = members.pool AND requests.image = members.image AND requests.round = {FIRST_ROUND}"""
_PROPOSALS = f"""SELECT members.image, id || suffix, source, width, height, state, labels, members.teacher, conf,
        coalesce(disagreement, 0), version, regions, boxes
    FROM {_PROPOSED} JOIN images ON images.id = members.image
    LEFT JOIN candidates ON candidates.teacher = members.teacher AND candidates.image = members.image
    WHERE members.pool = ?1"""


class Proposal(NamedTuple):
    image: str
    name: str
    source: str
    size: tuple[int, int]
    state: State
    labels: str | None
    proposer: int | None
    """None if the boxes came with the image."""
    conf: float | None
    """The threshold, if the user fixed one."""
    disagreement: float
    """Among the proposers that its boxes were fused from."""
    version: int
    stored_regions: str
    stored_candidates: str | None
    """These two are decoded on demand, since most callers need few of a large pool's."""

    @property
    def regions(self) -> Regions:
        return decode_regions(self.stored_regions)

    @property
    def boxes(self) -> Boxes:
        return Boxes.from_rows(json.loads(self.stored_regions).values())

    @property
    def candidates(self) -> Boxes:
        return decode_candidates(self.stored_candidates)


class Proposals(Table):
    def find(self, pool: str, image: str) -> Proposal | None:
        found = self._proposals("members.image = ?2", pool, image)
        return found[0] if found else None

    def of_pool(self, pool: str, states: Iterable[State] = State, limit: int = -1) -> list[Proposal]:
        """By id. Ids are hashes, so the first few are a random few."""
        return self._proposals(f"state IN {sql_list(states)} ORDER BY members.image LIMIT ?2", pool, limit)

    def with_sources(self, pool: str, sources: Sequence[str]) -> list[Proposal]:
        condition = "source IN (SELECT value FROM json_each(?2)) ORDER BY members.image"
        return self._proposals(condition, pool, json.dumps(list(sources)))

    def untouched(
        self, pool: str, states: Iterable[State], among: Sequence[str] | None = None, in_queue_order: bool = False
    ) -> list[Proposal]:
        """Of the images in these states that nobody has answered or skipped, and that are in their first round."""
        condition = f"state IN {sql_list(states)} AND {UNTOUCHED_SQL}"
        order = "ORDER BY place, source" if in_queue_order else "ORDER BY members.image"
        if among is None:
            return self._proposals(f"{condition} {order}", pool)
        is_among = "members.image IN (SELECT value FROM json_each(?2))"
        return self._proposals(f"{condition} AND {is_among} {order}", pool, json.dumps(among))

    def has_improvable(self, pool: str, except_by: Sequence[int] = ()) -> bool:
        """Whether an untouched image waits with a proposer's boxes, at thresholds that boxvet chose."""
        query = f"""SELECT 1 FROM members WHERE pool = ? AND state = 'pending' AND conf IS NULL
            AND teacher IS NOT NULL AND teacher NOT IN (SELECT value FROM json_each(?)) AND {UNTOUCHED_SQL}"""
        return self._exists(query, pool, json.dumps(except_by))

    def proposers_of_untouched(self, pool: str, states: Iterable[State]) -> list[int | None]:
        query = (
            f"SELECT DISTINCT teacher FROM members WHERE pool = ? AND state IN {sql_list(states)} AND {UNTOUCHED_SQL}"
        )
        return self._column(query, pool)

    def decided(self, pool: str, proposers: Sequence[int | None], limit: int) -> list[Proposal]:
        """Those by one of these proposers, the latest reviews first."""
        condition = f"""state IN {sql_list(DECIDED)}
            AND coalesce(members.teacher, 0) IN (SELECT coalesce(value, 0) FROM json_each(?2))
            ORDER BY answer DESC LIMIT ?3"""
        return self._proposals(condition, pool, json.dumps(proposers), limit)

    def sources_next_in_queue(self, pool: str, count: int) -> list[str]:
        query = f"SELECT source FROM {_PROPOSED} WHERE members.pool = ? AND state = 'pending' ORDER BY place, source"
        return self._column(f"{query} LIMIT ?", pool, count)

    def _proposals(self, condition: str, *values: object) -> list[Proposal]:
        return [
            Proposal(image, name, source, (width, height), State(state), *rest)
            for image, name, source, width, height, state, *rest in self._rows(f"{_PROPOSALS} AND {condition}", *values)
        ]


class ProposalsWriter(Proposals):
    def claim(self, pool: str, image: str, conf: float | None) -> bool:
        """Note the threshold for an image's first proposal. Returns False if another command has proposed for it."""
        statement = "UPDATE members SET conf = ? WHERE pool = ? AND image = ? AND teacher IS NULL"
        return bool(self._change(statement, conf, pool, image))

    def store(
        self, pool: str, image: str, proposer: int, version: int, why: str, regions: Regions, first_place: float
    ) -> None:
        """An earlier proposal is kept, as someone may have it open. The image also keeps its place in the queue."""
        self._change(
            f"""INSERT INTO earlier_proposals SELECT members.pool, members.image, version, teacher, why, regions
            FROM {_PROPOSED} WHERE members.pool = ? AND members.image = ?""",
            pool,
            image,
        )
        statement = f"""INSERT INTO requests (pool, image, round, cause, after_event, version, why, regions, place)
            VALUES (?, ?, {FIRST_ROUND}, '{Cause.PROPOSAL}', 0, ?, ?, ?, ?)
            ON CONFLICT DO UPDATE SET why = excluded.why, regions = excluded.regions, version = excluded.version"""
        self._change(statement, pool, image, version, why, json.dumps(regions), first_place)
        self._set_proposer(pool, image, proposer)

    def go_back_to(self, pool: str, image: str, version: int) -> None:
        """Make an earlier version the proposal again. Does nothing if there is no such earlier version."""
        query = "SELECT teacher, why, regions FROM earlier_proposals WHERE pool = ? AND image = ? AND version = ?"
        if earlier := self._row(query, pool, image, version):
            proposer, why, regions = earlier
            statement = f"""UPDATE requests SET version = ?, why = ?, regions = ?
                WHERE pool = ? AND image = ? AND round = {FIRST_ROUND}"""
            self._change(statement, version, why, regions, pool, image)
            self._set_proposer(pool, image, proposer)

    def set_places(self, pool: str, places: Mapping[str, float]) -> None:
        """By image. The lowest is served first."""
        statement = f"UPDATE requests SET place = ? WHERE pool = ? AND image = ? AND round = {FIRST_ROUND}"
        self._change_each(statement, [(place, pool, image) for image, place in places.items()])

    def place_by_mean_confidence(self, pool: str) -> None:
        """Places that differ from that only by rounding stay, so that the server need not be told."""
        mean = "coalesce((SELECT avg(json_extract(value, '$[5]')) FROM json_each(regions)), 0)"
        statement = f"""UPDATE requests SET place = {mean}
            WHERE pool = ? AND round = {FIRST_ROUND} AND abs(place - {mean}) > 1e-9"""
        self._change(statement, pool)

    def _set_proposer(self, pool: str, image: str, proposer: int | None) -> None:
        self._change("UPDATE members SET teacher = ? WHERE pool = ? AND image = ?", proposer, pool, image)
