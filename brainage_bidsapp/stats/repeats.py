"""Repeated scans of one model and cohort, ordered by ``samples.order_visits``."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import optimize, stats
from statsmodels.regression.linear_model import OLS

from brainage_bidsapp.stats.ancova import MAX_COMPARED_LEVELS, large_levels
from brainage_bidsapp.stats.design import require
from brainage_bidsapp.stats.linear import Blocks, Fit, encode, fit, holm, indicators, usable
from brainage_bidsapp.stats.samples import size

RETEST_YEARS = 0.5
MIN_RETEST_PEOPLE = 3
MIN_FOLLOWED_PEOPLE = 10


def reliability(scans: pd.DataFrame) -> pd.DataFrame:
    """ICC(1,1), which needs no order: of retests, and of all scans where there are later ones."""
    samples = {"retest": scans[scans["years"] < RETEST_YEARS]}
    if len(samples["retest"]) < len(scans):
        samples["all"] = scans
    rows = []
    for name, sample in samples.items():
        sample = sample[sample.duplicated("person", keep=False)]
        if sample["person"].nunique() >= MIN_RETEST_PEOPLE:
            rows += [
                {"scans": name, "measure": measure, **size(sample)}
                | icc(sample[measure], sample["person"])
                for measure in ("predicted_age", "gap")
            ]
    require(rows, f"fewer than {MIN_RETEST_PEOPLE} people were scanned more than once")
    return pd.DataFrame(rows)


def icc(values: pd.Series, person: pd.Series) -> dict[str, float]:
    """The one-way intraclass correlation for any number of scans each, with its 95% interval."""
    counts, means = person.value_counts(), values.groupby(person).transform("mean")
    df = len(counts) - 1, len(values) - len(counts)
    between = ((means - values.mean()) ** 2).sum() / df[0]
    within = ((values - means) ** 2).sum() / df[1]
    require(between + within > 0, "the values have no scatter")
    scans_each = (len(values) - (counts**2).sum() / len(values)) / df[0]
    scaled = between / np.array([1, *stats.f.ppf([0.975, 0.025], *df)])
    estimates = (scaled - within) / (scaled + (scans_each - 1) * within)
    return dict(zip(("icc", "ci_low", "ci_high"), estimates, strict=True)) | {
        "within_sd": np.sqrt(within)
    }


def change_per_year(
    scans: pd.DataFrame, covariates: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each group's change in the gap per year, at the mean first age, and their differences.

    A person's group is that of their first visit.
    """
    visits, covariates = _followed_visits(scans, covariates)
    controls = visits["group"][visits["is_control"]]
    levels = large_levels(visits, "group", controls.iloc[0] if len(controls) else None)
    require(len(levels) <= MAX_COMPARED_LEVELS, f"there are over {MAX_COMPARED_LEVELS} groups")
    visits = visits[visits["group"].isin(levels)]
    # Time from each person's own mean: who is followed for longer then cannot pass for change.
    years = (visits["years"] - visits.groupby("person")["years"].transform("mean")).to_numpy()
    groups = indicators(visits["group"], levels)
    blocks: dict[object, np.ndarray] = {(name,): encode(visits[name]) for name in covariates}
    blocks |= {"group": groups[:, 1:], "age:time": encode(visits["age"]) * years[:, None]}
    blocks["time"] = groups * years[:, None]
    model = _fit_mixed(visits, blocks, years)

    slopes, counts = model.unit("time"), size(visits)
    changes = pd.DataFrame(
        {"group": level, **size(visits[visits["group"] == level])}
        | _estimate(model, slope, visits, "gap_change_per_year")
        for level, slope in zip(levels, slopes, strict=True)
    )
    contrasts = pd.DataFrame(
        {"group": levels[j], "reference": levels[i], **counts}
        | _estimate(model, slopes[j] - slopes[i], visits, "difference")
        for i, j in combinations(range(len(levels)), 2)
    )
    if len(contrasts):
        contrasts = contrasts.assign(p_unadjusted=contrasts["p"], p=holm(contrasts["p"]))
    return changes.assign(change_per_year=changes["gap_change_per_year"] + 1), contrasts


