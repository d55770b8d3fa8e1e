"""The quick mode: a few batches against the same files, compiled one at a time."""

import json
import random
import re
from pathlib import Path

from building.tree import Tree
from building.watch import Usage, watch

INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)


def time_sample(upstream: Tree, ours: Tree, count: int, seed: int, jobs: int) -> dict[str, object]:
    their_objects, our_objects = _configure(upstream), _configure(ours)
    batches = {
        file: [upstream.work / member.relative_to(ours.work) for member in _members(file)]
        for file in sorted(our_objects)
        if file.parent.name == "batches"
    }
    # A batch that holds a part of a split file has no match in upstream's build.
    whole = [batch for batch, files in batches.items() if their_objects.keys() >= set(files)]
    rows = {}
    for batch in random.Random(seed).sample(whole, min(count, len(whole))):
        files = batches[batch]
        rows[batch.name] = {
            "files": len(files),
            "baseline_cpu_s": _compile(upstream, [their_objects[each] for each in files], jobs),
            "hpcbuild_cpu_s": _compile(ours, [our_objects[batch]], jobs),
        }
    totals = {
        key: round(sum(row[key] for row in rows.values()), 1)
        for key in ("baseline_cpu_s", "hpcbuild_cpu_s")
    }
    ratio = round(totals["baseline_cpu_s"] / totals["hpcbuild_cpu_s"], 2)
    return totals | {"cpu_ratio": ratio, "batches": rows}


def _members(batch: Path) -> list[Path]:
    return [(batch.parent / name).resolve() for name in INCLUDE.findall(batch.read_text())]


def _configure(tree: Tree) -> dict[Path, str]:
    """Ninja's name for the object of each source."""
    tree.unpack()
    tree.run(tree.configure_command())
    tree.run(tree.ninja_command(1, ["gen_onnx_operators_proto", "gen_onnx_data_proto"]))
    entries = json.loads((tree.build_dir / "compile_commands.json").read_text())
    return {Path(entry["file"]).resolve(): entry["output"] for entry in entries}


def _compile(tree: Tree, objects: list[str], jobs: int) -> float:
    return round(watch(tree.ninja_command(jobs, objects), tree.env, tree.log, Usage("")).cpu_s, 1)
