"""The parts of the build benchmark that its figures rest on."""

import sys

import pytest
from building.equivalence import compare
from building.estimate import estimate, schedule
from building.machine_code import kernel_bodies, why_absent, why_different, without_file_names
from building.sample import draw, extrapolate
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


def test_two_empty_sets_do_not_pass():
    with pytest.raises(SystemExit, match="no kernels"):
        compare({"kernels": set()}, {"kernels": set()})


def test_an_estimate_waits_for_the_steps_of_one_file():
    steps = {"compute_80.tar": 50, "sm_80.cubin": 20, "sm_90.cubin": 30, "a.cu.o": 1}
    jobs = {f"device/a.cu/{name}": Job(seconds) for name, seconds in steps.items()}
    usage = Usage("", jobs=jobs | {"lib.so.1": Job(3)})
    assert estimate(usage, 64, longest_first=True)["wall_s"] == 84


def test_a_sample_is_seeded_and_stands_for_its_kind():
    objects = [f"flash_fwd_split_{n}.cu.o" for n in range(16)] + ["flash_fwd_1.cu.o", "a.cc.o"]
    drawn = draw(objects, seed=1)
    assert [(files, len(names)) for files, names in drawn.values()] == [(16, 2), (1, 1), (1, 1)]
    assert drawn == draw(objects, seed=1) != draw(objects, seed=2)
    assert extrapolate(4, [10, 20]) == {
        "files": 4,
        "compiled": 2,
        "cpu_s": 60,
        "standard_error_s": 14,
    }


PTX = """.visible .entry first(
.param .u64 first_param_0
)
{
mov.u32 %r1, %tid.x;
ld.global.s8 %r3, [%rd1];

	{add.f16 %rs3,%rs1,%rs2;
}

LBB0_1:
	{ cvt.rn.bf16.f32 %rs5, %f12;}
add.f32 %f1, %f2, %f3;
add.s32 %r2, %r1, 4;
ret;

}

.visible .entry second()
{
ret;
}
"""
SAME, ARRANGED = "same PTX instructions", "index arithmetic arranged otherwise"


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("%f1,", "%f9,", SAME),
        ("mov", ".shared .align 4 .f32 mean;\nmov", SAME),
        ("ret;", "add.s32 %r7, %r1, 4;\nret;", ARRANGED),
        ("ret;", "neg.s32 %r7, %r1;\nret;", ARRANGED),
        ("s8 %r3, [%rd1];", "u8 %rs3, [%rd1];\ncvt.s32.s8 %r3, %r4;", ARRANGED),
        ("s8 %r3", "s16 %r3", None),
        ("ret;", "add.f32 %f1, %f2, %f3;\nret;", None),
        ("add.f32", "add.f64", None),
        ("add.f16", "mul.f16", None),
        ("cvt.rn.bf16", "cvt.rz.bf16", None),
        (", 4;", ", 8;", None),
        ("first(", "third(", None),
    ],
)
def test_other_machine_code_is_explained_only_by_the_same_arithmetic(old, new, verdict):
    theirs, ours = dict(kernel_bodies(PTX)), dict(kernel_bodies(PTX.replace(old, new)))
    assert list(theirs) == ["first", "second"]
    assert why_different(theirs["first"], ours.get("first", "")) == verdict


@pytest.mark.parametrize(
    ("architecture", "kind", "flags", "verdict"),
    [
        (80, "half", "10001001", None),  # GroupQueryAttention
        (80, "half", "00011010", None),  # MultiHeadAttention
        (80, "bfloat16", "00011010", "never launched"),
        (80, "half", "10001000", "never launched"),  # neither splits nor appends
        (75, "half", "10001001", "for other GPUs"),
    ],
)
def test_a_kernel_that_a_model_can_reach_may_not_be_absent(architecture, kind, flags, verdict):
    arguments = "".join(f"Lb{flag}E" for flag in flags)
    name = f"_ZN11onnxruntime5flash24flash_fwd_splitkv_kernelI{kind}_t{arguments}"
    assert why_absent(architecture, name) == verdict
    assert why_absent(architecture, "_ZN11onnxruntime4cuda4Gelu") is None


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
