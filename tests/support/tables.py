"""Results tables with planted truths."""

import itertools

import numpy as np
import pandas as pd

RATIOS = (0.1, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5)
METRICS = ("kd_dinov2", "fd_inception", "recall_dinov2", "ct_dinov2", "object_count_wass", "density_inception")


def grid(random, effects=None, seeds=3, noise=0.004, slope=0.0, dataset="signs", init="scratch", ratios=RATIOS):
    """Each generator adds its effect to mAP. Each metric has an effect of its own for each generator, and no more."""
    effects = np.zeros(6) if effects is None else effects
    own = random.normal(size=(len(effects), len(METRICS)))
    rows = []
    for generator, ratio in [(None, 0.0), *itertools.product(range(len(effects)), ratios)]:
        metrics = (
            {}
            if generator is None
            else dict(zip(METRICS, own[generator] + random.normal(0, 0.3, len(METRICS)), strict=True))
        )
        for seed in range(seeds):
            # A lucky run is lucky on validation too.
            score = 0.45 + (0 if generator is None else effects[generator] + slope * ratio) + random.normal(0, noise)
            name = "real" if generator is None else f"g{generator}"
            row = {"dataset": dataset, "init": init, "generator": name, "ratio": ratio, "n_real": 200}
            row |= {"n_synthetic": round(200 * ratio), "seed": seed, "map": score, "map50": score + 0.3}
            rows.append(row | {"val_map": score + random.normal(0, noise / 2), "design": "ratios"} | metrics)
    return pd.DataFrame(rows)


def with_control(random, runs, slope=0.0, noise=0.004):
    """A grid with repeated real images at each of its ratios and seeds. The extra steps add `slope` for each ratio."""
    control = runs.loc[runs["generator"] == "g0", runs.columns.difference(METRICS, sort=False)]
    score = 0.45 + slope * control["ratio"] + random.normal(0, noise, len(control))
    scores = {"map": score, "map50": score + 0.3, "val_map": score + random.normal(0, noise / 2, len(control))}
    return pd.concat([runs, control.assign(generator="repeated-real", n_synthetic=0, **scores)], ignore_index=True)


def power_laws(random, laws, noise=0.0, repeats=3, totals=(300, 900, 2727, 5000, 9000)):
    """`laws` gives beta and gamma by real share. 2,727 real images are all there are."""
    rows = []
    for (share, (beta, gamma)), total, seed in itertools.product(laws.items(), totals, range(repeats)):
        if (real := round(share * total)) <= 2727:
            score = 1 - 10 ** (beta + random.normal(0, noise)) * total**gamma
            row = {"dataset": "streets", "init": "pretrained", "generator": "real" if share == 1 else "renderer"}
            row |= {"n_real": real, "n_synthetic": total - real, "seed": seed, "map": score / 2, "map50": score}
            rows.append(row | {"ap50_car": score, "design": "savings"})
    return pd.DataFrame(rows)
