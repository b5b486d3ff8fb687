"""The survey and program of each tile, which its coadds' names and headers may not give."""

import csv
import os
from functools import lru_cache
from pathlib import Path

from ..errors import LaeError, blaming
from .fits import FitsFile

_COLUMNS = ("TILEID", "SURVEY", "PROGRAM")


def read_tile_programs(root: Path) -> dict[int, tuple[str, str]]:
    """Each tile's survey and program from ``tiles-SPECPROD.fits`` or ``.csv``, if there is one.

    A copied production may have another name than the file: then any one such file will do.
    """
    for stem in (f"tiles-{root.resolve().name}", "tiles-*"):
        for suffix in (".fits", ".csv"):
            paths = list(root.glob(stem + suffix))
            if len(paths) == 1:
                with blaming(paths[0], "cannot read the file"):
                    return _read(paths[0], os.stat(paths[0]).st_mtime_ns)
    return {}


def tile_program_by_place(coadd: Path) -> tuple[str, str]:
    """The survey and program of a coadd in ``ROOT/tiles/*/TILE/*/``, or empty strings."""
    folders = coadd.absolute().parents
    if len(folders) > 4 and folders[3].name == "tiles" and folders[1].name.isdecimal():
        return read_tile_programs(folders[4]).get(int(folders[1].name), ("", ""))
    return "", ""


def tile_program_of_coadd(path: Path) -> tuple[str, str]:
    """The survey and program in a coadd's headers, or empty strings."""
    if not os.path.exists(path):
        return "", ""
    with FitsFile(path) as file:
        cards = {**(file.header("FIBERMAP") if "FIBERMAP" in file else {}), **file.header()}
    return _tidy(cards.get("SURVEY") or ""), _tidy(
        cards.get("PROGRAM") or cards.get("FAPRGRM") or ""
    )


@lru_cache(maxsize=1)  # A merge asks once for each tile.
def _read(path: Path, _mtime: int) -> dict[int, tuple[str, str]]:
    with blaming(path, "not a table of TILEID, SURVEY and PROGRAM", KeyError, ValueError):
        if path.suffix == ".csv":
            with open(path, newline="", encoding="utf-8-sig") as stream:
                rows = [[row[name] for name in _COLUMNS] for row in csv.DictReader(stream)]
        else:
            with FitsFile(path) as file:
                if len(file.hdus) < 2:
                    raise LaeError(f"{path}: not a tiles file: it has no table")
                rows = file.hdus[1].read(columns=_COLUMNS)[list(_COLUMNS)].tolist()
        return {int(tile): (_tidy(survey), _tidy(program)) for tile, survey, program in rows}


def _tidy(name: object) -> str:
    return str(name).strip().lower()
