"""hpcbuild doctor"""

import json
import os
import shutil
from typing import Any

import click

from hpcbuild import sources
from hpcbuild.console import labelled, printable
from hpcbuild.cuda import choose_cuda, parts_to_fetch
from hpcbuild.cuda.folders import fetchables, obtainable_releases
from hpcbuild.cuda.installs import Install
from hpcbuild.cuda.search import Driver, all_cudnns, all_toolkits, find_driver, modules_on_offer
from hpcbuild.errors import Refused
from hpcbuild.files import existing_part
from hpcbuild.paths import TOOLCHAINS, home
from hpcbuild.toolchain import choose_toolchain, host_runtime
from hpcbuild.toolchain.environment import module_command
from hpcbuild.toolchain.site_compilers import host_gccs
from hpcbuild.verify import describe_this_host
from hpcbuild.versions import Version

FORMAT_VERSION = 1
GIB = 2**30
SCHEDULERS = {"sbatch": "Slurm", "bsub": "LSF", "qsub": "PBS or Grid Engine"}


@click.command("doctor")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, which --host FILE can read.")
@click.option("--network", is_flag=True, help="Try a small download from each origin instead.")
def command(as_json: bool, network: bool) -> None:
    """Show what this machine has, and the build command that works on it."""
    report, as_text = (_network_report(), _network_text) if network else (_report(), _text)
    click.echo(json.dumps(report, indent=2) if as_json else printable(as_text(report)))


def _network_report() -> dict[str, Any]:
    samples = sources.load_pins(TOOLCHAINS / "network.yml", "samples")
    names = {origin: sample.name for sample in samples for origin in sample.origins}
    routes = [
        {"origin": names[route.origin], "tried": route.place, "problem": reason or None}
        for route, reason in sources.try_routes(list(names))
    ]
    return {"format_version": FORMAT_VERSION, "network": routes}


def _network_text(report: dict[str, Any]) -> str:
    lines = []
    for route in report["network"]:
        lines.append(f"{'no' if route['problem'] else 'yes':<5}{route['origin']}: {route['tried']}")
        lines += [f"     {route['problem']}"] if route["problem"] else []
    return "\n".join(lines)


def _report() -> dict[str, Any]:
    glibc, driver, toolkits = host_runtime().glibc, find_driver(), list(all_toolkits())
    cudnns = all_cudnns(toolkits, (part for part in fetchables() if part.kind == "cudnn"))
    modules = module_command(os.environ)
    disk = shutil.disk_usage(existing_part(home()))
    return {
        "format_version": FORMAT_VERSION,
        "host": describe_this_host(),
        "compilers": [{"path": str(path), "version": str(v)} for path, v in host_gccs().items()],
        "site_toolchain_problem": _toolchain_problem("site", glibc),
        "cuda": list(map(_install_json, toolkits)),
        "cudnn": list(map(_install_json, cudnns)),
        "fetchable_cuda": list(map(str, obtainable_releases())),
        "driver_cuda": driver and str(driver.cuda_version),
        "gpus": [vars(gpu) for gpu in driver.gpus] if driver else [],
        "module_system": modules and ("Lmod" if modules.name == "lmod" else "Environment Modules"),
        "cuda_modules": modules_on_offer(),
        "scheduler": next((name for tool, name in SCHEDULERS.items() if shutil.which(tool)), None),
        "apptainer": shutil.which("apptainer") or shutil.which("singularity"),
        "cache": {"path": str(home()), "free_bytes": disk.free},
        "command": _working_command(glibc, toolkits, driver),
    }


def _working_command(glibc: Version, toolkits: list[Install], driver: Driver | None) -> str | None:
    """Find a command that gives a package for this machine, if any does."""
    gpus = driver.gpus if driver else ()
    architectures = ",".join(map(str, sorted({gpu.architecture for gpu in gpus})))
    for release in _releases_to_try(toolkits, driver):
        try:
            choice = choose_cuda(str(release), architectures or None, glibc)
            choose_toolchain(None, choice, glibc)
            fetch = " --fetch-cuda" if choice and parts_to_fetch(choice) else ""
        except Refused:
            continue
        arch = f" --cuda-arch {architectures}" if architectures else ""
        return f"hpcbuild ort --cuda {release}{arch}{fetch}"
    return None if _toolchain_problem(None, glibc) else "hpcbuild ort --cuda none"


def _releases_to_try(toolkits: list[Install], driver: Driver | None) -> list[Version]:
    """List complete toolkits, then the releases of incomplete ones, then the newest to fetch."""
    releases = [each.version.series for each in sorted(toolkits, key=lambda t: bool(t.lacks))]
    if driver is None:
        return releases and [*releases, *reversed(obtainable_releases())]
    # A driver runs the machine code of its whole major version, but no PTX newer than itself.
    known = driver.cuda_version
    releases += sorted(obtainable_releases(), key=lambda each: (each <= known, each), reverse=True)
    return [release for release in releases if release[0] <= known[0]]


def _toolchain_problem(name: str | None, glibc: Version) -> str | None:
    try:
        choose_toolchain(name, None, glibc)
    except Refused as refusal:
        return refusal.cause
    return None


def _install_json(install: Install) -> dict[str, Any]:
    return {
        "version": str(install.version),
        "home": str(install.home),
        "found_by": install.found_by,
        "lacks": list(install.lacks),
    }


def _text(report: dict[str, Any]) -> str:
    host, cache, driver = report["host"], report["cache"], report["driver_cuda"]
    problem = report["site_toolchain_problem"]
    rows = {
        "glibc": [f"{host['glibc']} on {host['arch']}"],
        "C++ runtime": [_newest_versions(host["libraries"].get("libstdc++.so.6", []))],
        "compilers": [f"GCC {gcc['version']} at {gcc['path']}" for gcc in report["compilers"]],
        "site toolchain": [f"unusable: {problem}" if problem else "usable"],
        "CUDA": list(map(_install_text, report["cuda"])),
        "cuDNN": list(map(_install_text, report["cudnn"])),
        "CUDA to fetch": [", ".join(report["fetchable_cuda"])],
        "driver": [
            driver and f"for CUDA up to {driver.partition('.')[0]}.x, and PTX up to {driver}"
        ],
        "GPUs": [f"{gpu['name']} (sm_{gpu['architecture']})" for gpu in report["gpus"]],
        "modules": [report["module_system"]],
        "CUDA modules": report["cuda_modules"],
        "scheduler": [report["scheduler"]],
        "Apptainer": [report["apptainer"]],
        "disk": [f"{cache['free_bytes'] / GIB:.0f} GiB free for {cache['path']}"],
    }
    table = labelled({label: list(filter(None, rows[label])) or ["none"] for label in rows})
    advice = f"To build for this machine:\n  {report['command']}"
    no_advice = "Nothing can be built for this machine: that takes x86-64 and glibc 2.17 or later."
    return f"{table}\n\n{advice if report['command'] else no_advice}"


def _install_text(install: dict[str, Any]) -> str:
    lacks = f"; lacks {', '.join(install['lacks'])}" if install["lacks"] else ""
    return f"{install['version']} at {install['home']} ({install['found_by']}){lacks}"


def _newest_versions(names: list[str]) -> str:
    """Shorten the versions that libstdc++ defines to `GLIBCXX_3.4.25, CXXABI_1.3.11`."""
    newest: dict[str, Version] = {}
    for family, _, number in (name.partition("_") for name in names):
        if number[:1].isdigit():
            newest[family] = max(Version.parse(number), newest.get(family, Version()))
    return ", ".join(f"{family}_{version}" for family, version in newest.items())
