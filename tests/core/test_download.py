import base64
import hashlib
import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from brainage_bidsapp.core import download, errors
from brainage_bidsapp.core.download import find_copy, install
from brainage_bidsapp.core.store import ChecksumError, RemoteFile, checksum_of, models_folder
from tests.loopback import reply, serve

BODY = bytes(range(256)) * 1000
SUM = f"sha256:{hashlib.sha256(BODY).hexdigest()}"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:9257\nsize 182983936\n"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(download, "_RETRY_WAITS_S", (0, 0))
    with serve() as running:
        yield running


@pytest.fixture
def file(server):
    return RemoteFile(name="net/w.h5", urls=(f"{server.url}/w",), megabytes=1, checksum=SUM)


def stored(folder):
    return [path.name for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"]


@pytest.mark.parametrize("allow_unverified", [False, True])
@pytest.mark.parametrize(
    ("answer", "error", "message"),
    [
        (reply(status=404), errors.MissingInputError, "404"),
        (reply(status=429), errors.TemporaryError, "rate limit"),
        (reply(status=403, headers={"X-RateLimit-Remaining": 0}), errors.TemporaryError, "limit"),
        (reply(status=503), errors.TemporaryError, "503"),
        (reply(POINTER), errors.BadInputError, "Git LFS pointer"),
        (reply(b"\n<html>Please sign in"), errors.BadInputError, "web page"),
        (reply(b""), errors.BadInputError, "empty"),
        (reply(BODY, send_bytes=99_000), errors.TemporaryError, "cut off"),
    ],
)
def test_a_bad_reply_leaves_nothing(
    server, file, tmp_path, answer, error, message, allow_unverified
):
    server.replies["/w"] = [answer]
    with pytest.raises(error, match=message):
        install(file, tmp_path, allow_unverified=allow_unverified)
    assert stored(tmp_path) == []


def test_another_checksum_is_refused_unless_allowed(server, file, tmp_path):
    server.replies["/w"] = [reply(b"other")]
    with pytest.raises(ChecksumError, match=f"{hashlib.sha256(b'other').hexdigest()}.*{SUM}"):
        install(file, tmp_path)
    assert stored(tmp_path) == []
    assert not install(file, tmp_path, allow_unverified=True).verified
    server.replies["/w"] = [reply(status=404)]
    with pytest.raises(errors.MissingInputError):
        install(file, tmp_path)
    assert file.path(tmp_path).read_bytes() == b"other"
    server.replies["/w"] = [reply(BODY)]
    assert install(file, tmp_path).verified


def test_tries_again_and_then_the_next_address(server, file, tmp_path):
    server.replies["/w"] = [reply(BODY, send_bytes=10), reply(status=502), reply(POINTER)]
    server.replies["/moved"] = [reply(status=302, headers={"Location": "/copy"})]
    server.replies["/copy"] = [reply(BODY)]
    install(replace(file, urls=(*file.urls, f"{server.url}/moved")), tmp_path)
    assert server.requests == ["/w", "/w", "/w", "/moved", "/copy"]
    assert file.path(tmp_path).read_bytes() == BODY


def test_git_blob(server, file, tmp_path):
    content = b"hello world\n"
    blob = "3b18e512dba79e4c8300dd08aeb37f8e728b8dad"  # from git hash-object
    text = base64.b64encode(content).decode()
    body = json.dumps({"content": f"{text[:8]}\n{text[8:]}\n"}).encode()
    server.replies["/git/blobs/x"] = [reply(b'{"message": "no"}'), reply(body)]
    file = replace(file, urls=(f"{server.url}/git/blobs/x",), checksum=f"git-blob:{blob}")
    with pytest.raises(errors.BadInputError, match="git blob"):
        install(file, tmp_path)
    assert install(file, tmp_path).verified
    assert file.path(tmp_path).read_bytes() == content


def test_concurrent_fetches_download_once(server, file, tmp_path):
    def slowly(handler):
        time.sleep(0.2)
        reply(BODY)(handler)

    server.replies["/w"] = [slowly]
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: install(file, tmp_path).verified, range(4)))
    assert server.requests == ["/w"]
    assert stored(tmp_path) == ["w.h5"]


def test_copies_are_found_by_checksum_then_by_name(server, file, tmp_path):
    named, renamed = tmp_path / "old" / "deep" / "w.h5", tmp_path / "mine.hdf5"
    named.parent.mkdir(parents=True)
    named.write_bytes(b"other")
    renamed.write_bytes(BODY)
    assert find_copy(file, [tmp_path / "old"]) == named
    assert find_copy(file, [tmp_path / "old", renamed]) == renamed
    install(file, tmp_path / "models", local_copy=renamed)
    assert checksum_of(file.path(tmp_path / "models")) == SUM
    assert server.requests == []


def test_folder_that_cannot_be_written(file, tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(errors.OutputError, match="--models-dir"):
        install(file, tmp_path / "taken")


def test_models_folder(monkeypatch):
    monkeypatch.setenv("BRAINAGE_MODELS_DIR", "/from/environment")
    assert models_folder(Path("/from/option")) == Path("/from/option")
    assert models_folder() == Path("/from/environment")
    monkeypatch.setenv("BRAINAGE_MODELS_DIR", "")
    assert models_folder().parts[-2:] == ("brainage-bidsapp", "models")
