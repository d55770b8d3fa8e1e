"""Turn what a build left into a package: ELF files, layout, manifest, SBOM and tarball."""

from hpcbuild.finish.contents import changed_files, foreign_files
from hpcbuild.finish.manifest import (
    MANIFEST,
    CudaRecord,
    DependencyRecord,
    Manifest,
    SourceRecord,
    read_manifest,
)
from hpcbuild.finish.sealing import seal

__all__ = [
    "MANIFEST",
    "CudaRecord",
    "DependencyRecord",
    "Manifest",
    "SourceRecord",
    "changed_files",
    "foreign_files",
    "read_manifest",
    "seal",
]
