import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from compression import zstd

import pytest
from click.testing import CliRunner
from support.needs import need
from support.old_compiler import as_on_centos_7, compile_c, old_runtime

from hpcbuild.cli import hpcbuild
from hpcbuild.elf import read_elf
from hpcbuild.errors import CheckFailed, Refused
from hpcbuild.files import hash_files
from hpcbuild.finish.edits import patchelf
from hpcbuild.loadtest import Launcher
from hpcbuild.ownership import names_in
from hpcbuild.process import run
from hpcbuild.repair import repair
from hpcbuild.verify import resolve_target, verify

TARGET = resolve_target("2.17")
MATH = "#include <math.h>\ndouble answer(double x) { return expf(x) + pow(x, x) + log2(x); }\n"
PRINTS = '#include <stdio.h>\nvoid prints(void) { puts(""); }\n'
TOO_NEW = "int gettid(void); int thread(void) { return gettid(); }\n"
SUPPLIED = """#include <sys/random.h>
    int fcntl64(int, int, ...); float expf32(float);
    double answer(double x) { long n; return fcntl64(-1, 1) + getrandom(&n, 6, 0) + expf32(x); }"""
GPU_CORE = "void OrtGetApiBase() {} void OrtSessionOptionsAppendExecutionProvider_CUDA() {}\n"
PROVIDER = "void Provider_GetHost(void); void GetProvider() { Provider_GetHost(); }"


def new_library(path, source=MATH + PRINTS, *flags, math=True):
    """Linked against this host's glibc, as other people's binaries are."""
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [need("cc"), "-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-o", path]
    subprocess.run(
        [*command, "-xc", "-", "-xnone", *flags, *["-lm"] * math], input=source.encode(), check=True
    )
    return path


def linked_to(library, run_path):
    return "-Wl,--no-as-needed", library, f"-Wl,-rpath,{run_path}"


@pytest.fixture(scope="module")
def old_answer(tmp_path_factory):
    """What answer(2) gives under the real glibc 2.17, or else the loader's complaint."""
    source = """#include <dlfcn.h>
        #include <stdio.h>
        int main(int n, char **v) {
          void *library = dlopen(v[1], RTLD_NOW);
          if (!library) return puts(dlerror()) < 0;
          return printf("%.3f", ((double (*)(double))dlsym(library, "answer"))(2)) < 0;
        }"""
    program = compile_c(source, tmp_path_factory.mktemp("old") / "answer", "-ldl")
    return lambda library: run([*Launcher(program, old_runtime()).loader, program, library])


def alone(folder):
    return new_library(folder / "libx.so")


def with_no_other_version(folder):
    return new_library(folder / "libx.so", MATH, "-nostdlib")


def with_no_sections(folder):
    with alone(folder).open("r+b") as file:
        for offset, size in ((40, 8), (60, 4)):  # e_shoff; e_shnum and e_shstrndx
            os.pwrite(file.fileno(), bytes(size), offset)
    return folder / "libx.so"


def with_a_neighbour(folder):
    new_library(folder / "libx.so", MATH, *linked_to(new_library(folder / "liby.so"), "$ORIGIN"))
    return folder


def with_absolute_paths(folder):
    inner = new_library(folder / "deps/liby.so")
    new_library(folder / "real/libx.so", MATH, *linked_to(inner, inner.parent)).chmod(0o555)
    (folder / "libx.so").symlink_to(folder / "real/libx.so")
    return folder


def gpu_package(folder):
    new_library(folder / "libonnxruntime.so.1.20.0", GPU_CORE + MATH)
    shared = new_library(folder / "libonnxruntime_providers_shared.so", "void Provider_GetHost(){}")
    new_library(folder / "libonnxruntime_providers_cuda.so", PROVIDER, shared)
    (folder / "libx.so").symlink_to("libonnxruntime.so.1.20.0")
    return folder


def needing_a_rebuild(folder):
    return new_library(folder / "libx.so", MATH + TOO_NEW)


