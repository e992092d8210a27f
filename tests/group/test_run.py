import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from brainage_bidsapp.core.status import Status
from tests.commands import run
from tests.group_helpers import output_table, report, write, write_record, write_result
from tests.stats.simulation import simulate, write_cohort

NASTY, COLUMN = r"=<b>$\x$", "Q('a b') + ñ/é"


@pytest.fixture(scope="module")
def benchmark(real_data, tmp_path_factory):
    """The paper's open cohorts through the command, by default and as the paper did it."""
    data, outputs = real_data / "benchmark", {}
    for mode, options in (("default", ()), ("paper", ("--paper-statistics",))):
        outputs[mode] = tmp_path_factory.mktemp(mode)
        run(
            *("brainage-bidsapp", data / "RRIB", outputs[mode], "group", *options),
            *("--predictions", data / "predictions.tsv", "--quality", data / "iqm.tsv"),
            *("--cohort", "JUK", data / "JUK", data / "predictions.tsv"),
        )
    return outputs | {"expected": json.loads((data / "expected.json").read_text())}


def same(found, expected):
    assert dict(found) == pytest.approx({name: expected[name] for name in found.index}, abs=1e-6)


@pytest.mark.parametrize("mode", ["default", "paper"])
@pytest.mark.parametrize(
    ("name", "key", "columns"),
    [
        ("accuracy", "cohort", "n n_people mae me std astd r"),
        ("mean_error_by_decade", "decade", "n me"),
        ("bland_altman", "cohort", "n slope intercept p_slope mean lower upper"),
    ],
)
def test_published_tables_are_reproduced(benchmark, mode, name, key, columns):
    table = output_table(benchmark[mode], name).set_index(["model", key])[columns.split()]
    assert len(table) == sum(map(len, benchmark["expected"][name].values()))
    for (model, cell), row in table.iterrows():
        same(row, benchmark["expected"][name][model][cell])


def test_balanced_values_and_quality_are_reproduced(benchmark):
    expected = benchmark["expected"]
    balanced = output_table(benchmark["default"], "balanced").set_index("model")
    drawn = output_table(benchmark["paper"], "balanced_subsampled").set_index("model")
    quality = output_table(benchmark["paper"], "quality").set_index(["model", "cohort", "metric"])
    for model, values in expected["balanced"].items():
        same(balanced.loc[model, ["mae", "me", "std", "astd"]], values["equal_weight_exact"])
        assert drawn["mae"][model] == pytest.approx(balanced["mae"][model], abs=0.1)
        for cohort, metric in (("RRIB", "cnr"), ("JUK", "efc")):
            row = quality.loc[model, cohort, metric].rename({"slope": "adjusted_coef"})
            values = expected["quality_vs_absolute_error"][model][cohort][metric]
            same(row[["spearman_rho", "spearman_p", "adjusted_coef"]], values)


def test_equation_six_is_reproduced(benchmark):
    coefficients = output_table(benchmark["paper"], "age_regression").set_index("model")
    effects = output_table(benchmark["paper"], "age_regression_effects").set_index(
        ["model", "term"]
    )
    for model, expected in benchmark["expected"]["eq6"].items():
        rows = coefficients.loc[model].rename(columns={"coefficient": "coef"})
        for (_, row), term in zip(
            rows.iterrows(), ("intercept", "age", "JUK", "age:JUK"), strict=True
        ):
            same(row[["coef", "se", "p"]], expected["terms"][term])
            same(row[["n", "age_centre", "r2"]], expected)
        for terms, ending in (
            (["age", "cohort"], ""),
            (["age, additive", "cohort, additive"], "_additive"),
        ):
            f2 = effects["f2"][model][[*terms, "interaction"]]
            same(
                f2.set_axis([f"f2_age{ending}", f"f2_dataset{ending}", "f2_interaction"]), expected
            )
        joint = effects.loc[(model, "cohort"), ["f", "df", "p"]]
        same(joint.rename({"f": "F"}), expected["dataset_joint_test"])
    assert output_table(benchmark["default"], "age_regression")["age_centre"].nunique() == 1


