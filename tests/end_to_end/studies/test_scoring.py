"""`boxvet score`, with real encoder libraries: small seeded networks, and DINOv2-small where the hub has it."""

import math
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import torch
from helpers import cli, noise, noise_folder, read_csv, small_dataset
from known_pools import ELSEWHERE, OBJECT, known_pool, review
from ledger_edits import set_teacher_origin
from PIL import Image, ImageFilter

import boxvet
from boxvet.boxes import Boxes
from boxvet.labeling.pool.intake import take_in
from boxvet.metrics.catalogue import BOX_METRICS, COLUMNS
from boxvet.models.encoders import View, embed, find_encoder
from boxvet.models.runtime.devices import Compute
from boxvet.pipeline.demo import simulated


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BOXVET_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("BOXVET_WEIGHTS_URL", "http://127.0.0.1:9")


def embedded(encoder, pictures, folder):
    found, precision = embed(encoder, pictures, folder, Compute("cpu", "fp32"))
    assert precision == "fp32"
    return np.array([found[view.key] for view in pictures])


def test_dinov2_sees_the_whole_picture_as_the_reference_does(tiny_dinov2, tmp_path):
    from torchvision import transforms
    from transformers import Dinov2Model

    path = noise(tmp_path / "wide.png", 0, (500, 130))
    steps = transforms.Compose(
        [
            transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC),
            transforms.ToTensor(),
            transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    images = torch.stack([steps(Image.open(path)), steps(Image.open(path).crop((5, 6, 70, 80)))])
    expected = Dinov2Model.from_pretrained(tiny_dinov2)(images).last_hidden_state[:, 0].detach()
    views = [View("a", str(path)), View("a", str(path), (5, 6, 70, 80))]
    np.testing.assert_allclose(
        embedded(find_encoder("dinov2", tiny_dinov2, tmp_path), views, tmp_path), expected, atol=1e-4
    )


def test_inception_is_the_librarys_own_network_with_the_references_preprocessing(tmp_path, monkeypatch):
    from torch_fidelity import feature_extractor_inceptionv3 as library
    from torchvision.transforms.functional import to_tensor

    torch.manual_seed(0)
    monkeypatch.setattr(library, "load_state_dict_from_url", lambda *_, **__: {})
    monkeypatch.setattr(library.FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
    network = library.FeatureExtractorInceptionV3("random", ["2048"])
    for name, weights in network.named_parameters():
        if name.endswith("conv.weight"):
            torch.nn.init.kaiming_normal_(weights)
    torch.save(network.state_dict(), tmp_path / "random.pth")

    path = noise(tmp_path / "picture.png", 0, (400, 130))
    scaled = torch.nn.functional.interpolate(to_tensor(Image.open(path))[None], (299, 299), mode="bilinear")
    network.Conv2d_1a_3x3.register_forward_pre_hook(lambda *_: 2 * scaled - 1)
    (expected,) = network(torch.zeros(1, 3, 9, 9, dtype=torch.uint8))
    found = embedded(find_encoder("inception", "random.pth", tmp_path), [View("a", str(path))], tmp_path)
    assert expected.std() > 0.01
    np.testing.assert_allclose(found, expected, atol=1e-3 * expected.std())


class Touching:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_weights_that_are_incomplete_or_hold_code_are_refused(tiny_dinov2, tmp_path):
    folders = ["--real", noise_folder(tmp_path / "real", 12), "--synthetic", noise_folder(tmp_path / "gen", 12, 50)]
    deeper = shutil.copytree(tiny_dinov2, tmp_path / "deeper") / "config.json"
    deeper.write_text(
        deeper.read_text().replace('"num_hidden_layers": 1', '"num_hidden_layers": 2').replace('"stage1"', '"stage2"')
    )
    assert "DINOv2 model" in cli("score", *folders, "--dinov2", deeper.parent, status=1).output
    torch.save({"x": Touching(tmp_path / "ran")}, tmp_path / "code.pth")
    output = cli("score", *folders, "--encoders", "inception", "--inception", tmp_path / "code.pth", status=1).output
    assert "not the FID Inception" in output and not (tmp_path / "ran").exists()
    output = cli("score", *folders, "--dinov2", "nobody/nothing", status=1).output
    assert "--dinov2 DIR" in output and "--inception FILE" in output


def test_folders_with_no_workspace(tiny_dinov2, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noise_folder(tmp_path / "photos", 60)
    noise_folder(tmp_path / "=fresh", 30, first_seed=2000)
    shutil.copy("photos/0007.png", "=fresh/copied.png")
    (tmp_path / "=fresh/broken.png").write_text("no picture")
    (tmp_path / "empty").mkdir()
    for index in range(30):
        noise(tmp_path / f"large/{index}.jpg", index, (96, 72), quality=30)
    arguments = ["score", "--real", "photos", "--synthetic", "=fresh", "large", "empty", "--dinov2", tiny_dinov2]
    result = cli(*arguments, "--held-out", noise_folder(tmp_path / "val", 20, 3000), "--out", "out")
    assert "--inception FILE" in result.stderr and "broken.png" in result.stderr and "10 samples of 30" in result.stdout
    assert (
        "large and the real images differ in resolution" in result.stderr and "differ in compression" in result.stderr
    )
    assert "=fresh and the real" not in result.stderr

    real, fresh, large, empty = read_csv(tmp_path / "out/scores.csv")
    assert [row["generator"] for row in (real, fresh, large, empty)] == ["real", "'=fresh", "large", "empty"]
    assert float(large["fd_dinov2"]) > 2 * max(float(real["fd_dinov2"]), float(fresh["fd_dinov2"]))
    assert (empty["fd_dinov2"], empty["undefined"]) == ("", "all: it has 0 images, and needs 10")
    assert fresh["ct_dinov2"] == "" and "ct_dinov2, ct_modified_dinov2: it needs at least 64" in fresh["undefined"]
    closest = read_csv(tmp_path / "out/nearest.csv")[0]
    assert (closest["source"], closest["nearest_real"], closest["distance"]) == ("copied.png", "0007.png", "0.0")

    whole = boxvet.score_folders("photos", ["photos"], whole=True, encoders=["dinov2"], dinov2=tiny_dinov2)
    assert [(row["images"], round(row["fd_dinov2"], 5), row["recall_dinov2"]) for row in whole.rows] == [(60, 0, 1)]


@pytest.mark.parametrize("arguments", ["--real a", "--synthetic a", "--out a", "a", "--real a --synthetic b --pool c"])
def test_folders_and_pools_do_not_mix(arguments):
    assert "--real DIR --synthetic DIR" in cli("score", *arguments.split(), status=2).output


def cached_keys(workspace):
    (file,) = (workspace.root / "embeddings").glob("dinov2-*.sqlite")
    with closing(sqlite3.connect(file)) as db:
        return {key for (key,) in db.execute("SELECT key FROM arrays")}


def test_pools_before_and_after_the_audit_and_a_label_edit(tiny_dinov2, tmp_path):
    root = boxvet.init(
        small_dataset(tmp_path / "real", splits={"train": 80, "valid": 20, "test": 2}), tmp_path / "w"
    ).root
    settings = f'[mix]\nratios = [0.1, 0.25, 2]\n[score]\nencoders = ["dinov2"]\ndinov2 = "{tiny_dinov2}"\n'
    (root / "boxvet.toml").write_text(settings)
    workspace = boxvet.Workspace(root)
    truth = known_pool(workspace, tmp_path, 30)
    set_teacher_origin(workspace, "refitted in name, so that it is not run")

    assert "gen*" in cli("-w", root, "score").stdout
    real, whole, _, quarter, double = read_csv(root / "scores.csv")
    assert (real["generator"], real["sample"], real["object_count_wass"]) == ("real", "8", "0.0")
    assert (whole["unreviewed"], quarter["unreviewed"], quarter["images"]) == ("30", "20", "20")
    assert (
        float(quarter["kd_dinov2_sd"]) > 0
        and quarter["object_count_wass"] == ""
        and "not reviewed" in quarter["undefined"]
    )
    assert double["undefined"] == "all: the pool has 30 usable images; teacher_map: there is no teacher"

    review(workspace, truth)
    before = boxvet.score(workspace).rows[3]
    assert before["unreviewed"] == 0 and before["kd_dinov2"] == float(quarter["kd_dinov2"])
    assert all(math.isfinite(before[name]) for name in (*BOX_METRICS, "crop_fd_dinov2", "strata_kd_dinov2"))
    options = {"ratios": [0.25], "inits": ["scratch"], "epochs": 1, "imgsz": 64, "control": False}
    baseline, run = boxvet.train(workspace, **options)
    assert "kd_dinov2" not in baseline and (run["kd_dinov2"], run["class_jsd"]) == (
        before["kd_dinov2"],
        before["class_jsd"],
    )
    assert read_csv(root / "results.csv")[1]["encoders"].startswith("tiny-dinov2")

    keys, third = cached_keys(workspace), [2, 0.5, 0.1, 0.9, 0.4]
    edited = dict.fromkeys(truth, Boxes.from_rows([OBJECT, ELSEWHERE, third]))
    simulated.review_without_server(workspace, "gen", list(truth), edited)
    after = boxvet.score(workspace).rows[3]
    assert after["object_count_wass"] == 2 != before["object_count_wass"] and after["kd_dinov2"] == before["kd_dinov2"]
    assert (new := cached_keys(workspace) - keys) and all(" " in key for key in new)

    (root / "embeddings/log.txt").unlink()
    assert boxvet.score(workspace).rows[3] == pytest.approx(after, nan_ok=True)
    assert not (root / "embeddings/log.txt").exists(), "no encoder ran"
    assert boxvet.score(workspace, seed=1).rows[3]["kd_dinov2"] != after["kd_dinov2"]


def test_the_teachers_map_on_a_pool(taught, tiny_dinov2, tmp_path):
    boxvet.generate(taught, "cut-and-paste", pool="pasted", count=20)
    take_in(taught, noise_folder(tmp_path / "noise", 12), "waiting")
    rows = boxvet.score(taught, ratios=[0.1], encoders=["dinov2"], dinov2=tiny_dinov2).rows
    by_pool = {row["generator"]: row["teacher_map"] for row in rows}
    assert 0.2 < by_pool["pasted"] < 1 and math.isnan(by_pool["waiting"])
    before = read_csv(taught.root / "scores.csv")
    boxvet.score(taught, pools=["pasted"], ratios=[0.1], encoders=["dinov2"], dinov2=tiny_dinov2)
    assert read_csv(taught.root / "scores.csv") == before
    assert {name for name in rows[1] if name in COLUMNS} == {name for name in COLUMNS if "inception" not in name}


def test_real_dinov2_prefers_real_images_and_minds_blur(public_data, tmp_path, online):
    try:
        find_encoder("dinov2", "facebook/dinov2-small", tmp_path)
    except boxvet.BoxvetError as error:
        pytest.skip(str(error))
    random = np.random.default_rng(0)
    sources = {"train": "traffic-signs/train", "test": "traffic-signs/test", "rendered": "traffic-signs-rendered"}
    for name, source in sources.items():
        (tmp_path / name).mkdir()
        for path in random.choice(sorted((public_data / source).rglob("*.jpg")), 50 if name == "train" else 20, False):
            shutil.copy(path, tmp_path / name)
    for radius in (3, 8):
        (tmp_path / f"blur-{radius}").mkdir()
        for path in (tmp_path / "test").iterdir():
            Image.open(path).filter(ImageFilter.GaussianBlur(radius)).save(tmp_path / f"blur-{radius}" / path.name)
    folders = [tmp_path / name for name in ("test", "blur-3", "blur-8", "rendered")]
    scored = boxvet.score_folders(tmp_path / "train", folders, encoders=["dinov2"], dinov2="facebook/dinov2-small")
    for metric in ("fd_dinov2", "kd_dinov2"):
        _, held_out, blurred, more_blurred, rendered = (row[metric] for row in scored.rows)
        assert held_out < blurred < more_blurred and held_out < rendered