def with_quadruple_math(folder):
    return new_library(folder / "libx.so", MATH + "void expf128(); void f() { expf128(); }")


def with_a_supplied_function(folder):
    new_library(folder / "deep/libx.so", SUPPLIED)
    (folder / "libx.so").symlink_to("deep/libx.so")
    return folder


def with_no_versions_at_all(folder):
    library = new_library(folder / "libx.so", SUPPLIED, "-nostdlib", math=False)
    patchelf(library, "--add-needed", "libm.so.6")
    return folder


def with_a_library_of_nvidias(folder):
    return new_library(alone(folder).with_name("libcudart-0123abcd.so.12")).parent


def in_a_jar(folder):
    with zipfile.ZipFile(folder.with_name("a.jar"), "w") as jar:
        jar.write(new_library(folder / "libx.so", SUPPLIED), "libx.so")
    return folder.with_name("a.jar")


def without_its_neighbour(folder):
    return with_a_neighbour(folder) / "libx.so"


def without_a_sound_neighbour(folder):
    new_library(without_its_neighbour(folder).with_name("liby.so"), PRINTS)
    return folder / "libx.so"


def gpu_core_alone(folder):
    return gpu_package(folder) / "libonnxruntime.so.1.20.0"


def gpu_package_with_no_provider(folder):
    (gpu_package(folder) / "libonnxruntime_providers_cuda.so").unlink()
    return folder


def with_a_broken_file(folder):
    (with_a_neighbour(folder) / "libpage.so").write_text("<html>")
    return folder


def is_suggested(*paths):
    report = verify(paths, TARGET)
    assert not report.passed
    return {error.input for error in report.errors if "run `hpcbuild repair " in error.fix}


@pytest.mark.parametrize(
    "make",
    [
        alone,
        with_no_other_version,
        with_no_sections,
        with_a_neighbour,
        with_absolute_paths,
        gpu_package,
        with_a_supplied_function,
        with_no_versions_at_all,
    ],
)
def test_what_verify_suggests_is_repaired_and_runs_on_the_old_glibc(tmp_path, make, old_answer):
    source = make(tmp_path / "in")
    source.chmod(0o700)
    before = hash_files(tmp_path / "in", names_in(tmp_path / "in"))
    assert is_suggested(source)
    assert re.search("version `GLIBC_2.2|undefined symbol", old_answer(tmp_path / "in/libx.so"))

    path = repair(source, TARGET, tmp_path / "out").path

    assert hash_files(tmp_path / "in", names_in(tmp_path / "in")) == before
    shutil.rmtree(tmp_path / "in")
    assert list((tmp_path / "out").iterdir()) == [path]
    assert path.stat().st_mode & 0o777 == 0o700
    assert verify([path], TARGET).passed
    assert old_answer(path / "libx.so" if path.is_dir() else path) == "12.389"


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (needing_a_rebuild, "symbols: gettid\n  fix:     Rebuild"),
        (with_quadruple_math, "symbols: expf128\n  fix:     `repair` cannot help: only glibc's"),
        (with_a_library_of_nvidias, "NVIDIA's libraries are never changed"),
        (in_a_jar, "Java would not find"),
        (without_its_neighbour, "liby.so is needed, but is outside"),
        (without_a_sound_neighbour, "liby.so is needed, but is outside"),
        (gpu_core_alone, "libonnxruntime_providers_cuda.so"),
        (gpu_package_with_no_provider, "libonnxruntime_providers_cuda.so is missing"),
        (with_a_broken_file, "libpage.so is an HTML"),
    ],
)
def test_what_verify_does_not_suggest_is_refused_with_nothing_left(tmp_path, make, complaint):
    source = make(tmp_path / "in")
    assert not is_suggested(source)
    with pytest.raises(CheckFailed) as caught:
        repair(source, TARGET, tmp_path / "out/deep")
    assert complaint in caught.value.cause + caught.value.fix
    assert not (tmp_path / "out").exists()


