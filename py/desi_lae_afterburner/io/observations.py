"""What a coadd's tables say of its targets: their photometry, and the fibers that saw them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..datamodel.columns import column_names
from ..datamodel.merged import FIBERS_PER_PETAL, PETALS, TARGETING
from ..errors import LaeError
from ..targets import check_targetids, locate
from .fits import FitsFile
from .origins import key_of_header
from .production import CoaddKey

_FIBERMAP_COLUMNS = ("TARGETID", *(column.name for column in TARGETING))
_EXPOSURE_COLUMNS = ("TARGETID", "TILEID", "FIBER")
EXPOSURE = np.dtype([("row", "i8"), ("tile", "i4"), ("fiber", "i4")])


@dataclass(frozen=True)
class Observations:
    """A coadd's tables, for the rows of its catalog."""

    key: CoaddKey
    fibermap: np.ndarray  #: Those of the TARGETING columns that it has.
    exposures: np.ndarray  #: Of dtype EXPOSURE. The tile is -1 where only the fiber is known.


def read_observations(path: Path, key: CoaddKey, targetids: np.ndarray) -> Observations:
    """Read a coadd, or its redrock file. What ``key`` leaves open is taken from the headers."""
    with FitsFile(path) as file:
        fibermap = file.table("FIBERMAP", "a coadd", _FIBERMAP_COLUMNS)
        if "TARGETID" not in column_names(fibermap) or not np.array_equal(
            fibermap["TARGETID"], targetids
        ):
            check_targetids(path, fibermap)
            fibermap = fibermap[rows_in_coadd(path, fibermap, targetids)]
        if not (key.grouping and key.survey and key.program):
            key = _completed(key, file)
        tile = key.number if key.grouping == "tile" else -1
        return Observations(key, fibermap, _read_exposures(file, targetids, tile))


def rows_in_coadd(path: Path, fibermap: np.ndarray, targetids: np.ndarray) -> np.ndarray:
    """The row of the coadd ``path`` for each of its candidates."""
    rows = locate(targetids, fibermap["TARGETID"])
    if (rows < 0).any():
        lost = targetids[rows < 0][0]
        raise LaeError(
            f"{path}: no TARGETID {lost}: the candidates are of another coadd or production"
        )
    return rows


def _completed(key: CoaddKey, file: FitsFile) -> CoaddKey:
    """A tile's survey and program are in one header or another, if anywhere."""
    cards = file.header("FIBERMAP")
    labels = {
        "SURVEY": cards.get("SURVEY"),
        "PROGRAM": cards.get("PROGRAM") or cards.get("FAPRGRM"),
    }
    own = key_of_header({**labels, **file.header()})
    survey, program = key.survey or own.survey, key.program or own.program
    return replace(key if key.grouping else own, survey=survey, program=program)


def _read_exposures(file: FitsFile, targetids: np.ndarray, tile: int) -> np.ndarray:
    for hdu in (name for name in ("EXP_FIBERMAP", "FIBERMAP") if name in file):
        table = file.table(hdu, "a coadd", _EXPOSURE_COLUMNS)
        if {"TARGETID", "FIBER"} <= set(column_names(table)):
            exposures = np.empty(len(table), EXPOSURE)
            exposures["row"], exposures["fiber"] = (
                locate(table["TARGETID"], targetids),
                table["FIBER"],
            )
            exposures["tile"] = table["TILEID"] if "TILEID" in column_names(table) else tile
            exposures["tile"] = np.maximum(exposures["tile"], -1)
            real = (table["FIBER"] >= 0) & (table["FIBER"] < FIBERS_PER_PETAL * PETALS)
            return exposures[real & (exposures["row"] >= 0)]
    return np.zeros(0, EXPOSURE)
