"""Exports from the real editor, each through `pull-reviewed --export` with no server."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import CASES_FOLDER, PROPOSAL, PROPOSED_ROWS, cli, manifest, members, pool_labels, propose, states
from ledger_edits import change_review_events, delete_review_events, stored_events

import boxvet
from boxvet.boxes import Boxes
from boxvet.labeling.studio.task_json import task_key
from boxvet.terms import RequestKey

CASES = CASES_FOLDER / "label-studio"
VEHICLE, BUILDING = PROPOSED_ROWS
AIRCRAFT = [2, 0.21875, 0.71875, 0.1875, 0.1875]
OUTCOMES = {
    "accept": ("accepted", [VEHICLE, BUILDING]),
    "move": ("corrected", [[0, 0.3125, 0.21875, 0.25, 0.125], BUILDING]),
    "move_and_undo": ("accepted", [VEHICLE, BUILDING]),
    "relabel": ("corrected", [[2, *VEHICLE[1:]], BUILDING]),
    "delete_one": ("corrected", [VEHICLE]),
    "draw": ("corrected", [VEHICLE, BUILDING, AIRCRAFT]),
    "draw_no_label": ("accepted", [VEHICLE, BUILDING]),
    "rotate": ("corrected", [VEHICLE, [1, 0.625, 0.6875, 0.403497, 0.449684]]),
    "rotate_by_panel": ("corrected", [VEHICLE, [1, 0.514503, 0.72488, 0.404006, 0.44976]]),
    "rotate_view": ("corrected", [VEHICLE, BUILDING, AIRCRAFT]),
    "past_edge": ("corrected", [VEHICLE, [1, 0.875, 0.6875, 0.25, 0.375], [2, 0.21875, 0.949219, 0.1875, 0.101562]]),
    "delete_all": ("empty", None),
    "reject": ("rejected", None),
    "skip": ("skipped", None),
    "skip_then_other": ("accepted", [VEHICLE, BUILDING]),
    "skip_then_other.tasklist": ("accepted", [VEHICLE, BUILDING]),
    "draft": ("pending", None),
    "draft_after_submit": ("accepted", [VEHICLE, BUILDING]),
    "update": ("corrected", [VEHICLE]),
    "second_edits_first": ("corrected", [VEHICLE]),
    "second_annotator": ("conflict", None),
    "exif6": ("corrected", [[0, 0.75, 0.25, 0.25, 0.25]]),
    "hidden_readonly": ("accepted", [VEHICLE, BUILDING, AIRCRAFT]),
    "bad_prediction": ("suspect", None),
    "not_prefilled": ("suspect", None),
    "missing_image": ("suspect", None),
}
PROPOSALS = {
    "exif6": Boxes.from_rows(),
    "hidden_readonly": Boxes.from_rows([*PROPOSAL.to_rows(), [2, 0.125, 0.625, 0.3125, 0.8125, 0.08]]),
}


def export_of(case, workspace, folder):
    """The case's file, with only our own key put into its task."""
    picture = CASES / "pool" / ("exif6.jpg" if case == "exif6" else "scene.png")
    propose(workspace, Path(shutil.copy(picture, folder)), boxes=PROPOSALS.get(case, PROPOSAL))
    content = json.loads((CASES / f"{case}.json").read_text())
    (task,) = content["tasks"] if isinstance(content, dict) else content
    (member,) = members(workspace).values()
    task["data"] |= {"pool": "gen", "key": task_key(RequestKey("gen", member.image))}
    return content


def pull(workspace, content, status=0):
    path = workspace.root.parent / "export.json"
    path.write_text(json.dumps(content))
    return cli("-w", workspace.root, "pull-reviewed", "--export", path, status=status)


def test_every_case_has_an_outcome():
    assert {path.name.removesuffix(".json") for path in CASES.glob("*.json")} == set(OUTCOMES)


@pytest.mark.slow
@pytest.mark.parametrize("case", OUTCOMES)
def test_outcome(case, workspace, tmp_path):
    state, rows = OUTCOMES[case]
    output = pull(workspace, export_of(case, workspace, tmp_path)).output
    assert list(states(workspace).values()) == [state]
    found = list(pool_labels(workspace).values())
    if rows is None:
        assert found == []
    else:
        np.testing.assert_allclose(found[0], rows, atol=2e-6)
    assert ("enclosing box" in output) == (case in ("rotate", "rotate_by_panel"))
    assert ("never sent" in output) == (case == "draft_after_submit")
    assert not (workspace.root / "studio").exists()


