"""The checksummed source store."""

from hpcbuild.sources.apt import debian_mirrors
from hpcbuild.sources.conda import CondaPin, fetch_conda, has_conda, install_conda
from hpcbuild.sources.debian import fetch_debian_binaries, has_debian_binaries, unpack_deb

__all__ = [
    "CondaPin",
    "debian_mirrors",
    "fetch_conda",
    "fetch_debian_binaries",
    "has_conda",
    "has_debian_binaries",
    "install_conda",
    "unpack_deb",
]
