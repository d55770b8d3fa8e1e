"""`hpcbuild build`, its other names `ort` and `redisai`, and `profile`, which has its options."""

import functools
import json
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from hpcbuild import pipeline
from hpcbuild.cli.install_options import FOLDER, install_options, module_options, publish
from hpcbuild.cli.target_options import target_options
from hpcbuild.console import labelled, note, printable
from hpcbuild.pipeline.compile import make_profile

package_argument = click.argument("package", metavar="NAME[/VERSION]")


def _parse_pairs(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, str]:
    pairs = {}
    for text in values:
        key, _, value = text.partition("=")
        if not (key and value):
            raise click.BadParameter(f"{text!r} is not {option.metavar}.")
        if key in pairs:
            raise click.BadParameter(f"{key} is given twice.")
        pairs[key] = value
    return pairs


def build_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add the options of `build`, and pass `plan`, `settings` and `as_json`, or print the plan.

    The command supplies `package`, as `package_argument` does.
    """

    @target_options
    @install_options
    @click.option("--cuda-arch", metavar="70,80|native", help="[default: each generation from 60]")
    @click.option("--python", metavar="3.11,3.12", help="Also the Python package, and its wheels.")
    @click.option("--ort-version", metavar="X.Y.Z", help="[default: the recipe's]")
    @click.option(
        "--ort-from",
        type=click.Choice(["source", "prebuilt"]),
        default="source",
        help="Compile ONNX Runtime, or repair Microsoft's binary (by default the latest).",
    )
    @click.option(
        "--option",
        "-o",
        "options",
        metavar="KEY=VALUE",
        multiple=True,
        callback=_parse_pairs,
        help="A Conan option; a dependency's is NAME:KEY=VALUE. May be repeated.",
    )
    @click.option(
        "--source",
        "local_sources",
        metavar="NAME=PATH",
        multiple=True,
        callback=_parse_pairs,
        help="Take a source from a checkout or an archive. May be repeated.",
    )
    @click.option("--unity/--no-unity", default=True, help="Compile in batches, or file by file.")
    @click.option("--prefix", type=FOLDER, help="[default: a folder here, named like the tarball]")
    @click.option("--build-dir", type=FOLDER, help="Where to compile, such as a node's own disk.")
    @click.option("--binary-cache", type=FOLDER, help="A shared folder of compiled packages.")
    @click.option("--jobs", "-j", type=click.IntRange(min=1), help="[default: by CPUs and memory]")
    @click.option("--dry-run", is_flag=True, help="Print the plan and stop.")
    @module_options
    @functools.wraps(function)
    def with_plan(package: str, local_sources: dict[str, str], **given: Any) -> None:
        def take(kind: Any) -> dict[str, Any]:
            return {each.name: given.pop(each.name) for each in fields(kind) if each.name in given}

        name, _, version = package.partition("/")
        local = {source: Path(path).expanduser() for source, path in local_sources.items()}
        request = pipeline.Request(
            name, version or None, local_sources=local, **take(pipeline.Request)
        )
        plan = pipeline.make_plan(request)
        pipeline.check_options(plan)
        given["prefix"] = given["prefix"] or Path(plan.label).absolute()
        settings = pipeline.Settings(**take(pipeline.Settings))
        if not given["dry_run"]:
            return function(plan=plan, settings=settings, as_json=given["as_json"])
        facts = plan.as_json() | pipeline.outlook(plan) | {"prefix": str(settings.prefix)}
        facts["expected_seconds"] = pipeline.expected_seconds(plan, settings.jobs)
        click.echo(json.dumps(facts, indent=2) if given["as_json"] else _describe(plan, settings))
        return pipeline.mention_cuda(plan)

    return with_plan


@build_options
def _build(
    plan: pipeline.Plan,
    settings: pipeline.Settings,
    as_json: bool,
) -> None:
    note(_describe(plan, settings))
    outcome = pipeline.install_plan(plan, settings)
    result = publish(outcome, settings)
    click.echo(json.dumps(result, indent=2, default=str) if as_json else outcome.prefix)


def _describe(plan: pipeline.Plan, settings: pipeline.Settings) -> str:
    cuda = "none"
    if plan.cuda:
        code = ", ".join(f"sm_{each}" for each in plan.cuda.architectures)
        code += f" and PTX for {plan.cuda.ptx}" if plan.cuda.ptx else ""
        cuda = f"{plan.cuda.version} with cuDNN {plan.cuda.cudnn_major}; {code}"
    outlook = pipeline.outlook(plan)
    seconds = pipeline.expected_seconds(plan, settings.jobs)
    rows = {
        "package": [f"{each.package} {each.version}" for each in reversed(list(plan.walk()))],
        "for": [plan.target.name],
        "toolchain": [f"{plan.toolchain.name}: {plan.toolchain.summary}"],
        "CUDA": [cuda],
        "Python": [", ".join(plan.pythons)] if plan.pythons else [],
        "options": [f"{key}={value}" for key, value in plan.request.options.items()],
        "left out": outlook["left_out"],
        "notice": list(plan.notices),
        "remark": outlook["remarks"],
        "time": [f"{pipeline.describe_time(seconds)} with empty caches"] if seconds else [],
        "identity": [plan.identity[:12]],
        "prefix": [str(settings.prefix)],
    }
    return printable(labelled(rows))


def _build_command(name: str, what: str, **package: str) -> click.Command:
    callback = functools.partial(_build, **package)
    summary = f"Build {what} from source, check it for a host, and install it."
    return click.Command(name, callback=callback, params=list(_OPTIONS), help=summary)


_OPTIONS = click.command()(_build).params
build = package_argument(_build_command("build", "a recipe"))
ort = _build_command("ort", "ONNX Runtime", package="onnxruntime")
redisai = _build_command("redisai", "RedisAI, with Redis and ONNX Runtime,", package="redisai")


@click.command("profile")
@package_argument
@build_options
def profile(plan: pipeline.Plan, settings: pipeline.Settings, **_: object) -> None:
    """Print the profile with which plain `conan create` builds a recipe.

    It takes the options of `build`, and passes over those that concern the install. The compilers
    and the checked sources that the profile names are put in the cache folder.
    """
    click.echo(make_profile(plan, jobs=settings.jobs, offline=settings.offline), nl=False)