def test_calibration_holds_on_real_cohorts(benchmark):
    scans = output_table(benchmark["default"], "predictions")
    assert scans["authors_corrected_age"].isna().all()
    for _, rows in scans.groupby(["model", "cohort"]):
        covered = (rows["corrected_gap_low"] < 0) & (rows["corrected_gap_high"] > 0)
        assert 0.83 <= covered.mean() <= 0.96
        assert abs(rows["age"].cov(rows["corrected_gap"]) / rows["age"].var()) < 0.02


def test_the_pitfalls_of_the_real_cohorts_are_pointed_out(benchmark):
    page = (benchmark["default"] / "group.html").read_text()
    for caution in ("enigma hardly follows age in RRIB", "treated as a control", "extrapolation"):
        assert caution in page.partition("<nav>")[0]
    assert "Paper statistics" not in page
    assert "Paper statistics" in (benchmark["paper"] / "group.html").read_text()


def test_spreadsheet_damage_is_excluded_and_named(real_data, tmp_path):
    data = real_data / "benchmark"
    page = report(data / "RRIB", tmp_path, "--predictions", data / "damaged/pyment_RRIB.csv")
    assert re.search("25726.*row 92", page.partition("<nav>")[0])
    accuracy = output_table(tmp_path, "accuracy").iloc[0]
    assert accuracy[["n", "mae"]].tolist() == pytest.approx([155, 3.80], abs=0.01)


def test_the_papers_tables_have_the_models_across(benchmark, browser_page):
    browser_page.goto((benchmark["paper"] / "group.html").as_uri() + "#accuracy")
    rows = browser_page.locator("#overview-mae tr")
    header, reported, juk = (row.split("\t") for row in rows.all_inner_texts()[:3])
    assert header[-4:] == ["brainagenext", "deepbrainnet", "enigma", "pyment"]
    assert reported == ["Reported by its authors", "2.8", "4.1", "6.7", "3.9"]
    assert juk == ["JUK", "2.5 (n = 136)", "8.4 (n = 136)", "12.7 (n = 135)", "3.0 (n = 136)"]
    browser_page.click("#overview-mae .swap")
    assert rows.nth(1).inner_text().startswith("brainagenext\t2.8\t2.5 (n = 136)\t3.5 (n = 158)")


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """A whole study through the command, whose labels hold markup, formulas and mathtext."""
    tmp_path = tmp_path_factory.mktemp("awkward")
    scans = simulate(120, 0, effect=6, models=2).replace({"AD": NASTY, "model1": "_<i>"})
    table = write_cohort(scans.rename(columns={"ethnicity": COLUMN}), bids := tmp_path / "in")
    before, out = sorted(bids.iterdir()), tmp_path / "out"
    design = ("--control-label", "CN", "--site-column", "site", "--factors", COLUMN, "education")
    done = run("brainage-bidsapp", bids, out, "group", "--predictions", table, *design)
    assert str(out / "group.html") in done.stdout
    assert sorted(bids.iterdir()) == before
    return bids, table, out


