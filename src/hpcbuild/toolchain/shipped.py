"""The data files under toolchains/."""

import functools
import tomllib
from typing import Any

from hpcbuild.paths import TOOLCHAINS


@functools.cache
def shipped(name: str) -> dict[str, Any]:
    return tomllib.loads((TOOLCHAINS / f"{name}.toml").read_text(encoding="utf-8"))
