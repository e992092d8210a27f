"""The built-in model's training sample, read from participant-level results."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np

from brainage_bidsapp.bids import derivatives
from brainage_bidsapp.bids.demographics import Demographics
from brainage_bidsapp.bids.names import ScanName
from brainage_bidsapp.bids.results import find_result_tables
from brainage_bidsapp.bids.scans import SourceScan, find_scans, source_checksum
from brainage_bidsapp.core.errors import NothingSelectedError
from brainage_bidsapp.core.status import Status
from brainage_bidsapp.imaging import cells
from brainage_bidsapp.imaging.degradation import (
    as_another_scanner,
    at_low_resolution,
    with_artefact,
)
from brainage_bidsapp.imaging.volume import Volume, read_volume
from brainage_bidsapp.models.morphometry import MODEL, model_input
from brainage_bidsapp.training.copies import Degradation, cached_copies
from brainage_bidsapp.training.ridge import Sample

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Collection:
    """A BIDS data set whose licence allows training on it."""

    folder: str
    study: str  # within a study, one label is one person
    scanner: str  # unless participants.tsv has a site column
    copies: tuple[Degradation, ...]
    sets_level: bool = True


_FOUR = (as_another_scanner, with_artefact, as_another_scanner, at_low_resolution)
COLLECTIONS = (
    Collection(folder="ixi_2mm", study="IXI", scanner="HH", copies=_FOUR),
    Collection(folder="ixi_1mm", study="IXI", scanner="HH", copies=_FOUR),
    # Copies of scans that are this coarse already made the model no better.
    Collection(folder="ixi_4mm", study="IXI", scanner="", copies=()),
    # These few are the only whole heads with MPRAGE's contrast, so they get the most copies.
    Collection(
        folder="ds000011",
        study="ds000011",
        scanner="ds000011",
        copies=(*_FOUR[:3], as_another_scanner, at_low_resolution, at_low_resolution),
    ),
    # FreeSurfer too finds implausibly thin cortex here, so these must not pull all ages down.
    Collection(
        folder="ds002748",
        study="ds002748",
        scanner="ds002748",
        copies=(as_another_scanner, at_low_resolution),
        sets_level=False,
    ),
)


def outdated_subjects(bids_dir: Path, output_dir: Path) -> list[str]:
    """Return the subjects who have a scan that the current image steps have not yet measured.

    The model's weights play no part in this, as they do in the participant level's own plan.
    """
    scans = find_scans(bids_dir, subjects=(), sessions=(), wanted={}).scans
    return sorted({s.name.subject for s in scans if not _is_current(s, output_dir)})


def _is_current(scan: SourceScan, output_dir: Path) -> bool:
    rows = {row.model: row for row in derivatives.stored_results(scan.name, output_dir)}
    record = derivatives.model_records(scan.name, output_dir).get(MODEL.name, {})
    row = rows.get(MODEL.name)
    settings = {"PipelineVersion": derivatives.PIPELINE_VERSION, "SkullStrip": "auto"}
    if not (row and row.fingerprint and record.get("Settings") == settings):
        return False
    needed = (derivatives.CELLS, derivatives.HEAD, derivatives.MASK_FRACTION)
    return row.source_sha256 == source_checksum(scan.paths, row.source_sha256) and (
        row.status is Status.FAILED or all(scan.name.path(output_dir, s).exists() for s in needed)
    )


def measured_scans(bids_dir: Path, output_dir: Path) -> dict[ScanName, float]:
    """Return the true age for each scan that has one and has passed the quality checks."""
    demographics, ages = Demographics(bids_dir), {}
    for name in map(ScanName.of_file, find_result_tables(output_dir)):
        age = demographics.age(name).years
        if name.path(output_dir, derivatives.CELLS).exists() and not math.isnan(age):
            ages[name] = age
        else:
            _log.info(
                "Leaving out %s of %s: it has no age or no measures.", name.stem, bids_dir.name
            )
    return ages


def read_sample(data_dir: Path, results_dir: Path, *, cpus: int) -> Sample:
    """Return all collections' scans and degraded copies. Each is a subfolder of both folders."""
    jobs, facts = [], []
    for collection in COLLECTIONS:
        bids_dir, output_dir = data_dir / collection.folder, results_dir / collection.folder
        demographics, scans = Demographics(bids_dir), measured_scans(bids_dir, output_dir)
        if not scans:
            raise NothingSelectedError(f"{output_dir} has no measured scan with an age.")
        for name, age in scans.items():
            site = demographics.cell(name, "site")
            scanner = site.text if site else collection.scanner
            person = f"{collection.study}/{name.subject}"
            facts.append((age, person, scanner, collection.folder, collection.sets_level))
            jobs.append(joblib.delayed(_rows_of_scan)(name, collection, results_dir))
    measures, asymmetries, copies = zip(*joblib.Parallel(cpus)(jobs), strict=True)
    ages, people, scanners, collections, sets_level = map(np.array, zip(*facts, strict=True))
    return Sample(
        names=cells.row_names(),
        centres_mm=_cell_centres_mm(),
        measures=np.array(measures, np.float32),
        asymmetries=np.array(asymmetries, np.float32),
        ages_years=ages,
        people=people,
        scanners=scanners,
        collections=collections,
        sets_level=sets_level,
        copies=np.array([copy for own in copies for copy in own], np.float32),
        originals=np.repeat(np.arange(len(copies)), [len(own) for own in copies]),
    )


def _cell_centres_mm() -> np.ndarray:
    """Return the position of each cell of a row, with x as its distance from the midline."""
    grid = cells.CELL_GRID
    points = grid.points_mm(np.ones(grid.shape, bool)).reshape(*grid.shape, 3)
    points[..., 0] = np.abs(points[..., 0])
    return cells.as_row(Volume(points, grid.affine)).reshape(3, -1).T


def asymmetry(image: Volume) -> np.ndarray:
    """Return half the difference between a brain of two left halves and one of two right halves."""
    is_left = (np.arange(len(image.data)) < len(image.data) // 2)[:, None, None, None]
    left, right = (
        model_input(cells.as_row(image.like(np.where(side, image.data, image.data[::-1]))))
        for side in (is_left, ~is_left)
    )
    return (left - right) / 2


def _rows_of_scan(
    name: ScanName, collection: Collection, results_dir: Path
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Return a scan's measures, their asymmetry, and the measures of its degraded copies."""
    output_dir = results_dir / collection.folder
    own = read_volume(name.path(output_dir, derivatives.CELLS))
    head, inside = (
        read_volume(name.path(output_dir, suffix)).data
        for suffix in (derivatives.HEAD, derivatives.MASK_FRACTION)
    )
    label = f"{collection.folder}/{name.stem}"
    copies = cached_copies(head, inside, collection.copies, label, results_dir / "copies")
    return model_input(cells.as_row(own)), asymmetry(own), [*map(model_input, copies)]
