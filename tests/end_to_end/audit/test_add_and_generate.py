"""Generator output, leaks, labelled pools and the built-in generators."""

import json
import shutil
import zipfile

import numpy as np
import pytest
from helpers import (
    answer,
    cli,
    manifest,
    members,
    noise,
    noise_folder,
    pool_labels,
    propose,
    read_csv,
    scene_dataset,
    server_tasks,
    small_dataset,
    states,
)
from PIL import Image, ImageDraw
from tiny_diffusion import stored, tiny_pipeline

import boxvet
from boxvet import BoxvetError
from boxvet.labeling.pool.intake import take_in


def sources(workspace):
    return list(members(workspace))


def findings(workspace):
    return {row["source"]: row["what"] for row in read_csv(workspace.root / "findings.csv") if row["set"] != "real"}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_sample_batch_and_the_folder_that_repeats_it(save, workspace, tmp_path):
    batch = np.random.default_rng(0).integers(0, 256, (3, 24, 32, 3), dtype=np.uint8)
    (tmp_path / "samples" / "DiT").mkdir(parents=True)
    save(tmp_path / "samples" / "DiT.npz", batch, np.arange(3))
    Image.fromarray(batch[0]).save(tmp_path / "samples" / "DiT" / "000000.png")
    assert take_in(workspace, tmp_path / "samples", "gen") == 3
    assert sources(workspace) == ["DiT.npz/000001", "DiT.npz/000002", "DiT/000000.png"]
    np.testing.assert_array_equal(stored(workspace), batch[[1, 2, 0]])
    assert take_in(workspace, tmp_path / "samples" / "DiT.npz", "gen") == 0


@pytest.mark.parametrize(
    "array", [np.zeros((2, 3, 32, 32), np.uint8), np.zeros((2, 32, 32, 3)), np.array([{"a": 1}], dtype=object)]
)
def test_an_array_that_is_no_batch_of_pictures(array, workspace, tmp_path):
    np.savez(tmp_path / "samples.npz", array)
    with pytest.raises(BoxvetError, match="N x height x width x 3"):
        take_in(workspace, tmp_path / "samples.npz", "gen")


def test_zips_and_what_samplers_write_beside_their_samples(workspace, tmp_path):
    samples = ["pix/images/a_synthesized_image.jpg", "layout/conditional_[25]/generated_imgs/a_0.png", "seed0000.png"]
    extras = ["pix/images/a_input_label.jpg", "layout/conditional_[25]/real_imgs/a.png"]
    (tmp_path / "out").mkdir()
    with zipfile.ZipFile(tmp_path / "out" / "run.zip", "w") as archive:
        for seed, name in enumerate([*samples, *extras, "__MACOSX/._seed0000.png"], start=500):
            archive.write(noise(tmp_path / "files" / name, seed), name)
    assert take_in(workspace, tmp_path / "out", "gen") == 3
    assert sources(workspace) == sorted(f"run.zip/{name}" for name in samples)
    assert findings(workspace) == {f"run.zip/{name}": "not a sample, left out" for name in extras}
    assert take_in(workspace, tmp_path / "out" / "run.zip", "other") == 3
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["run.zip"] and not (
        workspace.root / ".scratch"
    ).exists()


def test_altered_copies_of_held_out_images_stay_out_and_training_images_come_in(tmp_path):
    dataset = scene_dataset(tmp_path / "scenes", train=4, val=4, test=4)
    workspace = boxvet.init(dataset, tmp_path / "workspace")
    (out := tmp_path / "out").mkdir()
    test, val = (
        Image.open(dataset / "images" / "test" / "0000.png"),
        Image.open(dataset / "images" / "val" / "0001.png"),
    )
    test.save(out / "jpeg.jpg", quality=60)
    test.resize((512, 512), Image.Resampling.LANCZOS).save(out / "enlarged.png")
    val.resize((96, 64), Image.Resampling.BILINEAR).save(out / "shrunk.webp")
    ImageDraw.Draw(val).rectangle([4, 4, 12, 12], fill="white")
    val.save(out / "new-object.png")
    shutil.copy(dataset / "images" / "train" / "0000.png", out / "training-image.png")
    take_in(workspace, out, "gen")
    assert sources(workspace) == ["training-image.png"]
    assert findings(workspace) == {
        "training-image.png": "copy of a real training image, kept",
        "new-object.png": "copy of a real val image left out",
        "jpeg.jpg": "copy of a real test image left out",
        "enlarged.png": "copy of a real test image left out",
        "shrunk.webp": "copy of a real val image left out",
    }


@pytest.fixture
def renders(tmp_path):
    for seed, labels in enumerate(["0 .5 .5 .25 .5\n1 .25 .25 .125 .125\n2 .75 .75 .125 .125\n", "", None], start=500):
        noise(tmp_path / "renders" / f"{seed}.png", seed)
        if labels is not None:
            (tmp_path / "renders" / f"{seed}.txt").write_text(labels)
    (tmp_path / "renders" / "classes.txt").write_text("Aircraft\ncar\ntree\nunused\n")
    return tmp_path / "renders"


def test_add_maps_classes_by_name(workspace, renders):
    command = ["-w", workspace.root, "add", renders, "--pool", "gen"]
    output = cli(*command, status=1).output
    assert "no class for car, tree;" in output and "--map car=vehicle" in output and not workspace.pools()
    assert "Next: boxvet train" in cli(*command, "--map", "car=vehicle", "--map", "tree=").stdout
    assert states(workspace) == {"500.png": "provided", "501.png": "provided"}
    assert pool_labels(workspace) == {
        "500.png": [[2, 0.5, 0.5, 0.25, 0.5], [0, 0.25, 0.25, 0.125, 0.125]],
        "501.png": [],
    }
    assert findings(workspace) == {"502.png": "no label file, left out"}


