"""`hpcbuild verify`."""

import json
import sys
from pathlib import Path

import click

from hpcbuild.cli.target_options import target_options
from hpcbuild.errors import CheckFailed, Refused
from hpcbuild.verify import CudaExpectation, render_text, resolve_target, verify
from hpcbuild.versions import Version

_PATH = click.Path(path_type=Path, readable=False)


@click.command("verify")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=_PATH)
@target_options
@click.option("--arch", metavar="x86_64|aarch64", help="The target's machine. [default: this one]")
@click.option("--glibcxx-max", metavar="X.Y.Z", help="Another ceiling for GLIBCXX.")
@click.option("--cxxabi-max", metavar="X.Y.Z", help="Another ceiling for CXXABI.")
@click.option(
    "--library-path",
    metavar="DIR[:DIR]",
    multiple=True,
    help="Folders that a module adds to LD_LIBRARY_PATH on the host.",
)
@click.option(
    "--assume",
    metavar="NAME",
    multiple=True,
    help="A library that the host has, such as 'libmpi.so.*'. It is not checked.",
)
@click.option("--cuda", metavar="X.Y|none", help="Require a GPU build for this CUDA.")
@click.option("--cuda-arch", metavar="70,80|native", help="Require device code for these GPUs.")
@click.option("--cuda-home", type=_PATH, metavar="DIR", help="Check against this CUDA.")
@click.option("--cudnn-home", type=_PATH, metavar="DIR", help="Check against this cuDNN.")
@click.option("--strict", is_flag=True, help="Fail on stray symbols, stacks and run paths too.")
@click.option("--tree", is_flag=True, help="Show the dependency tree.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def command(
    paths: tuple[Path, ...],
    glibc_max: str | None,
    host: str | None,
    arch: str | None,
    glibcxx_max: str | None,
    cxxabi_max: str | None,
    library_path: tuple[str, ...],
    assume: tuple[str, ...],
    cuda: str | None,
    cuda_arch: str | None,
    cuda_home: Path | None,
    cudnn_home: Path | None,
    strict: bool,
    tree: bool,
    as_json: bool,
) -> None:
    """Tell whether binaries will load on a host, without running them.

    Each PATH is an ELF file, a folder, a tarball, a wheel or a zip.
    The exit code is 0 if all will load, and 1 if not.
    """
    target = resolve_target(
        glibc_max, host, arch=arch, glibcxx_max=glibcxx_max, cxxabi_max=cxxabi_max, assume=assume
    )
    expectation = CudaExpectation(
        None if cuda is None or cuda.lower() == "none" else Version.parse(cuda),
        _architectures(cuda_arch),
        _library_dirs(cuda_home, "CUDA") + _library_dirs(cudnn_home, "cuDNN"),
    )
    folders = [Path(entry) for entries in library_path for entry in entries.split(":") if entry]
    report = verify(paths, target, library_path=folders, cuda=expectation, strict=strict)
    click.echo(
        json.dumps(report.as_json(), indent=2) if as_json else render_text(report, tree=tree)
    )
    if not report.passed:
        sys.exit(CheckFailed.exit_code)


def _architectures(text: str | None) -> tuple[int, ...]:
    if text is None:
        return ()
    from hpcbuild.toolchain.architectures import parse_architectures

    return parse_architectures(text)


def _library_dirs(home: Path | None, product: str) -> tuple[Path, ...]:
    """Run-time libraries are enough here: no compiler and no headers."""
    if home is None:
        return ()
    from hpcbuild.toolchain.layout import LIBRARY_FOLDERS, folders
    from hpcbuild.verify.nvidia import products_in

    real = home.resolve()
    roots = [real, real / "cuda", real.parent.parent / "math_libs" / real.name]  # as in the HPC SDK
    candidates = [*folders(roots, LIBRARY_FOLDERS), *folders([real], ["."])]
    found = tuple(folder for folder in candidates if product in products_in(folder))
    if not found:
        raise Refused(f"{home} holds no {product} libraries.", "Name the folder above their lib.")
    return found