def _followed_visits(
    scans: pd.DataFrame, covariates: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    """A row per session of those followed long enough, with age and group as at their first."""
    scans, covariates = usable(scans.sort_values(["person", "visit"], kind="stable"), covariates)
    session = ["person", "participant_id", "session_id"]
    means = scans.groupby(session)[["predicted_age", "years"]].transform("mean")
    visits = scans.assign(**means).drop_duplicates(session)
    people = visits.groupby("person")
    first = people[["age", "years", "group", "is_control"]].transform("first")
    years = visits["years"] - first["years"]
    # Dates can be finer than ages, so the gap is taken against the time that really passed.
    visits = visits.assign(**first).assign(
        years=years, gap=visits["predicted_age"] - first["age"] - years
    )
    visits = visits[years.groupby(visits["person"]).transform("max") >= RETEST_YEARS]
    require(
        visits["person"].nunique() >= MIN_FOLLOWED_PEOPLE,
        f"fewer than {MIN_FOLLOWED_PEOPLE} people have scans known to be half a year apart or more",
    )
    return visits, covariates


def _fit_mixed(visits: pd.DataFrame, blocks: Blocks, years: np.ndarray) -> Fit:
    """REML with an independent random intercept and slope per person; ``years`` is centred on each.

    This is statsmodels' MixedLM, which loops over people and takes seconds for a hundred. Centred
    time makes the two random effects orthogonal, so that taking a share of each person's mean and
    of their slope out of the data leaves independent errors, and least squares does the rest.
    """
    plain = fit(visits, "gap", blocks, needs="time")
    data = np.column_stack([plain.result.model.exog, plain.result.model.endog])
    person = pd.factorize(visits["person"])[0]
    effects = []
    for regressor in (np.ones(len(years)), years):
        weight = np.bincount(person, regressor**2)
        sums = pd.DataFrame(data * regressor[:, None]).groupby(person).sum().to_numpy()
        effects.append((weight, (sums / weight[:, None])[person] * regressor[:, None]))

    def whiten(log_ratios: np.ndarray) -> tuple[np.ndarray, float]:
        """The data, and the log determinant of their covariance, given each variance ratio."""
        whitened, log_det = data, 0.0
        for (weight, projection), ratio in zip(effects, np.exp(log_ratios), strict=True):
            inflation = 1 + ratio * weight
            whitened = whitened - (1 - inflation**-0.5)[person, None] * projection
            log_det += np.log(inflation).sum()
        return whitened, log_det

    def deviance(log_ratios: np.ndarray) -> float:
        whitened, log_det = whiten(log_ratios)
        logs = 2 * np.log(np.abs(np.diag(np.linalg.qr(whitened, mode="r"))))
        return log_det + logs[:-1].sum() + plain.result.df_resid * logs[-1]

    best = optimize.minimize(
        deviance, [1, -1], method="Nelder-Mead", bounds=[(-12, 16)] * 2, tol=1e-3
    )
    whitened, _ = whiten(best.x)
    return Fit(OLS(whitened[:, -1], whitened[:, :-1]).fit(), plain.columns)


def _estimate(model: Fit, weights: np.ndarray, visits: pd.DataFrame, name: str) -> dict[str, float]:
    """As ``Fit.estimate``, but with as many degrees of freedom as the people give."""
    value = weights @ model.result.params
    se = np.sqrt(weights @ model.result.cov_params() @ weights)
    t = stats.t(max(1, visits["person"].nunique() - len(model.columns["time"]) - 1))
    margin = t.ppf(0.975) * se
    interval = {"ci_low": value - margin, "ci_high": value + margin}
    return {name: value, "se": se, **interval, "p": 2 * t.sf(abs(value) / se)}