def test_the_first_screen_answers_the_question_and_the_contents_stay_in_view(awkward, browser_page):
    browser_page.goto((awkward[2] / "group.html").as_uri())
    assert browser_page.inner_text(".answer strong") == f"Brain age is older in {NASTY} than in CN."
    for part in ("#figure-contrast", "#overview-headline", "nav"):
        box = browser_page.locator(part).bounding_box()
        assert box["y"] + box["height"] <= 800
    assert browser_page.evaluate("document.body.scrollHeight") < 3 * 800
    assert not browser_page.is_visible("#figure-trajectories")
    browser_page.click("nav >> text=Repeated scans")
    assert browser_page.is_visible("#figure-trajectories")
    assert browser_page.evaluate("scrollY") > 0
    assert browser_page.locator("nav").bounding_box()["y"] == 0
    links = browser_page.eval_on_selector_all("a", "all => all.map(a => a.getAttribute('href'))")
    assert not [link for link in links if link[0] != "#" and not (awkward[2] / link).exists()]

    browser_page.click("#open-all")
    browser_page.click("#table-mean_error_by_decade summary")
    browser_page.click("#table-mean_error_by_decade th:has(:text-is('ME'))")
    cells = browser_page.locator("#table-mean_error_by_decade td:nth-child(4)").all_inner_texts()
    errors = output_table(awkward[2], "mean_error_by_decade")["me"].sort_values()
    assert [float(cell.replace("\N{MINUS SIGN}", "-")) for cell in cells] == errors.round(
        2
    ).tolist()


def test_a_whole_study_with_awkward_labels_and_then_a_smaller_one(awkward, tmp_path):
    bids, table, out = *awkward[:2], shutil.copytree(awkward[2], tmp_path / "out")
    page = (out / "group.html").read_text()
    assert not re.search(r"<[bi]>|(src|href)=\"https?:", page)
    assert page.count('src="data:image/png') == len(list(out.glob("group/figures/*.pdf"))) > 9
    contrasts = output_table(out, "contrasts")
    assert set(contrasts["group"]) == {f"'{NASTY}"}
    assert (contrasts["p"] < 0.001).all()
    assert set(output_table(out, "factors")["factor"]) == {COLUMN}
    for path in out.glob("group/*.tsv"):
        sidecar = json.loads(path.with_suffix(".json").read_text())
        assert all(sidecar[name]["Description"] for name in output_table(out, path.stem))

    mine = [write(out / "group/mine.tsv", "x"), write(out / "group/figures/mine.png", "x")]
    report(bids, out, "--predictions", table)
    assert all(path.exists() for path in mine)
    for stale in ("contrasts.*", "factor*", "figures/factor*", "figures/groups.*"):
        assert not list((out / "group").glob(stale))


def test_our_own_results_of_one_person(tmp_path):
    bids, out = tmp_path / "in", tmp_path / "out"
    write(bids / "participants.tsv", "participant_id age", "sub-01 80")
    (bids / "dataset_description.json").write_text('{"Name": "Simulated brain ages"}')
    write_result(out, "sub-01", "brainagenext", Status.WARNING, predicted_age=70.0)
    write_record(out, "sub-01", "brainagenext", UnverifiedWeights=["member1.pth"])
    write(out / "sub-01.html", "page")
    page = report(bids, out)
    for text in ("Simulated data", "Unverified weights: brainagenext", 'href="./sub-01.html"'):
        assert text in page
    row = output_table(out, "predictions").iloc[0]
    assert row[["predicted_age", "gap"]].tolist() == [70, -10]
    assert row["authors_corrected_age"] == pytest.approx(70 + 0.062 * 80 - 2.96)
    assert pd.isna(row["z_score"])
    assert output_table(out, "accuracy")["mae"].tolist() == [10]


@pytest.mark.parametrize("fields", [{"predicted_age": 41.25}, {"status": Status.FAILED}])
def test_a_report_without_true_ages_or_without_predictions(tmp_path, fields):
    (bids := tmp_path / "in").mkdir()
    write_result(out := tmp_path / "out", "sub-01", reason="the reason", **fields)
    page = report(bids, out)
    assert "nothing could be analysed" in page
    assert "the reason" in page
    assert not (out / "group/accuracy.tsv").exists()
    assert "sub-01" in (out / "review.html").read_text()


