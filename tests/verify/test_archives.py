import errno
import gzip
import io
import os
import random
import shutil
import stat
import subprocess
import tarfile
import tempfile
import zipfile
from compression import zstd

import pytest
from support import elf_workshop as make
from support.elf_workshop import ENTRY, LEAF, check, codes
from support.needs import need

from hpcbuild.errors import ToolFailed
from hpcbuild.verify import inputs, render_text

FORMATS = ["tar", "gz", "xz", "bz2", "zst", "zip"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    return {
        "entry": make.with_leaf(folder, make.runpath("$ORIGIN:$ORIGIN/../..")).read_bytes(),
        "lost": make.with_leaf(folder).read_bytes(),
        "leaf": (folder / LEAF).read_bytes(),
        "new": make.new(folder / "libnew.so", make.EXPF_CODE, "-lm").read_bytes(),
    }


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert not list(folder.iterdir())


def pack(path, kind, members):
    """Each member is its bytes, or the text of a link."""
    if kind == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                info = zipfile.ZipInfo(name)
                info.compress_type = zipfile.ZIP_DEFLATED
                info.external_attr = (stat.S_IFLNK if isinstance(content, str) else 0o644) << 16
                archive.writestr(info, content)
        return path
    with tarfile.open(path, "w" if kind in ("tar", "zst") else f"w:{kind}") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, str):
                info.type, info.linkname = tarfile.SYMTYPE, content
                archive.addfile(info)
            else:
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    if kind == "zst":
        path.write_bytes(zstd.compress(path.read_bytes()))
    return path


def good(files):
    return {f"p/{ENTRY}": files["entry"], f"p/{LEAF}": "real", "p/real": files["leaf"], "a": b"a"}


@pytest.mark.parametrize("kind", FORMATS)
def test_formats_are_told_by_content(tmp_path, files, kind):
    assert check(pack(tmp_path / "good.bin", kind, good(files))).findings == ()
    bad = pack(tmp_path / "bad.bin", kind, good(files) | {"./p/libnew.so": files["new"]})
    (error,) = check(bad).errors
    assert (error.input, error.file, error.symbols) == (str(bad), "p/libnew.so", ("expf",))


