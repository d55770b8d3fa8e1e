import shutil

import pytest
from support.origins import put, serving
from support.sites import new_home
from support.upgrade import SOURCE, Upgrade, write_recipe


@pytest.fixture
def server(tmp_path):
    with serving(tmp_path / "served") as running:
        put(running.folder / "extra.tar.gz", SOURCE)
        yield running


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """A home that has compiled both versions, so that a test compiles only what it is about."""
    folder = tmp_path_factory.mktemp("compiled")
    write_recipe(folder / "recipes", put(folder / "extra.tar.gz", SOURCE))
    upgrade = _upgrade(folder, folder / "recipes", folder.as_uri())
    upgrade.run("1.0")
    upgrade.run("2.0")
    return folder


@pytest.fixture
def upgrade_from(compiled, server, tmp_path):
    """Version 1.0 installed, and 2.0 either in the cache or not even downloaded."""

    def prepare(*, is_compiled):
        upgrade = _upgrade(tmp_path / "user", compiled / "recipes", server.url)
        left_out = shutil.ignore_patterns(*[] if is_compiled else ["*-2.0-*"])
        shutil.copytree(compiled / "home/packages", upgrade.home / "packages", ignore=left_out)
        upgrade.run("1.0")
        return upgrade

    return prepare


def _upgrade(folder, recipes, mirror):
    env = new_home(folder / "home") | {
        "HPCBUILD_SOURCES": str(folder / "home/sources"),
        "HPCBUILD_RECIPE_PATH": str(recipes),
        "HPCBUILD_ORIGINS": "mirror",
        "HPCBUILD_MIRRORS": f"https://toy.invalid/={mirror}/",
    }
    return Upgrade(folder, env)