def test_of_several_inputs_those_are_suggested_that_can_be_repaired_alone(tmp_path):
    folder = with_a_neighbour(tmp_path / "a")
    paths = (folder / "libx.so", folder / "liby.so", needing_a_rebuild(tmp_path / "b"))
    assert is_suggested(*paths) == {str(folder / "liby.so")}


def test_a_missing_library_does_not_turn_the_advice_into_a_rebuild(tmp_path):
    absent = new_library(tmp_path / "libthreads.so.1", PRINTS)
    source = new_library(tmp_path / "in/libx.so", MATH, *linked_to(absent, "$ORIGIN"))
    fixes = [error.fix for error in verify([source], TARGET).errors if error.library == "libm.so.6"]
    assert fixes and all(fix.startswith("`repair` mends this, once") for fix in fixes)


def test_a_gpu_build_with_no_provider_is_repaired_for_the_cpu(tmp_path, old_answer):
    source = gpu_package_with_no_provider(tmp_path / "in")
    words = ["repair", str(source), "--host=centos7", "--cuda=none", "-o", str(tmp_path / "o")]
    assert CliRunner().invoke(hpcbuild, words).exit_code == 0
    assert old_answer(tmp_path / "o/in/libx.so") == "12.389"


def test_single_files_share_the_library_beside_them_and_record_their_changes(tmp_path, old_answer):
    for name in ("libx.so", "liby.so"):
        copy = repair(new_library(tmp_path / name, SUPPLIED), TARGET, tmp_path / "out").path
        assert old_answer(copy) == "12.389"
        assert b"getrandom@GLIBC_2.25 is supplied\n" in copy.read_bytes()[-400:]
    assert len(list((tmp_path / "out").iterdir())) == 3


def test_a_copy_can_be_repaired_again_for_an_older_host(tmp_path, old_answer):
    first = repair(
        with_a_supplied_function(tmp_path / "in"), resolve_target("2.26"), tmp_path / "a"
    )
    second = repair(first.path, TARGET, tmp_path / "b").path
    assert old_answer(second / "libx.so") == "12.389"
    assert (second / "hpcbuild-repair.txt").read_text().count("Repaired by hpcbuild") == 2


@pytest.mark.parametrize("tool", ["strip", "patchelf"])
def test_other_tools_can_still_work_on_the_copy(tmp_path, tool, old_answer):
    copy = repair(new_library(tmp_path / "libx.so", SUPPLIED), TARGET, tmp_path / "out").path
    main = "double answer(double); int main() { return answer(2); }"
    program = compile_c(main, tmp_path / "main", copy, f"-Wl,-rpath,{copy.parent}")
    if tool == "strip":
        run([need("strip"), copy])
    else:
        patchelf(copy, "--set-rpath", f"$ORIGIN:/{'long' * 99}")
    assert old_answer(copy) == "12.389"
    assert subprocess.run([program]).returncode == 12


def test_a_library_does_not_grow_by_its_zero_filled_memory(tmp_path, old_answer):
    source = new_library(tmp_path / "libx.so", MATH + "char common_block[1 << 30];")
    copy = repair(source, TARGET, tmp_path / "out").path
    assert copy.stat().st_size < 2 * source.stat().st_size
    assert old_answer(copy) == "12.389"


@pytest.mark.parametrize("kind", ["-pie", "-no-pie"])
def test_a_program_starts_by_itself_on_the_old_glibc(tmp_path, kind):
    source = """#include <math.h>
        #include <sys/random.h>
        char zeros[1 << 20];
        int main(int n) { lgamma(n - 1.5); return getrandom(zeros, 9, 0) + signgam + zeros[9]; }"""
    program = tmp_path / "program"
    flags = [f"--sysroot={old_runtime('2.28').loader.parents[1]}", "-fno-builtin", "-w"]
    compile_c(source, program, kind, *flags, "-lm")
    copy = repair(program, TARGET, tmp_path / "out").path
    assert subprocess.run([copy]).returncode == 8
    old_copy, environment = as_on_centos_7(copy)
    assert subprocess.run([old_copy], env=environment).returncode == 8