@pytest.mark.parametrize("kind", FORMATS)
def test_cut_archive_fails_wherever_it_is_cut(tmp_path, files, kind):
    whole = pack(tmp_path / "whole", kind, good(files)).read_bytes()
    end = len(whole.rstrip(b"\0")) if kind == "tar" else len(whole)
    for size in (end // 3, end // 1024 * 512, end - 1):
        (tmp_path / "cut").write_bytes(whole[:size])
        assert codes(check(tmp_path / "cut")) == ["file-unloadable"], size


@pytest.mark.parametrize("kind", FORMATS)
def test_damaged_archive_gives_a_report(tmp_path, files, kind):
    whole = pack(tmp_path / "whole", kind, good(files)).read_bytes()
    chance = random.Random(1)
    verdicts = set()
    for _ in range(25):
        damaged = bytearray(whole)
        damaged[chance.choice([1, -1]) * chance.randrange(8, 160)] ^= 1 << chance.randrange(8)
        (tmp_path / "damaged").write_bytes(damaged)
        verdicts.add(render_text(check(tmp_path / "damaged"))[:4])
    assert "FAIL" in verdicts


@pytest.mark.parametrize("kind", ["gz", "zip"])
def test_nothing_is_written_outside_the_scratch_folder(tmp_path, files, kind):
    outside = tmp_path / "outside"
    outside.mkdir()
    leaf = files["leaf"]
    for members in (
        {"../../outside/liba.so": leaf},
        {"door": str(outside), "door/liba.so": leaf},
        {"door": str(outside), "door/liba.so": "anything"},
    ):
        assert not check(pack(tmp_path / "hostile", kind, members)).passed
    assert check(pack(tmp_path / "absolute", kind, {f"{outside}/liba.so": leaf})).passed
    assert not list(outside.iterdir())


def test_files_of_this_machine_do_not_complete_an_archive(tmp_path, files):
    (tmp_path / LEAF).write_bytes(
        files["leaf"]
    )  # where $ORIGIN/../.. leads from the scratch folder
    alone = {ENTRY: files["entry"]}
    assert codes(check(pack(tmp_path / "a.tgz", "gz", alone))) == ["library-missing"]
    linked = check(pack(tmp_path / "b.tgz", "gz", alone | {LEAF: str(tmp_path / LEAF)}))
    assert "outside the archive" in linked.errors[0].message


@pytest.mark.parametrize("field", ["CRC", "file_size", "compress_size"])
def test_zip_member_that_is_not_as_stated(tmp_path, files, field):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(LEAF, files["leaf"])
        setattr(archive.getinfo(LEAF), field, 100)
    assert "damaged" in check(tmp_path / "a.zip").errors[0].message


def test_later_member_replaces_an_earlier_one(tmp_path, files):
    members = {"./liba.so": files["leaf"], "liba.so": files["new"]}
    assert codes(check(pack(tmp_path / "a.tar", "tar", members))) == ["version-missing"]


def test_hard_link(tmp_path, files):
    path = pack(tmp_path / "a.tar", "tar", {ENTRY: files["entry"], "first": files["leaf"]})
    with tarfile.open(path, "a") as archive:
        info = tarfile.TarInfo(LEAF)
        info.type, info.linkname = tarfile.LNKTYPE, "first"
        archive.addfile(info)
    assert check(path).passed


@pytest.mark.parametrize(
    "member_type", [tarfile.REGTYPE, tarfile.XHDTYPE, tarfile.GNUTYPE_LONGNAME]
)
def test_huge_size_is_refused_from_the_header(tmp_path, member_type):
    info = tarfile.TarInfo("libhuge.so")
    info.type, info.size = member_type, inputs.MAX_BYTES + 1
    (tmp_path / "a.tgz").write_bytes(gzip.compress(info.tobuf(tarfile.GNU_FORMAT) + bytes(8 << 20)))
    expected = "limit of 16 GiB" if member_type == tarfile.REGTYPE else "impossible size"
    assert expected in check(tmp_path / "a.tgz").errors[0].message


@pytest.mark.parametrize("kind", ["gz", "zip"])
@pytest.mark.parametrize(
    "limit", ["verify.inputs.MAX_MEMBERS", "verify.inputs.MAX_BYTES", "archives.MAX_DEPTH"]
)
def test_limits(tmp_path, files, monkeypatch, kind, limit):
    monkeypatch.setattr(f"hpcbuild.{limit}", 1)
    assert "over the limit" in check(pack(tmp_path / "a", kind, good(files))).errors[0].message


def test_wheel_is_laid_out_as_pip_does(tmp_path, files):
    spread = {f"p/{ENTRY}": files["entry"], f"p-1.data/platlib/p/{LEAF}": files["leaf"]}
    assert check(pack(tmp_path / "a.whl", "zip", spread)).passed
    linked = {ENTRY: files["entry"], LEAF: f"{LEAF}.2", f"{LEAF}.2": files["leaf"]}
    assert "saved as text" in render_text(check(pack(tmp_path / "b.whl", "zip", linked)))


def test_wheels_may_rely_on_what_another_part_loads(tmp_path, files):
    plugin = pack(
        tmp_path / "plugin.whl", "zip", {"q/_c.so": files["lost"], f"q/{LEAF}": files["leaf"]}
    )
    base = pack(tmp_path / "base.whl", "zip", {ENTRY: files["entry"], LEAF: files["leaf"]})
    assert codes(check(plugin)) == ["library-missing"]
    together = check(plugin, base)
    assert together.passed
    assert codes(together, "warning") == ["needs-preloading"]


def test_python_has_libm_loaded_already(tmp_path):
    underlinked = {"_c.so": make.old(tmp_path / "_c.so", make.EXPF_CODE).read_bytes()}
    assert check(pack(tmp_path / "a.whl", "zip", underlinked)).passed
    assert not check(pack(tmp_path / "a.zip", "zip", underlinked)).passed


@pytest.mark.parametrize("name", ["x.jar", "x.whl", "x.egg", "x.txz", "x.conda", "x.rpm", "data"])
@pytest.mark.parametrize("is_packed", [False, True])
def test_inner_archives_are_checked(tmp_path, files, name, is_packed):
    package = tmp_path / "package"
    package.mkdir()
    kind = "zip" if name in ("x.jar", "x.whl", "x.egg") else "xz"
    inner = pack(package / name, kind, {"lib/libnew.so": files["new"]})
    if is_packed:
        package = pack(tmp_path / "outer", "gz", {name: inner.read_bytes()})
    (error,) = check(package).errors
    assert (error.input, error.file) == (str(package), f"{name}!/lib/libnew.so")
    assert check(package, glibc="2.28").passed


def test_data_is_no_fault(tmp_path, files):
    arrays = pack(tmp_path / "arrays", "zip", {"a.npy": b"numbers"}).read_bytes()
    data = {"a.npz": arrays, "ls.1.gz": gzip.compress(b"text"), "bin/a": b"#!/bin/sh\n"}
    data["table.py"] = b" " * 257 + b"ustard"
    links = {"share/tool.py": b"#!/usr/bin/python3\n", "bin/tool": "../share/tool.py"}
    report = check(pack(tmp_path / "a.tgz", "gz", good(files) | data | links))
    assert (report.findings, report.skipped) == ((), ())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.zip", b"PK\3\4 cut"),
        ("a.tar.gz", b"<html>"),
        ("a.7z", b"7z\xbc\xaf"),
        ("a.rpm", b"\xed\xab\xee\xdb" + bytes(200)),
        ("a.deb", b"!<arch>\ndebian-binary"),
        ("bin/server", make.LFS_POINTER.encode()),
        ("bin/server", b""),
        ("bin/server", "gone"),
    ],
)
def test_what_cannot_be_read_fails(tmp_path, files, name, content):
    (error,) = check(pack(tmp_path / "a.tgz", "gz", good(files) | {name: content})).errors
    assert (error.code, error.file) == ("file-unloadable", name)


