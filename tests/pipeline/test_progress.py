import heapq
import random
import re
import time

import pytest

from hpcbuild.hooks import load_hook
from hpcbuild.paths import RECIPES
from hpcbuild.pipeline import Request, expected_seconds, make_plan
from hpcbuild.pipeline.conan import first_error
from hpcbuild.pipeline.progress import Job, Progress, end_times


@pytest.fixture(autouse=True)
def own_home(monkeypatch, tmp_path):
    monkeypatch.setenv("HPCBUILD_HOME", str(tmp_path))


def shown(monkeypatch, capsys, timed_lines, jobs=1):
    clock = [0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    monkeypatch.setattr("hpcbuild.pipeline.progress.TICK_S", 3600)
    with Progress("onnxruntime", jobs) as progress:
        for clock[0], line in timed_lines:
            progress.read(f"{line}\n")
            if "hpcbuild-cost" not in line:
                progress.show()
        return capsys.readouterr().err.splitlines()


def announced(costs):
    return [(0, f"-- hpcbuild-cost {name} {cost}") for name, cost in costs.items()]


def test_time_left_follows_the_costs_and_the_pace(monkeypatch, capsys):
    lines = announced({"first.o": 300, "second.o": 150})
    lines += [(0, "[1/9] Generating a.h"), (1200, "[2/9] Building CXX object first.o")]
    assert shown(monkeypatch, capsys, lines) == ["  1 of 2 steps, about 10 min left"]


def test_time_left_allows_for_the_jobs_that_are_under_way(monkeypatch, capsys):
    lines = announced({f"long{number}.o": 360 for number in range(15)} | {"short.o": 120})
    lines.append((120, "[1/200] Building CXX object short.o"))
    assert shown(monkeypatch, capsys, lines, jobs=16) == ["  1 of 16 steps, about 4 min left"]


def test_time_left_allows_for_a_job_that_must_wait(monkeypatch, capsys):
    lines = announced({"a.ptx": 120, "a.cubin": "180 a.ptx", "lib.so": "60 all"})
    lines.append((120, "[1/3] Generating a.ptx"))
    assert shown(monkeypatch, capsys, lines, jobs=16) == ["  1 of 3 steps, about 4 min left"]


def test_a_slot_takes_another_job_while_an_urgent_one_waits():
    jobs = [Job("host", 50, "ptx"), Job("other", 30), Job("ptx", 20), Job("last", 10, "cached")]
    assert end_times(jobs, 2) == {"ptx": 20, "other": 30, "host": 70, "last": 40}
    assert end_times([Job("link", 5, "all"), Job("strip", 1, "link")], 2)["strip"] == 6


def test_a_terminal_gets_a_bar_on_one_line(monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    lines = [*announced({"a.o": 10, "b.o": 20}), (10, "[1/2] Building CXX object a.o")]
    bar = "#" * 10 + "." * 20
    assert shown(monkeypatch, capsys, lines) == [
        "",
        f"  [{bar}] 1 of 2 steps, about 20 s left\x1b[K",
    ]


def test_the_time_runs_down_during_a_step_and_grows_for_a_late_one(monkeypatch, capsys):
    lines = announced({"a.o": 600, "b.o": 600, "c.o": 300})
    lines += [(300, ""), (600, "[1/3] Building a.o"), (840, ""), (1500, "")]
    lines += [(1600, "[2/3] Building b.o"), (2000, "[3/3] Building c.o")]
    assert shown(monkeypatch, capsys, lines) == [
        "  0 of 3 steps",
        "  1 of 3 steps, about 15 min left",
        "  1 of 3 steps, about 11 min left",
        "  1 of 3 steps, about 6 min left",
        "  2 of 3 steps, about 6.5 min left",
        "  3 of 3 steps",
    ]


def slow_build(monkeypatch, capsys, seconds=1200):
    """Four times as slow as its costs say."""
    lines = [*announced({"a.o": seconds / 4}), (seconds, "[1/1] Building a.o")]
    shown(monkeypatch, capsys, lines)


def first_line(monkeypatch, capsys):
    return shown(monkeypatch, capsys, [*announced({"b.o": 150, "c.o": 150}), (120, "")])[0]


def test_the_last_pace_gives_the_time_before_any_step_ends(monkeypatch, capsys):
    plan = ort(cuda="none")
    before = expected_seconds(plan, 2)
    slow_build(monkeypatch, capsys)
    assert first_line(monkeypatch, capsys) == "  0 of 2 steps, about 18 min left"
    assert expected_seconds(plan, 2) == pytest.approx(4 * before, rel=0.01)


def test_a_short_build_leaves_no_pace(monkeypatch, capsys):
    slow_build(monkeypatch, capsys, seconds=20)
    assert first_line(monkeypatch, capsys) == "  0 of 2 steps"


def test_the_pace_of_another_processor_is_not_used(monkeypatch, capsys, tmp_path):
    cpuinfo = tmp_path / "cpuinfo"
    monkeypatch.setattr("hpcbuild.pipeline.pace.CPUINFO", cpuinfo)
    cpuinfo.write_text("model name\t: Xeon\ncpu MHz\t: 2000\n\n")
    slow_build(monkeypatch, capsys)
    cpuinfo.write_text("model name\t: EPYC\ncpu MHz\t: 2000\n\n")
    assert first_line(monkeypatch, capsys) == "  0 of 2 steps"
    cpuinfo.write_text("model name\t: Xeon\ncpu MHz\t: 800\n\n" * 2)
    assert first_line(monkeypatch, capsys) == "  0 of 2 steps, about 18 min left"


@pytest.mark.parametrize("text", ["", "[]", '{"format_version": 1, "pace": NaN}'])
def test_a_damaged_pace_is_passed_over(monkeypatch, capsys, tmp_path, text):
    slow_build(monkeypatch, capsys)
    (file,) = (tmp_path / "pace").iterdir()
    file.write_text(text)
    assert first_line(monkeypatch, capsys) == "  0 of 2 steps"


def test_the_bar_is_drawn_while_the_build_is_silent_and_then_wiped(monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setattr("hpcbuild.pipeline.progress.TICK_S", 0.01)
    drawn, deadline = "", time.monotonic() + 60
    with Progress("toy", 1) as progress:
        progress.read("[1/2] Building a.o\n")
        while drawn.count("1 of 2 steps") < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
            drawn += capsys.readouterr().err
    assert drawn.count("1 of 2 steps") >= 2
    assert capsys.readouterr().err.endswith("\r\x1b[K")


def test_with_no_costs_every_step_counts_alike(monkeypatch, capsys):
    lines = [(20 * done, f"[{done}/30] Building CXX object {done}.cc.o") for done in (1, 2, 3)]
    assert shown(monkeypatch, capsys, lines) == ["  3 of 30 steps, about 9 min left"]


def ort(**given):
    return make_plan(Request("onnxruntime", glibc_max="2.26", **given))


@pytest.mark.parametrize(("slots", "cached"), [(2, 0), (8, 0), (2, 0.7), (8, 0.5)])
def test_the_time_left_is_within_30_percent_from_a_tenth_in(monkeypatch, capsys, slots, cached):
    """The real recipe's jobs, on a machine half as fast where each is off by up to a fifth."""
    chance, plan = random.Random(0), ort(cuda="12.6", cuda_arch="80,90")
    jobs = load_hook(RECIPES / "onnxruntime/hooks", "cost").jobs(plan.version, plan.options)
    jobs = [job for job in jobs if job[2] != "all" and chance.random() >= cached]
    jobs.sort(key=lambda job: -job[1])
    lines = [(0, f"-- hpcbuild-cost {name} {cost} {after}".rstrip()) for name, cost, after in jobs]
    free, ends = [0.0] * slots, {}
    for name, seconds, after in jobs:
        ends[name] = max(free[0], ends.get(after, 0)) + 2 * seconds * chance.uniform(0.8, 1.2)
        heapq.heapreplace(free, ends[name])
    steps = sorted((end, f"[1/1] Building {name}") for name, end in ends.items())

    monkeypatch.setattr("hpcbuild.pipeline.progress.LOG_INTERVAL_S", 0)
    whole = steps[-1][0]
    steps = sorted(steps[:-1] + [(now, "") for now in range(int(steps[0][0]) + 1, int(whole), 5)])
    for (now, _), line in zip(steps, shown(monkeypatch, capsys, lines + steps, slots), strict=True):
        number, unit = re.search(r"about ([\d.]+) (\w+) left", line).groups()
        said = float(number) * (60 if unit == "min" else 1)
        if now >= whole / 10:
            assert said == pytest.approx(whole - now, rel=0.3, abs=10), line


def test_the_expected_time_grows_with_the_work_and_shrinks_with_the_jobs(monkeypatch):
    monkeypatch.setattr("hpcbuild.pipeline.workspace.memory_limit", lambda: 2**40)
    plans = [ort(cuda="none"), ort(cuda="11.2", cuda_arch="80"), ort(cuda="12.6", cuda_arch="80")]
    plans += [ort(cuda="12.6", cuda_arch="80,90"), ort(cuda="12.6")]
    seconds = [expected_seconds(plan, 2) for plan in plans]
    assert seconds == sorted(set(seconds))
    assert expected_seconds(plans[-1], 64) < seconds[-1] / 10
    assert expected_seconds(ort(cuda="none", unity=False), 2) is None


def test_the_first_error_is_shown_and_not_the_last(tmp_path):
    log = tmp_path / "log"
    log.write_text(
        "NVCC_ERROR = nvcc fatal   : Unknown option, which CMake only probes for\n"
        "FAILED: a.o\ng++ -Wno-error=comment -c a.cc\n"
        "a.cc:3:5: error: 'x' was not declared\n" + "filler\n" * 50 + "ERROR: conanfile.py\n"
    )
    assert first_error(log).startswith("a.cc:3:5: error: 'x' was not declared")
