"""The value of --cuda-arch."""

import re

from hpcbuild.errors import Refused
from hpcbuild.toolchain.gpus import find_driver


def parse_architectures(text: str) -> tuple[int, ...]:
    """`70,80`, also as CMake (`70;80`), PyTorch (`7.0 8.0`) or nvcc (`sm_80`) write it."""
    if text.strip().lower() == "native":
        return _native()
    words = re.findall(r"[^,;\s]+", text)
    matches = [re.fullmatch(r"(?:sm_?)?([1-9][0-9]?)\.?([0-9])", word.lower()) for word in words]
    if not words or not all(matches):
        raise Refused(
            f"{text!r} is not a list of GPU architectures.",
            "Write it like --cuda-arch 70,80 or --cuda-arch native.",
        )
    return tuple(sorted({int(match[1] + match[2]) for match in matches if match}))


def _native() -> tuple[int, ...]:
    driver = find_driver()
    if driver is None or not driver.gpus:
        raise Refused(
            "--cuda-arch native needs a GPU, and this machine shows none.",
            "Name the architecture: --cuda-arch 70 (V100), 80 (A100) or 90 (H100).",
        )
    return tuple(sorted({gpu.architecture for gpu in driver.gpus}))
