"""Puts a ledger into states that no command makes at will: older, damaged, or changed behind boxvet's back.

Only this module and the tests of upgrades know the schema. Other tests read through `workspace.ledger`.
"""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing

from boxvet.boxes import Boxes


def _change(workspace, statement, *values):
    workspace.ledger.connection.execute(statement, values)


def dump(workspace):
    """Every row, to see that nothing has changed."""
    return list(workspace.ledger.connection.iterdump())


def table_rows(workspace, table):
    cursor = workspace.ledger.connection.cursor()
    cursor.row_factory = sqlite3.Row
    return [dict(row) for row in cursor.execute(f"SELECT * FROM {table}")]


def stored_events(workspace):
    """The oldest first, and with the columns that boxvet writes but never reads back."""
    events = table_rows(workspace, "review_events")
    return [event | {column: json.loads(event[column]) for column in ("edits", "payload")} for event in events]


def restore_ledger(workspace, backup):
    """Put a backup's ledger in the place of the workspace's, and leave every other file as it is."""
    with closing(sqlite3.connect(backup / "ledger.sqlite")) as older:
        older.backup(workspace.ledger.connection)


def set_workspace_id(workspace, workspace_id):
    """It seeds the random draws, and tells workspaces apart on a server."""
    _change(workspace, "UPDATE workspace SET id = ?", workspace_id)


def set_format_version(workspace, version):
    _change(workspace, f"PRAGMA user_version = {version}")


def rename_first_class(workspace, name):
    _change(workspace, "UPDATE classes SET name = ? WHERE id = 0", name)


def set_real_labels(workspace, image, labels):
    _change(workspace, "UPDATE real_images SET labels = ? WHERE image = ?", labels, image)


def set_teacher_origin(workspace, origin):
    _change(workspace, "UPDATE teachers SET origin = ?", origin)


def fix_threshold(workspace, source, conf):
    _change(workspace, "UPDATE members SET conf = ? WHERE source = ?", conf, source)


def forget_policy_options(workspace):
    _change(workspace, "UPDATE pools SET policy = '{}'")


def reverse_queue(workspace):
    _change(workspace, "UPDATE requests SET place = 1 - place")


def queue_last_source_first(workspace):
    """For sources that are numbers."""
    _change(workspace, "UPDATE requests SET place = -(SELECT source FROM members WHERE image = requests.image)")


def set_time_of_last_pull(workspace, moment):
    _change(workspace, "UPDATE projects SET listed_at = ?", moment.isoformat())


def age_unconfirmed_import(workspace, seconds):
    _change(workspace, "UPDATE projects SET import_sent_at = import_sent_at - ?", seconds)


def age_tasks_in_hand(workspace, seconds):
    _change(workspace, "UPDATE tasks SET held_at = held_at - ?", seconds)


def make_tasks_old_and_never_pulled(workspace):
    _change(workspace, "UPDATE projects SET imported_at = '2020-01-01T00:00:00+00:00'")
    _change(workspace, "UPDATE tasks SET updated_at = NULL")


def store_certificate_as_in_format_2(workspace):
    standing = "json_remove(standing, '$.held_back', '$.overlooked')"
    _change(workspace, f"UPDATE samples SET certified_at = NULL, standing = {standing}")


def store_runs_as_in_format_2(workspace):
    _change(workspace, "UPDATE runs SET conditions = json_remove(conditions, '$.request')")


def mark_unchecked_for_leaks(workspace, *scopes):
    for scope in scopes:
        _change(workspace, "INSERT INTO unchecked_sets VALUES (?)", scope)


def lose_first_row(workspace, table):
    """Whatever refers to it."""
    workspace.ledger.connection.executescript(f"PRAGMA foreign_keys = OFF; DELETE FROM {table} WHERE rowid = 1")


def overwrite_first_page(ledger_file, table):
    with closing(sqlite3.connect(ledger_file)) as connection:
        (page,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table]).fetchone()
    with ledger_file.open("r+b") as file:
        file.seek(4096 * (page - 1))
        file.write(b"\xff" * 100)


def delete_review_events(workspace):
    _change(workspace, "DELETE FROM review_events")


def change_review_events(workspace):
    _change(workspace, "UPDATE review_events SET verdict = 'empty'")


def proposal_history(workspace, pool):
    """For each image, the proposer and the boxes of each version of its proposal, up to the one that was answered."""
    query = "SELECT image, teacher, regions FROM earlier_proposals WHERE pool = ? ORDER BY version"
    history = defaultdict(list)
    for image, proposer, regions in workspace.ledger.connection.execute(query, [pool]):
        history[image].append((proposer, Boxes.from_rows(json.loads(regions).values())))
    for proposal in workspace.ledger.proposals.of_pool(pool):
        history[proposal.image].append((proposal.proposer, proposal.boxes))
    return history
