"""The three designs, as lists of cells."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from boxvet.labeling.pool.contents import REAL, REPEATED_REAL, images_for
from boxvet.pipeline.studies.mixes import Blend
from boxvet.workspace.config import DesignSettings

RATIOS, SAVINGS, STRATEGIES = "ratios", "savings", "strategies"
DESIGNS = (RATIOS, SAVINGS, STRATEGIES)
_SMALLEST_TOTAL = 16

_BURDORF = {
    "model": "yolov3",
    "inits": ["pretrained"],
    "seeds": range(5),
    "epochs": 600,
    "patience": 20,
    "batch": 16,
    "nbs": 16,
    "lr0": 0.0003,
    "momentum": 0.9,
    "weight_decay": 0.0005,
}
PRESETS: dict[str, dict[str, Any]] = {
    "paper-ratios": {
        "design": RATIOS,
        "ratios": [0.1, 0.25, 0.5, 0.75, 1, 1.25, 1.5],
        "inits": ["scratch", "pretrained"],
        "control": False,
        "model": "yolo11n",
        "seeds": [0],
        "imgsz": 512,
        "epochs": 600,
        "patience": 50,
        "batch": 32,
        "nbs": 64,
        "lr0": 0.001,
        "momentum": 0.67,
        "weight_decay": 0.001,
    },
    "paper-savings": {"design": SAVINGS, "shares": [0, 0.05, 0.1, 0.2, 0.5], "sizes": 10, **_BURDORF},
    "paper-strategies": {"design": STRATEGIES, **_BURDORF},
    "quick": {
        "ratios": [0.25, 1],
        "inits": ["pretrained"],
        "model": "yolo11n",
        "epochs": 30,
        "imgsz": 256,
        "batch": 16,
        "nbs": 16,
        "lr0": 0.002,
        "momentum": 0.9,
        "weight_decay": 0.0005,
    },
}


@dataclass(frozen=True)
class Cell:
    """One row of the results. Cells with the same inputs share a run."""

    design: str
    generator: str
    stages: tuple[Blend, ...]
    """What is trained on, in turn. Each stage starts from the best weights of the one before."""
    init: str
    seed: int
    ratio: float | None
    strategy: str = ""
    real_share: float | None = None
    urgency: int = 0
    """Among the cells of one seed, the lowest go first."""

    @property
    def n_real(self) -> int:
        return max(stage.real for stage in self.stages)

    @property
    def n_synthetic(self) -> int:
        return 0 if self.generator == REPEATED_REAL else max(stage.added for stage in self.stages)

    @property
    def title(self) -> str:
        if self.design == SAVINGS:
            name = f"{self.generator}, {self.n_real} real + {self.n_synthetic} synthetic,"
        elif self.ratio is None:
            name = f"{self.generator}, {self.n_synthetic} images,"
        else:
            name = f"{self.generator}-{self.ratio:g}" if self.ratio else REAL
        strategy = f" ({self.strategy})" if self.strategy else ""
        return f"{name}{strategy} from {Path(self.init).name}, seed {self.seed}"

    def earlier(self) -> Cell | None:
        """The cell whose weights this one starts from."""
        if len(self.stages) == 1:
            return None
        return replace(self, stages=self.stages[:-1], ratio=None, strategy="synthetic-only")


@dataclass(frozen=True)
class Design:
    name: str
    real_count: int
    ratios: Sequence[float]
    inits: Sequence[str]
    seeds: Sequence[int]
    settings: DesignSettings

    def cells(self, generator: str, available: int) -> list[Cell]:
        """For one pool with that many usable images, or for `REAL` or `REPEATED_REAL`."""
        expand = {RATIOS: self._ratios, SAVINGS: self._savings, STRATEGIES: self._strategies}[self.name]
        cells: list[Cell] = []
        for init, seed in itertools.product(self.inits, self.seeds):
            blank = Cell(self.name, generator, stages=(), init=init, seed=seed, ratio=0.0)
            cells += expand(blank, available)
        return cells

    def priority(self, cell: Cell) -> tuple[int, ...]:
        """Every pool at one size before any at a second, and every size before a second seed."""
        return self.seeds.index(cell.seed), cell.urgency, self.inits.index(cell.init), len(cell.stages)

    def _ratios(self, blank: Cell, _: int) -> Iterator[Cell]:
        if blank.generator == REAL:
            yield replace(blank, stages=(Blend(REAL, self.real_count, 0),))
            return
        for urgency, ratio in enumerate(_spread_out(self.ratios), start=1):
            blend = Blend(blank.generator, self.real_count, images_for(ratio, self.real_count))
            yield replace(blank, stages=(blend,), ratio=ratio, urgency=urgency)

    def _strategies(self, blank: Cell, available: int) -> Iterator[Cell]:
        for mixed in self._ratios(blank, available):
            yield replace(mixed, strategy="mixed" if mixed.ratio else "real-only")
            if mixed.ratio:
                synthetic_stage = mixed.stages[0]._replace(real=0)
                real_stage = Blend(REAL, self.real_count, 0)
                fine_tuned = replace(mixed, stages=(synthetic_stage, real_stage), strategy="pretrain-finetune")
                pretrained = fine_tuned.earlier()
                assert pretrained
                yield pretrained
                yield fine_tuned

    def _savings(self, blank: Cell, available: int) -> Iterator[Cell]:
        if blank.generator == REAL:
            shares = [1.0]
        else:
            shares = sorted({share for share in self.settings.real_shares if share < 1})
        for share in shares:
            totals = savings_totals(share, self.real_count, available, self.settings.size_step)
            for urgency, total in enumerate(_spread_out(totals[-self.settings.sizes :])):
                real = images_for(share, total)
                # Each seed draws its images afresh.
                blend = Blend(blank.generator, real, total - real, shuffle=blank.seed)
                ratio = blend.added / real if real else None
                yield replace(blank, stages=(blend,), ratio=ratio, real_share=share, urgency=urgency)


def savings_totals(share: float, real_count: int, available: int, step: float) -> list[int]:
    """The training set sizes, in rising order, that the real images and the pool can fill at this real share.

    Each is `real_count` times a power of `step`, so a pool that grows adds sizes and changes none.
    """
    highest = math.ceil(math.log(1 + available / real_count, step))
    lowest = math.floor(math.log(_SMALLEST_TOTAL / real_count, step))
    totals = {round(real_count * step**power) for power in range(min(lowest, 0), highest + 1)}
    fitting = []
    for total in sorted(totals):
        real = images_for(share, total)
        synthetic = total - real
        is_large_enough = total >= min(_SMALLEST_TOTAL, real_count)
        pool_suffices = share == 1 or 0 < synthetic <= available
        if is_large_enough and real <= real_count and pool_suffices:
            fitting.append(total)
    return fitting


def _spread_out(values: Sequence[Any]) -> list[Any]:
    """The largest, the smallest, and then always the middle of a gap, so that any first few outline a curve."""
    if len(values) < 2:
        return list(values)
    order = [len(values) - 1, 0]
    while len(order) < len(values):
        low, high = max(itertools.pairwise(sorted(order)), key=lambda gap: gap[1] - gap[0])
        order.append((low + high) // 2)
    return [values[index] for index in order]
