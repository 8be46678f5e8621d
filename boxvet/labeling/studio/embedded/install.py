"""Installs the Label Studio server, whose pins clash with ours, in an environment of its own."""

import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.files import cache_folder, file_digest

VERSION = "1.23.2"
# Every package of the server at the version that was tested, so that no new release of a library can break it.
REQUIREMENTS = Path(__file__).with_name("requirements.txt")


def server_python() -> Path:
    """The interpreter that has the server, installed on first use."""
    pins = file_digest(REQUIREMENTS)[:8]
    folder = cache_folder() / f"label-studio-{VERSION}-{sys.implementation.cache_tag}-{pins}"
    python = folder / "bin" / "python"
    complete = folder / "complete"
    with FileLock(f"{folder}.lock"):
        if not (complete.exists() and python.exists()):
            complete.unlink(missing_ok=True)
            note(f"Downloading Label Studio {VERSION} with pip into {folder}. This happens once.")
            _run([sys.executable, "-m", "venv", "--clear", str(folder)])
            # pip must not resolve the list again, as it overrides pins of Label Studio's own: see overrides.txt.
            options = ["--quiet", "--no-deps", "--no-compile", "--requirement", str(REQUIREMENTS)]
            _run([str(python), "-I", "-m", "pip", "install", *options])
            complete.touch()
    return python


def _run(command: list[str]) -> None:
    finished = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if finished.returncode:
        ending = "\n  ".join(finished.stdout.splitlines()[-5:])
        raise BoxvetError(
            f"Label Studio could not be installed:\n  {ending}\nRun this again once pip works, or name an "
            "existing server with LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY."
        )
