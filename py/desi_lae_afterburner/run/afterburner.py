"""A whole run of the afterburner: plan the jobs, do them, and fail if any did."""

import os
from argparse import Namespace
from functools import partial
from itertools import islice
from typing import Any

import torch
from desiutil.log import get_logger

from ..errors import LaeError
from ..io.atomic import check_writable
from ..io.model import load_model
from ..io.production import GROUPINGS, Production, beside, plain_or_gzipped
from ..model.model import torch_threads
from .job import Job, Settings, run_job
from .parallel import in_processes, on_ranks
from .progress import follow


# The batches are too small for threads to pay, one thread gives the same sums anywhere, and
# a process that has started threads cannot safely fork.
@torch_threads(1)
def run(args: Namespace, comm: Any = None) -> None:
    """Make every catalog that ``args`` asks for. Under MPI, every rank raises or none does."""
    leader = comm is None or comm.rank == 0
    jobs, problem = [], None
    try:
        settings = Settings(
            load_model(args.model, args.device), args.target_selection, args.overwrite
        )
        if args.device == "cuda" and not torch.cuda.device_count():
            raise LaeError("--device cuda: torch finds no GPU")
        if leader:
            jobs = plan(args)
    except Exception as error:  # Raised below: a rank that left now would hang the others.
        problem = error
    _raise_together(problem, comm)

    work = partial(run_job, settings=settings)
    if comm is not None:
        outcomes = on_ranks(work, jobs, comm)
    elif args.mp > 1 and len(jobs) > 1:
        outcomes = in_processes(work, jobs, args.mp)
    else:
        outcomes = (work(job) for job in jobs)
    failures = follow(outcomes, len(jobs))
    if len(jobs) > 1 and failures:
        failures = [f"{len(failures)} of {len(jobs)} files failed, as logged above"]
    _raise_together(LaeError(failures[0]) if failures else None, comm)


def plan(args: Namespace) -> list[Job]:
    """The jobs that the command line names."""
    if args.coadd:
        return [_single_job(args)]
    production = Production.named(args.specprod, args.outdir)
    grouping = next(name for name in GROUPINGS if getattr(args, name))
    numbers = None if "all" in getattr(args, grouping) else getattr(args, grouping)
    coadds = [
        production.coadd(u) for u in production.units(grouping, numbers, args.survey, args.program)
    ]
    if not coadds:
        which = "" if grouping == "tile" else f" of survey {args.survey}, program {args.program}"
        raise LaeError(f"{production.root}: no {grouping} coadds{which}")
    jobs = [Job(c, beside(c, "redrock"), production.catalog(c)) for c in coadds]
    _check_tree(production, jobs)
    return jobs


def _check_tree(production: Production, jobs: list[Job]) -> None:
    """Fail once, not once for each pixel, if no catalog could be written."""
    new = (job.output for job in jobs if job.coadd.exists() and not job.output.exists())
    for output in islice(new, 1):
        try:
            check_writable(output)
        except LaeError as error:
            if not (production.outdir.is_dir() and os.access(production.outdir, os.W_OK)):
                raise LaeError(f"{error}: choose a writable --outdir") from error


def _single_job(args: Namespace) -> Job:
    coadd = plain_or_gzipped(args.coadd)
    redrock = plain_or_gzipped(args.redrock) if args.redrock else beside(coadd, "redrock")
    if args.redrock or redrock.exists():
        return Job(coadd, redrock, args.output)
    if coadd.exists():
        get_logger().info("No redrock file beside the coadd: the _RR columns stay empty")
    return Job(coadd, None, args.output)


def _raise_together(problem: Exception | None, comm: Any) -> None:
    for error in comm.allgather(problem) if comm is not None else [problem]:
        if error:
            if isinstance(error, LaeError):
                error.echo = comm is not None and comm.rank > 0
            raise error
