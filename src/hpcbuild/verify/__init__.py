"""Will this binary load on that host? A model of glibc's loader, and rules for packages."""

from hpcbuild.verify.api import verify
from hpcbuild.verify.cuda import CudaExpectation
from hpcbuild.verify.render import render_text
from hpcbuild.verify.report import Finding, Report
from hpcbuild.verify.resolve import resolve_target
from hpcbuild.verify.target import Target
from hpcbuild.verify.this_host import describe_this_host

__all__ = [
    "CudaExpectation",
    "Finding",
    "Report",
    "Target",
    "describe_this_host",
    "render_text",
    "resolve_target",
    "verify",
]
