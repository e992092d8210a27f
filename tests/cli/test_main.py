import subprocess
import sys

import pytest

from brainage_bidsapp.cli.parser import build_parser, read_labels, with_hyphens
from brainage_bidsapp.cli.resources import available_cpus, available_memory_gb
from tests.commands import run
from tests.scans import add_scan, new_dataset, snapshot


@pytest.fixture
def bids(tmp_path):
    add_scan(tmp_path / "bids", "sub-0050772")
    return new_dataset(tmp_path / "bids")


def parse(*words):
    return build_parser().parse_args(with_hyphens(["in", "out", "participant", *words]))


def test_help_imports_nothing_heavy():
    script = "import sys, brainage_bidsapp.cli.main as m; m.build_parser(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "argparse" in loaded.split()
    assert not {"numpy", "pandas", "torch", "nipype", "matplotlib"} & set(loaded.split())


def test_both_spellings():
    parsed = parse(
        "--participant_label", "a", "--n_cpus=3", "--skip_bids_validation", "--work_dir=a_b"
    )
    assert (parsed.participant_label, parsed.nprocs, str(parsed.work_dir)) == (["a"], 3, "a_b")
    assert parsed.skip_bids_validation


@pytest.mark.parametrize("words", ["--mem-gb 8", "--mem_mb 8192", "--mem 8G", "--mem 8192mb"])
def test_memory_units(words):
    assert parse(*words.split()).mem_gb == 8


def test_the_prefix_goes_exactly_once(tmp_path):
    (tmp_path / "list.txt").write_text(
        "Study\r\nage;Participant ID\r\n5;sub-07\r\n\r\n6;08", "utf-8-sig"
    )
    entries = ["s060", "sub-01", "01", "sub-sub", "02,03", str(tmp_path / "list.txt")]
    assert read_labels(entries, "sub") == ["s060", "01", "sub", "02", "03", "07", "08"]


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("{bids} {out} participant --nprocs 0", 64, "whole number"),
        ("{bids} {out} participant --mem 8", 64, "such as 8G"),
        ("{bids} {out} participant --participant-label ../x", 64, "neither a label"),
        ("{bids} {out} participant --models nobody", 64, "morphometry"),
        ("{bids} {bids} participant", 64, "input data set"),
        ("{bids} {bids}/out group", 64, "input data set"),
        ("{bids} {out} participant -w {bids}/work", 64, "input data set"),
        ("{bids} {out} session", 17, "participant, group or train"),
        ("{bids}/nothing {out} participant", 66, "not a folder"),
        ("{bids}/sub-0050772 {out} participant", 16, "dataset_description.json"),
        ("{bids} {out} participant --participant-label 50772", 18, "did you mean sub-0050772"),
        ("{bids} {out} participant --models pyment", 66, "brainage-models fetch pyment"),
        ("{bids} {file}/out participant", 73, "Cannot write"),
        ("{bids} {other} participant", 73, "did not write"),
    ],
)
def test_exit_codes_with_plain_messages(bids, tmp_path, words, code, message):
    (tmp_path / "file").touch()
    places = {"bids": bids, "out": tmp_path / "out", "file": tmp_path / "file"}
    places["other"] = new_dataset(tmp_path / "other")
    before = snapshot(bids)
    done = run("brainage-bidsapp", *words.format(**places).split(), expect=code)
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert snapshot(bids) == before


def test_a_derivative_input_gets_a_warning(bids, tmp_path):
    new_dataset(bids, DatasetType="derivative")
    done = run(
        "brainage-bidsapp", bids, tmp_path / "out", "subject", "--participant-label", "1", expect=18
    )
    assert "is a derivative data set" in done.stderr


@pytest.mark.parametrize(
    ("membership", "limit"),
    [
        ("0::/job/step", "job/memory.max"),
        ("4:memory:/job/step", "memory/job/memory.limit_in_bytes"),
    ],
)
def test_the_limit_of_an_enclosing_control_group_counts(tmp_path, membership, limit):
    for name, text in {
        "proc/self/cgroup": membership,
        f"sys/fs/cgroup/{limit}": str(2**27),
    }.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text + "\n")
    assert available_memory_gb(tmp_path) == 0.125


def test_slurms_grant_counts(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "256")
    assert (available_cpus(), available_memory_gb()) == (1, 0.25)
