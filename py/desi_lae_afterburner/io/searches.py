"""One coadd's finished search: its catalog, its inputs, and whether they still belong together."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..datamodel.catalog import CATALOG
from ..errors import LaeError, blaming
from .candidates import read_own_header
from .catalog import HDU, MODEL_CARDS, NO_FILE, RED_CARDS, Provenance, check_sums, read_table
from .fits import FitsFile
from .origins import NO_KEY, UNKNOWN, CoaddFinder, key_of_header, text_to_path
from .outputs import Kind, kind_of
from .production import TOP_FOLDERS, CoaddKey, Production, beside

_WHAT = "an LAE catalog"
_KEPT_CARDS = (*MODEL_CARDS, *RED_CARDS, "LAEFMT")
_NOT_READ = Provenance(UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN)
_FITS_SUFFIXES = (".fits", ".fit", ".fits.gz")
#: How the pipeline's own files begin, which may share a folder with the catalogs.
_PIPELINE_PREFIXES = ("coadd-", "redrock-", "rrmodel-", "emline-", "qso_", "spectra-", "zmtl-")


@dataclass(frozen=True)
class Search:
    """A catalog that a merge needs. With a ``problem``, it is not fit to use."""

    key: CoaddKey
    catalog: Path
    coadd: Path | None = None  #: Where it is, or should be.
    problem: str = ""
    made: Provenance = _NOT_READ
    cards: dict[str, Any] = field(default_factory=dict)
    #: The coadd; without it, its redrock file, which has the same tables; or neither.
    fibermap_file: Path | None = None

    @property
    def lacks_coadd(self) -> bool:
        return not self.problem and (self.coadd is None or self.fibermap_file != self.coadd)


@dataclass(frozen=True)
class Folder:
    """The FITS files of a flat folder."""

    catalogs: list[Path]  #: With any file too damaged to tell.
    coadds: list[Path]
    strangers: list[Path]  #: Neither ours nor the pipeline's.


def examine_in_production(production: Production, key: CoaddKey) -> Search:
    """Find the catalog of a production's coadd, and note if it is missing, damaged or stale."""
    coadd = production.coadd(key)
    search = Search(key, production.catalog(coadd), coadd)
    try:
        header = _read_sound_header(search.catalog)
        return _with_inputs(search, header, beside(coadd, "redrock"))
    except LaeError as error:
        return replace(search, problem=str(error))


def examine_file(
    path: Path, finder: CoaddFinder, key: CoaddKey = NO_KEY, alone: bool = False
) -> Search:
    """Likewise for a catalog outside any production, whose header must lead to its coadd."""
    try:
        header = _read_sound_header(path)
        key, name = key if key.grouping else key_of_header(header), header.get("COADDFIL")
        recorded = text_to_path(str(header.get("COADDDIR", ""))) / str(name) if name else None
        coadd = finder.find(path, recorded, key, str(header.get("COADDID", UNKNOWN)), alone)
        # The search may have had no redrock file, or one from elsewhere.
        redrock = beside(coadd, "redrock") if coadd else None
        if redrock and redrock.name != header.get("RRFILE"):
            redrock = None
        return _with_inputs(Search(key, path, coadd), header, redrock)
    except LaeError as error:
        return Search(key, path, problem=str(error))


def read_catalog(search: Search) -> np.ndarray:
    with FitsFile(search.catalog) as file:
        return read_table(file, HDU, CATALOG, _WHAT)


def list_folder(folder: Path) -> Folder:
    """Sort the FITS files that lie directly in a folder. Catalogs may have any name."""
    with blaming(folder, "cannot read the folder"):
        names = sorted(name for name in os.listdir(folder) if name.endswith(_FITS_SUFFIXES))
    found = Folder([], [folder / name for name in names if name.startswith("coadd-")], [])
    for name in (name for name in names if not name.startswith((".", *_PIPELINE_PREFIXES))):
        try:
            kind = kind_of(folder / name)
        except LaeError:
            kind = Kind.OTHER
        if kind & (Kind.CATALOG | Kind.BLANK | Kind.OTHER):
            found.catalogs.append(folder / name)
        elif kind == Kind.OTHER_FITS:
            found.strangers.append(folder / name)
    return found


def has_tree_of_catalogs(folder: Path) -> bool:
    """Whether a folder holds catalogs as a production would."""
    return any(any((folder / top).glob("*/*/**/lae-*")) for top in TOP_FOLDERS.values())


def _read_sound_header(path: Path) -> dict[str, Any]:
    if not os.path.lexists(path) and os.access(_nearest(path), os.R_OK | os.X_OK):
        raise LaeError(f"{path}: missing")
    with FitsFile(path) as file:
        header = read_own_header(file, HDU, _WHAT)
        if "XTENSION" not in header:  # A user who saved the table may have kept its old checksum.
            check_sums(file)
    return header


def _nearest(path: Path) -> Path:
    """The innermost of a path's folders that can be seen to exist."""
    return next(filter(os.path.lexists, path.absolute().parents))


def _with_inputs(search: Search, header: dict[str, Any], redrock: Path | None) -> Search:
    """Complete ``search`` from its catalog's header. Inputs that are at hand must be unchanged."""
    unrecorded = {"COADDID": UNKNOWN, "RRID": NO_FILE, "MODELSUM": UNKNOWN, "SELECT": "all"}
    made = Provenance.of_header({**unrecorded, **header})
    coadd, redrock = (p if p and os.path.exists(p) else None for p in (search.coadd, redrock))
    if changed := made.changed_input(None if made.coadd == UNKNOWN else coadd, redrock):
        raise LaeError(
            f"{search.catalog}: stale: its inputs have changed: {changed} is not what was searched"
        )
    named, key = key_of_header(header), search.key
    key = replace(key, survey=key.survey or named.survey, program=key.program or named.program)
    cards = {name: header[name] for name in _KEPT_CARDS if name in header}
    return replace(search, key=key, made=made, cards=cards, fibermap_file=coadd or redrock)
