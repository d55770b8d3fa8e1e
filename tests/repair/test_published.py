"""Published wheels, repaired for CentOS 7, under its loader and with its C++ runtime."""

import os
import subprocess
import sys
import xml.etree.ElementTree as ET
import zipfile
from pathlib import Path

import pytest
from support import microsoft
from support.old_compiler import old_runtime, toolchain
from support.operators import float8_tests, onnx_suite

from hpcbuild.errors import ToolFailed
from hpcbuild.process import run
from hpcbuild.repair import Goal, repair
from hpcbuild.repair.requirements import download_wheels, repair_requirements
from hpcbuild.toolchain.pins import SPARE_PYTHON
from hpcbuild.toolchain.pythons import provision_python
from hpcbuild.verify import resolve_target

CENTOS_7 = resolve_target(host="centos7")
NUMERICS = ["numpy==2.4.6", "scipy==1.17.1", "pytest", "hypothesis"]
STACK = [*NUMERICS, "onnxruntime==1.32.0", "pyarrow==27.0.0", "h5py==3.16.0"]
# PyTorch's CPU wheel is not on PyPI.
TORCH = os.environ.get("HPCBUILD_TEST_TORCH_WHEEL")
FOR_THE_STANDARD_LIBRARY = ["libssl.so.3", "libcrypto.so.3", "libbz2.so.1.0", "liblzma.so.5"]
OWN_TESTS = [
    *("numpy._core.tests.test_umath", "numpy.linalg.tests.test_linalg", "numpy.fft"),
    *("numpy.random.tests.test_generator_mt19937", "scipy.special.tests.test_basic"),
    *("scipy.linalg.tests.test_decomp_lu", "scipy.spatial.tests.test_kdtree"),
    "scipy.io.tests.test_mmio",
]


def core_of(wheel, version):
    with zipfile.ZipFile(wheel) as archive:
        return archive.extract(f"onnxruntime/capi/libonnxruntime.so.{version}", wheel.parent)


def operator_tests(library, is_old):
    """Name the tests that pass, in a process with no network."""
    code = """if True:
        import sys
        from support.old_compiler import old_runtime
        from support.operators import passed_operator_tests
        print(*passed_operator_tests(sys.argv[1], old_runtime() if sys.argv[2] else None))"""
    old_runtime(), microsoft.headers(), toolchain(), onnx_suite()
    env = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "PYTHONPATH": str(Path(__file__).parents[1])}
    command = ["unshare", "-rn", sys.executable, "-c", code, library, "old" * is_old]
    return set(run(command, env=env).split())


def test_microsofts_older_wheel_needs_no_added_library_for_sles_15(tmp_path):
    repaired = repair(microsoft.copy_wheel(tmp_path), resolve_target("2.26"), tmp_path / "out")
    # It needs CXXABI_1.3.11, which real hosts with glibc 2.26 have and manylinux_2_26 forbids.
    assert repaired.path.name == "onnxruntime-1.21.0-cp311-cp311-linux_x86_64.whl"
    assert not any("libhpcbuild" in change for change in repaired.changes)


@pytest.mark.parametrize("version", ["1.21.0", "1.32.0"])
def test_microsofts_wheel_passes_the_same_operator_tests(tmp_path, version):
    original = microsoft.copy_wheel(tmp_path, version)
    repaired = repair(original, CENTOS_7, tmp_path / "out").path
    with zipfile.ZipFile(repaired) as archive:
        archive.extractall(repaired.parent)
    with pytest.raises(ToolFailed, match=r"' not found"):
        operator_tests(core_of(original, version), is_old=True)
    wanted = operator_tests(core_of(original, version), is_old=False)
    assert operator_tests(core_of(repaired, version), is_old=True) == wanted
    assert len(wanted - float8_tests()) > 1100


def install(wheels, site):
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-compile"]
    platforms = ("manylinux_2_28_x86_64", "manylinux2014_x86_64", "linux_x86_64")
    pip += ["--python-version=3.11", *(f"--platform={each}" for each in platforms)]
    run([*pip, "--target", site, *wheels])
    return site


def python(site, *words, is_old=True):
    """Run CPython 3.11 with no network and no LD_ variable, and return its exit status."""
    command = [provision_python("3.11", offline=False), *words]
    env = {"PYTHONPATH": site, "HOME": site, "PATH": os.defpath}
    env |= {"ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"}
    if is_old:  # in a mount namespace where CentOS 7's libraries are the system's
        script = 'mount --bind /dev/null /etc/ld.so.cache && mount --bind "$0" /lib64 && exec "$@"'
        command = ["sh", "-c", script, system_folder(site), *command]
    return subprocess.run(["unshare", "-rnm", *command], env=env, cwd=site).returncode


def system_folder(site):
    folder = site.with_name("lib64")
    folder.mkdir(exist_ok=True)
    SPARE_PYTHON.provision(offline=False)  # for what the small interpreter leaves to the host
    others = [SPARE_PYTHON.folder / "lib" / name for name in FOR_THE_STANDARD_LIBRARY]
    era = [path for each in old_runtime().library_dirs for path in each.glob("*.so*")]
    for library in era + others:
        if not (folder / library.name).is_symlink():
            (folder / library.name).symlink_to(library)
    return folder


@pytest.fixture(scope="module")
def repaired_site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    wanted = [*STACK, *filter(None, [TORCH])]
    copies = repair_requirements(wanted, "3.11", Goal(CENTOS_7), folder / "wheels")
    return install([copy.path for copy in copies], folder / "site")


@pytest.mark.real_files
@pytest.mark.parametrize("first", ["", "libstdc++.so.6"])
def test_they_compute_together_in_one_python(repaired_site, first):
    assert python(repaired_site, Path(__file__).with_name("compute_together.py"), first) == 0


@pytest.mark.real_files
def test_numpys_and_scipys_own_tests_pass_as_they_do_unrepaired(repaired_site, tmp_path):
    originals = download_wheels(NUMERICS, "3.11", Goal(CENTOS_7), tmp_path / "wheels")
    outcomes = []
    for site in (repaired_site, install(originals, tmp_path / "site")):
        words = ["-m", "pytest", "-q", "-m", "not slow", "--junit-xml=report.xml", "--pyargs"]
        python(site, *words, *OWN_TESTS, is_old=site == repaired_site)
        cases = ET.parse(site / "report.xml").iter("testcase")
        outcomes.append({(c.get("classname"), c.get("name")): [e.tag for e in c] for c in cases})
    assert outcomes[0] == outcomes[1]
    assert sum(not remarks for remarks in outcomes[0].values()) > 5000
