"""Shares and statistics with their 68% intervals."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from astropy.stats import binom_conf_interval

_RESAMPLES = 200  # Enough to give an interval's ends to a tenth of its width.
_INTERVAL_PERCENTILES = (16, 84)


class Estimate(NamedTuple):
    """A value, its 68% interval, and the count behind it. With nothing to count, it is NaN."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan
    size: int = 0


def share(hits: np.ndarray) -> Estimate:
    """The share of ``hits`` that are true, with Wilson's interval."""
    if not len(hits):
        return Estimate()
    low, high = binom_conf_interval(int(hits.sum()), len(hits), interval="wilson")
    return Estimate(hits.mean(), min(low, hits.mean()), max(high, hits.mean()), len(hits))


def bootstrap(statistic: Callable[[np.ndarray], float], values: np.ndarray) -> Estimate:
    if not len(values):
        return Estimate()
    rng = np.random.default_rng(0)
    draws = [statistic(rng.choice(values, len(values))) for _ in range(_RESAMPLES)]
    low, high = np.percentile(draws, _INTERVAL_PERCENTILES)
    return Estimate(statistic(values), low, high, len(values))