def test_the_methods_run_from_preprocessing_through_exclusions_to_statistics(tmp_path):
    bids, out = tmp_path / "IXI-sample", tmp_path / "out"
    write(bids / "participants.tsv", "participant_id age", *(f"{n} {20 + 9 * n}" for n in range(7)))
    stored = "Scans were corrected with N4 (Tustison et al. 2010, doi:10.1109/TMI.2010.2046908)."
    for n in range(7):
        write_result(out, f"sub-{n}", "brainagenext", predicted_age=25.0 + 8 * n + n % 2)
        write_record(out, f"sub-{n}", "brainagenext", Methods=[stored], Citation="")
    exclude = write(tmp_path / "exclude.tsv", "participant_id reason", "sub-2 motion", "sub-3 n/a")
    page = report(bids, out, "--exclude", exclude)
    methods = (out / "group/CITATION.md").read_text()
    parts = ("N4 (Tustison", "excluded 2 further scans", "motion: 1", "mean absolute error")
    for text in (methods, page.partition('id="methods"')[2]):
        assert sorted(parts, key=text.index) == list(parts)
    assert "Sex was not known in IXI-sample" in methods
    assert "brainagenext was trained on IXI. If the cohort IXI-sample" in page


def test_ages_that_contradict_their_units_or_look_capped_are_pointed_out(tmp_path):
    people = write(tmp_path / "in/participants.tsv", "participant_id age", "1 89", "2 89+", "3 70")
    rows = ("1 enigma 80", "2 enigma 85", "3 enigma 72")
    table = write(tmp_path / "t.tsv", "participant_id model predicted_age", *rows)
    assert "where BIDS caps them" in report(people.parent, tmp_path / "out", "--predictions", table)
    people.with_suffix(".json").write_text('{"age": {"Units": "months"}}')
    page = report(people.parent, tmp_path / "out", "--predictions", table)
    for text in ("Check the units", "2 of 2 people are outside", "is not an exact age"):
        assert text in page


def test_a_person_column_reveals_repeats(tmp_path):
    rows = [
        f"{who}{run} {who} {age}"
        for who, age in zip("abc", (30, 50, 70), strict=True)
        for run in (1, 2)
    ]
    write(tmp_path / "in/participants.tsv", "participant_id who age", *rows)
    ages = [f"{row.split()[0]} {int(row.split()[2]) + n}" for n, row in enumerate(rows)]
    table = write(tmp_path / "t.tsv", "participant_id predicted_age", *ages)
    report(tmp_path / "in", tmp_path, "--predictions", table, "--columns", "person=who")
    assert output_table(tmp_path, "accuracy")["n"].tolist() == [3]
    assert output_table(tmp_path, "reliability")["icc"][0] > 0.99


@pytest.mark.parametrize(
    "option",
    ["--reference-cohort nowhere", "--baseline-session 9", "--age-centre nan", "--group-order MCI"],
)
def test_names_that_match_nothing_are_wrong_usage(tmp_path, option):
    table = write_cohort(simulate(5, 0), bids := tmp_path / "in")
    command = ("brainage-bidsapp", bids, tmp_path / "out", "group", "--predictions", table)
    assert option.split()[1] in run(*command, *option.split(), expect=64).stderr


def test_the_example_in_the_docs_runs(tmp_path, monkeypatch):
    docs = Path(__file__).parents[2] / "docs/statistics.md"
    simulate(100, 0, effect=8).drop(columns="is_control").to_csv(tmp_path / "ages.csv")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", docs.read_text(), re.DOTALL)[1], names := {})
    assert names["effect"]["cohens_d"][0] > 1


def test_the_report_names_files_without_the_folders_above_them(tmp_path, caplog):
    home = tmp_path / "Ann O'Neil & co"
    rows = ("1 30 03/04/2024", "2 50 04/04/2024", "3 70 05/04/2024")
    people = write(home / "study/participants.tsv", "participant_id age acq_time", *rows)
    table = write(home / "tables/t.tsv", "participant_id predicted_age", "1 33", "2 51", "3 66")
    page = report(people.parent, home / "out", "--predictions", table)
    assert " in study/participants.tsv, column" in page
    assert "Neil" not in page
    assert tmp_path.name not in page
    assert str(people) in caplog.text
