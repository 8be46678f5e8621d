"""Rescue from a disk that is really full or read-only: a small tmpfs, where the tests may mount one."""

import errno
import json
import shutil
import subprocess
from contextlib import closing

import pytest
from helpers import cli, noise_folder, propose
from known_pools import known_pool, review
from ledger_edits import dump, rename_first_class

import boxvet
from boxvet.workspace.ledger.connection import read_without_writing


class Disk:
    def __init__(self, folder):
        self.folder = folder

    def fill(self, leaving=0):
        with open(self.folder / ".filler", "wb", buffering=0) as filler:
            with pytest.raises(OSError) as refusal:
                while filler.write(bytes(4096)):
                    pass
            assert refusal.value.errno == errno.ENOSPC
            filler.truncate(filler.tell() - leaving)

    def refuse_writes(self, how):
        if how == "read-only":
            subprocess.run(["mount", "-o", "remount,ro", self.folder], check=True)
        else:
            # With 32 kB left, SQLite opens the ledger, and fails at the first change.
            self.fill(leaving=32768 if how == "nearly full" else 0)


@pytest.fixture
def disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user may not mount a tmpfs")
    yield Disk(folder)
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("how", ["full", "nearly full", "read-only"])
def test_status_export_and_backup_work(how, killed, workspace, disk, tmp_path):
    review(workspace, known_pool(workspace, tmp_path / "generated", 6))
    expected, rows = boxvet.status(workspace), dump(workspace)
    if not killed:
        workspace.close()
    # While the ledger is open, the answers are in its write-ahead log alone, as after a kill.
    root = shutil.copytree(workspace.root, disk.folder / "study", ignore=shutil.ignore_patterns("*-shm", "pools"))
    assert (root / "ledger.sqlite-wal").exists() == killed
    disk.refuse_writes(how)

    found = json.loads(cli("-w", root, "status", "--json").stdout)
    assert (found["pools"], found["real"]) == (expected["pools"], expected["real"])
    assert not (root / "pools/gen").exists()
    cli("-w", root, "export", "--out", tmp_path / "export", "--pool", "gen", "--ratio", "1")
    assert len(list((tmp_path / "export/images/train").iterdir())) == 4 + 4
    for _ in range(2):
        cli("-w", root, "backup", tmp_path / "backup")
    copy = boxvet.Workspace(tmp_path / "backup")
    assert dump(copy) == rows and not copy.store.damaged(copy.store.names_in_use())
    assert "free disk space" in cli("-w", root, "mix", "--ratios", "1", status=1).stderr


@pytest.mark.slow
@pytest.mark.parametrize("how", ["full", "nearly full", "read-only"])
def test_a_workspace_of_an_earlier_format_is_rescued(how, old_folder, disk, tmp_path):
    root = shutil.copytree(old_folder, disk.folder / "old")
    disk.refuse_writes(how)
    assert json.loads(cli("-w", root, "status", "--json").stdout)["runs"] == {"current": 2, "outdated": 0}
    cli("-w", root, "export", "--out", tmp_path / "export", "--pool", "sim")
    cli("-w", root, "backup", tmp_path / "backup")
    assert boxvet.Workspace(tmp_path / "backup").pools() == ["gen", "sim"]


def test_old_links_are_not_parted_until_there_is_room(workspace, disk):
    workspace.close()
    root = shutil.copytree(workspace.root, disk.folder / "study", ignore=shutil.ignore_patterns(".links-parted"))
    stored = next(root.glob("image-store/*/*"))
    (root / "link.png").hardlink_to(stored)
    assert "must be free" in cli("-w", root, "status").stderr
    subprocess.run(["mount", "-o", "remount,size=200m", disk.folder], check=True)
    assert cli("-w", root, "status").stderr == "" and stored.stat().st_nlink == 1


@pytest.mark.parametrize("leaving", [0, 40_000, 100_000])
def test_a_full_backup_disk_is_named_and_the_backup_stays_whole(leaving, workspace, disk, tmp_path):
    out = boxvet.backup(workspace, disk.folder)
    rows = dump(workspace)
    propose(workspace, noise_folder(tmp_path / "generated", 5))
    disk.fill(leaving)
    refusal = cli("-w", workspace.root, "backup", out, status=1).stderr
    assert f"The backup {out} could not be written" in refusal and "ledger" not in refusal
    with boxvet.Workspace(out) as copy:
        assert dump(copy) == rows and not copy.store.damaged(copy.store.names_in_use())


def test_export_into_an_empty_mount_point(workspace, disk):
    (disk.folder / "lost+found").mkdir()
    (disk.folder / ".export.partial/images").mkdir(parents=True)
    boxvet.export(workspace, disk.folder)
    assert sorted(path.name for path in disk.folder.iterdir()) == ["data.yaml", "images", "labels", "lost+found"]
    assert len(list(disk.folder.glob("images/*/*"))) == 8


def test_a_ledger_is_read_with_its_log_and_nothing_is_written(workspace, tmp_path):
    rename_first_class(workspace, "in the log alone")
    root = shutil.copytree(workspace.root, tmp_path / "killed", ignore=shutil.ignore_patterns("*-shm"))
    before = {file.name: file.read_bytes() for file in root.glob("ledger*")}
    with closing(read_without_writing(root / "ledger.sqlite")) as db:
        assert list(db.iterdump()) == dump(workspace)
    assert {file.name: file.read_bytes() for file in root.glob("ledger*")} == before
