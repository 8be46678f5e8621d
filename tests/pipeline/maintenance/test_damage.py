"""Saving over pictures, damage to the store and to weights, and what puts them right."""

import os
import shutil
import zipfile

import numpy as np
import pytest
from helpers import cli, members, noise, noise_folder, propose, server_tasks, small_dataset
from PIL import Image

import boxvet
from boxvet import BoxvetError
from boxvet.labeling.studio.connection import connect
from boxvet.models.encoders.cache import open_cache
from boxvet.pipeline.maintenance.doctor.integrity import check_files
from boxvet.workspace.dataset_folder import write_dataset
from boxvet.workspace.ledger.tables.runs import FinishedRun, RunInputs


@pytest.fixture
def mixed(workspace, tmp_path):
    """With a labelled pool of 4 pictures, one of them grey and so converted, and two mixes of it."""
    dataset = small_dataset(tmp_path / "made", splits={"train": 4})
    for index in range(4):
        noise(dataset / f"train/images/{index}.png", 500 + index)
    Image.open(dataset / "train/images/0.png").convert("L").save(dataset / "train/images/0.png")
    (dataset / "data.yaml").write_text("train: train/images\nnames: [vehicle, building, aircraft]\n")
    boxvet.add(workspace, dataset, pool="gen")
    boxvet.mix(workspace, ratios=[0.5, 1])
    return workspace


def name_of(workspace, source):
    return next(member.name for member in members(workspace).values() if member.source.endswith(source))


def save_over(path):
    """In place, as an image editor does, and as root may whatever the mode."""
    path.chmod(0o644)
    noise(path, 999)


def contents(folder, name):
    return {path.read_bytes() for path in folder.rglob(name)}


def problems(workspace):
    return [check for check in check_files(workspace) if check.outcome == "problem"]


def inodes(folder):
    return {path.stat().st_ino for path in folder.rglob("*.png")}


def link_as_released(workspace):
    """Release 0.3 filled pools, mixes and the served folder with hard links to the store."""
    for folder in ("pools", "mixes", "studio/served"):
        for path in (workspace.root / folder).rglob("*.png"):
            path.unlink()
            path.hardlink_to(workspace.store.path(path.name))
    (workspace.root / ".links-parted").unlink()


def add_run(workspace, run="a1"):
    weights = workspace.root / "runs" / run / "weights" / "best.pt"
    weights.parent.mkdir(parents=True)
    with zipfile.ZipFile(weights, "w") as checkpoint:
        checkpoint.writestr("best/data.pkl", bytes(range(256)) * 20)
    weights.parents[1].joinpath("run.json").write_text('{"seed": 0}')
    with workspace.transaction() as transaction:
        transaction.runs.add(FinishedRun(run, RunInputs("", "", "", 0), {}, {}))
    return weights


@pytest.mark.parametrize("place", ["pools/gen/images", "mixes/gen-1/images/train"])
def test_saving_over_a_copy_reaches_nothing_and_is_undone(place, mixed, tmp_path):
    name = name_of(mixed, "1.png")
    original = mixed.store.path(name).read_bytes()
    save_over(mixed.root / place / name)
    assert mixed.store.path(name).read_bytes() == original
    assert "copies of pictures have been changed" in problems(mixed)[0].finding
    assert contents(boxvet.backup(mixed, tmp_path / "backup", pull=False), name) == {original}
    boxvet.export(mixed, tmp_path / "export", pool="gen")
    assert (tmp_path / "export/images/train/1.png").read_bytes() == original
    boxvet.mix(mixed, ratios=[0.5, 1])
    assert contents(mixed.root, name) == {original} and not problems(mixed)


def test_mixes_share_one_copy_and_nothing_shares_with_the_store(mixed, tmp_path):
    boxvet.mix(mixed, ratios=[0.75])
    write_dataset(tmp_path / "training", mixed.classes, {"train": mixed.real_images("train")}, mixed.store.location)
    assert len(inodes(mixed.root / "mixes")) == 8 + 4
    assert {path.stat().st_nlink for path in mixed.store.folder.rglob("*.png")} == {1}
    assert not inodes(mixed.root / "mixes") & inodes(mixed.root / "pools")


def test_good_copies_are_not_written_again(mixed):
    def versions():
        return {path: (path.stat().st_ino, path.stat().st_ctime_ns) for path in mixed.root.rglob("*.png")}

    before = versions()
    boxvet.mix(mixed, ratios=[0.5, 1])
    assert versions() == before


def test_the_links_of_an_earlier_release_are_parted(mixed, tmp_path):
    served = shutil.copytree(mixed.root / "pools/gen/images", mixed.root / "studio/served/gen")
    link_as_released(mixed)
    name = name_of(mixed, "1.png")
    original = mixed.store.path(name).read_bytes()
    (tmp_path / name).hardlink_to(mixed.root / "pools/gen/images" / name)
    boxvet.Workspace(mixed.root).close()
    for path in (tmp_path / name, mixed.root / "mixes/gen-1/images/train" / name):
        save_over(path)
    assert mixed.store.path(name).read_bytes() == (served / name).read_bytes() == original
    boxvet.mix(mixed, ratios=[0.5, 1])
    assert contents(mixed.root, name) == {original}
    assert not inodes(mixed.root / "mixes") & inodes(mixed.root / "pools")


