import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brainage_bidsapp.stats.design import Design
from brainage_bidsapp.stats.study import run_study
from tests.stats.simulation import simulate
from tests.stats.trials import ANALYSES, trials


def test_false_positives_are_near_five_percent_despite_confounding_and_repeats():
    names = [name for name in ANALYSES if name != "contrast, paper"]
    rates = [(table["p"] < 0.05).mean() for table in trials(names, range(150)).values()]
    # Over 150 runs, a true 5% stays within these bounds 99 times in 100.
    assert all(0.01 < rate < 0.105 for rate in rates), rates
    assert np.mean(rates) == pytest.approx(0.05, abs=0.02)


def test_planted_effects_are_recovered():
    scans = simulate(4000, 0, effect=3, faster=0.5, schooling=-0.3)
    tables = run_study(scans, Design(factors=("education", "sex"))).tables
    planted = {"contrasts": 3, "factor_slopes": -0.3, "change_contrasts": 0.5}
    for name, truth in planted.items():
        row = tables[name].iloc[0]
        assert row["ci_low"] < truth < row["ci_high"]
        assert row["ci_high"] - row["ci_low"] < 0.5 * abs(truth)
    assert abs(tables["factor_contrasts"]["difference"][0]) == pytest.approx(1.5, abs=0.4)
    assert tables["effect_sizes"]["cohens_d"][0] == pytest.approx(3 / 4.6, abs=0.1)
    assert tables["contrasts"]["n"][0] == 4000
    assert tables["accuracy"]["n"][0] == scans["participant_id"][scans["is_control"]].nunique()


def test_results_depend_neither_on_row_order_nor_on_other_models():
    cohorts = [simulate(80, seed, models=2).assign(cohort=f"c{seed}") for seed in (0, 1)]
    scans, design = pd.concat(cohorts), Design(factors=("ethnicity",))
    tables = run_study(scans, design).tables
    shuffled = run_study(scans.sample(frac=1, random_state=0), design).tables
    assert len(tables) > 20
    for name, table in tables.items():
        pd.testing.assert_frame_equal(shuffled[name], table, check_exact=True)
    alone = run_study(scans[scans["model"] == "model0"], design).tables
    for name in ("accuracy", "contrasts", "effect_sizes", "calibration", "change"):
        pd.testing.assert_frame_equal(alone[name], tables[name].query("model == 'model0'"))


def test_overlapping_conditions_are_each_compared_with_those_who_have_none():
    scans = simulate(400, 3, effect=5, followed=0)
    scans = scans.assign(a=1.0 - scans["is_control"], b=1.0 * (scans["education"] > 16))
    healthy = scans["a"] + scans["b"] == 0
    scans = scans.assign(is_control=healthy, group=np.where(healthy, "control", None))
    contrasts = run_study(scans, Design(conditions=("a", "b"))).tables["contrasts"]
    assert contrasts["n_group"].tolist() == [scans["a"].sum(), scans["b"].sum()]
    assert set(contrasts["n_reference"]) == {healthy.sum()}
    assert contrasts["difference"][0] == pytest.approx(5, abs=3 * contrasts["se"][0])


def test_a_group_column_is_not_assumed_to_hold_controls():
    with pytest.raises(ValueError, match="is_control"):
        run_study(simulate(10, 0).drop(columns="is_control"))


@pytest.mark.filterwarnings("error")
@given(
    people=st.integers(1, 60),
    constant=st.sets(st.sampled_from(["age", "predicted_age", "sex", "site", "cnr"]), max_size=2),
    absent=st.sets(st.sampled_from(["age", "predicted_age", "sex", "site", "education"])),
    share=st.sampled_from([0.2, 0.9, 1]),
    option=st.sampled_from(["all_scans", "robust_errors", "paper_statistics", None]),
)
def test_an_analysis_gives_a_result_or_a_reason(people, constant, absent, share, option):
    scans = simulate(people, people, followed=0.6)
    for name in constant:
        scans[name] = scans[name].iloc[0]
    for name in sorted(absent):
        scans[name] = scans[name].mask(np.random.default_rng(len(name)).random(len(scans)) < share)
    design = Design(factors=("sex", "education"), **({option: True} if option else {}))
    tables = run_study(scans, design).tables
    assert {"accuracy", "contrasts"} <= {
        *tables,
        *tables["skipped"]["analysis"].replace("ancova", "contrasts"),
    }
    assert all(table["n"].notna().all() for table in tables.values())
