import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxvet.labeling.review.states import Answer, agree, resolve
from boxvet.terms import DECIDED, OPEN, Cause, State
from boxvet.workspace.ledger.tables.requests import Request

BOX = [0, 0.1, 0.1, 0.5, 0.5, 1]
ANSWERS = {
    "accept": (State.ACCEPTED, {"p0": BOX}),
    "nudge": (State.CORRECTED, {"p0": [0, 0.11, 0.1, 0.5, 0.5, 1]}),
    "move": (State.CORRECTED, {"p0": [0, 0.4, 0.4, 0.9, 0.9, 1]}),
    "relabel": (State.CORRECTED, {"p0": [1, *BOX[1:]]}),
    "clear": (State.EMPTY, {}),
    "reject": (State.REJECTED, {"p0": BOX}),
    "skip": (State.SKIPPED, None),
    "blank": (State.SUSPECT, None),
}


def play(history):
    """Each word is an answer to the latest task, "pull" or "requeue"; a pull ends the history.

    "first=move" edits the first answer, and "late=skip" answers the first task. Returns the outcome and the rounds.
    """
    requests, answers, event = [Request(0, Cause.PROPOSAL, 0)], [], 0
    for word in [*history, "pull"]:
        how, _, what = word.rpartition("=")
        if what in ANSWERS:
            event += 1
            if how == "first" and answers:
                answers[0] = Answer(0, 1, event, *ANSWERS[what])
            else:
                answers.append(Answer(0 if how else len(requests) - 1, event, event, *ANSWERS[what]))
            continue
        outcome = resolve(requests, answers, 0.7)
        if outcome.ask_again:
            requests.append(Request(len(requests), Cause(outcome.state), event))
        elif word == "requeue" and outcome.state not in OPEN:
            requests.append(Request(len(requests), Cause.SECOND_REVIEW, event))
    settled = resolve(requests, answers, 0.7)
    assert (settled.state, settled.ask_again) == (outcome.state, False)
    return settled, len(requests)


@pytest.mark.parametrize(
    ("history", "state", "rounds"),
    [
        ("", "pending", 1),
        ("skip skip", "skipped", 1),
        ("skip accept", "accepted", 1),
        ("accept accept", "accepted", 1),
        ("nudge accept", "corrected", 1),
        ("accept blank", "accepted", 1),
        ("reject reject", "rejected", 1),
        ("accept move", "conflict", 2),
        ("accept relabel", "conflict", 2),
        ("accept reject", "conflict", 2),
        ("clear reject", "conflict", 2),
        ("accept pull move pull pull", "conflict", 2),
        ("accept move pull clear", "empty", 2),
        ("accept move pull skip", "skipped", 2),
        ("accept move pull accept reject", "conflict", 3),
        ("accept move pull first=nudge", "conflict", 2),
        ("accept move pull first=move", "corrected", 2),
        ("accept move pull late=skip", "conflict", 2),
        ("accept move pull late=clear", "empty", 2),
        ("accept move pull clear pull first=nudge", "conflict", 3),
        ("accept requeue first=move", "pending", 2),
        ("blank pull first=accept", "accepted", 2),
        ("blank", "suspect", 2),
        ("blank pull accept", "accepted", 2),
        ("blank pull blank", "suspect", 3),
        ("blank pull skip", "skipped", 2),
        ("accept requeue", "pending", 2),
        ("accept requeue move", "corrected", 2),
        ("move requeue skip", "corrected", 2),
        ("move requeue blank pull skip", "corrected", 3),
        ("skip requeue", "pending", 2),
    ],
)
def test_histories(history, state, rounds):
    outcome, asked = play(history.split())
    assert (outcome.state, asked) == (state, rounds)


@given(st.lists(st.sampled_from([*ANSWERS, "first=move", "first=accept", "late=skip", "pull", "requeue"]), max_size=12))
def test_a_decision_always_rests_on_a_usable_answer_and_one_more_answer_settles_anything(history):
    outcome, _ = play(history)
    if outcome.state in DECIDED:
        assert outcome.answer.verdict == outcome.state
    if outcome.state in OPEN:
        assert play([*history, "pull", "move"])[0].state == "corrected"


def test_agreement_pairs_boxes_one_to_one_in_any_order():
    far = [0, 0.6, 0.6, 0.9, 0.9, 1]
    both = Answer(0, 1, 1, State.CORRECTED, {"a": BOX, "b": far})
    assert agree(both, Answer(0, 2, 2, State.CORRECTED, {"c": far, "d": BOX}), 0.7)
    assert not agree(both, Answer(0, 2, 2, State.CORRECTED, {"c": BOX, "d": BOX}), 0.7)
    # The first box fits both of the others, and must leave the second its only partner.
    left, middle, right = ([0, start, 0, start + 0.5, 1, 1] for start in (0, 0.07, 0.14))
    ours = Answer(0, 1, 1, State.CORRECTED, {"a": middle, "b": left})
    assert agree(ours, Answer(0, 2, 2, State.CORRECTED, {"c": left, "d": right}), 0.7)
    assert not agree(ours, Answer(0, 2, 2, State.CORRECTED, {"c": right, "d": right}), 0.7)
