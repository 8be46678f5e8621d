import shutil
import socket

import pytest
from helpers import PROPOSED_ROWS, answer, cli, noise_folder, pool_labels, propose, server_tasks
from known_pools import known_pool, review
from ledger_edits import dump, lose_first_row

import boxvet
from boxvet import BoxvetError
from boxvet.labeling.studio.connection import connect
from boxvet.pipeline.maintenance import backup as backing_up
from boxvet.pipeline.maintenance.doctor.integrity import check_files, check_ledger


def test_the_audit_goes_on_from_a_backup_when_all_else_is_lost(taught, embed, tmp_path):
    embed(taught)
    propose(taught, noise_folder(tmp_path / "generated", 3))
    boxvet.prelabel(taught, pool="gen")
    with connect(taught) as studio:
        answer(studio, server_tasks(studio, taught)[0], keep=slice(1))
    cli("-w", taught.root, "backup", tmp_path / "backup")
    boxvet.studio_down(taught)
    shutil.rmtree(taught.root)
    taught.root.mkdir()

    restored = boxvet.Workspace(tmp_path / "backup")
    assert not (restored.root / "studio").exists()
    embed(restored)
    try:
        done = boxvet.prelabel(restored, noise_folder(tmp_path / "generated", 4), pool="gen")
    finally:
        boxvet.studio_down(restored)
    assert (done.proposed, done.pushed, pool_labels(restored)) == (1, 3, {"0000.png": PROPOSED_ROWS[:1]})


def test_it_is_of_one_moment_and_is_brought_up_to_date(workspace, tmp_path, monkeypatch):
    truth = known_pool(workspace, tmp_path / "first", 12)
    copy_files = backing_up.copy_files

    def while_others_work(*arguments):
        copy_files(*arguments)
        with boxvet.Workspace(workspace.root) as other:
            propose(other, noise_folder(tmp_path / "second", 2, first_seed=5000), pool="later")
            review(other, truth, 5)

    with monkeypatch.context() as patch:
        patch.setattr(backing_up, "copy_files", while_others_work)
        copy = boxvet.Workspace(boxvet.backup(workspace, tmp_path / "backup"))
    assert copy.pools() == ["gen"]
    assert "problem" not in {check.outcome for check in (*check_ledger(copy), *check_files(copy))}

    picture = copy.store.path(workspace.real_images("test")[0].name)
    before = picture.stat()
    boxvet.backup(workspace, copy.root)
    assert dump(copy) == dump(workspace)
    assert (picture.stat().st_ino, picture.stat().st_nlink) == (before.st_ino, 1)


def test_a_damaged_picture_does_not_reach_the_backup(workspace, tmp_path):
    copy = boxvet.Workspace(boxvet.backup(workspace, tmp_path / "backup"))
    picture = workspace.store.path(workspace.real_images("test")[0].name)
    picture.unlink()
    picture.write_bytes(b"damaged")
    boxvet.backup(workspace, copy.root)
    assert [check.outcome for check in check_files(copy)] == ["ok"]


def test_nothing_is_overwritten(workspace, tmp_path):
    truth = known_pool(workspace, tmp_path / "generated", 12)
    other = boxvet.init(tmp_path / "real", tmp_path / "other")
    for out, message in (
        (tmp_path / "real", "neither empty"),
        (other.root, "neither"),
        (workspace.root / "x", "lies in"),
    ):
        with pytest.raises(BoxvetError, match=message):
            boxvet.backup(workspace, out)
    copy = boxvet.Workspace(boxvet.backup(workspace, tmp_path / "backup"))
    with pytest.raises(BoxvetError, match="neither"):
        boxvet.backup(other, copy.root)
    review(copy, truth, 1)
    with pytest.raises(BoxvetError, match="would be lost"):
        boxvet.backup(workspace, copy.root)
    assert boxvet.status(copy)["pools"]["gen"]["open"] == 11


def test_a_missing_picture_is_reported_once_all_else_is_copied(workspace, tmp_path):
    name = workspace.real_images("test")[0].name
    workspace.store.path(name).unlink()
    assert name in cli("-w", workspace.root, "backup", tmp_path / "backup", status=1).stderr
    copy = boxvet.Workspace(tmp_path / "backup")
    assert copy.store.damaged(copy.store.names_in_use()) == [name]


def test_it_is_made_when_the_server_cannot_start(workspace, tmp_path):
    propose(workspace, noise_folder(tmp_path / "generated", 2))
    with workspace.transaction() as transaction:
        transaction.projects.add("gen", "embedded", 1, "")
    with socket.create_server(("127.0.0.1", 0)) as in_the_way:
        (workspace.root / "boxvet.toml").write_text(f"[studio]\nport = {in_the_way.getsockname()[1]}")
        assert "cannot listen" in cli("-w", workspace.root, "backup", tmp_path / "backup").stderr
    copy = boxvet.Workspace(tmp_path / "backup")
    assert copy.pools() == ["gen"] and not copy.store.damaged(copy.store.names_in_use())


def test_a_ledger_with_fewer_pictures_or_with_damage_does_not_replace_the_backups(workspace, tmp_path):
    older = boxvet.Workspace(boxvet.backup(workspace, tmp_path / "older"))
    propose(workspace, noise_folder(tmp_path / "generated", 2))
    copy = boxvet.Workspace(boxvet.backup(workspace, tmp_path / "backup"))
    before = dump(copy)
    lose_first_row(workspace, "pools")
    for source, message in ((older, "would be lost"), (workspace, "keeps the ledger")):
        with pytest.raises(BoxvetError, match=message):
            boxvet.backup(source, copy.root)
    assert dump(copy) == before


@pytest.mark.parametrize("content", [b"", b"no longer a ledger" * 100])
def test_a_backups_damaged_ledger_is_made_anew(content, workspace, tmp_path):
    out = boxvet.backup(workspace, tmp_path / "backup")
    (out / "ledger.sqlite").write_bytes(content)
    copy = boxvet.Workspace(boxvet.backup(workspace, out))
    assert dump(copy) == dump(workspace)
    assert (out / "damaged-ledger.sqlite").read_bytes() == content
