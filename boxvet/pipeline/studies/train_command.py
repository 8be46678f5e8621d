"""`train` commands that keep the recipe of earlier runs, and ask for no more images than a pool has."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from boxvet.files import file_digest
from boxvet.labeling.pool.contents import images_left
from boxvet.models.yolo.weights import pretrained_file
from boxvet.pipeline.studies.designs import RATIOS, SAVINGS, savings_totals
from boxvet.pipeline.studies.mixes import Mixer
from boxvet.pipeline.studies.results import Entry
from boxvet.suggestions import command_line
from boxvet.workspace import Workspace


def listed(values: Iterable[float]) -> str:
    """Numbers as the value of an option."""
    return ",".join(f"{value:.12g}" for value in sorted(set(values)))


def repeat_command(workspace: Workspace, like: Entry, *options: str, **changes: Any) -> str | None:
    """A command with `options` and the recipe of `like`, altered by `changes`. None if its checkpoint is gone."""
    init = _init(workspace, like)
    if init is None:
        return None
    return command_line("train", *options, "--init", init, *_recipe_options(workspace, like, changes))


def first_runs_command(workspace: Workspace, pools: Sequence[str], earlier: Sequence[Entry]) -> str | None:
    """For as many of these pools as fit one command, so that their runs can be compared with the `earlier` ones."""
    wanted = {entry.row["ratio"] for entry in earlier if entry.row["design"] == RATIOS} - {0}
    mixer = Mixer(workspace)
    pools_by_ratios = defaultdict(list)
    for pool in pools:
        if ratios := _ratios_that_fit(workspace, mixer, pool, wanted or workspace.config.mix.ratios):
            pools_by_ratios[listed(ratios)].append(pool)
    if not pools_by_ratios:
        return None
    ratio_list, chosen = next(iter(pools_by_ratios.items()))

    options = []
    if chosen != workspace.pools():
        options += ["--pool", ",".join(chosen)]
    if ratio_list != listed(workspace.config.mix.ratios):
        options += ["--ratios", ratio_list]
    return command_line("train", *options, *_options_like(workspace, earlier))


def still_outdated(entries: Sequence[Entry]) -> list[Entry]:
    """The outdated entries whose cell has not been trained again, one for each cell."""

    def place(entry: Entry) -> tuple[Any, ...]:
        columns = ["design", "init", "generator", "strategy", "ratio", "real_share", "n_synthetic", "seed"]
        if entry.row["design"] != SAVINGS:
            columns.remove("n_synthetic")
        return (*(entry.row[column] for column in columns), str(entry.recipe))

    current = {place(entry) for entry in entries if not entry.outdated}
    outdated = {place(entry): entry for entry in entries if place(entry) not in current}
    return list(outdated.values())


def renewal_command(workspace: Workspace, outdated: Sequence[Entry]) -> str | None:
    """Trains the first pool's outdated runs again, as far as they share their seeds. None if none can be."""
    mixer = Mixer(workspace)
    audited = [pool for pool in workspace.pools() if not images_left(workspace, pool)]
    for_pools = [entry for entry in outdated if entry.row["generator"] in audited]
    renewable = [entry for entry in for_pools if _still_fits(workspace, mixer, entry) and _init(workspace, entry)]
    if not renewable:
        return None
    first = renewable[0]
    design, pool = first.row["design"], first.row["generator"]
    alike = [
        entry
        for entry in renewable
        if entry.recipe == first.recipe
        and all(entry.row[key] == first.row[key] for key in ("design", "init", "generator"))
    ]

    size_column = "real_share" if design == SAVINGS else "ratio"
    seeds_by_size = defaultdict(set)
    for entry in alike:
        seeds_by_size[entry.row[size_column]].add(entry.row["seed"])
    seeds = next(iter(seeds_by_size.values()))
    sizes = [size for size, own_seeds in seeds_by_size.items() if own_seeds == seeds]

    options = [] if design == RATIOS else ["--design", design]
    options += ["--pool", pool]
    if design == SAVINGS:
        size_count = max(_sizes_to_reach(workspace, mixer, entry) for entry in alike)
        options += ["--shares", listed(sizes), "--sizes", str(size_count)]
    else:
        options += ["--ratios", listed(sizes)]
    return repeat_command(workspace, first, *options, "--seeds", listed(seeds))


