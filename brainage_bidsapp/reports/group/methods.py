"""Methods text for a paper, about the analyses that were really run."""

from collections.abc import Iterator, Sequence

from brainage_bidsapp import __version__
from brainage_bidsapp.models import brainchart
from brainage_bidsapp.models.record import Model
from brainage_bidsapp.stats import accuracy, calibration, matching
from brainage_bidsapp.stats.study import Study

REFERENCES = (
    "Bias and generalizability of brain age prediction models: A multi-cohort evaluation with "
    "anatomical and interpretability insights. Imaging Neuroscience. doi:10.1162/IMAG.a.1164",
    "Schulz, Siegel and Ritter (2025). Brain-age models with lower age prediction accuracy have "
    "higher sensitivity for disease detection. PLOS Biology. doi:10.1371/journal.pbio.3003451",
)


def references(study: Study, own_models: Sequence[Model]) -> list[str]:
    charts = [brainchart.CITATION] * ("centiles" in study.tables)
    return [*REFERENCES, *dict.fromkeys(model.citation for model in own_models), *charts]


def methods(study: Study, own_models: Sequence[Model]) -> list[str]:
    """Paragraphs."""
    paragraphs = (_data(study, own_models), _analyses(study), _anatomy(study))
    return list(filter(None, (" ".join(sentences) for sentences in paragraphs)))


def _data(study: Study, own_models: Sequence[Model]) -> Iterator[str]:
    scans, design = study.scans, study.design
    yield f"Brain ages were analysed with brainage-bidsapp {__version__}."
    yield from (model.summary for model in own_models)
    if imported := ", ".join(scans["model"][scans["imported"]].unique()):
        yield f"Predictions labelled {imported} came from other software and were used as given."
    yield "The gap is predicted minus chronological age."
    if scans["is_control"].all():
        yield "Everyone was treated as a control."
    else:
        labels = scans[scans["is_control"]].groupby("cohort")["group"].first()
        if named := [f"{label} in {cohort}" for cohort, label in labels.items()]:
            without = f", without {' or '.join(design.conditions)}" * bool(design.conditions)
            yield f"Controls were those labelled {', '.join(named)}{without}."
    if design.paper_statistics:
        yield "As in the original study [1], all scans were treated as independent."
    elif design.all_scans:
        yield "All scans were used, with standard errors clustered by person."
    else:
        tied = ", or the mean of scans of unknown order" * bool(study.sample["tied"].any())
        yield f"Cross-sectional analyses used each person's earliest usable scan{tied}."
    if design.robust_errors:
        yield "Their standard errors were heteroscedasticity-consistent (HC3)."


def _anatomy(study: Study) -> Iterator[str]:
    if (table := study.tables.get("relevance")) is not None:
        in_years = table["unit"] == "years"
        if len(maps := table[~in_years]):
            stretched = "stretched to the template's size if only rigidly aligned, "
            yield (
                f"Layer-wise relevance maps of {', '.join(maps['model'].unique())} were masked to "
                f"the brain, {stretched * (not study.design.paper_statistics)}divided by their "
                "largest absolute value and averaged. A region's score is the signed mean within "
                f"the atlas {maps['atlas'].iloc[0]}."
            )
        if linear := ", ".join(table["model"][in_years].unique()):
            yield (
                f"Predictions of {linear} were split exactly into the years that each region adds "
                "to the age of a reference brain."
            )
    if (table := study.tables.get("centile_offsets")) is not None:
        yield (
            f"Centiles of volumes measured by {' and '.join(table['measured_by'].unique())} were "
            "computed from the BrainChart models (Bethlehem et al. 2022), with offsets fitted by "
            "penalised likelihood on each site's controls."
        )
    if "centile_gap" in study.tables:
        yield "The gap was regressed on each centile, adjusting for group and the covariates."


def _analyses(study: Study) -> Iterator[str]:
    tables, paper = study.tables, study.design.paper_statistics
    pairwise = (
        "Tukey-Kramer tests of the raw gap"
        if paper
        else "Holm-adjusted contrasts of the fitted model"
    )

    def named(table: str, column: str) -> str:
        names = (name for names in tables[table][column] for name in names.split(", "))
        return ", ".join(dict.fromkeys(filter(None, names))) or "nothing"

    if "accuracy" in tables:
        yield (
            "Following [1], accuracy in controls was measured by the mean absolute error, the mean "
            "error and their standard deviations (divisor N), with 95% intervals from "
            f"{accuracy.BOOTSTRAP_DRAWS:,} bootstrap resamples of people."
        )
    if "balanced" in tables:
        yield "Balanced values weight cohorts equally."
    if "model_comparison" in tables:
        yield "Models were compared by paired t tests of absolute error on their common scans."
    if (table := tables.get("age_regression")) is not None:
        centre = ", ".join(dict.fromkeys(f"{years:.1f}" for years in table["age_centre"]))
        cut = ", after cutting any cohort over twice the size of the next to that size" * paper
        yield (
            f"The gap was regressed on age (centred at {centre} years), cohort (reference "
            f"{named('age_regression', 'reference')}) and their interaction{cut}, with Cohen's f² "
            "as the effect size."
        )
    if "factors" in tables:
        yield (
            f"Effects of {named('factors', 'factor')} were tested in controls by type II ANCOVA, "
            f"followed by {pairwise}."
        )
    if "factor_slopes" in tables:
        yield (
            f"The gap was regressed on {named('factor_slopes', 'factor')}, adjusting for "
            f"{named('factor_slopes', 'adjusted_for')}."
        )
    if "quality" in tables:
        yield (
            "Absolute error was related to CNR and EFC by Spearman's correlation and by "
            "regression adjusted for age."
        )
    if "ancova" in tables:
        yield (
            "Groups were compared within cohorts by type II ANCOVA with the terms "
            f"{named('ancova', 'term')}, followed by {pairwise}."
        )
    if "effect_sizes" in tables:
        trend = "fitted to everyone" if paper else "fitted to controls, each left out in turn"
        yield (
            f"Following [2], patients were matched 1:1 to controls on a linear propensity score of "
            f"{named('effect_sizes', 'matched_on')} (caliper {matching.CALIPER_SD} SD). "
            f"Cohen's d was computed on the gap less its linear trend on age ({trend}), with "
            "standard errors from a bootstrap of pairs."
        )
    if "calibration" in tables:
        yield (
            "Individual gaps were calibrated on each cohort's controls (age trend, sex, and each "
            f"site's offset and spread), cross-fitted by person in {calibration.FOLDS} fixed folds."
        )
    if "reliability" in tables:
        yield "Test-retest reliability is given as ICC(1,1)."
    if "change" in tables:
        yield (
            "Change per year was estimated by a linear mixed model (REML) with an independent "
            "random intercept and slope per person, in which it depended on group and on age at "
            "the first visit."
        )
