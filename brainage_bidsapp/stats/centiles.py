"""Each visit's centiles, with offsets fitted on its study's controls, and their tie to the gap."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy import stats

from brainage_bidsapp.stats.ancova import adjusted_slope
from brainage_bidsapp.stats.centile_curves import Chart, days_since_conception
from brainage_bidsapp.stats.design import Design, UnsupportedError, require
from brainage_bidsapp.stats.linear import holm
from brainage_bidsapp.stats.samples import controls_of
from brainage_bidsapp.stats.subgroups import first_of_each, subgroups

MIN_CONTROLS = 10
ADVISED_CONTROLS = 100
VISIT = ["cohort", "participant_id", "session_id"]
FREESURFER, OWN = "FreeSurfer", "brainage-bidsapp"
_MAX_AGE_YEARS = 100
_STUDY = ["phenotype", "cohort", "site", "measured_by"]
_VALUES = ["centile", "population_centile", "normalised_volume_ml"]
# Past this factor from the median, a volume is a failed segmentation and would bend the offsets.
_FAR = {"Ventricles": 30.0}
_FAR_OTHERWISE = 2.5


def score_visits(
    visits: pd.DataFrame, charts: Mapping[str, Chart]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Centiles and offsets, from a row per visit and phenotype, each person's first visit first.

    A ``reason`` that is given stays, and keeps its row from being scored.
    """
    rows = visits.assign(age_days=days_since_conception(visits["age"]))
    rows[_VALUES] = np.nan
    for unusable, reason in (
        (~(rows["volume_mm3"] > 0), "the volume is missing or zero"),
        (rows["age"].isna(), "the age is unknown"),
        (~rows["age"].between(0, _MAX_AGE_YEARS), f"the curves end at {_MAX_AGE_YEARS} years"),
        (~rows["sex"].isin(["male", "female"]), "the sex is unknown"),
    ):
        rows.loc[unusable & (rows["reason"] == ""), "reason"] = reason
    offsets = []
    for labels, study in rows[rows["reason"] == ""].groupby(_STUDY, dropna=False):
        chart, ours = charts[labels[0]], labels[-1] == OWN
        population = chart.distribution(study)
        ratios = study["volume_mm3"] / population.median()
        if ours:
            ratios /= ratios.median()
        else:
            rows.loc[study.index, "population_centile"] = population.cdf(study["volume_mm3"])
        far = np.abs(np.log(ratios)) > np.log(_FAR.get(labels[0], _FAR_OTHERWISE))
        controls = controls_of(study[~far]).drop_duplicates("person")
        try:
            require(
                len(controls) >= MIN_CONTROLS,
                f"the offsets need {MIN_CONTROLS} controls from the same site and with volumes "
                f"from {labels[-1]}, and there are {len(controls)}",
            )
            fitted = chart.fit_offsets(controls, controls["volume_mm3"].to_numpy(), free_scale=ours)
        except UnsupportedError as error:
            rows.loc[study.index, "reason"] = str(error)
            continue
        centiles = chart.distribution(study, fitted).cdf(study["volume_mm3"])
        rows.loc[study.index, "centile"] = centiles
        rows.loc[study.index, "normalised_volume_ml"] = population.ppf(centiles) / 1000
        rows.loc[study.index[far], "reason"] = "the volume is implausible; check the segmentation"
        widening = fitted[1] if chart.sigma.study_sd else np.nan
        drift = (np.nan, np.nan)
        if controls["age"].nunique() > 1:
            drift = stats.spearmanr(controls["age"], rows.loc[controls.index, "centile"])
        offsets.append((*labels, len(controls), fitted[0], widening, *drift))
    columns = [*_STUDY, "n_controls", "mu_offset", "sigma_offset", "age_rho", "age_p"]
    return rows.assign(volume_ml=rows["volume_mm3"] / 1000), pd.DataFrame(offsets, columns=columns)


def first_visits(centiles: pd.DataFrame, design: Design) -> pd.DataFrame:
    """The rows of the cross-sectional summaries."""
    scored = centiles.dropna(subset=["centile", "population_centile"], how="all")
    return subgroups(first_of_each(scored, "phenotype", design), design)


def summarise(centiles: pd.DataFrame, design: Design) -> pd.DataFrame:
    keys = ["phenotype", "cohort", "group", "measured_by"]
    return (
        first_visits(centiles, design)
        .groupby(keys)
        .agg(
            n=("centile", "size"),
            median=("centile", "median"),
            lower_quartile=("centile", lambda values: values.quantile(0.25)),
            upper_quartile=("centile", lambda values: values.quantile(0.75)),
            population_median=("population_centile", "median"),
        )
        .reset_index()
    )


def with_gaps(centiles: pd.DataFrame, sample: pd.DataFrame) -> pd.DataFrame:
    """The sample's rows, once for each phenotype in which their visit has a centile."""
    scored = centiles.dropna(subset="centile")[[*VISIT, "phenotype", "centile"]]
    return sample.merge(scored, on=VISIT)


def against_gap(pairs: pd.DataFrame, design: Design) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Per model, cohort and phenotype: the relations, and those that the data cannot support."""
    found = pd.DataFrame(_relations(pairs, design))
    skipped = found.reindex(columns=["model", "cohort", "phenotype", "n", "reason"])
    skipped = skipped.dropna(subset="reason").rename(columns={"phenotype": "about"})
    found = found.drop(index=skipped.index).drop(columns="reason", errors="ignore")
    return found.assign(p_holm=holm(found["p"])) if len(found) else found, skipped


def _relations(pairs: pd.DataFrame, design: Design) -> Iterator[dict[str, object]]:
    keys = ["model", "cohort", "phenotype"]
    covariates = [*design.adjust_for, "group", *design.conditions]
    pairs = pairs.assign(tenths=10 * pairs["centile"])
    if design.conditions:  # someone whose only label is a condition has no group, yet belongs here
        pairs["group"] = pairs["group"].fillna("")
    for values, rows in pairs.groupby(keys):
        labels = dict(zip(keys, values, strict=True))
        try:
            slope = adjusted_slope(rows, "tenths", covariates, errors=design.errors)
        except UnsupportedError as error:
            yield labels | {"n": len(rows), "reason": str(error)}
            continue
        rho = stats.spearmanr(rows["centile"], rows["gap"]).statistic
        yield labels | slope.to_dict("records")[0] | {"spearman_rho": rho}
