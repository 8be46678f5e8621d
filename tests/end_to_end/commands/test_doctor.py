import os
import shutil

import pytest
from helpers import cli, members, noise_folder, project_id, propose
from ledger_edits import dump, lose_first_row, overwrite_first_page
from PIL import Image
from relay import Refusal, relay_to

import boxvet
from boxvet.labeling.pool.intake import take_in
from boxvet.labeling.proposals.teacher import current_teacher
from boxvet.pipeline.maintenance.doctor.integrity import check_files, check_ledger
from boxvet.pipeline.maintenance.doctor.machine import check_disk, check_weights
from boxvet.pipeline.maintenance.doctor.server import check_server


def problems(checks):
    checks = list(checks)
    assert all(check.remedy for check in checks if check.outcome != "ok")
    return {check.subject: f"{check.finding} {check.remedy}" for check in checks if check.outcome == "problem"}


def test_a_sound_workspace_is_left_as_it_is(taught, studio, tmp_path):
    boxvet.prelabel(taught, noise_folder(tmp_path / "generated", 2), pool="gen")
    before = dump(taught)
    checks = boxvet.doctor(taught)
    passed = {check.subject for check in checks if check.outcome == "ok"}
    assert passed >= {"device", "weights", "server", "token", "images", "ledger", "files"}
    assert not problems(checks).keys() - {"disk"} and dump(taught) == before


def test_no_workspace_bad_settings_and_a_missing_device(workspace, tmp_path):
    output = cli("-w", tmp_path / "nowhere", "doctor").stdout
    assert "boxvet init" in output and "not running" in output and not (tmp_path / "nowhere").exists()
    (workspace.root / "boxvet.toml").write_text('device = "cuda:99"')
    assert "cuda:99 is not available" in cli("-w", workspace.root, "doctor", status=1).stdout
    (workspace.root / "boxvet.toml").write_text("devcie = 1")
    assert "no such setting" in problems(boxvet.doctor(workspace.root))["workspace"]


def test_damaged_weights(taught):
    weights = current_teacher(taught).weights
    content = bytearray(weights.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 200] = bytes(200)
    weights.write_bytes(content)
    assert "damaged" in problems(check_weights(taught))["weights"]
    weights.unlink()
    assert "missing" in problems(check_weights(taught))["weights"]


def test_damaged_pictures_and_the_remedy(workspace, tmp_path):
    generated = noise_folder(tmp_path / "generated", 3)
    Image.open(generated / "0000.png").convert("L").save(generated / "0000.png")
    take_in(workspace, generated, "gen")
    assert not problems(check_files(workspace))
    converted, plain, other = (workspace.store.path(member.name) for member in members(workspace).values())
    for path in (converted, plain):
        path.unlink()
        shutil.copy(other, path)
    other.unlink()
    assert problems(check_files(workspace))["files"].startswith("3 pictures")
    take_in(workspace, generated, "gen")
    assert not problems(check_files(workspace))


def test_a_damaged_ledger(workspace):
    lose_first_row(workspace, "images")
    assert "refer to images" in problems(check_ledger(workspace))["ledger"]
    workspace.close()
    overwrite_first_page(workspace.root / "ledger.sqlite", "real_images")
    assert "backup" in problems(boxvet.doctor(workspace.root))["ledger"]


def test_a_nearly_full_disk(workspace, monkeypatch):
    usage = shutil.disk_usage(workspace.root)._replace(free=10**8)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "0.1 GB free" in problems(check_disk(workspace.root))["disk"]


def test_what_can_be_wrong_with_a_server(workspace, studio, tmp_path, monkeypatch):
    propose(workspace, noise_folder(tmp_path / "generated", 2))
    boxvet.prelabel(workspace, pool="gen")

    def found(**variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(f"LABEL_STUDIO_{name}", value)
            ((subject, text),) = problems(check_server(workspace)).items()
        assert "f" * 40 not in text and os.environ["LABEL_STUDIO_API_KEY"] not in text
        return f"{subject}: {text}"

    def without_pictures(method, path, _):
        if path.startswith("/data/"):
            raise Refusal(404)

    assert "token: " in found(API_KEY="f" * 40) and "Set both" in found(API_KEY="")
    assert "is being audited at" in found(URL="", API_KEY="")
    with relay_to(studio.url) as relay:
        relay.on_call = without_pictures
        assert "images: Annotators cannot see" in found(URL=relay.url)
        relay.on_call = lambda method, path, _: 200 if path.startswith("/data/") else None
        assert "images: Anyone can read" in found(URL=relay.url)
    assert "server: No Label Studio answers" in found(URL=relay.url)
    studio.call("DELETE", f"/api/projects/{project_id(workspace)}/")
    assert "boxvet prelabel --pool gen" in found()


@pytest.mark.parametrize("lost", ["served", "token"])
def test_the_remedies_for_the_embedded_server_work(lost, workspace, embed, tmp_path):
    embed(workspace)
    propose(workspace, noise_folder(tmp_path / "generated", 2))
    boxvet.prelabel(workspace, pool="gen")
    if lost == "served":
        shutil.rmtree(workspace.root / "studio/served/gen")
        assert "pull-reviewed" in problems(check_server(workspace))["images"]
        boxvet.pull_reviewed(workspace)
    else:
        credentials = workspace.root / "studio/credentials.json"
        credentials.write_text(credentials.read_text().replace('"token": "', '"token": "f'))
        assert "credentials.json" in problems(check_server(workspace))["token"]
        boxvet.studio_down(workspace)
        credentials.unlink()
        boxvet.studio_up(workspace)
    assert [check.outcome for check in check_server(workspace)] == ["ok"] * 3
