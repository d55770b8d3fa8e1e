"""The parts of the build benchmark that its figures rest on."""

import sys

import pytest
from building.equivalence import compare, without_file_names
from building.estimate import estimate, schedule
from building.watch import Job, Usage, watch
from support.old_compiler import toolchain


def test_a_job_takes_the_first_free_slot():
    jobs = [Job(10, 100), Job(3, 500), Job(4, 200), Job(5, 700)]
    assert schedule(jobs, 1) == (22, 700)
    assert schedule(jobs, 2) == (12, 800)
    assert schedule(jobs, 64) == (10, 1500)


def test_an_estimate_counts_the_order_and_the_steps_that_do_not_scale():
    jobs = {"a.o": Job(10), "b.o": Job(10), "c.o": Job(20), "lib.so": Job(3)}
    usage = Usage("", outside_ninja_s=7, jobs=jobs)
    assert estimate(usage, 2, longest_first=False)["wall_s"] == 40
    assert estimate(usage, 2, longest_first=True)["wall_s"] == 30


def test_a_comparison_names_what_is_missing_and_what_is_added():
    found = compare({"kernels": {"Add", "Mul"}}, {"kernels": {"Add", "Sub"}})
    assert found == {"kernels": {"count": 2, "missing": ["Mul"], "added": ["Sub"]}}


def test_a_private_device_function_has_one_name_in_any_file():
    alone = "_ZN4cuda21_GLOBAL__N__7_gelu_cu4GeluIfEEvPT_"
    batched = "_ZN4cuda25_GLOBAL__N__10_batch_1_cu4GeluIfEEvPT_"
    assert without_file_names(alone) == without_file_names(batched)
    assert without_file_names(alone).endswith("4GeluIfEEvPT_")


def test_a_stopped_build_keeps_its_finished_jobs_and_goes_on(tmp_path):
    (tmp_path / "job.py").write_text(
        "import pathlib, sys, time\n"
        "held = b'x' * 200_000_000\n"
        "time.sleep(1.5)\n"
        "if sys.argv[2] == 'b.o' and not pathlib.Path('mended').exists(): sys.exit(1)\n"
        "pathlib.Path(sys.argv[2]).touch()\n"
    )
    (tmp_path / "build.ninja").write_text(
        f"rule job\n  command = {sys.executable} job.py -o $out\n"
        "build a.o: job\nbuild b.o: job a.o\n"
    )
    command, log = [toolchain().tools["ninja"], "-C", tmp_path], tmp_path / "log"
    record = tmp_path / "record.json"
    with pytest.raises(SystemExit, match="ninja failed"):
        watch(command, {}, log, Usage("key"), lambda usage: usage.save(record))
    stopped = Usage.load(record, "key")
    assert list(stopped.jobs) == ["a.o"]
    assert Usage.load(record, "another key") == Usage("another key")

    (tmp_path / "mended").touch()
    whole = watch(command, {}, log, stopped)
    assert list(whole.jobs) == ["a.o", "b.o"]
    assert 190 <= whole.jobs["b.o"].peak_mb <= whole.peak_mb
    assert whole.cpu_s > stopped.cpu_s > 0
