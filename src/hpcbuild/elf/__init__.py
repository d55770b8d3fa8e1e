"""What an ELF file says: frozen facts, no judgement. Nothing here runs or loads the file."""

from hpcbuild.elf.fatbin import DeviceCode, read_device_code
from hpcbuild.elf.headers import MACHINES, MAGIC
from hpcbuild.elf.model import ElfFile, Import, Kind, Section, Segment, VersionNeed
from hpcbuild.elf.reader import is_elf, read_defined_versions, read_elf
from hpcbuild.elf.window import MalformedElf

__all__ = [
    "MACHINES",
    "MAGIC",
    "DeviceCode",
    "ElfFile",
    "Import",
    "Kind",
    "MalformedElf",
    "Section",
    "Segment",
    "VersionNeed",
    "is_elf",
    "read_defined_versions",
    "read_device_code",
    "read_elf",
]
