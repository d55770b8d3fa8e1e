"""Run ONNX's operator tests on this node's GPU, and list those that pass only on the CPU.

    python tests/operators_on_gpu.py PREFIX

It needs the `test` extra and a C compiler.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.operators import RUNNER, all_tests, faults, onnx_suite


def main(prefix):
    subprocess.run(["nvidia-smi", "--list-gpus"], check=True)
    suite = onnx_suite()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        runner = Path(folder, "runner")
        flags = ["-std=gnu99", "-pthread", "-ldl", f"-I{prefix}/include"]
        subprocess.run(["cc", RUNNER, "-o", runner, *flags], check=True)
        command = [runner, Path(prefix, "lib/libonnxruntime.so").absolute()]
        on_cpu, with_gpu, on_gpu_alone = pool.map(
            lambda device: faults([*command, device], os.environ, suite),
            ("cpu", "cuda", "cuda-alone"),
        )
    wanted = all_tests(suite) - on_cpu.keys()
    failed = sorted(wanted & with_gpu.keys())
    print(f"{len(wanted)} pass on the CPU, and {len(wanted) - len(failed)} of them with CUDA.")
    print(f"{len(wanted - on_gpu_alone.keys())} pass with no node left to the CPU.")
    for name in failed:
        print(f"FAIL {name}: {' '.join(with_gpu[name].split())}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
