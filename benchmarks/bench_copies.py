"""What it costs that a pool, an export and a backup get checked copies of their pictures."""

import shutil
import time

import numpy as np
from common import parser
from PIL import Image

import boxvet
from boxvet.labeling.cycle import write_pools


def labelled_folder(folder, random, **counts):
    """Smooth noise at 256 px, whose PNG is about as large as a generated picture's."""
    for split, count in counts.items():
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True)
        for index in range(count):
            coarse = Image.fromarray(random.integers(0, 256, (16, 16, 3), dtype=np.uint8))
            coarse.resize((256, 256)).save(folder / f"images/{split}/{index}.png", compress_level=1)
            (folder / f"labels/{split}/{index}.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    (folder / "data.yaml").write_text("names: [thing]\n")
    return folder


def build(work, count):
    random = np.random.default_rng(0)
    workspace = boxvet.init(labelled_folder(work / "real", random, train=8, val=4, test=4), work / "workspace")
    boxvet.add(workspace, labelled_folder(work / "generated", random, train=count), pool="gen")
    return workspace


def measure(workspace, work):
    for folder in (workspace.root / "pools", work / "export", work / "backup"):
        shutil.rmtree(folder, ignore_errors=True)
    steps = {
        "write the pool": lambda: write_pools(workspace, ["gen"]),
        "write it again, unchanged": lambda: write_pools(workspace, ["gen"]),
        "export it": lambda: boxvet.export(workspace, work / "export", pool="gen"),
        "back up": lambda: boxvet.backup(workspace, work / "backup", pull=False),
        "back up again": lambda: boxvet.backup(workspace, work / "backup", pull=False),
    }
    for name, step in steps.items():
        began = time.perf_counter()
        step()
        print(f"{name}: {time.perf_counter() - began:.2f} s")
    sizes = [file.stat().st_size for file in workspace.root.glob("pools/gen/images/*")]
    print(f"The pool has {len(sizes)} pictures, of {sum(sizes) / 1e6:.0f} MB.")


def main():
    options = parser(__doc__)
    options.add_argument("--images", type=int, default=5000)
    arguments = options.parse_args()
    shutil.rmtree(work := arguments.work / "copies", ignore_errors=True)
    measure(build(work, arguments.images), work)


if __name__ == "__main__":
    main()
