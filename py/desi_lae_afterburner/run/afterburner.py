"""A whole run of the afterburner: plan the jobs, do them, and fail if any did."""

import socket
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from desiutil.log import get_logger

from ..errors import LaeError
from ..io.known_redshifts import read_known_redshifts
from ..io.model import load_model
from ..model.model import torch_threads
from .job import Job, Outcome, Settings, run_job
from .parallel import in_processes, in_turn, on_ranks
from .plan import Plan, make_plan
from .progress import Tally, follow
from .request import Request


# The batches are too small for threads to pay, one thread gives the same sums anywhere, and
# a process that has started threads cannot safely fork.
@torch_threads(1)
def run(request: Request, comm: Any = None) -> None:
    """Make every catalog that is asked for. Under MPI, every rank raises or none does."""
    leader = comm is None or comm.rank == 0
    plan, problem = Plan(), None
    try:
        settings = _settings(request, leader)
        if leader:
            plan = make_plan(request.files)
    except Exception as error:  # Raised below: a rank that left now would hang the others.
        problem = error
    _raise_together(problem, comm)

    several = len(plan.jobs) + len(plan.unreachable) > 1
    for message in plan.unreachable if several else ():
        get_logger().error(message)
    tally = follow(_outcomes(plan.jobs, settings, request, comm), len(plan.jobs), several)
    if settings.redshifts and tally.written:
        _log_forced(settings, tally)
    _raise_together(_failure(plan, tally, several), comm)


def _settings(request: Request, leader: bool) -> Settings:
    model = load_model(request.model, request.device)
    model.check(request.scope)
    if request.device == "cuda" and not torch.cuda.device_count():
        raise LaeError("--device cuda: torch finds no GPU")
    redshifts = read_known_redshifts(request.redshifts, leader) if request.redshifts else None
    return Settings(model, request.scope, request.selection, redshifts, request.overwrite)


def _outcomes(
    jobs: list[Job], settings: Settings, request: Request, comm: Any
) -> Iterator[Outcome]:
    work, take_gpu = partial(run_job, settings=settings), partial(_take_gpu, request.device)
    if comm is not None:
        hosts = comm.allgather(socket.gethostname())
        take_gpu(hosts[: comm.rank].count(hosts[comm.rank]))
        return on_ranks(work, jobs, comm)
    if request.processes > 1 and len(jobs) > 1:
        return in_processes(work, jobs, request.processes, take_gpu)
    return in_turn(work, jobs)


def _take_gpu(device: str, place_on_node: int) -> None:
    """The processes of a node take its GPUs in turn."""
    if device == "cuda":
        torch.cuda.set_device(place_on_node % torch.cuda.device_count())


def _log_forced(settings: Settings, tally: Tally) -> None:
    assert settings.redshifts
    listed, log = len(settings.redshifts.targetids), get_logger()
    (log.info if tally.forced or tally.skipped else log.warning)(
        "%s: %d of its %d targets are in the files written",
        *(settings.redshifts.path, len(tally.forced), listed),
    )


def _failure(plan: Plan, tally: Tally, several: bool) -> LaeError | None:
    if not tally.failures and not plan.unreachable:
        return None
    if not several:
        return LaeError([*plan.unreachable, *tally.failures][0])
    counts = [f"{len(tally.failures)} of {len(plan.jobs)} files failed"] if tally.failures else []
    if plan.unreachable:
        counts.append(f"{len(plan.unreachable)} of the folders could not be searched")
    return LaeError(f"{' and '.join(counts)}, as logged above")


def _raise_together(problem: Exception | None, comm: Any) -> None:
    for error in comm.allgather(problem) if comm is not None else [problem]:
        if error:
            if isinstance(error, LaeError):
                error.echo = comm is not None and comm.rank > 0
            raise error
