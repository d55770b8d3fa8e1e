"""Record what went into a package and what it holds, in a manifest and a bill of materials."""

import json
import uuid
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

lazy from pydantic import TypeAdapter, ValidationError

from hpcbuild import __version__
from hpcbuild.errors import Refused
from hpcbuild.files import fingerprint, hash_files
from hpcbuild.ownership import names_in

FORMAT_VERSION = 1
MANIFEST = PurePosixPath("share/hpcbuild/manifest.json")
SBOM = MANIFEST.with_name("sbom.cdx.json")
PREBUILT = "prebuilt"  # the toolchain's name where others did the compiling

Json = dict[str, Any]


class DamagedManifest(Refused):
    """There is no manifest, or none that can be trusted."""


@dataclass(frozen=True)
class CudaRecord:
    version: str  # X.Y, as asked for
    toolkit_version: str = ""
    cudnn_version: str = ""
    architectures: tuple[int, ...] = ()
    ptx: int | None = None


@dataclass(frozen=True)
class SourceRecord:
    name: str
    version: str
    license: str
    origin: str
    checksum: str  # "sha256:HEX", or "git:COMMIT"


@dataclass(frozen=True)
class DependencyRecord:
    package: str
    version: str
    identity: str


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """It holds no time and no path, so the same build gives the same bytes."""

    format_version: int = FORMAT_VERSION
    package: str
    version: str
    description: str = ""
    homepage: str = ""
    license: str = ""
    notices: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)  # for a module, with "{prefix}" in them
    options: dict[str, str] = field(default_factory=dict)
    pythons: tuple[str, ...] = ()  # the versions that it holds a Python package for
    identity: str
    build_key: str = ""
    hpcbuild_version: str = __version__
    glibc_max: str
    host: str | None = None
    cuda: CudaRecord | None = None
    toolchain: dict[str, str] = field(default_factory=dict)
    left_out: tuple[str, ...] = ()
    sources: tuple[SourceRecord, ...] = ()
    dependencies: tuple[DependencyRecord, ...] = ()
    files: dict[str, str] = field(default_factory=dict)  # path in the prefix: SHA-256
    links: dict[str, str] = field(default_factory=dict)  # path in the prefix: the link's text


