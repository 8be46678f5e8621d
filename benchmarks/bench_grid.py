"""A whole grid against a loop of stock `YOLO.train` and `val` calls, and the time to build a study's mixes."""

import json
import shutil

import numpy as np
from common import HERE, dataset, mean_and_deviation, parser, stock_map, timed
from PIL import Image

import boxvet

RECIPE = {"imgsz": 128, "batch": 16, "nbs": 16, "lr0": 0.002, "momentum": 0.9, "weight_decay": 0.0005, "patience": 100}


def grid(data, work, epochs, seeds):
    workspace, recipe = (
        boxvet.init(dataset(data, "thermal-dogs-people"), work / "workspace"),
        RECIPE | {"epochs": epochs},
    )
    settings = "".join(f"{name} = {value}\n" for name, value in recipe.items())
    (workspace.root / "boxvet.toml").write_text(f'device = "cpu"\n[train]\ninits = ["scratch"]\n{settings}')
    boxvet.generate(workspace, "cut-and-paste", pool="pasted", count=100)
    (mixed,) = boxvet.mix(workspace, ratios=[0.5])
    real = shutil.copytree(mixed, work / "real")
    training = {image.id for image in workspace.real_images("train")}
    for file in real.glob("*/train/*"):
        if file.stem not in training:
            file.unlink()

    options = ["train", "--ratios", "0.5", "--no-control", "--seeds", ",".join(map(str, range(seeds)))]
    ours = timed(["-m", "boxvet", "-w", workspace.root, *options], work)
    stock = timed([HERE / "stock.py", "grid", json.dumps(recipe | {"device": "cpu"}), seeds, real, mixed], work)
    print(f"{2 * seeds} runs: {ours.seconds:.0f} s against {stock.seconds:.0f} s, {stock.seconds / ours.seconds:.2f}x")
    # Stock `val` scores both sides, since it pads images otherwise than boxvet does.
    weights = [workspace.root / row["run"] / "weights/best.pt" for row in boxvet.results(workspace)]
    scores = {"boxvet": [stock_map(own, real / "test.yaml", recipe["imgsz"], work) for own in weights]}
    scores["stock"] = json.loads(stock.output.splitlines()[-1])
    for name, own in scores.items():
        parts = map(mean_and_deviation, (own[:seeds], own[seeds:]))
        print("{}: test mAP {} on real images, {} on the mix".format(name, *parts))


def mixes(work):
    """2,570 real images and 2 pools make 20,000. The mixes are as large as the paper's."""
    random = np.random.default_rng(0)

    def folder(name, **counts):
        for split, count in counts.items():
            for kind in ("images", "labels"):
                (work / name / kind / split).mkdir(parents=True)
            for index in range(count):
                picture = Image.fromarray(random.integers(0, 256, (32, 32, 3), dtype=np.uint8))
                picture.save(work / f"{name}/images/{split}/{index}.png")
                (work / f"{name}/labels/{split}/{index}.txt").write_text(
                    f"0 0.5 0.5 0.2 {random.uniform(0.1, 0.9):.4f}\n"
                )
        (work / name / "data.yaml").write_text("names: [thing]\n")
        return work / name

    workspace = boxvet.init(folder("many", train=1800, val=385, test=385), work / "mixing")
    for pool in ("first", "second"):
        boxvet.add(workspace, folder(pool, train=8715), pool=pool)
    ratios = ",".join(f"{ratio:.3f}" for ratio in np.linspace(0.1, 1.5, 43))
    seconds = timed(["-m", "boxvet", "-w", workspace.root, "mix", "--ratios", ratios], work).seconds
    pictures = list(workspace.root.glob("mixes/*/images/*/*"))
    copies = len({picture.stat().st_ino for picture in pictures})
    mix_count = len(list(workspace.root.glob("mixes/*")))
    print(f"{mix_count} mixes: {seconds:.1f} s; {len(pictures)} pictures share {copies} copies")


def main():
    options = parser(__doc__)
    options.add_argument("--epochs", type=int, default=30)
    options.add_argument("--seeds", type=int, default=3)
    options.add_argument("--only", nargs="+", default=["mixes", "grid"], choices=["mixes", "grid"])
    arguments = options.parse_args()
    shutil.rmtree(work := arguments.work / "grid", ignore_errors=True)
    if "mixes" in arguments.only:
        mixes(work)
    if "grid" in arguments.only:
        grid(arguments.data, work, arguments.epochs, arguments.seeds)


if __name__ == "__main__":
    main()
