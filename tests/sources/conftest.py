import hashlib
import json
import os
import random
import zipfile
from compression import zstd
from unittest import mock

import pytest
import yaml
from support.needs import need
from support.origins import let_apt_use, put, serving, tar_bytes

from hpcbuild.files import sha256_of
from hpcbuild.sources import Origin, load_pins, settings, transfer, web
from hpcbuild.sources import debian as debian_module

DEB = random.Random(0).randbytes(1 << 20)
PLACEHOLDER = "/opt/placeholder"


@pytest.fixture(autouse=True)
def private_settings(request, tmp_path, monkeypatch):
    """An empty store, and no route that leaves this machine."""
    if {"real_files", "upstream"} & {mark.name for mark in request.node.iter_markers()}:
        yield
        return
    for name in list(os.environ):
        if name.startswith(
            ("HPCBUILD_", "PIP_", "CONDA", "GIT_SSL", "SSL_")
        ) or name.upper().endswith(("_PROXY", "_CA_BUNDLE")):
            monkeypatch.delenv(name)
    nowhere = (tmp_path / "nowhere").as_uri()
    for name in ("HPCBUILD_CONDA_CHANNEL", "HPCBUILD_DEBIAN_MIRROR", "PIP_INDEX_URL"):
        monkeypatch.setenv(name, nowhere)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("HPCBUILD_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HPCBUILD_ORIGINS", "mirror,registry,upstream")
    monkeypatch.setattr(settings, "CONDARC_FILES", ("~/.condarc", "$CONDARC"))
    monkeypatch.setattr(transfer, "FIRST_PAUSE_SECONDS", 0)
    monkeypatch.setattr(debian_module, "_silent_mirrors", set())
    monkeypatch.setattr(debian_module, "_pools", {})
    with mock.patch.dict(os.environ):  # a download words some settings anew
        yield


@pytest.fixture
def server(tmp_path):
    with serving(tmp_path / "served") as running:
        yield running


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(web, "CONNECT_SECONDS", 1)
    monkeypatch.setattr(web, "STALL_SECONDS", 1)


@pytest.fixture
def no_apt(tmp_path, monkeypatch):
    """A PATH like SLES's, as far as sources go: git, and no apt-get or dpkg."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for program in ("git", "gzip"):
        (folder / program).symlink_to(need(program))
    monkeypatch.setenv("PATH", str(folder))


@pytest.fixture
def make_pin(tmp_path):
    def make(*origins, **more):
        entry = {"version": "1.0", "license": "MIT", "origins": list(origins), **more}
        path = tmp_path / "conandata.yml"
        path.write_text(yaml.safe_dump({"sources": {"1.0": {"toy": entry}}}))
        return load_pins(path, "1.0")[0]

    return make


def write_zip(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as bundle:
        for name, content in files.items():
            bundle.writestr(name, content)
    return sha256_of(path)


@pytest.fixture
def package(server, monkeypatch):
    monkeypatch.setenv("HPCBUILD_CONDA_CHANNEL", f"{server.url}/forge")
    text = f"prefix={PLACEHOLDER}\n"
    index = {"name": "toy", "version": "1.0", "build": "h0", "build_number": 0}
    index |= {"subdir": "linux-64", "depends": ["nothing-provides-this"]}
    path = {"_path": "lib/toy.pc", "path_type": "hardlink", "file_mode": "text"}
    path |= {"prefix_placeholder": PLACEHOLDER, "size_in_bytes": len(text)}
    path |= {"sha256": hashlib.sha256(text.encode()).hexdigest()}
    info = {
        "info/index.json": json.dumps(index),
        "info/paths.json": json.dumps({"paths": [path], "paths_version": 1}),
        "info/licenses/COPYING": "free",
    }
    parts = {
        "metadata.json": '{"conda_pkg_format_version": 2}' + " " * (1 << 20),
        "info-toy-1.0-h0.tar.zst": zstd.compress(tar_bytes(info, "w")),
        "pkg-toy-1.0-h0.tar.zst": zstd.compress(tar_bytes({"lib/toy.pc": text}, "w")),
    }
    sha256 = write_zip(server.folder / "forge/linux-64/toy-1.0-h0.conda", parts)
    return Origin.conda("linux-64/toy-1.0-h0.conda", sha256)


@pytest.fixture(params=["apt", "named"])
def debian(request, server, debian_archive, tmp_path, monkeypatch):
    """The archive as the host's own mirror, and as a named one on a host with no apt-get."""
    if request.param == "apt":
        let_apt_use(server.url, tmp_path, monkeypatch)
    else:
        request.getfixturevalue("no_apt")
        monkeypatch.setenv("HPCBUILD_DEBIAN_MIRROR", server.url)
    return debian_archive


@pytest.fixture
def debian_archive(server):
    """An unsigned archive with one source and one binary package, and their checksums."""
    orig, deb = tar_bytes({"toy-1.0/a.c": "int a;"}), DEB
    orig_sum = put(server.folder / "pool/main/t/toy/toy_1.0.orig.tar.gz", orig)
    deb_sum = put(server.folder / "pool/main/t/toy/libtoy_1.0-7_amd64.deb", deb)
    indexes = {
        "main/source/Sources": "Package: toy\nVersion: 1.0-7\n"
        "Directory: pool/main/t/toy\nChecksums-Sha256:\n"
        f" {orig_sum} {len(orig)} toy_1.0.orig.tar.gz\n {'0' * 64} 1 toy_1.0-7.dsc\n"
        f" {'0' * 64} 1 toy_1.0-7.debian.tar.xz\n",
        "main/binary-amd64/Packages": "Package: libtoy\nVersion: 1:1.0-7\nArchitecture: amd64\n"
        "Filename: pool/main/t/toy/libtoy_1.0-7_amd64.deb\n"
        f"Size: {len(deb)}\nSHA256: {deb_sum}\n",
    }
    release = "Suite: toys\nDate: Mon, 01 Jan 2024 00:00:00 UTC\nComponents: main\n"
    release += "Valid-Until: Tue, 02 Jan 2024 00:00:00 UTC\nArchitectures: amd64\nSHA256:\n"
    for name, text in indexes.items():
        release += (
            f" {put(server.folder / 'dists/toys' / name, text.encode())} {len(text)} {name}\n"
        )
    put(server.folder / "dists/toys/Release", release.encode())
    return orig_sum, deb_sum


@pytest.fixture
def wheel(server, monkeypatch):
    files = {
        "toy/source/a.h": "int a;",
        "toy-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: toy\nVersion: 1.0\n",
        "toy-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\n",
    }
    sha256 = write_zip(server.folder / "toy/toy-1.0-py3-none-any.whl", files)
    monkeypatch.setenv("PIP_INDEX_URL", server.url)
    return Origin.wheel("toy", "1.0", sha256)
