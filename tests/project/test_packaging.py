import re
import shutil
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import pytest
from helpers import ROOT
from packaging.requirements import Requirement

from boxvet import BoxvetError
from boxvet.labeling.studio.embedded.install import REQUIREMENTS, VERSION
from boxvet.pipeline.studies.executors import cluster


def test_the_wheel_built_from_the_sdist_has_every_file(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    files = (path for path in (ROOT / "boxvet").rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    assert packed == {path.relative_to(ROOT).as_posix() for path in files} and "boxvet/py.typed" in packed


def test_the_servers_packages_are_all_pinned_and_come_as_wheels():
    lines = REQUIREMENTS.read_text().splitlines()
    pins = [Requirement(line) for line in lines if line and not line.startswith("--")]
    assert all(specifier.operator == "==" for pin in pins for specifier in pin.specifier)
    assert Requirement(f"label-studio=={VERSION}") in pins and "--only-binary :all:" in lines


@pytest.mark.parametrize(("python", "remedy"), [((3, 14, 0), "boxvet[ray]"), ((3, 15, 0), "no build for Python")])
def test_without_ray_the_refusal_says_why(python, remedy, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr(cluster, "sys", SimpleNamespace(version_info=python))
    with pytest.raises(BoxvetError, match=re.escape(remedy)):
        cluster.RayExecutor("auto", str, "cpu", None)


def find_python(folder, **programs):
    """What the Makefile gets on a machine whose only interpreters are these shell scripts."""
    for tool in ("cat", "tr"):
        (folder / tool).symlink_to(shutil.which(tool))
    for name, script in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return subprocess.run("scripts/find-python.sh", cwd=ROOT, env={"PATH": folder}, capture_output=True, text=True)


def test_make_takes_the_projects_python_whatever_python3_is(tmp_path):
    found = find_python(tmp_path, **{"python3": "echo other", "python3.14": f'exec "{sys.executable}" "$@"'})
    assert found.stdout.strip() == sys.executable


def test_make_takes_a_newer_python_that_pyenv_hides_in_the_checkout(tmp_path):
    shim = f'[ -e .python-version ] || exec "{sys.executable}" "$@"; exit 1'
    assert find_python(tmp_path, python3=shim).stdout.strip() == sys.executable


def test_make_says_how_to_get_python(tmp_path):
    found = find_python(tmp_path, python3="exit 1")
    assert (found.returncode, found.stdout) == (1, "") and "install uv" in found.stderr
