"""The merged file's candidates, and the way back from each to its coadd."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..datamodel.merged import CANDIDATES, COADDS, ORIGIN
from ..errors import LaeError
from ..targets import locate
from .catalog import read_header, read_table
from .coadd import Coadd
from .fits import FitsFile
from .production import Production, Unit

CANDIDATES_HDU, COADDS_HDU = "LAE_CANDIDATES", "COADDS"
_WHAT = "a merged file from desi_lae_zcatalog"
_ORIGIN_NAMES = [column.name for column in ORIGIN]


@dataclass
class Merged:
    """What ``desi_lae_zcatalog`` wrote, but for the rows matched to a zcatalog."""

    path: Path
    header: dict[str, Any]
    candidates: np.ndarray
    origins: np.ndarray  #: The ORIGIN columns of every coadd that was merged.
    production: Production


def read_merged(path: Path, specprod: str | None) -> Merged:
    """Read a merged file. Its production is the one that it names, unless ``specprod`` is given."""
    with FitsFile(path) as file:
        header = read_header(file, CANDIDATES_HDU, _WHAT)
        candidates = read_table(file, CANDIDATES_HDU, CANDIDATES, _WHAT)
        # Users save their own selections of the candidates, without the other tables.
        coadds = read_table(file, COADDS_HDU, COADDS, _WHAT) if COADDS_HDU in file else None
    if not specprod and Path(header.get("PRODDIR") or "?").is_dir():
        specprod = header["PRODDIR"]
    origins = candidates if coadds is None else coadds[coadds["MERGED"]]
    return Merged(
        path, header, candidates, np.unique(origins[_ORIGIN_NAMES]), Production.named(specprod)
    )


def set_origin(rows: np.ndarray, unit: Unit) -> None:
    """Fill in the ORIGIN columns."""
    rows["SURVEY"], rows["PROGRAM"] = unit.survey or "unknown", unit.program or "unknown"
    rows["TILEID" if unit.grouping == "tile" else unit.grouping.upper()] = unit.number
    rows["LASTNIGHT"], rows["PETAL_LOC"] = unit.night, unit.petal


def by_unit(rows: np.ndarray) -> dict[Unit, np.ndarray]:
    """The indices of the rows of each coadd, for a table with the ORIGIN columns."""
    groups: dict[Unit, list[int]] = {}
    for n, (survey, program, healpix, uniqpix, tile, night, petal) in enumerate(
        rows[_ORIGIN_NAMES].tolist()
    ):
        if tile >= 0:
            unit = Unit("tile", tile, night=night, petal=petal)
        else:
            unit = Unit(
                "uniqpix" if uniqpix >= 0 else "healpix", max(healpix, uniqpix), survey, program
            )
        groups.setdefault(unit, []).append(n)
    return {unit: np.array(indices) for unit, indices in groups.items()}


def find_rows(coadd: Coadd, targetids: np.ndarray) -> np.ndarray:
    """The coadd's row for each of its candidates."""
    rows = locate(targetids, coadd.fibermap["TARGETID"])
    if (rows < 0).any():
        lost = targetids[rows < 0][0]
        raise LaeError(
            f"{coadd.path}: no TARGETID {lost}: the candidates are of another production"
        )
    return rows


def each_coadd(
    production: Production, candidates: np.ndarray
) -> Iterator[tuple[Coadd, np.ndarray, np.ndarray]]:
    """Each open coadd, the indices of its candidates, and their rows in it."""
    for unit, indices in by_unit(candidates).items():
        with Coadd(production.coadd(unit)) as coadd:
            yield coadd, indices, find_rows(coadd, candidates["TARGETID"][indices])
