import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.installs import names_in
from support.namespaces import namespace
from support.needs import need
from support.old_compiler import as_on_centos_7
from support.origins import put
from support.sites import HEAD, SiteCommands, new_home, write_site
from support.upgrade import PINS, SOURCE

from hpcbuild.errors import Refused
from hpcbuild.process import run
from hpcbuild.site import bundle
from hpcbuild.site.bundle import write_bundle
from hpcbuild.site.loading import load_site
from hpcbuild.verify import render_text, resolve_target, verify

NOBODY = ("--reuid=65534", "--regid=65534", "--clear-groups", "--no-new-privs")


def test_relative_inputs_come_along_and_the_copy_plans_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "install_tool", lambda prefix, requirements: prefix.mkdir())
    monkeypatch.setattr(bundle, "fetch_inputs", lambda plan: None)
    text = "modules: {templates: ../templates}\nmatrix: {package: toyapp, cuda: none}"
    put(tmp_path / "git/templates/module.lua.jinja", b"")
    site = load_site(write_site(tmp_path / "git/cluster", text))
    for _ in range(2):
        write_bundle(site, tmp_path / "carried")
    shutil.rmtree(tmp_path / "git")
    copy = tmp_path / "carried/site/cluster/site.yaml"
    assert names_in(copy.parent) == ["recipes", "site.lock", "site.yaml"]
    assert names_in(copy.parent / "recipes") == ["toy", "toyapp"]
    assert [each.name for each in load_site(copy).variants] == [v.name for v in site.variants]


def test_a_carried_folder_leaks_nothing_and_keeps_edits(tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "install_tool", lambda prefix, requirements: prefix.mkdir())
    monkeypatch.setattr(bundle, "fetch_inputs", lambda plan: None)
    text = "matrix: {package: toy, version: 2.0, cuda: none, sources: {extra: checkout}}"
    file = write_site(tmp_path / "site", text)
    pins = (PINS % ("a" * 64)).replace("https://", "https://me:SEKRET@")
    put(tmp_path / "site/recipes/toy/conandata.yml", pins.encode())
    for name in ("checkout/.git/config", "recipes/toy/.git/config"):
        put(tmp_path / "site" / name, b"url = https://me:SEKRET@git.invalid/x.git")
    put(tmp_path / "site/checkout/private.c", b"code")
    (tmp_path / "site/checkout/private.c").chmod(0o600)
    put(tmp_path / "elsewhere/more.c", b"linked")
    (tmp_path / "site/recipes/toy/more").symlink_to(tmp_path / "elsewhere")
    site, carried = load_site(file), tmp_path / "carried"
    write_bundle(site, carried)
    files = [path for path in carried.rglob("*") if path.is_file()]
    assert not [path for path in files if b"SEKRET" in path.read_bytes()]
    assert (carried / "site/checkout/private.c").stat().st_mode & 0o077 == 0
    shutil.move(tmp_path / "elsewhere", tmp_path / "away")
    assert load_site(carried / "site/site.yaml").variants[0].name == site.variants[0].name

    shutil.move(tmp_path / "away", tmp_path / "elsewhere")
    for name in ("site.yaml", "recipes/toy/code/toy.h", "checkout/new.c"):
        (carried / "site" / name).write_text("edited there")
    write_bundle(site, carried)
    kept = [path for path in carried.rglob("*") if path.is_file() and ".kept-" in str(path)]
    assert [path.read_text() for path in kept] == ["edited there"] * 3


def test_a_folder_with_other_files_is_refused(tmp_path):
    site = load_site(write_site(tmp_path / "site", "matrix: {package: toy, cuda: none}"))
    put(tmp_path / "mine/python", b"mine")
    with pytest.raises(Refused, match="holds other files"):
        write_bundle(site, tmp_path / "mine")


@pytest.fixture(scope="module")
def carried(tmp_path_factory):
    """Fetched under umask 077, then moved. The place where it was made is gone."""
    origin = tmp_path_factory.mktemp("connected")
    head = HEAD.replace("apps", "~/apps").replace("modules", "~/modules")
    file = write_site(origin, "matrix: {package: toy, version: 2.0, cuda: none}", head)
    (origin / "recipes/toy/conandata.yml").write_text(PINS % put(origin / "extra.tar.gz", SOURCE))
    env = new_home(origin / "home") | {
        "HPCBUILD_MIRRORS": f"https://toy.invalid/={origin.as_uri()}/"
    }
    strict = ("sh", "-c", 'umask 077; exec "$@"', "sh")
    SiteCommands(file, env, strict).run("fetch", "--output", origin / "folder")
    with tempfile.TemporaryDirectory() as elsewhere:  # pytest's own folders are closed to others
        Path(elsewhere).chmod(0o755)
        folder = Path(shutil.move(origin / "folder", Path(elsewhere, "carried in")))
        shutil.rmtree(origin)
        yield folder


@pytest.mark.real_files
def test_it_builds_with_no_network_as_an_unprivileged_user(carried):
    home = carried.with_name("user")
    home.mkdir()
    # As a site's Python 3.6 module would leave it.
    env = {"PATH": "/usr/bin:/bin", "HOME": str(home), "PYTHONHOME": "/opt/python/3.6"}
    with namespace("") as inside:
        os.chown(home, 65534, 65534)
        command = [*inside.enter, need("setpriv"), *NOBODY, carried / "hpcbuild", "site", "build"]
        command += ["--offline", "--json", carried / "site/site.yaml"]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [each["outcome"] for each in json.loads(done.stdout)["variants"]] == ["built"]
    assert (home / "modules/toy/2.0-cpu-glibc2.26.lua").stat().st_uid == 65534


@pytest.mark.real_files
def test_its_python_and_every_library_suit_centos_7(carried):
    python = carried / "python"
    report = verify([python], resolve_target(host="centos7"), library_path=[python / "lib"])
    assert report.passed, render_text(report)

    program, env = as_on_centos_7(python / "bin/python3")
    imports = "import conan.api.conan_api, hpcbuild.site, rattler, sqlite3, ssl, compression.zstd"
    script = f"{imports}, os; print(os.confstr('CS_GNU_LIBC_VERSION'))"
    assert run([program, "-I", "-c", script], env=env) == "glibc 2.17\n"
