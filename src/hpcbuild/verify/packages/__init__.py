"""What particular packages need beyond the loader's rules. Each has a module, listed here."""

import re
from typing import Protocol

from hpcbuild.verify.cuda import CudaExpectation
from hpcbuild.verify.inspection import Inspection
from hpcbuild.verify.packages import onnxruntime, redisai


class PackageRules(Protocol):
    PROVIDED_SYMBOLS: re.Pattern[str]  # that the package's own process gives to its plug-ins

    def check(self, inspection: Inspection, cuda: CudaExpectation) -> None:
        """Called when all inputs are loaded. A module finds its own files, if there are any."""


# RedisAI comes first, since its backend brings in ONNX Runtime.
PACKAGES: tuple[PackageRules, ...] = (redisai, onnxruntime)
