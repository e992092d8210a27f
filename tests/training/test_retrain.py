"""The retrain command, on one simulated scan and on made-up results that count as current."""

import hashlib
import json

import numpy as np
import pytest

from brainage_bidsapp.bids import derivatives
from brainage_bidsapp.bids.names import ScanName
from brainage_bidsapp.bids.results import RESULTS_SUFFIX, Result, write_results
from brainage_bidsapp.cli.retrain import main
from brainage_bidsapp.core.status import Status
from brainage_bidsapp.imaging import cells
from brainage_bidsapp.imaging.degradation import as_another_scanner, with_artefact
from brainage_bidsapp.imaging.volume import Volume
from brainage_bidsapp.models.linear import Weights
from brainage_bidsapp.models.morphometry import read_cells
from brainage_bidsapp.tables.tsv import write_tsv
from brainage_bidsapp.training import retrain
from tests.scans import add_scan, new_dataset

AGES = {f"sub-{age}": age for age in range(25, 85, 5)}


def write_ages(bids, ages, **columns):
    rows = zip(ages, ages.values(), *columns.values(), strict=True)
    write_tsv(bids / "participants.tsv", ["participant_id", "age", *columns], rows)


def made_up_results(bids, output, pipeline_version=derivatives.PIPELINE_VERSION):
    """Results from other weights, whose cells follow age. The scans could not be processed."""
    write_ages(new_dataset(bids), AGES, site=["north", "south"] * 6)
    settings = {"PipelineVersion": pipeline_version, "SkullStrip": "auto"}
    record = {"Checksums": {"morphometry.npz": "other"}, "Settings": settings}
    for stem, age in AGES.items():
        name, checksum = ScanName(stem), hashlib.sha256(b"no image").hexdigest()
        add_scan(bids, stem, b"no image")
        row = Result(model="morphometry", status=Status.OK, source_sha256=checksum, fingerprint="x")
        name.folder(output).mkdir(parents=True)
        write_results(name.path(output, RESULTS_SUFFIX), [row])
        name.path(output, "brainage.json").write_text(json.dumps({"Models": {row.model: record}}))
        image = Volume(np.full((*cells.CELL_GRID.shape, 13), age / 100, np.float32), np.eye(4))
        for suffix in (derivatives.CELLS, derivatives.HEAD, derivatives.MASK_FRACTION):
            image.save(name.path(output, suffix))


def test_raw_scans_are_measured_and_current_ones_are_not(head, tmp_path, monkeypatch, capsys):
    data, results, output = tmp_path / "data", tmp_path / "results", tmp_path / "weights.npz"
    made_up_results(data / "done", results / "done")
    add_scan(new_dataset(data / "raw"), "sub-01", head.image)
    write_ages(data / "raw", {"sub-01": 50})
    kinds = (as_another_scanner, with_artefact)
    collections = (
        retrain.Collection(folder="done", study="done", scanner="", copies=()),
        retrain.Collection(folder="raw", study="raw", scanner="simulated", copies=kinds),
    )
    monkeypatch.setattr(retrain, "COLLECTIONS", collections)

    assert main([str(data), str(results), "--output", str(output)]) == 0
    said = capsys.readouterr().out
    assert "done: 0 participants" in said
    assert "raw: 1 participants" in said
    assert retrain.outdated_subjects(data / "raw", results / "raw") == []
    sample = retrain.read_sample(data, results, cpus=1)
    assert set(sample.scanners) == {"north", "south", "simulated"}
    assert sample.originals.tolist() == [12, 12]
    weights = Weights.load(output)
    for stem in ("sub-30", "sub-70"):
        found = weights.ages_years(
            read_cells(ScanName(stem).path(results / "done", derivatives.CELLS))
        )
        assert found == pytest.approx(AGES[stem], abs=5)
    assert len(weights.interval_knots)


def test_changed_scans_lost_files_and_other_image_steps_are_outdated(tmp_path):
    bids, output = tmp_path / "bids", tmp_path / "out"
    made_up_results(bids, output)
    add_scan(bids, "sub-30", b"another image")
    add_scan(bids, "sub-new")
    ScanName("sub-40").path(output, derivatives.HEAD).unlink()
    assert retrain.outdated_subjects(bids, output) == ["30", "40", "new"]
    made_up_results(tmp_path / "old", tmp_path / "old_out", pipeline_version=0)
    assert len(retrain.outdated_subjects(tmp_path / "old", tmp_path / "old_out")) == len(AGES)


def test_asymmetry_is_half_of_left_minus_right_in_the_models_own_units():
    data = np.full((*cells.CELL_GRID.shape, 13), 0.04)
    data[: len(data) // 2] = 0.36
    found = retrain.asymmetry(Volume(data, cells.CELL_GRID.affine)).reshape(13, -1)
    np.testing.assert_allclose(found[0], 0.16)  # the tissue fraction
    np.testing.assert_allclose(found[4], 0.2)  # a texture, of which the model takes the root


def test_a_missing_collection_is_named(tmp_path, capsys):
    assert main([str(tmp_path), str(tmp_path / "results")]) == 65
    assert "ixi_2mm, ixi_1mm" in capsys.readouterr().err
