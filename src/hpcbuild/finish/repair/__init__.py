"""Retarget a binary that misses a glibc ceiling only in libm, with no compiler."""

from hpcbuild.finish.repair.api import Repaired, repair
from hpcbuild.finish.repair.binary import Repairer

__all__ = ["Repaired", "Repairer", "repair"]
