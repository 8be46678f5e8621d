"""Finds an encoder's weights, and names them by their content."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import xxhash

from boxvet.errors import BoxvetError
from boxvet.files import cache_folder
from boxvet.models.runtime.hub import cached_files, fetch_files
from boxvet.models.yolo.weights import download

_INCEPTION_RELEASE = "https://github.com/toshas/torch-fidelity/releases/download/v0.2.0"
_INCEPTION_FILE = "weights-inception-2015-12-05-6726825d.pth"
_DINOV2_FILES = ("config.json", "model.safetensors")


@dataclass(frozen=True)
class Encoder:
    kind: str
    name: str
    """For people: the hub's name or the file's."""
    weights: Path
    digest: str

    @property
    def label(self) -> str:
        return f"{self.name}@{self.digest[:8]}"


def find_encoder(kind: str, source: str | None, base: Path, setting: str | None = None) -> Encoder:
    """`source` is a hub name or a path, which is taken from `base` if it is relative.

    `setting` tells users where they named it, if that was not for `score`.
    """
    option = "--inception FILE" if kind == "inception" else "--dinov2 DIR"
    setting = setting or f"`{kind}` under [score] in boxvet.toml, or {option}"
    local = base / Path(source).expanduser() if source else None
    if kind == "inception":
        weights = local or _fetch_inception()
        name = weights.name if local else "inception-2015-12-05"
        files = [weights]
    else:
        assert source and local
        if local.exists():
            name = local.name
            weights = local
        else:
            name = source
            remedy = f"Save its {' and '.join(_DINOV2_FILES)} in a folder, and name that with {setting}."
            weights = fetch_files(source, _DINOV2_FILES, remedy)
        files = [weights / file for file in _DINOV2_FILES]
    digest = xxhash.xxh3_128()
    for file in files:
        if not file.is_file():
            raise BoxvetError(f"{file} is not a file. Correct {setting}.")
        with file.open("rb") as content:
            hashlib.file_digest(content, lambda: digest)
    return Encoder(kind, name, weights, digest.hexdigest())


def is_at_hand(kind: str, source: str | None, base: Path) -> bool:
    """Whether `find_encoder` would download nothing."""
    if not source:
        return _inception_file().is_file()
    local = base / Path(source).expanduser()
    return local.exists() or (kind == "dinov2" and cached_files(source, _DINOV2_FILES) is not None)


def _inception_file() -> Path:
    return cache_folder() / "weights" / _INCEPTION_FILE


def _fetch_inception() -> Path:
    weights = _inception_file()
    if problem := download("the FID Inception weights", _INCEPTION_RELEASE, weights):
        raise BoxvetError(
            f"The FID Inception weights could not be had ({problem}). Save {_INCEPTION_RELEASE}/{_INCEPTION_FILE} "
            f"as {weights}, or name your copy with --inception FILE."
        )
    return weights
