"""The report's time at the paper's size, the bootstrap's, and how often the verdict finds something.

The studies are simulated: once with nothing to find, and then with true gains of several sizes.
"""

import itertools
import time

import numpy as np
import pandas as pd
from common import parser, timed
from tables import METRICS, RATIOS, grid, with_control

from boxvet.analysis import analyse
from boxvet.analysis.gain_claim import GAIN, gain_claim
from boxvet.analysis.gains import best, gains
from boxvet.analysis.verdict import LEVEL
from boxvet.boxes import Boxes
from boxvet.metrics.catalogue import BOX_METRICS, EMBEDDING_METRICS, ENCODERS
from boxvet.metrics.detection import resampled_map

PAPERS_METRICS = [*map("_".join, itertools.product(EMBEDDING_METRICS, ENCODERS)), *list(BOX_METRICS)[:5]]
RUN_NOISE = 0.01
# Generators, ratios and seeds.
STUDY_SHAPES = {"one-mix": (1, (1.0,), 3), "six-seeds": (1, (1.0,), 6), "papers-grid": (6, RATIOS, 3)}


def noise_table(random, effects, **options):
    """With 31 metrics, each with an effect of its own for each generator, and none related to mAP."""
    runs = grid(random, effects, **options).drop(columns=list(METRICS))
    cells = runs.groupby(["generator", "ratio"]).ngroup()
    by_generator = random.normal(size=(len(effects) + 1, 31))[runs.groupby("generator").ngroup()]
    values = by_generator + random.normal(0, 0.3, (cells.max() + 1, 31))[cells]
    metrics = pd.DataFrame(values, columns=PAPERS_METRICS).mask(runs["generator"] == "real", axis=0)
    return with_control(random, runs).join(metrics)


def bootstrap_seconds(random):
    def boxes(corners):
        return Boxes(np.hstack([corners, corners + 0.1]), np.zeros(len(corners), int), random.random(len(corners)))

    places = [random.random((1 + random.poisson(3), 2)) * 0.9 for _ in range(500)]
    predicted = [boxes(np.vstack([own + random.normal(0, 0.005, own.shape), random.random((50, 2))])) for own in places]
    began = time.perf_counter()
    resampled_map(list(map(boxes, places)), predicted, 1, (), random.multinomial(500, [1 / 500] * 500, 1000))
    return time.perf_counter() - began


def claims_of_help(random, studies, gain, generators, ratios, seeds):
    """The shares of studies in which help is claimed, and in which the best mix clearly beats the plain baseline.

    More steps add 0.1 mAP for each ratio, to every mix and to the control. One generator adds `gain` on top.
    """
    effects = np.zeros(generators)
    effects[0] = gain
    outcomes = []
    for _ in range(studies):
        runs = grid(random, effects, seeds=seeds, noise=RUN_NOISE, slope=0.1, ratios=ratios)
        runs = with_control(random, runs.drop(columns=list(METRICS)), slope=0.1, noise=RUN_NOISE)
        # The steps of `analyse` that decide on the gain, at its level for one dataset and initialisation.
        winner = best(runs, gains(runs, {}), LEVEL / 2).query("judged").iloc[0]
        outcomes.append([gain_claim(winner, runs)[0] == GAIN, winner["sure_low"] > 0])
    return np.mean(outcomes, axis=0)


def against_the_control(studies, shapes, true_gains):
    for shape in shapes:
        generators, ratios, seeds = STUDY_SHAPES[shape]
        print(f"{generators} generators x {len(ratios)} ratios x {seeds} seeds, {studies} studies for each line:")
        for gain in true_gains:
            random = np.random.default_rng([generators, seeds, round(100 * gain)])
            claimed, over_baseline = claims_of_help(random, studies, gain, generators, ratios, seeds)
            print(
                f"  true gain {gain:.2f}: help claimed in {claimed:.1%}; baseline beaten in {over_baseline:.1%}",
                flush=True,
            )


def speed(random, work):
    work.mkdir(parents=True, exist_ok=True)
    panels = itertools.product(("pedestrians", "signs", "plants"), ("scratch", "pretrained"))
    tables = [noise_table(random, random.normal(0, 0.02, 6), seeds=1, dataset=d, init=i) for d, i in panels]
    pd.concat(tables).to_csv(work / "results.csv", index=False)
    print(f"The paper's size: {timed(['-m', 'boxvet', 'report', '--results', 'results.csv'], work).seconds:.1f} s")
    print(f"1,000 resamples of 500 images: {bootstrap_seconds(random):.1f} s", flush=True)


def claims_in_noise(random, studies):
    claims = []
    for _ in range(studies):
        # Half of the generators harm and the others do nothing, so every claim of a gain is false.
        found = analyse(noise_table(random, random.normal(0, 0.02, 6).clip(max=0)))
        (verdict,) = found.verdicts
        stars = found.tables["correlations"].query("view == 'residual' and method == 'spearman'")["star"]
        detectable = found.tables["permutations"]["r_detectable"].fillna(1).iloc[0]
        claims.append([verdict.gain == "gain", bool(verdict.metrics), stars.any(), detectable])
    helped, metrics, starred, detectable = np.transpose(claims)
    either = np.logical_or(helped, metrics).mean()
    print(
        f"Of {studies} tables of noise: a gain {helped.mean():.1%}, a metric {metrics.mean():.1%}, either {either:.1%}"
    )
    print(f"The paper's stars appear in {starred.mean():.1%}")
    print(f"The correlation that the test would find is {np.median(detectable):g} in the median")


def main():
    options = parser(__doc__)
    options.add_argument("--tables", type=int, default=500)
    parts = ["speed", "noise", *STUDY_SHAPES]
    options.add_argument("--only", nargs="+", choices=parts, default=parts)
    options.add_argument("--gains", nargs="+", type=float, default=[0, 0.02, 0.04], help="true gains over the control")
    arguments = options.parse_args()
    if "speed" in arguments.only:
        speed(np.random.default_rng(0), arguments.work / "report")
    if arguments.tables and "noise" in arguments.only:
        claims_in_noise(np.random.default_rng(0), arguments.tables)
    if arguments.tables:
        against_the_control(
            arguments.tables, [shape for shape in STUDY_SHAPES if shape in arguments.only], arguments.gains
        )


if __name__ == "__main__":
    main()
