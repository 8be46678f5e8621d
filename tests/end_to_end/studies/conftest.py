import pytest
from helpers import scene_dataset
from small_studies import RECIPE

import boxvet


@pytest.fixture
def small(tmp_path):
    """24 real training images and a labelled pool."""
    made = boxvet.init(scene_dataset(tmp_path / "scenes", train=24, val=6, test=6), tmp_path / "workspace")
    (made.root / "boxvet.toml").write_text(RECIPE)
    boxvet.generate(made, "cut-and-paste", pool="gen", count=30)
    return boxvet.Workspace(made.root)
