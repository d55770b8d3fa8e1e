"""The way that docs/setup.md gives to install the tool on a host with glibc 2.17 and Python 3.6."""

import os
import subprocess
from pathlib import Path

import pytest
from support.needs import need
from support.old_compiler import as_on_centos_7

# pip asks this module which manylinux tags the host accepts.
OLD_TAGS = "def manylinux_compatible(major, minor, arch): return (major, minor) <= (2, 17)"


@pytest.mark.real_files
def test_python_and_every_dependency_load_on_glibc_2_17(tmp_path):
    prefix, checkout = tmp_path / "env", Path(__file__).parents[1]
    python = prefix / "bin/python3.12"
    (tmp_path / "_manylinux.py").write_text(OLD_TAGS)
    as_if_old = os.environ | {"CONDA_OVERRIDE_GLIBC": "2.17", "PYTHONPATH": str(tmp_path)}
    for command in (
        [
            need("micromamba"),
            "create",
            "-y",
            "-p",
            prefix,
            "-c",
            "conda-forge",
            "python=3.12",
            "pip",
        ],
        [python, "-m", "pip", "install", "--prefer-binary", checkout],
    ):
        subprocess.run(command, env=as_if_old, check=True)

    old_python, env = as_on_centos_7(python)

    def run(*words):
        return subprocess.check_output([old_python, *words], env=env, text=True, cwd=tmp_path)

    modules = "os, conan.cli.cli, pydantic, rattler, ssl, yaml._yaml, zlib_ng.zlib_ng, zstandard"
    assert (
        run("-c", f"import {modules}; print(os.confstr('CS_GNU_LIBC_VERSION'))") == "glibc 2.17\n"
    )
    assert "glibc2.17" in run("-m", "hpcbuild", "ort", "--cuda", "none", "--dry-run")
    packages = prefix / "lib/python3.12/site-packages"
    run("-m", "hpcbuild", "verify", "--host", "centos7", packages, prefix / "bin/patchelf")
