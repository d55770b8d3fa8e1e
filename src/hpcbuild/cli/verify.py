"""`hpcbuild verify`."""

import gc
import json
import sys
from pathlib import Path

import click

from hpcbuild.cli.target_options import full_target_options
from hpcbuild.errors import CheckFailed
from hpcbuild.verify import CudaExpectation, Target, render_text, verify
from hpcbuild.verify.nvidia import is_native, parse_architecture_list
from hpcbuild.versions import Version
lazy from hpcbuild.cuda import library_folders, parse_architectures

_PATH = click.Path(path_type=Path, readable=False)


@click.command("verify")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=_PATH)
@full_target_options
@click.option("--cuda", metavar="X.Y|none", help="Require a build for this CUDA; none: CPU use.")
@click.option("--cuda-arch", metavar="70,80|native", help="Require device code for these GPUs.")
@click.option("--cuda-home", type=_PATH, metavar="DIR", help="Check against this CUDA.")
@click.option("--cudnn-home", type=_PATH, metavar="DIR", help="Check against this cuDNN.")
@click.option("--strict", is_flag=True, help="Fail on stray symbols, stacks and run paths too.")
@click.option("--tree", is_flag=True, help="Show the dependency tree.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def command(
    paths: tuple[Path, ...],
    target: Target,
    library_path: list[Path],
    cuda: str | None,
    cuda_arch: str | None,
    cuda_home: Path | None,
    cudnn_home: Path | None,
    strict: bool,
    tree: bool,
    as_json: bool,
) -> None:
    """Tell whether binaries will load on a host, without running them.

    Each PATH is an ELF file, a folder, a tarball, a zip, a wheel or jar, or a conda, Debian or
    RPM package.
    The exit code is 0 if all will load, 1 if not, and 3 for trouble on this machine.
    """
    is_cpu_only = (cuda or "").lower() == "none" and cuda_arch is None
    expectation = CudaExpectation(
        None if cuda is None or cuda.lower() == "none" else Version.parse(cuda),
        _architectures(cuda_arch),
        _library_dirs(cuda_home, "CUDA") + _library_dirs(cudnn_home, "cuDNN"),
        is_cpu_only,
    )
    report = verify(paths, target, library_path=library_path, cuda=expectation, strict=strict)
    click.echo(
        json.dumps(report.as_json(), indent=2) if as_json else render_text(report, tree=tree)
    )
    gc.freeze()  # spares the exit a search for garbage, which is a tenth of a short run
    if not report.passed:
        sys.exit(CheckFailed.exit_code)


def _architectures(text: str | None) -> tuple[int, ...]:
    if text is None:
        return ()
    if not is_native(text):
        return parse_architecture_list(text)
    return parse_architectures(text)


def _library_dirs(home: Path | None, product: str) -> tuple[Path, ...]:
    """Find its run-time libraries. Neither a compiler nor headers are needed here."""
    if home is None:
        return ()
    return library_folders(home, product)
