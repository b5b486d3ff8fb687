"""Joining MPI, and noticing when the launcher has started copies that do not know of each other."""

import os
from typing import Any

from ..errors import LaeError

#: Where Open MPI's launcher, MPICH's and srun tell each task how many they started.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")


def launched_tasks() -> int:
    """How many copies of this command a launcher has started."""
    sizes = (os.environ.get(name, "") for name in _SIZE_VARIABLES)
    return next((int(size) for size in sizes if size.isdecimal()), 1)


def join_mpi() -> Any:
    """The communicator of all the ranks."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise LaeError(
            "--mpi needs mpi4py and MPI: pip install 'desi_lae_afterburner[mpi]'"
        ) from error
    if MPI.COMM_WORLD.size == 1 < launched_tasks():
        raise LaeError(
            f"--mpi: {launched_tasks()} tasks were launched, but each is alone and would do all "
            f"the work: the launcher does not match mpi4py's {MPI.get_vendor()[0]}. "
            "Use that library's mpirun, or choose srun's --mpi (see srun --mpi=list)"
        )
    return MPI.COMM_WORLD
