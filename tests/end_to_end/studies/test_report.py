"""`boxvet report`: its files, its page in Chromium, and results tables as people save them."""

import numpy as np
import pandas as pd
import pytest
from analysis_cases import EFFECTS, LAWS
from browser import open_offline
from helpers import ROOT, cli, read_csv
from known_pools import known_pool, review
from tables import grid, power_laws, with_control

import boxvet
from boxvet.analysis import analyse, read_results

HOSTILE = ["<img src=x onerror=alert(1)>", "=1+1", r"$\frac{$", "_hidden", "日本", "a/../b"]


def test_the_files_of_a_table_whose_names_stay_text(tmp_path):
    random = np.random.default_rng(0)
    runs = pd.concat(
        [
            with_control(random, grid(random, EFFECTS, dataset="</title><script>alert(1)</script>")),
            power_laws(random, LAWS, 0.01),
        ]
    )
    runs.replace({f"g{index}": name for index, name in enumerate(HOSTILE)}).to_csv(tmp_path / "runs.csv", index=False)
    (out := tmp_path / "out").mkdir()
    (out / "mine.csv").write_text("kept")
    assert "Synthetic data helps." in cli("report", "--results", tmp_path / "runs.csv", "--out", out).stdout
    for name, columns in {
        "correlations": "dataset,init,metric,view,method,r,p,q",
        "screening": "dataset,init,metric,tau,top1,regret",
        "savings": "dataset,init,generator,target,real_share,total_needed,real_needed,saved",
    }.items():
        assert (out / f"{name}.csv").read_text().startswith(columns)
    assert "'=1+1" in {row["generator"] for row in read_csv(out / "gains.csv")}
    stems = {"curves-1", "correlations-1", "residuals", "screening", "savings"}
    assert {path.name for path in (out / "figures").iterdir()} == {
        f"{s}.{kind}" for s in stems for kind in ("png", "pdf")
    }
    text, pictures = open_offline(out / "report.html")
    assert all(name in text for name in (*HOSTILE, "<script>alert(1)")) and pictures == 5 and "nan" not in text.split()

    runs[runs["design"] == "ratios"].to_csv(tmp_path / "runs.csv", index=False)
    boxvet.report(results=tmp_path / "runs.csv", out=out)
    assert not list(out.rglob("savings.*")) and (out / "mine.csv").exists()


def test_workspaces_side_by_side_and_before_any_run(workspace, tmp_path):
    review(workspace, known_pool(workspace, tmp_path, 300, max_error=0.05))
    assert "there are none" in cli("-w", workspace.root, "report").stdout
    text, pictures = open_offline(workspace.root / "report/report.html")
    assert "at most 5% of that pool" in text and "A simulated annotator reviewed gen" in text and pictures == 6

    boxvet.train(workspace, ratios=[1], inits=["scratch"], epochs=1, imgsz=64, control=False)
    made = boxvet.report(workspace, workspace, out=tmp_path / "both")
    assert [verdict.gain for verdict in made.findings.verdicts] == ["too few runs to tell"] * 2
    assert made.findings.tables["gains"]["image_low"].notna().all() and len(made.findings.tables["gain-per-hour"]) == 2
    assert "epochs 1" in open_offline(made.page)[0]
    from_file = analyse(read_results(workspace.root / "results.csv"))
    assert from_file.verdicts[0].sentences == made.findings.verdicts[0].sentences


@pytest.fixture
def table():
    return grid(np.random.default_rng(0), EFFECTS[:2], ratios=(0.25, 1), seeds=1).round(4)


@pytest.mark.parametrize(
    "options",
    [
        {"sep": ";", "decimal": ","},
        {"sep": "\t", "lineterminator": "\r\n", "encoding": "utf-8-sig"},
        {"index": True, "na_rep": "N/A", "quoting": 1},
    ],
)
def test_tables_as_spreadsheets_save_them(table, options, tmp_path):
    table.rename(columns={"map": " mAP", "val_map": "Val mAP"}).to_csv(tmp_path / "t.csv", **{"index": False} | options)
    pd.testing.assert_frame_equal(read_results(tmp_path / "t.csv").reset_index(drop=True), table, check_dtype=False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "cannot be read"),
        (b"generator,ratio,map\n", "No run is left"),
        (b"generator,ratio,map\nreal,0,0.4\ndit,1", "line 3 has fewer values"),
        (b"generator,ratio,map\nreal,0,0.4\ndit,1,0,5\n", "line 3"),
        (b"generator,ratio,map\nreal,0,0.4\ndit,1,good\n", "line 3: map is 'good'"),
        (b'generator,n_real,map\nreal,"1,800",0.4\n', "n_real is '1,800'"),
        (b"generator;n_real;map\n  \nreal;1.000;0.4\n", "line 3: n_real is '1.000'"),
        (b"generator,map,mAP\nreal,0.4,0.5\n", "Two columns"),
        (b"name,score\nreal,0.4\n", "no column is named generator"),
        ("generator,map\nStraße,0.4\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_tables_that_are_refused(content, message, tmp_path):
    (tmp_path / "t.csv").write_bytes(content)
    assert message in cli("report", "--results", tmp_path / "t.csv", "--out", tmp_path / "out", status=1).output
    assert not (tmp_path / "out").exists()


def test_the_table_is_never_overwritten(table, tmp_path):
    table.to_csv(tmp_path / "gains.csv")
    assert "overwrite" in cli("report", "--results", tmp_path / "gains.csv", "--out", tmp_path, status=1).output


def test_the_worked_examples_table_gives_the_verdict_that_its_page_reports():
    (verdict,) = analyse(read_results(ROOT / "examples/traffic-signs/results.csv")).verdicts
    said = " ".join(verdict.sentences)
    assert (verdict.gain, verdict.metrics) == ("no gain beyond noise", [])
    for part in ("cut-and-paste at ratio 2", "+0.2175", "account for +0.0508", "with 43 of", "used all 100", "-0.0256"):
        assert part in said
