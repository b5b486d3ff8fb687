"""Many jobs, in this process, in forked processes, or on MPI ranks."""

import itertools
import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from .job import Job, Outcome

#: Does a job, given the one that the same process will do next, if that is known.
Work = Callable[[Job, Job | None], Outcome]


def in_turn(work: Work, jobs: Sequence[Job]) -> Iterator[Outcome]:
    return map(work, jobs, [*jobs[1:], None])


def in_processes(
    work: Work, jobs: Sequence[Job], count: int, prepare: Callable[[int], None]
) -> Iterator[Outcome]:
    """Largest first, each job to the next free process. A death fails that process's job alone.

    Each process first calls ``prepare`` with its number.
    The standard pools will not do: one hangs when a worker dies, and the other fails every job.
    """
    waiting = sorted(jobs, key=lambda job: job.size)
    busy: dict[Connection, tuple[BaseProcess, Job]] = {}
    numbers = itertools.count()

    def assign(pipe: Connection, process: BaseProcess) -> None:
        busy[pipe] = process, waiting.pop()
        with suppress(OSError):  # If it has just died, the next wait() says so.
            pipe.send(busy[pipe][1])

    try:
        while waiting or busy:
            while waiting and len(busy) < count:
                assign(*_start_worker(partial(prepare, next(numbers)), work, list(busy)))
            ready = wait(list(busy))
            for pipe in [pipe for pipe in busy if pipe in ready]:
                process, job = busy.pop(pipe)
                try:
                    outcome = pipe.recv()
                except (EOFError, OSError):
                    process.join()
                    outcome = Outcome(f"{job.coadd}: its worker died (status {process.exitcode})")
                if waiting and process.is_alive():
                    assign(pipe, process)
                else:
                    _stop_worker(pipe, process)
                yield outcome
    finally:
        for pipe, (process, _) in busy.items():
            _stop_worker(pipe, process)


def _start_worker(
    prepare: Callable[[], None], work: Work, other_pipes: list[Connection]
) -> tuple[Connection, BaseProcess]:
    ours, theirs = multiprocessing.Pipe()
    arguments = (prepare, work, theirs, [ours, *other_pipes])
    process = multiprocessing.get_context("fork").Process(
        target=_serve, args=arguments, daemon=True
    )
    process.start()
    theirs.close()
    return ours, process


def _stop_worker(pipe: Connection, process: BaseProcess) -> None:
    pipe.close()
    process.join()


def _serve(
    prepare: Callable[[], None], work: Work, pipe: Connection, inherited: list[Connection]
) -> None:
    for other in inherited:  # So that the pipe closes, and we stop, if the parent is killed.
        other.close()
    prepare()
    with suppress(EOFError, OSError, KeyboardInterrupt):
        while True:
            pipe.send(work(pipe.recv(), None))


def balance(jobs: Sequence[Job], count: int) -> list[list[Job]]:
    """``count`` shares of about equal size. A missing file weighs a byte, so those spread too."""
    from desispec.parallel import weighted_partition

    shares = weighted_partition([job.size + 1 for job in jobs], count)
    return [[jobs[n] for n in share] for share in shares]


def on_ranks(work: Work, jobs: Sequence[Job], comm: Any) -> Iterator[Outcome]:
    """Share rank 0's ``jobs`` among the ranks. Rank 0 yields every outcome, and the others none."""
    share = comm.scatter(balance(jobs, comm.size) if comm.rank == 0 else None)
    if comm.rank:
        for request in [comm.isend(outcome, dest=0) for outcome in in_turn(work, share)]:
            request.wait()
        return
    awaited = len(jobs) - len(share)
    for outcome in in_turn(work, share):
        yield outcome
        while awaited and comm.iprobe():
            awaited -= 1
            yield comm.recv()
    for _ in range(awaited):
        yield comm.recv()
