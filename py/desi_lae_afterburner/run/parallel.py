"""Many jobs, in this process, in forked processes, or on MPI ranks."""

import heapq
import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from .job import Job, Outcome

Work = Callable[[Job], Outcome]


def in_processes(work: Work, jobs: Sequence[Job], count: int) -> Iterator[Outcome]:
    """Largest first, each job to the next free process. A death fails that process's job alone.

    The standard pools will not do: one hangs when a worker dies, and the other fails every job.
    """
    waiting = sorted(jobs, key=lambda job: job.size)
    busy: dict[Connection, tuple[BaseProcess, Job]] = {}

    def assign(pipe: Connection, process: BaseProcess) -> None:
        busy[pipe] = process, waiting.pop()
        with suppress(OSError):  # If it has just died, the next wait() says so.
            pipe.send(busy[pipe][1])

    try:
        while waiting or busy:
            while waiting and len(busy) < count:
                assign(*_start_worker(work, list(busy)))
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


def _start_worker(work: Work, other_pipes: list[Connection]) -> tuple[Connection, BaseProcess]:
    ours, theirs = multiprocessing.Pipe()
    arguments = (work, theirs, [ours, *other_pipes])
    process = multiprocessing.get_context("fork").Process(
        target=_serve, args=arguments, daemon=True
    )
    process.start()
    theirs.close()
    return ours, process


def _stop_worker(pipe: Connection, process: BaseProcess) -> None:
    pipe.close()
    process.join()


def _serve(work: Work, pipe: Connection, inherited: list[Connection]) -> None:
    for other in inherited:  # So that the pipe closes, and we stop, if the parent is killed.
        other.close()
    with suppress(EOFError, OSError, KeyboardInterrupt):
        while True:
            pipe.send(work(pipe.recv()))


def balance(jobs: Sequence[Job], count: int) -> list[list[Job]]:
    """``count`` shares of about equal size: largest first, each job to the lightest share."""
    shares: list[list[Job]] = [[] for _ in range(count)]
    loads = [(0, rank) for rank in range(count)]
    for size, job in sorted(((job.size, job) for job in jobs), key=lambda pair: -pair[0]):
        load, rank = loads[0]
        shares[rank].append(job)
        heapq.heapreplace(loads, (load + size + 1, rank))
    return shares


def on_ranks(work: Work, jobs: Sequence[Job], comm: Any) -> Iterator[Outcome]:
    """Share rank 0's ``jobs`` among the ranks. Rank 0 yields every outcome, and the others none."""
    share = comm.scatter(balance(jobs, comm.size) if comm.rank == 0 else None)
    if comm.rank:
        for request in [comm.isend(work(job), dest=0) for job in share]:
            request.wait()
        return
    awaited = len(jobs) - len(share)
    for job in share:
        yield work(job)
        while awaited and comm.iprobe():
            awaited -= 1
            yield comm.recv()
    for _ in range(awaited):
        yield comm.recv()
