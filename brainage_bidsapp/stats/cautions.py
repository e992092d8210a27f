"""What a reader must know about the data before trusting a study's numbers."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from brainage_bidsapp.stats.description import SCAN
from brainage_bidsapp.stats.samples import PERSON, controls_of, size
from brainage_bidsapp.stats.study import Study

_WIDE_AGE_SD_YEARS = 10
_COLLAPSED_R = 0.5
_IMPLAUSIBLE_OFFSET_YEARS = 20
_CAPPED_AGE_YEARS = 89
_IMBALANCED_SMD = 0.25
_UNUSUAL_Z = 3
_IDENTICAL = "identical prediction"
_STRATUM = ["model", "cohort"]


def cautions(study: Study, training_ages: Mapping[str, tuple[float, float]]) -> Iterator[str]:
    """Signs that a result may be wrong."""
    for (model, cohort), rows in study.sample.groupby(_STRATUM):
        controls = controls_of(rows)
        if len(controls) >= 20 and controls["age"].std() >= _WIDE_AGE_SD_YEARS:
            r = controls[["age", "predicted_age"]].corr().iat[0, 1]
            if not r >= _COLLAPSED_R:
                yield (
                    f"{model} hardly follows age in {cohort} (r = {np.nan_to_num(r):.2f}) although "
                    "the ages range widely. Check that its predictions belong to the right people."
                )
        if abs(offset := rows["gap"].median()) > _IMPLAUSIBLE_OFFSET_YEARS:
            yield (
                f"{model} is off by a median of {offset:+.0f} years in {cohort}. Check the units "
                "of age, and that the model suits these scans."
            )
    for model, rows in study.sample.groupby("model"):
        low, high = training_ages.get(model, (0, np.inf))
        if outside := (~rows.drop_duplicates(PERSON)["age"].between(low, high)).sum():
            yield (
                f"{model} was trained on ages {low:g} to {high:g}; {outside} of "
                f"{len(rows.drop_duplicates(PERSON))} people are outside that range."
            )
    for cohort, rows in study.scans.groupby("cohort"):
        if rows["age"].max() == _CAPPED_AGE_YEARS:
            count = rows["person"][rows["age"] == _CAPPED_AGE_YEARS].nunique()
            yield (
                f"Ages in {cohort} stop at exactly 89 ({count} people), where BIDS caps them. They "
                "were taken as exact; write 89+ for any that are capped."
            )
        visits = rows.dropna(subset="age").drop_duplicates(SCAN[:-1]).groupby("person")["age"]
        if shared := ((visits.size() > 1) & (visits.nunique() == 1)).sum():
            yield (
                f"In {cohort}, {shared} people have one age for several sessions. Unless these are "
                "retests, give an age per session in a sessions file."
            )
    if tied := size(study.sample[study.sample["tied"]])["n_people"]:
        yield (
            f"For {tied} people neither acq_time nor age tells which scan came first, so the mean "
            "of those scans was used. --baseline-session names a first session."
        )
    if (table := study.tables.get("ancova")) is not None:
        few = table[table["levels_left_out"] != ""].drop_duplicates("cohort")
        for cohort, labels in zip(few["cohort"], few["levels_left_out"], strict=True):
            yield f"Too few people in {cohort} have these labels to compare them: {labels}."
    if (table := study.tables.get("matching_balance")) is not None:
        uneven = table[table["smd_after"].abs() > _IMBALANCED_SMD]
        for (cohort, group), rows in uneven.groupby(["cohort", "group"]):
            yield (
                f"After matching, {group} and the controls of {cohort} still differ in "
                f"{', '.join(rows['variable'].unique())} by over {_IMBALANCED_SMD} SD."
            )
    if (table := study.tables.get("age_regression")) is not None:
        low, high = table["age_centre"].min(), table["age_centre"].max()
        for cohort, ages in controls_of(study.sample).groupby("cohort")["age"]:
            if low < ages.min() or high > ages.max():
                yield (
                    f"Cohorts are compared at age {table['age_centre'].mean():.1f}, outside "
                    f"{cohort}'s ages ({ages.min():.0f} to {ages.max():.0f}), so its coefficient "
                    "is an extrapolation. Read the joint test, or set --age-centre."
                )


def remarks(study: Study) -> Iterator[str]:
    """Facts about the data that need no action."""
    whole = (study.sample["age"] % 1 == 0).groupby(study.sample["cohort"]).all()
    if whole.any():
        yield (
            f"Ages in {', '.join(whole.index[whole])} are whole years. If they were rounded down, "
            "gaps are about half a year too high; this was not corrected."
        )


def identical_predictions(scans: pd.DataFrame) -> pd.Series:
    """Whether someone else in the cohort has the same value, where chance cannot explain that."""
    flags = pd.Series(False, scans.index)
    for _, rows in scans.dropna(subset="predicted_age").groupby(_STRATUM):
        ages = rows["predicted_age"]
        finest = 6 if ages.astype("float32").eq(ages).all() else 10
        decimals = next(
            (d for d in range(finest) if np.allclose(ages.round(d), ages, 0, 1e-12)), finest
        )
        # Ties per person if values at this precision fell evenly over the width of their range.
        chance = len(rows) * 10.0**-decimals / max(3.5 * ages.std(ddof=0), 1)
        sharing = rows.groupby("predicted_age")["person"].transform("nunique")
        if (sharing > 1).sum() > 100 * chance * len(rows):
            flags[rows.index] = sharing > 1
    return flags


def scans_to_review(study: Study) -> pd.DataFrame:
    """A row per scan, model and reason for a closer look, the most serious first."""
    scans = study.scans
    found = {
        "failed": scans[scans["status"] == "failed"],
        "warning": scans[scans["status"] == "warning"],
        _IDENTICAL: scans[identical_predictions(scans)].assign(
            reason="someone else has exactly this prediction"
        ),
        "unusual gap": scans[scans["z_score"].abs() > _UNUSUAL_Z].assign(
            reason=f"over {_UNUSUAL_Z} SD from the controls"
        ),
    }
    if (outliers := study.tables.get("quality_outliers")) is not None:
        rows = outliers.merge(scans.drop_duplicates(SCAN)[[*SCAN, "age"]])
        reason = rows["metric"].map({"cnr": "low CNR", "efc": "high EFC"}) + " for its site"
        found["image quality"] = rows.assign(model="", reason=reason)
    columns = [*SCAN, "model", "finding", "reason", "age", "predicted_age", "z_score"]
    parts = [rows.assign(finding=name).reindex(columns=columns) for name, rows in found.items()]
    return pd.concat(parts, ignore_index=True)


def copied_predictions(review: pd.DataFrame) -> Iterator[str]:
    for (model, cohort), rows in review[review["finding"] == _IDENTICAL].groupby(_STRATUM):
        yield (
            f"{len(rows)} scans of different people in {cohort} share a prediction of {model} to "
            "the last digit. Check for copied scans or rows."
        )
