import numpy as np
import pytest

from brainage_bidsapp.core.errors import UnusableScanError
from brainage_bidsapp.models.morphometry import WEIGHTS, Weights, predict_from_measures
from brainage_bidsapp.training import builtin
from brainage_bidsapp.training.ridge import Sample, fit


def sample(people=90, seed=0):
    """Both measures follow age; the second does so better, but moves with the scanner."""
    random = np.random.default_rng(seed)
    ages = random.uniform(20, 80, people)
    measures = ages[:, None, None] + random.normal(0, [3, 1], (people, 1, 2)) + np.zeros((4, 1))
    measures[:, 1:, 1] += random.normal(0, 10, (people, 3))
    return Sample(
        names=np.array(["steady", "moving"]),
        measures=measures,
        ages_years=ages,
        people=np.arange(people),
        collections=np.where(np.arange(people) < 70, "main", "other"),
    )


def test_a_measure_that_moves_between_copies_loses_its_weight():
    (model,) = fit(sample(), steadiness=10, penalties=[0.01])
    np.testing.assert_allclose(model.coefficients / model.spreads, [1, 0], atol=0.06)


def test_held_out_ages_never_saw_their_own_truth():
    true, false = sample(), sample()
    false.ages_years[0] += 500
    false.ages_years[70:] += 500
    first, second = (builtin.held_out_ages(s, main="main") for s in (true, false))
    assert np.abs(first[:, 0] - true.ages_years).mean() < 3.5
    false.ages_years[0] -= 500
    np.testing.assert_array_equal(builtin.held_out_ages(false, main="main")[70:], first[70:])
    false.ages_years[70:] -= 500
    false.ages_years[0] += 500
    np.testing.assert_allclose(builtin.held_out_ages(false, main="main")[0], first[0])
    assert not np.allclose(first, second)


def test_a_small_collection_counts_as_much_as_a_large_one():
    errors, collections = np.array([1.0] * 98 + [-9, 9]), np.array(["a"] * 98 + ["b"] * 2)
    assert builtin.half_interval_years(errors, collections) == 9


def test_the_shipped_model_names_a_measure_that_is_far_off_or_missing():
    weights = Weights.load(WEIGHTS)
    typical = dict(zip(weights.names, weights.means, strict=True))
    prediction = predict_from_measures(typical, weights)
    assert prediction.warnings == ()
    assert 35 < prediction.interval_years[0] + 10 < prediction.age_years + 10 < 65
    name = weights.names[5]
    far = predict_from_measures(typical | {name: typical[name] + 20 * weights.spreads[5]}, weights)
    assert f"{name} is +20" in far.warnings[0]
    with pytest.raises(UnusableScanError, match=name):
        predict_from_measures(typical | {name: np.nan}, weights)
