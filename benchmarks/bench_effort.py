"""Review effort with a simulated annotator, against reviewing every image at confidence 0.25.

The audits run through boxvet's own ledger and policy, with a pull after every 10 answers and no server. They use the
teacher alone; bench_correcting.py measures the improvements to its boxes.
"""

import secrets
import shutil
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
from audit_cases import prepare
from common import parser

from boxvet.labeling.policy.apply import apply_policy
from boxvet.terms import State

# isort: split
from ledger_edits import set_workspace_id

import boxvet
from boxvet.labeling.maths.edits import is_wrong, work
from boxvet.labeling.maths.right_box import Tolerance
from boxvet.labeling.maths.thresholds import Cut
from boxvet.labeling.policy.apply import set_policy
from boxvet.pipeline.demo import simulated

ANSWERS_PER_PULL = 10


@dataclass(frozen=True)
class Scenario:
    case: str
    max_error: float = 0.0
    pool: str = "all"


SCENARIOS = {
    "signs": Scenario("signs", 0.05),
    "signs-10%": Scenario("signs", 0.1),
    "signs-2%": Scenario("signs", 0.02),
    "signs-every-image": Scenario("signs"),
    "road": Scenario("signs", 0.05, pool="road"),
    "signs-15": Scenario("signs-15", 0.05),
    "thermal": Scenario("thermal", 0.05),
    "signs-15-every-image": Scenario("signs-15"),
    "cells": Scenario("cells"),
}


def prelabelled(scenario, folder):
    """A workspace whose pool has proposals and no answer. Audits work on copies of it."""
    base, images = folder / "base", folder / "images"
    for stale in (base, images):
        shutil.rmtree(stale, ignore_errors=True)
    shutil.copytree(folder / "workspace", base)
    shutil.copytree(
        folder / "pool", images, ignore=shutil.ignore_patterns("[0-9]*") if scenario.pool == "road" else None
    )
    with boxvet.Workspace(base) as workspace:
        boxvet.prelabel(workspace, images, pool="pool", push=False)
    return base


@contextmanager
def copy_of(base, seed):
    copy = base.with_name(f"copy-{secrets.token_hex(4)}")
    shutil.copytree(base, copy, ignore=shutil.ignore_patterns("pools", "first-look"))
    try:
        with boxvet.Workspace(copy) as workspace:
            # The id seeds the random draws and the choice of held-out reviews.
            set_workspace_id(workspace, f"seed {seed}")
            yield workspace
    finally:
        shutil.rmtree(copy)


def stock_work(base, truth):
    """The same teacher at confidence 0.25: each image's work and mean confidence."""
    done, confidence = [], []
    with boxvet.Workspace(base) as workspace:
        least_iou, cut = workspace.policy("pool").wrong_iou, Cut.fixed(0.25, len(workspace.classes))
        for proposal in sorted(workspace.ledger.proposals.of_pool("pool"), key=lambda proposal: proposal.source):
            shown = cut.apply(proposal.candidates)
            done.append(work(shown, truth[proposal.source], Tolerance(least_iou, proposal.size)))
            confidence.append(shown.scores.mean() if len(shown) else 0)
    return done, confidence


def wrong_unseen(workspace, truth):
    least_iou = workspace.policy("pool").wrong_iou
    unseen = workspace.ledger.proposals.of_pool("pool", [State.PENDING, State.CERTIFIED])
    return sum(is_wrong(each.boxes, truth[each.source], Tolerance(least_iou, each.size)) for each in unseen)


def audit(scenario, base, truth, seed, curve=None):
    with copy_of(base, seed) as workspace:
        set_policy(workspace, "pool", {"max_error": scenario.max_error})
        with workspace.lock_pool("pool") as lock:
            apply_policy(lock, afresh=True)
        done = []
        while True:
            if curve is not None:
                curve.append((sum(each.seconds for each in done), wrong_unseen(workspace, truth)))
            if not (sources := workspace.ledger.proposals.sources_next_in_queue("pool", ANSWERS_PER_PULL)):
                break
            done += simulated.review_without_server(workspace, "pool", sources, truth)
        return done, wrong_unseen(workspace, truth) / boxvet.status(workspace)["pools"]["pool"]["usable"]


def totals(done):
    return np.array([len(done), sum(each.edits for each in done), sum(each.seconds for each in done)])


def plot(curves, stock, confidence, path):
    """Errors left against effort. The last point of a certified audit is where it stopped."""
    seconds, wrong = np.array([each.seconds for each in stock]), np.array([each.edits > 0 for each in stock])
    order = np.argsort(confidence, kind="stable")
    figure, axes = plt.subplots(figsize=(7, 4.2), layout="constrained")

    def line(spent, left, **style):
        axes.plot(np.array(spent) / 60, 100 * np.array(left) / len(stock), **style)

    line([0, seconds.sum()], [wrong.sum(), 0], color="#777777", linestyle=":", label="Random order at 0.25 (expected)")
    by_confidence = (np.r_[0, seconds[order].cumsum()], wrong.sum() - np.r_[0, wrong[order].cumsum()])
    line(*by_confidence, color="#E69F00", linestyle="--", label="Mean confidence at 0.25")
    line(*zip(*curves["signs-every-image"][0], strict=True), color="#009E73", label="boxvet, every image")
    for index, curve in enumerate(curves["signs"]):
        label = None if index else "boxvet, --max-error 0.05; a dot is a stop"
        line(*zip(*curve, strict=True), color="#0072B2", linewidth=0.5, marker="o", markevery=[-1], ms=4, label=label)
    axes.axhline(5, color="black", linewidth=0.6)
    axes.set(xlabel="Modelled minutes of review", ylabel="Images still wrong (%)", xlim=0, ylim=0)
    axes.set_title(f"Simulated audits of {len(stock)} traffic-sign images")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)
    print(f"The curves are in {path}")


def main():
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, default=20)
    options.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    arguments = options.parse_args()
    curves, stocks = defaultdict(list), {}
    for name in arguments.only:
        scenario = SCENARIOS[name]
        folder, truth = prepare(scenario.case, arguments.data, arguments.work / "audit")
        base = prelabelled(scenario, folder)
        stocks[name] = stock_work(base, truth)
        results = []
        # With no sample, nothing is random.
        for seed in range(arguments.seeds if scenario.max_error else 1):
            curves[name].append([] if name in ("signs", "signs-every-image") else None)
            results.append(audit(scenario, base, truth, seed, curves[name][-1]))
        wrong = np.mean([each.edits > 0 for each in stocks[name][0]])
        theirs, ours = totals(stocks[name][0]), np.array([totals(done) for done, _ in results])
        print(f"{name}, {len(results)} simulated audits; {wrong:.1%} wrong at 0.25")
        for what, before, after in zip(("images", "edits", "seconds"), theirs, ours.T, strict=True):
            spread = f"{before / after.max():.2f} to {before / after.min():.2f}"
            print(f"  {what}: {after.mean():.0f} against {before:.0f}, {before / after.mean():.2f}x ({spread})")
        left = [share for _, share in results]
        certified = sum(len(done) < theirs[0] for done, _ in results)
        print(f"  {certified} certified; wrong at the end: mean {np.mean(left):.1%}, most {max(left):.1%}", flush=True)
    if {"signs", "signs-every-image"} <= stocks.keys():
        plot(curves, *stocks["signs"], arguments.work / "effort.png")


if __name__ == "__main__":
    main()
