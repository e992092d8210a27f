"""Patients against matched controls, after Schulz, Siegel and Ritter (2025).

Each function takes one row per person, of one model and cohort, with an ``is_control`` column.
"""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from scipy import stats
from statsmodels.regression.linear_model import OLS

from brainage_bidsapp.stats.accuracy import bootstrap_sums
from brainage_bidsapp.stats.design import require
from brainage_bidsapp.stats.linear import design_matrix, encode, usable

CALIPER_SD = 0.25
MIN_PAIRS = 5
_SEED = 42


def match_pairs(sample: pd.DataFrame, match_on: Sequence[str]) -> pd.DataFrame:
    """Greedy 1:1 matching on a linear propensity score, without replacement, within the caliper.

    Returns the index labels of each pair, as ``patient`` and ``control``.
    """
    sample, match_on = usable(sample.sort_values("person"), match_on)
    require(match_on, "nothing to match on varies")
    is_patient = ~sample["is_control"].to_numpy()
    require(min(is_patient.sum(), (~is_patient).sum()) >= MIN_PAIRS, _too_few("possible"))
    matrix, _ = design_matrix({name: encode(sample[name]) for name in match_on}, len(sample))
    # Rounded, so that equal covariates give equal scores on every machine.
    score = OLS(is_patient.astype(float), matrix).fit().fittedvalues.round(10)
    caliper = CALIPER_SD * score.std()
    order = np.random.default_rng(_SEED).permutation(len(sample))
    free = sorted((score[row], turn, row) for turn, row in enumerate(order) if not is_patient[row])
    pairs = []
    for patient in order[is_patient[order]]:
        above = bisect_left(free, (score[patient],))
        distances = [
            (abs(free[place][0] - score[patient]), place)
            for place in (above - 1, above)
            if 0 <= place < len(free)
        ]
        if distances and min(distances)[0] <= caliper:
            pairs.append((sample.index[patient], sample.index[free.pop(min(distances)[1])[2]]))
    return pd.DataFrame(pairs, columns=["patient", "control"])


def balance(sample: pd.DataFrame, pairs: pd.DataFrame, match_on: Sequence[str]) -> pd.DataFrame:
    """Standardised mean differences before and after matching, both by the SD before it."""
    sample, match_on = usable(sample, match_on)
    rows = []
    for name in match_on:
        numeric = is_numeric_dtype(sample[name])
        values = (sample[name].to_frame("") if numeric else pd.get_dummies(sample[name])) * 1.0
        patients, controls = values[~sample["is_control"]], values[sample["is_control"]]
        sd = np.sqrt((patients.var(ddof=0) + controls.var(ddof=0)) / 2)
        before = (patients.mean() - controls.mean()) / sd
        after = (values.loc[pairs["patient"]].mean() - values.loc[pairs["control"]].mean()) / sd
        rows += [
            {"variable": name, "level": level, "n": 2 * len(pairs), "n_before": len(sample)}
            | {"smd_before": before[level], "smd_after": after[level]}
            for level in values
        ]
    return pd.DataFrame(rows)


def age_corrected_gap(sample: pd.DataFrame, *, fit_on_everyone: bool = False) -> pd.Series:
    """The gap less a line on age that is fitted to the controls, each leaving themselves out.

    ``fit_on_everyone`` is the article's choice: one line through patients and controls alike.
    """
    fitted = (sample["is_control"] | fit_on_everyone).to_numpy()
    gaps, ages = sample["gap"].to_numpy(), sample["age"].to_numpy()
    require(len(set(ages[fitted])) > 2, "the controls have too few different ages")
    corrected = less_age_line(gaps, ages, fitted)
    if not fit_on_everyone:
        line = OLS(gaps[fitted], np.vander(ages[fitted], 2)).fit()
        corrected[fitted] = line.get_influence().resid_press
    return pd.Series(corrected, sample.index)


