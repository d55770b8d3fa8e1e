import os
import shlex

import pytest
from support import microsoft
from support.needs import need

from hpcbuild.errors import ToolFailed
from hpcbuild.finish import finish_tree
from hpcbuild.process import run

PROGRAM = """
#include <onnxruntime_c_api.h>
#include <stdio.h>
int main(void) { return puts(OrtGetApiBase()->GetVersionString()) < 0; }
"""


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    root = microsoft.unpack_package(tmp_path_factory.mktemp("package") / "first")
    finish_tree(root)
    return root.rename(root.with_name("moved here"))


def configure(folder, prefix, languages, text):
    head = f"cmake_minimum_required(VERSION 3.19)\nproject(user {languages})\n"
    (folder / "CMakeLists.txt").write_text(head + text)
    run([need("cmake"), "-S", folder, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}"])


def test_cmake_builds_a_program_after_a_move(tmp_path, moved):
    (tmp_path / "main.c").write_text(PROGRAM)
    text = """find_package(onnxruntime REQUIRED)
        add_executable(user main.c)
        target_link_libraries(user onnxruntime::onnxruntime)"""
    configure(tmp_path, moved, "C", text)
    run([need("cmake"), "--build", tmp_path])
    assert run([tmp_path / "user"], env={}) == "1.21.0\n"


@pytest.mark.parametrize("wanted", ["1.17", "1.21.0 EXACT", "1.20...1.21"])
def test_cmake_accepts_a_version_that_fits(tmp_path, moved, wanted):
    text = f'find_package(onnxruntime {wanted})\nfile(WRITE found "${{onnxruntime_VERSION}}")'
    configure(tmp_path, moved, "NONE", text)
    assert (tmp_path / "found").read_text() == "1.21.0"


@pytest.mark.parametrize("wanted", ["1.22", "0.5", "1.20 EXACT", "1.17...1.20", "1.17...<1.21"])
def test_cmake_rejects_a_version_that_does_not(tmp_path, moved, wanted):
    with pytest.raises(ToolFailed, match=r"version: 1\.21\.0"):
        configure(tmp_path, moved, "NONE", f"find_package(onnxruntime {wanted} REQUIRED)")


def test_pkg_config_builds_a_program_after_a_move(tmp_path, moved):
    (tmp_path / "main.c").write_text(PROGRAM)
    env = os.environ | {"PKG_CONFIG_PATH": str(moved / "lib/pkgconfig")}
    flags = run([need("pkg-config"), "--cflags", "--libs", "libonnxruntime >= 1.21"], env=env)
    run([need("cc"), "main.c", "-o", "user", *shlex.split(flags)], cwd=tmp_path)
    assert run([tmp_path / "user"], env={}) == "1.21.0\n"
