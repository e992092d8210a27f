"""Each analysis against an answer that was reached another way."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.multicomp import pairwise_tukeyhsd
from statsmodels.stats.multitest import multipletests

from brainage_bidsapp.stats import accuracy, bias, calibration, matching, quality, repeats
from brainage_bidsapp.stats.ancova import adjusted_slope, ancova
from brainage_bidsapp.stats.cautions import identical_predictions
from brainage_bidsapp.stats.design import UnsupportedError
from brainage_bidsapp.stats.linear import holm
from brainage_bidsapp.stats.samples import complete, controls_of, first_scans, order_visits
from tests.stats.simulation import simulate
from tests.stats.trials import COVARIATES


@pytest.fixture(scope="module")
def scans():
    return order_visits(complete(simulate(300, 1, effect=3, faster=0.5)))


@pytest.fixture(scope="module")
def first(scans):
    return first_scans(scans)


def test_holm_is_statsmodels():
    p = [0.04, 0.001, 0.6, 0.04, 0.011, 0.01, 0.9]
    adjusted = holm(pd.Series([*p, np.nan]))
    assert adjusted[:-1].tolist() == pytest.approx(multipletests(p, method="holm")[1])
    assert np.isnan(adjusted.iloc[-1])


@given(st.lists(st.floats(-20, 20), min_size=2, max_size=12))
def test_accuracy_follows_its_definitions(gaps):
    ages = 30.0 + np.arange(len(gaps))
    rows = pd.DataFrame({"participant_id": ages, "age": ages, "predicted_age": ages + gaps})
    row = accuracy.accuracy(complete(rows))[0].iloc[0]
    expected = [np.abs(gaps).mean(), np.mean(gaps), np.std(gaps), np.abs(gaps).std()]
    assert row[["mae", "me", "std", "astd"]].tolist() == pytest.approx(expected, abs=1e-6)


def test_the_bootstrap_resamples_people_not_scans(first):
    once = accuracy.accuracy(first)[0].iloc[0]
    thrice = accuracy.accuracy(pd.concat([first] * 3, ignore_index=True))[0].iloc[0]
    width = 2 * 1.96 * first["gap"].std() / np.sqrt(len(first))
    for row in (once, thrice):
        assert row["me_ci_high"] - row["me_ci_low"] == pytest.approx(width, rel=0.08)


def test_models_are_compared_on_their_common_people(first):
    first = first.assign(gap=first["gap"].abs())
    other = first.iloc[:100].assign(model="other", gap=first["gap"] + 2 + (first["age"] % 1) / 100)
    row = accuracy.compare_models(pd.concat([first, other], ignore_index=True)).iloc[0]
    assert row[["n", "mae_difference", "r_gap"]].tolist() == pytest.approx([100, -2, 1], abs=0.01)


def test_ancova_is_type_two_and_its_contrasts_come_from_the_model(first):
    terms, contrasts = ancova(first, "ethnicity", COVARIATES)
    model = smf.ols("gap ~ ethnicity + age + sex + site", first).fit()
    expected = anova_lm(model, typ=2).loc[terms["term"]]
    assert terms["p"].tolist() == pytest.approx(expected["PR(>F)"].tolist())
    assert terms["f2"].tolist() == pytest.approx((expected["sum_sq"] / model.ssr).tolist())
    b, c = model.params[["ethnicity[T.b]", "ethnicity[T.c]"]]
    assert contrasts["difference"].tolist() == pytest.approx([b, c, c - b])
    assert contrasts["ci_low"][0] == pytest.approx(model.conf_int().loc["ethnicity[T.b]", 0])
    assert contrasts["p"].tolist() == pytest.approx(holm(contrasts["p_unadjusted"]).tolist())


def test_the_papers_contrasts_are_tukey_on_the_raw_gap(first):
    contrasts = ancova(first, "ethnicity", COVARIATES, raw_tukey=True)[1]
    expected = pairwise_tukeyhsd(first["gap"], first["ethnicity"])
    assert contrasts["difference"].tolist() == pytest.approx(expected.meandiffs)
    assert contrasts["p"].tolist() == pytest.approx(expected.pvalues, abs=1e-6)


def test_slopes_are_per_unit_with_robust_or_clustered_errors(scans):
    model = smf.ols("gap ~ education + age", scans)
    people = {"groups": pd.factorize(scans["person"])[0]}
    fits = {"robust": model.fit(cov_type="HC3")}
    fits["clustered"] = model.fit(cov_type="cluster", cov_kwds=people)
    for errors, fit in fits.items():
        row = adjusted_slope(scans, "education", ["age"], errors=errors).iloc[0]
        expected = [fit.params["education"], fit.bse["education"]]
        assert row[["slope", "se"]].tolist() == pytest.approx(expected)


def test_a_group_that_is_its_site_is_not_estimated(first):
    with pytest.raises(UnsupportedError, match="cannot be told apart"):
        ancova(first.assign(site=first["group"]), "group", COVARIATES)
    twice = ancova(first.assign(scanner=first["site"]), "group", [*COVARIATES, "scanner"])[1]
    assert twice["se"][0] == pytest.approx(ancova(first, "group", COVARIATES)[1]["se"][0])


def test_only_a_dominating_cohort_is_cut(first):
    for small, expected in ((50, 100), (120, 300)):
        cohorts = first.assign(cohort=np.where(np.arange(300) < small, "a", "b"))
        assert len(bias.cut_largest_cohort(cohorts)) == expected


def test_matching_balances_within_the_caliper_and_uses_a_control_once(first):
    pairs = matching.match_pairs(first, COVARIATES)
    score = smf.ols("I(1 - is_control) ~ age + sex + site", first).fit().fittedvalues
    distance = np.abs(score[pairs["patient"]].to_numpy() - score[pairs["control"]].to_numpy())
    assert 0.1 * score.std() < distance.max() <= 0.25 * score.std()
    assert pairs["control"].is_unique
    assert first["is_control"][pairs["control"]].all()
    assert not first["is_control"][pairs["patient"]].any()
    age = matching.balance(first, pairs, COVARIATES).iloc[0]
    assert age["smd_before"] > 0.5 > 0.15 > abs(age["smd_after"])


def test_the_age_correction_rests_on_other_controls_only(first):
    corrected = matching.age_corrected_gap(first)
    for row in (controls_of(first).index[0], first.index[~first["is_control"]][0]):
        others = controls_of(first.drop(row))
        line = np.polyval(np.polyfit(others["age"], others["gap"], 1), first["age"][row])
        assert corrected[row] == pytest.approx(first["gap"][row] - line)


def test_cohens_d_divides_variances_by_n():
    effect = matching.paired_cohens_d(np.array([1, 3.0] * 5), np.array([-2, -2, 2, 2, 0.0] * 2))
    assert effect["cohens_d"] == pytest.approx(2 / np.sqrt((1 + 3.2) / 2))


def test_nobody_calibrates_themselves_and_patients_calibrate_nobody(scans):
    person = controls_of(scans).query("visit == 1")["person"].iloc[0]
    before = calibration.calibrate(scans)
    own, patients = scans["person"] == person, ~scans["is_control"]
    for moved in (own, patients):
        after = calibration.calibrate(scans.assign(gap=scans["gap"] + 25 * moved))
        shift = after["corrected_gap"] - before["corrected_gap"]
        assert shift[moved].tolist() == pytest.approx([25] * moved.sum())
    assert shift[~patients].abs().max() < 1e-9


def test_calibration_follows_each_sites_offset_and_spread():
    scans = complete(simulate(3000, 2, effect=4, followed=0))
    north = scans["site"] == "north"
    scans["gap"] += north * np.random.default_rng(0).normal(10, 8, len(scans))
    scans.loc[:5, "site"] = "tiny"
    scans = scans.join(calibration.calibrate(scans))
    assert scans["z_score"][:6].isna().all()
    assert "fewer than 10 controls" in scans["calibration_note"][0]
    for site in ("north", "south"):
        check = calibration.calibration_check(scans[scans["site"] == site]).set_index("group")
        assert check.loc["CN", ["coverage", "sd_z"]].tolist() == pytest.approx([0.9, 1], abs=0.03)
        assert check.loc["AD", "mean_corrected_gap"] == pytest.approx(4, abs=1)
    with pytest.raises(UnsupportedError, match="too few controls"):
        calibration.calibrate(controls_of(scans).iloc[:19])


@pytest.mark.parametrize(
    ("times", "ages", "baseline", "expected"),
    [
        ([2, 1], [40, 41], "ses-a", 20),
        ([np.nan, 1], [41, 40], "ses-a", 20),
        ([np.nan, np.nan], [40, 40], "ses-b", 20),
        ([np.nan, np.nan], [40, 40], None, 15),
    ],
)
def test_visits_go_by_time_then_age_then_baseline_never_spelling(times, ages, baseline, expected):
    rows = pd.DataFrame({"session_id": ["ses-a", "ses-b"], "time_years": times, "age": ages})
    rows = complete(rows.assign(participant_id="sub-1", predicted_age=[10, 20]))
    assert first_scans(order_visits(rows, baseline))["predicted_age"].tolist() == [expected]


def test_icc_of_shrout_and_fleiss():
    """Their six targets and four judges (Psychological Bulletin 86:420) give ICC(1,1) = 0.17."""
    ratings = [9, 2, 5, 8, 6, 1, 3, 2, 8, 4, 6, 8, 7, 1, 2, 6, 10, 5, 6, 9, 6, 2, 4, 7]
    found = repeats.icc(pd.Series(ratings), pd.Series(np.repeat(range(6), 4)))
    assert list(found.values())[:3] == pytest.approx([0.17, -0.13, 0.72], abs=0.005)


def test_change_per_year_is_statsmodels_mixed_model(scans):
    visits = scans[scans.duplicated("person", keep=False)]
    people = visits.groupby("person")
    start = people["age"].transform("min")
    visits = visits.assign(
        t=visits["age"] - people["age"].transform("mean"), a=start - start.mean()
    )
    model = smf.mixedlm(
        "gap ~ sex + site + t * (a + C(group, Treatment('CN')))",
        visits,
        groups="person",
        re_formula="1",
        vc_formula={"slope": "0 + t"},
    ).fit(method="powell")
    changes, contrasts = repeats.change_per_year(scans, COVARIATES)
    term = "t:C(group, Treatment('CN'))[T.AD]"
    assert changes["gap_change_per_year"][0] == pytest.approx(model.params["t"], abs=1e-3)
    assert contrasts["difference"][0] == pytest.approx(model.params[term], abs=1e-3)
    assert contrasts["se"][0] == pytest.approx(model.bse[term], rel=0.02)


def test_only_the_bad_side_is_a_quality_outlier(first):
    scans = first.reset_index(drop=True).assign(efc=0.5)
    scans.loc[[0, 1], "cnr"] = 0.5, 6
    assert quality.quality_outliers(scans)["participant_id"].tolist() == ["sub-00000"]


def test_identical_predictions_are_flagged_unless_rounding_explains_them(first):
    scans = first.reset_index(drop=True)
    scans.loc[1, "predicted_age"] = scans.loc[0, "predicted_age"]
    assert np.flatnonzero(identical_predictions(scans)).tolist() == [0, 1]
    assert not identical_predictions(scans.round(1)).any()
