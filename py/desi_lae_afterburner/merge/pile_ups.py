"""Flagging the false candidates that show only in the whole sample, and listing why."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import numpy as np

from ..datamodel.catalog import LaeWarn
from ..datamodel.columns import empty_table
from ..datamodel.merged import FIBERS_PER_PETAL, FLAGGED_KINDS, LISTED_KINDS, PETALS, PILE_UPS
from ..lines import LYA
from .census import BRIGHT_FLUXES, Census
from .places import Excess
from .primary import has_candidate_class
from .stray_lines import Lines, StrayLine, find_stray_lines, sky_field, velocity

#: Fibers lie on the slit in blocks of this many, which a defect of the detector may span.
_FIBERS_PER_BLOCK = 25

#: The columns of PILE_UPS that say where one is.
Where = dict[str, object]


@dataclass(frozen=True)
class _Grouping:
    """One way to part the candidates' sightings, and the name of each part."""

    number: np.ndarray  #: For each sighting; negative for none.
    where: Callable[[int], Where]
    one_fiber: bool = False


@dataclass(frozen=True)
class _PileUp:
    """A row of PILE_UPS, and the candidates and sightings that it accounts for."""

    kind: str
    values: Where
    members: np.ndarray
    sightings: np.ndarray


def flag_pile_ups(
    rows: np.ndarray, sightings: np.ndarray, census: Census, coadd_names: list[str]
) -> np.ndarray:
    """Set the PILE_UP bit and the columns on fibers in ``rows``; return the table PILE_UPS."""
    _name_fibers(rows, sightings)
    sample = _Sample(rows, sightings[has_candidate_class(rows)[sightings["row"]]], census)
    sample.flag_fibers()
    sample.flag_wavelengths(coadd_names)
    sample.flag_neighbors()
    for kind in LISTED_KINDS:
        sample.list_places(kind)
    table = empty_table(PILE_UPS, len(sample.pile_ups))
    for n, pile_up in enumerate(sample.pile_ups.values()):
        kind, members = pile_up.kind, pile_up.members
        own = {"PILE_UP_ID": n, "KIND": kind, "FLAGGED": kind in FLAGGED_KINDS}
        for name, value in (own | pile_up.values).items():
            table[name][n] = value
        rows["LAE_WARN"][members] |= LaeWarn.PILE_UP.value
        rows["GOOD_LAE"][members] = False
        rows["PILE_UP_KIND"][members], rows["PILE_UP_ID"][members] = kind, n
        _name_fibers(rows, pile_up.sightings)
    return table


