"""Small real libraries, and edits that damage them in known ways."""

import struct
import sys
from pathlib import Path

from hpcbuild.elf import read_elf
from hpcbuild.process import run
from hpcbuild.verify import resolve_target, verify
from support.needs import need
from support.old_compiler import compile_library

ENTRY = "libentry.so"
LEAF = "libleaf.so.1"
PLAIN_CODE = "int getpid(void); int entry(void) { return getpid() < 0; }"
EXPF_CODE = "float expf(float); int entry(void) { return expf(0) != 1; }"
LEAF_CODE = "int leaf(void) { return 0; }"
CALLS_LEAF = "int leaf(void); int entry(void) { return leaf(); }"
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 9000\n"
AARCH64 = 183
_FLAGS = ("-O1", "-w", "-fno-builtin", "-fno-stack-protector")


def old(path, source, *flags):
    """Linked against glibc 2.17."""
    return compile_library(source, path, *_FLAGS, *flags)


def new(path, source, *flags, language="c"):
    """Linked against this machine's glibc, which must be 2.35 or newer."""
    path.parent.mkdir(parents=True, exist_ok=True)
    text = path.with_name("source.txt")
    text.write_text(source)
    link = ("-shared", "-fPIC", f"-Wl,--no-as-needed,-soname,{path.name}")
    compiler = need("gcc" if language == "c" else "g++")
    run([compiler, *_FLAGS, *link, "-o", path, "-x", language, text, "-x", "none", *flags])
    text.unlink()
    return path


def takes_address(symbol):
    return (
        f"extern char {symbol}[]; void *volatile kept = {symbol}; int entry() {{ return !kept; }}"
    )


def runpath(entries):
    return f"-Wl,--enable-new-dtags,-rpath,{entries}"


def rpath(entries):
    return f"-Wl,--disable-new-dtags,-rpath,{entries}"


def versioned(folder, version):
    """The flag that gives every export this version."""
    folder.mkdir(parents=True, exist_ok=True)
    script = folder / f"{version}.map"
    script.write_text(f"{version} {{ global: *; }};")
    return f"-Wl,--version-script={script}"


def with_leaf(folder, *flags, leaf=LEAF):
    """An entry library that needs a leaf."""
    return old(folder / ENTRY, CALLS_LEAF, old(folder / leaf, LEAF_CODE), *flags)


def patchelf(path, *options):
    run([Path(sys.executable).with_name("patchelf"), *options, path])
    return path


def poke(path, offset, layout, *values):
    with path.open("r+b") as stream:
        stream.seek(offset)
        stream.write(struct.pack(layout, *values))
    return path


def set_machine(path, number):
    return poke(path, 18, "<H", number)


def cut(path, size):
    path.write_bytes(path.read_bytes()[:size])
    return path


def sections_offset(path):
    return struct.unpack_from("<Q", path.read_bytes(), 40)[0]


def drop_sections(path):
    cut(path, sections_offset(path))
    return poke(poke(path, 40, "<Q", 0), 60, "<HH", 0, 0)


def weaken_need(path, version):
    (found,) = (each for each in read_elf(path).version_needs if each.version == version)
    return poke(path, found.offset + 4, "<H", 2)


def overalign_last_segment(path):
    """Its offset and address still agree modulo a page, but not modulo its alignment."""
    elf = read_elf(path)
    last = elf.loads[-1]
    assert (last.address - last.offset) % 0x200000
    return poke(path, 64 + 56 * elf.segments.index(last) + 48, "<Q", 0x200000)


def check(*paths, glibc="2.17", **options):
    return verify(paths, resolve_target(glibc), **options)


def codes(report, severity="error"):
    return sorted({finding.code for finding in report.findings if finding.severity == severity})
