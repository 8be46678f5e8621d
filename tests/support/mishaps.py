"""What people do to a workspace between commands, for the fault run. Each returns whether it found something to do."""

import shutil

from helpers import noise
from ledger_edits import restore_ledger

import boxvet
from boxvet.files import file_digest


def pool_files(run, pattern):
    return sorted((run.workspace.root / "pools" / "gen").glob(pattern))


def pull(run):
    assert run.perform(["pull-reviewed"]) == [0], run.outputs


def save_over_a_picture(run):
    """In place and whatever its mode, as root does. The store keeps the original, and a pull puts it back."""
    pull(run)
    if not (pictures := pool_files(run, "images/[!.]*")):
        return False
    picture = run.chance.choice(pictures)
    original = file_digest(picture)
    picture.chmod(0o644)
    picture.write_bytes(noise(run.workspace.root.parent / "other.png", run.batches).read_bytes())
    assert file_digest(run.workspace.store.path(picture.name)) == original
    pull(run)
    assert not picture.exists() or file_digest(picture) == original
    return True


def correct_a_label(run):
    """The next command takes it in, or keeps it aside if a newer answer has come."""
    pull(run)
    if not (labels := pool_files(run, "labels/[!.]*")):
        return False
    label = run.chance.choice(labels)
    left = round(0.4 + len(run.corrections) / 1000, 3)
    run.annotators.sent[run.source_of(label.stem)].add(left)
    text = f"0 {left + 0.025:.3f} 0.915 0.05 0.03\n"
    label.write_text(text)
    run.corrections.append((label.name, text))
    return True


def remove_open_images(run):
    """The annotators each have one of them open. The next `prelabel` brings the others back."""
    assert run.perform(run.prelabel()) == [0], run.outputs
    assert run.perform(["remove", "--pool", "gen"]) == [0], run.outputs
    return True


def restore_an_older_ledger(run):
    """From before some images, answers and second reviews, which only the server then knows of."""
    backup = boxvet.backup(run.workspace, run.workspace.root.parent / "backup", pull=False)
    for command in (run.prelabel(), ["requeue", "--pool", "gen", "--share", "0.05"]):
        assert run.perform(command) == [0], run.outputs
    run.read_ledger()
    restore_ledger(run.workspace, backup)
    shutil.rmtree(backup)
    return True


MISHAPS = {
    "picture saved over in a pool": save_over_a_picture,
    "label corrected by hand": correct_a_label,
    "images removed while open": remove_open_images,
    "ledger restored from a backup": restore_an_older_ledger,
}
