"""The group level in sequence: read, analyse, write the tables, write the report."""

import json
import logging
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, is_dataclass, replace
from itertools import chain
from pathlib import Path

import pandas as pd

from brainage_bidsapp.cohorts.freshness import write_rerun_table
from brainage_bidsapp.cohorts.joining import join_predictions
from brainage_bidsapp.cohorts.sources import Sources
from brainage_bidsapp.core.errors import OutputError, UsageError
from brainage_bidsapp.core.references import write_citations
from brainage_bidsapp.core.store import models_folder
from brainage_bidsapp.group.analyses.record import Analysis, Computed, Context
from brainage_bidsapp.group.analyses.registry import ANALYSES
from brainage_bidsapp.group.outputs import PAGE, column_meanings, group_ledger, write_tables
from brainage_bidsapp.group.review import write_review_page
from brainage_bidsapp.group.saved_calibration import load_calibration
from brainage_bidsapp.group.scan_table import write_scan_table
from brainage_bidsapp.group.settings import AnatomySettings
from brainage_bidsapp.group.stored_methods import stored_methods
from brainage_bidsapp.models.record import Model
from brainage_bidsapp.models.registry import known_models
from brainage_bidsapp.reports.group.methods import data_methods
from brainage_bidsapp.reports.group.page import Report, Section, ShownTable, write_group_report
from brainage_bidsapp.reports.group.panels import Drawing
from brainage_bidsapp.reports.group.summary import alerts
from brainage_bidsapp.stats.cautions import Caution, Severity, data_cautions, remarks
from brainage_bidsapp.stats.design import Design
from brainage_bidsapp.stats.samples import check_baseline
from brainage_bidsapp.stats.study import Study, run_study
from brainage_bidsapp.tables.reader import normalise_name

logger = logging.getLogger(__name__)


def run_group(sources: Sources, design: Design, anatomy: AnatomySettings | None = None) -> Path:
    """Write ``group/`` and the pages beside it, all or none, and return the path of the report."""
    for cohort in sources.cohorts:
        if cohort.bids_dir.resolve() == sources.output_dir.resolve():
            raise UsageError(f"The output folder is the input folder of the cohort {cohort.name}.")
    definitions = [table for analysis in ANALYSES for table in analysis.tables]
    ledger = group_ledger(sources.output_dir, definitions)
    _refuse_outputs_as_inputs(sources, ledger.files())
    scans, notes = join_predictions(sources)
    design = _checked(design, scans)
    models = known_models()
    scans["imported"] = scans["imported_from"] != ""
    scans["authors_corrected_age"] = _authors_corrected_ages(scans, models)
    anatomy = anatomy or AnatomySettings(models_dir=models_folder())
    calibration = load_calibration(sources.calibration, scans, notes)
    study = run_study(scans, design, calibration.norms)

    with ledger.replacing_all() as staging_dir:
        context = Context(
            study=study,
            sources=sources,
            settings=anatomy,
            models=models,
            notes=notes,
            calibration=calibration,
            staging_dir=staging_dir,
        )
        report = _analyse(context)
        inputs = json.loads(json.dumps(asdict(sources) | asdict(anatomy), default=os.fspath))
        provenance = {"Inputs": inputs, "Design": asdict(design)}
        folder = staging_dir / "group"
        write_tables(folder, report.study.tables, definitions, provenance)
        write_scan_table(folder, report.study, sources, provenance)
        write_rerun_table(staging_dir, notes.rerun)
        write_citations(folder, report.methods, report.model_citations)
        write_review_page(staging_dir, report.study.scans, notes.excluded_rows, sources.output_dir)
        write_group_report(staging_dir / PAGE, report, sources.output_dir)
    for warning in dict.fromkeys([*report.alerts, *(each.detail for each in report.cautions)]):
        logger.warning(warning)
    return sources.output_dir / PAGE


def _refuse_outputs_as_inputs(sources: Sources, outputs: set[Path]) -> None:
    results = (cohort.results for cohort in sources.cohorts)
    inputs = (*sources.predictions, *sources.quality, *sources.exclude, *results)
    if clash := {*map(Path.resolve, inputs)} & {*map(Path.resolve, outputs)}:
        raise OutputError(f"{clash.pop()} is an input and would be overwritten; move it elsewhere.")


