"""The names under which users load a package."""

import re
from pathlib import PurePosixPath
from typing import Literal

from hpcbuild.finish import Manifest

Layout = Literal["flat", "hierarchical"]


def module_name(manifest: Manifest) -> str:
    """Such as onnxruntime/1.21.0-cuda11.2-sm70_80-glibc2.17.

    It has no hash, so that job scripts go on working when the site rebuilds a variant.
    """
    words = [manifest.version]
    if cuda := manifest.cuda:
        words.append(f"cuda{cuda.version}")
        if cuda.architectures:
            words.append("sm" + "_".join(map(str, cuda.architectures)))
    else:
        words.append("cpu")
    words += [f"{needed.package}{needed.version}" for needed in manifest.dependencies]
    toolchain = manifest.toolchain.get("name", "")
    if toolchain and not toolchain.startswith("manylinux"):  # those follow from CUDA and glibc
        words.append(toolchain)
    words.append(f"glibc{manifest.glibc_max}")
    return f"{_plain(manifest.package)}/{_plain('-'.join(words))}"


def module_folder(manifest: Manifest, layout: Layout) -> PurePosixPath:
    """The folder under the module root that belongs on MODULEPATH."""
    if layout == "flat":
        return PurePosixPath()
    return PurePosixPath(f"cuda/{_plain(manifest.cuda.version)}" if manifest.cuda else "Core")


def _plain(text: str) -> str:
    return re.sub(r"^\.|[^A-Za-z0-9._-]", "_", text)
