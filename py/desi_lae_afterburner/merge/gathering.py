"""Gathering the candidates of one catalog after another."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..datamodel.catalog import LaeWarn
from ..datamodel.columns import copy_columns, dtype_of, empty_table
from ..datamodel.merged import CHECK_CARDS, COADDS, ORIGIN, SCOPE
from ..io.candidates import ROWS, Tables, with_paths_of
from ..io.fits import Cards
from ..io.observations import read_observations
from ..io.origins import UNKNOWN, path_to_text, set_origin
from ..io.searches import Search, read_catalog
from .census import SIGHTING, Census
from .pile_ups import flag_pile_ups
from .primary import elect_primary, has_candidate_class

#: A line that was turned down is a near miss if noise alone cannot make it so strong, or if the
#: model gave it this much of a chance.
NEAR_MISS_SNR, NEAR_MISS_PROB = 7.0, 0.1
_NO_SEARCHED_TARGET = LaeWarn.NO_DATA | LaeWarn.NOT_SEARCHED | LaeWarn.NOT_TARGET
#: Rows wait as bytes: these copy faster than fields, and need no 14 kB dtype for each coadd.
_ROW_BYTES = np.dtype(f"V{dtype_of(ROWS).itemsize}")
_OF_THE_COADD = [column.name for column in (*ORIGIN, *SCOPE)]


@dataclass(frozen=True)
class Gathered:
    """One catalog, and where its rows went."""

    catalog: np.ndarray
    candidate: np.ndarray  #: For each row, its index among all the candidates, or -1.


class Gatherer:
    """The candidates so far, and what is needed to find their pile-ups."""

    def __init__(self, searches: list[Search], root: Path | None, near_misses: bool) -> None:
        self._searches, self._near_misses = searches, near_misses
        self._index = {id(search): n for n, search in enumerate(searches)}
        self._coadds = _list_coadds(searches, root)
        self._parts: list[np.ndarray] = []
        self._sightings = [np.zeros(0, SIGHTING)]
        self._size = 0
        self._census = Census()

    def add(self, search: Search) -> Gathered:
        """Read a catalog, and keep its candidates with what their coadd says of them."""
        catalog, index = read_catalog(search), self._index[id(search)]
        coadd = self._coadds[index : index + 1]
        searched = catalog["LAE_WARN"] & _NO_SEARCHED_TARGET.value == 0
        found, forced = has_candidate_class(catalog), catalog["LINE_STAGE"] == "FORCED"
        _count(coadd, catalog, searched, forced)
        kept = np.flatnonzero(found | forced | (self._near_misses and _near_misses(catalog)))
        candidate = np.full(len(catalog), -1)
        candidate[kept] = self._size + np.arange(len(kept))
        rows = empty_table(ROWS, len(kept))
        if path := search.fibermap_file:
            seen = read_observations(path, search.key, catalog["TARGETID"])
            set_origin(coadd, seen.key)
            copy_columns(rows, slice(None), seen.fibermap.take(kept))
            sightings = self._census.add(seen, searched, found)
            sightings["row"] = candidate[sightings["row"]]
            self._sightings.append(sightings[sightings["row"] >= 0])
        copy_columns(rows, slice(None), catalog.take(kept))
        rows[_OF_THE_COADD], rows["COADD_INDEX"] = coadd[_OF_THE_COADD], index
        self._parts.append(rows.view(_ROW_BYTES))
        self._size += len(rows)
        return Gathered(catalog, candidate)

    def finish(self, wanted: np.ndarray | None = None) -> Tables:
        """Flag the pile-ups among all the candidates; keep all, or the indices ``wanted``."""
        rows = _drain(self._parts, self._size)
        names = [path_to_text(Path((s.coadd or s.catalog).name)) for s in self._searches]
        pile_ups = flag_pile_ups(rows, np.concatenate(self._sightings), self._census, names)
        if wanted is not None and len(wanted) < len(rows):
            rows = rows.take(wanted)
        elect_primary(rows)
        return Tables(rows, self._coadds, pile_ups)

    def cards(self) -> Cards:
        """The keywords that say what was kept, and how much each check for pile-ups covered."""
        counts = {kind: counts.targets for kind, counts in self._census.counts.items()}
        counts["WAVELENGTH"] = int(self._coadds["NSEARCHED"].sum())
        checks = {
            card: (counts[kind], f"Observations checked for {kind.lower()} pile-ups")
            for kind, card in CHECK_CARDS.items()
        }
        return {"NEARMISS": (self._near_misses, "Near misses were kept"), **checks}


def _near_misses(catalog: np.ndarray) -> np.ndarray:
    """A quasar's line was not turned down."""
    notable = (catalog["LINE_SNR"] >= NEAR_MISS_SNR) | (catalog["LAE_PROB"] >= NEAR_MISS_PROB)
    return notable & (catalog["LAE_CLASS"] != "QSO")


def _count(
    coadd: np.ndarray, catalog: np.ndarray, searched: np.ndarray, forced: np.ndarray
) -> None:
    galaxies = searched & (catalog["LAE_CLASS"] != "AGN") & (catalog["LAE_CLASS"] != "QSO")
    coadd["NROWS"], coadd["NSEARCHED"], coadd["NFORCED"] = (
        len(catalog),
        searched.sum(),
        forced.sum(),
    )
    coadd["SUM_LAE_PROB"] = catalog["LAE_PROB"][galaxies].sum()


def _list_coadds(searches: list[Search], root: Path | None) -> np.ndarray:
    """The table COADDS, before any catalog has been read."""
    paths = [_stored_path(search.coadd, root) for search in searches]
    coadds = empty_table(with_paths_of(COADDS, max(map(len, paths), default=0)), len(searches))
    coadds["COADD_FILE"] = paths
    for name in ("NROWS", "NSEARCHED", "NFORCED", "SUM_LAE_PROB"):
        coadds[name] = 0
    for n, search in enumerate(searches):
        row = coadds[n : n + 1]
        set_origin(row, search.key)
        if not search.problem:
            made = search.made
            row["MERGED"], row["COADD_ID"], row["ZLISTSUM"] = True, made.coadd, made.redshifts
            row["LAE_SHARE"], row["SELECT"] = made.scope.lae_share, made.selection
            row["ZMIN"], row["ZMAX"] = made.scope.zrange
    return coadds


def _stored_path(coadd: Path | None, root: Path | None) -> str:
    if coadd is None:
        return UNKNOWN
    inside = root and coadd.parts[: len(root.parts)] == root.parts
    return path_to_text(
        Path(*coadd.parts[len(root.parts) :]) if root and inside else coadd.absolute()
    )


def _drain(parts: list[np.ndarray], size: int) -> np.ndarray:
    """Join ``parts``, letting go of each, so that the rows are never held twice."""
    rows = np.empty(size, _ROW_BYTES)
    while parts:
        part = parts.pop()
        rows[size - len(part) : size] = part
        size -= len(part)
    return rows.view(dtype_of(ROWS))