class _Sample:
    """The candidates while they are being judged. Each belongs to at most one pile-up."""

    def __init__(self, rows: np.ndarray, sightings: np.ndarray, census: Census) -> None:
        self._rows, self._sightings, self._census = rows, sightings, census
        self._targetid = rows["TARGETID"][sightings["row"]]
        self._flagged = np.zeros(len(rows), bool)
        self._places = {
            "FIBER": sightings["fiber"],
            "NEIGHBOR": sightings["beside"],
            "PETAL": sightings["fiber"] // FIBERS_PER_PETAL,
            "TILE": sightings["tile"],
        }
        self._owner, self._numbers = np.zeros(len(rows), int), count()
        self.pile_ups: dict[int, _PileUp] = {}

    def flag_fibers(self) -> None:
        for excess in self._excesses("FIBER"):
            there = self._sightings[self._sightings["fiber"] == excess.place]
            self._flag("FIBER", there["row"], there, _fiber(excess.place) | _counts(excess))

    def flag_neighbors(self) -> None:
        excesses = [e for e in self._excesses("NEIGHBOR", ~self._sightings["bright"]) if e.place]
        ranks = self._census.brighter_neighbors(self._sightings)
        for excess in excesses:
            there = self._sightings[ranks == excess.place]
            self._flag("NEIGHBOR", there["row"], there, _beside(excess.place) | _counts(excess))

    def flag_wavelengths(self, coadd_names: list[str]) -> None:
        """The smallest groups come first, so that no more is flagged than must be."""
        rows, sightings = self._rows, self._sightings
        lines = Lines(
            rows["TARGETID"],
            velocity(np.maximum(rows["LINE_WAVE"], LYA)),
            velocity(LYA * (1 + rows["ZMIN"])),
            velocity(LYA * (1 + rows["ZMAX"])),
            sky_field(rows["TARGET_RA"], rows["TARGET_DEC"]),
        )
        found = np.flatnonzero(has_candidate_class(rows))
        tile, fiber = sightings["tile"].astype(np.int64), sightings["fiber"]
        petal = self._places["PETAL"]
        self._flag_by_sighting(lines, _Grouping(fiber, _fiber, one_fiber=True))
        self._flag_by_sighting(lines, _Grouping(tile * PETALS + petal, _petal_of_tile))
        for stray in find_stray_lines(lines, found, rows["COADD_INDEX"][found]):
            self._flag_line(stray, sightings[:0], {"PLACE": coadd_names[stray.group]})
        self._flag_by_sighting(lines, _Grouping(tile, _tile))
        self._flag_by_sighting(lines, _Grouping(fiber // _FIBERS_PER_BLOCK, _block))
        self._flag_by_sighting(lines, _Grouping(petal, _petal))
        for stray in find_stray_lines(lines, found, np.zeros(len(found), int)):
            self._flag_line(stray, sightings[:0], {"PLACE": "all coadds"})

    def list_places(self, kind: str) -> None:
        """List the petals or tiles whose excess no flag accounts for."""
        place, name = self._places[kind], _petal if kind == "PETAL" else _tile
        for excess in self._excesses(kind, place >= 0, self._flagged[self._sightings["row"]]):
            values, nobody = name(excess.place) | _counts(excess), self._sightings[:0]
            self.pile_ups[next(self._numbers)] = _PileUp(kind, values, nobody["row"], nobody)

    def _excesses(
        self, kind: str, among: np.ndarray | bool = True, explained: np.ndarray | None = None
    ) -> list[Excess]:
        counted = self._sightings["counted"] & among
        explained = np.zeros(len(counted), bool) if explained is None else explained
        place, targetid = self._places[kind][counted], self._targetid[counted]
        return list(self._census.counts[kind].excesses(place, targetid, explained[counted]))

    def _flag_by_sighting(self, lines: Lines, grouping: _Grouping) -> None:
        known = grouping.number >= 0
        sightings, number = self._sightings[known], grouping.number[known]
        for stray in find_stray_lines(lines, sightings["row"], number, grouping.one_fiber):
            self._flag_line(stray, sightings[stray.entries], grouping.where(stray.group))

    def _flag_line(self, stray: StrayLine, sightings: np.ndarray, where: Where) -> None:
        """Its parts that smaller groups showed are replaced, so that one line is listed once."""
        members, parts = stray.members, self._lines_within(stray.members)
        if not stray.needs_more_than(self._flagged):
            if len(parts) < 2:
                return
            members = members[self._flagged[members]]
        for number in parts:
            self._flagged[self.pile_ups.pop(number).members] = False
        found = len(np.unique(self._rows["TARGETID"][members]))
        extent = {"WAVE_MIN": stray.wave_min, "WAVE_MAX": stray.wave_max}
        counts = {"NFOUND": found, "EXPECTED": stray.expected}
        sightings = sightings[np.isin(sightings["row"], members)]
        self._flag("WAVELENGTH", members, sightings, {**where, **extent, **counts})

    def _lines_within(self, members: np.ndarray) -> list[int]:
        """The numbers of the stray lines whose candidates are all among ``members``."""
        owners = np.unique(self._owner[members[self._flagged[members]]], return_counts=True)
        return [
            number
            for number, shared in zip(*owners)
            if self.pile_ups[number].kind == "WAVELENGTH"
            and shared == len(self.pile_ups[number].members)
        ]

    def _flag(self, kind: str, members: np.ndarray, sightings: np.ndarray, values: Where) -> None:
        members = np.unique(members[~self._flagged[members]])
        if len(members):
            sightings, number = sightings[~self._flagged[sightings["row"]]], next(self._numbers)
            self.pile_ups[number] = _PileUp(kind, values, members, sightings)
            self._flagged[members], self._owner[members] = True, number


def _name_fibers(rows: np.ndarray, sightings: np.ndarray) -> None:
    """Give each row that has any of ``sightings`` the one with the most exposures."""
    sightings = sightings[np.argsort(-sightings["exposures"], kind="stable")]
    index, first = np.unique(sightings["row"], return_index=True)
    rows["FIBER"][index], rows["TILE"][index] = sightings["fiber"][first], sightings["tile"][first]
    rows["PETAL"][index] = sightings["fiber"][first] // FIBERS_PER_PETAL


def _counts(excess: Excess) -> Where:
    return {"NFOUND": excess.found, "NTARGETS": excess.targets, "EXPECTED": excess.expected}


def _fiber(fiber: int) -> Where:
    return {"PLACE": f"fiber {fiber}", "FIBER": fiber}


def _block(block: int) -> Where:
    first = block * _FIBERS_PER_BLOCK
    return {"PLACE": f"fibers {first}-{first + _FIBERS_PER_BLOCK - 1}"}


def _petal(petal: int) -> Where:
    return {"PLACE": f"petal {petal}", "PETAL": petal}


def _tile(tile: int) -> Where:
    return {"PLACE": f"tile {tile}", "TILE": tile}


def _petal_of_tile(number: int) -> Where:
    tile, petal = divmod(number, PETALS)
    return {"PLACE": f"tile {tile}, petal {petal}", "TILE": tile, "PETAL": petal}


def _beside(rank: int) -> Where:
    ends = "-".join(f"{flux:.0f}" for flux in BRIGHT_FLUXES[rank - 1 : rank + 1])
    return {
        "PLACE": f"beside fibers with {'over ' * (rank == len(BRIGHT_FLUXES))}{ends} nanomaggies"
    }
