"""Which catalogs a merge needs, and whether each is fit to use."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import LaeError
from ..io.catalog import MODEL_CARDS, Provenance, read_header
from ..io.fits import FitsFile
from ..io.production import GROUPINGS, Production, Unit, beside
from ..io.zcatalog import ANY_PIXEL

_KEPT_CARDS = (*MODEL_CARDS, "SELECT", "SURVEY", "PROGRAM")


@dataclass
class Entry:
    """One coadd and its catalog."""

    unit: Unit
    coadd: Path
    catalog: Path
    problem: str = ""
    header: dict[str, Any] = field(default_factory=dict)


def units_of(production: Production, group: Unit) -> list[Unit]:
    """The units that hold the rows of one of a zcatalog's groups."""
    if group.grouping == "tile":
        return [
            replace(group, petal=unit.petal)
            for unit in production.petals(group.number, group.night)
        ]
    if group.number == ANY_PIXEL:
        healpix, uniqpix = (
            production.units(g, None, group.survey, group.program) for g in GROUPINGS[:2]
        )
        return healpix or uniqpix
    return [group]


def units_searched(
    production: Production, survey: str, program: str, grouping: str | None
) -> list[Unit]:
    """Every unit of each grouping, survey and program in which the afterburner has been run."""
    families: dict[tuple[str, str, str], list[Unit]] = {}
    only_pixels = (survey, program) != ("*", "*")
    for name in [grouping] if grouping else GROUPINGS[:2] if only_pixels else GROUPINGS:
        for unit in production.units(name, None, survey, program):
            families.setdefault((name, unit.survey, unit.program), []).append(unit)
    return [
        unit
        for family in families.values()
        if any(production.catalog(production.coadd(member)).exists() for member in family)
        for unit in family
    ]


def examine(production: Production, unit: Unit) -> Entry:
    """Find a unit's catalog, and note if it is missing, damaged or stale."""
    coadd = production.coadd(unit)
    entry = Entry(unit, coadd, production.catalog(coadd))
    if not entry.catalog.exists():
        return replace(entry, problem=f"{entry.catalog}: missing")
    try:
        with FitsFile(entry.catalog) as file:
            header = read_header(file)
        made = Provenance.of_header(header)
        redrock = beside(coadd, "redrock")
        now = Provenance.of_files(
            coadd, redrock if redrock.exists() else None, made.model, made.selection
        )
    except LaeError as error:
        return replace(entry, problem=str(error))
    if made != now:
        cause = (
            "made by another version"
            if made.algorithm != now.algorithm
            else "its inputs have changed"
        )
        return replace(entry, problem=f"{entry.catalog}: stale: {cause}")
    return replace(entry, header={name: header[name] for name in _KEPT_CARDS if name in header})


def reject_minority_models(entries: list[Entry]) -> None:
    """Note a problem with each catalog that was not made by the commonest model."""
    usable = [entry for entry in entries if not entry.problem]
    for commonest, _ in Counter(entry.header["MODELSUM"] for entry in usable).most_common(1):
        for entry in usable:
            if (model := entry.header["MODELSUM"]) != commonest:
                entry.problem = (
                    f"{entry.catalog}: made by model {model[:8]}, but the rest by {commonest[:8]}"
                )