def test_inner_archives_share_the_limits(tmp_path, files, monkeypatch):
    path = pack(tmp_path / "a.zip", "zip", {LEAF: files["leaf"]})
    for _ in range(inputs.MAX_NESTING):
        pack(path, "zip", {"a.zip": path.read_bytes()})
    assert check(path).passed
    with monkeypatch.context() as patch:
        patch.setattr(inputs, "MAX_MEMBERS", inputs.MAX_NESTING)
        assert "members" in check(path).errors[0].message
    pack(path, "zip", {"a.zip": path.read_bytes()})
    assert "nested archives" in check(path).errors[0].message


def test_conda_package(tmp_path, files):
    parts = {
        "pkg-a.tar.zst": pack(tmp_path / "pkg", "zst", good(files) | {"libnew.so": files["new"]}),
        "info-a.tar.zst": pack(tmp_path / "info", "zst", {"info/index.json": b"{}"}),
    }
    path = pack(tmp_path / "a.conda", "zip", {n: part.read_bytes() for n, part in parts.items()})
    assert [error.file for error in check(path).errors] == ["libnew.so"]


def system_package(folder, kind, compression):
    """Pack folder/root with the distribution's own tool."""
    if kind == "deb":
        (folder / "root/DEBIAN").mkdir(0o755)
        (folder / "root/DEBIAN/control").write_text("Package: a\nVersion: 1\nArchitecture: all\n")
        command = [need("dpkg-deb"), f"-Z{compression}", "--build", "root", "a.deb"]
    else:
        (folder / "a.spec").write_text(
            f"%define _binary_payload {compression}\n%define _topdir {folder}\n"
            "%define __spec_install_post %{nil}\n%define _build_id_links none\n"
            "Name: a\nVersion: 1\nRelease: 1\nSummary: a\nLicense: MIT\nAutoReqProv: no\n"
            f"%description\n%install\ncp -a {folder}/root/. %buildroot\n%files\n/opt\n/usr\n"
        )
        command = [need("rpmbuild"), "-bb", "a.spec"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return next(folder.rglob(f"*.{kind}"))


@pytest.mark.parametrize(
    ("kind", "compression"),
    [
        *(("deb", each) for each in ("gzip", "xz", "zstd", "none")),
        *(("rpm", each) for each in ("w6.gzdio", "w6.xzdio", "w3.zstdio", "w.ufdio")),
    ],
)
def test_system_package_is_judged_as_installed(tmp_path, files, kind, compression):
    root = tmp_path / "root"
    make.with_leaf(root / "opt/a", make.runpath("/opt/a/lib"), leaf=f"lib/{LEAF}")
    other = make.old(root / "opt/a/libother.so.1.0", make.LEAF_CODE, "-Wl,-soname,libother.so.1")
    make.old(root / "usr/lib64/libuser.so", make.CALLS_LEAF, other)
    (root / "usr/lib64/libother.so.1").symlink_to("/opt/a/libother.so.1.0")
    (root / "opt/libnew.so").write_bytes(files["new"])
    (root / "opt/libtwin.so").hardlink_to(root / "opt/libnew.so")
    path = system_package(tmp_path, kind, compression)
    assert [error.file for error in check(path).errors] == ["opt/libnew.so", "opt/libtwin.so"]
    assert check(path, glibc="2.28").passed
    whole = path.read_bytes()
    for size in (50, 200, len(whole) // 2, len(whole) - 300):
        path.write_bytes(whole[:size])
        assert codes(check(path, glibc="2.28")) == ["file-unloadable"], size


def test_jar_may_load_a_library_under_another_name_first(tmp_path, files):
    members = {"libjni.so": files["lost"], "libleaf.so": files["leaf"]}
    report = check(pack(tmp_path / "a.jar", "zip", members))
    assert (report.passed, codes(report, "warning")) == (True, ["needs-preloading"])
    assert "name libleaf.so" in check(pack(tmp_path / "a.zip", "zip", members)).errors[0].message

    older = make.old(tmp_path / LEAF, "int other;").read_bytes()
    stale = pack(tmp_path / "b.jar", "zip", members | {"libleaf.so": older})
    assert [error.symbols for error in check(stale).errors] == [("leaf",)]


def test_wheel_may_take_symbols_from_another_of_its_parts(tmp_path, files):
    user = {"_c.so": make.old(tmp_path / "_c.so", make.CALLS_LEAF).read_bytes()}
    assert codes(check(pack(tmp_path / "a.whl", "zip", user))) == ["symbol-undefined"]
    report = check(pack(tmp_path / "b.whl", "zip", user | {LEAF: files["leaf"]}))
    assert (report.passed, codes(report, "warning")) == (True, ["symbol-undefined"])


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EIO, errno.EMFILE, errno.EFBIG])
def test_trouble_here_is_no_verdict(tmp_path, files, monkeypatch, number):
    def fail(*arguments):
        raise OSError(number, "trouble")

    path = pack(tmp_path / "a.tgz", "gz", good(files))
    for where, name in ((shutil, "copyfileobj"), (os, "pread")):
        with monkeypatch.context() as patch, pytest.raises(ToolFailed, match="trouble"):
            patch.setattr(where, name, fail)
            check(path)
