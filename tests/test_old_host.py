"""Follow the manual as a user of an old cluster would."""

import itertools
import json
import os
import shutil
import subprocess

import pytest
import yaml
from support import examples
from support.needs import need
from support.old_host import (
    USER,
    copy_checkout,
    mirror_files,
    mirror_the_tool,
    old_host,
    shipped_origins,
)
from support.origins import commit_files, git, put, tar_bytes
from support.sites import HPCBUILD
from support.toys import RECIPES, toy_plan

from hpcbuild import pipeline, sources
from hpcbuild.cuda import locate_cuda
from hpcbuild.paths import home
from hpcbuild.toolchain.pins import origins_of

SITE = "install_root: ~/apps\nmodule_root: ~/site-modules\nglibc_max: 2.26\n"
NVIDIA_MODULE = """
setenv("{variable}", "{home}")
prepend_path("PATH", "{home}/bin")
prepend_path("LD_LIBRARY_PATH", "{libraries}")
"""
INFER_C = r"""
#include <onnxruntime_c_api.h>
#include <stdio.h>
#define TRY(call) if ((status = ort->call)) return puts(ort->GetErrorMessage(status)), 1

int main(void) {
  const OrtApi* ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  OrtStatus* status; OrtEnv* env; OrtSession* session; OrtMemoryInfo* memory;
  OrtValue *input, *output = NULL;
  const char *input_name = "x", *output_name = "y";
  float x[] = {1, 2, 3, 4, 5, 6}, *y;
  int64_t shape[] = {2, 3};
  TRY(CreateEnv(ORT_LOGGING_LEVEL_ERROR, "infer", &env));
  TRY(CreateSession(env, "model.onnx", NULL, &session));
  TRY(CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
  TRY(CreateTensorWithDataAsOrtValue(
      memory, x, sizeof x, shape, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
  TRY(Run(session, NULL, &input_name, (const OrtValue**)&input, 1, &output_name, 1, &output));
  TRY(GetTensorMutableData(output, (void**)&y));
  return printf("%g %g %g %g\n", y[0], y[1], y[2], y[3]) < 0;
}
"""


def install_the_tool(host, checkout):
    """Afterwards the user's shell has the site's settings and the tool, and the proxy is busy."""
    mirror_the_tool(host.mirror.folder)
    host.give(checkout, "~/hpcbuild")
    profile = host.outside("~/.bash_profile")
    profile.write_text(host.example("docs/setup.md", "Behind a proxy or with mirrors"))
    host.run("cd hpcbuild\n" + host.example("docs/setup.md", "On a host with Python 3.6"))
    # The tool alone: its Python and that one's programs are not to pass for the host's.
    host.run("mkdir bin; ln -s ~/hpcbuild-env/bin/hpcbuild bin")
    profile.write_text(profile.read_text() + "PATH=~/bin:$PATH\n")
    count = itertools.count(1)
    host.proxy.on_request = lambda: next(count) % 20 or host.proxy.faults.append(503)


def carry_in(host, site_file, env):
    """Fetch on this machine, and unpack the folder where the user can only read it."""
    folder = site_file.with_name("carried")
    subprocess.run([*HPCBUILD, "site", "fetch", site_file, "-o", folder], env=env, check=True)
    shutil.move(folder, host.outside("/carried"))


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    with old_host(folder) as running:
        install_the_tool(running, copy_checkout(folder / "checkout"))
        yield running


@pytest.fixture(scope="module")
def recipes(host, tmp_path_factory):
    """The toys, with a source in Debian and one that only git can get."""
    need("git")
    mirror = host.mirror.folder
    pipeline.fetch_inputs(toy_plan())
    sources.fetch(origins_of("git"), offline=False)
    mirror_files(mirror, shipped_origins())
    tarball = "extra_2.orig.tar.gz"
    sha256 = put(mirror / "debian/pool/main/e/extra" / tarball, tar_bytes({"extra/a": ""}))
    commit = commit_files(mirror / "github/toys/more", {"a": ""})
    git(mirror / "github/toys/more", "update-server-info")
    origins = {
        "extra": {"debian": tarball, "suite": "trixie", "sha256": sha256},
        "more": {"git": "https://github.com/toys/more/.git", "commit": commit},
    }
    pins = {name: {"version": "2", "license": "MIT", "origins": [o]} for name, o in origins.items()}
    folder = shutil.copytree(RECIPES, tmp_path_factory.mktemp("site") / "recipes")
    (folder / "toy/conandata.yml").write_text(yaml.safe_dump({"sources": {"1.0": pins}}))
    return folder


@pytest.mark.old_host
def test_the_host_is_bare_and_old(host):
    assert not host.run("type -P apt-get git gcc cc python python3 || true").stdout
    assert host.run("id -u").stdout == "1000\n"
    report = json.loads(host.run("hpcbuild doctor --json").stdout)
    assert (report["host"]["glibc"], report["module_system"]) == ("2.17", "Lmod")
    assert "11.2" in report["fetchable_cuda"]
    host.run("hpcbuild verify --host centos7 ~/hpcbuild-env/lib/python3.15/site-packages")


