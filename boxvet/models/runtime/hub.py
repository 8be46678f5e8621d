"""Finds a model of the Hugging Face hub in its cache, or downloads it.

The hub is asked only if the cache lacks a complete copy, so results do not move when the hub does.
"""

import os
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

from boxvet.console import note
from boxvet.errors import BoxvetError

_WEIGHTS = "model*.safetensors"
# Settings, vocabularies and weights, none of which can run code as a pickle or a Python file would.
_DATA_FILES = ("*.json", "*.txt", "*.model", _WEIGHTS)


def fetch_model(name: str, remedy: str) -> Path:
    """The folder with a model's settings, tokenizer and safetensors weights. `name` is a folder or a name on the hub.

    `remedy` ends the error, if the model cannot be had.
    """
    folder = Path(name).expanduser()
    if not folder.is_dir():
        folder = _cached_model(name) or _download(name, _DATA_FILES, remedy)
    if not any(folder.glob(_WEIGHTS)):
        raise BoxvetError(f"{name} has no model.safetensors, and weights in other formats are not loaded. {remedy}")
    return folder


def data_files(folder: Path) -> list[Path]:
    """Those of a model's files that loading it needs."""
    return sorted(file for file in folder.iterdir() if _is_data_file(file.name))


def fetch_files(name: str, files: Sequence[str], remedy: str) -> Path:
    """The folder with these files of a model on the hub, for a caller that needs no others."""
    return cached_files(name, files) or _download(name, files, remedy)


def cached_files(name: str, files: Sequence[str]) -> Path | None:
    """Their folder in the hub's cache, if it has them all."""
    import huggingface_hub

    try:
        cached = [huggingface_hub.try_to_load_from_cache(name, file) for file in files]
    except ValueError:  # Not a valid name of a model on the hub.
        return None
    if not cached or not all(isinstance(file, str) for file in cached):
        return None
    return Path(str(cached[0])).parent


def _cached_model(name: str) -> Path | None:
    """Only the list of its files, which a download leaves in the cache, tells a whole model from a part."""
    import huggingface_hub
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    try:
        listed = huggingface_hub.get_cached_repo_tree(name)
    except CachedRepoTreeNotFoundError, ValueError:
        return None
    return cached_files(name, [file.path for file in listed if _is_data_file(file.path)])


def _is_data_file(path: str) -> bool:
    return "/" not in path and any(fnmatch(path, pattern) for pattern in _DATA_FILES)


def _download(name: str, patterns: Sequence[str], remedy: str) -> Path:
    import huggingface_hub

    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    # The library reads that variable only once, and may have done so already.
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    note(f"Downloading {name} from the Hugging Face hub.")
    try:
        # Subfolders hold exports and checkpoints of the training.
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=list(patterns), ignore_patterns="*/*"))
    except Exception as error:  # huggingface_hub lets through the errors of whichever HTTP library it uses.
        cause = " ".join(str(error).split())[:160]
        raise BoxvetError(
            f"{name} is no folder, and could not be had from the Hugging Face hub ({cause}). {remedy}"
        ) from error
