"""Choosing one row for each target."""

import numpy as np

from ..datamodel.catalog import CANDIDATE_CLASSES

#: A zcatalog's targets are sorted in this many lots, which bounds the memory. A power of two.
_LOTS = 16


def has_candidate_class(rows: np.ndarray) -> np.ndarray:
    return np.logical_or.reduce([rows["LAE_CLASS"] == name for name in CANDIDATE_CLASSES])


def elect_primary(rows: np.ndarray) -> None:
    """Set LAE_PRIMARY in a table of candidates."""
    worse = (-rows["LINE_SNR"], -rows["LYA_SNR"], rows["LAE_WARN"] != 0, ~has_candidate_class(rows))
    rows["LAE_PRIMARY"] = False
    rows["LAE_PRIMARY"][_first_of_each(rows["TARGETID"], worse)] = True


def highest_ranked(targetids: np.ndarray, rank: np.ndarray) -> np.ndarray:
    """Mark each target's row of the highest ``rank``; of equals, the first."""
    chosen, lots = np.zeros(len(targetids), bool), targetids.astype(np.uint8) % _LOTS
    for lot in range(_LOTS):
        rows = np.flatnonzero(lots == lot)
        chosen[rows[_first_of_each(targetids[rows], (~rank[rows],))]] = True
    return chosen


def _first_of_each(targetids: np.ndarray, worse: tuple[np.ndarray, ...]) -> np.ndarray:
    """The index of each target's best row. The last of ``worse`` counts most."""
    order = np.lexsort((*worse, targetids))
    first = np.ones(len(order), bool)
    first[1:] = np.diff(targetids[order]) != 0
    return order[first]
