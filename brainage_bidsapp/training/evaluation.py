"""Accuracy and effect sizes of held-out ages. A frame of ages has a column per model."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from brainage_bidsapp.stats import accuracy, matching
from brainage_bidsapp.training.split import CHOOSING, REPORTING, Comparison, Split

ALL = "all"
_OTHER_HALF = {CHOOSING: REPORTING, REPORTING: CHOOSING, ALL: ALL}


def held_out_errors(ages: pd.DataFrame, split: Split) -> pd.DataFrame:
    """In the test controls."""
    true = split.people["age"][split.people["role"] == "test"]
    return ages.loc[true.index].sub(true, axis=0)


def half_interval_years(ages: pd.Series, split: Split) -> float:
    """The size that a new control's error stays within nine times in ten; NaN if too few tell."""
    errors = np.sort(held_out_errors(ages.to_frame(), split).abs().to_numpy().ravel())
    rank = -(-9 * (len(errors) + 1) // 10)
    return float(errors[rank - 1]) if rank <= len(errors) else np.nan


def corrected_gaps(ages: pd.DataFrame, people: pd.DataFrame) -> pd.DataFrame:
    """As in the article: less one line on age through all of these people, per cohort."""
    parts = []
    for _, true in people.groupby("cohort")["age"]:
        gaps = ages.loc[true.index].to_numpy() - true.to_numpy()[:, None]
        corrected = matching.less_age_line(gaps, true.to_numpy(), np.ones(len(true), bool))
        parts.append(pd.DataFrame(corrected, true.index, ages.columns))
    return pd.concat(parts)


def paired_gaps(
    ages: pd.DataFrame, split: Split, half: str = ALL
) -> Iterator[tuple[Comparison, np.ndarray, np.ndarray]]:
    """The corrected gaps of patients and controls. The other half has no part even in the line."""
    people = split.held_out[split.held_out["half"] != _OTHER_HALF[half]]
    gaps = corrected_gaps(ages, people)
    for comparison in (whole.within(people.index) for whole in split.comparisons):
        if len(comparison.patients) >= matching.MIN_PAIRS:
            patients, controls = gaps.loc[comparison.patients], gaps.loc[comparison.controls]
            yield comparison, patients.to_numpy(), controls.to_numpy()


def scores(ages: pd.DataFrame, split: Split) -> pd.DataFrame:
    """A row per model and comparison, labelled as the columns are, with MAE and Cohen's d."""
    table = held_out_errors(ages, split).abs().mean().rename("mae").reset_index()
    parts = [
        table.assign(cohort=c.cohort, group=c.group, cohens_d=matching.cohens_d(patients, controls))
        for c, patients, controls in paired_gaps(ages, split)
    ]
    return pd.concat(parts or [table.assign(cohort="", group="", cohens_d=np.nan)])


def accuracy_table(ages: pd.DataFrame, split: Split) -> pd.DataFrame:
    test = split.people[split.people["role"] == "test"].assign(cohort="")
    guessing = (test["age"] - split.training["age"].mean()).abs().mean()
    rows = []
    for model, gaps in held_out_errors(ages, split).items():
        sample = test.assign(gap=gaps, predicted_age=ages[model], person=test.index)
        measures = accuracy.accuracy(sample)[0].iloc[0]
        wanted = measures[["n", "mae", "mae_ci_low", "mae_ci_high", "me", "r"]]
        rows.append({"model": model, **wanted, "mae_of_guessing": guessing})
    return pd.DataFrame(rows)


def effects_table(ages: pd.DataFrame, split: Split, half: str) -> pd.DataFrame:
    """Each model's Cohen's d, and for those after the first, the gain over it in the same pairs."""
    rows = []
    for comparison, patients, controls in paired_gaps(ages, split, half):
        draws, pairs = matching.cohens_d(patients, controls, bootstrap=True), len(patients)
        for column in np.flatnonzero(np.isfinite(draws[0])):
            d = draws[:, column]
            row = {"model": ages.columns[column], "cohort": comparison.cohort}
            row |= {"group": comparison.group, "half": half, "pairs": pairs, "cohens_d": d[0]}
            row |= matching.bootstrap_interval(d, pairs)
            if column:
                gain = matching.bootstrap_interval(d - draws[:, 0], pairs)
                row["gain"] = d[0] - draws[0, 0]
                row |= {f"gain_{end}": gain[end] for end in ("ci_low", "ci_high")}
            rows.append(row)
    return pd.DataFrame(rows)


def predictions_table(ages: pd.Series, people: pd.DataFrame) -> pd.DataFrame:
    """``z_score`` is the corrected gap in standard deviations of the cohort's held-out controls."""
    gaps = corrected_gaps(ages.to_frame(), people)[ages.name].loc[people.index]
    controls = gaps.where(people["is_control"]).groupby(people["cohort"])
    enough = controls.transform("count") >= matching.MIN_PAIRS
    return people[["cohort", "participant_id", "session_id", "source"]].assign(
        model=ages.name,
        age=people["age"],
        predicted_age=ages,
        gap=ages - people["age"],
        z_score=((gaps - controls.transform("mean")) / controls.transform("std")).where(enough),
    )
