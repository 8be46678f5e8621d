"""Where an audit stands, as text."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from boxvet.cli.printing import advise, counted, print_findings, print_next, print_real, print_teacher, table
from boxvet.console import duration, machine_time
from boxvet.suggestions import with_pasteable_commands

if TYPE_CHECKING:
    from boxvet.labeling.pull import Pulled


def print_status(status: Mapping[str, Any]) -> None:
    click.echo(f"Workspace: {status['workspace']}")
    print_real(status)
    if teacher := status["teacher"]:
        print_teacher(teacher["origin"], teacher["val_map"], teacher["val_map50"])
    for name, pool in status["pools"].items():
        click.echo()
        _print_pool(name, pool)
    click.echo()
    if any(status["runs"].values()):
        click.echo(f"Runs: {counted(status['runs'])}")
    if status["outdated_mixes"]:
        click.echo(f"Outdated mixes: {', '.join(status['outdated_mixes'])}")
    for command in status.get("mix_commands", ()):
        click.echo(f"To write them again: {command}")
    print_next(status)


def _print_pool(name: str, pool: Mapping[str, Any]) -> None:
    needed = pool["images"] - pool["states"]["spare"]
    if pool["finished"]:
        outlook = "audit finished"
    elif pool["seconds_left"] is None:
        outlook = "time left not known yet"
    else:
        outlook = f"about {duration(pool['seconds_left'])} of review left"
    click.echo(f"Pool {name}: {needed - pool['open']} of {needed} images done, {pool['usable']} usable; {outlook}")
    click.echo(f"States: {counted(pool['states'])}")
    print_findings(pool["findings"])
    if pool["bound"]:
        click.echo(describe_bound(pool["bound"]))
    if pool["checks"]:
        click.echo(f"Reviewers caught {pool['catch_rate']:.0%} of {pool['checks']} planted faults.")
    if pool["double_reviews"]:
        click.echo(
            f"Two people agreed on {pool['agreement']:.0%} of the {pool['double_reviews']} images that both saw."
        )
    if pool["thresholds"] and pool["open"]:
        thresholds = ", ".join(
            f"{class_name} {threshold['first']:g}/{threshold['others']:g}"
            for class_name, threshold in pool["thresholds"].items()
        )
        click.echo(f"Queue: by {pool['ranking']}. Thresholds for an image's first/other boxes: {thresholds}")
    if pool["box_sources"]:
        click.echo(f"Boxes come from: {'; '.join(pool['box_sources'])}")
    if pool["improvements"]:
        _print_improvements(pool["improvements"])
    if pool["correction_rate"] is not None:
        shares = ", ".join(f"{pool[f'{kind}_share']:.0%} {kind}" for kind in ("edited", "empty", "rejected"))
        cost = f"; {pool['minutes_per_usable_image']:.2f} min for each usable image" if pool["usable"] else ""
        click.echo(f"Reviewed images: {shares}. Review took {duration(60 * pool['review_minutes'])}{cost}.")
        _print_annotators(pool["annotators"])
    if pool["boxes"]:
        _print_box_actions(pool["boxes"])


def _print_improvements(trials: Sequence[Mapping[str, Any]]) -> None:
    """An improvement's saving is that of all its adopted trials together, or else that of its latest."""
    rows = []
    for name in dict.fromkeys(trial["improvement"] for trial in trials):
        *_, latest = own = [trial for trial in trials if trial["improvement"] == name]
        if latest["failure"]:
            advise(f"{name} could not be tried. {latest['failure']}", err=True)
        else:
            seconds = sum(trial["machine_seconds"] for trial in own)
            state = "on" if latest["adopted"] else "off"
            rows.append([name, state, f"{_saving(own):.0%}", latest["judged"], machine_time(seconds)])
    if rows:
        table(["improvement", "state", "correcting saved", "held-out images", "machine time"], rows)


def _saving(trials: Sequence[Mapping[str, Any]]) -> float:
    return float(1 - math.prod(1 - trial["gain"] for trial in trials))


