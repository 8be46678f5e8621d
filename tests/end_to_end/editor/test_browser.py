"""The whole audit by mouse and keyboard, in real Chromium on the embedded server."""

import json

import numpy as np
import yaml
from browser import editor
from helpers import PROPOSED_ROWS, manifest, noise, pool_labels, propose, small_dataset, states, stock_counts

import boxvet

VEHICLE, BUILDING = PROPOSED_ROWS


def move(page):
    page.click(0.25, 0.19)
    page.drag((0.25, 0.19), (0.35, 0.24))


def delete(page):
    page.click(0.625, 0.7)
    page.press("Backspace")


def draw(page):
    page.press("3")
    page.drag((0.1, 0.6), (0.3, 0.8))


def relabel(page):
    page.click(0.25, 0.19)
    page.press("3")


ACTIONS = {
    "accept.png": (lambda page: None, "accepted", [VEHICLE, BUILDING]),
    "move.png": (move, "corrected", [[0, 0.35, 0.2375, 0.25, 0.125], BUILDING]),
    "delete.png": (delete, "corrected", [VEHICLE]),
    "draw a #%+é.png": (draw, "corrected", [VEHICLE, BUILDING, [2, 0.2, 0.7, 0.2, 0.2]]),
    "relabel.png": (relabel, "corrected", [[2, *VEHICLE[1:]], BUILDING]),
    "clear.png": (lambda page: page.press("Control+Backspace"), "empty", None),
    "reject.png": (lambda page: page.press("x"), "rejected", None),
    "skip.png": (None, "skipped", None),
    "unloaded.png": (lambda page: None, "suspect", None),
}


def test_what_is_done_in_the_editor_is_what_the_pool_holds(workspace, embed, tmp_path):
    embed(workspace)
    for seed, name in enumerate(ACTIONS, start=500):
        noise(tmp_path / "generated" / name, seed, size=(256, 256) if seed % 2 else (256, 160))
    propose(workspace, tmp_path / "generated")
    link = boxvet.prelabel(workspace, pool="gen").link
    access = boxvet.studio_up(workspace)
    (workspace.root / "studio" / "served" / "gen" / f"{manifest(workspace)['unloaded.png']['image']}.png").unlink()

    with editor(access, link) as page:
        for _ in ACTIONS:
            action = ACTIONS[page.source][0]
            if page.source != "unloaded.png":
                frame = page.frame()
                assert frame["width"] >= 2 * 256 and frame["y"] + frame["height"] < 720
            if action is None:
                page.skip()
            else:
                action(page)
                page.submit()
        assert page.source is None and not page.outside_requests

    boxvet.pull_reviewed(workspace)
    assert states(workspace) == {name: state for name, (_, state, _) in ACTIONS.items()}
    expected = {name: rows for name, (_, _, rows) in ACTIONS.items() if rows}
    found = pool_labels(workspace)
    assert found.keys() == expected.keys()
    for name, rows in expected.items():
        np.testing.assert_allclose(found[name], rows, atol=0.004, err_msg=name)
    assert stock_counts(workspace.root / "pools" / "gen" / "data.yaml") == (5, 10)


def test_awkward_class_names_survive_the_editor(team_server, studio, tmp_path):
    names = ["$x", "a<b&c", "$why", "0", "no", "Straße", "=1+1", "Reject image", '"it\'s"', "<b>x</b>"]
    workspace = boxvet.init(small_dataset(tmp_path / "real", f"names: {json.dumps(names)}"), tmp_path / "workspace")
    propose(workspace, noise(tmp_path / "generated" / "a.png", 500, size=(256, 256)))
    with editor(team_server, boxvet.prelabel(workspace, pool="gen").link) as page:
        shown = page.page.locator("body").inner_text().replace("\N{FULLWIDTH DOLLAR SIGN}", "$")
        assert all(name in shown for name in names)
        for index, key in enumerate("34567890"):
            page.press(key)
            page.drag((0.05 + 0.11 * index, 0.3), (0.12 + 0.11 * index, 0.4))
        page.submit()
    boxvet.pull_reviewed(workspace)
    assert [row[0] for row in pool_labels(workspace)["a.png"]] == list(range(10))
    description = yaml.safe_load((workspace.root / "pools" / "gen" / "data.yaml").read_bytes())
    assert list(description["names"].values()) == names
