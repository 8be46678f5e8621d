"""What the boxes that a pool shows today would cost to correct, on the images whose true boxes are known."""

from collections.abc import Sequence

from boxvet.boxes import Boxes
from boxvet.labeling.maths.trial import Comparison, Cost, compare, held_out_costs
from boxvet.labeling.proposals.fusing import Fuser, fit_fuser, judged_for
from boxvet.labeling.proposals.judging_set import Judged
from boxvet.labeling.proposals.lineup import current_lineup
from boxvet.terms import State
from boxvet.workspace import Workspace

_ENOUGH_FOR_AN_ESTIMATE = 50


def costs_in_use(workspace: Workspace, pool: str) -> list[Cost]:
    """On a few of the latest reviews and of the validation split."""
    judged = judged_for(workspace, pool, current_lineup(workspace, pool), _ENOUGH_FOR_AN_ESTIMATE)
    in_use = _candidates_in_use(workspace, pool, judged)
    return _costs(workspace, pool, [(each, in_use[each.image.id]) for each in judged if each.image.id in in_use])


def compare_with_lineup_in_use(workspace: Workspace, challenger: Fuser) -> Comparison:
    """With the boxes in use or, if that is the harder test, with their lineup fitted afresh.

    A challenger is fitted to the latest reviews, and must not get the credit for what those alone would have brought.
    """
    pool, lineup = challenger.pool, current_lineup(workspace, challenger.pool)
    rivals = [_candidates_in_use(workspace, pool, [each for each, _ in challenger.held_out])]
    if challenger.lineup != lineup:
        rivals.append({fused.image: fused.candidates for _, fused in fit_fuser(workspace, pool, lineup).held_out})
    # Only on the images that no side has learnt from.
    shared = [(each, fused) for each, fused in challenger.held_out if fused.image in rivals[0]]
    after = _costs(workspace, pool, [(each, fused.candidates) for each, fused in shared])
    comparisons = []
    for rival in rivals:
        # A fresh fit may have left the validation split out. The boxes in use stand for it there.
        candidates = rivals[0] | rival
        before = _costs(workspace, pool, [(each, candidates[fused.image]) for each, fused in shared])
        comparisons.append(compare(before, after))
    return min(comparisons, key=lambda comparison: comparison.gain)


def _candidates_in_use(workspace: Workspace, pool: str, judged: Sequence[Judged]) -> dict[str, Boxes]:
    """What the proposers of the waiting images gave for these. The latest counts."""
    ids = [each.image.id for each in judged]
    candidates: dict[str, Boxes] = {}
    for proposer in sorted(filter(None, workspace.ledger.proposals.proposers_of_untouched(pool, [State.PENDING]))):
        candidates |= workspace.ledger.proposers.candidates(proposer, ids)
    return candidates


def _costs(workspace: Workspace, pool: str, judged: Sequence[tuple[Judged, Boxes]]) -> list[Cost]:
    examples = [each.example(candidates) for each, candidates in judged]
    return held_out_costs(examples, len(workspace.classes), workspace.policy(pool).wrong_iou)