def _print_box_actions(boxes_by_class: Mapping[str, Mapping[str, Any]]) -> None:
    first_class = next(iter(boxes_by_class.values()))
    actions = [action for action in first_class if action != "correction_rate"]
    rows = []
    for class_name, boxes in boxes_by_class.items():
        counts = [boxes[action] for action in actions]
        rows.append([class_name, *counts, f"{boxes['correction_rate']:.0%}"])
    table(["class", *actions, "corrected"], rows)


def _print_annotators(annotators: Mapping[str, Mapping[str, Any]]) -> None:
    rows = []
    for name, work in annotators.items():
        seconds_each = "-" if work["seconds_per_image"] is None else f"{work['seconds_per_image']:.1f}"
        faults_caught = f"{work['catch_rate']:.0%} of {work['checks']}" if work["checks"] else "-"
        rows.append([name, work["answers"], seconds_each, faults_caught])
    table(["annotator", "answers", "seconds each", "faults caught"], rows)


def print_pulled(pulled: Pulled) -> None:
    click.echo(f"{pulled.answers} new or changed answers, {pulled.withdrawn} deleted; {pulled.queued} tasks queued.")
    for pool, states in pulled.states.items():
        finished = "" if pool in pulled.unfinished else " (audit finished)"
        click.echo(f"{pool}: {counted(states)}{finished}")
        if pool in pulled.bounds:
            click.echo(f"  {describe_bound(vars(pulled.bounds[pool]))}")
    if pulled.withdrawn:
        pool = next(iter(pulled.states)) if len(pulled.states) == 1 else "NAME"
        advise(f"If answers were deleted by mistake, `boxvet restore --pool {pool}` brings them back.", err=True)
    for warning, count in pulled.warnings.items():
        click.echo(f"Note: {warning} ({count}).", err=True)
    if pulled.foreign_tasks:
        click.echo(f"Note: {pulled.foreign_tasks} tasks are not this workspace's, and were ignored.", err=True)
    for pool in pulled.without_project:
        advise(
            f"{pool} has no project on this server. Answers pulled before are safe; "
            f"`boxvet prelabel --pool {pool}` sends the images that are still open.",
            err=True,
        )


def describe_bound(bound: Mapping[str, Any]) -> str:
    sentences = [_describe_claim(bound)]
    if bound["reviews_left"] and bound["held_back"]:
        classes = ", ".join(f"{name} ({count} unseen images)" for name, count in bound["held_back"].items())
        sentences.append(f"Held back for people until reviews show that the teacher handles them: {classes}.")
    if bound["reviews_left"] and bound["overlooked"] and not bound["certified"]:
        sentences.append(
            f"The teacher mostly misses {', '.join(bound['overlooked'])}, which any unseen image could hold. "
            "So a certificate takes more reviews."
        )
    return " ".join(sentences)


def _describe_claim(bound: Mapping[str, Any]) -> str:
    claim = (
        f"at most {_percent(bound['max_error'])} of the pool is wrong, with {_percent(bound['confidence'])} confidence"
    )
    sample = f"{bound['wrong_draws']} of {bound['draws']} random draws were wrong"
    if bound["provided"]:
        claim += f" (not counting {bound['provided']} images that came with labels)"
    if bound["certified"]:
        trust = "That takes the reviewers to be right; `prelabel --checks` measures them."
        if bound["catch_rate"] is not None:
            trust = f"That is relative to the reviewers, who caught {bound['catch_rate']:.0%} of planted faults."
        return (
            f"Certified: {claim}, where a box is wrong below IoU {bound['wrong_iou']:g}. "
            f"Nobody saw {bound['certified']} images; {sample}. {trust}"
        )
    if not bound["reviews_left"]:
        return "No image was certified, and none awaits review."
    so_far = f" So far {sample}." if bound["draws"] else ""
    if bound["too_weak"]:
        refit = with_pasteable_commands("`boxvet improve`, which also runs behind --watch, may get better boxes.")
        return (
            f"The teacher looks too weak, or the pool too small, to show that {claim}.{so_far} "
            f"Unless the reviews prove otherwise, the audit runs to the end. {refit}"
        )
    return f"About {bound['reviews_left']} more reviews should show that {claim}.{so_far} Pull often, as with --watch."


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
