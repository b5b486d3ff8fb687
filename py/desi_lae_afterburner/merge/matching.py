"""An answer for each row of a zcatalog, in its order."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..datamodel.catalog import CATALOG, LaeWarn
from ..datamodel.columns import dtype_of, empty_table
from ..datamodel.merged import MATCHED
from ..io.searches import Search
from ..io.spool import Spool
from ..io.zcatalog import Keys, Zcatalog
from ..spectra import in_chunks
from .gathering import Gatherer
from .inventory import describe
from .primary import has_candidate_class, highest_ranked

_BLANK_ROWS = 100_000
#: A target's LAE_PRIMARY row is its highest ranked. A ZCAT_PRIMARY row has rank 1.
_RANK_OF_BEST_CANDIDATE = 2


class Matcher:
    """Spools each catalog's rows to their places, and remembers where the candidates went."""

    def __init__(self, keys: Keys, gatherer: Gatherer, spool: Spool) -> None:
        self._keys, self._gatherer, self._spool = keys, gatherer, spool
        self._links = [np.zeros((2, 0), np.int64)]
        self.unanswered = 0

    def match(self, searches: list[list[Search]]) -> list[str]:
        """Answer every row from its group's ``searches``; describe those that sound ones lack."""
        keys, problems = self._keys, []
        order = np.argsort(keys.group_of_row, kind="stable")
        places_of = np.split(order, np.cumsum(np.bincount(keys.group_of_row))[:-1])
        for group, own, places in zip(keys.groups, searches, places_of):
            left = self._match_group(own, places)
            self.unanswered += len(left)
            if len(left) and not any(search.problem for search in own):
                problems.append(
                    f"{own[0].catalog if len(own) == 1 else describe(group)}: lacks {len(left)} "
                    f"of the zcatalog's targets, such as {keys.targetids[left[0]]}"
                )
        return problems

    def links(self) -> tuple[np.ndarray, np.ndarray]:
        """The zcatalog's rows that hold candidates, in order, and the index of each candidate."""
        places, candidates = np.concatenate(self._links, axis=1)
        return np.sort(places), candidates[np.argsort(places)]

    def _match_group(self, searches: list[Search], places: np.ndarray) -> np.ndarray:
        """Give the rows ``places`` their answers; flag and return those that have none."""
        targetids = self._keys.targetids
        places = places[np.argsort(targetids[places])]
        wanted, matched = targetids[places], np.zeros(len(places), bool)
        for search in (search for search in searches if not search.problem):
            gathered = self._gatherer.add(search)
            rows, hits = _pairs(gathered.catalog["TARGETID"], wanted)
            rows, hits = rows[~matched[hits]], hits[~matched[hits]]
            matched[hits] = True
            self._spool.put(places[hits], gathered.catalog.take(rows))
            links = np.array([places[hits], gathered.candidate[rows]])
            self._links.append(links[:, links[1] >= 0])
        for part in in_chunks(places[~matched], _BLANK_ROWS):
            blank = empty_table(CATALOG, len(part))
            blank["TARGETID"], blank["LAE_WARN"] = targetids[part], LaeWarn.NO_CATALOG
            self._spool.put(part, blank)
        return places[~matched]


@dataclass(frozen=True)
class Answers:
    """The table MATCHED, a piece at a time: the spooled rows, with what the whole merge decided."""

    zcatalog: Zcatalog
    spool: Spool
    primary: np.ndarray  #: For each row.
    piled_up: np.ndarray  #: The rows that get PILE_UP, in order.

    def __iter__(self) -> Iterator[np.ndarray]:
        start = 0
        for spooled in self.spool:
            stop = start + len(spooled)
            piece = np.empty(len(spooled), dtype_of(MATCHED))
            _as_bytes(piece)[:, : spooled.itemsize] = _as_bytes(spooled)  # CATALOG comes first.
            flagged = self.piled_up[slice(*np.searchsorted(self.piled_up, (start, stop)))] - start
            piece["LAE_WARN"][flagged] |= LaeWarn.PILE_UP.value
            piece["GOOD_LAE"][flagged] = False
            piece["LAE_PRIMARY"] = self.primary[start:stop]
            others = (
                self.zcatalog.redshifts(start, stop) if self.zcatalog.z_column else piece["Z_RR"]
            )
            piece["Z_WITH_LAE"] = np.where(piece["GOOD_LAE"], piece["Z_SYS"], others)
            yield piece
            start = stop


def decide_rows(
    keys: Keys, places: np.ndarray, candidates: np.ndarray, index: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """``Answers.primary`` and ``piled_up``, where row ``places[n]`` is ``candidates[index[n]]``."""
    rank = keys.zcat_primary.astype(np.uint8)
    best = candidates["LAE_PRIMARY"] & has_candidate_class(candidates)
    rank[places[best[index]]] = _RANK_OF_BEST_CANDIDATE
    return highest_ranked(keys.targetids, rank), places[candidates["PILE_UP_ID"][index] >= 0]


def _pairs(targetids: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of a catalog's row and a place in the sorted ``wanted`` with the same target."""
    starts, stops = (np.searchsorted(wanted, targetids, side) for side in ("left", "right"))
    counts = stops - starts
    rows = np.repeat(np.arange(len(targetids)), counts)
    return rows, np.arange(len(rows)) + np.repeat(starts - (np.cumsum(counts) - counts), counts)


def _as_bytes(rows: np.ndarray) -> np.ndarray:
    return rows.view(np.uint8).reshape(len(rows), rows.itemsize)
