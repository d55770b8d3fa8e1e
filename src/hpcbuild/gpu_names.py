"""GPU architectures as people write them. 80 stands for sm_80."""

import re

from hpcbuild.errors import Refused


def is_native(text: str) -> bool:
    return text.strip().lower() == "native"


def parse_architecture_list(text: str) -> tuple[int, ...]:
    """`70,80`, also as CMake (`70;80`), PyTorch (`7.0 8.0`) or nvcc (`sm_80`) write it."""
    words = re.findall(r"[^,;\s]+", text)
    matches = [re.fullmatch(r"(?:sm_?)?([1-9][0-9]?)\.?([0-9])", word.lower()) for word in words]
    if not words or not all(matches):
        raise Refused(
            f"{text!r} is not a list of GPU architectures.",
            "Write it like --cuda-arch 70,80 or --cuda-arch native.",
        )
    return tuple(sorted({int(match[1] + match[2]) for match in matches if match}))
