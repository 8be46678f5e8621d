"""The leak check's misses and false alarms on the public sets, and with --scale its time on a large pool.

Each set is split anew, so that related photos stay together, and a quarter of its training split is kept out of the
workspace. Held-out photos are then encoded again, mirrored and repainted: one that gets in is a miss. So are training
photos, and the photos that were kept out come as they are: one that is left out is a false alarm.
"""

import shutil
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from common import dataset, parser

# isort: split
from altered_photos import camera_frame, encoded_again, mirrored, repainted, texture, write_dataset

import boxvet
from boxvet.labeling.pool.leaks import Arrival, HeldOut
from boxvet.shuffle import is_among
from boxvet.workspace.store import Incoming

SETS = (
    "aquarium",
    "traffic-signs",
    "thermal-dogs-people",
    "traffic-signs-rendered",
    "bccd",
    "blood-cells",
    "coco-mini",
)
MOST_OF_A_KIND = 150
LONGEST_SIDE = 512


def new_workspace(source, folder, **options):
    shutil.rmtree(folder, ignore_errors=True)
    return boxvet.init(source, folder, **options)


def arrivals_of(workspace, pictures, count):
    return [Arrival.of(taken) for taken in workspace.store.add(map(Incoming, pictures), count)]


def count_leaks(workspace, pictures):
    pictures = [cv2.cvtColor(picture, cv2.COLOR_BGR2RGB) for picture in pictures]
    arrivals = arrivals_of(workspace, pictures, len(pictures))
    leaks = HeldOut(workspace).leaks_among(arrivals)
    return sum(arrival.id in leaks for arrival in arrivals)


def photos(workspace, images):
    """At no more than the size that a generator gives."""
    for image in images[:MOST_OF_A_KIND]:
        pixels = cv2.imread(workspace.store.location(image.name))
        scale = min(1, LONGEST_SIDE / max(pixels.shape))
        yield cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def measure(name, workspace, held_out, training, new):
    random = np.random.default_rng(0)
    alterations = {"encoded": encoded_again, "mirrored": mirrored, "repainted": lambda photo: repainted(photo, random)}
    print(name)
    for kind, alter in alterations.items():
        missed = len(held_out) - count_leaks(workspace, map(alter, held_out))
        false_alarms = count_leaks(workspace, map(alter, training))
        print(f"  {kind}: {missed} of {len(held_out)} missed; {false_alarms} false alarms in {len(training)}")
    print(f"  new photos: {count_leaks(workspace, new)} false alarms in {len(new)}", flush=True)


def measure_set(name, data, work):
    with new_workspace(dataset(data, name), work / name, resplit=True) as workspace:
        kept_out = [image for image in workspace.real_images("train") if is_among(image.id, 0.25, "new photos")]
        with workspace.transaction() as transaction:
            for image in kept_out:
                transaction.real.delete(image.id)
        held_out = sorted(workspace.real_images("val") + workspace.real_images("test"))
        groups = (held_out, workspace.real_images("train"), kept_out)
        measure(name, workspace, *(list(photos(workspace, images)) for images in groups))
    shutil.rmtree(work / name)


def measure_camera(work):
    random = np.random.default_rng(0)
    background = texture(random)
    counts = {"train": 140, "valid": 30, "test": 30, "new": MOST_OF_A_KIND}
    frames = {
        split: [camera_frame(background, random, random.integers(1, 4)) for _ in range(count)]
        for split, count in counts.items()
    }
    pixels = {split: [frame for frame, _ in own] for split, own in frames.items()}
    del frames["new"]
    shutil.rmtree(work / "frames", ignore_errors=True)
    with new_workspace(write_dataset(work / "frames", frames), work / "camera") as workspace:
        measure("simulated fixed camera", workspace, pixels["valid"] + pixels["test"], pixels["train"], pixels["new"])


def measure_diffusion(generated, data, work):
    """A repainted picture is named after its photo, and lies in the folder `text+image`."""
    with new_workspace(dataset(data, "aquarium"), work / "diffusion", resplit=True) as workspace:
        split_of = {Path(real.source).stem: real.split for real in workspace.ledger.real.images()}
        files = sorted(generated.glob("*/*.jpg"))
        arrivals = arrivals_of(workspace, files, len(files))
        leaks = HeldOut(workspace).leaks_among(arrivals)
    totals, left_out = Counter(), Counter()
    for file, arrival in zip(files, arrivals, strict=True):
        kind = "wholly generated"
        if file.parent.name == "text+image":
            is_training = split_of.get(file.name.partition("_generated")[0], "train") == "train"
            kind = "repainted training photos" if is_training else "repainted held-out photos"
        totals[kind] += 1
        left_out[kind] += arrival.id in leaks
    for kind, total in totals.items():
        print(f"aquarium-generated, {kind}: {left_out[kind]} of {total} left out", flush=True)


def measure_time(most, generated, data, work):
    """The same few hundred pictures over and over. The check remembers nothing of a picture that it has judged."""
    with new_workspace(dataset(data, "aquarium"), work / "scale", resplit=True) as workspace:
        # Most repainted photos must be opened, which takes far longer, so fewer are timed.
        kinds = (("wholly generated", "text_prompt*/*.jpg", most), ("repainted", "text+image/*.jpg", most // 50))
        for kind, pattern, count in kinds:
            files = sorted(generated.glob(pattern))
            few = arrivals_of(workspace, files, len(files))
            arrivals = [few[index % len(few)] for index in range(count)]
            began = time.process_time()
            HeldOut(workspace).leaks_among(arrivals)
            print(f"{count} pictures, {kind}: {time.process_time() - began:.1f} core-seconds", flush=True)


def main():
    options = parser(__doc__)
    options.add_argument("--only", nargs="*", choices=(*SETS, "camera"), default=[*SETS, "camera"])
    options.add_argument("--generated", type=Path, help="the folder of aquarium-generated's three folders of pictures")
    options.add_argument("--scale", type=int, metavar="N", help="time the check on N pictures; needs --generated")
    arguments = options.parse_args()
    work = arguments.work / "leaks"
    if arguments.scale:
        measure_time(arguments.scale, arguments.generated, arguments.data, work)
        return
    for name in arguments.only:
        if name == "camera":
            measure_camera(work)
        else:
            measure_set(name, arguments.data, work)
    if arguments.generated:
        measure_diffusion(arguments.generated, arguments.data, work)


if __name__ == "__main__":
    main()
