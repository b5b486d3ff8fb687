"""The candidates of a merged file or of a selection from it, and the way back to their spectra."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from desiutil.log import get_logger

from ..datamodel.columns import Column, column_names, copy_columns, empty_table
from ..datamodel.merged import (
    CANDIDATE,
    CANDIDATES,
    CHECK_CARDS,
    COADDS,
    ORIGIN,
    PILE_UPS,
    SCOPE,
    SOURCE,
)
from ..errors import LaeError
from ..scope import DEFAULT_SCOPE, Scope
from .catalog import HDU as CATALOG_HDU
from .catalog import check_sums, read_header, read_table
from .fits import FitsFile, TableHdu
from .identity import is_same_file
from .observations import rows_in_coadd
from .origins import UNKNOWN, CoaddFinder, key_of_row, text_to_path

if TYPE_CHECKING:
    from .coadd import Coadd

CANDIDATES_HDU, COADDS_HDU, PILE_UPS_HDU = "LAE_CANDIDATES", "COADDS", "PILE_UPS"
#: The columns of the candidates in memory, where each points to its coadd's row.
ROWS = (*CANDIDATE, Column("COADD_INDEX", "i4", "Its row of the coadds"))
_WHAT = "a merged file from desi_lae_zcatalog, a selection from one, or an LAE catalog"
#: These columns tell one coadd's search from another's.
_SEARCH_NAMES = [column.name for column in (*ORIGIN, *SCOPE, *SOURCE)]
#: What a coadd whose identity was not recorded must at least share with its candidates.
_TELLTALES = ("TARGET_RA", "TARGET_DEC", "EBV", "FLUX_G", "FLUX_R", "FLUX_Z")
_PIECE_ROWS = 1 << 15


@dataclass(frozen=True)
class Tables:
    """What every merge gives."""

    rows: np.ndarray  #: The columns ROWS.
    coadds: np.ndarray  #: The columns COADDS.
    pile_ups: np.ndarray  #: The columns PILE_UPS.

    def hdus(self) -> list[TableHdu]:
        """The candidates, the coadds and the pile-ups, ready to be written."""
        longest = self.coadds["COADD_FILE"].itemsize // 4
        columns = with_paths_of(CANDIDATES, longest)
        return [
            TableHdu(CANDIDATES_HDU, columns, _StoredRows(self, columns)),
            TableHdu(COADDS_HDU, with_paths_of(COADDS, longest), [self.coadds]),
            TableHdu(PILE_UPS_HDU, PILE_UPS, [self.pile_ups]),
        ]


@dataclass(frozen=True)
class Candidates(Tables):
    """A stored list of candidates. ``coadds`` leaves out those that were not merged."""

    path: Path
    kind: str  #: "merged", "selection" or "catalog".
    header: dict[str, Any]
    finder: CoaddFinder

    @property
    def scopes(self) -> list[Scope]:
        """The different things that the coadds' searches were asked."""
        values = sorted(set(self.coadds[[column.name for column in SCOPE]].tolist()))
        return [Scope(share, (low, high)) for share, low, high in values]

    @property
    def zrange(self) -> tuple[float, float]:
        """The range of redshifts that holds every coadd's."""
        lows, highs = zip(*(scope.zrange for scope in self.scopes or [DEFAULT_SCOPE]))
        return min(lows), max(highs)

    def checked(self, kind: str) -> bool:
        """Whether the check for this kind of pile-up was run."""
        return bool(self.header.get(CHECK_CARDS[kind]))

    def members(self, pile_up: np.void) -> np.ndarray:
        """Which of the rows belong to a row of ``pile_ups``."""
        if pile_up["FLAGGED"]:
            return self.rows["PILE_UP_ID"] == pile_up["PILE_UP_ID"]
        return self.rows[pile_up["KIND"]] == pile_up[pile_up["KIND"]]

    def coadd_path(self, index: int) -> Path:
        """Where ``coadds[index]`` is. It is refused if missing, or not what was searched."""
        coadd, advice = self.coadds[index], "say where it is with --specprod or --coadd"
        recorded = None if coadd["COADD_FILE"] == UNKNOWN else text_to_path(coadd["COADD_FILE"])
        identity, alone = str(coadd["COADD_ID"]), len(self.coadds) == 1
        path = self.finder.find(self.path, recorded, key_of_row(coadd), identity, alone)
        if not path:
            raise LaeError(f"{self.path}: it does not name its coadd: {advice}")
        if not os.path.exists(path):
            raise LaeError(f"{path}: no such file, but {self.path} needs it: {advice}")
        if identity != UNKNOWN and not is_same_file(path, identity):
            raise self._not_searched(path)
        return path

    def each_coadd(
        self, rows: np.ndarray | None = None, columns: Iterable[str] = (), every: bool = False
    ) -> Iterator[tuple["Coadd", np.ndarray, np.ndarray]]:
        """Each open coadd, the indices of those of ``rows`` that it holds, and their rows in it.

        ``columns`` of the FIBERMAP are read too. With ``every``, coadds with no row are included.
        """
        from .coadd import Coadd  # The merge has no need of Numba.

        rows = self.rows if rows is None else rows
        counts = np.bincount(rows["COADD_INDEX"], minlength=len(self.coadds))
        groups = np.split(np.argsort(rows["COADD_INDEX"], kind="stable"), np.cumsum(counts)[:-1])
        # All are checked first, so that a bad one costs no work.
        paths = {n: self.coadd_path(n) for n, count in enumerate(counts) if count or every}
        for n, path in paths.items():
            unverified = self.coadds["COADD_ID"][n] == UNKNOWN
            with Coadd(path, (*columns, *_TELLTALES * bool(unverified))) as coadd:
                places = rows_in_coadd(path, coadd.fibermap, rows["TARGETID"][groups[n]])
                if unverified and _differ(rows[groups[n]], coadd.fibermap[places]):
                    raise self._not_searched(path)
                yield coadd, groups[n], places

    def _not_searched(self, path: Path) -> LaeError:
        return LaeError(
            f"{path}: not the coadd that was searched for {self.path}: it has changed since, or is "
            "of another production. Search again, or give the right one with --specprod or --coadd"
        )


