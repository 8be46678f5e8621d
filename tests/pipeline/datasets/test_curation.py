"""Riders, crops, caps, splits and the first look."""

import numpy as np
import pytest
from box_strategies import boxes
from dataset_files import coco, write
from helpers import cli, noise, read_csv, real_splits, small_dataset
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import boxvet
from boxvet.boxes import Boxes, areas, intersection_areas
from boxvet.formats.dataset import Sample
from boxvet.formats.yolo_labels import boxes_of
from boxvet.metrics.regime import regime
from boxvet.metrics.similarity import ThumbnailIndex, distances
from boxvet.models.yolo.training import score_predictions
from boxvet.pipeline.datasets.curation import Curation, curate, densest_window
from boxvet.pipeline.datasets.splitting import draw_missing_splits


def curated(rows, size=(400, 200), vehicles_of=None, **options):
    sample = Sample("a.png", "a.png", "train", Boxes.tidy(rows, *size)[0], size=size)
    (item,) = curate([sample], Curation(**options), vehicles_of or {}, [0, 1, 2], [])
    left, top, right, bottom = item.reshaping.window if item.reshaping else (0, 0, *size)
    scale = [1, *[right - left, bottom - top] * 2, 0]
    return [
        (np.array(b.to_rows()).reshape(-1, 6) * scale).round(1)[:, :5].tolist()
        for b in (item.sample.boxes, item.sample.crowds)
    ]


def split_of(workspace):
    return real_splits(workspace)


def test_a_rider_joins_the_nearest_vehicle_and_never_a_far_one():
    rows = [[0, 10, 10, 30, 60], [1, 5, 40, 45, 80], [2, 40, 40, 80, 80], [0, 300, 10, 320, 60]]
    assert curated(rows, vehicles_of={0: [1, 2]})[0] == [[1, 5, 10, 45, 80], [2, 40, 40, 80, 80]]


def test_the_crop_goes_where_objects_are_densest():
    rows = [[0, 0, 0, 20, 20], [1, 300, 100, 320, 120], [1, 340, 140, 360, 160]]
    assert curated(rows, crop=100) == [[[1, 20, 20, 40, 40], [1, 60, 60, 80, 80]], []]
    assert curated(rows, resize=100, crop=50) == [[[1, 10, 10, 20, 20], [1, 30, 30, 40, 40]], []]


def test_a_cut_box_stays_if_half_of_it_does_and_is_ignored_otherwise():
    anchors = [[0, 0, 0, 10, 10], [0, 1, 1, 11, 11], [0, 0, 2, 12, 12]]
    kept, ignored = curated([*anchors, [1, 80, 0, 110, 20], [2, 90, 50, 130, 70]], crop=100)
    assert (kept[3:], ignored) == ([[1, 80, 0, 100, 20]], [[2, 90, 50, 100, 70]])


@given(boxes, st.integers(32, 60), st.integers(32, 50))
def test_no_window_holds_clearly_more_than_the_chosen_one(objects, across, down):
    xyxy = (objects.xyxy * [90, 70, 90, 70]).round()
    xyxy = xyxy[areas(xyxy) > 0]

    def held(corners):
        windows = np.hstack([corners, np.add(corners, [across, down])])
        return (intersection_areas(windows, xyxy) / areas(xyxy)).sum(axis=1)

    everywhere = np.mgrid[: 91 - across, : 71 - down].reshape(2, -1).T
    chosen = densest_window(xyxy, (90, 70), (across, down))
    assert list(chosen) in everywhere.tolist()
    assert held([chosen])[0] == pytest.approx(held(everywhere).max())


def test_cropped_pixels_and_boxes_stay_together(tmp_path):
    dataset = small_dataset(tmp_path / "set", label="0 0.8 0.25 0.1 0.2\n")
    for seed, path in enumerate(sorted(dataset.rglob("*.png"))):
        pixels = np.random.default_rng(seed).integers(0, 60, (200, 400, 3), dtype=np.uint8)
        pixels[30:70, 300:340] = 255
        Image.fromarray(pixels).save(path)
    cli("-w", tmp_path / "w", "init", dataset, "--resize", "100", "--crop", "64x48")
    workspace = boxvet.Workspace(tmp_path / "w")
    for image in workspace.real_images("train"):
        bright = Image.open(workspace.store.path(image.name)).convert("L").point(lambda value: 255 * (value > 128))
        assert bright.size == (image.width, image.height) == (64, 48)
        np.testing.assert_allclose(boxes_of(image.labels).xyxy[0] * [64, 48, 64, 48], bright.getbbox(), atol=0.01)


def test_targets_cap_and_split_rules(tmp_path):
    dataset = small_dataset(tmp_path / "set", splits={"train": 50, "valid": 10, "test": 10})
    for index in range(10):
        (dataset / "train" / "labels" / f"{index}.txt").write_text("1 .5 .5 .1 .1\n")
    workspace = boxvet.init(
        dataset, tmp_path / "a", keep=["vehicle"], curation=Curation(only_with_target=True, max_images=30)
    )
    assert boxvet.status(workspace)["real"] == {
        split: {"images": count, "boxes": count} for split, count in {"train": 20, "val": 5, "test": 5}.items()
    }
    moved = split_of(boxvet.init(dataset, tmp_path / "b", split=["val=train/*/4?.png", "test=valid/*"]))
    assert (moved["train/images/41.png"], moved["valid/images/1.png"], moved["train/images/4.png"]) == (
        "val",
        "test",
        "train",
    )


