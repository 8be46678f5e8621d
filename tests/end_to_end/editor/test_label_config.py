"""The editor's layout and instructions are renewed in a project that is under way, and the owner's additions stay."""

from xml.etree.ElementTree import fromstring

import guide
from browser import editor
from helpers import CASES_FOLDER, noise, pool_labels, project_id, propose, server_tasks

import boxvet
from boxvet.labeling.studio.instructions import STEPS_OF_0_3
from boxvet.labeling.studio.label_config import label_config, renewed_config

CLASSES = ["vehicle", "building", "aircraft"]
RELEASED = (CASES_FOLDER / "label-studio" / "config-0.3.0.xml").read_text()
NOTE_FIELD = '<!-- for the lab --><Header value="Remarks" /><TextArea name="note" toName="image" />'


def with_additions(config):
    config = config.replace("</Choices>", f'<Choice value="Offensive" hotkey="q" /></Choices>{NOTE_FIELD}')
    return config.replace("<Image ", '<Image brightnessControl="true" ').replace("#ffb966", "#123456")


def test_what_the_owner_added_survives_every_renewal():
    for config in (RELEASED, label_config(CLASSES, 256, 256, "Old rule")):
        renewed = renewed_config(with_additions(config), CLASSES, "New rule")
        assert renewed == renewed_config(renewed, CLASSES, "New rule")
        for addition in ('brightnessControl="true"', "#123456", "Offensive", "<!-- for the lab -->", "<TextArea"):
            assert renewed.count(addition) == 1
        fresh = fromstring(label_config(CLASSES, 256, 256, "New rule"))
        texts = [header.get("value") for header in fromstring(renewed).iter("Header")]
        assert texts == ["Remarks", *(header.get("value") for header in fresh.iter("Header"))]


def test_no_key_does_two_things():
    classes = [*CLASSES, *(f"class {index}" for index in range(77))]
    with_filter = RELEASED.replace("<RectangleLabels", '<Filter name="filter" toName="label" /><RectangleLabels')
    renewed = fromstring(renewed_config(with_additions(with_filter), classes, ""))
    keys = [element.get("hotkey") for element in renewed.iter() if element.get("hotkey")]
    assert len(keys) == len(set(keys)) > 60 and not {"h", "r", "u"} & set(keys)
    assert renewed.find(".//Label[@value='aircraft']").get("hotkey") == "3" and renewed.find(".//Filter") is None


def test_a_project_of_0_3_is_renewed_mid_audit(workspace, team_server, studio, tmp_path, capsys):
    propose(workspace, noise(tmp_path / "generated" / "a.png", 500, size=(256, 256)))
    link = boxvet.prelabel(workspace, pool="gen").link
    path = f"/api/projects/{project_id(workspace)}/"
    page_of_0_3 = "".join(f"<p>{step}</p>" for step in STEPS_OF_0_3) + "<p>Ask in the lab.</p>"
    studio.call("PATCH", path, json={"label_config": with_additions(RELEASED), "expert_instruction": page_of_0_3})
    (task,) = server_tasks(studio, workspace)
    studio.call("POST", f"/api/tasks/{task['id']}/drafts", json={"result": task["predictions"][0]["result"][:1]})

    rules = 'Toys under $5 are <b>not</b> "vehicles" & $why.\nname="image"'
    settings = workspace.root / "boxvet.toml"
    settings.write_text(f"[review]\ninstructions = '''{rules}'''\n")
    boxvet.pull_reviewed(workspace)
    renewed = studio.call("GET", path)
    boxvet.pull_reviewed(workspace)
    assert studio.call("GET", path) == renewed and "old layout" not in capsys.readouterr().err

    with editor(team_server, link, stock=True) as page:
        assert rules in page.page.locator(".boxvet-text").inner_text().replace("\N{FULLWIDTH DOLLAR SIGN}", "$")
        assert page.page.get_by_text("Offensive").is_visible()
        guide.draw(page, "aircraft", [2, 0.005, 0.5, 0.025, 0.6])
        page.submit()
        page.page.get_by_role("button", name="Instructions").click()
        shown = page.page.locator("section.boxvet").locator("..").inner_text()
        assert all(text in shown for text in [*rules.splitlines(), "Ask in the lab.", "Collage"])
        assert STEPS_OF_0_3[1] not in shown
    boxvet.pull_reviewed(workspace)
    guide.assert_same_boxes(
        pool_labels(workspace)["a.png"], [[0, 0.125, 0.125, 0.375, 0.25], [2, 0.005, 0.5, 0.025, 0.6]]
    )
