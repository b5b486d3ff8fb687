"""Checks for false lines that show only in the whole sample."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from scipy.stats import binom, poisson

from ..grid import SEARCH_MAX, STEP, WAVE_MIN

#: The chance that one check raises an alarm on a clean sample.
FALSE_ALARM = 1e-3
#: Depth and large-scale structure vary the true density, so an excess must be this large too.
_LEAST_EXCESS = 2.5
_WINDOWS = (4.0, 16.0, 64.0)  # Å
_FLANK = 200.0
_STRIDES_PIX = (1, 2, 4, 8, 16, 32)
_LEAST_RIPPLE = 0.05
_BRIGHT_FIBERFLUX = 100.0  # nanomaggies: a fiber magnitude of 17.5.
PLACES = ("fiber", "petal", "tile", "neighbor")
_NAMES = {
    "fiber": "Fiber {}",
    "petal": "Petal {}",
    "tile": "Tile {}",
    "neighbor": "Beside a bright neighbor",
}


@dataclass(frozen=True)
class Check:
    """One check and its alarms. It has not ``run`` where the files lack what it needs."""

    name: str
    run: bool
    alarms: list[str]


@dataclass
class Tally:
    """How many targets, and how many candidates, were observed in each place."""

    targets: dict[str, Counter[int]] = field(default_factory=lambda: {p: Counter() for p in PLACES})
    candidates: dict[str, Counter[int]] = field(
        default_factory=lambda: {p: Counter() for p in PLACES}
    )

    def add(
        self,
        row: np.ndarray,
        tile: np.ndarray,
        fiber: np.ndarray,
        fiberflux: np.ndarray,
        searched: np.ndarray,
        found: np.ndarray,
    ) -> None:
        """Add a coadd's exposures. The last three arrays are indexed by their ``row``."""
        slot = tile.astype(np.int64) * 10_000 + fiber
        bright = slot[fiberflux[row] > _BRIGHT_FIBERFLUX]
        beside = np.zeros(len(found), np.int64)
        beside[row[np.isin(slot + 1, bright) | np.isin(slot - 1, bright)]] = 1
        for place, values in zip(PLACES, (fiber, fiber // 500, tile, beside[row])):
            # A target counts once in a place, however many exposures it had there.
            where, whose = np.divmod(
                np.unique(values.astype(np.int64) * len(found) + row), len(found)
            )
            self.targets[place].update(where[searched[whose]].tolist())
            self.candidates[place].update(where[found[whose]].tolist())


def run_checks(waves: np.ndarray, tally: Tally) -> list[Check]:
    """All the checks, for candidates with lines at ``waves``, each target counted once."""
    return [
        Check("Pile-up at one wavelength", True, _wavelength_alarms(np.sort(waves))),
        Check("Ripple in wavelength", True, _ripple_alarms(waves)),
        *(
            Check(
                "Pile-up beside bright neighbors"
                if place == "neighbor"
                else f"Pile-up in one {place}",
                bool(tally.targets[place]),
                _place_alarms(place, tally.targets[place], tally.candidates[place]),
            )
            for place in PLACES
        ),
    ]


def _place_alarms(place: str, targets: Counter[int], candidates: Counter[int]) -> list[str]:
    """Were candidates spread as targets are, how many would the fullest places hold?"""
    alarms, all_targets, all_found = [], targets.total(), candidates.total()
    for where, count in candidates.most_common():
        size = targets[where]
        if count < 2 or size in (0, all_targets) or (place == "neighbor" and not where):
            continue
        expected = size * (all_found - count) / (all_targets - size)
        if (
            count > _LEAST_EXCESS * expected
            and binom.sf(count - 1, all_found, size / all_targets) * len(targets) < FALSE_ALARM
        ):
            alarms.append(
                f"{_NAMES[place].format(where)}: {count} candidates among {size} targets, "
                f"where {expected:.1f} are expected"
            )
    return alarms


def _wavelength_alarms(waves: np.ndarray) -> list[str]:
    """Windows that hold far more lines than the denser of their two flanks would suggest."""

    def between(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.clip(low, WAVE_MIN, SEARCH_MAX), np.clip(high, WAVE_MIN, SEARCH_MAX)
        return np.searchsorted(waves, high) - np.searchsorted(waves, low), high - low

    hits = []
    for width in _WINDOWS:
        low = np.arange(WAVE_MIN, SEARCH_MAX - width / 2, width / 2)
        count, _ = between(low, low + width)
        flanks = between(low - _FLANK, low), between(low + width, low + width + _FLANK)
        # One more than was counted, with its standard deviation: the flanks are noisy too.
        density = [
            np.where(span > _FLANK / 4, (n + 1 + np.sqrt(n)) / np.maximum(span, 1), 0)
            for n, span in flanks
        ]
        expected = width * np.maximum(*density)
        log_chance = poisson.logsf(count - 1, expected) + np.log(len(low) * len(_WINDOWS))
        for n in np.flatnonzero(
            (log_chance < np.log(FALSE_ALARM)) & (count > _LEAST_EXCESS * expected)
        ):
            hits.append((max(log_chance[n], -1e9), width, -count[n], low[n], expected[n]))
    alarms, named = [], [(0.0, 0.0)]
    for _, width, minus_count, low, expected in sorted(hits):
        if all(low > end or low + width < start for start, end in named):
            named.append((low, low + width))
            middle = np.median(waves[(waves >= low) & (waves < low + width)])
            alarms.append(
                f"Wavelength {middle:.0f} Å: {-minus_count} candidates within {width:.0f} Å, "
                f"where {expected:.1f} are expected"
            )
    return alarms


def _ripple_alarms(waves: np.ndarray) -> list[str]:
    """Rayleigh's test at the period of each stride of the gate and the networks."""
    alarms = []
    for stride in _STRIDES_PIX if len(waves) else ():
        # One pile-up also gives strength, so each wavelength's weight is capped at the usual.
        _, cell, counts = np.unique(
            waves // (stride * STEP), return_inverse=True, return_counts=True
        )
        weights = np.minimum(np.median(counts) / counts[cell], 1)
        strength = np.abs(np.average(np.exp(2j * np.pi * waves / (stride * STEP)), weights=weights))
        chance = np.exp(-weights.sum() * strength**2) * len(_STRIDES_PIX)
        if chance < FALSE_ALARM and 2 * strength > _LEAST_RIPPLE:
            alarms.append(f"Period of {stride} pixels: the counts ripple by {2 * strength:.0%}")
    return alarms
