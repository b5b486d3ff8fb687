"""Finding the fibers, and other places in the instrument, that give too many candidates.

A place is compared with the other targets of the same coadd and tile. A deep tile, or one whose
targets are mostly LAEs, then raises what is expected as much as what is found.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import betainc

from .significance import FALSE_ALARM, LEAST_EXCESS

#: The whole sample's rate counts as this many targets, and so rules where a tile has few.
_PRIOR_TARGETS = 10
#: Sums are merged when this many wait, which bounds their memory.
_MOST_WAITING = 5000


@dataclass(frozen=True)
class Excess:
    """A place with too many candidates."""

    place: int
    found: int
    targets: int
    expected: float


class PlaceCounts:
    """Running sums of targets, candidates and expected candidates, for each place of one kind."""

    def __init__(self) -> None:
        self._places = [np.zeros(0, np.int64)]
        self._sums = [np.zeros((4, 0))]
        self._waiting = 0
        self.targets = 0

    def add(self, place: np.ndarray, peers: np.ndarray, found: np.ndarray) -> None:
        """Count targets, each in a ``place`` and among the ``peers`` of that small number."""
        if not len(place):
            return
        span = int(peers.max()) + 1
        cells, cell = np.unique(place.astype(np.int64) * span + peers, return_inverse=True)
        targets, candidates = np.bincount(cell), np.bincount(cell, found)
        places, of_peers = np.divmod(cells, span)
        other_targets = np.bincount(peers)[of_peers] - targets
        other_candidates = np.bincount(peers, found)[of_peers] - candidates
        weight = targets / (other_targets + _PRIOR_TARGETS)
        self._places.append(places)
        self._sums.append(
            np.array([targets, candidates, weight * other_candidates, weight * _PRIOR_TARGETS])
        )
        self.targets += len(place)
        self._waiting += len(cells)
        if self._waiting > _MOST_WAITING + len(self._places[0]):
            self._merge()

    def excesses(
        self, place: np.ndarray, targetid: np.ndarray, explained: np.ndarray
    ) -> Iterator[Excess]:
        """The places that stand out, even without the candidates that are already ``explained``.

        The arrays have an entry for each time that a candidate was counted.
        """
        self._merge()
        (places,), ((targets, counted, from_peers, from_prior),) = self._places, self._sums
        elsewhere = counted.sum() - counted + 1
        expected = from_peers + from_prior * elsewhere / (targets.sum() - targets + 2)
        expected *= 1 + elsewhere**-0.5  # The rate elsewhere is uncertain too.
        # A target seen again and again in one place is one piece of evidence.
        repeats = np.maximum(counted, 1) / np.maximum(_distinct(places, place, targetid), 1)
        found = _distinct(places, place[~explained], targetid[~explained])
        rate, targets = np.minimum(expected / targets, 1), targets / repeats
        odds_excess = found * (1 - rate) > LEAST_EXCESS * rate * (targets - found)
        chance = betainc(np.maximum(found, 1), targets - found + 1, rate)  # A binomial's tail.
        trials = np.count_nonzero(rate**targets < FALSE_ALARM)  # Those that could raise an alarm.
        alarms = odds_excess & (found > 2) & (chance * max(trials, 1) < FALSE_ALARM)
        for n in np.flatnonzero(alarms):
            yield Excess(int(places[n]), int(found[n]), round(targets[n]), rate[n] * targets[n])

    def _merge(self) -> None:
        places, index = np.unique(np.concatenate(self._places), return_inverse=True)
        sums = [np.bincount(index, row, len(places)) for row in np.concatenate(self._sums, axis=1)]
        self._places, self._sums, self._waiting = [places], [np.array(sums, float)], 0


def _distinct(places: np.ndarray, place: np.ndarray, targetid: np.ndarray) -> np.ndarray:
    """How many different TARGETIDs each of the sorted ``places`` has."""
    order = np.lexsort((targetid, place))
    place, targetid = place[order], targetid[order]
    new = np.ones(len(place), bool)
    new[1:] = (place[1:] != place[:-1]) | (targetid[1:] != targetid[:-1])
    return np.bincount(np.searchsorted(places, place[new]), minlength=len(places))
