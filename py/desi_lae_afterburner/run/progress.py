"""Telling the operator how a run is going, and how it went."""

import sys
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta

from desiutil.log import get_logger

from ..datamodel.catalog import LYA_CLASSES
from .job import Outcome

LOG_EVERY_SECONDS = 30.0


@dataclass
class Tally:
    """What the jobs that have ended add up to."""

    written: int = 0
    skipped: int = 0
    failures: list[str] = field(default_factory=list)
    classes: Counter[str] = field(default_factory=Counter)
    forced: set[int] = field(default_factory=set)

    def add(self, outcome: Outcome) -> None:
        self.written += not outcome.error and not outcome.skipped
        self.skipped += outcome.skipped
        self.failures += [outcome.error] if outcome.error else []
        self.classes += outcome.classes
        self.forced.update(outcome.forced)


def follow(outcomes: Iterable[Outcome], total: int, log_failures: bool) -> Tally:
    """Show progress, as a bar on a terminal or else as log lines, and then a summary."""
    log, bar, tally = get_logger(), None, Tally()
    if total > 1 and sys.stderr.isatty():
        from tqdm import tqdm

        bar = tqdm(total=total, unit="file", leave=False, smoothing=0.05)
    start = logged = time.monotonic()
    done_then = 0
    for done, outcome in enumerate(outcomes, 1):
        tally.add(outcome)
        if outcome.error and log_failures:  # At once: the job may be killed before its summary.
            if bar:
                bar.clear()
            log.error(outcome.error)
        now = time.monotonic()
        rate = f"{tally.classes.total() / (now - start):,.0f} spectra/s"
        if bar:
            bar.set_postfix_str(rate, refresh=False)
            bar.update()
        elif now - logged >= LOG_EVERY_SECONDS:
            # At the latest pace: a restart passes through current files, and then slows down.
            left = timedelta(seconds=round((now - logged) * (total - done) / (done - done_then)))
            log.info("%d of %d files, %s, about %s left", done, total, rate, left)
            logged, done_then = now, done
    if bar:
        bar.close()
    if tally.written or tally.skipped:
        _summarise(tally, time.monotonic() - start)
    return tally


def _summarise(tally: Tally, seconds: float) -> None:
    get_logger().info(
        "%d written, %d already current, %d failed; %d spectra in %.1f s: %s",
        *(tally.written, tally.skipped, len(tally.failures), tally.classes.total(), seconds),
        ", ".join(f"{tally.classes[name]} {name}" for name in LYA_CLASSES),
    )
