"""Flagging the false candidates that show only in the whole sample, and listing why."""

from collections.abc import Callable
from dataclasses import dataclass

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
    return np.concatenate([empty_table(PILE_UPS, 0), *sample.pile_ups])


class _Sample:
    """The candidates while they are being flagged. Each keeps the first pile-up that claims it."""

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
        self.pile_ups: list[np.ndarray] = []

    def flag_fibers(self) -> None:
        for excess in self._excesses("FIBER"):
            there = self._sightings[self._sightings["fiber"] == excess.place]
            self._flag("FIBER", there["row"], there, _fiber(excess.place) | _counts(excess))

    def flag_neighbors(self) -> None:
        excesses = [e for e in self._excesses("NEIGHBOR", ~self._sightings["bright"]) if e.place]
        for excess in excesses:
            there = self._sightings[
                self._census.brighter_neighbors(self._sightings) == excess.place
            ]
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
            self._list(kind, name(excess.place) | _counts(excess))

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
        if stray.needs_more_than(self._flagged):
            found = len(np.unique(self._rows["TARGETID"][stray.members]))
            extent = {"WAVE_MIN": stray.wave_min, "WAVE_MAX": stray.wave_max}
            counts = {"NFOUND": found, "EXPECTED": stray.expected}
            self._flag("WAVELENGTH", stray.members, sightings, {**where, **extent, **counts})

    def _flag(self, kind: str, members: np.ndarray, sightings: np.ndarray, values: Where) -> None:
        rows, members = self._rows, members[~self._flagged[members]]
        if not len(members):
            return
        _name_fibers(rows, sightings[~self._flagged[sightings["row"]]])
        self._flagged[members], rows["GOOD_LAE"][members] = True, False
        rows["LAE_WARN"][members] |= LaeWarn.PILE_UP.value
        rows["PILE_UP_KIND"][members], rows["PILE_UP_ID"][members] = kind, len(self.pile_ups)
        self._list(kind, values)

    def _list(self, kind: str, values: Where) -> None:
        row = empty_table(PILE_UPS, 1)
        row["PILE_UP_ID"], row["KIND"], row["FLAGGED"] = (
            len(self.pile_ups),
            kind,
            kind in FLAGGED_KINDS,
        )
        for name, value in values.items():
            row[name] = value
        self.pile_ups.append(row)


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
