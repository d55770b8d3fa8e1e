import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.origins import put, tar_bytes

from hpcbuild.errors import Refused, ToolFailed
from hpcbuild.sources import download
from hpcbuild.sources.network import ATTEMPTS
from hpcbuild.sources.settings import routes

CONTENT = tar_bytes({"toy/a.c": "int a;"})


@pytest.fixture
def sha256(server):
    return put(server.folder / "toy.tar.gz", CONTENT)


@pytest.fixture
def target(tmp_path):
    return tmp_path / "out" / "toy.tar.gz"


def test_an_unpinned_download_reports_its_checksum(server, sha256, target):
    assert download(f"{server.url}/toy.tar.gz", target, None) == sha256


def test_a_tarball_labelled_as_gzip_encoded_keeps_its_bytes(server, sha256, target):
    server.extra_headers["Content-Encoding"] = "gzip"
    download(f"{server.url}/toy.tar.gz", target, sha256)
    assert target.read_bytes() == CONTENT


@pytest.mark.parametrize("fault", ["cut", "stall"])
def test_a_broken_download_is_tried_again(server, sha256, target, impatient, fault):
    server.faults.append(fault)
    assert download(f"{server.url}/toy.tar.gz", target, sha256) == sha256
    assert len(server.requests) == 2


def test_a_cut_download_never_passes_for_whole_even_with_no_pin(server, sha256, target):
    server.faults += ["cut"] * ATTEMPTS
    with pytest.raises(ToolFailed, match="cut short"):
        download(f"{server.url}/toy.tar.gz", target, None)
    assert not list(target.parent.iterdir())
    assert download(f"{server.url}/toy.tar.gz", target, None) == sha256


def test_a_wrong_checksum_leaves_the_earlier_file(server, sha256, target):
    put(target, b"earlier")
    with pytest.raises(ToolFailed, match=f"expected SHA-256 {'0' * 64}, got {sha256}"):
        download(f"{server.url}/toy.tar.gz", target, "0" * 64)
    assert [path.read_bytes() for path in target.parent.iterdir()] == [b"earlier"]


@pytest.mark.parametrize(("fault", "reason"), [(None, "HTTP 404"), ("silence", "no answer")])
def test_a_refusal_or_silence_is_not_tried_again(server, target, impatient, fault, reason):
    server.faults.append(fault)
    with pytest.raises(ToolFailed, match=f"/missing: {reason}"):
        download(f"{server.url}/missing", target, None)
    assert len(server.requests) == 1


def test_kill_9_leaves_nothing_under_the_name(server, sha256, target):
    server.faults.append("stall")
    url = f"{server.url}/toy.tar.gz"
    script = "import sys, pathlib, hpcbuild.sources as s\n"
    script += "s.download(sys.argv[1], pathlib.Path(sys.argv[2]), None)"
    with subprocess.Popen([sys.executable, "-c", script, url, target]) as child:
        assert server.half_sent.wait(60)
        child.kill()
    assert child.returncode == -signal.SIGKILL
    assert not target.exists()
    assert download(url, target, sha256) == sha256


def test_downloads_at_once_do_not_mix(server, sha256, target):
    with ThreadPoolExecutor(4) as pool:
        found = set(pool.map(download, [f"{server.url}/toy.tar.gz"] * 4, [target] * 4, [None] * 4))
    assert found == {sha256}
    assert [path.read_bytes() for path in target.parent.iterdir()] == [CONTENT]


def test_upstream_is_left_alone_when_the_user_says_so(server, sha256, target, monkeypatch):
    monkeypatch.setenv("HPCBUILD_ORIGINS", "registry, mirror")
    with pytest.raises(ToolFailed, match="HPCBUILD_ORIGINS"):
        download(f"{server.url}/toy.tar.gz", target, sha256)
    assert not server.requests


def test_a_folder_serves_as_a_mirror(server, target, tmp_path, monkeypatch):
    sha256 = put(tmp_path / "my mirror" / "toy.tar.gz", CONTENT)
    monkeypatch.setenv("HPCBUILD_MIRRORS", f"{server.url}={(tmp_path / 'my mirror').as_uri()}")
    assert download(f"{server.url}/toy.tar.gz", target, sha256) == sha256
    assert not server.requests


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("onnx/a.tgz", "https://b.invalid/o/a.tgz"),
        ("onnx", "https://b.invalid/o"),
        ("onnxruntime/a.tgz", "https://a.invalid/onnxruntime/a.tgz"),
    ],
)
def test_the_longest_rule_of_whole_segments_wins(monkeypatch, path, expected):
    rules = "https://up.invalid/=https://a.invalid\nhttps://up.invalid/onnx=https://b.invalid/o/"
    monkeypatch.setenv("HPCBUILD_MIRRORS", rules)
    url = f"https://up.invalid/{path}"
    assert [way for _, way in routes(url)] == [expected, url]


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("HPCBUILD_ORIGINS", "registery"),
        ("HPCBUILD_MIRRORS", "https://me:hunter2@mirror.invalid/"),
        ("HPCBUILD_MIRRORS", "https://up.invalid/=/a/folder"),
    ],
)
def test_a_bad_setting_is_refused_by_name(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(Refused, match=variable) as caught:
        routes("https://up.invalid/a")
    assert "hunter2" not in caught.value.cause