def test_crowds_are_stored_apart_from_labels(tmp_path):
    images = [(index, f"{index}.png") for index in range(8)]
    for index, name in images:
        noise(tmp_path / "set" / name, index, (200, 100))
    rows = [row for i, _ in images for row in ((i, 1, [0, 0, 50, 50]), (i, 1, [100, 0, 100, 100], ("iscrowd", 1)))]
    write(tmp_path / "set" / "labels.json", coco(images, rows))
    workspace = boxvet.init(tmp_path / "set", tmp_path / "w")
    (image,) = workspace.real_images("test")
    assert (boxes_of(image.labels).to_rows(), boxes_of(image.crowds).to_rows()) == (
        [[0, 0, 0, 0.25, 0.5, 1]],
        [[0, 0.5, 0, 1, 1, 1]],
    )
    # A sure detection inside the crowd would otherwise halve the precision.
    predicted = Boxes.from_rows([[0, 0.6, 0.1, 0.7, 0.3, 0.9], [0, 0, 0, 0.25, 0.5, 0.5]])
    assert score_predictions(workspace, [image], [predicted]).map == pytest.approx(1)
    assert score_predictions(workspace, [image._replace(crowds="")], [predicted]).map == pytest.approx(0.5)


def video_dataset(folder, name_of, split_of=lambda frame: "train", drift=12):
    """Twenty scenes of five frames each; neighbouring frames are alike."""
    for scene in range(20):
        random = np.random.default_rng(scene)
        cells = random.uniform(0, 255, (4, 4, 3))
        for frame in range(5):
            cells = (cells + random.normal(0, drift, cells.shape)).clip(0, 255)
            path = folder / split_of(frame) / "images" / name_of(scene, frame)
            write(folder / split_of(frame) / "labels" / f"{path.stem}.txt", "0 .5 .5 .2 .2\n")
            path.parent.mkdir(exist_ok=True)
            Image.fromarray(cells.astype(np.uint8)).resize((64, 64), Image.Resampling.NEAREST).save(path)
    return write(folder / "data.yaml", "names: [a]\n")


@pytest.mark.parametrize(
    ("name_of", "drift"),
    [
        (lambda scene, frame: f"clip{scene}_frame{frame}.png", 12),
        (lambda scene, frame: f"photo{scene}_jpg.rf.{frame:x}abc.png", 200),
        (lambda scene, frame: f"{'abcde'[frame]}{scene * 7 % 20}x.png", 2),
    ],
    ids=["frames", "roboflow copies", "look-alikes"],
)
def test_drawn_splits_keep_a_scene_together(name_of, drift, tmp_path):
    splits = split_of(boxvet.init(video_dataset(tmp_path / "set", name_of, drift=drift), tmp_path / "w"))
    assert sorted(splits.values()) == ["test"] * 15 + ["train"] * 70 + ["val"] * 15
    for scene in range(20):
        assert len({splits[f"train/images/{name_of(scene, frame)}"] for frame in range(5)}) == 1


def test_near_duplicates_across_splits_are_shown_and_resplit_ends_them(tmp_path):
    dataset = video_dataset(
        tmp_path / "set", "clip{}_{}.png".format, lambda frame: {1: "val", 4: "test"}.get(frame, "train")
    )
    output = cli("-w", tmp_path / "a", "init", dataset).stdout
    assert "40  near-duplicate" in output and "--resplit" in output
    assert Image.open(tmp_path / "a" / "first-look" / "near-duplicates.png").width > 1000
    assert "near-duplicate" not in cli("-w", tmp_path / "b", "init", dataset, "--resplit").stdout.lower()
    assert not read_csv(tmp_path / "b" / "findings.csv")


@given(st.lists(st.integers(0, 12), min_size=8, max_size=200))
def test_drawn_splits_are_never_empty_and_cut_only_oversized_groups(groups):
    sources = [f"{index}.png" for index in range(len(groups))]
    splits = np.array(draw_missing_splits(["train"] * len(groups), sources, np.array(groups)))
    size = max(1, min(round(0.15 * len(groups)), len(groups) // 3))
    assert all(1 <= (splits == split).sum() <= 1.5 * size for split in ("val", "test")) and (splits == "train").any()
    for group in set(groups):
        assert len(set(splits[np.equal(groups, group)])) == 1 or groups.count(group) > size


def test_close_pairs_finds_what_all_pairs_would():
    random = np.random.default_rng(0)
    reference = random.integers(0, 256, (500, 192), dtype=np.uint8)
    queries = (
        (reference[::5] + random.normal(0, random.uniform(0, 9, (100, 1)), (100, 192))).clip(0, 255).astype(np.uint8)
    )
    rows, columns, _ = ThumbnailIndex(reference).close_pairs(queries, 5)
    expected = np.argwhere(distances(queries[:, None], reference) <= 5)
    assert 20 < len(expected) < 80 and np.column_stack([rows, columns]).tolist() == expected.tolist()


def test_close_pairs_keeps_each_query_its_own_row_across_blocks():
    random = np.random.default_rng(0)
    reference = random.integers(0, 256, (500, 192), dtype=np.uint8)
    copied = random.integers(500, size=9000)
    rows, columns, apart = ThumbnailIndex(reference).close_pairs(reference[copied], 5)
    assert rows.tolist() == list(range(9000)) and columns.tolist() == copied.tolist() and not apart.any()


def test_regime():
    overlapping = Boxes.from_rows([[0, 0, 0, 0.5, 0.5], [0, 0.25, 0, 0.75, 0.5]])
    images = [overlapping, Boxes.from_rows([[0, 0, 0, 0.05, 0.1]]), Boxes.from_rows()]
    expected = {"boxes_per_image": 1, "small_share": 1 / 3, "mean_area": 0.505 / 3, "mean_iou": 1 / 3}
    assert regime(images) == pytest.approx(expected)
