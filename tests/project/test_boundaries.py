"""The lint rule of `scripts/check_boundaries.py` notices what it is meant to."""

import runpy

import pytest
from helpers import ROOT

breaches = runpy.run_path(ROOT / "scripts" / "check_boundaries.py")["breaches"]


@pytest.mark.parametrize(
    ("source", "home"),
    [
        ('query = f"SELECT image FROM members WHERE {condition}"', "boxvet/workspace/ledger"),
        ("workspace.ledger.connection.commit()", "boxvet/workspace/ledger"),
        ('path = f"/api/tasks/{task}/"', "boxvet/labeling/studio"),
        ('seconds = annotation["lead_time"]', "boxvet/labeling/studio"),
        ("from boxvet.labeling.studio.client import Json", "boxvet/labeling/studio"),
    ],
)
def test_each_subject_stays_at_home(source, home):
    found = list(breaches("boxvet/labeling/cycle.py", source))
    assert found and all(breach.endswith(home) for breach in found)
    assert not list(breaches(f"{home}/module.py", source))
