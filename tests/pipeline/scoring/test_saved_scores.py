"""scores.csv, nearest.csv and results.csv after a spreadsheet has saved them."""

import shutil

import pandas as pd
import pytest
from helpers import cli, noise_folder, small_dataset

import boxvet
from boxvet.labeling.pool.intake import take_in
from boxvet.pipeline.scoring.saved import read_scored

TABLES = ("scores.csv", "nearest.csv")
AS_EXCEL_SAVES = {
    "CSV UTF-8": {"encoding": "utf-8-sig", "lineterminator": "\r\n", "float_format": "%.15G"},
    "with a decimal comma": {"sep": ";", "decimal": ",", "encoding": "utf-8-sig", "lineterminator": "\r\n"},
}

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def scored_once(tmp_path_factory, tiny_dinov2):
    folder = tmp_path_factory.mktemp("scored")
    dataset = small_dataset(folder / "real", splits={"train": 20, "valid": 8, "test": 2})
    root = boxvet.init(dataset, folder / "workspace").root
    settings = (
        f'[mix]\nratios = [0.5]\n[score]\nencoders = ["dinov2"]\ndinov2 = "{tiny_dinov2}"\nsize = 8\ntrials = 2\n'
    )
    (root / "boxvet.toml").write_text(settings)
    with boxvet.Workspace(root) as workspace:
        for seed, pool in ((1000, "first"), (2000, "zwölf")):
            take_in(workspace, noise_folder(folder / pool, 10, seed), pool)
        boxvet.score(workspace)
    return root


@pytest.fixture
def scored(scored_once, tmp_path):
    return shutil.copytree(scored_once, tmp_path / "workspace")


@pytest.mark.parametrize("options", AS_EXCEL_SAVES.values(), ids=list(AS_EXCEL_SAVES))
def test_report_and_score_go_on_from_tables_that_excel_saved(options, scored):
    before = {name: read_scored(scored / name) for name in TABLES}
    for name in TABLES:
        pd.read_csv(scored / name).assign(remark="mine").to_csv(scored / name, index=False, **options)
    assert "leaves out" not in cli("-w", scored, "report").output
    page = (scored / "report/report.html").read_text()
    assert "<th>zwölf*</th>" in page and page.count("The farthest") == 2

    cli("-w", scored, "score", "--pool", "first")
    for name in TABLES:
        for after, row in zip(read_scored(scored / name), before[name], strict=True):
            assert after.pop("remark") == ("mine" if row["generator"] == "zwölf" else "")
            assert after == pytest.approx(row)


def test_a_table_that_cannot_be_read_is_named_and_kept(scored):
    content = (scored / "scores.csv").read_text().encode("cp1252")
    (scored / "scores.csv").write_bytes(content)
    assert "The page leaves out scores.csv" in cli("-w", scored, "report").output
    refusal = cli("-w", scored, "score", "--pool", "first", status=1).output
    assert "CSV UTF-8" in refusal and "score all pools" in refusal and (scored / "scores.csv").read_bytes() == content
    cli("-w", scored, "score")
    assert len(read_scored(scored / "scores.csv")) == 5


def test_nearest_images_that_were_sorted_or_taken_for_numbers(scored):
    nearest = pd.read_csv(scored / "nearest.csv")
    closest = nearest["relative_distance"].min()
    nearest.loc[nearest["relative_distance"].idxmax(), "image"] = "1.23E+31"
    nearest[::-1].to_csv(scored / "nearest.csv", index=False)
    cli("-w", scored, "report")
    assert f"The nearest, at {closest:.2f}" in (scored / "report/report.html").read_text()


@pytest.mark.parametrize("above", ["", "sep=;\n", "My study, second try\n\n"])
def test_a_results_table_with_a_title_empty_rows_and_empty_columns(above, tmp_path):
    (tmp_path / "t.csv").write_text(f"{above}Generator;ratio;map;;\nreal;0;0,4;;\n;;;;\ndit;1;4,5E-01\n")
    table = boxvet.analysis.read_results(tmp_path / "t.csv")
    assert table.to_dict("list") == {"generator": ["real", "dit"], "ratio": [0, 1], "map": [0.4, 0.45]}


def test_a_row_of_totals_is_no_run_and_no_pool(tmp_path):
    (tmp_path / "t.csv").write_text("dataset,generator,ratio,map\nsigns,real,0,0.6\nsigns,dit,1,0.7\nTotal,,1,1.3\n")
    assert list(boxvet.analysis.analyse(boxvet.analysis.read_results(tmp_path / "t.csv")).runs["map"]) == [0.6, 0.7]
    (tmp_path / "scores.csv").write_text(
        "Generator,Ratio,Sample,Encoders,Fd Dinov2\ndit,,8,dinov2,3.5\nTotal,,8,,3.5\n"
    )
    (row,) = read_scored(tmp_path / "scores.csv")
    assert row == {"generator": "dit", "ratio": None, "sample": 8, "encoders": "dinov2", "fd_dinov2": 3.5}
