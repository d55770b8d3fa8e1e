"""Load a package and run a model through it, under a chosen loader."""

from hpcbuild.loadtest.gate import run_load_tests
from hpcbuild.loadtest.probes import add_probes

__all__ = ["add_probes", "run_load_tests"]
