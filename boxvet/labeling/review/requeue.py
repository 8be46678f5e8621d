"""Sends reviewed images for a second review."""

import json
import math
from collections.abc import Sequence

from boxvet.errors import BoxvetError
from boxvet.labeling.review.rounds import add_request, settle, shown_regions
from boxvet.labeling.review.states import DECIDED, SECOND_REVIEW
from boxvet.shuffle import shuffle_key
from boxvet.workspace import Workspace

REQUEUEABLE = (*DECIDED, "skipped")
_NEVER_SEEN = "Someone asked for this image to be looked at."


def request_second_review(
    workspace: Workspace,
    pool: str,
    sources: Sequence[str],
    states: Sequence[str],
    annotator: str | None,
    share: float,
) -> int:
    """Mark the images that pass every given filter; the next push sends them. Returns how many."""
    known_states = (*REQUEUEABLE, "certified")
    if unknown := set(states) - set(known_states):
        raise BoxvetError(f"--state takes {', '.join(known_states)}, and not {', '.join(sorted(unknown))}.")
    if not 0 < share <= 1:
        raise BoxvetError(f"--share must be above 0 and at most 1, such as 0.1, and not {share}.")
    with workspace.transaction():
        members = workspace.db.execute(
            """SELECT members.image, members.image || suffix AS file, source, state, annotator, regions
            FROM members JOIN images ON images.id = members.image
            LEFT JOIN review_events ON review_events.id = members.answer WHERE members.pool = ? AND left_out = ''""",
            [pool],
        ).fetchall()
        named = set(sources)
        if missing := named - {member[column] for member in members for column in ("source", "file")}:
            raise BoxvetError(
                f"The pool {pool} has no image {', '.join(sorted(missing))}. "
                f"Use the `source` or `file` column of pools/{pool}/manifest.csv."
            )
        annotators = sorted({member["annotator"] for member in members} - {None})
        if annotator and annotator not in annotators:
            raise BoxvetError(f"No answer in {pool} is by {annotator}. There are: {', '.join(annotators) or 'none'}.")
        chosen = [
            member
            for member in members
            if member["state"] in (states or (known_states if named else REQUEUEABLE))
            and (not named or named & {member["source"], member["file"]})
            and annotator in (None, member["annotator"])
        ]
        chosen.sort(key=lambda member: shuffle_key(member["image"], "second review"))
        chosen = chosen[: math.ceil(round(share * len(chosen), 9))]
        for member in chosen:
            if member["regions"] is None:
                why = "This image was skipped before." if member["state"] == "skipped" else _NEVER_SEEN
                shown = shown_regions(workspace, pool, member["image"], 0)
            else:
                why = f"Second review of an answer by {member['annotator']} ({member['state']}). Yours replaces it."
                shown = json.loads(member["regions"])
            add_request(workspace, pool, member["image"], SECOND_REVIEW, why, shown)
            settle(workspace, pool, member["image"])
    return len(chosen)