@pytest.mark.parametrize(
    ("case", "edits"),
    [
        ("accept", [["kept", 0], ["kept", 1]]),
        ("move", [["moved", 0], ["kept", 1]]),
        ("relabel", [["relabelled", 0], ["kept", 1]]),
        ("delete_one", [["kept", 0], ["deleted", 1]]),
        ("draw", [["kept", 0], ["kept", 1], ["added", 2]]),
    ],
)
def test_the_ledger_keeps_edits_and_payload(case, edits, workspace, tmp_path):
    content = export_of(case, workspace, tmp_path)
    pull(workspace, content)
    (event,) = stored_events(workspace)
    assert [[action, class_id] for action, _, class_id in event["edits"]] == edits
    assert event["payload"] == content[0]["annotations"][0]
    assert event["seconds"] == content[0]["annotations"][0]["lead_time"]


@pytest.mark.slow
@pytest.mark.parametrize("case", ["draw", "rotate", "rotate_by_panel", "rotate_view", "exif6", "skip_then_other"])
def test_the_same_export_as_a_dataset(case, workspace):
    boxvet.add(workspace, CASES / f"{case}.json", pool="gen")
    (rows,) = pool_labels(workspace).values()
    np.testing.assert_allclose(rows, OUTCOMES[case][1], atol=2e-6)


def test_an_overwritten_answer_is_credited_to_who_overwrote_it(workspace, tmp_path):
    pull(workspace, export_of("second_edits_first", workspace, tmp_path))
    assert manifest(workspace)["scene.png"]["annotator"] == "user 3"


def test_keep_empty_makes_a_background_image(workspace, tmp_path):
    (workspace.root / "boxvet.toml").write_text("[review]\nkeep_empty = true\n")
    pull(workspace, export_of("delete_all", workspace, tmp_path))
    assert pool_labels(workspace) == {"scene.png": []}


def test_an_old_export_does_not_undo_newer_answers(workspace, tmp_path):
    old = export_of("accept", workspace, tmp_path)
    new = json.loads(json.dumps(old))
    new[0]["annotations"][0]["result"].pop()
    new[0]["updated_at"] = new[0]["annotations"][0]["updated_at"] = "2030-01-01T00:00:00Z"
    unanswered = [old[0] | {"annotations": []}]
    for content in (old, new, new, old, unanswered):
        pull(workspace, content)
    assert pool_labels(workspace) == {"scene.png": [VEHICLE]}
    assert workspace.ledger.events.count() == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("value", "state", "row"),
    [
        ({"x": 37.5, "width": -25}, "accepted", VEHICLE),
        ({"x": 87.5}, "corrected", [0, 0.9375, 0.1875, 0.125, 0.125]),
        ({"x": 1250, "y": 1250, "width": 2500, "height": 1250}, "suspect", None),
        ({"x": 120}, "suspect", None),
        ({"x": float("nan")}, "suspect", None),
        ({"x": None}, "suspect", None),
        ({"rectanglelabels": []}, "suspect", None),
    ],
)
def test_odd_coordinates(value, state, row, workspace, tmp_path):
    content = export_of("accept", workspace, tmp_path)
    content[0]["annotations"][0]["result"][0]["value"] |= value
    pull(workspace, content)
    assert states(workspace) == {"scene.png": state}
    assert pool_labels(workspace) == ({"scene.png": [row, BUILDING]} if row else {})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda tasks: [{"image": "a.png", "label": []}], "not JSON-MIN"),
        (lambda tasks: [tasks[0] | {"data": {"image": "a.png"}}], "No task in"),
        (lambda tasks: [tasks[0], tasks[0] | {"updated_at": None}], "Nothing was changed"),
    ],
)
def test_a_wrong_export_changes_nothing(spoil, message, workspace, tmp_path):
    assert message in pull(workspace, spoil(export_of("accept", workspace, tmp_path)), status=1).output
    assert boxvet.status(workspace)["pools"]["gen"]["states"]["pending"] == 1


def test_review_events_cannot_be_changed(workspace, tmp_path):
    pull(workspace, export_of("accept", workspace, tmp_path))
    for tamper in (delete_review_events, change_review_events):
        with pytest.raises(Exception, match="append-only"):
            tamper(workspace)