@dataclass(frozen=True)
class _StoredRows:
    """The candidates with their coadds' long strings, a piece at a time, as often as is asked."""

    tables: Tables
    columns: tuple[Column, ...]

    def __iter__(self) -> Iterator[np.ndarray]:
        own = [column.name for column in CANDIDATE]
        for start in range(0, len(self.tables.rows), _PIECE_ROWS):
            rows = self.tables.rows[start : start + _PIECE_ROWS]
            piece = empty_table(self.columns, len(rows))
            piece[own] = rows[own]
            for column in SOURCE:
                piece[column.name] = self.tables.coadds[column.name][rows["COADD_INDEX"]]
            yield piece


def with_paths_of(columns: tuple[Column, ...], length: int) -> tuple[Column, ...]:
    """``columns``, with room in COADD_FILE for so many characters."""
    width = max(length, np.dtype(SOURCE[0].dtype).itemsize // 4)
    return tuple(replace(c, dtype=f"U{width}") if c == SOURCE[0] else c for c in columns)


def is_single_catalog(path: Path) -> bool:
    """Whether a file is one coadd's catalog, or a saved table of ``find_laes``."""
    with FitsFile(path) as file:
        return CATALOG_HDU in file and CANDIDATES_HDU not in file


def read_own_header(file: FitsFile, hdu: str, what: str) -> dict[str, Any]:
    """A file's keywords. Where a user saved the table, they are in its header alone."""
    header = read_header(file, hdu, what)
    return header if "LAEFMT" in header else {**header, **file.header(hdu)}


def read_candidates(path: Path, specprod: str | None, coadds: Sequence[Path] = ()) -> Candidates:
    """Read a merged file or a selection. ``specprod`` and ``coadds`` say where the spectra are."""
    with FitsFile(path) as file:
        header = read_own_header(file, CANDIDATES_HDU, _WHAT)
        stored = _read_with_paths(file, CANDIDATES_HDU, CANDIDATES)
        # Not otherwise: a user who edited the table may have left its old checksum.
        if (stored["LAE_CLASS"] == "").any():
            check_sums(file, CANDIDATES_HDU)
        listed = _read_with_paths(file, COADDS_HDU, COADDS) if COADDS_HDU in file else None
        pile_ups = empty_table(PILE_UPS, 0)
        if PILE_UPS_HDU in file:
            pile_ups = read_table(file, PILE_UPS_HDU, PILE_UPS, _WHAT)
    rows = empty_table(ROWS, len(stored))
    copy_columns(rows, slice(None), stored)
    rows["COADD_INDEX"], searches = _link(stored, listed, str(header.get("SELECT", UNKNOWN)))
    if (searches["COADD_ID"] == UNKNOWN).any():
        get_logger().info(
            "%s does not identify its coadds: they are checked by their targets", path
        )
    root = None
    if text := str(header.get("PRODDIR") or ""):
        root = text_to_path(text) if header.get("LAEFMT", 1) > 1 else Path(text)
    kind = "selection" if listed is None else "merged"
    return Candidates(
        rows, searches, pile_ups, path, kind, header, CoaddFinder(specprod, coadds, root)
    )


def _read_with_paths(file: FitsFile, hdu: str, columns: tuple[Column, ...]) -> np.ndarray:
    stored = file.table_hdu(hdu, _WHAT).get_rec_dtype()[0]
    length = stored["COADD_FILE"].itemsize if "COADD_FILE" in stored.names else 0
    return read_table(file, hdu, with_paths_of(columns, length), _WHAT)


def _link(
    stored: np.ndarray, listed: np.ndarray | None, select: str
) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's index among the coadds; and those, with any that only candidates name."""
    longest = max(t["COADD_FILE"].itemsize // 4 for t in (stored, listed) if t is not None)
    columns = with_paths_of(COADDS, longest)
    known = empty_table(columns, 0)
    if listed is not None:
        known = listed[listed["MERGED"]].astype(known.dtype)
    index = {search: n for n, search in enumerate(known[_SEARCH_NAMES].tolist())}
    numbers = np.zeros(len(stored), int)
    others: list[int] = []
    for n, search in enumerate(stored[_SEARCH_NAMES].tolist()):
        if search not in index:
            index[search] = len(known) + len(others)
            others.append(n)
        numbers[n] = index[search]
    more = empty_table(columns, len(others))
    more[_SEARCH_NAMES], more["MERGED"] = stored[_SEARCH_NAMES][others], True
    coadds = np.concatenate([known, more])
    coadds["SELECT"][coadds["SELECT"] == UNKNOWN] = select
    return numbers, coadds


def _differ(rows: np.ndarray, fibermap: np.ndarray) -> bool:
    """Whether any value that the candidates took from their coadd is not this FIBERMAP's."""
    for name in set(_TELLTALES) & set(column_names(fibermap)):
        taken = np.isfinite(rows[name]) & (rows[name] != 0)
        if not np.allclose(rows[name][taken], fibermap[name][taken], rtol=1e-6, atol=0):
            return True
    return False