@pytest.mark.old_host
def test_a_program_is_built_through_the_proxy_and_runs_from_its_module(host, recipes):
    host.give(recipes, "~/recipes")
    done = host.run("HPCBUILD_RECIPE_PATH=~/recipes hpcbuild build toyapp --module-root ~/modules")
    assert "; trying again" in done.stderr
    assert "Fetching git-" in done.stderr.replace("conda-forge ", "")
    assert host.run("module use ~/modules; module load toyapp; toyapp").stdout == "42\n"
    host.run(f"hpcbuild test {done.stdout}")


@pytest.mark.old_host
def test_a_carried_folder_needs_nothing_of_the_host(host, recipes, tmp_path):
    site_file = recipes.with_name("site.yaml")
    site_file.write_text(SITE + "recipes: recipes\nmatrix: {package: toyapp, cuda: none}\n")
    settings = {
        "HPCBUILD_MIRRORS": f"https://github.com/={(host.mirror.folder / 'github').as_uri()}",
        "HPCBUILD_SOURCES": str(tmp_path / "store"),
        "HPCBUILD_CARRIED_SOURCES": str(sources.store_folder().parent),
        "HPCBUILD_DEBIAN_MIRROR": str(host.mirror.folder / "debian"),
    }
    carry_in(host, site_file, os.environ | settings)
    host.proxy.requests.clear()
    # As a site's Python 3.6 module would leave it.
    carried = "HPCBUILD_HOME=~/other-cache PYTHONHOME=/opt/python/3.6 /carried/hpcbuild"
    host.run(f"{carried} site build --offline /carried/site/site.yaml")
    assert host.run("module use ~/site-modules; module load toyapp; toyapp").stdout == "42\n"
    host.run(f"{carried} build toy --glibc-max 2.26 --prefix ~/toy; {carried} cache clean --all")
    assert not host.proxy.requests


@pytest.mark.cuda_build
def test_the_real_package_with_the_site_s_cuda_online_and_carried(tmp_path):
    request = {"cuda": "11.2", "cuda_arch": "80", "glibc_max": "2.26", "python": "3.12"}
    plan = pipeline.make_plan(pipeline.Request("onnxruntime", **request))
    pipeline.fetch_inputs(plan)
    cuda = locate_cuda(plan.cuda, fetch=True, offline=False)
    cudnn_home = cuda.cudnn_library_dir.parent
    # The compiler cache knows objects by these paths, so the host has the same ones. Another
    # layout gives fetched folders other names, and so there these two are the site's own.
    checkout = copy_checkout(tmp_path / "checkout")
    layout = checkout / "toolchains/fetched-cuda.toml"
    layout.write_text(layout.read_text().replace('"include" =', '"x" = ["(x)"]\n"include" ='))

    with old_host(tmp_path, read_only=[cuda.home, cudnn_home]) as host:
        for name, variable, folder, libraries in (
            ("cuda/11.2", "CUDA_HOME", cuda.home, cuda.library_dirs[0]),
            ("cudnn/8.9", "CUDNN_HOME", cudnn_home, cuda.cudnn_library_dir),
        ):
            text = NVIDIA_MODULE.format(variable=variable, home=folder, libraries=libraries)
            put(host.outside(f"/modules/{name}.lua"), text.encode())
        install_the_tool(host, checkout)
        mirror_files(host.mirror.folder, shipped_origins())
        os.chown(host.outside(home()), USER, USER)
        (home() / "ccache").mkdir(exist_ok=True)
        host.give(home() / "ccache", home() / "ccache")
        examples.write_examples(host.outside("~"))
        host.outside("~/infer.c").write_text(INFER_C)
        with host.outside("~/.bash_profile").open("a") as profile:
            profile.write(f"export HPCBUILD_HOME={home()}\n")

        def check(modules):
            loaded = f"module use {modules}; module load onnxruntime\n"
            in_c = "$HPCBUILD_HOME/toolchains/gcc-13-*/bin/*-gcc infer.c -lonnxruntime; ./a.out"
            python = "$HPCBUILD_HOME/toolchains/cpython-3.12-*/bin/python3.12"
            for command in (in_c, f"{python} infer.py model.onnx cpu"):
                printed = host.run(loaded + command).stdout
                assert list(map(float, printed.split())) == examples.ANSWER

        options = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in request.items())
        build = f"hpcbuild ort {options} --module-root ~/modules"
        prefix = host.outside(host.run(f"module load cuda cudnn; {build}").stdout.strip())
        assert (prefix / "lib/libonnxruntime_providers_cuda.so").is_file()
        assert not list(prefix.rglob("libcudart*"))
        check("~/modules")

        site_file = tmp_path / "site/site.yaml"
        matrix = "matrix: {package: onnxruntime, cuda: 11.2, cuda_arch: 80, python: 3.12}\n"
        installs = "cuda_installs: {11.2: {modules: [cuda/11.2, cudnn/8.9]}}\n"
        put(site_file, (SITE + matrix + installs).encode())
        carry_in(host, site_file, os.environ | {"PYTHONPATH": str(checkout / "src")})
        host.run("hpcbuild cache clean packages sources toolchains")
        host.proxy.requests.clear()
        done = host.run("/carried/hpcbuild site build --offline /carried/site/site.yaml")
        assert "Compiling" in done.stderr
        assert not host.proxy.requests
        check("~/site-modules")
