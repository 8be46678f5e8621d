"""Finds an encoder's weights, and names them by their content."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import xxhash

from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.files import cache_folder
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


def find_encoder(kind: str, source: str | None, base: Path) -> Encoder:
    """`source` is a hub name or a path, which is taken from `base` if it is relative."""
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
            weights = _fetch_from_hub(source)
        files = [weights / file for file in _DINOV2_FILES]
    digest = xxhash.xxh3_128()
    for file in files:
        if not file.is_file():
            raise BoxvetError(f"{file} is not a file. Correct `{kind}` under [score] in boxvet.toml, or --{kind}.")
        with file.open("rb") as content:
            hashlib.file_digest(content, lambda: digest)
    return Encoder(kind, name, weights, digest.hexdigest())


def is_at_hand(kind: str, source: str | None, base: Path) -> bool:
    """Whether `find_encoder` would download nothing."""
    if not source:
        return _inception_file().is_file()
    local = base / Path(source).expanduser()
    return local.exists() or (kind == "dinov2" and _in_hub_cache(source) is not None)


def _inception_file() -> Path:
    return cache_folder() / "weights" / _INCEPTION_FILE


def _in_hub_cache(name: str) -> Path | None:
    import huggingface_hub

    try:
        cached = [huggingface_hub.try_to_load_from_cache(name, file) for file in _DINOV2_FILES]
    except ValueError:  # Not a valid name of a model on the hub.
        return None
    if not all(isinstance(file, str) for file in cached):
        return None
    return Path(str(cached[0])).parent


def _fetch_inception() -> Path:
    weights = _inception_file()
    if problem := download("the FID Inception weights", _INCEPTION_RELEASE, weights):
        raise BoxvetError(
            f"The FID Inception weights could not be had ({problem}). Save {_INCEPTION_RELEASE}/{_INCEPTION_FILE} "
            f"as {weights}, or name your copy with --inception FILE."
        )
    return weights


def _fetch_from_hub(name: str) -> Path:
    """The hub is asked only if its cache lacks the model, so scores do not move when the hub does."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import huggingface_hub

    if cached := _in_hub_cache(name):
        return cached
    try:
        note(f"Downloading {name} from the Hugging Face hub.")
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=list(_DINOV2_FILES)))
    except Exception as error:  # huggingface_hub lets through the errors of whichever HTTP library it uses.
        cause = " ".join(str(error).split())[:160]
        raise BoxvetError(
            f"{name} is no folder, and could not be had from the Hugging Face hub ({cause}). "
            f"Save its {' and '.join(_DINOV2_FILES)} in a folder, and name that with --dinov2 DIR."
        ) from error
