"""Ridge regression that is also asked to give a scan's degraded copies the scan's own age."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold

from brainage_bidsapp.models.morphometry import Weights

PENALTIES = (0.01, 0.03, 0.1, 0.3)  # per measure
STEADINESSES = (1.0, 3.0, 10.0)  # the cost of a change between copies, against that of an error
_STEADY_YEARS = 1.5  # the spread over copies that a chosen model may show


@dataclass(frozen=True, kw_only=True)
class Sample:
    names: np.ndarray  # of the measures
    measures: np.ndarray  # (scans, copies, measures); the first copy is the scan as it is
    ages_years: np.ndarray
    people: np.ndarray  # unique across collections
    collections: np.ndarray

    def __getitem__(self, scans: np.ndarray) -> "Sample":
        rows = ("measures", "ages_years", "people", "collections")
        return replace(self, **{name: getattr(self, name)[scans] for name in rows})


def fit(sample: Sample, *, steadiness: float, penalties: Sequence[float]) -> list[Weights]:
    """A model for each penalty. Measures are standardised over all scans and copies."""
    scans, copies, count = sample.measures.shape
    means, spreads = sample.measures.mean(axis=(0, 1)), sample.measures.std(axis=(0, 1))
    spreads = np.hypot(spreads, 0.005)  # a measure that barely varies is mostly noise
    standard = (sample.measures - means) / spreads
    typical = (standard[:, 0] + standard.mean(axis=1)) / 2
    changes = (standard - typical[:, None]).reshape(-1, count) * np.sqrt(steadiness / copies)
    centre, mean_age = typical.mean(axis=0), sample.ages_years.mean()
    targets = np.append(sample.ages_years - mean_age, np.zeros(scans * copies))
    ridge = Ridge(alpha=np.array(penalties) * count, fit_intercept=False, solver="cholesky")
    ridge.fit(np.vstack([typical - centre, changes]), np.tile(targets[:, None], len(penalties)))
    return [
        Weights(
            names=sample.names,
            means=means,
            spreads=spreads,
            coefficients=coefficients,
            intercept_years=float(mean_age - centre @ coefficients),
        )
        for coefficients in ridge.coef_.reshape(len(penalties), count)
    ]


def folds(sample: Sample) -> list[tuple[np.ndarray, np.ndarray]]:
    """Five fixed splits by person."""
    splitter = GroupKFold(5, shuffle=True, random_state=0)
    return list(splitter.split(sample.ages_years, groups=sample.people))


def fit_best(sample: Sample) -> Weights:
    """The most accurate in cross-validation of the settings that hold steady over the copies."""
    settings = list(itertools.product(STEADINESSES, PENALTIES))
    predicted = np.empty((len(settings), *sample.measures.shape[:2]))
    for train, test in folds(sample):
        models = (
            m for s in STEADINESSES for m in fit(sample[train], steadiness=s, penalties=PENALTIES)
        )
        predicted[:, test] = [model.ages_years(sample.measures[test]) for model in models]
    errors = np.abs(predicted - sample.ages_years[:, None]).mean(axis=(1, 2))
    excess = np.maximum(predicted.std(axis=2, ddof=1).mean(axis=1) - _STEADY_YEARS, 0)
    steadiness, penalty = settings[np.lexsort((errors, excess))[0]]
    return fit(sample, steadiness=steadiness, penalties=[penalty])[0]
