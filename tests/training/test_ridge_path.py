import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from brainage_bidsapp.training.ridge_path import leave_one_out_errors, ridge_path

PENALTIES = [1e-5, 0.1, 30.0, 1e5]


def centred(rows, columns, seed):
    random = np.random.default_rng(seed)
    features = random.normal(size=(rows, columns))
    features[:, -1] = features[:, 0]  # real tables hold sums and copies of their other columns
    targets = features[:, 0] + random.normal(size=rows)
    return features - features.mean(axis=0), targets - targets.mean()


@given(st.integers(3, 60), st.integers(1, 60), st.integers(0, 99))
@example(20, 20, 0)
def test_the_coefficients_are_scikit_learns(rows, columns, seed):
    features, targets = centred(rows, columns, seed)
    expected = [Ridge(alpha, solver="svd").fit(features, targets).coef_ for alpha in PENALTIES]
    np.testing.assert_allclose(ridge_path(features, targets, PENALTIES), expected, atol=1e-6)


@given(st.integers(4, 16), st.integers(1, 24), st.integers(0, 99))
@example(9, 8, 0)
def test_leaving_one_out_equals_refitting(rows, columns, seed):
    features, targets = centred(rows, columns, seed)
    errors = leave_one_out_errors(features, targets, PENALTIES)
    others = np.arange(rows) != seed % rows
    for alpha, error in zip(PENALTIES, errors[:, ~others], strict=True):
        ridge = Ridge(alpha, solver="svd").fit(features[others], targets[others])
        expected = ridge.predict(features[~others]) - targets[~others]
        np.testing.assert_allclose(error, expected, rtol=1e-4, atol=1e-6)
