"""Run one of the steps that nvcc would take over a file, so that each is a job and a cache entry.

    ptx ARCHITECTURE          cicc: a tar of the PTX and of the stubs that launch its kernels
    cubin ARCHITECTURE TAR    ptxas
    host TAR                  the object, with no device code in it yet
    join OBJECT KIND:ARCHITECTURE:FILE...   that object with its device code

The commands are nvcc's own, as --dryrun prints them for the file's entry in compile_commands.json.
No step but the last knows which other architectures are built. Run it in the build folder.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

ANY_ARCHITECTURE = 80  # one that every toolkit has, for the commands that make no device code
# Nothing may depend on the set of architectures. nvcc before 11.5 has no such list either.
ARCHITECTURE_LIST = "-D__CUDA_ARCH_LIST__="


@dataclass(frozen=True)
class Step:
    source: Path
    output: Path
    sources: Path
    cache: str
    objcopy: str

    @property
    def scratch(self) -> Path:
        return self.output.with_name(f"{self.output.name}.work")

    def file(self, suffix: str) -> Path:
        """Name one of nvcc's intermediate files."""
        return self.scratch / f"{self.source.stem}{suffix}"

    def ptx(self, architecture: str) -> None:
        commands = self._commands(architecture)
        preprocessed = self._preprocess(commands["cpp1.ii"])
        made = [self.file(".ptx").name, self.file(".cudafe1.stub.c").name]
        pack = [sys.executable, "-I", "-m", "tarfile", "--create", f"../{self.output.name}", *made]
        script = f"{shlex.join(commands['cicc'])}\ncd {self.scratch}\n{shlex.join(pack)}"
        self._run_cached(script, [commands["cicc"]], [preprocessed])

    def cubin(self, architecture: str, tar: str) -> None:
        ptx = self._unpack(tar, ".ptx")
        command = self._commands(architecture)["ptxas"]
        command[command.index("-o") + 1] = str(self.output)
        self._run_cached(shlex.join(command), [command], [ptx])

    def host(self, tar: str) -> None:
        commands = self._commands(ANY_ARCHITECTURE)
        stubs = self._unpack(tar, ".cudafe1.stub.c")
        # Their line numbers name the scratch folder of one architecture.
        stubs.write_text(stubs.read_text().replace(f"{tar}.work/", ""))
        inputs = [self._preprocess(commands["cpp4.ii"]), stubs]
        no_code = [word for word in commands["fatbinary"] if not word.startswith("--image")]
        steps = [commands["cudafe++"], no_code, commands["object"]]
        self._run_cached("\n".join(map(shlex.join, steps)), steps, inputs)

    def join(self, host: str, *images: str) -> None:
        command = self._commands(ANY_ARCHITECTURE)["fatbinary"]
        command = [word for word in command if not word.startswith(("--image", "--embedded"))]
        for image in images:
            kind, architecture, file = image.split(":")
            if kind == "ptx":
                # Else the library would seem to serve the older GPU that shares this source.
                text = self._unpack(file, ".ptx").read_bytes()
                text = re.sub(rb"\n\.target sm_\d+", f"\n.target sm_{architecture}".encode(), text)
                file = str(self.file(f".compute_{architecture}.ptx"))
                Path(file).write_bytes(text)
            command.append(f"--image3=kind={kind},sm={architecture},file={file}")
        subprocess.run(command, check=True)
        section = f"--update-section=.nv_fatbin={self.file('.fatbin')}"
        subprocess.run([self.objcopy, section, host, self.output], check=True)

    def _commands(self, architecture: str | int) -> dict[str, list[str]]:
        """Ask nvcc for its commands, and take the variables that they need into our environment."""
        code = f"--generate-code=arch=compute_{architecture},code=sm_{architecture}"
        dry_run = [*self._nvcc, code, "--dryrun", "--keep", f"--keep-dir={self.scratch}"]
        answer = subprocess.run(dry_run, stderr=subprocess.PIPE, text=True)
        if answer.returncode:
            sys.exit(answer.stderr)
        commands = {}
        for line in re.findall(r"^#\$ (.*)$", self._relative(answer.stderr), re.MULTILINE):
            if variable := re.fullmatch(r"(\w+)=(.*)", line):
                os.environ[variable[1]] = variable[2]
                continue
            words = shlex.split(line.replace("$CICC_PATH", os.environ.get("CICC_PATH", "")))
            kind = Path(words[0]).name
            if "-E" in words:
                kind = ".".join(words[-1].split(".")[-2:])
            elif "-c" in words:
                kind = "object"
            words[0] = shutil.which(words[0]) or words[0]
            unwanted = (ARCHITECTURE_LIST, "--gen_module_id_file")
            commands[kind] = [word for word in words if not word.startswith(unwanted)]

        # Private kernels are named after this, and nvcc would draw it from the absolute path.
        name = re.sub(r"\W", "_", self.output.parent.name)
        digest = hashlib.sha256(name.encode()).hexdigest()
        self.file(".module_id").write_text(f"_{digest[:8]}_{len(name)}_{name}_{digest[8:16]}")
        return commands

    @cached_property
    def _nvcc(self) -> list[str]:
        entries = json.loads(Path("compile_commands.json").read_text())
        command = next(each["command"] for each in entries if each["file"] == str(self.source))
        words = shlex.split(command)
        words[words.index("-o") + 1] = str(self.output)
        return words

    def _relative(self, text: str) -> str:
        """Keep the work folder's name out of the code and the cache's keys."""
        # With CUDA 13, every file is given a header from this script's folder.
        for folder in (self.sources, Path.cwd(), Path(__file__).parent):
            text = re.sub(rf"{re.escape(str(folder))}(?![\w.-])", os.path.relpath(folder), text)
        return text

    def _preprocess(self, command: list[str]) -> Path:
        depends = ["-MD", "-MT", str(self.output), "-MF", f"{self.output}.d"]
        subprocess.run([*command, *depends], check=True)
        return Path(command[-1])

    def _unpack(self, tar: str, suffix: str) -> Path:
        with tarfile.open(tar) as archive:
            member = archive.extractfile(self.file(suffix).name)
            assert member
            self.file(suffix).write_bytes(member.read())
        return self.file(suffix)

    def _run_cached(self, script: str, commands: list[list[str]], inputs: list[Path]) -> None:
        """Show ccache the script as a compiler, and a digest of its inputs as the source."""
        digest = hashlib.sha256(repr(commands).encode())
        host = [word.removeprefix("-ccbin=") for word in self._nvcc if word.startswith("-ccbin=")]
        for compiler in [self._nvcc[0], *host]:
            digest.update(subprocess.check_output([compiler, "--version"]))
        for file in [self.file(".module_id"), *inputs]:
            digest.update(file.read_bytes())
        key, program_file = self.scratch / "key.i", self.scratch / "step.sh"
        key.write_text(digest.hexdigest())
        program_file.write_text(f"#!/bin/sh -e\n{script}\n")
        program_file.chmod(0o755)
        compile_key = [str(program_file.resolve()), "-c", str(key), "-o", str(self.output)]
        env = os.environ | {"CCACHE_COMPILERCHECK": "none", "CCACHE_NODIRECT": "1"}
        subprocess.run(
            [self.cache, *compile_key] if self.cache else compile_key, env=env, check=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--source", "--output", "--sources"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--cache", default="")
    parser.add_argument("--objcopy", required=True)
    parser.add_argument("step", choices=("ptx", "cubin", "host", "join"))
    parser.add_argument("arguments", nargs="+")
    given = parser.parse_args()

    step = Step(given.source, given.output, given.sources, given.cache, given.objcopy)
    step.scratch.mkdir(parents=True, exist_ok=True)
    try:
        getattr(step, given.step)(*given.arguments)
    except subprocess.CalledProcessError as error:
        sys.exit(f"{step.output}: error: a compiler ended with status {error.returncode}")
    shutil.rmtree(step.scratch)


if __name__ == "__main__":
    main()
