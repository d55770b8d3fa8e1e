"""The ONNX Runtime recipe's means of saving time, on small projects with the real tools."""

import ctypes
import random
import re
import sys

import pytest
from support.old_compiler import toolchain

from hpcbuild.paths import RECIPES
from hpcbuild.process import run

CMAKE = RECIPES / "onnxruntime/cmake"
BYTES = bytes([*range(256), *random.Random(0).randbytes(5000), 0])


def listed(data, separator=", "):
    return separator.join(f"0x{byte:02x}" for byte in data)


@pytest.mark.parametrize(
    ("numbers", "data", "is_rewritten"),
    [
        (listed(BYTES), BYTES, True),
        (f"\r\n  {listed(BYTES, ',' + chr(10))},\n", BYTES, True),
        ("0x1, 0xa, 0x00", b"\1\n\0", True),
        ("0x01, 0x02", b"\1\2", False),
        ("0x01, 17, 0x00", b"\1\21\0", False),
        ("0x01 + 0x02, 0x00", b"\3\0", False),
        ("0x01, /* 0x02, */ 0x00", b"\1\0", False),
    ],
    ids=["one line", "many lines", "one digit", "no final zero", "decimal", "a sum", "a comment"],
)
def test_an_array_keeps_its_bytes_and_its_size(tmp_path, numbers, data, is_rewritten):
    source = tmp_path / "cubin.cc"
    source.write_text(
        f"extern const unsigned char code[] = {{{numbers}}};\nextern const int size = sizeof code;"
    )
    run([sys.executable, CMAKE / "arrays_as_strings.py", tmp_path])
    assert ("{" not in source.read_text()) == is_rewritten

    run([toolchain().cxx, "-shared", source, "-o", tmp_path / "cubin.so"], env=toolchain().env)
    library = ctypes.CDLL(tmp_path / "cubin.so")
    size = ctypes.c_int.in_dll(library, "size").value
    assert bytes((ctypes.c_ubyte * size).in_dll(library, "code")) == data


def build(folder, batches, *, last_line="", jobs=1):
    """A library that links an archive, as ONNX Runtime's does. Each job's start and end."""
    for name in "abcdef":
        (folder / f"{name}.c").write_text(f"int {name}(void) {{ return 0; }}\n")
    (folder / "batches.txt").write_text(batches)
    (folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.28)
        project(toy C)
        include({CMAKE}/schedule.cmake)
        include({CMAKE}/unity_batches.cmake)
        add_library(archive STATIC a.c b.c c.c)
        add_library(shared SHARED d.c e.c f.c)
        target_link_libraries(shared archive)
        set(HPCBUILD_SOURCES {folder})
        hpcbuild_apply_batches({folder}/batches.txt)
        hpcbuild_start_long_jobs_first()
        {last_line}
    """)
    tools = toolchain()
    choices = [f"-DCMAKE_MAKE_PROGRAM={tools.tools['ninja']}", f"-DCMAKE_C_COMPILER={tools.cc}"]
    run([tools.tools["cmake"], "-GNinja", "-Bout", *choices], cwd=folder, env=tools.env)
    ninja = [tools.tools["ninja"], f"-j{jobs}", "shared", "long_jobs_first"]
    run(ninja, cwd=folder / "out", env=tools.env)
    log = (folder / "out/.ninja_log").read_text()
    rows = re.findall(r"^(\d+)\t(\d+)\t\d+\t\S*/(\w+)\.c\.o\t", log, re.MULTILINE)
    return {name: (int(start), int(end)) for start, end, name in rows}


def test_the_longest_job_starts_first_in_whichever_target(tmp_path):
    batches = "archive middle.c 20\nb.c\nc.c\n\nshared short.c 9\ne.c\n\nshared long.c 100\nf.c\n"
    assert list(build(tmp_path, batches)) == ["long", "middle", "short", "a", "d"]


def test_heavy_jobs_take_turns_while_the_others_do_not(tmp_path):
    limit = "hpcbuild_limit_heavy_jobs(1 shared absent)"
    spans = build(tmp_path, "shared long.c 100\nf.c\n", last_line=limit, jobs=8)
    first, second, third = sorted(spans[name] for name in ("d", "e", "long"))
    assert first[1] <= second[0] and second[1] <= third[0]
    assert max(spans[name][0] for name in "abc") <= second[0]
