"""A CycloneDX bill of materials: what is linked in, and what comes along."""

import json
import uuid
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

from hpcbuild.files import fingerprint
from hpcbuild.finish.manifest import DependencyRecord, Manifest, SourceRecord

SBOM = PurePosixPath("share/hpcbuild/sbom.cdx.json")
Json = dict[str, Any]


def write_sbom(root: Path, manifest: Manifest) -> None:
    path = root / SBOM
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(_bill(manifest), indent=2) + "\n")


def _bill(manifest: Manifest) -> Json:
    package = _package(manifest)
    components = [
        *{part["bom-ref"]: part for part in map(_source, manifest.sources)}.values(),
        *map(_dependency, manifest.dependencies),
        *_nvidia(manifest),
        *(_file(name, sha256) for name, sha256 in manifest.files.items() if _is_binary(name)),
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
    component |= {"description": manifest.description, "properties": _properties(facts)}
    if manifest.homepage:
        component["externalReferences"] = [{"type": "website", "url": manifest.homepage}]
    return component


def _source(source: SourceRecord) -> Json:
    component = _library("source", source.name, source.version, source.license)
    component["properties"] = _properties({"origin": source.origin, "checksum": source.checksum})
    if source.checksum.startswith("sha256:"):
        component["hashes"] = _hashes(source.checksum.removeprefix("sha256:"))
    return component


def _dependency(dependency: DependencyRecord) -> Json:
    component = _library("dependency", dependency.package, dependency.version)
    return component | {"properties": _properties({"identity": dependency.identity})}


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


def _file(name: str, sha256: str) -> Json:
    return {"type": "file", "bom-ref": f"file:{name}", "name": name, "hashes": _hashes(sha256)}


def _is_binary(name: str) -> bool:
    path = PurePosixPath(name)
    return ".so" in path.suffixes or path.parts[0] in ("bin", "libexec")


def _hashes(sha256: str) -> list[Json]:
    return [{"alg": "SHA-256", "content": sha256}]


def _properties(facts: dict[str, str]) -> list[Json]:
    return [{"name": f"hpcbuild:{name}", "value": value} for name, value in facts.items()]
