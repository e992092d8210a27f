"""Changed inputs, killed workers and interruptions, through the real command."""

import errno
import os
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from brainage_bidsapp.dataset.names import ScanName
from brainage_bidsapp.models.record import Runtime
from brainage_bidsapp.workflows.participant import share_out
from brainage_bidsapp.workflows.processes import run_each
from brainage_bidsapp.workflows.settings import ParticipantSettings, Resources
from tests.commands import command_line, run
from tests.scans import add_scan, image_of, new_dataset, rows, snapshot

QUICK = ("--skull-strip-t1w", "skip", "--nprocs", "1")


@pytest.fixture
def brain(head):
    return image_of(head.image.get_fdata() * head.mask.get_fdata(), head.image.affine)


def start(*arguments):
    words = command_line("brainage-bidsapp", *arguments)
    return subprocess.Popen(
        words,
        stderr=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def next_worker(command, known=()):
    """A child of the command's fork server."""
    for _ in range(6000):
        for child in psutil.Process(command.pid).children(recursive=True):
            if (
                child.ppid() != command.pid
                and child not in known
                and child.cwd() != str(Path.cwd())
            ):
                return child
        time.sleep(0.02)
    raise AssertionError("no worker started")


def test_a_killed_worker_fails_its_scan_alone_and_a_rerun_finishes_it(brain, tmp_path):
    bids, out = new_dataset(tmp_path / "bids"), tmp_path / "out"
    for stem in ("sub-1_run-1", "sub-1_run-2"):
        add_scan(bids, stem, brain)
    command = start(bids, out, "participant", *QUICK)
    both = next_worker(command)
    both.kill()
    next_worker(command, [both]).kill()
    command.communicate(timeout=300)
    assert command.returncode == 65
    first, second = (rows(out, f"sub-1_run-{n}")["morphometry"] for n in (1, 2))
    assert (first.status, "lack of memory" in first.reason) == ("failed", True)
    assert second.status != "failed"
    assert (
        "1 already up to date" in run("brainage-bidsapp", bids, out, "participant", *QUICK).stdout
    )
    assert rows(out, "sub-1_run-1")["morphometry"].predicted_age == second.predicted_age


def test_ctrl_c_ends_plainly_and_leaves_no_result_or_worker(brain, tmp_path):
    add_scan(new_dataset(tmp_path / "bids"), "sub-1", brain)
    command = start(tmp_path / "bids", tmp_path / "out", "participant", *QUICK)
    worker = next_worker(command)
    command.send_signal(signal.SIGINT)
    _, errors = command.communicate(timeout=60)
    assert (command.returncode, "Traceback" in errors, worker.is_running()) == (130, False, False)
    assert not list((tmp_path / "out").rglob("*_brainage.tsv"))


def test_a_changed_setting_or_scan_is_computed_again_and_nothing_stale_stays(brain, tmp_path):
    bids, out, work = new_dataset(tmp_path / "bids"), tmp_path / "out", tmp_path / "work"
    add_scan(bids, "sub-1", brain)
    run("brainage-bidsapp", bids, out, "participant", *QUICK, "-w", work)
    first = rows(out, "sub-1")["morphometry"]
    assert list(work.rglob("corrected.nii"))
    run("brainage-bidsapp", bids, out, "participant", "--skull-strip-t1w", "force", "-w", work)
    assert rows(out, "sub-1")["morphometry"].predicted_age != first.predicted_age
    add_scan(bids, "sub-1", b"no longer an image")
    run("brainage-bidsapp", bids, out, "participant", *QUICK, expect=65)
    left = sorted(path.name for path in (out / "sub-1").rglob("*.*"))
    assert left == ["sub-1_brainage.json", "sub-1_brainage.tsv"]
    assert "<img" not in (out / "sub-1.html").read_text()
    assert ScanName("sub-1").path(out, "brainage.tsv").read_text().count("failed") == 1


def test_dropping_a_finished_scans_content_keeps_its_result(brain, tmp_path):
    bids, out = new_dataset(tmp_path / "bids"), tmp_path / "out"
    scan = add_scan(bids, "sub-1", brain)
    run("brainage-bidsapp", bids, out, "participant", *QUICK)
    before = snapshot(out / "sub-1")
    scan.unlink()
    scan.symlink_to("dropped")
    assert "keeping its earlier" in run("brainage-bidsapp", bids, out, "participant", *QUICK).stderr
    assert snapshot(out / "sub-1") == before


def act(job):
    if job == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    if job == "full":
        raise OSError(errno.ENOSPC, "full")


def test_a_native_crash_is_named_and_a_full_disk_ends_the_run():
    ends = {}
    run_each(act, ["crash", "fine"], processes=1, preload=[], finished=ends.__setitem__)
    assert ends == {"crash": "crashed (Segmentation fault)", "fine": None}
    with pytest.raises(OSError, match="No space left"):
        run_each(act, ["full", "never"], processes=1, preload=[], finished=ends.__setitem__)
    assert "never" not in ends


@pytest.mark.parametrize(
    ("cpus", "memory_gb", "threads", "participants", "expected"),
    [
        (8, 64, None, 99, (8, 1)),
        (8, 7, None, 99, (2, 4)),
        (8, 64, 4, 99, (2, 4)),
        (8, 64, None, 1, (1, 8)),
        (2, 1, 16, 9, (1, 2)),
    ],
)
def test_cpus_and_memory_are_never_overbooked(cpus, memory_gb, threads, participants, expected):
    settings = ParticipantSettings(
        bids_dir=Path(),
        output_dir=Path(),
        runtime=Runtime(models_dir=Path()),
        resources=Resources(cpus=cpus, memory_gb=memory_gb, threads_per_process=threads),
    )
    assert share_out(settings, participants=participants, networks=True) == expected
