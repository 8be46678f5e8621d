from fault_run import WEIGHTS, FaultRun


def test_one_fault_of_each_kind(taught, workspace, embed):
    embed(workspace)
    outcome = FaultRun(taught, workspace, seed=1).run(WEIGHTS)
    assert (outcome["faults"], outcome["acknowledged answers lost"], outcome["tasks doubled"]) == (len(WEIGHTS), 0, 0)
    assert outcome["acknowledged answers"] >= outcome["images in the manifest"] == outcome["images drawn"]
