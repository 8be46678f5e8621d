"""Correcting seconds with a simulated annotator who reviews every image, against the teacher at confidence 0.25.

The audits run through boxvet's own ledger, policy and background process, with no server. While that process works,
the annotator takes the modelled seconds for real, so better boxes come only as soon as this machine can make them.
"""

import shutil
import time
from collections import Counter
from pathlib import Path

import numpy as np
from audit_cases import Case, labelled_pictures, prepare
from bench_effort import copy_of, stock_work
from common import parser
from PIL import Image, ImageEnhance, ImageFilter

# isort: split
from ledger_edits import proposal_history

import boxvet
from boxvet.boxes import Boxes
from boxvet.labeling.improve import describe_trial
from boxvet.labeling.maths.edits import work
from boxvet.labeling.maths.right_box import Tolerance
from boxvet.pipeline.audit.background import BackgroundImprover
from boxvet.pipeline.demo import simulated

ANSWERS_PER_PULL = 5
TEACHER_OF = {
    "signs-15": "signs-15",
    "shifted": "signs-15",
    "blood-cells": "blood-cells",
    "aquarium": "aquarium",
    "rendered": "signs-15",
}
# To save machine time. A smaller pool leaves less to gain from what its first reviews teach.
MOST_IMAGES = {"shifted": 400, "blood-cells": 400}
# The domain shift, which was fixed before any run on it.
SCALE, BLUR_PIXELS, SATURATION, CHANNEL_GAINS = 0.6, 1.5, 0.6, (1.1, 1.0, 0.8)


def shifted(picture: Path, truth: Boxes, out: Path) -> Boxes:
    """Saves the picture smaller on a ground of its mean colour, blurred, paler and warmer. Returns its new boxes."""
    with Image.open(picture) as original:
        small = original.convert("RGB").resize([round(SCALE * side) for side in original.size])
        canvas = Image.new("RGB", original.size, small.resize((1, 1), Image.Resampling.BOX).getpixel((0, 0)))
    corner = (np.array(canvas.size) - small.size) // 2
    canvas.paste(small, corner.tolist())
    paler = ImageEnhance.Color(canvas.filter(ImageFilter.GaussianBlur(BLUR_PIXELS))).enhance(SATURATION)
    Image.fromarray((np.asarray(paler) * CHANNEL_GAINS).clip(0, 255).astype(np.uint8)).save(out, quality=92)
    xyxy = (truth.xyxy * np.tile(small.size, 2) + np.tile(corner, 2)) / np.tile(canvas.size, 2)
    return Boxes(xyxy, truth.classes, truth.scores).clipped()


def prelabelled(name, data, work_folder):
    """A workspace whose pool has proposals and no answer, and the pool's true boxes by source."""
    taught, truth = prepare(TEACHER_OF[name], data, work_folder / "audit")
    truth = dict(list(truth.items())[: MOST_IMAGES.get(name)])
    folder = work_folder / "correcting" / name
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(taught / "workspace", folder / "base")
    images = folder / "images"
    images.mkdir()
    if name == "shifted":
        truth = {file: shifted(taught / "pool" / file, boxes, images / file) for file, boxes in truth.items()}
    elif name == "rendered":
        _, labelled = labelled_pictures(data, Case("traffic-signs-rendered", train=0, pool=0, imgsz=0, epochs=0))
        truth = {Path(shutil.copy(picture, images)).name: boxes for picture, boxes in labelled.items()}
    else:
        for file in truth:
            shutil.copy(taught / "pool" / file, images)
    with boxvet.Workspace(folder / "base") as workspace:
        boxvet.prelabel(workspace, images, pool="pool", push=False)
    return folder / "base", truth


def audit(workspace, truth, improves):
    """Returns the work on each image."""
    done = []
    with BackgroundImprover(workspace, ["pool"]) as improver:
        while sources := workspace.ledger.proposals.sources_next_in_queue("pool", ANSWERS_PER_PULL):
            if improves:
                improver.tend()
            answered = simulated.review_without_server(workspace, "pool", sources, truth)
            done += answered
            ready_at = time.monotonic() + sum(each.seconds for each in answered)
            while improver.is_running and time.monotonic() < ready_at:
                time.sleep(0.2)
    return done


def savings_by_cause(workspace, truth, stock):
    """Each renewal of an image's boxes is credited with the seconds that it saved on that image."""
    least_iou, history = workspace.policy("pool").wrong_iou, proposal_history(workspace, "pool")
    proposals = sorted(workspace.ledger.proposals.of_pool("pool"), key=lambda proposal: proposal.source)
    saved = Counter()
    for proposal, stock_done in zip(proposals, stock, strict=True):
        seconds_before, proposer_before = stock_done.correcting, None
        for proposer, boxes in history[proposal.image]:
            seconds = work(boxes, truth[proposal.source], Tolerance(least_iou, proposal.size)).correcting
            reason = workspace.ledger.proposers.get(proposer).settings.get("reason")
            saved[reason if reason and proposer != proposer_before else "thresholds"] += seconds_before - seconds
            seconds_before, proposer_before = seconds, proposer
    return saved


def main():
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=TEACHER_OF, default=list(TEACHER_OF))
    options.add_argument("--seed", type=int, default=0, help="chooses the held-out reviews")
    arguments = options.parse_args()
    for name in arguments.only:
        base, truth = prelabelled(name, arguments.data, arguments.work)
        stock, _ = stock_work(base, truth)
        baseline = sum(each.correcting for each in stock)
        with copy_of(base, arguments.seed) as workspace:
            plain = sum(each.correcting for each in audit(workspace, truth, improves=False))
        print(f"{name}, {len(stock)} images: {baseline:.0f} correcting seconds at 0.25")
        print(f"  thresholds alone: {plain:.0f}, {baseline / plain:.2f}x", flush=True)
        with copy_of(base, arguments.seed) as workspace:
            done = audit(workspace, truth, improves=True)
            ours, in_all = sum(each.correcting for each in done), sum(each.seconds for each in done)
            print(f"  with improvements: {ours:.0f}, {baseline / ours:.2f}x")
            print(f"  with looking and checking: {in_all:.0f} s, {sum(each.seconds for each in stock) / in_all:.2f}x")
            trials = workspace.ledger.trials.of_pool("pool")
            saved = savings_by_cause(workspace, truth, stock)
        # A first renewal also brings thresholds up to date, which would have happened without it.
        if first := next((trial.improvement for trial in trials if trial.adopted), None):
            saved[first] += saved["thresholds"] - (baseline - plain)
            saved["thresholds"] = baseline - plain
        for cause in dict.fromkeys([*saved, *(trial.improvement for trial in trials)]):
            own = [trial for trial in trials if trial.improvement == cause and trial.judged]
            minutes = sum(trial.machine_seconds for trial in own) / 60
            adoptions = f"adopted in {sum(trial.adopted for trial in own)} of {len(own)} trials"
            print(f"  {cause}: saved {saved[cause] / baseline:.1%} of the baseline; {adoptions}; {minutes:.1f} min")
        for trial in trials:
            if trial.judged or trial.failure:
                print(f"    {describe_trial(trial._asdict())}", flush=True)


if __name__ == "__main__":
    main()