def test_a_pool_follows_the_merges_and_drops_of_init(renders, tmp_path):
    dataset = small_dataset(tmp_path / "real", "names: [car, aircraft, tree]\n")
    workspace = boxvet.init(dataset, tmp_path / "w", merge=["car,aircraft=machine"], keep=["machine"])
    boxvet.add(workspace, renders, pool="gen")
    assert [row[0] for row in pool_labels(workspace)["500.png"]] == [0, 0]


def test_provided_labels_go_for_audit_and_never_overwrite_an_answer(workspace, renders, studio):
    options = {"pool": "gen", "map": ["*=building"]}
    assert boxvet.add(workspace, renders, audit=True, **options).pushed.pushed == 2
    assert set(states(workspace).values()) == {"pending"} and not pool_labels(workspace)
    first, second = sorted(server_tasks(studio, workspace), key=lambda task: task["data"]["source"])
    answer(studio, first, keep=slice(-1, None))
    answer(studio, second)
    boxvet.pull_reviewed(workspace)
    assert boxvet.add(workspace, renders, audit=True, **options).states == {"corrected": 1, "empty": 1}
    assert pool_labels(workspace) == {"500.png": [[1, 0.5, 0.5, 0.25, 0.5]]}


def test_cut_and_paste_is_seeded_and_resumes(workspace):
    command = ["-w", workspace.root, "generate", "cut-and-paste", "--pool"]
    cli(*command, "gen", "--count", 3)
    assert "2 new images; it now has 5 provided" in cli(*command, "gen", "--count", 5).stdout
    cli(*command, "at-once", "--count", 5)
    cli(*command, "other", "--count", 5, "--seed", 1)
    assert manifest(workspace) == manifest(workspace, "at-once") != manifest(workspace, "other")
    assert '"seed": 0' in cli(*command, "gen", "--count", 9, "--seed", 1, status=1).output
    assert boxvet.status(workspace)["pools"]["other"]["generator"] == {"kind": "cut-and-paste", "seed": 1}


@pytest.mark.parametrize(
    ("kind", "options", "wrong", "message"),
    [
        ("unconditional", [], ["--prompt", "a"], "does not take --prompt"),
        ("class-conditional", ["--class", "signpost", "--class", "0"], ["--class", "dog"], "has no class dog"),
        ("text-to-image", ["--prompt", "a", "--prompt", "b", "--size", "16"], [], "needs --prompt"),
    ],
)
def test_diffusers_pipelines_do_not_depend_on_batch_or_interruption(kind, options, wrong, message, workspace, tmp_path):
    tiny_pipeline(kind, tmp_path).save_pretrained(tmp_path / "model")
    if kind == "class-conditional":
        # The hub's DiT has its class names here; saving a pipeline does not write them.
        index = tmp_path / "model" / "model_index.json"
        index.write_text(json.dumps(json.loads(index.read_text()) | {"id2label": {"1": "street sign, signpost"}}))
    command = ["-w", workspace.root, "generate", "diffusers", "--model", tmp_path / "model", "--steps", 2]
    assert message in cli(*command, *wrong, "--pool", "gen", "--count", 1, status=1).output
    cli(*command, *options, "--pool", "gen", "--count", 1)
    assert (
        "4 new images; it now has 5 pending"
        in cli(*command, *options, "--pool", "gen", "--count", 5, "--batch", 3).stdout
    )
    assert "Next: boxvet teacher" in cli(*command, *options, "--pool", "at-once", "--count", 5).stdout
    pictures = np.array(stored(workspace), int)
    assert np.abs(pictures - stored(workspace, "at-once")).max() <= 1 < np.abs(pictures[0] - pictures[2]).mean()
    assert boxvet.status(workspace)["pools"]["gen"]["generator"]["steps"] == 2


def test_the_uncropped_original_of_a_held_out_image_stays_out(tmp_path):
    dataset = scene_dataset(tmp_path / "scenes", train=4, val=2, test=2)
    workspace = boxvet.init(dataset, tmp_path / "workspace", curation=boxvet.Curation(crop=64))
    for pool, curation in {"whole": None, "other-crop": boxvet.Curation(crop=80)}.items():
        assert boxvet.add(workspace, dataset, pool=pool, curation=curation).new_images == 4


def test_remove_takes_out_only_what_nobody_has_answered(workspace, studio, tmp_path):
    for pool, first_seed in (("gen", 1000), ("slip", 2000)):
        propose(workspace, noise_folder(tmp_path / pool, 3, first_seed), pool)
    boxvet.prelabel(workspace, pool="gen")
    answer(studio, server_tasks(studio, workspace)[0])
    assert boxvet.remove(workspace, pool="gen", provided=True) == 2
    assert states(workspace) == {"0000.png": "accepted"} and len(server_tasks(studio, workspace)) == 1
    assert "and the empty pool" in cli("-w", workspace.root, "remove", "--pool", "slip").stdout
    assert workspace.pools() == ["gen"] and not (workspace.root / "pools" / "slip").exists()

    boxvet.generate(workspace, pool="pasted", count=2)
    with pytest.raises(BoxvetError, match="Name a new pool"):
        take_in(workspace, tmp_path / "slip", "pasted")
    assert [boxvet.remove(workspace, pool="pasted", provided=provided) for provided in (False, True)] == [0, 2]
