import os
import shutil
import struct
import sys
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given, settings
from hypothesis import strategies as st
from support import elf_workshop as make
from support.device_code import with_device_code
from support.old_compiler import old_runtime

from hpcbuild.elf import MalformedElf, is_elf, read_defined_versions, read_elf
from hpcbuild.verify import CudaExpectation, render_text
from hpcbuild.versions import Version


def by_pyelftools(path):
    """Imports, exports and needed libraries, read through the section headers."""
    with path.open("rb") as stream:
        elf = ELFFile(stream)
        section = elf.get_section_by_name
        needs = {
            aux["vna_other"]: (need.name, aux.name)
            for need, auxes in section(".gnu.version_r").iter_versions()
            for aux in auxes
        }
        imports, exports = set(), set()
        for index, symbol in enumerate(section(".dynsym").iter_symbols()):
            if symbol["st_info"]["bind"] == "STB_LOCAL":
                continue
            need = needs.get(section(".gnu.version").get_symbol(index)["ndx"])
            if symbol["st_shndx"] == "SHN_UNDEF" or need:
                imports.add((symbol.name, need, symbol["st_info"]["bind"] == "STB_WEAK"))
            else:
                exports.add(symbol.name)
        return imports, exports, tuple(t.needed for t in section(".dynamic").iter_tags("DT_NEEDED"))


def by_us(path):
    elf = read_elf(path)
    imports = {(each.name, each.need and each.need[:2], each.is_weak) for each in elf.imports}
    return imports, elf.exports, elf.needed


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    source = with_device_code(make.EXPF_CODE, [[("sm", 80), ("ptx", 80)]])
    flags = ("-lm", "-s", make.runpath("$ORIGIN:/a"), make.versioned(folder, "V1"))
    small = "-Wl,-z,noseparate-code,-z,norelro,-z,x86-64-v2"
    return make.new(folder / "libsample.so", source, *flags, small)


@pytest.mark.parametrize("name", ["libm.so.6", "libpthread.so.0", "libgcc_s.so.1", "ls"])
def test_agrees_with_pyelftools_on_real_files(name):
    folders = (*old_runtime().library_dirs, Path("/bin"))
    path = next(folder / name for folder in folders if (folder / name).exists())
    assert by_us(path) == by_pyelftools(path)


@pytest.mark.parametrize("style", ["gnu", "sysv", "both"])
@pytest.mark.parametrize("visibility", ["default", "hidden"])
def test_finds_every_symbol_without_sections(tmp_path, style, visibility):
    flags = ("-lm", f"-Wl,--hash-style={style}", f"-fvisibility={visibility}")
    path = make.new(tmp_path / "liba.so", make.EXPF_CODE, *flags)
    expected = by_pyelftools(path)
    assert by_us(make.drop_sections(path)) == expected


def test_facts(sample):
    elf = read_elf(sample)
    assert (elf.machine, elf.kind, elf.soname) == ("x86_64", "library", "libsample.so")
    assert (elf.rpath, elf.runpath, elf.isa_level) == ((), ("$ORIGIN", "/a"), 2)
    assert elf.defined_versions == read_defined_versions(sample) == ("V1",)
    assert "entry" in elf.exports_by_version["V1"]
    assert read_elf(Path(sys.executable)).kind == "program"


def test_offsets_locate_the_version_tables(sample):
    elf, content = read_elf(sample), sample.read_bytes()
    (expf,) = (each for each in elf.imports if each.name == "expf")
    in_versym = struct.unpack_from("<H", content, elf.versym_offset + 2 * expf.number)
    in_need = struct.unpack_from("<H", content, expf.need.offset + 6)
    assert in_versym == in_need == (expf.need.number,)
    assert struct.unpack_from("<HH", content, expf.need.library_offset) == (1, 1)


@pytest.mark.parametrize(
    ("offset", "value", "machine"),
    [(18, 3, "i386"), (18, 190, "cuda"), (18, 200, "machine 200"), (4, 1, "x86_64 (32-bit)")],
)
def test_other_machines_are_named_and_not_parsed(sample, tmp_path, offset, value, machine):
    elf = read_elf(make.poke(Path(shutil.copy(sample, tmp_path)), offset, "B", value))
    assert (elf.machine, elf.kind) == (machine, "other")


def test_fifo_does_not_block(tmp_path):
    os.mkfifo(tmp_path / "libpipe.so")
    assert not is_elf(tmp_path / "libpipe.so")
    with pytest.raises(MalformedElf):
        read_elf(tmp_path / "libpipe.so")
    assert make.codes(make.check(tmp_path)) == ["file-unloadable"]


VALUES = st.sampled_from([0, 1, 2, 0x7FFF, 0xFFFF, 2**31, 2**32 - 1]) | st.integers(0, 5000)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_damage_gives_a_report_and_never_an_exception(sample, data):
    content = bytearray(sample.read_bytes())
    words = [
        offset for offset in range(4, len(content) - 4, 4) if any(content[offset - 4 : offset + 4])
    ]
    edits = st.lists(st.tuples(st.sampled_from(words), VALUES), min_size=1, max_size=12)
    for offset, value in data.draw(edits):
        struct.pack_into("<I", content, offset, value)
    damaged = sample.with_name("libdamaged.so")
    damaged.write_bytes(content[: data.draw(st.none() | st.integers(0, len(content)))])

    report = make.check(damaged, glibc="2.28", cuda=CudaExpectation(Version((11, 2)), (80,)))
    assert render_text(report, tree=True).replace("\n", "").replace("\t", "").isprintable()
    assert report.checked or not report.passed
