"""Starting the afterburner: launchers that do not match MPI, GPUs, and a missing torch."""

import os
import sys
from types import SimpleNamespace

import pytest
import torch

from desi_lae_afterburner.run import afterburner as runner
from desi_lae_afterburner.run.job import Outcome
from desi_lae_afterburner.scripts import afterburner
from helpers import command, run


@pytest.fixture
def gpus(monkeypatch, tmp_path):
    """Two pretended GPUs and jobs that do nothing. Gives the GPU that each process took."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(
        torch.cuda, "set_device", lambda n: (tmp_path / f"{n}-{os.getpid()}").touch()
    )
    monkeypatch.setattr(runner, "run_job", lambda *_, **__: Outcome())
    return lambda: sorted(int(path.name[0]) for path in tmp_path.glob("?-*"))


def on_gpus(searched):
    return ["--healpix", "all", "--specprod", searched, "--device", "cuda"]


def test_processes_take_the_gpus_in_turn(searched, gpus):
    afterburner.main([*on_gpus(searched), "--mp", 3])
    assert gpus() == [0, 0, 1]


@pytest.mark.parametrize(("rank", "gpu"), [(1, 0), (2, 1), (3, 1), (4, 0)])
def test_the_ranks_of_a_node_take_its_gpus_in_turn(searched, gpus, rank, gpu):
    def allgather(value):  # Ranks dealt out to two nodes in turn.
        return list("ababa") if isinstance(value, str) else [value] * 5

    comm = SimpleNamespace(rank=rank, size=5, allgather=allgather, scatter=lambda _: [])
    afterburner.main(on_gpus(searched), comm)
    assert gpus() == [gpu]


def test_a_launcher_that_does_not_match_the_mpi_library_is_an_error(searched, tmp_path):
    pytest.importorskip("mpi4py")
    options = ["--healpix", "all", "--specprod", searched, "--outdir", tmp_path, "--mpi"]
    environment = {**os.environ, "SLURM_STEP_NUM_TASKS": "4"}
    result = run(command("desi_lae_afterburner", *options), env=environment)
    assert result.returncode == 1 and "4 tasks were launched, but each is alone" in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_missing_torch_is_one_line(good, tmp_path):
    program = (
        "import runpy, sys; sys.modules['torch'] = None; del sys.argv[0]; "
        "runpy.run_path(sys.argv[0], run_name='__main__')"
    )
    _, *arguments = command("desi_lae_afterburner", "--coadd", good, "--output", tmp_path / "x")
    result = run([sys.executable, "-c", program, *arguments])
    (line,) = (result.stdout + result.stderr).splitlines()
    assert result.returncode == 1 and "needs PyTorch" in line
