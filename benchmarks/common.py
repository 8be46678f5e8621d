"""Shared by the benchmarks: their options, timing, and stock Ultralytics kept off the network."""

import argparse
import json
import os
import statistics
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

HERE = Path(__file__).resolve().parent
# Some builders are shared with the tests.
sys.path.append(str(HERE.parent / "tests" / "support"))


def parser(description: str) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    data = os.environ.get("BOXVET_TEST_DATA", HERE.parents[1] / "shared" / "data")
    options.add_argument("--data", type=Path, default=data, help="the folder of the public datasets")
    work = HERE.parent / "build" / "benchmarks"
    options.add_argument("--work", type=lambda text: Path(text).resolve(), default=work, help="a scratch folder")
    return options


def dataset(data: Path, name: str) -> Path:
    if not (data / name).is_dir():
        print(f"Skipped: {data / name} is absent. Name its parent with --data.")
        sys.exit()
    return (data / name).resolve()


def environment(work: Path) -> dict[str, str]:
    settings = work / "config" / "Ultralytics"
    settings.mkdir(parents=True, exist_ok=True)
    (settings / "settings.json").write_text(json.dumps({"sync": False}))
    for font in ("Arial.ttf", "Arial.Unicode.ttf"):
        (settings / font).touch()
    # These two pin NumPy to an older, slower kernel.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    return inherited | {"YOLO_CONFIG_DIR": str(settings.parent), "YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false"}


def mean_and_deviation(values: list[float]) -> str:
    return f"{statistics.fmean(values):.3f}" + (f" ± {statistics.stdev(values):.3f}" if len(values) > 1 else "")


@dataclass
class Timing:
    seconds: float
    peak_megabytes: float
    output: str


def timed(arguments: list[object], work: Path, **variables: str) -> Timing:
    """Run Python with these arguments. Memory is the sum over the process and its children."""
    log = work / "last-output.txt"
    peak = 0
    with log.open("w") as output:
        began = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        process = psutil.Popen(command, cwd=work, env=environment(work) | variables, stdout=output, stderr=output)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(part.memory_info().rss for part in [process, *process.children(recursive=True)]))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.25)
        seconds = time.perf_counter() - began
    if process.wait():
        raise RuntimeError(f"{' '.join(command)} failed:\n{log.read_text()}")
    return Timing(seconds, peak / 1e6, log.read_text())


def stock_map(weights: Path, description: Path, imgsz: int, work: Path) -> float:
    return float(timed([HERE / "stock.py", "score", weights, description, imgsz], work).output.split()[-1])
