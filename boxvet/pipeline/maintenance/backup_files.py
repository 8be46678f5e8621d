"""Copies a workspace's pictures, weights and settings to a backup, never a worse file over a better one."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from boxvet.console import note, tracked
from boxvet.files import replacing, some_of, walk, write_file
from boxvet.layout import CONFIG_FILE, STORE_FOLDER
from boxvet.suggestions import command_line
from boxvet.workspace import Workspace
from boxvet.workspace.checkpoints import is_whole
from boxvet.workspace.copies import Copier
from boxvet.workspace.ledger.backups import kept_weights

_EARLIER_CONFIG = "boxvet-earlier.toml"
_TRAINING_FOLDERS = ("teachers", "runs")
# A training's copy of its pictures, and the teachers in OpenVINO's form.
_REMADE_FOLDERS = {"dataset", "converted"}


def copy_files(workspace: Workspace, out: Path, finished_weights: Sequence[str]) -> list[str]:
    """Returns what the backup lacks. `finished_weights` are those that its present ledger names."""
    problems = []
    if lacking := _copy_pictures(workspace, out):
        problems.append(
            f"{len(lacking)} pictures are missing or damaged in the workspace, and it has no good copy: "
            f"{some_of(lacking)}. Run `boxvet repair`, and then this again."
        )
    if damaged := _copy_trainings(workspace, out, finished_weights):
        problems.append(f"{len(damaged)} files of weights are damaged, and it has no good copy: {some_of(damaged)}.")
    _copy_settings(workspace.root / CONFIG_FILE, out / CONFIG_FILE)
    return problems


def _copy_pictures(workspace: Workspace, out: Path) -> list[str]:
    """Returns those in use that the backup has no good copy of."""
    copier = Copier(workspace.store)
    names = workspace.ledger.images.names()
    folder = out / STORE_FOLDER
    lacking = [name for name in tracked("Copying", names) if not copier.place(name, f"{folder}/{name[:2]}/{name}")]
    if only_here := sorted(set(copier.damaged_originals) - set(lacking)):
        note(
            f"{len(only_here)} pictures are missing or damaged in the workspace, and the backup keeps its good copies. "
            f"Run `{command_line('repair', str(out))}`."
        )
    return sorted(set(lacking).intersection(workspace.store.names_in_use()))


def _copy_trainings(workspace: Workspace, out: Path, finished_weights: Sequence[str]) -> list[str]:
    """Returns the weights of teachers and finished runs that are damaged in the backup."""
    root, kept = workspace.root, kept_weights(workspace.ledger)
    finished = {Path(weights).parts[:2] for weights in finished_weights}
    folders = [root / name for name in _TRAINING_FOLDERS if (root / name).is_dir()]
    for file in tracked("Copying", [file for folder in folders for file in walk(folder, _REMADE_FOLDERS)]):
        relative = Path(file).relative_to(root)
        # A run that ends meanwhile deletes its checkpoint.
        with suppress(FileNotFoundError):
            if _is_improvement(root / relative, out / relative, is_final=relative.parts[:2] in finished):
                with replacing(out / relative) as temporary:
                    shutil.copy2(file, temporary)
    if missing := [file for file in kept if not (out / file).exists()]:
        note(f"{len(missing)} files of weights are in neither the workspace nor the backup: {some_of(missing)}.")
    return [file for file in kept if (out / file).exists() and not is_whole(out / file)]


def _is_improvement(source: Path, copy: Path, is_final: bool) -> bool:
    """Once a training has ended, its files have no reason to change, and so a good copy of them stays."""
    if not copy.exists():
        return True
    ours, theirs = source.stat(), copy.stat()
    has_changed = (ours.st_size, ours.st_mtime_ns) != (theirs.st_size, theirs.st_mtime_ns)
    if source.suffix in (".pt", ".safetensors"):
        is_wanted = (has_changed and not is_final) or not is_whole(copy)
        return is_wanted and is_whole(source)
    return ours.st_size > theirs.st_size if is_final else has_changed


def _copy_settings(source: Path, copy: Path) -> None:
    """A file that was cut short can still be valid settings, so the version before is kept too."""
    if not source.exists():
        return
    settings = source.read_bytes()
    if copy.exists() and copy.read_bytes() != settings:
        write_file(copy.with_name(_EARLIER_CONFIG), copy.read_bytes())
    write_file(copy, settings)