def test_only_versions_above_the_ceiling_change(tmp_path):
    path = repair(alone(tmp_path / "in"), resolve_target("2.28"), tmp_path / "out").path
    versions = {
        symbol.name: symbol.need.version for symbol in read_elf(path).imports if symbol.need
    }
    assert (versions["expf"], versions["pow"]) == ("GLIBC_2.27", "GLIBC_2.2.5")


def test_the_command_takes_a_folder_that_the_host_has(tmp_path):
    site = new_library(tmp_path / "site/liby.so", PRINTS)
    source = new_library(tmp_path / "libx.so", MATH, *linked_to(site, "$ORIGIN"))
    words = [
        "repair",
        source,
        "--host=centos7",
        "--library-path",
        site.parent,
        "-o",
        tmp_path / "o",
    ]
    result = CliRunner().invoke(hpcbuild, list(map(str, words)))
    assert (result.exit_code, result.stdout) == (0, f"{tmp_path}/o/libx.so\n")


@pytest.mark.parametrize("out", [".", "in", "in/deep", "taken", "file"])
def test_no_input_and_no_earlier_file_is_overwritten(tmp_path, out):
    source = with_a_neighbour(tmp_path / "in")
    (tmp_path / "taken").mkdir()
    for name in ("taken/in", "file"):
        (tmp_path / name).write_text("mine")
    before = hash_files(tmp_path, names_in(tmp_path))
    with pytest.raises(Refused) as caught:
        repair(source, TARGET, tmp_path / out)
    assert "remove" not in caught.value.fix.lower()
    assert hash_files(tmp_path, names_in(tmp_path)) == before


@pytest.mark.parametrize("name", ["libx.so", "demo-1.0-7-py2.py3-none-linux_x86_64.whl"])
def test_a_taken_name_is_refused_before_the_input_is_judged(tmp_path, name):
    source = needing_a_rebuild(tmp_path) if name == "libx.so" else make_wheel(tmp_path)
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).symlink_to("gone")
    with pytest.raises(Refused, match="exists already"):
        repair(source, TARGET, tmp_path / "out")