def less_age_line(gaps: np.ndarray, ages_years: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """The gaps less their line on age in the ``fitted`` rows. Columns may hold several models'."""
    matrix = np.vander(ages_years, 2)
    return gaps - matrix @ np.linalg.lstsq(matrix[fitted], gaps[fitted])[0]


def cohens_d(patients: np.ndarray, controls: np.ndarray, *, bootstrap: bool = False) -> np.ndarray:
    """Of each column of gaps, with variances divided by n; NaN where they have no scatter.

    With ``bootstrap``, row 0 is that of the pairs as they are, and the others of resampled pairs.
    """
    terms = np.stack([patients, controls, patients**2 + controls**2], axis=1)
    flat = terms.reshape(len(terms), -1)
    sums = bootstrap_sums(flat) if bootstrap else flat.sum(axis=0, keepdims=True)
    first, second, squares = np.moveaxis(sums.reshape(-1, *terms.shape[1:]) / len(terms), 1, 0)
    variance = (squares - first**2 - second**2) / 2
    d = (first - second) / np.sqrt(np.where(variance > 1e-12 * squares + 1e-20, variance, np.nan))
    return d if bootstrap else d[0]


def bootstrap_interval(draws: np.ndarray, pairs: int) -> dict[str, float]:
    """A t interval and test from the bootstrap SE. The first draw is the estimate."""
    se, t = np.nanstd(draws[1:], ddof=1), stats.t(pairs - 1)
    return {
        "se": se,
        "ci_low": draws[0] - t.ppf(0.975) * se,
        "ci_high": draws[0] + t.ppf(0.975) * se,
        "p": 2 * t.sf(abs(draws[0]) / se) if se else np.nan,
    }


def paired_cohens_d(patients: np.ndarray, controls: np.ndarray) -> dict[str, float]:
    """Cohen's d (variances divided by n), with a t interval from the bootstrap SE over pairs."""
    d = cohens_d(patients, controls, bootstrap=True)
    require(np.isfinite(d[0]), "the corrected gaps have no scatter")
    effect = {"difference": patients.mean() - controls.mean(), "cohens_d": d[0]}
    return effect | bootstrap_interval(d, len(patients))


def matched_effect(
    sample: pd.DataFrame, match_on: Sequence[str], *, fit_on_everyone: bool = False
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Cohen's d of the age-corrected gap between matched pairs, and their balance."""
    pairs = match_pairs(sample, match_on)
    require(len(pairs) >= MIN_PAIRS, _too_few("matched"))
    gap = age_corrected_gap(sample, fit_on_everyone=fit_on_everyone)
    effect = paired_cohens_d(gap[pairs["patient"]].to_numpy(), gap[pairs["control"]].to_numpy())
    unmatched = (~sample["is_control"]).sum() - len(pairs)
    counts = {"n": 2 * len(pairs), "pairs": len(pairs), "unmatched_patients": unmatched}
    matched_on = {"matched_on": ", ".join(usable(sample, match_on)[1])}
    return pd.DataFrame([counts | effect | matched_on]), balance(sample, pairs, match_on)


def rank_models(accuracy: pd.DataFrame, effects: pd.DataFrame) -> pd.DataFrame:
    """Ranks by MAE in the controls and by matched d, side by side; 1 is best."""
    table = effects[["cohort", "group", "model", "n", "cohens_d", "ci_low", "ci_high"]].merge(
        accuracy[["model", "cohort", "n", "mae"]].rename(columns={"n": "n_controls"})
    )
    rivals = table.groupby(["cohort", "group"])
    return table.assign(
        accuracy_rank=rivals["mae"].rank(method="min").astype(int),
        sensitivity_rank=rivals["cohens_d"].rank(method="min", ascending=False).astype(int),
    ).sort_values(["cohort", "group", "sensitivity_rank", "model"], ignore_index=True)


def _too_few(kind: str) -> str:
    return f"fewer than {MIN_PAIRS} {kind} pairs of a patient and a control"
