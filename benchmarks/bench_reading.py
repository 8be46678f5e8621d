"""Taking images in, against just decoding and hashing them; and reading labels, against supervision."""

import hashlib
import json
import os
import shutil
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from common import HERE, dataset, parser, timed

CLASSES = [f"class {index}" for index in range(80)]


def main():
    options = parser(__doc__)
    options.add_argument("--images", type=int, default=20_000)
    options.add_argument("--repeats", type=int, default=3)
    arguments = options.parse_args()
    work = arguments.work / f"reading-{arguments.images}"
    if not (work / "voc").exists():
        prepare(dataset(arguments.data, "traffic-signs"), work, arguments.images)

    def median(*commands):
        """Interleaved, so that each sees the same machine."""
        rounds = []
        for _ in range(arguments.repeats):
            shutil.rmtree(work / "workspace", ignore_errors=True)
            os.sync()
            rounds.append([timed(command, work) for command in commands])
        return [
            sorted(column, key=lambda timing: timing.seconds)[len(column) // 2] for column in zip(*rounds, strict=True)
        ]

    workspace = ["-m", "boxvet", "-w", work / "workspace"]
    floor, ours = median([HERE / "bench_reading.py", "decode_and_hash", "yolo/images"], [*workspace, "init", "yolo"])
    print(
        f"init of {arguments.images} images: {ours.seconds:.1f} s and {ours.peak_megabytes:.0f} MB; decoding and "
        f"hashing: {floor.seconds:.1f} s; {floor.seconds / ours.seconds:.2f} of its speed"
    )
    for format in ("yolo", "coco", "voc"):
        theirs, ours, measured = (
            statistics.median(
                float(timed([HERE / "bench_reading.py", job, format], work).output.split()[-1])
                for _ in range(arguments.repeats)
            )
            for job in ("read_with_supervision", "read_labels", "read_labels_and_headers")
        )
        print(
            f"{format} labels: supervision {theirs:.2f} s; boxvet {ours:.2f} s ({theirs / ours:.1f}x), "
            f"or {measured:.2f} s ({theirs / measured:.1f}x) with each image's true size"
        )
    large = timed([HERE / "bench_reading.py", "read_large_coco", prepare_large_coco(work)], work)
    print(f"{large.output.strip()}: {large.seconds:.1f} s, peak {large.peak_megabytes:.0f} MB")


def prepare(signs, work, count):
    """Distinct 416 px JPEG crops of real photos, each with 1 to 13 random boxes, in all three formats."""
    from PIL import Image

    from boxvet.boxes import Boxes
    from boxvet.formats.writers.exported import Exported
    from boxvet.pipeline.datasets.export import WRITERS

    shutil.rmtree(work, ignore_errors=True)
    (work / "pictures").mkdir(parents=True)
    photos, random, images = sorted(signs.rglob("road*.jpg")), np.random.default_rng(0), []
    for index in range(count):
        path, window = work / "pictures" / f"{index}.jpg", (*random.integers(0, 120, 2), *random.integers(296, 416, 2))
        Image.open(photos[index % len(photos)]).resize((416, 416), box=window).save(path, quality=90)
        corners = random.uniform(0, 0.7, (random.integers(1, 14), 2))
        rows = np.column_stack(
            [random.integers(0, 80, len(corners)), corners, corners + random.uniform(0.05, 0.3, corners.shape)]
        )
        images.append(Exported(path, f"{index}", 416, 416, Boxes.from_rows(rows.tolist()), Boxes.from_rows()))
    for format, write in WRITERS.items():
        write(work / format, CLASSES, {"train": images})


def prepare_large_coco(work):
    """As many images, polygons and bytes as COCO's instances_train2017.json."""
    folder = work / "large"
    if not (folder / "instances_train.json").exists():
        from PIL import Image

        (folder / "train").mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng(0)
        images = [{"id": i, "file_name": f"{i:012}.png", "width": 640, "height": 480} for i in range(118_287)]
        for image in images:
            if image["id"] % 30_000 == 0:  # A file can have only so many links.
                Image.new("1", (640, 480)).save(blank := folder / f".{image['id']}.png")
            (folder / "train" / image["file_name"]).hardlink_to(blank)
        with (folder / "instances_train.json").open("w") as file:
            categories = [{"id": index, "name": name} for index, name in enumerate(CLASSES)]
            file.write(json.dumps({"images": images, "categories": categories})[:-1] + ', "annotations": [')
            for index in range(860_001):
                values = random.uniform(1, 240, 58).round(2).tolist()
                box = {"id": index, "image_id": index % len(images), "category_id": index % 80, "iscrowd": 0}
                file.write("," * (index > 0) + json.dumps(box | {"bbox": values[:4], "segmentation": [values[4:]]}))
            file.write("]}")
    return folder


def decode_and_hash(folder):
    import cv2

    def work(path):
        content = path.read_bytes()
        return hashlib.sha256(content).digest(), cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR).shape

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        print(len(list(threads.map(work, Path(folder).rglob("*.jpg")))))


def read_with_supervision(format):
    from supervision import DetectionDataset

    began = time.perf_counter()
    if format == "yolo":
        read = DetectionDataset.from_yolo("yolo/images/train", "yolo/labels/train", "yolo/data.yaml")
    elif format == "coco":
        read = DetectionDataset.from_coco("coco/train", "coco/annotations/instances_train.json")
    else:
        read = DetectionDataset.from_pascal_voc("voc/JPEGImages", "voc/Annotations")
    print(len(read), time.perf_counter() - began)


def read_labels(format):
    """Trusts the declared sizes, as supervision does with COCO."""
    from boxvet.formats.measuring import to_sample
    from boxvet.formats.reading import read_annotations

    began = time.perf_counter()
    _, read = read_annotations(Path(format), Path("scratch"))
    samples = [to_sample(entry, entry.declared_size, [], read.in_pixels) for entry in read.entries]
    print(len(samples), time.perf_counter() - began)


def read_labels_and_headers(format):
    from boxvet.formats.measuring import measure
    from boxvet.formats.reading import read_annotations

    began = time.perf_counter()
    samples = measure(*read_annotations(Path(format), Path("scratch")), sizes=True).samples
    print(len(samples), time.perf_counter() - began)


def read_large_coco(folder):
    from boxvet.formats.measuring import measure
    from boxvet.formats.reading import read_annotations

    samples = measure(*read_annotations(Path(folder), Path("scratch"))).samples
    megabytes = Path(folder, "instances_train.json").stat().st_size / 1e6
    print(f"COCO file of {megabytes:.0f} MB, {len(samples)} images, {sum(len(s.boxes) for s in samples)} boxes")


if __name__ == "__main__":
    if len(sys.argv) == 3 and not sys.argv[1].startswith("-"):
        globals()[sys.argv[1]](sys.argv[2])
    else:
        main()
