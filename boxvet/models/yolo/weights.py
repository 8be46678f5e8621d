"""What a training run starts from."""

import os
from pathlib import Path

import httpx

from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.files import cache_folder, write_file
from boxvet.models.yolo.architectures import check_is_detector, description_name, weights_name

_RELEASE_URL = "https://github.com/ultralytics/assets/releases/download/v8.4.0"


def starting_point(init: str, model: str, base: Path) -> str | Path:
    """An architecture's name for "scratch"; else a checkpoint, with a relative `init` taken from `base`."""
    check_is_detector(model)
    if init == "scratch":
        return description_name(model)
    if init == "pretrained":
        return _pretrained(model)
    checkpoint = base / Path(init).expanduser()
    if not checkpoint.is_file():
        raise BoxvetError(f"{checkpoint} is not a file. --init takes pretrained, scratch or a .pt checkpoint.")
    return checkpoint


def pretrained_file(model: str) -> Path:
    return cache_folder() / "weights" / weights_name(model)


def _pretrained(model: str) -> Path:
    checkpoint = pretrained_file(model)
    if problem := download("COCO-pretrained weights", _RELEASE_URL, checkpoint):
        raise BoxvetError(
            f"The COCO-pretrained weights could not be had ({problem}). You can:\n"
            f"  save {checkpoint.name} as {checkpoint} and run this again,\n"
            "  start from another checkpoint with --init FILE,\n"
            "  train without pretraining with --init scratch, or\n"
            "  adopt a detector of your own as the teacher with `boxvet teacher --weights FILE`."
        )
    return checkpoint


def download(what: str, release: str, weights: Path) -> str | None:
    """Fetch the file of that name from a release or its mirror, unless it is there. Returns what went wrong."""
    if weights.is_file():
        return None
    base_url = os.environ.get("BOXVET_WEIGHTS_URL", release).rstrip("/")
    url = f"{base_url}/{weights.name}"
    note(f"Downloading {what} from {url}")
    try:
        content = httpx.get(url, follow_redirects=True, timeout=30).raise_for_status().content
    except httpx.HTTPError as error:
        return str(error).partition("\n")[0]
    # A login page of a proxy must not end up in the cache. Weights are a zip or, in torch's old format, a pickle.
    if not content.startswith((b"PK", b"\x80")):
        return "what came is no file of weights"
    write_file(weights, content)
    return None
