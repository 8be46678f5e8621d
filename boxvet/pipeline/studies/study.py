"""What a `train` command asks for, checked and ready to plan or to run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from boxvet.errors import BoxvetError
from boxvet.labeling.cycle import update_pools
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

_OPTIONS_THAT_DO_NOT_APPLY = {
    RATIOS: ("shares", "sizes"),
    SAVINGS: ("ratios", "control"),
    STRATEGIES: ("shares", "sizes", "control"),
}


@dataclass(frozen=True)
class Study:
    workspace: Workspace
    settings: TrainSettings
    precision: str
    design: Design
    pools: list[str]
    inits_are_settings: bool
    """The inits come from boxvet.toml or a preset, and not from --init."""
    ray: str | None

    @classmethod
    def of(cls, workspace: Workspace, pools: Sequence[str], preset: str | None, ray: str | None, **given: Any) -> Study:
        """An option that is not None overrides the preset, and the preset overrides boxvet.toml."""
        if preset is not None and preset not in PRESETS:
            raise BoxvetError(f"--preset takes {', '.join(PRESETS)}, and not {preset}.")
        options = PRESETS.get(preset or "", {}) | {name: value for name, value in given.items() if value is not None}
        config = workspace.config
        name = options.pop("design", RATIOS)
        if name not in DESIGNS:
            raise BoxvetError(f"--design takes {', '.join(DESIGNS)}, and not {name}.")
        if misplaced := [option for option in _OPTIONS_THAT_DO_NOT_APPLY[name] if given.get(option)]:
            raise BoxvetError(f"--{misplaced[0]} does not apply to the design {name}.")
        design_settings = config.designs.overridden(
            real_shares=options.pop("shares", None), sizes=options.pop("sizes", None)
        )
        mix_settings = config.mix.overridden(ratios=options.pop("ratios", None))
        ratios = sorted(set(mix_settings.ratios))
        if name == STRATEGIES and given.get("ratios") is None:
            ratios = ratios[-1:]
        if name != RATIOS:
            options = {"seeds": range(design_settings.repeats)} | options
        precision = config.overridden(precision=options.pop("precision", None)).precision
        pools = workspace.pools(pools)
        if not pools:
            # With no mix to compare, a control is trained only on request.
            options.setdefault("control", False)
        settings = config.train.overridden(**options)
        update_pools(workspace, pools, reorder=False)
        inits = list(dict.fromkeys(settings.inits))
        seeds = list(dict.fromkeys(settings.seeds))
        real_count = len(workspace.real_images("train"))
        design = Design(name, real_count, ratios, inits, seeds, design_settings)
        inits_are_settings = given.get("inits") is None
        return cls(workspace, settings, precision, design, pools, inits_are_settings, ray)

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
        cells = []
        for generator in self.generators:
            cells += self.design.cells(generator, mixer.available(generator))
        return sorted(cells, key=self.design.priority)

    def runs(self) -> Runs:
        starts = {
            init: resolve_init(self.workspace, init, self.settings.model, self.inits_are_settings)
            for init in self.design.inits
        }
        return Runs(self.workspace, self.settings, self.precision, starts)

    def executor(self) -> Executor:
        workspace = self.workspace
        jobs = self.settings.jobs
        if self.ray:
            from boxvet.pipeline.studies.executors.cluster import RayExecutor

            return RayExecutor(self.ray, workspace.store.checked_location, workspace.config.device, jobs)
        devices = yolo.devices(workspace.config.device, workspace.root / "runs" / "log.txt")
        return LocalExecutor(workspace.store.checked_location, devices, self.settings, jobs, len(self.cells()))
