"""Compare each kernel's machine code with the one that was compiled file by file."""

import io
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from elftools.elf.elffile import ELFFile

from hpcbuild.process import run

# nvcc names a private namespace after its file, and CUB and Thrust theirs after the architectures.
# The number counts the name's letters.
PRIVATE_NAME = re.compile(r"(\d+)(?=_GLOBAL__N_|_INTERNAL_|CUB_\d|THRUST_\d)")
PTX_KERNEL = re.compile(r"\.entry (\w+)\(")
# Registers, labels and the module's own data, which the compiler numbers as they come.
NUMBERED = re.compile(r"(%[a-z]+|BB|\$str|__unnamed_|__local_depot|callseq )[\d_$]*")
# A load may widen its integer, or leave that to a cvt.
INTEGER_LOAD = re.compile(r"(ld[.\w]*)\.[su](\d+) %[a-z]+")
INDEX_ARITHMETIC = re.compile(
    r"(mov|cvta|ld\.param)\."
    r"|(add|sub|neg|not|mul|mad|shl|cvt|selp|setp\.eq)(\.lo|\.wide)?(\.[bsu]\d+)+ "
)
REGISTERS_ONLY = re.compile(r"\S+ %r[sd]?(, %r[sd]?)*")

# By architecture and name. Several files may each hold a kernel of one name.
Kernels = dict[tuple[int, str], set[bytes]]


def compare_machine_code(theirs: list[Path], ours: Path, cuda_home: Path) -> dict[str, object]:
    """Count upstream's kernels by what became of each, and name those that nothing explains."""
    reference, found = {}, read_kernels(ours, cuda_home)
    for file in theirs:
        reference |= read_kernels(file, cuda_home)
    if not reference:
        raise SystemExit("Upstream's build has no kernels to compare.")
    their_ptx, our_ptx = read_ptx(theirs, cuda_home), read_ptx([ours], cuda_home)
    verdicts: Counter[str] = Counter()
    unexplained = []
    for (architecture, name), code in sorted(reference.items()):
        if (architecture, name) not in found:
            verdict = why_absent(architecture, name)
        elif code <= found[architecture, name] or found[architecture, name] <= code:
            verdict = "identical"
        else:
            verdict = why_different(their_ptx.get(name, ""), our_ptx.get(name, ""))
        if verdict:
            verdicts[verdict] += 1
        else:
            unexplained.append(f"sm_{architecture} {name}")
    return {"count": len(reference), **verdicts, "unexplained": unexplained}


def why_absent(architecture: int, name: str) -> str | None:
    """Give the recipe's reason to leave a kernel out. Its patch has the case for each."""
    flags = [flag == "1" for flag in re.findall(r"Lb([01])E", name)]
    serves, is_reachable = True, True
    if re.search("onnxruntime(5flash|4lean)", name):
        serves = 80 <= architecture <= 90
    if "flash_fwd_kernel" in name:
        _, local, _, _, _, softcap, _ = flags[-7:]
        is_reachable = not (local or softcap or "bfloat16" in name)
    elif "flash_fwd_splitkv_kernel" in name:
        causal, local, _, _, _, softcap, split, append = flags[-8:]
        is_plain = split and not (local or softcap or "bfloat16" in name)
        is_reachable = (causal or local) if append else is_plain
    elif "lean_fwd_kernel" in name:
        is_reachable = flags[-4:] == [False, False, True, False]
    elif efficient := re.search(r"AttentionKernelI(f?).*?4Sm(\d+)ELb([01])E", name):
        serves = int(efficient[2]) == max(n for n in (50, 70, 75, 80) if n <= architecture)
        is_reachable = efficient[3] == "1" and not (efficient[1] and "right_padding" in name)
    elif moe := re.search(r"MoeFCGemm.*?GemmShapeILi(\d+)ELi\d+ELi64E", name):
        serves = architecture >= 70
        is_reachable = not (moe[1] == "16" and "DqMma" not in name)
        is_reachable &= not (moe[1] == "128" and "4Sm70" in name)
    elif "MoeFCGemm" in name:
        serves = architecture >= 70
    return "for other GPUs" if not serves else None if is_reachable else "never launched"


def why_different(their_ptx: str, our_ptx: str) -> str | None:
    """Explain other machine code by the kernel's PTX, which is for the newest architecture."""
    theirs, ours = instructions(their_ptx), instructions(our_ptx)
    # A constant or an address that only one side has is never a matter of arrangement.
    if not theirs or not ours or not all(map(REGISTERS_ONLY.fullmatch, theirs.keys() ^ ours)):
        return None
    moved = (theirs - ours) + (ours - theirs)
    if all(map(INDEX_ARITHMETIC.match, moved)):
        return "index arithmetic arranged otherwise" if moved else "same PTX instructions"
    return None


def extract(kind: str, file: Path, cuda_home: Path) -> Iterator[Path]:
    """Give each image of a kind, `elf` or `ptx`, that a library or an object holds."""
    with tempfile.TemporaryDirectory() as scratch:
        run([cuda_home / "bin/cuobjdump", f"--extract-{kind}", "all", file], cwd=Path(scratch))
        yield from sorted(Path(scratch).iterdir())


def read_kernels(file: Path, cuda_home: Path) -> Kernels:
    kernels: Kernels = defaultdict(set)
    for cubin in extract("elf", file, cuda_home):
        architecture = int(cubin.suffixes[-2].removeprefix(".sm_"))
        for section in ELFFile(io.BytesIO(cubin.read_bytes())).iter_sections("SHT_PROGBITS"):
            if section.name.startswith(".text."):
                name = without_file_names(section.name.removeprefix(".text."))
                kernels[architecture, name].add(section.data())
    return dict(kernels)


def read_ptx(files: Iterable[Path], cuda_home: Path) -> dict[str, str]:
    modules = (each.read_text() for file in files for each in extract("ptx", file, cuda_home))
    return {name: body for module in modules for name, body in kernel_bodies(module)}


def kernel_bodies(module: str) -> Iterator[tuple[str, str]]:
    """Give each kernel's name and body. Inline assembly has blocks of its own within one."""
    for kernel in PTX_KERNEL.finditer(module):
        start, depth = module.index("{", kernel.end()), 0
        for brace in re.compile("[{}]").finditer(module, start):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                yield without_file_names(kernel[1]), module[start : brace.end()]
                break


def instructions(body: str) -> Counter[str]:
    """Count the instructions of a kernel's PTX, with no regard to which registers they use."""
    text = NUMBERED.sub(r"\1", without_file_names(body))
    text = re.sub(r"//.*|[{}]|\S+:$", " ", text, flags=re.MULTILINE)  # comments, blocks and labels
    found = (INTEGER_LOAD.sub(r"\1.b\2 %r", " ".join(each.split())) for each in text.split(";"))
    return Counter(each for each in found if each and not each.startswith("."))


def without_file_names(text: str) -> str:
    kept, end = [], 0
    for found in PRIVATE_NAME.finditer(text):
        if found.start() >= end:
            kept += [text[end : found.start()], "7private"]
            end = found.end() + int(found[1])
    return "".join([*kept, text[end:]])