def _sizes_to_reach(workspace: Workspace, mixer: Mixer, entry: Entry) -> int:
    """The least --sizes with which the savings design trains this run's total. 0 if it no longer has that total."""
    row = entry.row
    real_count = len(workspace.real_labels("train"))
    available = mixer.available(row["generator"])
    totals = savings_totals(row["real_share"], real_count, available, workspace.config.designs.size_step)
    total = row["n_real"] + row["n_synthetic"]
    return len(totals) - totals.index(total) if total in totals else 0


def _still_fits(workspace: Workspace, mixer: Mixer, entry: Entry) -> bool:
    row = entry.row
    if row["design"] == SAVINGS:
        return _sizes_to_reach(workspace, mixer, entry) > 0
    # A run on synthetic images alone has no ratio. It is renewed with the run that fine-tunes it.
    return row["ratio"] is not None and not mixer.shortfall(row["generator"], row["ratio"])


def _ratios_that_fit(workspace: Workspace, mixer: Mixer, pool: str, wanted: Iterable[float]) -> list[float]:
    """The wanted ratios that the pool has enough images for, or else the largest ratio that it can fill, if any."""
    if fitting := [ratio for ratio in wanted if not mixer.shortfall(pool, ratio)]:
        return fitting
    largest = math.floor(1000 * mixer.available(pool) / len(workspace.real_labels("train"))) / 1000
    return [largest] if largest else []


def _options_like(workspace: Workspace, earlier: Sequence[Entry]) -> list[str]:
    """The recipe of the latest run, from each initialisation that was trained with it."""
    latest_first = sorted(earlier, key=lambda entry: entry.request["at"], reverse=True)
    by_init: dict[str, Entry] = {}
    for entry in latest_first:
        by_init.setdefault(entry.row["init"], entry)
    recipes = {}
    for entry in by_init.values():
        if init := _init(workspace, entry):
            recipes[init] = _recipe_options(workspace, entry, {})
    latest_recipe = next(iter(recipes.values()), [])
    options = []
    for init in sorted(recipes):
        if recipes[init] == latest_recipe:
            options += ["--init", init]
    return options + latest_recipe


def _recipe_options(workspace: Workspace, like: Entry, changes: dict[str, Any]) -> list[str]:
    """Options for the settings in which the entry's recipe, after `changes`, differs from boxvet.toml."""
    config = workspace.config
    defaults = {"model": config.train.model, **config.train.hyperparameters(), "precision": config.precision}
    wanted = like.recipe | {"model": _model(workspace, like)} | changes
    options = []
    for name, default in defaults.items():
        if wanted.get(name, default) != default:
            options += [f"--{name.replace('_', '-')}", str(wanted[name])]
    return options


def _model(workspace: Workspace, like: Entry) -> str:
    start = like.recipe["start"]
    default = workspace.config.train.model
    if like.row["init"] == "scratch":
        return str(start.removesuffix(".yaml"))
    if like.row["init"] != "pretrained":
        return default
    if "model" in like.request:
        return like.request["model"]
    downloads = sorted(pretrained_file(default).parent.glob("*.pt"))
    downloaded = _file_with_digest(downloads, start)
    return downloaded.stem if downloaded else default


def _init(workspace: Workspace, like: Entry) -> str | None:
    """The value of --init. A checkpoint is looked for where it was, and where it may be if the workspace has moved."""
    name = str(like.row["init"])
    if name in ("scratch", "pretrained"):
        return name
    root = workspace.root
    known_inits = [like.request.get("init", name), *workspace.config.train.inits]
    places = [root / Path(init).expanduser() for init in known_inits]
    places += [Path.cwd() / name, *root.glob("teachers/*.pt"), *root.glob("*/*/weights/best.pt")]
    checkpoint = _file_with_digest((place for place in places if place.name == name), like.recipe["start"])
    return str(checkpoint) if checkpoint else None


def _file_with_digest(files: Iterable[Path], digest: str) -> Path | None:
    return next((file for file in files if file.is_file() and file_digest(file) == digest), None)
