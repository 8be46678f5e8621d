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

RATIOS, SAVINGS, STRATEGIES = DESIGNS = ("ratios", "savings", "strategies")
_SMALLEST_TOTAL = 16

_BURDORF = {
    **{"model": "yolov3", "inits": ["pretrained"], "seeds": range(5), "epochs": 600, "patience": 20},
    **{"batch": 16, "nbs": 16, "lr0": 0.0003, "momentum": 0.9, "weight_decay": 0.0005},
}
PRESETS: dict[str, dict[str, Any]] = {
    "paper-ratios": {
        "design": RATIOS,
        "ratios": [0.1, 0.25, 0.5, 0.75, 1, 1.25, 1.5],
        "inits": ["scratch", "pretrained"],
        "control": False,
        **{"model": "yolo11n", "seeds": [0], "imgsz": 512, "epochs": 600, "patience": 50, "batch": 32, "nbs": 64},
        **{"lr0": 0.001, "momentum": 0.67, "weight_decay": 0.001},
    },
    "paper-savings": {"design": SAVINGS, "shares": [0, 0.05, 0.1, 0.2, 0.5], "sizes": 10, **_BURDORF},
    "paper-strategies": {"design": STRATEGIES, **_BURDORF},
    "quick": {
        "ratios": [0.25, 1],
        "inits": ["pretrained"],
        **{"model": "yolo11n", "epochs": 30, "imgsz": 256, "batch": 16, "nbs": 16},
        **{"lr0": 0.002, "momentum": 0.9, "weight_decay": 0.0005},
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
        blanks = (Cell(self.name, generator, (), init, seed, 0.0) for init in self.inits for seed in self.seeds)
        return [cell for blank in blanks for cell in expand(blank, available)]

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
                stages = (mixed.stages[0]._replace(real=0), Blend(REAL, self.real_count, 0))
                fine_tuned = replace(mixed, stages=stages, strategy="pretrain-finetune")
                yield from filter(None, (fine_tuned.earlier(), fine_tuned))

    def _savings(self, blank: Cell, available: int) -> Iterator[Cell]:
        shares = {share for share in self.settings.real_shares if share < 1}
        for share in [1.0] if blank.generator == REAL else sorted(shares):
            totals = savings_totals(share, self.real_count, available, self.settings.size_step)
            for urgency, total in enumerate(_spread_out(totals[-self.settings.sizes :])):
                real = images_for(share, total)
                # Each seed draws its images afresh.
                blend = Blend(blank.generator, real, total - real, shuffle=blank.seed)
                ratio = blend.added / real if real else None
                yield replace(blank, stages=(blend,), ratio=ratio, real_share=share, urgency=urgency)


def savings_totals(share: float, real_count: int, available: int, step: float) -> list[int]:
    """Those that fit, in rising order, from steps that start at the real count. A pool that grows shifts none."""
    highest = math.ceil(math.log(1 + available / real_count, step))
    lowest = math.floor(math.log(_SMALLEST_TOTAL / real_count, step))
    totals = {round(real_count * step**power) for power in range(min(lowest, 0), highest + 1)}
    return [
        total
        for total in sorted(totals)
        if total >= min(_SMALLEST_TOTAL, real_count)
        and images_for(share, total) <= real_count
        and (0 < total - images_for(share, total) <= available or share == 1)
    ]


def _spread_out(values: Sequence[Any]) -> list[Any]:
    """The largest, the smallest, and then always the middle of a gap, so that any first few outline a curve."""
    last = len(values) - 1
    order = [last, 0][: len(values)]
    while len(order) < len(values):
        low, high = max(itertools.pairwise(sorted(order)), key=lambda gap: gap[1] - gap[0])
        order.append((low + high) // 2)
    return [values[index] for index in order]
