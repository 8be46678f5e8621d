"""Seconds for each epoch on the CPU, and test mAP, against stock `YOLO.train` with the same recipe."""

import csv
import json
import shutil
import statistics

from common import HERE, dataset, mean_and_deviation, parser, stock_map, timed

import boxvet
from boxvet.workspace import SPLITS
from boxvet.workspace.dataset_folder import write_dataset

RECIPE = {"imgsz": 224, "batch": 16, "nbs": 16, "lr0": 0.002, "momentum": 0.9, "weight_decay": 0.0005, "patience": 100}


def main():
    options = parser(__doc__)
    options.add_argument("--epochs", type=int, default=60)
    options.add_argument("--seeds", type=int, default=3)
    arguments = options.parse_args()
    work, recipe = arguments.work / "training", RECIPE | {"epochs": arguments.epochs}
    shutil.rmtree(work, ignore_errors=True)
    workspace = boxvet.init(dataset(arguments.data, "thermal-dogs-people"), work / "workspace")
    settings = "".join(f"{name} = {value}\n" for name, value in recipe.items())
    (workspace.root / "boxvet.toml").write_text(f'device = "cpu"\n[train]\n{settings}')
    splits = {split: workspace.real_images(split) for split in SPLITS}
    write_dataset(work / "data", workspace.classes, splits, workspace.store.location)

    runs = {"boxvet": [], "stock": []}
    for seed in range(arguments.seeds):
        timed(["-m", "boxvet", "-w", workspace.root, "train", "--init", "scratch", "--seeds", seed], work)
        ours = workspace.root / boxvet.results(workspace)[seed]["run"]
        stock = work / f"stock-{seed}"
        timed([HERE / "stock.py", "train", work / "data", json.dumps(recipe | {"device": "cpu"}), seed, stock], work)
        for name, folder in {"boxvet": ours, "stock": stock}.items():
            # Stock Ultralytics scores both, so that the evaluator is the same.
            test_map = stock_map(folder / "weights/best.pt", work / "data/test.yaml", recipe["imgsz"], work)
            with (folder / "results.csv").open() as file:
                epochs = list(csv.DictReader(file))
            val_map = max(float(epoch["metrics/mAP50-95(B)"]) for epoch in epochs)
            runs[name].append((float(epochs[-1]["time"]) / len(epochs), val_map, test_map))
            print(name, f"seed {seed}: {runs[name][-1][0]:.2f} s an epoch, mAP {val_map:.3f} val, {test_map:.3f} test")

    pace = {name: statistics.fmean(run[0] for run in done) for name, done in runs.items()}
    for name, done in runs.items():
        _, val, test = map(mean_and_deviation, zip(*done, strict=True))
        print(f"{name}: {pace[name]:.2f} s an epoch, {pace[name] / pace['boxvet']:.2f}x; mAP {val} val, {test} test")


if __name__ == "__main__":
    main()
