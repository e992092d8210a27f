from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from brainage_bidsapp.core.errors import UnusableScanError
from brainage_bidsapp.imaging import cells
from brainage_bidsapp.models.linear import Weights
from brainage_bidsapp.models.morphometry import FAR_SDS, WEIGHTS
from brainage_bidsapp.training import builtin
from brainage_bidsapp.training.ridge import Sample, Setting, fit, fit_best


def sample(people=90):
    """Both measures follow age; the second does so better, but moves with the scanner."""
    random = np.random.default_rng(0)
    ages = random.uniform(20, 80, people)
    measures = ages[:, None] + random.normal(0, [3, 1], (people, 2))
    originals = np.repeat(np.arange(people), 3)
    scanners = np.repeat(["a", "b", "c"], people // 3)
    return Sample(
        names=np.array(["steady", "moving"]),
        centres_mm=np.zeros((1, 3)),
        measures=measures,
        asymmetries=np.zeros_like(measures),
        ages_years=ages,
        people=np.arange(people),
        scanners=scanners,
        collections=scanners,
        sets_level=np.ones(people, bool),
        copies=measures[originals] + random.normal(0, [0, 10], (len(originals), 2)),
        originals=originals,
    )


def test_without_copies_the_fit_is_an_ordinary_ridge_regression():
    data = replace(sample(), copies=np.empty((0, 1)), originals=np.empty(0, int))
    data = replace(data, measures=data.measures[:, :1], asymmetries=data.asymmetries[:, :1])
    (model,) = fit(data, [Setting(penalty=30, consistency_weight=1)])
    plain = Ridge(alpha=30).fit(data.measures / model.sds, data.ages_years)
    assert model.ages_years(data.measures) == pytest.approx(
        plain.predict(data.measures / model.sds)
    )


def test_a_measure_that_moves_between_copies_loses_its_weight():
    loose, strict = fit(sample(), [Setting(0.01, 1e-6), Setting(0.01, 10)])
    assert (loose.coefficients / loose.sds)[1] > 0.8
    np.testing.assert_allclose(strict.coefficients / strict.sds, [1, 0], atol=0.06)


def test_a_measure_that_differs_by_chance_between_hemispheres_loses_its_weight():
    def slopes(asymmetries):
        (model,) = fit(replace(sample(), asymmetries=asymmetries), [Setting(0.01, 1e-6)])
        return model.coefficients / model.sds

    by_chance = np.random.default_rng(1).normal(0, [0, 20], (90, 2))
    np.testing.assert_allclose(slopes(by_chance), [1, 0], atol=0.06)
    # A difference that all of a scanner's people share, as from its coil, says nothing of chance.
    by_scanner = np.repeat([[0.0, 20], [0, -5], [0, 8]], 30, axis=0)
    np.testing.assert_allclose(slopes(by_scanner), slopes(np.zeros((90, 2))))


def test_a_collection_that_sets_no_level_moves_no_age():
    plain, shifted = (replace(sample(), sets_level=np.arange(90) < 60) for _ in range(2))
    shifted.measures[60:] += 30
    shifted.copies[180:] += 30
    shifted.ages_years[60:] -= 20
    first, second = (fit_best(each).ages_years(plain.measures) for each in (plain, shifted))
    np.testing.assert_allclose(first, second)


def test_a_person_leaves_with_all_their_scans_and_copies():
    twice = sample()
    twice.people[70] = 3
    rest = twice.without(np.array([3]))
    assert (len(rest.people), len(rest.asymmetries), len(rest.copies)) == (88, 88, 264)
    np.testing.assert_array_equal(rest.copies[:, 0], rest.measures[rest.originals, 0])
    assert [3 in fold for fold in twice.folds()] == [70 in fold for fold in twice.folds()]


def test_a_left_out_scanner_never_saw_its_own_ages():
    true, false = sample(), sample()
    false.ages_years[60:] += 500
    first, second = map(builtin.left_out_scanner_ages, (true, false))
    assert np.abs(first - true.ages_years).mean() < 3.5
    np.testing.assert_array_equal(first[60:], second[60:])
    assert not np.allclose(first[:60], second[:60])


def test_the_final_model_keeps_its_ages_around_a_new_reference():
    data = sample()
    model = builtin.fit_with_interval(data, builtin.left_out_scanner_ages(data))
    expected = fit_best(data).ages_years(data.measures)
    assert model.ages_years(data.measures) == pytest.approx(expected, abs=1e-3)
    assert model.means == pytest.approx(data.measures[:30].mean(axis=0))
    # The first measure's noise has an SD of 3, so 90% of errors lie within about 5 years.
    assert model.interval_years(50) == pytest.approx((45, 55), abs=1.5)


def test_the_shipped_model_names_a_measure_that_is_far_off_or_missing():
    weights = Weights.load(WEIGHTS)
    assert weights.names.tolist() == cells.row_names().tolist()
    prediction = weights.predict(weights.means, far_sds=FAR_SDS)
    assert prediction.warnings == ()
    assert 30 < prediction.interval_years[0] < prediction.age_years < 55
    insula = weights.names == "insula_tissue"
    far = weights.predict(weights.means + 20 * weights.sds * insula, far_sds=FAR_SDS)
    assert "insula_tissue is +20" in far.warnings[0]
    with pytest.raises(UnusableScanError, match="insula_tissue"):
        weights.predict(np.where(insula, np.nan, weights.means), far_sds=FAR_SDS)


@pytest.mark.parametrize("age_years", range(5, 110, 5))
def test_the_shipped_interval_holds_the_age_and_is_never_narrow(age_years):
    low, high = Weights.load(WEIGHTS).interval_years(age_years)
    assert low < age_years < high
    assert 8 < high - low < 26
