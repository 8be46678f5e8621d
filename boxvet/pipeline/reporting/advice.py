"""What only a workspace can add to the verdicts: the commands to run next, and the runs that were left out."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from boxvet.analysis import Findings
from boxvet.analysis.cleaning import rows_of
from boxvet.analysis.next_step import Need, Step
from boxvet.analysis.verdict import Verdict
from boxvet.labeling.pool.contents import images_left
from boxvet.pipeline.maintenance.next_command import audit_command, next_command
from boxvet.pipeline.studies.designs import RATIOS
from boxvet.pipeline.studies.results import OUTDATED_FILE, Entry, entries
from boxvet.pipeline.studies.train_command import (
    first_runs_command,
    listed,
    renewal_command,
    repeat_command,
    still_outdated,
)
from boxvet.suggestions import command_line, pasteable
from boxvet.workspace import Workspace

_MOST_NAMED = 8
_TIMES_LONGER = 4
_FEWEST_USEFUL_EPOCHS, _MOST_USEFUL_EPOCHS = 50, 600


class Adviser:
    """For one workspace, whose runs the findings list under `dataset`."""

    def __init__(self, workspace: Workspace, dataset: str) -> None:
        self._workspace = workspace
        self._dataset = dataset
        self._entries = entries(workspace)

    def complete(self, findings: Findings) -> Findings:
        verdicts = [self._with_command(verdict, findings) for verdict in findings.verdicts]
        omitted = [*self._describe_outdated(), *self._describe_other_recipes(findings)]
        return replace(findings, verdicts=verdicts, omitted_runs=findings.omitted_runs + omitted)

    def first_command(self, findings: Findings) -> str | None:
        """None if the workspace has a verdict, which names the next step itself."""
        if any(verdict.dataset == self._dataset for verdict in findings.verdicts):
            return None
        return self._pasteable(next_command(self._workspace))

    def _pasteable(self, command: str | None) -> str | None:
        # A page is read later and from anywhere, so it always names the workspace.
        return pasteable(command, self._workspace.root) if command else None

    def _judged(self, findings: Findings, init: str) -> list[Entry]:
        """The entries from `init` that have the recipe which the verdict is about, outdated ones included.

        Those of the ratios design come first. Of a design that the verdict does not cover, all entries are kept.
        """
        runs = rows_of(findings.runs, {"dataset": self._dataset, "init": init})
        judged_names = set(zip(runs["design"], runs["recipe"], strict=True))
        from_init = [entry for entry in self._entries if entry.row["init"] == init]
        recipe_by_design = {}
        for entry in from_init:
            if (entry.row["design"], entry.row["recipe"]) in judged_names:
                recipe_by_design[entry.row["design"]] = entry.recipe
        return [entry for entry in from_init if entry.recipe == recipe_by_design.get(entry.row["design"], entry.recipe)]

    def _with_command(self, verdict: Verdict, findings: Findings) -> Verdict:
        judged = self._judged(findings, verdict.init) if verdict.dataset == self._dataset else []
        if not judged:
            return verdict
        step = verdict.step
        outdated = still_outdated(judged)
        command = renewal_command(self._workspace, outdated)
        if command:
            step = Step(Need.RENEWAL, "Train the outdated runs again.")
        elif self._waits_for_audit(step, outdated):
            step = Step(Need.AUDIT, "Finish the audit.")
            command = audit_command(self._workspace)
        else:
            command = self._command_for(step, judged) if step else None
        return replace(verdict, step=step, command=self._pasteable(command))

    def _waits_for_audit(self, step: Step | None, outdated: Sequence[Entry]) -> bool:
        if step and step.need == Need.MIXES:
            return audit_command(self._workspace) is not None
        pools = {entry.row["generator"] for entry in outdated} | {step.generator if step else ""}
        return any(images_left(self._workspace, pool) for pool in pools)

    def _command_for(self, step: Step, judged: Sequence[Entry]) -> str | None:
        workspace = self._workspace
        like = judged[0]
        of_one_mix = ["--pool", step.generator, "--ratios", listed([step.ratio]), "--seeds", listed(step.seeds)]
        match step.need:
            case Need.MIXES:
                same_recipe = [entry for entry in judged if entry.recipe == like.recipe]
                command = first_runs_command(workspace, workspace.pools(), same_recipe)
                return f"{command} --control" if command else None
            case Need.SEEDS:
                return repeat_command(workspace, like, *of_one_mix, "--control")
            case Need.LONGER_TRAINING if like.recipe["epochs"] < _MOST_USEFUL_EPOCHS:
                epochs = max(_TIMES_LONGER * like.recipe["epochs"], _FEWEST_USEFUL_EPOCHS)
                return repeat_command(workspace, like, *of_one_mix, "--control", epochs=epochs)
            case Need.METRICS:
                ratios = {entry.row["ratio"] for entry in judged if entry.row["design"] == RATIOS} - {0}
                return command_line("score", "--ratios", listed(ratios))
            case _:
                return None

    def _describe_outdated(self) -> list[str]:
        outdated = [entry for entry in self._entries if entry.outdated]
        waiting = still_outdated(self._entries)
        sentences = []
        for reason in dict.fromkeys(entry.outdated for entry in outdated):
            count = sum(entry.outdated == reason for entry in outdated)
            missing = [entry for entry in waiting if entry.outdated == reason]
            state = f"Not trained again yet: {_name_runs(missing)}" if missing else "All have been trained again"
            sentences.append(
                f"{self._dataset}: outdated runs are left out, as {reason}. {OUTDATED_FILE} lists the {count}. {state}."
            )
        return sentences

    def _describe_other_recipes(self, findings: Findings) -> list[str]:
        judged_runs = findings.runs[findings.runs["dataset"] == self._dataset]
        judged = {(run.design, run.init): run.recipe for run in judged_runs.itertuples()}
        recipes = {entry.row["recipe"]: entry.recipe for entry in self._entries}
        others = Counter[tuple[str, str]]()
        for entry in self._entries:
            row = entry.row
            judged_name = str(judged.get((row["design"], row["init"]), row["recipe"]))
            if not entry.outdated and judged_name != row["recipe"] and judged_name in recipes:
                others[row["recipe"], judged_name] += 1
        sentences = []
        for (name, judged_name), count in others.items():
            differences = ", ".join(
                f"{setting} {str(value)[:12]}"
                for setting, value in recipes[name].items()
                if recipes[judged_name].get(setting) != value
            )
            command = self._pasteable(command_line("report", "--recipe", name))
            sentences.append(
                f"{self._dataset}: the verdict is about the recipe {judged_name}. Runs of {name} ({differences}) are "
                f"left out, {count} in all; `{command}` judges those."
            )
        return sentences


def _name_runs(runs: Sequence[Entry]) -> str:
    seeds = defaultdict(list)
    for entry in runs:
        row = entry.row
        size = f" at ratio {row['ratio']:g}" if row["ratio"] else ""
        mix = f"{row['generator']}{size}" if row["design"] == RATIOS else f"{row['generator']} in {row['design']}"
        seeds[f"{mix} from {row['init']}"].append(row["seed"])
    names = [f"{name} (seeds {listed(its_seeds)})" for name, its_seeds in seeds.items()]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED:] = [f"and {len(names) - _MOST_NAMED} more"]
    return "; ".join(names)
