"""Every analysis in turn. One that the data cannot support is skipped with its reason."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from brainage_bidsapp.stats import accuracy, ancova, bias, calibration, matching, quality, repeats
from brainage_bidsapp.stats.description import describe, distinct_scans
from brainage_bidsapp.stats.design import POOLED, Design, UnsupportedError, require
from brainage_bidsapp.stats.linear import holm
from brainage_bidsapp.stats.samples import (
    comparisons,
    complete,
    controls_of,
    first_scans,
    order_visits,
)

_STRATUM = ["model", "cohort"]
Stratum = tuple[dict[str, str], pd.DataFrame]  # the labels of some rows, and those rows


@dataclass(frozen=True, kw_only=True)
class Study:
    design: Design
    scans: pd.DataFrame  # every row that was given, with its gap and calibrated values
    sample: pd.DataFrame  # the rows of the cross-sectional analyses
    tables: dict[str, pd.DataFrame]  # by file name; an analysis without results has none


@dataclass
class _Results:
    parts: dict[str, list[pd.DataFrame]] = field(default_factory=lambda: defaultdict(list))

    def add(self, name: str, table: pd.DataFrame, **labels: str) -> None:
        if len(table):
            self.parts[name].append(table.assign(**labels)[list(labels | dict.fromkeys(table))])

    def skip(self, name: str, reason: str, n: int = 0, **labels: str) -> None:
        about = ", ".join(label for key, label in labels.items() if key not in _STRATUM)
        row = {"analysis": name, **{key: labels.get(key, "") for key in _STRATUM}, "about": about}
        self.add("skipped", pd.DataFrame([row | {"n": n, "reason": reason}]))

    def run(self, names: str, strata: Iterator[Stratum], analysis: Callable[..., Any]) -> None:
        """Add what an analysis returns for each stratum: a table for each of the names."""
        for labels, sample in strata:
            try:
                result = analysis(sample)
            except UnsupportedError as error:
                self.skip(names.split()[0], str(error), len(sample), **labels)
                continue
            tables = result if isinstance(result, tuple) else (result,)
            for name, table in zip(names.split(), tables, strict=True):
                self.add(name, table, **labels)

    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: pd.concat(parts, ignore_index=True) for name, parts in self.parts.items()}


def _by(
    sample: pd.DataFrame, keys: Sequence[str] = _STRATUM, *, pooled: bool = False, **more: str
) -> Iterator[Stratum]:
    for values, rows in sample.groupby(list(keys)):
        yield dict(zip(keys, values, strict=True)) | more, rows
    if pooled and sample["cohort"].nunique() > 1:
        others = [key for key in keys if key != "cohort"]
        for labels, rows in _by(sample, others) if others else [({}, sample)]:
            yield labels | {"cohort": POOLED} | more, rows


def run_study(predictions: pd.DataFrame, design: Design | None = None) -> Study:
    """Analyse a row per scan and model; ``samples.complete`` says which columns are needed."""
    design, results = design or Design(), _Results()
    scans = complete(predictions)
    aged = order_visits(scans[~scans["trained_on"]].dropna(subset="gap"), design.baseline_session)
    first = first_scans(aged)
    sample = aged if design.all_scans or design.paper_statistics else first
    scans = scans.assign(visit=(aged["visit"] + 1).astype(object), **_calibrate(results, aged))
    scans.loc[scans["trained_on"], "calibration_note"] = "the model was trained on this person"

    variables = [*design.adjust_for[2:], *design.factors, *design.match_on, *quality.METRICS]
    variables = [name for name in dict.fromkeys(variables) if name not in ("age", "sex")]
    description = partial(describe, conditions=design.conditions, variables=variables)
    results.run("cohorts cohort_variables", _by(scans, ["cohort"]), description)
    results.add("quality_outliers", quality.quality_outliers(distinct_scans(scans)))
    if sample["is_control"].any():
        _accuracy_and_bias(results, controls_of(sample), design)
        _factors(results, sample, design)
        _patients(results, sample, first, design)
    else:
        reason = "there are no controls" if len(sample) else "no scan has both ages"
        for name in ("accuracy", "age_bias", "factors", "contrasts"):
            results.skip(name, reason, len(sample))
    _repeats(results, aged, design)
    return Study(design=design, scans=scans, sample=sample, tables=_compare(results.tables()))


def _calibrate(results: _Results, scans: pd.DataFrame) -> pd.DataFrame:
    values = pd.DataFrame(np.nan, scans.index, calibration.CALIBRATED_COLUMNS)
    notes = pd.Series("too few controls", scans.index)

    def calibrate(rows: pd.DataFrame) -> pd.DataFrame:
        calibrated = calibration.calibrate(rows)
        values.loc[rows.index] = calibrated[values.columns]
        notes.loc[rows.index] = calibrated["calibration_note"]
        return calibration.calibration_check(rows.join(calibrated[values.columns]))

    results.run("calibration", _by(scans), calibrate)
    return values.assign(calibration_note=notes)


def _accuracy_and_bias(results: _Results, controls: pd.DataFrame, design: Design) -> None:
    errors, paper = design.errors, design.paper_statistics
    results.run("accuracy balanced", _by(controls, ["model"]), accuracy.accuracy)
    if controls["cohort"].nunique() == 1:
        results.skip("balanced", "there is only one cohort", len(controls))
    elif paper:
        results.run("balanced_subsampled", _by(controls, ["model"]), accuracy.subsampled_accuracy)
    results.run("mean_error_by_decade", _by(controls, ["model"]), accuracy.error_by_decade)
    results.run("model_comparison", _by(controls, ["cohort"], pooled=True), accuracy.compare_models)
    for name, analysis in (("bland_altman", bias.bland_altman), ("age_bias", bias.age_bias)):
        results.run(name, _by(controls, pooled=True), partial(analysis, errors=errors))

    common_centre = controls.groupby(["cohort", "person"])["age"].mean().mean()
    reference = design.reference_cohort or bias.widest_cohort(controls)

    def regression(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        centre = rows["age"].mean() if paper else common_centre
        return bias.age_cohort_regression(
            bias.cut_largest_cohort(rows) if paper else rows,
            centre_years=centre if design.age_centre_years is None else design.age_centre_years,
            reference=reference,
            errors=errors,
            paper_f2=paper,
        )

    results.run("age_regression age_regression_effects", _by(controls, ["model"]), regression)
    for metric in quality.METRICS:
        if controls[metric].notna().any():
            analysis = partial(quality.quality_against_error, metric=metric, errors=errors)
            results.run("quality", _by(controls, pooled=True, metric=metric), analysis)
        else:
            results.skip("quality", f"no scan has a value of {metric}")


def _factors(results: _Results, sample: pd.DataFrame, design: Design) -> None:
    paper = design.paper_statistics
    covariates = ["age", *design.covariates] if paper else design.adjust_for
    for factor in design.factors:
        common: dict[str, Any] = {"term": factor, "errors": design.errors}
        if is_numeric_dtype(sample[factor]):
            terms = [*covariates, "group", *design.conditions]
            # Someone whose only label is a condition has no group, yet belongs here.
            rows = sample.assign(group=sample["group"].fillna("")) if design.conditions else sample
            slope = partial(ancova.adjusted_slope, covariates=terms, **common)
            results.run("factor_slopes", _by(rows, factor=factor), slope)
        else:
            analysis = partial(ancova.ancova, covariates=covariates, raw_tukey=paper, **common)
            strata = _by(controls_of(sample), factor=factor)
            results.run("factors factor_contrasts", strata, analysis)


def _patients(results: _Results, sample: pd.DataFrame, first: pd.DataFrame, design: Design) -> None:
    def contrasts(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        require(not rows["is_control"].all(), "there are no patients")
        require(rows["is_control"].any(), "there are no controls")
        return ancova.ancova(
            rows,
            "group",
            design.adjust_for,
            reference=controls_of(rows)["group"].iloc[0],
            errors=design.errors,
            raw_tukey=design.paper_statistics,
        )

    for comparison, rows in comparisons(sample, design.conditions):
        if comparison != "group" or not (design.conditions and rows["is_control"].all()):
            results.run("ancova contrasts", _by(rows, comparison=comparison), contrasts)
    effect = partial(
        matching.matched_effect,
        match_on=design.match_on or design.adjust_for,
        fit_on_everyone=design.paper_statistics,
    )
    strata = (
        (labels | {"group": group}, rows[rows["is_control"] | (rows["group"] == group)])
        for _, compared in comparisons(first, design.conditions)
        for labels, rows in _by(compared)
        for group in sorted(rows["group"][~rows["is_control"]].unique())
    )
    results.run("effect_sizes matching_balance", strata, effect)


def _repeats(results: _Results, scans: pd.DataFrame, design: Design) -> None:
    scans = scans[scans.duplicated([*_STRATUM, "person"], keep=False)]
    if scans.empty:
        results.skip("reliability", "nobody was scanned more than once")
        return
    results.run("reliability", _by(scans), repeats.reliability)
    change = partial(repeats.change_per_year, covariates=design.adjust_for)
    for comparison, rows in comparisons(scans, design.conditions):
        results.run("change change_contrasts", _by(rows, comparison=comparison), change)


def _compare(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """What needs the results of all models: their ranks, and p-values adjusted across them."""
    if "effect_sizes" in tables:
        tables["ranking"] = matching.rank_models(tables["accuracy"], tables["effect_sizes"])
    for name in ("model_comparison", "quality", "factor_slopes", "contrasts", "factors"):
        if (table := tables.get(name)) is None:
            continue
        if name == "factors":  # its other rows are covariates, which nobody asked about
            table["p_holm"] = holm(table["p"].where(table["term"] == table["factor"]))
        elif name != "contrasts":
            table["p_holm"] = holm(table["p"])
        elif "p_unadjusted" in table:  # one family per model and cohort, conditions included
            table["p"] = table.groupby(_STRATUM)["p_unadjusted"].transform(holm)
    return tables
