"""The command that moves a workspace on."""

from boxvet.labeling.pool.contents import images_left
from boxvet.labeling.proposals.lineup import current_lineup
from boxvet.labeling.sync.send import has_tasks_to_send
from boxvet.pipeline.studies.mixes import Mixer, outdated_mixes
from boxvet.pipeline.studies.results import entries
from boxvet.pipeline.studies.train_command import first_runs_command, renewal_command, still_outdated
from boxvet.suggestions import command_line
from boxvet.workspace import Workspace


def next_command(workspace: Workspace) -> str | None:
    """None once nothing is left to label or to train."""
    if command := audit_command(workspace):
        return command
    known = entries(workspace)
    latest_recipes = {(entry.row["design"], entry.row["init"]): entry.recipe for entry in known}
    latest = [entry for entry in known if entry.recipe == latest_recipes[entry.row["design"], entry.row["init"]]]
    trained = {entry.row["generator"] for entry in known if not entry.outdated}
    untrained = [pool for pool in workspace.pools() if pool not in trained]
    return renewal_command(workspace, still_outdated(latest)) or first_runs_command(workspace, untrained, latest)


def audit_command(workspace: Workspace) -> str | None:
    """None once there are pools, and their audits are finished."""
    pools = workspace.pools()
    has_teacher = workspace.ledger.teachers.latest() is not None
    needs_teacher = not pools or any(
        workspace.ledger.members.await_proposals(pool) and not current_lineup(workspace, pool).brought for pool in pools
    )
    if needs_teacher and not has_teacher:
        return command_line("teacher")
    if not pools:
        return command_line("prelabel", "IMAGES", "--pool", "NAME")
    for pool in pools:
        if has_tasks_to_send(workspace, pool):
            return command_line("prelabel", "--pool", pool)
    if any(images_left(workspace, pool) for pool in pools):
        return command_line("pull-reviewed")
    return None


def mix_commands(workspace: Workspace) -> list[str]:
    """For each audited pool, the command that writes those of its outdated mixes that it still has images for."""
    mixer, outdated = Mixer(workspace), outdated_mixes(workspace)
    commands = []
    for pool in workspace.pools():
        ratios = [name.rpartition("-")[2] for name in outdated if name.rpartition("-")[0] == pool]
        reachable = [ratio for ratio in ratios if not mixer.shortfall(pool, float(ratio))]
        if reachable and not images_left(workspace, pool):
            commands.append(command_line("mix", "--pool", pool, "--ratios", ",".join(reachable)))
    return commands
