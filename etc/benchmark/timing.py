"""Timing a job in turns with its peers, and the tables of results."""

import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

Job = Callable[[], object]
_BIN = Path(__file__).parents[2] / "bin"
_TIME_HEADINGS = ("Job", "Seconds", "Peer", "Its seconds", "Speed ratio")
# getrusage would give a child the high-water mark of this large parent.
_MEASURED = """
import time
from desi_lae_afterburner.scripts.{name} import main
start = time.perf_counter()
main()
print(time.perf_counter() - start, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@dataclass(frozen=True)
class Usage:
    """What a command took in a process of its own."""

    seconds: float
    gigabytes: float


@dataclass
class Bench:
    """The results so far. Each is also printed as it comes."""

    times: list[tuple[str, ...]] = field(default_factory=list)
    figures: list[tuple[str, str]] = field(default_factory=list)

    def compare(
        self, name: str, ours: Job, peers: Mapping[str, Job], turns: int = 3, before: Job = list
    ) -> None:
        """All take turns, each after ``before``, and the fastest run of each counts."""
        jobs = [ours, *peers.values()]
        seconds = np.zeros((turns, len(jobs)))
        for turn, n in np.ndindex(seconds.shape):
            before()
            seconds[turn, n] = timed(jobs[n])
        mine, *theirs = seconds.min(axis=0)
        for n, (peer, its) in enumerate(zip(peers, theirs)):
            self.record("The same" if n else name, mine, peer, its)

    def record(self, name: str, seconds: float, peer: str, its: float) -> None:
        self.times.append((name, _figure(seconds), peer, _figure(its), _figure(its / seconds)))
        print(*self.times[-1], sep=" | ", file=sys.stderr)

    def note(self, name: str, value: str) -> None:
        self.figures.append((name, value))
        print(name, value, sep=" | ", file=sys.stderr)

    def note_memory(self, name: str, usage: Usage) -> None:
        self.note(f"Peak memory: {name}", f"{usage.gigabytes:.2f} GB")

    def print_tables(self) -> None:
        """As reStructuredText."""
        for rows, names in ((self.times, _TIME_HEADINGS), (self.figures, ("Measure", "Value"))):
            if rows:
                widths = [max(map(len, column)) for column in zip(names, *rows)]
                rule = ["=" * width for width in widths]
                for cells in (rule, names, rule, *rows, rule, []):
                    print("  ".join(map(str.ljust, cells, widths)).rstrip())


def timed(job: Job) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def python(*arguments: object) -> Callable[[], str]:
    """A job that starts Python anew, and returns what it printed."""
    return partial(subprocess.check_output, [sys.executable, *map(str, arguments)], text=True)


def command(name: str, *options: object) -> Job:
    """One of our commands, as a whole process."""
    return python(_BIN / f"desi_lae_{name}", *options)


def usage_of(name: str, options: list[object]) -> Usage:
    seconds, kilobytes = python("-c", _MEASURED.format(name=name), *options)().split()[-2:]
    return Usage(float(seconds), int(kilobytes) * 1024e-9)


def bytes_read(job: Job) -> np.ndarray:
    """What a job asked for, and what the disk delivered."""

    def counters() -> np.ndarray:
        fields = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
        return np.array([int(fields["rchar"]), int(fields["read_bytes"])])

    start = counters()
    job()
    return counters() - start


def _figure(value: float) -> str:
    return np.format_float_positional(value, 3, unique=False, fractional=False, trim="-")
