"""Pictures that were made from validation and test images stay out of training, and no others do."""

import numpy as np
import pytest
from altered_photos import camera_frame, encoded_again, mirrored, repainted, save, texture, write_dataset
from helpers import cli, manifest, members, pool_labels, propose, read_csv
from ledger_edits import mark_unchecked_for_leaks, stored_events

import boxvet
from boxvet.boxes import Boxes
from boxvet.labeling.cycle import update_pools
from boxvet.labeling.pool import intake
from boxvet.labeling.pool.intake import take_in
from boxvet.labeling.pool.leaks import HeldOut
from boxvet.pipeline.demo import simulated

ROW = "0 0.5 0.5 0.2 0.4\n"
SIZES = {"train": 8, "valid": 4, "test": 4}


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def photos(random):
    return {split: [texture(random) for _ in range(count)] for split, count in SIZES.items()}


def workspace_of(photos, folder, **options):
    splits = {split: [(photo, ROW) for photo in own] for split, own in photos.items()}
    return boxvet.init(write_dataset(folder / "real", splits), folder / "workspace", **options)


def generated(folder, **kinds):
    for kind, pictures in kinds.items():
        for index, picture in enumerate(pictures):
            save(folder / "out" / f"{kind}-{index}.png", picture)
    return folder / "out"


def kinds_in_pool(workspace):
    return sorted(source.partition("-")[0] for source in members(workspace))


def findings(workspace):
    return {row["source"]: (row["what"], row["detail"]) for row in read_csv(workspace.root / "findings.csv")}


@pytest.mark.parametrize("curation", [None, boxvet.Curation(crop=160)], ids=["whole", "cropped"])
def test_repainted_and_mirrored_held_out_photos_stay_out_and_training_photos_come_in(
    photos, random, tmp_path, curation
):
    workspace = workspace_of(photos, tmp_path, curation=curation)
    held_out = photos["valid"] + photos["test"]
    out = generated(
        tmp_path,
        repainted=[repainted(photo, random, share=0.1) for photo in held_out],
        mirrored=map(mirrored, held_out),
        both=[mirrored(repainted(photo, random, share=0.1)) for photo in held_out],
        training=[repainted(photo, random) for photo in photos["train"]],
    )
    take_in(workspace, out, "gen")
    assert kinds_in_pool(workspace) == ["training"] * 8
    assert findings(workspace)["repainted-7.png"] == ("copy of a real test image left out", "test/images/test3.png")


def test_a_photo_is_known_with_half_of_it_repainted(photos, random, tmp_path):
    workspace = workspace_of(photos, tmp_path)
    half = [repainted(photo, random, share=0.5) for photo in photos["test"]]
    take_in(workspace, generated(tmp_path, half=half, new=[texture(random)]), "gen")
    assert kinds_in_pool(workspace) == ["new"]


def test_a_repainted_training_photo_stays_though_a_test_photo_shows_its_scene(photos, random, tmp_path):
    photos["test"] = [repainted(photo, random) for photo in photos["train"][:4]]
    workspace = workspace_of(photos, tmp_path)
    take_in(workspace, generated(tmp_path, training=[repainted(photo, random) for photo in photos["train"]]), "gen")
    assert kinds_in_pool(workspace) == ["training"] * 8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("curation", "camera_in_training"),
    [(None, True), (boxvet.Curation(resize=192), True), (None, False)],
    ids=["as given", "resized", "camera only in held-out splits"],
)
def test_new_frames_of_a_fixed_camera_stay_and_copies_of_its_test_frames_do_not(
    random, tmp_path, curation, camera_in_training
):
    background = texture(random)
    other = background if camera_in_training else texture(random)
    splits = {
        split: [camera_frame(other if split == "train" else background, random, index % 3) for index in range(9)]
        for split in SIZES
    }
    workspace = boxvet.init(write_dataset(tmp_path / "real", splits), tmp_path / "workspace", curation=curation)
    assert all(len(workspace.real_images(split)) == 9 for split in ("train", "val", "test"))
    new = [camera_frame(background, random, 1 + index % 3)[0] for index in range(20)]
    copies = [encoded_again(frame, scale=1, quality=90) for frame, rows in splits["test"] if rows]
    take_in(workspace, generated(tmp_path, new=new, copy=copies), "gen")
    assert kinds_in_pool(workspace) == ["new"] * 20


def test_a_test_image_that_was_encoded_again_is_not_trained_on(photos, random, tmp_path):
    test = photos["test"][0]
    photos["train"] += [encoded_again(test), encoded_again(test, 1, 90), mirrored(photos["valid"][0])]
    # The next frame of a video is the user's to split.
    photos["train"].append(np.roll(photos["test"][1], 5, axis=1))
    workspace = workspace_of(photos, tmp_path)
    assert len(workspace.real_images("train")) == 9
    left_out = {source: found for source, found in findings(workspace).items() if "left out" in found[0]}
    assert left_out == {
        "train/images/train8.png": ("copy of a test image left out of train", "test/images/test0.png"),
        "train/images/train9.png": ("copy of a test image left out of train", "test/images/test0.png"),
        "train/images/train10.png": ("copy of a val image left out of train", "valid/images/valid0.png"),
    }


def test_a_training_split_of_nothing_but_copies_is_refused(photos, tmp_path):
    photos["train"] = [encoded_again(photo) for photo in photos["test"]]
    with pytest.raises(boxvet.BoxvetError, match="Every real training image is a copy"):
        workspace_of(photos, tmp_path)


def test_leaks_that_an_earlier_release_let_in_are_taken_out_and_their_answers_kept(photos, random, tmp_path):
    photos["train"].append(encoded_again(photos["test"][0]))
    out = generated(tmp_path, leak=[repainted(photo, random) for photo in photos["test"][:2]], new=[texture(random)])
    with pytest.MonkeyPatch.context() as without_checks:
        without_checks.setattr(HeldOut, "copies_in_training", lambda _: {})
        without_checks.setattr(HeldOut, "leaks_among", lambda *_: {})
        without_checks.setattr(intake.Sources, "take", lambda _, source: source)
        workspace = workspace_of(photos, tmp_path)
        box = Boxes.from_rows([[0, 0.1, 0.1, 0.4, 0.4]])
        propose(workspace, out, boxes=box)
        truth = {"leak-0.png": box, "new-0.png": box}
        simulated.review_without_server(workspace, "gen", list(truth), truth)
        propose(workspace, generated(tmp_path, new=[texture(random)]), boxes=box)
        update_pools(workspace, ["gen"])
    assert set(pool_labels(workspace)) == set(truth)
    answers = stored_events(workspace)
    # As the migration marks them.
    mark_unchecked_for_leaks(workspace, "real", "gen")

    output = cli("-w", workspace.root, "status").output
    assert "1 real training images are copies" in output and "2 images of gen were made from" in output
    assert len(workspace.real_images("train")) == 8 and set(pool_labels(workspace)) == {"new-0.png"}
    assert {source: (row["state"], row["reason"]) for source, row in manifest(workspace).items()} == {
        "leak-0.png": ("skipped", "copy of a real test image left out"),
        "leak-1.png": ("skipped", "copy of a real test image left out"),
        "new-0.png": ("accepted", ""),
        "new-0~2.png": ("pending", ""),
    }
    assert stored_events(workspace) == answers

    simulated.review_without_server(workspace, "gen", ["leak-1.png"], {"leak-1.png": box})
    assert "were made from" not in cli("-w", workspace.root, "pull-reviewed").output
    assert set(pool_labels(workspace)) == {"new-0.png"}
