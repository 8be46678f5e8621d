"""What the designs expand into."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxvet.pipeline.studies.designs import Design
from boxvet.pipeline.studies.executors.local import runs_that_fit_gpu
from boxvet.workspace.config import Config, DesignSettings

RATIOS = Config().mix.ratios
POOLS = [f"generator-{number}" for number in range(6)]


def cells(name, real_count=1800, available=3000, inits=("scratch",), seeds=(0,), ratios=RATIOS):
    design = Design(name, real_count, ratios, inits, seeds, DesignSettings())
    return sorted((cell for one in ("real", *POOLS) for cell in design.cells(one, available)), key=design.priority)


def test_the_papers_grid_in_an_order_that_is_useful_early():
    grid = cells("ratios", inits=("scratch", "pretrained"))
    assert len(set(grid)) == 86
    assert [cell.generator for cell in grid[:8]] == ["real", "real", *POOLS]
    assert list(dict.fromkeys(cell.ratio for cell in grid))[:4] == [0, 1.5, 0.1, 0.75]
    assert [cell.seed for cell in cells("ratios", seeds=(5, 1))] == [5] * 43 + [1] * 43


@given(st.integers(2, 5000), st.integers(0, 30000))
def test_savings_keep_their_shares_and_fit_the_data(real_count, available):
    grid = cells("savings", real_count, available)
    for cell in grid:
        total = cell.n_real + cell.n_synthetic
        assert abs(cell.n_real - cell.real_share * total) <= 1 and cell.n_real <= real_count
        assert cell.n_synthetic <= available and (cell.n_synthetic == 0) == (cell.generator == "real")
    assert max(Counter((cell.generator, cell.real_share) for cell in grid).values()) <= 10
    assert (grid[0].generator, grid[0].n_real) == ("real", real_count) and len(set(grid)) == len(grid)


def test_savings_sizes_are_log_spaced_and_survive_a_dropped_image():
    assert sorted(cell.n_real for cell in cells("savings") if cell.generator == "real")[-3:] == [800, 1200, 1800]
    assert cells("savings", available=3000) == cells("savings", available=2990)


def test_pretraining_comes_before_fine_tuning():
    grid = [cell for cell in cells("strategies", ratios=(1,)) if cell.generator == POOLS[0]]
    assert [(cell.strategy, cell.n_real, cell.n_synthetic) for cell in grid] == [
        ("mixed", 1800, 1800),
        ("synthetic-only", 0, 1800),
        ("pretrain-finetune", 1800, 1800),
    ]
    assert grid[2].earlier() == grid[1]


@pytest.mark.parametrize(
    ("share", "cores", "gpus", "runs"), [(0.07, 64, 1, 10), (0.07, 16, 2, 2), (0.5, 64, 1, 1), (0.9, 2, 1, 1)]
)
def test_runs_on_a_gpu_are_bounded_by_its_memory_and_by_the_cores(share, cores, gpus, runs):
    assert runs_that_fit_gpu(share, cores, 128 * 10**9, gpus) == runs
    assert runs_that_fit_gpu(share, cores, 12 * 10**9, gpus) == 1
