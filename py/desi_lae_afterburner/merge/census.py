"""Counting every searched target by its fiber, petal, tile and neighbors, a coadd at a time."""

import numpy as np

from ..datamodel.columns import column_names
from ..datamodel.merged import FIBERS_PER_PETAL, PETALS
from ..io.observations import Observations
from .places import PlaceCounts

#: Fiber fluxes, in nanomaggies, that open the ranks of bright objects: magnitudes 19, 17.5, 15.
BRIGHT_FLUXES = (25.0, 100.0, 1000.0)
FIBERS = FIBERS_PER_PETAL * PETALS
#: A candidate in one fiber of one tile. ``beside`` is the rank of its brighter neighbor in the
#: same coadd, or 0. It is ``counted`` unless the fiber held no searched target.
SIGHTING = np.dtype(
    [
        ("row", "i8"),
        ("tile", "i4"),
        ("fiber", "i4"),
        ("exposures", "i4"),
        ("beside", "u1"),
        ("bright", "?"),
        ("counted", "?"),
    ]
)
_RANKS = len(BRIGHT_FLUXES) + 1
_FIBER_FLUXES = ("FIBERFLUX_G", "FIBERFLUX_R", "FIBERFLUX_Z")


class Census:
    """The sums against which the candidates of each place are judged."""

    def __init__(self) -> None:
        self.counts = {kind: PlaceCounts() for kind in ("FIBER", "NEIGHBOR", "PETAL", "TILE")}
        self._bright = [np.zeros(0, np.int64)]

    def add(self, seen: Observations, searched: np.ndarray, found: np.ndarray) -> np.ndarray:
        """Count a coadd's rows that were ``searched``. Returns the sightings of all its rows."""
        sightings, nth_tile = _distinct(seen.exposures, len(found))
        row, tile, fiber = sightings["row"], sightings["tile"], sightings["fiber"]
        sightings["counted"], hit = searched[row], found[row]

        def count(kind: str, place: np.ndarray, peers: np.ndarray, which: np.ndarray) -> None:
            which = which & searched[row]
            self.counts[kind].add(place[which], peers[which], hit[which])

        count("FIBER", fiber, nth_tile, np.ones(len(row), bool))
        count("PETAL", fiber // FIBERS_PER_PETAL, nth_tile, np.ones(len(row), bool))
        count("TILE", tile, nth_tile, tile >= 0)
        if bands := [name for name in _FIBER_FLUXES if name in column_names(seen.fibermap)]:
            flux = np.nan_to_num(np.fmax.reduce([seen.fibermap[name] for name in bands]))
            rank = np.searchsorted(BRIGHT_FLUXES, flux[row]) * (tile >= 0)
            self._bright.append(bright := np.sort((_slot(sightings) * _RANKS + rank)[rank > 0]))
            sightings["beside"], sightings["bright"] = (
                _brighter_neighbor(sightings, bright),
                rank > 0,
            )
            # Bright objects are seldom candidates, and would make their neighbors look rich.
            count("NEIGHBOR", sightings["beside"], nth_tile, (tile >= 0) & (rank == 0))
        return sightings

    def brighter_neighbors(self, sightings: np.ndarray) -> np.ndarray:
        """As ``beside``, but from every coadd: a neighbor on the slit may lie in another pixel."""
        self._bright = [np.sort(np.concatenate(self._bright))]
        return _brighter_neighbor(sightings, self._bright[0])


def _distinct(exposures: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """One sighting for each row, tile and fiber; and its tile's place among the coadd's tiles."""
    tiles, nth_tile = np.unique(exposures["tile"], return_inverse=True)
    codes = (nth_tile * FIBERS + exposures["fiber"]) * size + exposures["row"]
    codes, counts = np.unique(codes, return_counts=True)
    sightings = np.zeros(len(codes), SIGHTING)
    slots, sightings["row"] = np.divmod(codes, max(size, 1))
    nth_tile, sightings["fiber"] = np.divmod(slots, FIBERS)
    sightings["tile"], sightings["exposures"] = tiles[nth_tile], counts
    return sightings, nth_tile


def _slot(sightings: np.ndarray) -> np.ndarray:
    """A number that differs by 1 only between neighbors on one spectrograph's slit."""
    fiber = sightings["fiber"].astype(np.int64)
    return sightings["tile"].astype(np.int64) * 2 * FIBERS + fiber + fiber // FIBERS_PER_PETAL


def _brighter_neighbor(sightings: np.ndarray, bright: np.ndarray) -> np.ndarray:
    """The higher rank of the two neighbors. ``bright`` is sorted, and codes slots with ranks."""
    rank = np.zeros(len(sightings), np.int64)
    for neighbor in (_slot(sightings) - 1, _slot(sightings) + 1) if len(bright) else ():
        slot, own = np.divmod(bright[np.searchsorted(bright, (neighbor + 1) * _RANKS) - 1], _RANKS)
        rank = np.maximum(rank, np.where(slot == neighbor, own, 0))
    return rank
