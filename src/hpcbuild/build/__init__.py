"""Plan a build and carry it out. Nothing else talks to Conan."""

from hpcbuild.build.package_cache import is_cached
from hpcbuild.build.pipeline import fetch_inputs, has_inputs, install_plan, mention_cuda
from hpcbuild.build.plan import Plan, Request, make_plan
from hpcbuild.build.settings import Outcome, Settings

__all__ = [
    "Outcome",
    "Plan",
    "Request",
    "Settings",
    "fetch_inputs",
    "has_inputs",
    "install_plan",
    "is_cached",
    "make_plan",
    "mention_cuda",
]
