import json
import os
import secrets
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from helpers import scene_dataset, small_dataset
from hypothesis import settings
from ledger_edits import set_workspace_id
from old_workspaces import FORMAT_1, unpack

import boxvet
from boxvet.labeling.studio.client import Studio
from boxvet.labeling.studio.embedded.server import EmbeddedServer

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")
if "PYTEST_XDIST_WORKER" in os.environ:
    # Two trainings that each take all cores slow each other tenfold.
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session", autouse=True)
def offline(tmp_path_factory):
    """No test reaches a user's server or workspace, and the stock Ultralytics in tests sends nothing."""
    config = tmp_path_factory.mktemp("config") / "Ultralytics"
    config.mkdir()
    (config / "settings.json").write_text(json.dumps({"sync": False}))
    for font in ("Arial.ttf", "Arial.Unicode.ttf"):
        (config / font).touch()
    with pytest.MonkeyPatch.context() as patch:
        for name in (
            "LABEL_STUDIO_URL",
            "LABEL_STUDIO_API_KEY",
            "BOXVET_WORKSPACE",
            "BOXVET_PUBLIC_URL",
            "BOXVET_SHARED_IMAGES",
        ):
            patch.delenv(name, raising=False)
        patch.setenv("YOLO_CONFIG_DIR", str(config.parent))
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("YOLO_OFFLINE", "1")
        patch.setenv("YOLO_AUTOINSTALL", "false")
        patch.setenv("PYTHONPATH", str(Path(__file__).with_name("support") / "deprecations"), prepend=os.pathsep)
        yield


@pytest.fixture
def online(monkeypatch):
    """Lets a test download from the Hugging Face hub."""
    import huggingface_hub

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    # The environment's timeout outranks any argument, and one of many years overflows.
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 60)


@pytest.fixture
def public_data():
    folder = Path(os.environ.get("BOXVET_TEST_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"the public datasets are not at {folder}; set BOXVET_TEST_DATA")
    return folder


@pytest.fixture
def workspace(tmp_path):
    """With the classes vehicle, building and aircraft, and no teacher."""
    made = boxvet.init(small_dataset(tmp_path / "real"), tmp_path / "workspace")
    yield made
    boxvet.studio_down(made)


@pytest.fixture
def old_folder(tmp_path):
    """A workspace of format 1, which has not been opened yet."""
    return unpack(FORMAT_1, tmp_path / "old")


def made_once(tmp_path_factory, name, make):
    """A folder that `make` fills once, also when several processes run the tests.

    In BOXVET_TEST_FIXTURES, if that is set, it is kept for the next run.
    """
    base = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        base = base.parent
    folder = Path(os.environ.get("BOXVET_TEST_FIXTURES", base), name)
    with FileLock(f"{folder}.lock"):
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            (folder / "complete").touch()
    return folder


@pytest.fixture(scope="session")
def taught_once(tmp_path_factory, offline):
    # Ultralytics drops apostrophes from paths and reads brackets as patterns.
    name = "Ann's [work] ü"

    def teach(folder):
        with boxvet.init(scene_dataset(folder / "scenes", train=64, val=24, test=24), folder / name) as made:
            boxvet.train_teacher(made, init="scratch", epochs=50, imgsz=128)

    return made_once(tmp_path_factory, "taught", teach) / name


@pytest.fixture
def taught(taught_once, tmp_path):
    """A copy of a workspace of toy scenes with a real teacher."""
    made = boxvet.Workspace(shutil.copytree(taught_once, tmp_path / taught_once.name))
    set_workspace_id(made, secrets.token_hex(8))
    yield made
    boxvet.studio_down(made)


@pytest.fixture(scope="session")
def studio_folder(tmp_path_factory, offline):
    """The folder of an embedded server that has been started once, as the first start is the slow one."""

    def start(folder):
        made = boxvet.init(small_dataset(folder / "real"), folder / "workspace")
        try:
            boxvet.studio_up(made)
        finally:
            boxvet.studio_down(made)

    return made_once(tmp_path_factory, "studio", start) / "workspace" / "studio"


@pytest.fixture
def embed(studio_folder):
    return lambda workspace: shutil.copytree(studio_folder, workspace.root / "studio")


@pytest.fixture(scope="session")
def team_host(tmp_path_factory, studio_folder):
    """The workspace whose embedded server the tests share."""
    folder = tmp_path_factory.mktemp("team")
    host = boxvet.init(small_dataset(folder / "real"), folder / "workspace")
    shutil.copytree(studio_folder, host.root / "studio")
    try:
        yield host
    finally:
        boxvet.studio_down(host)


@pytest.fixture
def team_server(team_host):
    """If it dies, the test that it died under says why, and the next one starts it again."""
    yield boxvet.studio_up(team_host)
    if cause := EmbeddedServer(team_host).why_it_died():
        pytest.fail(cause)


@pytest.fixture
def studio(team_server, monkeypatch):
    """A real Label Studio that the environment names, and that serves none of the test's files."""
    monkeypatch.setenv("LABEL_STUDIO_URL", team_server.url)
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", team_server.token)
    with Studio(team_server.url, team_server.token) as client:
        yield client


@pytest.fixture(scope="session")
def tiny_dinov2(tmp_path_factory):
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("tiny-dinov2")
    Dinov2Model(Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2)).save_pretrained(folder)
    return str(folder)
