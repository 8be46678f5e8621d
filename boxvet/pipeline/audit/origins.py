"""Where each proposed box came from."""

from functools import cache
from pathlib import Path
from typing import Any

from boxvet.boxes import Box, Boxes
from boxvet.files import write_csv
from boxvet.workspace import Workspace

_COLUMNS = ("source", "state", "class", "left", "top", "right", "bottom", "confidence", "origins", "prompt")


def origins(workspace: Workspace, *, pool: str, out: Path | str | None = None) -> list[dict[str, Any]]:
    """A row for each box that a pool's proposals show, with the `origins` that had a box there.

    For a reviewed image these are the boxes that the reviewer started from. With `out`, they are also written as CSV.
    """
    workspace.check_pool(pool)
    ledger = workspace.ledger
    proposals = sorted(ledger.proposals.of_pool(pool), key=lambda proposal: proposal.source)
    prompts = ledger.prompts.of(pool, [proposal.image for proposal in proposals])

    @cache
    def name_of(proposer: int | None) -> str:
        return ledger.proposers.get(proposer).name if proposer else "came with the image"

    rows: list[dict[str, Any]] = []
    for proposal in proposals:
        backers = ledger.proposers.origins(proposal.proposer, proposal.image) if proposal.proposer else None
        backers_of = _by_box(proposal.candidates, backers) if backers else {}
        for box in proposal.regions.values():
            names = [name_of(proposer) for proposer in backers_of.get(box, [proposal.proposer])]
            values = (proposal.source, proposal.state.value, workspace.classes[box.class_id], *box.corners, box.score)
            rows.append(dict(zip(_COLUMNS, (*values, names, prompts.get(proposal.image, "")), strict=True)))
    if out is not None:
        cells = ((row | {"origins": "; ".join(row["origins"])}).values() for row in rows)
        write_csv(Path(out).expanduser(), _COLUMNS, cells)
    return rows


def _by_box(candidates: Boxes, backers: list[list[int]]) -> dict[Box, list[int]]:
    return {Box._make(row): own for row, own in zip(candidates.to_rows(), backers, strict=True)}
