import grp
import os
import stat

import pytest
from support.installs import fill, install

from hpcbuild.errors import Refused
from hpcbuild.install import ModuleOptions, Permissions, publish_module, staging


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture(params=[0o077, 0o000], ids=oct)
def umask(request):
    before = os.umask(request.param)
    yield
    os.umask(before)


def test_all_can_read_and_only_the_owner_write_whatever_the_umask(tmp_path, umask):
    prefix = install(tmp_path / "new" / "apps" / "toy")
    publish_module(prefix, ModuleOptions(tmp_path / "new" / "modules"), Permissions())
    found = {(path.is_dir(), mode(path)) for path in tmp_path.rglob("*")}
    assert found == {(True, 0o755), (False, 0o644)}
    assert mode(tmp_path) == 0o700  # it was there before


def test_a_group_install_is_closed_to_others(tmp_path, umask):
    group = grp.getgrgid(1 if os.geteuid() == 0 else os.getegid())
    with staging(tmp_path / "toy", Permissions(group.gr_name, "group", "group")) as draft:
        fill(draft, files=["bin/run", "lib/data"])
        (draft / "bin/run").chmod(0o700)
    prefix = tmp_path / "toy"
    modes = [mode(prefix / name) for name in ("", "bin", "bin/run", "lib/data")]
    assert modes == [0o2770, 0o2770, 0o770, 0o660]
    assert {path.stat().st_gid for path in (prefix, *prefix.rglob("*"))} == {group.gr_gid}


def test_a_link_does_not_pass_the_change_on(tmp_path):
    secret = tmp_path / "secret"
    secret.mkdir()
    (secret / "key").touch(0o600)
    with staging(tmp_path / "toy", Permissions()) as draft:
        (draft / "file").symlink_to(secret / "key")
        (draft / "folder").symlink_to(secret)
    assert mode(secret / "key") == 0o600


def test_an_unknown_group_is_refused():
    with pytest.raises(Refused, match="no group named no-such-group"):
        Permissions("no-such-group").check()
