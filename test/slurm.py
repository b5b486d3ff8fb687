"""A Slurm cluster of one node on 127.0.0.1, run from a private folder."""

import getpass
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from helpers import run

PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin"
INSTALLED = all(shutil.which(name, path=PATH) for name in ("munged", "slurmctld", "slurmd", "srun"))
ENDED = {"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL", "OUT_OF_MEMORY"}
CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters={binding}
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
MpiDefault=pmi2
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
MessageTimeout=30
ReturnToService=2
KillWait=2
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=node Default=YES State=UP
"""


@dataclass
class Cluster:
    folder: Path
    env: dict

    def call(self, *arguments, **env):
        """What a command prints. Jobs write their output into the cluster's folder."""
        result = run(arguments, env=self.env | env, cwd=self.folder, timeout=60)
        assert result.returncode == 0, result.stderr + self.logs()
        return result.stdout.strip()

    def state(self, job, fields="%T"):
        return self.call("squeue", "--noheader", "--states=all", "--jobs", job, "--format", fields)

    def finish(self, job):
        self.wait(lambda: self.state(job) in ENDED, f"job {job} to end", seconds=240)
        return self.state(job)

    def output(self, job):
        return (self.folder / f"slurm-{job}.out").read_text()

    def wait(self, done, what, seconds=60):
        deadline = time.monotonic() + seconds
        while not done():
            assert time.monotonic() < deadline, f"gave up waiting for {what}\n{self.logs()}"
            time.sleep(0.2)

    def logs(self):
        paths = [*self.folder.glob("*.log"), *self.folder.glob("*.out")]
        return "\n".join(f"== {path.name}\n{path.read_text()[-3000:]}" for path in paths)


@contextmanager
def cluster():
    with ExitStack() as stack:
        # Not pytest's folder: a socket's path may have 107 characters at most.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))
        env = {k: v for k, v in os.environ.items() if not k.startswith(("SLURM", "SBATCH", "LAE_"))}
        slurm = Cluster(folder, env | {"PATH": PATH, "SLURM_CONF": str(_configure(folder))})
        munge = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        munge += ["--foreground", "--force", f"--socket={folder}/munge.socket"]
        stack.enter_context(_daemon(slurm, "munged", *munge))
        slurm.wait((folder / "munge.socket").exists, "munged")
        stack.enter_context(_daemon(slurm, "slurmctld", "-D"))
        stack.enter_context(_daemon(slurm, "slurmd", "-D", "-N", "node"))
        ask = ["sinfo", "--noheader", "--format=%T"]
        slurm.wait(lambda: run(ask, env=slurm.env).stdout.strip() == "idle", "the node")
        try:
            yield slurm
        finally:
            slurm.call("scancel", "--partition=all")
            slurm.wait(lambda: not slurm.call("squeue", "--noheader"), "the queue to empty")


def _configure(folder):
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(secrets.token_bytes(128))
    for name in ("state", "spool"):
        (folder / name).mkdir()
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # v2 would need systemd.
    with socket.socket() as one, socket.socket() as other:
        for probe in (one, other):
            probe.bind(("127.0.0.1", 0))
        ports = [probe.getsockname()[1] for probe in (one, other)]
    # Slurm can listen on every address, or on that of the host's name alone.
    binding = ""
    with suppress(OSError):
        if socket.gethostbyname(socket.gethostname()) == "127.0.0.1":
            binding = "NoCtldInAddrAny,NoInAddrAny"
    host, user = socket.gethostname().split(".")[0], getpass.getuser()
    text = CONFIG.format(folder=folder, ports=ports, host=host, user=user, binding=binding)
    (folder / "slurm.conf").write_text(text.replace("CommunicationParameters=\n", ""))
    return folder / "slurm.conf"


@contextmanager
def _daemon(slurm, name, *options):
    with open(slurm.folder / f"{name}.log", "w") as log:
        program = shutil.which(name, path=PATH)
        process = subprocess.Popen([program, *options], env=slurm.env, stdout=log, stderr=log)
    try:
        yield
    finally:
        process.terminate()
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
