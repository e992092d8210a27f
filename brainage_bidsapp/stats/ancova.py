"""The effect of a label or a number on the gap, adjusted for covariates, in one cohort."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from brainage_bidsapp.stats.design import Errors, require
from brainage_bidsapp.stats.linear import encode, fit, holm, indicators, usable
from brainage_bidsapp.stats.samples import size

MIN_PEOPLE_PER_LEVEL = 3
MAX_COMPARED_LEVELS = 40


def large_levels(sample: pd.DataFrame, term: str, reference: str | None = None) -> list[str]:
    """The labels with enough people: the reference, or else the commonest, and then the rest."""
    people = sample.groupby(term)["person"].nunique()
    people = people[people >= MIN_PEOPLE_PER_LEVEL]
    require(len(people), f"no level of {term} has {MIN_PEOPLE_PER_LEVEL} people")
    first = people.idxmax() if reference is None else reference
    require(first in people, f"'{first}' has fewer than {MIN_PEOPLE_PER_LEVEL} people")
    return [first, *people.index.drop(first)]


def ancova(
    sample: pd.DataFrame,
    term: str,
    covariates: Sequence[str],
    *,
    reference: str | None = None,
    errors: Errors = "classical",
    raw_tukey: bool = False,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Type II tests of every term, and pairwise contrasts between the levels of ``term``.

    Contrasts come from the fitted model, with Holm's p. With ``raw_tukey`` they are the paper's
    Tukey-Kramer tests of the unadjusted gap.
    """
    sample, covariates = usable(sample.dropna(subset=term), [c for c in covariates if c != term])
    levels = large_levels(sample, term, reference)
    require(len(levels) > 1, f"only one level of {term} has {MIN_PEOPLE_PER_LEVEL} people")
    require(len(levels) <= MAX_COMPARED_LEVELS, f"{term} has over {MAX_COMPARED_LEVELS} levels")
    left_out = ", ".join(sorted(set(sample[term].unique()) - set(levels)))
    sample = sample[sample[term].isin(levels)]
    blocks = {name: encode(sample[name]) for name in covariates}
    blocks[term] = indicators(sample[term], levels[1:])
    model = fit(sample, "gap", blocks, errors, needs=term)
    counts, adjusted_for = size(sample), ", ".join(covariates)
    terms = pd.DataFrame(
        {"term": name, **counts, **model.test(name), "levels_left_out": left_out}
        for name in (term, *covariates)
        if len(model.columns[name])
    )

    gaps = [sample["gap"][sample[term] == level].to_numpy() for level in levels]
    effects = np.vstack([np.zeros(len(model.result.params)), model.unit(term)])
    pairs = list(combinations(range(len(levels)), 2))
    contrasts = pd.DataFrame(
        {"group": levels[j], "reference": levels[i], **counts}
        | {"n_group": len(gaps[j]), "n_reference": len(gaps[i])}
        | model.estimate(effects[j] - effects[i], "difference")
        for i, j in pairs
    )
    if raw_tukey:
        tukey, (i, j) = stats.tukey_hsd(*gaps), np.transpose(pairs)
        interval = tukey.confidence_interval()
        within = sum(gap.var() * len(gap) for gap in gaps) / (len(sample) - len(levels))
        return terms, contrasts.drop(columns="se").assign(
            difference=tukey.statistic[j, i],
            ci_low=interval.low[j, i],
            ci_high=interval.high[j, i],
            p=tukey.pvalue[j, i],
            cohens_d=tukey.statistic[j, i] / np.sqrt(within),
            adjusted_for="",
        )
    return terms, contrasts.assign(
        p_unadjusted=contrasts["p"],
        p=holm(contrasts["p"]),
        cohens_d=contrasts["difference"] / np.sqrt(model.result.scale),
        adjusted_for=adjusted_for,
    )


def adjusted_slope(
    sample: pd.DataFrame,
    term: str,
    covariates: Sequence[str],
    *,
    outcome: str = "gap",
    errors: Errors = "classical",
) -> pd.DataFrame:
    """Years of the outcome per unit of a numeric column."""
    sample, covariates = usable(sample.dropna(subset=term), [c for c in covariates if c != term])
    require(len(sample), f"nobody has a value of {term} and of the covariates")
    blocks = {name: encode(sample[name]) for name in (*covariates, term)}
    model = fit(sample, outcome, blocks, errors, needs=term)
    slope = model.estimate(model.unit(term) / sample[term].std(ddof=0), "slope")
    extras = {"f2": model.test(term)["f2"], "adjusted_for": ", ".join(covariates)}
    return pd.DataFrame([size(sample) | slope | extras])
