"""One person's page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from brainage_bidsapp.dataset.results import Result
from brainage_bidsapp.reports.page import data_uri, write_page

_VOLUMES = {
    "grey_matter_ml": "Grey matter",
    "white_matter_ml": "White matter",
    "cortex_ml": "Cerebral cortex",
    "subcortex_ml": "Deep nuclei, hippocampus and amygdala",
    "ventricles_ml": "Ventricles",
}


@dataclass(frozen=True, kw_only=True)
class ScanSection:
    title: str
    results: Sequence[Result]
    models: Mapping[str, Any]  # the results' sidecar, by model
    quality: Mapping[str, str]
    quality_columns: Mapping[str, Any]
    measures: Mapping[str, str]
    figures: Sequence[tuple[str, bytes]]  # caption and JPEG


def write_participant_page(
    path: Path, subject: str, scans: Sequence[ScanSection], *, simulated: bool
) -> None:
    # A model that was skipped does not belong in the methods.
    used = {
        row.model: scan.models[row.model]
        for scan in scans
        for row in scan.results
        if row.model in scan.models and row.status != "skipped"
    }
    write_page(
        path,
        "participant.html",
        subject=subject,
        scans=scans,
        simulated=simulated,
        volumes=_VOLUMES,
        data_uri=data_uri,
        unverified=[model for model, record in used.items() if record["UnverifiedWeights"]],
        methods=dict.fromkeys(text for record in used.values() for text in record["Methods"]),
        citations={model: record["Citation"] for model, record in used.items()},
    )
