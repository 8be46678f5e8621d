"""Checks of the device, the weights and the disk."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil

from boxvet.errors import BoxvetError
from boxvet.files import cache_folder
from boxvet.labeling.proposals.teacher import current_teacher
from boxvet.models.encoders.weights import is_at_hand
from boxvet.models.runtime.devices import Compute
from boxvet.models.runtime.process import cause_of
from boxvet.models.yolo import jobs as yolo
from boxvet.models.yolo.weights import pretrained_file
from boxvet.pipeline.maintenance.doctor.check import Check
from boxvet.workspace import Workspace
from boxvet.workspace.checkpoints import is_whole
from boxvet.workspace.config import Config

_TOO_FEW_FREE_BYTES, _FEW_FREE_BYTES = 10**9, 5 * 10**9
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "fuse.sshfs", "afs", "9p")


def check_device(config: Config) -> Iterator[Check]:
    try:
        with tempfile.TemporaryDirectory() as folder:
            found = yolo.try_out(Compute(config.device, config.precision), Path(folder, "log.txt"))
    except BoxvetError as error:
        remedy = "Set `device` in boxvet.toml to one that works, or install a matching torch and torchvision."
        yield Check("device", "problem", cause_of(error), remedy)
        return
    finding = f"{found['device']} ({found['name']}) computes in {found['precision']}, with torch {found['torch']}."
    if found["device"] == "cpu" and config.device == "auto" and shutil.which("nvidia-smi"):
        remedy = "Update NVIDIA's driver, or install a build of torch for the CUDA version that nvidia-smi shows."
        yield Check("device", "note", f"{finding} There is an NVIDIA driver, but torch finds no GPU.", remedy)
    else:
        yield Check("device", "ok", finding)


def check_weights(workspace: Workspace | None) -> Iterator[Check]:
    config = workspace.config if workspace else Config()
    base = workspace.root if workspace else Path.cwd()
    starts = {(init, config.train.model) for init in config.train.inits}
    starts.add((config.teacher.init, config.teacher.model))
    for init, model in sorted(starts):
        if init == "pretrained":
            yield _check_pretrained(pretrained_file(model))
        elif init != "scratch":
            yield _check_checkpoint(base / Path(init).expanduser(), "Correct `init` or `inits` in boxvet.toml.")
    if workspace and (teacher := current_teacher(workspace)):
        yield _check_checkpoint(
            teacher.weights, "Run `boxvet repair` and name a backup, or run `boxvet teacher` again."
        )
    for kind in dict.fromkeys(config.score.encoders):
        source = getattr(config.score, kind)
        if is_at_hand(kind, source, base):
            yield Check("weights", "ok", f"{source or kind} is on this machine.")
        else:
            remedy = f"`score` will try to download it. With no internet, name a copy as `{kind}` in boxvet.toml."
            yield Check("weights", "note", f"{source or kind} is not on this machine.", remedy)


def _check_pretrained(file: Path) -> Check:
    if file.exists():
        return _check_checkpoint(file, "Delete it, and it is downloaded again.")
    remedy = f"With no internet, save it as {file}, or pass --init scratch."
    return Check("weights", "note", f"{file.name} will be downloaded when it is first needed.", remedy)


def _check_checkpoint(weights: Path, remedy: str) -> Check:
    if not weights.is_file():
        return Check("weights", "problem", f"{weights} is missing.", remedy)
    if is_whole(weights):
        return Check("weights", "ok", f"{weights} is whole.")
    return Check("weights", "problem", f"{weights} is damaged, or is no checkpoint.", remedy)


def check_disk(root: Path) -> Iterator[Check]:
    folder = next(folder for folder in (root, *root.parents) if folder.exists())
    for place, name in ((folder, "the workspace"), (cache_folder(), "BOXVET_CACHE")):
        free = shutil.disk_usage(place).free
        finding = f"{place} has {free / 1e9:,.1f} GB free."
        remedy = f"Free some space, or move {name}."
        if not os.access(place, os.W_OK):
            yield Check("disk", "problem", f"{place} cannot be written to.", f"Change its permissions, or move {name}.")
        elif free < _FEW_FREE_BYTES:
            yield Check("disk", "problem" if free < _TOO_FEW_FREE_BYTES else "note", finding, remedy)
        else:
            yield Check("disk", "ok", finding)
    mounts = (mount for mount in psutil.disk_partitions(all=True) if folder.is_relative_to(mount.mountpoint))
    mount = max(mounts, key=lambda mount: len(mount.mountpoint), default=None)
    if mount and mount.fstype.startswith(_NETWORK_FILE_SYSTEMS):
        finding = f"{folder} is on a network file system ({mount.fstype}), where SQLite's locks are not safe."
        yield Check("disk", "problem", finding, "Move the workspace to a local disk; a backup may stay here.")
