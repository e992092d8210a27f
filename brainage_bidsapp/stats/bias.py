"""How the gap depends on age and cohort. Each function takes one model's controls."""

import numpy as np
import pandas as pd

from brainage_bidsapp.stats.accuracy import PAPER_SEED
from brainage_bidsapp.stats.design import Errors, require
from brainage_bidsapp.stats.linear import fit, indicators
from brainage_bidsapp.stats.samples import size

_MIN_PEOPLE_PER_COHORT = 5


def bland_altman(controls: pd.DataFrame, errors: Errors = "classical") -> pd.DataFrame:
    """The gap against the mean of both ages. Noise alone tilts this line: it is no age bias."""
    average = (controls[["age"]].to_numpy() + controls[["predicted_age"]].to_numpy()) / 2
    line = fit(controls, "gap", {"the mean age": average}, errors, needs="the mean age").result
    mean, limit = controls["gap"].mean(), 1.96 * controls["gap"].std(ddof=0)
    row = {"slope": line.params[1], "intercept": line.params[0], "p_slope": line.pvalues[1]}
    limits = {"mean": mean, "lower": mean - limit, "upper": mean + limit}
    return pd.DataFrame([size(controls) | row | limits])


def age_bias(controls: pd.DataFrame, errors: Errors = "classical") -> pd.DataFrame:
    """The slope of the gap on true age."""
    line = fit(controls, "gap", {"age": controls[["age"]].to_numpy()}, errors, needs="age")
    slope = line.estimate(line.unit("age"), "slope")
    return pd.DataFrame([size(controls) | slope | {"intercept": line.result.params[0]}])


def widest_cohort(controls: pd.DataFrame) -> str:
    """The cohort with the widest range of ages, which is the default reference."""
    ages = controls.groupby("cohort")["age"]
    return (ages.max() - ages.min()).idxmax()


def cut_largest_cohort(controls: pd.DataFrame) -> pd.DataFrame:
    """As the paper did: a cohort over twice the size of the next is cut to that size at random."""
    counts = controls["cohort"].value_counts()
    if len(counts) < 2 or counts.iloc[0] <= 2 * counts.iloc[1]:
        return controls
    largest = controls[controls["cohort"] == counts.index[0]]
    kept = largest.sample(counts.iloc[1], random_state=PAPER_SEED)
    return controls.drop(largest.index.difference(kept.index))


def age_cohort_regression(
    controls: pd.DataFrame,
    *,
    centre_years: float,
    reference: str | None = None,
    errors: Errors = "classical",
    paper_f2: bool = False,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Gap on centred age, cohort and their interaction: the coefficients, and the effect sizes."""
    cohorts = controls.groupby("cohort")
    controls = controls[
        (cohorts["person"].transform("nunique") >= _MIN_PEOPLE_PER_COHORT)
        & (cohorts["age"].transform("nunique") > 1)
    ]
    names = sorted(controls["cohort"].unique())
    require(len(names) > 1, f"needs two cohorts with {_MIN_PEOPLE_PER_COHORT} controls each")
    reference = reference if reference in names else widest_cohort(controls)
    others = [name for name in names if name != reference]
    age = controls[["age"]].to_numpy() - centre_years
    main = {"age": age, "cohort": indicators(controls["cohort"], others)}
    blocks = main | {"age:cohort": age * main["cohort"]}
    additive = fit(controls, "gap", main, errors, needs="cohort")
    full = fit(controls, "gap", blocks, errors, needs="age:cohort")

    terms = [("intercept", reference), ("age", reference)]
    terms += [(term, name) for term in ("cohort", "age:cohort") for name in others]
    setting = {"reference": reference, "age_centre": centre_years, "r2": full.result.rsquared}
    coefficients = [
        {"term": term, "cohort": name, **size(controls), **full.estimate(row, "coefficient")}
        | setting
        for (term, name), row in zip(terms, np.eye(len(terms)), strict=True)
    ]
    # The paper credits the interaction to age and to cohort alike.
    alone, joint = ("{}, additive", "{}") if paper_f2 else ("{}", "{} and interaction")
    effects = [
        (alone.format("age"), "age + cohort", "cohort", additive.test("age")),
        (alone.format("cohort"), "age + cohort", "age", additive.test("cohort")),
        ("interaction", "age * cohort", "age + cohort", full.test("age:cohort")),
        (joint.format("age"), "age * cohort", "cohort", full.test("age", "age:cohort")),
        (joint.format("cohort"), "age * cohort", "age", full.test("cohort", "age:cohort")),
    ]
    return pd.DataFrame(coefficients), pd.DataFrame(
        {"term": term, "full_model": larger, "reduced_model": smaller, **size(controls), **test}
        for term, larger, smaller, test in effects
    )
