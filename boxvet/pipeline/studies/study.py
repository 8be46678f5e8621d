"""What a `train` command asks for, checked and ready to plan or to run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from boxvet.errors import BoxvetError
from boxvet.labeling.policy.apply import steer_pools
from boxvet.labeling.pool.contents import REAL, REPEATED_REAL
from boxvet.models.yolo import jobs as yolo
from boxvet.models.yolo.training import resolve_init
from boxvet.pipeline.studies.designs import DESIGNS, PRESETS, RATIOS, SAVINGS, STRATEGIES, Cell, Design
from boxvet.pipeline.studies.executors.local import LocalExecutor
from boxvet.pipeline.studies.executors.protocol import Executor
from boxvet.pipeline.studies.mixes import Mixer
from boxvet.pipeline.studies.runs import Runs
from boxvet.workspace import Workspace
from boxvet.workspace.config import TrainSettings


@dataclass(frozen=True)
class Study:
    workspace: Workspace
    settings: TrainSettings
    precision: str
    design: Design
    pools: list[str]
    inits_are_settings: bool
    ray: str | None

    @classmethod
    def of(cls, workspace: Workspace, pools: Sequence[str], preset: str | None, ray: str | None, **given: Any) -> Study:
        """An option that is not None overrides the preset, and the preset overrides boxvet.toml."""
        if preset is not None and preset not in PRESETS:
            raise BoxvetError(f"--preset takes {', '.join(PRESETS)}, and not {preset}.")
        options = PRESETS.get(preset or "", {}) | {name: value for name, value in given.items() if value is not None}
        config, name = workspace.config, options.pop("design", RATIOS)
        if name not in DESIGNS:
            raise BoxvetError(f"--design takes {', '.join(DESIGNS)}, and not {name}.")
        others = {
            RATIOS: ("shares", "sizes"),
            SAVINGS: ("ratios", "control"),
            STRATEGIES: ("shares", "sizes", "control"),
        }
        if misplaced := [option for option in others[name] if given.get(option)]:
            raise BoxvetError(f"--{misplaced[0]} does not apply to the design {name}.")
        design = config.designs.overridden(real_shares=options.pop("shares", None), sizes=options.pop("sizes", None))
        ratios = sorted(set(config.mix.overridden(ratios=options.pop("ratios", None)).ratios))
        if name == STRATEGIES and given.get("ratios") is None:
            ratios = ratios[-1:]
        if name != RATIOS:
            options = {"seeds": range(design.repeats)} | options
        precision = config.overridden(precision=options.pop("precision", None)).precision
        pools = workspace.pools(pools)
        if not pools:
            # With no mix to compare, a control is trained only on request.
            options.setdefault("control", False)
        settings = config.train.overridden(**options)
        steer_pools(workspace, pools, reorder=False)
        inits, seeds = (list(dict.fromkeys(values)) for values in (settings.inits, settings.seeds))
        real_count = len(workspace.real_images("train"))
        expanding = Design(name, real_count, ratios, inits, seeds, design)  # type: ignore[arg-type]
        return cls(workspace, settings, precision, expanding, pools, given.get("inits") is None, ray)

    @property
    def generators(self) -> list[str]:
        has_control = self.settings.control and self.design.name == RATIOS
        return [REAL, *self.pools, REPEATED_REAL] if has_control else [REAL, *self.pools]

    def check_sizes(self) -> None:
        if self.design.name != SAVINGS:
            Mixer(self.workspace).check_sizes(self.pools, self.design.ratios)

    def cells(self) -> list[Cell]:
        """In the order of training, if every open image proves usable."""
        mixer = Mixer(self.workspace)
        cells = [cell for one in self.generators for cell in self.design.cells(one, mixer.available(one))]
        return sorted(cells, key=self.design.priority)

    def runs(self) -> Runs:
        model, from_settings = self.settings.model, self.inits_are_settings
        starts = {init: resolve_init(self.workspace, init, model, from_settings) for init in self.design.inits}
        return Runs(self.workspace, self.settings, self.precision, starts)

    def executor(self) -> Executor:
        workspace, jobs = self.workspace, self.settings.jobs
        if self.ray:
            from boxvet.pipeline.studies.executors.cluster import RayExecutor

            return RayExecutor(self.ray, workspace.store.checked_location, workspace.config.device, jobs)
        devices = yolo.devices(workspace.config.device, workspace.root / "runs" / "log.txt")
        return LocalExecutor(workspace.store.checked_location, devices, self.settings, jobs, len(self.cells()))
