"""Each verdict is checked twice: against `verify`, and against a real loader."""

import functools
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import elf_workshop as make
from support.loader_cases import CASES
from support.old_compiler import compile_c, old_runtime

from hpcbuild.cli import hpcbuild
from hpcbuild.verify import render_text, resolve_target, verify

DEPENDS_ON_THE_HOST = {"x86-64-v3", "x86-64-v4", "bundled_library_with_no_version_tables"}
VERDICTS = [
    pytest.param(name, *verdict, id=f"{name}-{verdict.glibc}")
    for name, (_, verdicts) in CASES.items()
    for verdict in verdicts
]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    @functools.cache
    def build(name):
        folder = tmp_path_factory.mktemp("case")
        CASES[name][0](folder)
        return folder

    return build


def imitate_2_26(folder):
    """No registry has glibc 2.26. This is 2.28 with its two newest versions renamed."""
    system, *rest = old_runtime("2.28").library_dirs
    for name in ("ld-linux-x86-64.so.2", "libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0"):
        content = (system / name).read_bytes()
        for version in (b"GLIBC_2.27\0", b"GLIBC_2.28\0"):
            content = content.replace(version, version.lower())
        (folder / name).write_bytes(content)
        (folder / name).chmod(0o755)
    return folder, *rest


@pytest.fixture(scope="module")
def really_loads(tmp_path_factory):
    """Whether the case works under the loader of `glibc`; None is this host's."""
    work = tmp_path_factory.mktemp("loaders")
    source = Path(make.__file__).with_name("dlopen_probe.c")
    probe = compile_c(source, work / "probe", "-rdynamic", "-ldl")
    systems = {glibc: old_runtime(glibc).library_dirs for glibc in ("2.17", "2.28")}
    systems["2.26"] = imitate_2_26(tmp_path_factory.mktemp("glibc-2.26"))

    def load(folder, glibc=None):
        program = folder / "program"
        command = [program] if program.exists() else [probe, folder / make.ENTRY]
        if glibc:
            loader, path = systems[glibc][0] / "ld-linux-x86-64.so.2", map(str, systems[glibc])
            command = [loader, "--inhibit-cache", "--library-path", ":".join(path), *command]
        return subprocess.run(command, cwd=work, env={}, capture_output=True).returncode == 0

    return load


@pytest.mark.parametrize(("name", "glibc", "loads", "word"), VERDICTS)
def test_verdict(built, really_loads, name, glibc, loads, word):
    assert really_loads(built(name), glibc) == loads
    result = CliRunner().invoke(hpcbuild, ["verify", str(built(name)), "--glibc-max", glibc])
    assert result.exit_code == (0 if loads else 1), result.output
    assert result.stdout.startswith("PASS" if loads else "FAIL")
    assert word in result.stdout
    assert word or "warning" not in result.stdout


@pytest.mark.parametrize("name", sorted(CASES.keys() - DEPENDS_ON_THE_HOST))
def test_agrees_with_the_loader_of_this_host(built, really_loads, name):
    report = verify([built(name)], resolve_target())
    assert report.passed == really_loads(built(name)), render_text(report)


def test_build_folder_counts_only_where_it_is_known_to_exist(tmp_path, really_loads):
    build, package = tmp_path / "build", tmp_path / "package"
    leaf = make.old(build / make.LEAF, make.LEAF_CODE)
    make.old(package / make.ENTRY, make.CALLS_LEAF, leaf, make.runpath(build))

    assert really_loads(package)
    assert verify([package], resolve_target()).passed
    assert not verify([package], resolve_target(), strict=True).passed
    assert make.check(package, library_path=[build]).findings == ()
    assert [finding.library for finding in make.check(package).errors] == [make.LEAF]
    leaf.unlink()
    assert not really_loads(package, "2.17")


def test_library_with_no_version_tables_is_refused_for_every_host(built):
    (error,) = make.check(built("bundled_library_with_no_version_tables")).errors
    assert (error.library, error.version, error.symbols) == (make.LEAF, "V2", ("leaf",))


def test_private_symbol_is_refused_even_where_it_happens_to_exist(tmp_path, really_loads):
    make.new(tmp_path / make.ENTRY, make.takes_address("__libc_fatal"))
    assert really_loads(tmp_path, "2.17")
    assert [finding.version for finding in make.check(tmp_path).errors] == ["GLIBC_PRIVATE"]
