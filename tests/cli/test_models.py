"""Every fetch here names a mirror on this machine, so the makers' addresses are never used."""

import signal
import subprocess
import threading

import pytest

from brainage_bidsapp.models import brainchart, preparation_files, pyment
from tests import commands, standins
from tests.loopback import reply, serve


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copies")
    standins.write_pyment(folder)
    standins.write_templates(folder)
    return folder


@pytest.fixture
def mirror(copies):
    with serve() as server:
        for file in preparation_files.files_to_fetch(pyment.FREESURFER_MODEL):
            server.replies[f"/{file.name}"] = [reply(file.path(copies).read_bytes())]
        yield server


def run(models_dir, *arguments, expect=0):
    environment = {"BRAINAGE_MODELS_DIR": str(models_dir)}
    return commands.run("brainage-models", *arguments, expect=expect, env=environment)


def test_list_creates_nothing(tmp_path):
    text = run(tmp_path / "absent", "list").stdout
    assert f"not installed; run: brainage-models fetch pyment --models-dir {tmp_path}" in text
    for fact in ("186 MB", "non-commercial", "18 to 75", "Bashyam", "nothing to fetch"):
        assert fact in text
    assert not (tmp_path / "absent").exists()
    assert "neither a model" in run(tmp_path, "list", "piment", expect=64).stderr


def test_stand_ins_never_pass_for_published_weights(tmp_path, mirror):
    fetch = ("fetch", "PymentFS", "--mirror", mirror.url)
    refused = run(tmp_path, *fetch, expect=65)
    assert "non-commercial" in refused.stdout
    assert "1 of 2 failed" in refused.stderr
    assert refused.stderr.count("git-blob:") == 2
    assert not pyment.WEIGHTS.path(tmp_path).exists()
    assert preparation_files.template_path(tmp_path).exists()
    assert "UNVERIFIED" in run(tmp_path, *fetch, "--unverified-weights").stdout
    assert "UNVERIFIED" in run(tmp_path, "list", "pymentfs").stdout
    assert "git-blob:" in run(tmp_path, "verify", "pymentfs", expect=65).stderr


def test_import_needs_no_download(tmp_path, mirror, copies):
    fetch = ("fetch", "pymentfs", "--mirror", mirror.url, "--unverified-weights", "--from")
    assert "offers none" in run(tmp_path, *fetch, tmp_path, expect=66).stderr
    run(tmp_path, *fetch, copies)
    assert pyment.WEIGHTS.path(tmp_path).read_bytes() == pyment.WEIGHTS.path(copies).read_bytes()
    assert mirror.requests == []


@pytest.mark.parametrize(("how", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_an_interrupted_fetch_leaves_no_bad_file(tmp_path, mirror, copies, how, code):
    started, ended = threading.Event(), threading.Event()
    body = pyment.WEIGHTS.path(copies).read_bytes()
    stall = reply(body, send_bytes=len(body) // 2, then=lambda: (started.set(), ended.wait(60)))
    mirror.replies[f"/{pyment.WEIGHTS.name}"].insert(0, stall)
    fetch = ("fetch", "pymentfs", "--mirror", mirror.url, "--unverified-weights")
    line = commands.command_line("brainage-models", *fetch, "--models-dir", tmp_path)
    # A shell's background jobs inherit an ignored SIGINT.
    with subprocess.Popen(
        line, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        assert started.wait(60)
        process.send_signal(how)
    ended.set()
    assert process.returncode == code
    assert not pyment.WEIGHTS.path(tmp_path).exists()
    run(tmp_path, *fetch)
    assert [path.read_bytes() for path in (tmp_path / "pyment").glob("*.h5")] == [body]


def test_brainchart_is_fetched_unchanged_and_with_its_terms(tmp_path, mirror, real_data):
    fetch = ("fetch", "BrainChart", "--mirror", mirror.url, "--unverified-weights")
    for file in brainchart.FILES.values():
        mirror.replies[f"/{file.name}"] = [
            reply(b"other"),
            reply(file.path(real_data).read_bytes()),
        ]
    assert "4 of 4 failed" in run(tmp_path, *fetch, expect=65).stderr
    assert "CC BY-NC-ND" in run(tmp_path, *fetch).stdout
    assert "state:         installed" in run(tmp_path, "list", "brainchart").stdout
    assert "peak at the published ages" in run(tmp_path, "verify", "brainchart").stdout


def test_verify_only_reads_the_models_folder(copies, mirror):
    before = {path: path.stat().st_mtime_ns for path in (copies, *copies.rglob("*"))}
    options = ("--unverified-weights", "--nprocs", "1", "--mirror", mirror.url)
    text = run(copies, "verify", *options).stdout
    assert "deepbrainnet\n  not installed" in text
    assert "brainchart\n  not installed" in text
    assert "pymentfs\n  UNVERIFIED" in text
    assert "ok: simulated brains score" in text
    assert "enigma\n  ok" in text
    assert {path: path.stat().st_mtime_ns for path in (copies, *copies.rglob("*"))} == before
