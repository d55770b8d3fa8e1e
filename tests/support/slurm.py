"""A real Slurm of one node, in namespaces of its own."""

import os
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hpcbuild.process import run
from support.namespaces import namespace, wait_until
from support.needs import need

CONFIGURATION = """\
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=localhost CPUs=2 RealMemory=4000 Gres=gpu:1
PartitionName=other Nodes=localhost Default=YES
PartitionName=compute Nodes=localhost
PartitionName=gpu Nodes=localhost
"""

# Name lookups want an address other than 127.0.0.1 on some interface.
START = """
cd "$1"
ip link set lo up
ip address add 127.0.0.2/8 dev lo
hostname localhost
munged --foreground --force --socket="$1/munge" --key-file="$1/key" \\
    --pid-file="$1/munged.pid" --seed-file="$1/seed" >munged.log 2>&1 &
until [ -S munge ]; do kill -0 $!; sleep 0.05; done
slurmctld -D >slurmctld.log 2>&1 &
slurmd -D >slurmd.log 2>&1 &
"""


@dataclass(frozen=True)
class Slurm:
    enter: tuple

    def run(self, *words):
        return run([*self.enter, *words])

    def job(self, number):
        shown = self.run("scontrol", "--oneliner", "show", "job", number)
        return dict(word.split("=", 1) for word in shown.split() if "=" in word)


@contextmanager
def running_slurm():
    for program in ("munged", "slurmctld", "slurmd", "sbatch", "ip"):
        need(program)
    with tempfile.TemporaryDirectory() as name:  # short, for the socket's sake
        folder = Path(name)
        (folder / "key").touch(0o600)
        (folder / "key").write_bytes(os.urandom(128))
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\n")  # to schedule, not to use
        env = os.environ | {"SLURM_CONF": f"{folder}/slurm.conf"}
        with namespace(START, folder, env=env) as inside:
            slurm = Slurm((*inside.enter, "env", f"SLURM_CONF={folder}/slurm.conf"))
            wait_until(lambda: slurm.run("sinfo", "--noheader", "--format=%t") == "idle\n", 60)
            yield slurm
