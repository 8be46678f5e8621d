import pytest

from boxvet.labeling.sync.task_rules import needs_task, should_withdraw
from boxvet.terms import OPEN, RequestKey, State
from boxvet.workspace.ledger.tables.tasks import RequestWithoutTask, UnansweredTask

REVIEW, CHECK = RequestKey("gen", "image"), RequestKey.of_check("gen", "image")
WAITING = UnansweredTask(
    1, REVIEW, State.PENDING, was_skipped=False, has_later_round=False, is_answered_check=False, is_duplicate=False
)


@pytest.mark.parametrize(
    ("differences", "is_withdrawn"),
    [
        *(({"state": state}, False) for state in OPEN),
        ({"state": None}, True),
        ({"state": State.ACCEPTED}, True),
        ({"state": State.CERTIFIED}, True),
        ({"state": State.SPARE}, True),
        ({"state": State.SKIPPED, "was_skipped": True}, False),
        ({"has_later_round": True, "was_skipped": True}, True),
        ({"is_duplicate": True}, True),
        ({"is_duplicate": True, "was_skipped": True}, False),
        ({"key": CHECK, "state": State.ACCEPTED}, False),
        ({"key": CHECK, "is_answered_check": True}, True),
    ],
)
def test_when_a_task_is_withdrawn(differences, is_withdrawn):
    assert should_withdraw(WAITING._replace(**differences), wants_checks=True) == is_withdrawn


@pytest.mark.parametrize("key", [REVIEW, CHECK])
@pytest.mark.parametrize("is_obsolete", [False, True])
@pytest.mark.parametrize("wants_checks", [False, True])
def test_a_task_is_sent_exactly_when_it_would_not_be_withdrawn(key, is_obsolete, wants_checks):
    """Otherwise each pull would send it and delete it again."""
    facts = {"has_later_round": is_obsolete and key == REVIEW, "is_answered_check": is_obsolete and key == CHECK}
    request = RequestWithoutTask(key, "image.png", version=0, place=0, **facts)
    assert needs_task(request, wants_checks) != should_withdraw(WAITING._replace(key=key, **facts), wants_checks)
