"""Telling the operator how a run is going, and how it went."""

import sys
import time
from collections import Counter
from collections.abc import Iterable
from datetime import timedelta

from desiutil.log import get_logger

from ..datamodel.catalog import LYA_CLASSES
from .job import Outcome

LOG_EVERY_SECONDS = 30.0


def follow(outcomes: Iterable[Outcome], total: int) -> list[str]:
    """Show progress, as a bar on a terminal or else as log lines; return the failures."""
    log, bar = get_logger(), None
    if total > 1 and sys.stderr.isatty():
        from tqdm import tqdm

        bar = tqdm(total=total, unit="file", leave=False, smoothing=0.05)
    start = logged = time.monotonic()
    classes: Counter[str] = Counter()
    failures, skipped = [], 0
    for done, outcome in enumerate(outcomes, 1):
        classes += outcome.classes
        skipped += outcome.skipped
        if outcome.error:
            failures.append(outcome.error)
            if total > 1:  # At once, since the job may be killed before its summary.
                if bar:
                    bar.clear()
                log.error(outcome.error)
        now = time.monotonic()
        rate = f"{classes.total() / (now - start):,.0f} spectra/s"
        if bar:
            bar.set_postfix_str(rate, refresh=False)
            bar.update()
        elif now - logged >= LOG_EVERY_SECONDS:
            left = timedelta(seconds=round((now - start) * (total - done) / max(done - skipped, 1)))
            log.info("%d of %d files, %s, about %s left", done, total, rate, left)
            logged = now
    if bar:
        bar.close()
    if total > len(failures):
        log.info(
            "%d written, %d already current, %d failed; %d spectra in %.1f s: %s",
            total - skipped - len(failures),
            skipped,
            len(failures),
            classes.total(),
            time.monotonic() - start,
            ", ".join(f"{classes[name]} {name}" for name in LYA_CLASSES),
        )
    return failures
