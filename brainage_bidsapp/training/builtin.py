"""Fitting and honest evaluation of the built-in model."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from brainage_bidsapp.core.errors import UnusableScanError
from brainage_bidsapp.imaging.degradation import degrade
from brainage_bidsapp.imaging.measures import measure_zones
from brainage_bidsapp.imaging.template import load_template
from brainage_bidsapp.models.morphometry import Weights
from brainage_bidsapp.training.ridge import Sample, fit_best, folds

COPIES = 5


def measure_copies(head: np.ndarray, inside: np.ndarray, *, seed: int) -> list[dict[str, float]]:
    """The measures of degraded copies of one aligned scan."""
    template, random = load_template(), np.random.default_rng(seed)
    copies: list[dict[str, float]] = []
    for _ in range(10 * COPIES):
        with suppress(UnusableScanError):  # the product would refuse such a scan too
            copies.append(measure_zones(degrade(head, inside, template, random)))
        if len(copies) == COPIES:
            return copies
    raise UnusableScanError("Almost no degraded copy of the scan can be measured.")


def held_out_ages(sample: Sample, *, main: str) -> np.ndarray:
    """Ages, shaped (scans, copies), from models that never saw the person, even to choose settings.

    The ``main`` collection alone spans all ages, so it is cross-validated. Each other one is left
    out whole, and so stands for a new scanner.
    """
    ages = np.empty(sample.measures.shape[:2])
    is_main = sample.collections == main
    tests = [test[is_main[test]] for _, test in folds(sample)]
    tests += [np.flatnonzero(sample.collections == c) for c in set(sample.collections) - {main}]
    for test in tests:
        train = ~np.isin(sample.people, sample.people[test])
        ages[test] = fit_best(sample[train]).ages_years(sample.measures[test])
    return ages


def half_interval_years(errors: np.ndarray, collections: np.ndarray) -> float:
    """The size that 90% of held-out errors stay within, with each collection counting equally."""
    _, which, sizes = np.unique(collections, return_inverse=True, return_counts=True)
    return float(np.quantile(np.abs(errors), 0.9, weights=1 / sizes[which], method="inverted_cdf"))


def fit_with_interval(sample: Sample, held_out: np.ndarray) -> Weights:
    errors = held_out[:, 0] - sample.ages_years
    return replace(
        fit_best(sample), half_interval_years=half_interval_years(errors, sample.collections)
    )
