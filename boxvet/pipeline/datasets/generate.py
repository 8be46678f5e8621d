"""Makes images and takes them into a pool. Image `i` depends on the settings, the seed and `i` alone."""

import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from boxvet.arguments import as_list
from boxvet.console import progress
from boxvet.cores import thread_count
from boxvet.errors import BoxvetError
from boxvet.formats.dataset import Finding
from boxvet.formats.yolo_labels import format_labels
from boxvet.labeling.pool.intake import admit, check_pool_name, index_held_out
from boxvet.labeling.pool.leaks import HeldOut
from boxvet.pipeline.datasets.add import Added, finish_adding
from boxvet.pipeline.datasets.generators.diffusion import Diffusion, DiffusionSampler
from boxvet.pipeline.datasets.generators.paste import CutAndPaste
from boxvet.workspace import Workspace
from boxvet.workspace.store import Incoming

CUT_AND_PASTE, DIFFUSERS = "cut-and-paste", "diffusers"
_MOST_IMAGES = 1_000_000
_IMAGES_PER_SAVE = 256
_SECONDS_BETWEEN_SAVES = 20

type Made = tuple[Image.Image | None, str | None]
"""A picture, unless it was blanked, and its YOLO rows, if they are known."""
type Draw = Callable[[Sequence[int]], list[Made]]
type Drawn = dict[str, Made]


def generate(
    workspace: Workspace,
    generator: str | Diffusion = CUT_AND_PASTE,
    *,
    pool: str,
    count: int,
    seed: int = 0,
    batch: int = 8,
    audit: bool = False,
) -> Added:
    """Make those of a pool's first `count` images that it does not have yet.

    Cut-and-paste images come with their boxes, and with `audit` go to annotators. A `Diffusion`'s await `prelabel`.
    """
    check_pool_name(workspace, pool)
    if not 1 <= count <= _MOST_IMAGES or seed < 0 or batch < 1:
        raise BoxvetError(f"--count must be 1 to {_MOST_IMAGES:,}, --batch at least 1, and --seed not negative.")
    if isinstance(generator, Diffusion):
        folder = Path(generator.model).expanduser()
        model = str(folder.resolve()) if folder.is_dir() else generator.model
        classes = [str(name) for name in as_list(generator.classes)]
        generator = replace(generator, model=model, prompts=as_list(generator.prompts), classes=classes)
        settings = {"kind": DIFFUSERS, "seed": seed, **asdict(generator)}
    elif generator == CUT_AND_PASTE:
        settings, batch = {"kind": CUT_AND_PASTE, "seed": seed}, _IMAGES_PER_SAVE
    else:
        raise BoxvetError(f"The generator is {CUT_AND_PASTE!r} or a boxvet.Diffusion, and not {generator!r}.")

    with workspace.lock(f"generate-{pool}"):
        _check_settings(workspace, pool, settings)
        # Those that were left out count as made too.
        done = {*workspace.ledger.members.sources(pool).values(), *workspace.ledger.findings.sources(pool)}
        missing = [index for index in range(count) if _source(index) not in done]
        new_images = 0
        if missing:
            draw = _diffuse(workspace, generator, seed) if isinstance(generator, Diffusion) else _paste(workspace, seed)
            with progress("Generating", len(missing)) as advance:
                waiting: Drawn = {}
                saved_at, held_out = time.monotonic(), index_held_out(workspace)
                for indices in batched(missing, batch):
                    waiting |= dict(zip(map(_source, indices), draw(indices), strict=True))
                    advance(len(indices))
                    due = len(waiting) >= _IMAGES_PER_SAVE or time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES
                    if due or indices[-1] == missing[-1]:
                        new_images += _take(workspace, pool, settings, waiting, held_out)
                        waiting, saved_at = {}, time.monotonic()
    if pool not in workspace.pools():
        raise BoxvetError("The pipeline's safety checker blanked every picture. Change the prompt.")
    return finish_adding(workspace, pool, new_images, audit)


def _source(index: int) -> str:
    return f"{index:06}.png"


def _check_settings(workspace: Workspace, pool: str, settings: Mapping[str, Any]) -> None:
    existing = workspace.ledger.pools.find(pool)
    if existing is None:
        return
    if existing.generate_settings is None:
        raise BoxvetError(f"The pool {pool} holds images from elsewhere. Name a new pool.")
    earlier = json.dumps(existing.generate_settings)
    if earlier != json.dumps(settings):
        raise BoxvetError(f"The pool {pool} was generated with {earlier}. Name a new pool, or use those settings.")


def _paste(workspace: Workspace, seed: int) -> Draw:
    paster = CutAndPaste(workspace)

    def draw(indices: Sequence[int]) -> list[Made]:
        with ThreadPoolExecutor(thread_count()) as threads:
            drawn = threads.map(lambda index: paster.draw(np.random.default_rng([seed, index])), indices)
            return [(picture, format_labels(boxes)) for picture, boxes in drawn]

    return draw


def _diffuse(workspace: Workspace, settings: Diffusion, seed: int) -> Draw:
    sampler = DiffusionSampler(settings, workspace.config.device, workspace.config.precision)

    def draw(indices: Sequence[int]) -> list[Made]:
        seeds = [int(np.random.SeedSequence([seed, index]).generate_state(1)[0]) for index in indices]
        return [(picture, None) for picture in sampler.draw(indices, seeds)]

    return draw


def _take(workspace: Workspace, pool: str, settings: Mapping[str, Any], drawn: Drawn, held_out: HeldOut) -> int:
    made = {source: (picture, rows) for source, (picture, rows) in drawn.items() if picture}
    blanked = [Finding("blanked by the safety checker", source) for source in drawn if source not in made]
    if not made:
        if pool in workspace.pools():
            with workspace.transaction() as transaction:
                transaction.findings.record(pool, blanked)
        return 0
    pictures = (Incoming(np.asarray(picture.convert("RGB"))) for picture, _ in made.values())
    labels = [rows for _, rows in made.values() if rows is not None]
    return admit(
        workspace, pool, list(made), pictures, labels or None, blanked, settings, held_out, _prompts(settings, made)
    )


def _prompts(settings: Mapping[str, Any], sources: Iterable[str]) -> dict[str, str]:
    """The images take the prompts in turn."""
    prompts = settings.get("prompts")
    return {source: prompts[int(Path(source).stem) % len(prompts)] for source in sources} if prompts else {}