@pytest.mark.parametrize("source", ["0.png", "1.png"])
def test_damage_done_through_an_old_link_is_repaired_everywhere(source, mixed, tmp_path):
    shutil.copytree(mixed.root / "pools/gen/images", mixed.root / "studio/served/gen")
    name = name_of(mixed, source)
    original = mixed.store.path(name).read_bytes()
    backup = boxvet.backup(mixed, tmp_path / "backup")
    link_as_released(mixed)
    save_over(mixed.root / "pools/gen/images" / name)
    save_over(backup / "image-store" / name[:2] / name)

    assert name in cli("-w", mixed.root, "repair", backup, status=1).stderr
    assert len(problems(mixed)) == 2
    assert "Repaired 1 pictures" in cli("-w", mixed.root, "repair", tmp_path / "made").stdout
    assert contents(mixed.root, name) == {original} and not problems(mixed)
    assert (mixed.root / "pools/gen/images" / name).exists()
    assert contents(boxvet.backup(mixed, backup), name) == {original}


def test_doctor_is_not_content_with_a_good_store_alone(mixed):
    name = name_of(mixed, "1.png")
    copy = mixed.root / "mixes/gen-1/images/train" / name
    before = copy.stat()
    save_over(copy)
    os.utime(copy, ns=(before.st_atime_ns, before.st_mtime_ns))
    (problem,) = problems(mixed)
    assert str(copy) in problem.finding and "`boxvet repair`" in problem.remedy
    assert boxvet.repair(mixed).copies >= 1 and len(contents(mixed.root, name)) == 1


def test_a_damaged_original_is_passed_on_to_nothing(mixed, tmp_path):
    name = name_of(mixed, "1.png")
    original = mixed.store.path(name).read_bytes()
    save_over(mixed.store.path(name))
    with pytest.raises(BoxvetError, match="only the images that are intact"):
        boxvet.export(mixed, tmp_path / "export", pool="gen")
    assert sorted(path.stem for path in (tmp_path / "export").glob("*/train/*")) == ["0", "0", "2", "2", "3", "3"]
    assert contents(mixed.root / "pools", name) == {original}
    with pytest.raises(BoxvetError, match=name):
        mixed.store.checked_location(name)
    assert boxvet.repair(mixed).pictures == 1 and mixed.store.path(name).read_bytes() == original

    save_over(mixed.store.path(name))
    for view in ("pools", "mixes"):
        shutil.rmtree(mixed.root / view)
    with pytest.raises(BoxvetError, match="boxvet repair"):
        boxvet.mix(mixed, ratios=[1])
    assert len(list((mixed.root / "pools/gen/images").iterdir())) == 3 and len(contents(mixed.root, name)) == 1


def test_a_changed_picture_with_no_good_copy_can_be_accepted(workspace):
    same_size, other_size = (workspace.store.path(image.name) for image in workspace.real_images("val"))
    save_over(same_size)
    other_size.unlink()
    noise(other_size, 998, size=(40, 40))
    assert len(boxvet.repair(workspace).still_damaged) == 2
    assert boxvet.repair(workspace, accept_changed=True).still_damaged == [str(other_size)]
    assert workspace.store.is_intact(same_size.name)


@pytest.mark.slow
def test_annotators_get_a_copy_and_never_a_damaged_picture(workspace, embed, tmp_path):
    embed(workspace)
    generated = noise_folder(tmp_path / "generated", 2)
    propose(workspace, generated)
    stored = workspace.store.path(name_of(workspace, "0001.png"))
    save_over(stored)
    with pytest.raises(BoxvetError, match="boxvet repair"):
        boxvet.prelabel(workspace, pool="gen")
    boxvet.repair(workspace, generated)
    boxvet.prelabel(workspace, pool="gen")
    save_over(workspace.root / "studio/served/gen" / stored.name)
    assert boxvet.repair(workspace).copies == 1
    with connect(workspace) as studio:
        shown = [studio.request("GET", task["data"]["image"]).content for task in server_tasks(studio, workspace)]
    assert sorted(shown) == sorted(file.read_bytes() for file in generated.iterdir())

    # A backup leaves the server as it finds it.
    boxvet.backup(workspace, tmp_path / "backup")
    assert boxvet.studio_down(workspace)
    boxvet.backup(workspace, tmp_path / "backup")
    assert not boxvet.studio_down(workspace)


@pytest.mark.parametrize("kept_bytes", [0, 3000])
def test_damaged_weights_are_found_spare_the_backup_and_are_restored(kept_bytes, workspace, tmp_path):
    weights = add_run(workspace)
    whole = weights.read_bytes()
    backup = boxvet.backup(workspace, tmp_path / "backup")
    weights.write_bytes(whole[:kept_bytes])
    weights.parents[1].joinpath("run.json").write_text("")
    (workspace.root / "boxvet.toml").write_text("")
    assert "best.pt" in problems(workspace)[0].finding
    boxvet.backup(workspace, backup)
    assert contents(backup, "best.pt") == {whole} and contents(backup, "run.json") == {b'{"seed": 0}'}
    assert (backup / "boxvet-earlier.toml").read_text()
    with pytest.raises(BoxvetError, match="files of weights are damaged"):
        boxvet.backup(workspace, tmp_path / "second")
    assert boxvet.repair(workspace, backup).weights == 1 and not problems(workspace)
    assert contents(boxvet.backup(workspace, tmp_path / "second"), "best.pt") == {whole}


@pytest.mark.slow
@pytest.mark.parametrize("offset", [0, 5 * 4096])
def test_a_damaged_cache_of_embeddings_is_named_and_made_again(offset, workspace):
    file = workspace.root / "embeddings" / "dinov2.sqlite"
    with open_cache(file) as cache:
        cache.put((str(number), np.ones(300)) for number in range(30))
    with file.open("r+b") as opened:
        opened.seek(offset)
        opened.write(b"\xff" * 100)
    assert [check.outcome for check in check_files(workspace) if str(file) in check.finding] == ["note"]
    with open_cache(file) as cache:
        cache.put([("new", [1.0])])
        assert cache.keys() == {"new"}
