"""What a training run starts from."""

import os
import zipfile
from pathlib import Path

import httpx

from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.files import cache_folder, replacing

_RELEASE_URL = "https://github.com/ultralytics/assets/releases/download/v8.4.0"


def starting_point(init: str, model: str, base: Path) -> str | Path:
    """An architecture's name for "scratch"; else a checkpoint, with a relative `init` taken from `base`."""
    if init == "scratch":
        return f"{model}.yaml"
    if init == "pretrained":
        return _pretrained(model)
    checkpoint = base / Path(init).expanduser()
    if not checkpoint.is_file():
        raise BoxvetError(f"{checkpoint} is not a file. --init takes pretrained, scratch or a .pt checkpoint.")
    return checkpoint


def _pretrained(model: str) -> Path:
    checkpoint = cache_folder() / "weights" / f"{model}.pt"
    if checkpoint.is_file():
        return checkpoint
    url = f"{os.environ.get('BOXVET_WEIGHTS_URL', _RELEASE_URL).rstrip('/')}/{checkpoint.name}"
    note(f"Downloading COCO-pretrained weights from {url}")
    try:
        with replacing(checkpoint) as temporary:
            temporary.write_bytes(httpx.get(url, follow_redirects=True, timeout=30).raise_for_status().content)
            # A login page of a proxy must not end up in the cache as weights.
            zipfile.ZipFile(temporary).close()
    except (httpx.HTTPError, zipfile.BadZipFile) as error:
        raise BoxvetError(
            f"The COCO-pretrained weights could not be had ({str(error).partition(chr(10))[0]}). You can:\n"
            f"  save {checkpoint.name} as {checkpoint} and run this again,\n"
            "  start from another checkpoint with --init FILE,\n"
            "  train without pretraining with --init scratch, or\n"
            "  adopt a detector of your own as the teacher with `boxvet teacher --weights FILE`."
        ) from error
    return checkpoint