def read_manifest(prefix: Path) -> Manifest:
    path = prefix / MANIFEST
    if not path.is_file():
        raise DamagedManifest(
            f"{prefix} is not a package that hpcbuild installed: it has no {MANIFEST}.",
            "Name the folder that holds the package's lib and share.",
        )
    try:
        stored = json.loads(path.read_bytes())
        if (found := stored["format_version"]) != FORMAT_VERSION:
            raise Refused(
                f"{path} has format {found}, and this hpcbuild reads {FORMAT_VERSION}.",
                "Use the release of hpcbuild that made the package.",
            )
        manifest = TypeAdapter(Manifest).validate_python(stored)
    except ValidationError as error:
        first = error.errors()[0]
        raise _damaged(path, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise _damaged(path, "it is not a JSON object with a format_version") from error
    for name in map(PurePosixPath, [*manifest.files, *manifest.links]):
        if name.is_absolute() or ".." in name.parts or "\0" in str(name):
            raise _damaged(path, f"it lists {name}, which is not in the package")
    return manifest


def changed_files(prefix: Path, manifest: Manifest) -> list[str]:
    """Name what the manifest lists that is now missing or different. This reads every byte."""
    hashes, links = hash_files(prefix, manifest.files), _read_links(prefix, manifest.links)
    differing = (manifest.files.items() - hashes.items()) | (manifest.links.items() - links.items())
    return sorted(name for name, _ in differing)


def foreign_files(prefix: Path, manifest: Manifest) -> list[str]:
    """Name the files and links that someone else put in the prefix. This reads none of them."""
    return sorted(set(names_in(prefix)) - {str(MANIFEST), *manifest.files, *manifest.links})


def seal(root: Path, manifest: Manifest) -> Manifest:
    """Write the bill of materials, then the manifest, which is returned with its file hashes."""
    names = [name for name in names_in(root) if name not in (str(MANIFEST), str(SBOM))]
    listed = replace(manifest, files=hash_files(root, names), links=_read_links(root, names))
    (root / MANIFEST).parent.mkdir(parents=True, exist_ok=True)
    (root / SBOM).write_text(json.dumps(_bill_of_materials(listed), indent=2) + "\n")
    sealed = replace(listed, files=listed.files | hash_files(root, [str(SBOM)]))
    (root / MANIFEST).write_text(json.dumps(asdict(sealed), indent=2) + "\n")
    return sealed


def _read_links(root: Path, names: Iterable[str]) -> dict[str, str]:
    return {name: str((root / name).readlink()) for name in names if (root / name).is_symlink()}


def _damaged(path: Path, reason: str) -> Refused:
    return DamagedManifest(
        f"{path} is damaged: {reason}.", "Run the command that installed it again."
    )


def _bill_of_materials(manifest: Manifest) -> Json:
    """Describe the package in CycloneDX."""
    package = _package(manifest)
    components = [
        *{part["bom-ref"]: part for part in map(_source, manifest.sources)}.values(),
        *(
            _library("dependency", each.package, each.version) | _facts(identity=each.identity)
            for each in manifest.dependencies
        ),
        *_nvidia(manifest),
        *(
            {"type": "file", "bom-ref": f"file:{name}", "name": name} | _hashed(sha256)
            for name, sha256 in manifest.files.items()
            if ".so" in PurePosixPath(name).suffixes or name.startswith(("bin/", "libexec/"))
        ),
    ]
    tool = {"type": "application", "name": "hpcbuild", "version": manifest.hpcbuild_version}
    # Neither the clock nor chance enters, so the same package has the same bill.
    serial = uuid.uuid5(uuid.NAMESPACE_OID, fingerprint([package, components]))
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": serial.urn,
        "version": 1,
        "metadata": {"tools": {"components": [tool]}, "component": package},
        "components": components,
        "dependencies": [
            {"ref": package["bom-ref"], "dependsOn": [part["bom-ref"] for part in components]}
        ],
    }


def _package(manifest: Manifest) -> Json:
    component = _library("package", manifest.package, manifest.version, manifest.license)
    facts = {"identity": manifest.identity, "glibc_max": manifest.glibc_max}
    facts |= {f"toolchain:{name}": value for name, value in manifest.toolchain.items()}
    component |= {"description": manifest.description} | _facts(**facts)
    if manifest.homepage:
        component["externalReferences"] = [{"type": "website", "url": manifest.homepage}]
    return component


def _source(source: SourceRecord) -> Json:
    component = _library("source", source.name, source.version, source.license)
    component |= _facts(origin=source.origin, checksum=source.checksum)
    if source.checksum.startswith("sha256:"):
        component |= _hashed(source.checksum.removeprefix("sha256:"))
    return component


def _nvidia(manifest: Manifest) -> list[Json]:
    if not (cuda := manifest.cuda):
        return []
    versions = {"cuda-toolkit": cuda.toolkit_version or cuda.version, "cudnn": cuda.cudnn_version}
    return [
        _library("nvidia", name, version, "LicenseRef-NVIDIA-Proprietary")
        for name, version in versions.items()
        if version
    ]


def _library(role: str, name: str, version: str, licence: str = "") -> Json:
    component: Json = {
        "type": "library",
        "bom-ref": f"{role}:{name}@{version}",
        "name": name,
        "version": version,
        "purl": f"pkg:generic/{quote(name, safe='')}@{quote(version, safe='')}",
    }
    if licence:
        component["licenses"] = [{"expression": licence}]
    return component


def _hashed(sha256: str) -> Json:
    return {"hashes": [{"alg": "SHA-256", "content": sha256}]}


def _facts(**facts: str) -> Json:
    return {"properties": [{"name": f"hpcbuild:{k}", "value": v} for k, v in facts.items()]}
