"""The report's time at the paper's size, the bootstrap's, and how often the verdict finds something in noise."""

import itertools
import time

import numpy as np
import pandas as pd
from common import parser, timed
from tables import METRICS, grid

from boxvet.analysis import analyse
from boxvet.boxes import Boxes
from boxvet.metrics.catalogue import BOX_METRICS, EMBEDDING_METRICS, ENCODERS
from boxvet.metrics.detection import resampled_map

PAPERS_METRICS = [*map("_".join, itertools.product(EMBEDDING_METRICS, ENCODERS)), *list(BOX_METRICS)[:5]]


def noise_table(random, effects, **options):
    """With 31 metrics, each with an effect of its own for each generator, and none related to mAP."""
    runs = grid(random, effects, **options).drop(columns=list(METRICS))
    cells = runs.groupby(["generator", "ratio"]).ngroup()
    by_generator = random.normal(size=(len(effects) + 1, 31))[runs.groupby("generator").ngroup()]
    values = by_generator + random.normal(0, 0.3, (cells.max() + 1, 31))[cells]
    return runs.join(pd.DataFrame(values, columns=PAPERS_METRICS).mask(runs["generator"] == "real", axis=0))


def bootstrap_seconds(random):
    def boxes(corners):
        return Boxes(np.hstack([corners, corners + 0.1]), np.zeros(len(corners), int), random.random(len(corners)))

    places = [random.random((1 + random.poisson(3), 2)) * 0.9 for _ in range(500)]
    predicted = [boxes(np.vstack([own + random.normal(0, 0.005, own.shape), random.random((50, 2))])) for own in places]
    began = time.perf_counter()
    resampled_map(list(map(boxes, places)), predicted, 1, (), random.multinomial(500, [1 / 500] * 500, 1000))
    return time.perf_counter() - began


def main():
    options = parser(__doc__)
    options.add_argument("--tables", type=int, default=500)
    arguments, random = options.parse_args(), np.random.default_rng(0)
    (work := arguments.work / "report").mkdir(parents=True, exist_ok=True)
    panels = itertools.product(("pedestrians", "signs", "plants"), ("scratch", "pretrained"))
    tables = [noise_table(random, random.normal(0, 0.02, 6), seeds=1, dataset=d, init=i) for d, i in panels]
    pd.concat(tables).to_csv(work / "results.csv", index=False)
    print(f"The paper's size: {timed(['-m', 'boxvet', 'report', '--results', 'results.csv'], work).seconds:.1f} s")
    print(f"1,000 resamples of 500 images: {bootstrap_seconds(random):.1f} s", flush=True)

    claims = []
    for _ in range(arguments.tables):
        # Half of the generators harm and the others do nothing, so every claim of a gain is false.
        found = analyse(noise_table(random, random.normal(0, 0.02, 6).clip(max=0)))
        (verdict,), stars = (
            found.verdicts,
            found.tables["correlations"].query("view == 'residual' and method == 'spearman'"),
        )
        claims.append([verdict.gain == "gain", bool(verdict.metrics), (stars["q"] < 0.05).any()])
    if claims:
        gains, metrics, starred = np.mean(claims, axis=0)
        either = np.array(claims)[:, :2].any(axis=1).mean()
        print(f"Of {len(claims)} tables of noise: a gain {gains:.1%}, a metric {metrics:.1%}, either {either:.1%}")
        print(f"The paper's stars appear in {starred:.1%}")


if __name__ == "__main__":
    main()
