from fault_run import HARMS, WEIGHTS, FaultRun


def test_one_fault_of_each_kind(taught, workspace, embed):
    embed(workspace)
    # Background imports are mostly waiting, and have quicker tests of their own.
    faults = [fault for fault in WEIGHTS if not fault.startswith("background import")]
    outcome = FaultRun(taught, workspace, seed=1).run(faults)
    assert outcome["faults"] == len(faults)
    assert {harm: outcome[harm] for harm in HARMS} == dict.fromkeys(HARMS, 0)
    assert outcome["acknowledged answers"] >= outcome["images in the manifest"] == outcome["images drawn"]
