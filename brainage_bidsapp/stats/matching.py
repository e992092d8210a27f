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
    require(sample["age"][fitted].nunique() > 2, "the controls have too few different ages")
    matrix = np.column_stack([np.ones(len(sample)), sample["age"]])
    line = OLS(sample["gap"].to_numpy()[fitted], matrix[fitted]).fit()
    corrected = sample["gap"].to_numpy() - line.predict(matrix)
    if not fit_on_everyone:
        corrected[fitted] = line.get_influence().resid_press
    return pd.Series(corrected, sample.index)


def paired_cohens_d(patients: np.ndarray, controls: np.ndarray) -> dict[str, float]:
    """Cohen's d (variances divided by n), with a t interval from the bootstrap SE over pairs."""
    both = np.column_stack([patients, controls])
    moments = bootstrap_sums(np.hstack([both, both**2])) / len(both)
    difference = moments[:, 0] - moments[:, 1]
    variance = (moments[:, 2:] - moments[:, :2] ** 2).mean(axis=1)
    require(variance[0] > 1e-12 * (both**2).mean() + 1e-20, "the corrected gaps have no scatter")
    d = (difference / np.sqrt(variance.clip(min=1e-300)))[variance > 1e-9 * variance[0]]
    se, t = d[1:].std(ddof=1), stats.t(len(both) - 1)
    return {
        "difference": difference[0],
        "cohens_d": d[0],
        "se": se,
        "ci_low": d[0] - t.ppf(0.975) * se,
        "ci_high": d[0] + t.ppf(0.975) * se,
        "p": 2 * t.sf(abs(d[0]) / se),
    }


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
