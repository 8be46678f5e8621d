"""How often a certificate is false, in simulated audits that are built to fool it. 5% are allowed.

Four annotators share the queue, and take five times as long on a wrong image, so that good news arrives first. They
skip 1% of the images, and one task in twenty is taken from anywhere in the table. The rest of the queue is planned anew
as answers arrive, from risks that are always too low. A certificate is tried after every fifth answer.

Each image has one box, of 12 to 200 pixels, which a reviewer would move inward on every side. In a wrong image it is
merely loose, with an IoU above 0.5. The bound's own definition of a right box must tell the two kinds apart.
"""

import heapq
import itertools
import math

import numpy as np
from common import parser

from boxvet.boxes import Boxes
from boxvet.labeling.maths.bound import Sample, allowed_wrong, level, settled_length, worth_certifying
from boxvet.labeling.maths.edits import is_wrong
from boxvet.labeling.maths.order import forecast, interleave
from boxvet.labeling.maths.right_box import Tolerance
from boxvet.workspace.config import PolicySettings

MAX_ERROR, CONFIDENCE = 0.05, 0.95
ANNOTATORS, IN_HAND = 4, 22
IMAGE_SIDE = 512
POOLS = ((900, 0.055), (900, 0.07), (3000, 0.052), (3000, 0.06))
ROWS = list(itertools.product(POOLS, ("useless", "misleading", "helpful")))


def judged_images(size, error_rate, random):
    """Which images are wrong, as they were made, and which ones the definition finds wrong."""
    is_loose = np.arange(size) < round(error_rate * size)
    tolerance, found = Tolerance(PolicySettings().wrong_iou, (IMAGE_SIDE, IMAGE_SIDE)), []
    for loose in is_loose:
        side = random.uniform(32, 200) if loose else random.uniform(12, 200)
        overlap = random.uniform(0.51, 0.74) if loose else random.uniform(0.76, 1)
        slip = random.uniform(0, 2) if side < 32 else side * (overlap**-0.5 - 1) / 2
        true_box = np.array([100, 100, 100 + side, 100 + side])
        proposed_box = true_box + slip * np.array([-1, -1, 1, 1])
        proposal, truth = (Boxes.from_rows([[0, *(box / IMAGE_SIDE)]]) for box in (proposed_box, true_box))
        found.append(is_wrong(proposal, truth, tolerance))
    return is_loose, np.array(found)


def audit(images, ranking, random):
    """Whether a certificate came, whether it was false, and the share of the images that were seen."""
    size = len(images[0])
    shuffle = random.permutation(size)
    wrong, found_wrong = (flags[shuffle] for flags in images)
    risk = random.random(size) + {"useless": 0, "misleading": -1, "helpful": 0.5}[ranking] * wrong
    chances = 0.02 * (risk - risk.min()) / np.ptp(risk)
    skipped = random.random(size) < 0.01
    order, drawn, settled = np.arange(size), np.zeros(size, dtype=bool), 0
    opened, answered = np.zeros((2, size), dtype=bool)
    stake, risk_taken = allowed_wrong(MAX_ERROR, size) + 1, level(CONFIDENCE, 1)

    def plan():
        tail = order[settled:]
        rest = tail[~answered[tail]]
        rest = rest[np.argsort(-chances[rest])]
        expected = forecast(chances[rest], np.full(len(rest), 2.5), stake - 1, -math.log(risk_taken))
        places, draws = interleave(len(rest), expected.risky, random)
        order[settled:] = np.r_[tail[answered[tail]], rest[places]]
        drawn[settled:] = np.r_[np.zeros(len(tail) - len(rest), dtype=bool), draws]

    def take_task(now):
        if len(free := order[~opened[order]]):
            image = random.choice(free) if random.random() < 0.05 else free[0]
            opened[image] = True
            heapq.heappush(in_hand, (now + random.exponential(5 if wrong[image] else 1), image))

    plan()
    in_hand, planned_at = [], 0
    for _ in range(ANNOTATORS):
        take_task(0)
    for count in range(1, size):
        now, image = heapq.heappop(in_hand)
        answered[image] = True
        take_task(now)
        if count % 5:
            continue
        unseen, decided = ~answered[order], (answered & ~skipped)[order]
        settled = max(settled, settled_length(unseen, IN_HAND))
        usable = size - int((answered & skipped).sum())
        allowed = allowed_wrong(MAX_ERROR, usable)
        if not worth_certifying(unseen.sum(), allowed, usable):
            break
        sample = Sample(drawn, decided & ~found_wrong[order], decided & found_wrong[order], unseen, settled, stake)
        if sample.evidence(allowed) >= -math.log(risk_taken):
            return True, (wrong & ~answered).sum() > allowed, count / size
        if count >= planned_at + max(20, 0.2 * planned_at):
            plan()
            planned_at = count
    return False, False, 1.0


def main():
    options = parser(__doc__)
    options.add_argument("--audits", type=int, default=250, help="for each row")
    options.add_argument("--rows", type=int, nargs="+", choices=range(len(ROWS)), default=range(len(ROWS)))
    arguments = options.parse_args()
    print("pool  wrong  ranking     certified  seen  false")
    total = []
    for row in arguments.rows:
        (size, error_rate), ranking = ROWS[row]
        random = np.random.default_rng(row)
        images = judged_images(size, error_rate, random)
        results = np.array([audit(images, ranking, random) for _ in range(arguments.audits)], dtype=float)
        certified, false, seen = results.mean(axis=0)
        print(
            f"{size:>4}  {error_rate:>5.1%}  {ranking:<10}  {certified:>9.0%}  {seen:>4.0%}  {false:>5.1%}", flush=True
        )
        total += results[:, 1].tolist()
    print(f"{sum(total):.0f} false certificates in {len(total)} audits: {np.mean(total):.2%}")


if __name__ == "__main__":
    main()
