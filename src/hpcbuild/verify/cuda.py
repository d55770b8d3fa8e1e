"""Whether a package suits the CUDA and the GPUs that the user expects."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcbuild.elf import DeviceCode, MalformedElf, read_device_code
from hpcbuild.verify import nvidia
from hpcbuild.verify.inputs import Input
from hpcbuild.verify.inspection import Inspection
from hpcbuild.verify.library import File
from hpcbuild.verify.report import Finding
from hpcbuild.versions import Version


@dataclass(frozen=True)
class CudaExpectation:
    version: Version | None
    architectures: tuple[int, ...] = ()  # 80 stands for sm_80
    library_dirs: tuple[Path, ...] = ()  # of the host's CUDA and cuDNN

    @property
    def wants_gpu(self) -> bool:
        return bool(self.version or self.architectures)


def asked_libraries(file: File) -> set[str]:
    return {*file.needed, *file.unlinked_libraries}


def has_kernels(file: File) -> bool:
    return any(section.name == ".nv_fatbin" for section in file.elf.sections)


def uses_cuda(file: File) -> bool:
    return has_kernels(file) or any(map(nvidia.product_of, (file.name, *asked_libraries(file))))


def load_cudnn_parts(inspection: Inspection) -> None:
    """libcudnn opens the rest of cuDNN later, with dlopen, so those files must load too."""
    for file in list(inspection.first_load):
        if re.fullmatch(r"libcudnn\.so\.[0-9]+", file.name):
            for path in sorted(file.origin.glob(file.name.replace(".so.", "_*.so.", 1))):
                part = inspection.catalog.open(file.origin, path.name)
                if isinstance(part, File) and part not in inspection.first_load:
                    inspection.load(part, inspection.input_of(file), [file])


def check_cuda(inspection: Inspection, expected: CudaExpectation) -> None:
    """For any package. Each folder and archive is one package, and so are all loose files."""
    packages: dict[Input | None, list[File]] = defaultdict(list)
    for file in inspection.first_load:
        source = inspection.input_of(file)
        packages[None if source.kind == "file" else source].append(file)
    known_cpu_only = {each.input for each in inspection.findings if each.code == "cpu-only"}
    for files in packages.values():
        users = list(filter(uses_cuda, files))
        own = [file for file in users if not nvidia.product_of(file.name)] or users
        if not own:
            message = "has nothing that uses CUDA"
            finding = Finding("error", "cpu-only", message, "Use a GPU build.")
            source = inspection.input_of(files[0])
            if source.label not in known_cpu_only:
                inspection.add_at(source, "", finding)
            continue
        for file in own:
            inspection.add(file, _check_major(file, expected.version) if expected.version else ())
        check_device_code(inspection, own, expected.architectures)


def _check_major(file: File, version: Version) -> Iterator[Finding]:
    for name in sorted(asked_libraries(file)):
        major = nvidia.cuda_major(name)
        if major and major != version[0]:
            message = f"is built for CUDA {major} (it needs {name}), not for CUDA {version}"
            fix = f"Use a build for CUDA {version[0]}, or load CUDA {major}."
            yield Finding("error", "cuda-major", message, fix, library=name)
            return


def check_device_code(
    inspection: Inspection, files: Sequence[File], architectures: tuple[int, ...]
) -> None:
    """The files count together. Findings go to the one with the most device code."""
    code: dict[File, tuple[DeviceCode, ...]] = {}
    for file in files if architectures else ():
        try:
            code[file] = read_device_code(file.elf)
        except MalformedElf as error:
            code[file] = ()
            inspection.add(file, [Finding("error", "device-code", f"is {error.reason}", error.fix)])
    containers = [container for found in code.values() for container in found]
    for architecture in architectures:
        largest = max(code, key=lambda file: len(code[file]))
        inspection.add(largest, _check_architecture(containers, architecture))


def _check_architecture(containers: Sequence[DeviceCode], wanted: int) -> Iterator[Finding]:
    """Machine code runs on later GPUs of its own generation. PTX runs on any later GPU."""
    containers = [found for found in containers if found.machine_code or found.ptx]
    native = [any(wanted // 10 * 10 <= a <= wanted for a in c.machine_code) for c in containers]
    by_ptx = [any(arch <= wanted for arch in found.ptx) for found in containers]
    usable = sum(map(max, native, by_ptx))
    present = [f"sm_{arch}" for arch in sorted({a for c in containers for a in c.machine_code})]
    present += [f"PTX {arch}" for arch in sorted({a for c in containers for a in c.ptx})]
    has = f"it has {', '.join(present) or 'none'}"
    fix = f"Use a build for sm_{wanted}."
    if not usable:
        yield Finding("error", "device-code", f"has no device code for sm_{wanted}; {has}", fix)
    elif usable < len(containers) / 2:  # a few kernels for newer GPUs alone are normal
        message = f"has code for sm_{wanted} in only {usable} of {len(containers)} modules; {has}"
        yield Finding("warning", "device-code", message, fix)
    elif sum(native) < len(containers) / 2:
        message = f"runs on sm_{wanted} only by compiling PTX at start-up; {has}"
        fix += " Otherwise the driver must be as new as the CUDA that built it."
        yield Finding("warning", "device-code", message, fix)