def _analyse(context: Context) -> Report:
    """Run each analysis in turn, and gather what they have for the report."""
    study, notes = context.study, context.notes
    topic = "Check how the input was read"
    cautions = [Caution(Severity.CHECK_INPUT, topic, text) for text in notes.cautions]
    drawings = {}
    for analysis in ANALYSES:
        already_noted = len(notes.cautions)
        computed = Computed()
        if analysis.compute:
            computed = analysis.compute(replace(context, study=study))
        study = _with_tables(study, computed.tables)
        drawings[analysis.key] = computed.drawings
        cautions += computed.cautions
        for text in notes.cautions[already_noted:]:
            cautions.append(Caution(Severity.LIMITS_READING, analysis.title, text))
    cautions += data_cautions(study)
    cautions += [caution for analysis in ANALYSES for caution in analysis.cautions(study)]

    stored = stored_methods(study.scans)
    sentences = [data_methods(study, notes.excluded_rows), *(a.methods(study) for a in ANALYSES)]
    return Report(
        study=study,
        sections=[_section(analysis, study, drawings[analysis.key]) for analysis in ANALYSES],
        alerts=list(alerts(study, notes.unverified_models)),
        cautions=sorted(cautions, key=lambda caution: caution.severity),
        remarks=[*notes.remarks, *remarks(study)],
        methods=[*stored.paragraphs, *filter(None, map(" ".join, sentences))],
        model_citations=stored.citations,
        paths=[path.absolute() for path in _paths_in(context.sources, context.settings)],
    )


def _paths_in(*settings: object) -> Iterator[Path]:
    """Yield every path that these settings hold, at any depth."""
    for value in settings:
        if isinstance(value, Path):
            yield value
        elif isinstance(value, tuple):
            yield from _paths_in(*value)
        elif is_dataclass(value):
            yield from _paths_in(*vars(value).values())


def _with_tables(study: Study, more: Mapping[str, pd.DataFrame]) -> Study:
    """Return the study with more tables. Rows for a table that it has already are appended."""
    joined = {
        name: pd.concat([study.tables.get(name), rows], ignore_index=True)
        for name, rows in more.items()
    }
    return replace(study, tables=study.tables | joined)


def _section(analysis: Analysis, study: Study, more_drawings: Iterable[Drawing]) -> Section:
    tables = [
        ShownTable(t.name, t.title, t.description, column_meanings(t), t.folded, rows)
        for t in analysis.tables
        if len(rows := study.tables.get(t.name, pd.DataFrame()))
    ]
    return Section(
        key=analysis.key,
        title=analysis.title,
        findings=list(analysis.findings(study)),
        overviews=list(analysis.overviews(study)),
        drawings=chain(analysis.figures(study), more_drawings),
        tables=tables,
    )


def _checked(design: Design, scans: pd.DataFrame) -> Design:
    """Refuse names that match nothing, as a default would otherwise stand in for them unseen."""
    check_baseline(design.baseline_session, scans)
    design = replace(design, group_order=_group_labels(design, scans))
    if design.reference_cohort is None:
        return design
    cohorts = {normalise_name(name): name for name in scans["cohort"].unique()}
    if normalise_name(design.reference_cohort) not in cohorts:
        raise UsageError(
            f"There is no cohort {design.reference_cohort}, only {', '.join(cohorts.values())}."
        )
    return replace(design, reference_cohort=cohorts[normalise_name(design.reference_cohort)])


def _group_labels(design: Design, scans: pd.DataFrame) -> tuple[str, ...]:
    """Return ``--group-order`` as the data spell its labels."""
    labels = [*sorted(scans["group"].dropna().unique()), *design.conditions]
    spellings = {label: {label.casefold()} for label in labels}
    for label in scans["group"][scans["is_control"]].dropna().unique():
        spellings[label] |= set(label.casefold().split("+"))  # several control labels become one
    ordered = []
    for typed in design.group_order:
        matches = [label for label in labels if typed.casefold() in spellings[label]]
        if not matches:
            raise UsageError(
                f"--group-order names {typed}, but the groups are: {', '.join(labels[:20])}."
            )
        ordered += matches
    return tuple(dict.fromkeys(ordered))


def _authors_corrected_ages(scans: pd.DataFrame, models: Mapping[str, Model]) -> pd.Series:
    """Apply each model's published correction. It uses the true age, so no analysis uses it."""
    corrected = pd.Series(math.nan, scans.index)
    ours = scans[~scans["imported"]].dropna(subset=["age", "predicted_age"])
    for name, rows in ours.groupby("model"):
        if name in models and (correct := models[name].authors_correction):
            corrected[rows.index] = list(map(correct, rows["predicted_age"], rows["age"]))
    return corrected
