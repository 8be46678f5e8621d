"""An older ledger is put back, while a real Label Studio still has the tasks and answers that came after it."""

import pytest
from helpers import (
    answer,
    cli,
    noise_folder,
    pool_labels,
    propose,
    scene_folder,
    server_tasks,
    states,
    ticked,
)
from known_pools import known_pool, mostly_right
from ledger_edits import make_tasks_old_and_never_pulled, queue_last_source_first, restore_ledger

import boxvet


@pytest.fixture
def back_up(tmp_path):
    return lambda workspace: boxvet.backup(workspace, tmp_path / "backup", pull=False)


def task_ids(studio, workspace):
    return [task["id"] for task in server_tasks(studio, workspace)]


def review_twice(workspace, studio):
    """Leaves a second review, a third whose second was deleted, a settled conflict, and one that awaits its answer."""
    first = server_tasks(studio, workspace)
    sources = [task["data"]["source"] for task in first]
    for task in first[:4]:
        answer(studio, task)
    answer(studio, first[2], extra=[ticked("Reject image")])
    boxvet.requeue(workspace, [sources[0], sources[1], sources[3]], pool="gen")
    second = {task["data"]["source"]: task for task in server_tasks(studio, workspace)[len(first) :]}
    answer(studio, second[sources[0]], extra=[ticked("Reject image")])
    answer(studio, second[sources[1]])
    answer(studio, second[sources[2]])
    boxvet.requeue(workspace, [sources[1]], pool="gen")
    answer(studio, server_tasks(studio, workspace)[-1], keep=slice(0))
    studio.call("DELETE", f"/api/tasks/{second[sources[1]]['id']}/")
    boxvet.pull_reviewed(workspace)
    assert [states(workspace)[source] for source in sources[:4]] == ["rejected", "empty", "rejected", "pending"]
    answer(studio, first[4])
    boxvet.pull_reviewed(workspace)


def test_from_before_the_pool(taught, studio, back_up, tmp_path):
    backup = back_up(taught)
    scene_folder(tmp_path / "generated", 6, seed=10)
    boxvet.prelabel(taught, tmp_path / "generated", pool="gen")
    review_twice(taught, studio)
    before = states(taught), pool_labels(taught), task_ids(studio, taught)

    restore_ledger(taught, backup)
    assert boxvet.prelabel(taught, tmp_path / "generated", pool="gen").pushed == 0
    assert (states(taught), pool_labels(taught), task_ids(studio, taught)) == before
    pulled = boxvet.pull_reviewed(taught, full=True)
    assert (pulled.answers, pulled.queued, pulled.foreign_tasks) == (0, 0, 0)
    assert not (taught.root / "pools/gen/edited").exists()


@pytest.mark.parametrize("is_pushed", [False, True])
def test_from_before_the_answers(is_pushed, workspace, studio, back_up, tmp_path):
    propose(workspace, noise_folder(tmp_path / "generated", 6))
    boxvet.prelabel(workspace, pool="gen", push=is_pushed)
    backup = back_up(workspace)
    boxvet.prelabel(workspace, pool="gen")
    review_twice(workspace, studio)
    before = states(workspace), pool_labels(workspace), task_ids(studio, workspace)

    restore_ledger(workspace, backup)
    assert boxvet.pull_reviewed(workspace, full=True).queued == 0
    assert (states(workspace), pool_labels(workspace), task_ids(studio, workspace)) == before


def test_answers_about_images_that_the_ledger_lacks_wait_for_them(workspace, studio, back_up, tmp_path):
    propose(workspace, noise_folder(tmp_path / "generated", 1))
    boxvet.prelabel(workspace, pool="gen")
    backup = back_up(workspace)
    propose(workspace, noise_folder(tmp_path / "generated", 6))
    boxvet.prelabel(workspace, pool="gen")
    review_twice(workspace, studio)
    before = states(workspace), pool_labels(workspace), task_ids(studio, workspace)

    restore_ledger(workspace, backup)
    assert "answers about images that this ledger lacks" in cli("-w", workspace.root, "pull-reviewed").stderr
    propose(workspace, tmp_path / "generated")
    assert boxvet.pull_reviewed(workspace).queued == 0
    assert (states(workspace), pool_labels(workspace), task_ids(studio, workspace)) == before


def test_check_tasks_are_found_again(workspace, studio, back_up, tmp_path):
    known_pool(workspace, tmp_path, 12, lambda _, random: mostly_right(1, random))
    backup = back_up(workspace)
    boxvet.prelabel(workspace, pool="gen", checks=0.4)
    checks = [task for task in server_tasks(studio, workspace) if task["data"]["key"].endswith("-00")]
    answer(studio, checks[0])
    before = task_ids(studio, workspace)

    restore_ledger(workspace, backup)
    boxvet.prelabel(workspace, pool="gen", checks=0.4)
    status = boxvet.status(workspace)["pools"]["gen"]
    assert (status["checks"], status["catch_rate"], status["open"]) == (1, 0, 12)
    assert task_ids(studio, workspace) == before


def test_a_task_that_took_the_id_of_a_deleted_one_is_not_mistaken_for_it(workspace, studio, back_up, tmp_path):
    propose(workspace, noise_folder(tmp_path / "generated", 2))
    boxvet.prelabel(workspace, pool="gen")
    make_tasks_old_and_never_pulled(workspace)
    backup = back_up(workspace)
    old_ids = task_ids(studio, workspace)
    for task_id in old_ids:
        studio.call("DELETE", f"/api/tasks/{task_id}/")
    queue_last_source_first(workspace)
    boxvet.pull_reviewed(workspace)
    assert task_ids(studio, workspace) == old_ids

    restore_ledger(workspace, backup)
    boxvet.pull_reviewed(workspace)
    ledger = workspace.ledger
    sources, tasks = ledger.members.sources("gen"), ledger.tasks.queued("gen", ledger.projects.last("gen").row)
    known = {task.task_id: sources[task.key.image] for task in tasks}
    assert known == dict(zip(old_ids, ["0001.png", "0000.png"], strict=True))
