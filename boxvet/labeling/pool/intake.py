"""Takes pictures into a pool, each once. It refuses leaks, and by-products of a generator such as grids."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from boxvet.errors import BoxvetError
from boxvet.formats.dataset import UNREADABLE, Finding
from boxvet.formats.generated import NOT_A_SAMPLE, find_generated
from boxvet.formats.prompts import read_prompts
from boxvet.labeling.pool.contents import REAL, REPEATED_REAL
from boxvet.labeling.pool.leaks import Arrival, HeldOut
from boxvet.labeling.pool.not_samples import not_samples
from boxvet.labeling.pool.old_leaks import recheck_real
from boxvet.labeling.pool.sources import RENAMED, Sources
from boxvet.terms import State
from boxvet.workspace import Workspace
from boxvet.workspace.findings_file import write_findings
from boxvet.workspace.ledger import Transaction
from boxvet.workspace.store import Incoming, Taken


def check_pool_name(workspace: Workspace, pool: str) -> None:
    if not re.fullmatch(r"\w([\w.+-]{0,38}[\w+])?", pool):
        raise BoxvetError(
            f"{pool!r} cannot name a pool. Use up to 40 letters, digits and . _ + -, such as stylegan2-ada."
        )
    if pool.casefold() in (REAL, REPEATED_REAL):
        raise BoxvetError(f"{pool} is the name of a baseline in the results. Choose another for the pool.")
    for other in workspace.pools():
        if other != pool and other.casefold() == pool.casefold():
            raise BoxvetError(f"There is a pool named {other}. Spell it so, or choose a name that differs more.")


def take_in(workspace: Workspace, images: Path, pool: str) -> int:
    """Add what a generator wrote to a pool, with no labels. Returns how many images were new to it."""
    with workspace.scratch() as scratch:
        found = find_generated(images, scratch)
        prompts = read_prompts(found)
        pictures = map(Incoming, found.pictures())
        new_images = admit(workspace, pool, found.sources(), pictures, findings=found.findings, prompts=prompts)
    write_findings(workspace)
    return new_images


def admit(
    workspace: Workspace,
    pool: str,
    sources: Sequence[str],
    pictures: Iterable[Incoming],
    labels: Sequence[str] | None = None,
    findings: Iterable[Finding] = (),
    generate_settings: Mapping[str, Any] | None = None,
    held_out: HeldOut | None = None,
    prompts: Mapping[str, str] | None = None,
) -> int:
    """Returns how many images were new to the pool. With `labels`, YOLO rows for each, they are `provided`.

    Newer labels replace those of an image that is still `provided`, and never a person's. `prompts` are by source.
    """
    existing = workspace.ledger.pools.find(pool)
    if existing and existing.generate_settings and not generate_settings:
        raise BoxvetError(f"The pool {pool} was made by `generate`. Name a new pool for other images.")
    results = list(zip(sources, workspace.store.add(pictures, len(sources)), strict=True))
    refusals = _refusals(workspace, results, held_out)
    new_images, noted = 0, list(findings)
    with workspace.transaction() as transaction:
        transaction.pools.add(pool, generate_settings)
        names = Sources(transaction.members.sources(pool).values(), sources)
        for index, (source, taken) in enumerate(results):
            if isinstance(taken, Taken) and index not in refusals:
                rows = labels[index] if labels else None
                new_images += _add_member(transaction, pool, taken.image.id, source, rows, names, noted)
                if prompts and source in prompts:
                    transaction.prompts.store(pool, {taken.image.id: prompts[source]})
        if not transaction.members.count(pool):
            what, source, detail = refusals[0]
            raise BoxvetError(f"None of the {len(sources)} images can be used. The first, {source}: {what} ({detail}).")
        transaction.findings.forget_sources(pool, sources)
        transaction.findings.record(pool, [*noted, *refusals.values()])
    return new_images


def index_held_out(workspace: Workspace) -> HeldOut:
    # First, as a copy in the training split would pass for the origin of a leak.
    recheck_real(workspace)
    return HeldOut(workspace)


def _refusals(
    workspace: Workspace, results: Sequence[tuple[str, Taken | str]], held_out: HeldOut | None
) -> dict[int, Finding]:
    """Why each picture that must stay out does, by its place among the results."""
    stored = [(source, taken) for source, taken in results if isinstance(taken, Taken)]
    by_products = not_samples(workspace.store, [taken.image for _, taken in stored], [source for source, _ in stored])
    leaks = (held_out or index_held_out(workspace)).leaks_among([Arrival.of(taken) for _, taken in stored])
    refusals = {}
    for index, (source, taken) in enumerate(results):
        if not isinstance(taken, Taken):
            refusals[index] = Finding(UNREADABLE, source, taken)
        elif kind := by_products.get(taken.image.id):
            refusals[index] = Finding(NOT_A_SAMPLE, source, kind)
        elif leak := leaks.get(taken.image.id):
            refusals[index] = Finding(leak.reason, source, leak.source)
    return refusals


def _add_member(
    transaction: Transaction, pool: str, image: str, given: str, rows: str | None, names: Sources, noted: list[Finding]
) -> bool:
    """Add a picture that came from the file `given`, with its YOLO rows if it has any. Returns whether it was new."""
    member = transaction.members.find(pool, image)
    if member and not names.is_same_file(given, member.source):
        noted.append(Finding("duplicate left out", given, member.source))
        return False
    source = member.source if member else names.take(given)
    if source != given:
        noted.append(Finding(RENAMED, source, given))
    if member is None:
        transaction.members.add(pool, image, source, rows)
    elif member.state is State.PROVIDED and rows is not None and rows != member.labels:
        transaction.members.replace_provided_labels(pool, image, rows)
        noted.append(Finding("labels replaced by newer ones", source))
    # Copying training images is part of what a generator is judged on, so these stay.
    if real_source := transaction.real.source_of(image):
        noted.append(Finding("copy of a real training image, kept", source, real_source))
    return member is None
