"""``group.html`` and the figure files."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import pandas as pd

from brainage_bidsapp.core.references import reference_list, without_dois
from brainage_bidsapp.reports.figure_files import embedded, figure_style, save_figure
from brainage_bidsapp.reports.group import findings, overviews, summary
from brainage_bidsapp.reports.group.contrasts import against_controls
from brainage_bidsapp.reports.group.overviews import Overview
from brainage_bidsapp.reports.group.palette import Palette, palette_of
from brainage_bidsapp.reports.group.panels import Drawing
from brainage_bidsapp.reports.group.table_cells import in_group_order, shown_columns
from brainage_bidsapp.reports.page import write_page
from brainage_bidsapp.stats.cautions import Caution
from brainage_bidsapp.stats.study import Study

MAX_ROWS = 300  # per table, so that the page of a biobank opens at once
_MAX_OPEN_ROWS = 16  # a longer table starts folded
# The first of these that was drawn goes on the first screen.
_LEAD_FIGURES = ("contrast", "groups", "predicted_age")


class ShownTable(NamedTuple):
    """A table of results, with what the page says about it."""

    name: str
    title: str
    description: str
    meanings: Mapping[str, str]  # of its columns
    folded: bool
    rows: pd.DataFrame


class Section(NamedTuple):
    """One analysis on the page. A section without tables or figures is left out."""

    key: str
    title: str
    findings: Sequence[str]
    overviews: Sequence[Overview]
    drawings: Iterable[Drawing]
    tables: Sequence[ShownTable]


@dataclass(frozen=True, kw_only=True)
class Report:
    """Everything that the page shows."""

    study: Study
    sections: Sequence[Section]
    alerts: Sequence[str]
    cautions: Sequence[Caution]
    remarks: Sequence[str]
    methods: Sequence[str]  # paragraphs that cite by DOI
    model_citations: Sequence[str]
    paths: Sequence[Path]  # of the inputs and outputs, which the page names without their folders


def write_group_report(path: Path, report: Report, output_dir: Path) -> None:
    """Write the page and its figures. Its links are relative to ``output_dir``."""
    study = report.study
    palette, pages = palette_of(study), _participant_pages(study.scans)
    sections: list[dict[str, Any]] = []
    for section in report.sections:
        figures = dict(_write_figures(section.drawings, path.parent / "group" / "figures"))
        tables = [_table_view(table, study, palette, pages, output_dir) for table in section.tables]
        if figures or tables:
            sections.append(section._asdict() | {"figures": figures, "tables": tables})
    leads = (
        section["figures"].pop(name)
        for name in _LEAD_FIGURES
        for section in sections
        if name in section["figures"]
    )
    write_page(
        path,
        "group.html",
        private_paths=report.paths,
        sample=summary.sample_sentence(study),
        alerts=report.alerts,
        answers=summary.answers(study),
        more_comparisons=max(0, len(against_controls(study)) - summary.MAX_ANSWERS),
        changes=list(findings.differences_in_change(study))[: summary.MAX_ANSWERS],
        lead_figure=next(leads, None),
        accuracy=list(findings.accuracy(study)),
        accuracy_table=overviews.headline_accuracy(study),
        topics=summary.merged_cautions(report.cautions),
        remarks=report.remarks,
        sections=sections,
        nothing_analysed=study.sample.empty,
        methods=[without_dois(paragraph) for paragraph in report.methods],
        references=reference_list(report.methods, report.model_citations),
    )


def _participant_pages(scans: pd.DataFrame) -> dict[tuple[str, str], str]:
    linked = scans[scans["report"] != ""]
    owners = zip(linked["cohort"], linked["participant_id"], strict=True)
    return dict(zip(owners, linked["report"], strict=True))


def _table_view(
    table: ShownTable,
    study: Study,
    palette: Palette,
    pages: Mapping[tuple[str, str], str],
    output_dir: Path,
) -> dict[str, object]:
    shown = in_group_order(table.rows, palette).head(MAX_ROWS)
    owners = shown.reindex(columns=["cohort", "participant_id"]).itertuples(False)
    targets = (pages.get(owner) for owner in owners)
    return table._asdict() | {
        "folded": table.folded or len(shown) > _MAX_OPEN_ROWS,
        "total": len(table.rows),
        "links": [target and quote(os.path.relpath(target, output_dir)) for target in targets],
        "columns": list(shown_columns(shown, paper_statistics=study.design.paper_statistics)),
    }


def _write_figures(drawings: Iterable[Drawing], folder: Path) -> Iterator[tuple[str, dict]]:
    """Save each figure for print, and yield its name with what the page needs to show it."""
    with figure_style():
        for name, caption, figure in drawings:
            key = save_figure(figure, folder / name)
            about = {"name": name, "caption": f"{caption} {key}".strip()}
            yield name, about | embedded(folder / name)