def test_the_next_run_removes_what_a_killed_one_left(tmp_path):
    source, out = make_wheel(tmp_path), tmp_path / "out"
    code = f"""if True:
        import os, pathlib
        from hpcbuild.repair import repair
        from hpcbuild.verify import resolve_target
        pathlib.Path.rename = lambda *_: os.kill(os.getpid(), 9)
        repair(pathlib.Path("{source}"), resolve_target("2.17"), pathlib.Path("{out}"))"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    assert list(out.iterdir())
    assert [repair(source, TARGET, out).path] == list(out.iterdir())


@pytest.mark.parametrize(
    ("name", "written"),
    [("a.tgz", "a.tgz"), *((f"a.tar{s}", "a.tar.gz") for s in ("", ".xz", ".bz2", ".zst"))],
)
def test_a_tarball_keeps_its_links_modes_and_other_files(tmp_path, name, written, old_answer):
    folder = gpu_package(tmp_path / "in")
    (folder / "notes").write_text("text")
    (folder / "notes").chmod(0o640)
    (folder / "second.so").hardlink_to(folder / "libonnxruntime.so.1.20.0")
    compression = {"tgz": "gz", "xz": "xz", "bz2": "bz2"}.get(name.rpartition(".")[2], "")
    with tarfile.open(tmp_path / name, f"w:{compression}") as archive:
        archive.add(folder, "top")
        members = [(m.name, m.type, m.mode, m.linkname) for m in archive.getmembers()]
    if name.endswith(".zst"):
        (tmp_path / name).write_bytes(zstd.compress((tmp_path / name).read_bytes()))

    path = repair(tmp_path / name, TARGET, tmp_path / "out").path

    assert path.name == written
    with tarfile.open(path) as archive:
        assert [(m.name, m.type, m.mode & 0o777, m.linkname) for m in archive] == [
            *((name, kind, mode & 0o777, link) for name, kind, mode, link in members),
            ("top/hpcbuild-repair.txt", tarfile.REGTYPE, 0o644, ""),
        ]
    run([need("tar"), "xf", path, "-C", tmp_path])
    assert (tmp_path / "top/notes").read_text() == "text"
    assert old_answer(tmp_path / "top/second.so") == "12.389"


def make_wheel(folder, *flags, source=MATH):
    path = folder / "demo-1.0-7-py2.py3-none-manylinux_2_31_x86_64.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.write(new_library(folder / "libx.so", source, *flags), "demo/lib, x.so")
        info = "demo-1.0.dist-info"
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n")
        text = "Wheel-Version: 1.0\r\nTag: py3-none-manylinux_2_31_x86_64\r\nBuild: 7\r\n\r\n"
        wheel.writestr(f"{info}/WHEEL", text)
        wheel.writestr(f"{info}/RECORD", "")
        wheel.writestr(f"{info}/RECORD.jws", "")
    return path


def test_a_wheel_gets_the_oldest_true_tag_and_a_record_that_holds(tmp_path, old_answer):
    path = repair(make_wheel(tmp_path), resolve_target("2.26"), tmp_path / "out").path
    assert path.name == "demo-1.0-7-py2.py3-none-manylinux2010_x86_64.manylinux_2_12_x86_64.whl"
    with zipfile.ZipFile(path) as wheel:
        lines = io.TextIOWrapper(wheel.open("demo-1.0.dist-info/WHEEL")).read().splitlines()
        assert not any(name.endswith(".jws") for name in wheel.namelist())
    assert lines[:3] == ["Wheel-Version: 1.0", "Build: 7", "Tag: py2-none-manylinux2010_x86_64"]
    run([sys.executable, "-m", "wheel", "unpack", path, "-d", tmp_path])  # it checks each hash
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--target", tmp_path]
    run([*pip, "--platform=manylinux2014_x86_64", path])
    assert old_answer(tmp_path / "demo/lib, x.so") == "12.389"


def test_added_libraries_are_found_wherever_pip_puts_a_file(tmp_path, old_answer):
    source = make_wheel(tmp_path, source=SUPPLIED)
    with zipfile.ZipFile(source, "a") as wheel:
        for name in ("platlib/more/libx.so", "data/share/libx.so", "scripts/libx.so"):
            wheel.write(tmp_path / "libx.so", f"demo-1.0.data/{name}")
    path = repair(source, TARGET, tmp_path / "out").path
    run([sys.executable, "-m", "pip", "install", "--no-index", "--prefix", tmp_path / "p", path])
    assert [old_answer(each) for each in (tmp_path / "p").rglob("lib*x.so")] == ["12.389"] * 4


def test_a_wheel_that_counts_on_cuda_meets_no_policy(tmp_path):
    cudart = new_library(tmp_path / "libcudart.so.12", PRINTS)
    wheel = make_wheel(tmp_path, *linked_to(cudart, "$ORIGIN"))
    assert repair(wheel, TARGET, tmp_path / "out").path.name.endswith("-none-linux_x86_64.whl")


def test_a_zip_keeps_its_name(tmp_path):
    source = make_wheel(tmp_path).rename(tmp_path / "a.zip")
    with zipfile.ZipFile(repair(source, TARGET, tmp_path / "out").path) as repaired:
        assert repaired.filename.endswith("out/a.zip")
        assert repaired.namelist() == [*zipfile.ZipFile(source).namelist(), "hpcbuild-repair.txt"]
        for old in zipfile.ZipFile(source).infolist():
            new = repaired.getinfo(old.filename)
            assert (new.date_time, new.external_attr) == (old.date_time, old.external_attr)
