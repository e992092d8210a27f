"""The built-in model's ridge regression, made to carry over to other scanners.

Besides each scan's age, it learns that two differences mean no difference in age: that between a
scan and a degraded copy of it, and that between a brain's two hemispheres.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist
from sklearn.model_selection import GroupKFold

from brainage_bidsapp.models.linear import Weights

NOISE_SD = 0.005  # a measure that varies less than this carries only rounding and noise
_FOLDS = 5
_ASYMMETRY_WEIGHT = 2  # against that of an error in age; 1 to 4 give the same accuracy
_NEIGHBOURHOOD_MM = 12  # the SD of the Gaussian over which importances are averaged


class Setting(NamedTuple):
    """The choices that cross-validation makes."""

    penalty: float  # for measures whose variances add up to 1
    consistency_weight: float  # the cost of a copy's change in age, against that of an error


SETTINGS = tuple(itertools.starmap(Setting, itertools.product((0.05, 0.2), (0.1, 0.3, 1.0))))


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Scans with their ages, and degraded copies of them. Most arrays have an entry per scan."""

    names: np.ndarray  # of the measures
    centres_mm: np.ndarray  # (cells, 3); the measures run through the cells once per quantity
    measures: np.ndarray  # (scans, measures)
    asymmetries: np.ndarray  # half of each measure's difference between left and right
    ages_years: np.ndarray
    people: np.ndarray  # someone who is in two collections has the same label in both
    scanners: np.ndarray
    collections: np.ndarray
    sets_level: np.ndarray  # False where a collection teaches only by the differences within it
    copies: np.ndarray  # (copies, measures)
    originals: np.ndarray  # for each copy, the position of its scan

    def without(self, scans: np.ndarray) -> "Sample":
        """Return the sample without the people of these scans, in any collection or copy."""
        kept = ~np.isin(self.people, self.people[scans])
        per_scan = vars(self).keys() - {"names", "centres_mm", "copies", "originals"}
        return replace(
            self,
            **{name: getattr(self, name)[kept] for name in per_scan},
            copies=self.copies[kept[self.originals]],
            originals=(np.cumsum(kept) - 1)[self.originals[kept[self.originals]]],
        )

    @property
    def protocols(self) -> np.ndarray:
        """Return a label that scans share if both their collection and their scanner are alike."""
        return np.char.add(self.collections, self.scanners)

    def folds(self) -> list[np.ndarray]:
        """Return the positions of the scans in each of five fixed groups of people."""
        splitter = GroupKFold(_FOLDS, shuffle=True, random_state=0)
        return [test for _, test in splitter.split(self.people, groups=self.people)]


def fit(sample: Sample, settings: Sequence[Setting]) -> list[Weights]:
    """Return a model for each setting."""
    scans, level = len(sample.ages_years), sample.sets_level
    sds, importances = _sds_and_importances(sample)
    changes = sample.copies - sample.measures[sample.originals]
    # The cortex's folding differs between two hemispheres much as between two people. So the
    # asymmetries show which patterns are chance, as further people of known age would.
    rows = np.vstack([sample.measures, sample.asymmetries, changes])
    targets = np.pad(sample.ages_years.astype(float), (0, scans + len(changes)))
    groups = np.where(level, "", sample.collections)
    _centre(rows[:scans], groups)
    _centre(targets[:scans], groups)
    _centre(rows[scans : 2 * scans], sample.protocols)
    rows *= importances / sds
    # There are far more measures than rows, so the regression is solved in its dual form.
    products = (rows @ rows.T).astype(float)
    models = []
    for penalty, consistency_weight in settings:
        row_weights = np.repeat(
            [1, _ASYMMETRY_WEIGHT, consistency_weight], [scans, scans, len(changes)]
        )
        factors = linalg.cho_factor(products + np.diag(penalty / row_weights), overwrite_a=True)
        duals = linalg.cho_solve(factors, targets).astype(rows.dtype)
        models.append(
            Weights(
                names=sample.names,
                means=sample.measures[level].mean(axis=0),
                sds=sds,
                coefficients=duals @ rows * importances,
                intercept_years=float(sample.ages_years[level].mean()),
            )
        )
    return models


def fit_best(sample: Sample) -> Weights:
    """Return the model whose setting is the most accurate on unseen people and their copies.

    With far more measures than people, new people's ages come out too near the mean. So the
    model is stretched until its cross-validated ages vary as much as the true ones.
    """
    positions = np.concatenate([np.arange(len(sample.people)), sample.originals])
    measures = np.vstack([sample.measures, sample.copies])
    from_mean = np.empty((len(SETTINGS), len(positions)))
    for fold in sample.folds():
        models, tested = fit(sample.without(fold), SETTINGS), np.isin(positions, fold)
        # The models share their means and SDs, so one product gives the ages of them all.
        standardised = (measures[tested] - models[0].means) / models[0].sds
        from_mean[:, tested] = np.array([model.coefficients for model in models]) @ standardised.T
    counted = sample.sets_level[positions]
    real = counted & (np.arange(len(positions)) < len(sample.people))
    true = sample.ages_years[positions]
    stretches = true[real].std() / from_mean[:, real].std(axis=1)
    errors = true[real].mean() + stretches[:, None] * from_mean - true
    best = np.abs(errors[:, counted]).mean(axis=1).argmin()
    (model,) = fit(sample, [SETTINGS[best]])
    return replace(model, coefficients=model.coefficients * stretches[best])


def _sds_and_importances(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Return each measure's SD and importance. The importances' squares add up to 1.

    An importance is the squared correlation with age, averaged over nearby cells, since one cell's
    is partly chance. All are taken within scanners and collections, as the young and the old are
    not spread evenly over them.
    """
    measures, ages = sample.measures.copy(), sample.ages_years.astype(sample.measures.dtype)
    _centre(measures, sample.protocols)
    _centre(ages, sample.protocols)
    sds = np.sqrt(np.einsum("ij,ij->j", measures, measures) / len(ages) + NOISE_SD**2)
    squares = np.square(ages @ measures / sds).reshape(-1, len(sample.centres_mm))
    nearness = np.exp(-0.5 * (cdist(sample.centres_mm, sample.centres_mm) / _NEIGHBOURHOOD_MM) ** 2)
    importances = (squares @ nearness / nearness.sum(axis=0)).ravel()
    return sds, (importances / np.linalg.norm(importances)).astype(sds.dtype)


def _centre(values: np.ndarray, groups: np.ndarray) -> None:
    """Subtract each group's mean, in place."""
    for group in np.unique(groups):
        values[groups == group] -= values[groups == group].mean(axis=0)
