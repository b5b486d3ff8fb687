"""A coadd's LAE catalog on disk, and the header that says what it was made from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..datamodel import ALGORITHM_VERSION, CATALOG, FORMAT_VERSION
from ..errors import LaeError
from .fits import Cards, FitsFile, TableHdu, identity, write_tables

HDU = "LAE"
_NO_FILE = "none"


@dataclass(frozen=True)
class Provenance:
    """All that a catalog depends on. It is current while these stay the same."""

    coadd: str
    redrock: str
    model: str
    selection: str
    algorithm: int = ALGORITHM_VERSION

    @classmethod
    def of_files(cls, coadd: Path, redrock: Path | None, model: str, selection: str) -> "Provenance":
        return cls(identity(coadd), identity(redrock) if redrock else _NO_FILE, model, selection)

    @classmethod
    def of_header(cls, header: dict[str, Any]) -> "Provenance":
        coadd, redrock, model, selection = (
            str(header.get(name)) for name in ("COADDID", "RRID", "MODELSUM", "SELECT")
        )
        return cls(coadd, redrock, model, selection, header.get("LAEALGO", 0))

    def cards(self) -> Cards:
        return {
            "LAEALGO": (self.algorithm, "Algorithm version"),
            "COADDID": (self.coadd, "Coadd's bytes and mtime in ns"),
            "RRID": (self.redrock, "Redrock file's bytes and mtime"),
            "MODELSUM": (self.model, "SHA-256 of the model, first half"),
            "SELECT": (self.selection, "Target selection"),
        }


def write_catalog(path: Path, catalog: np.ndarray, cards: Cards) -> None:
    write_tables(path, [TableHdu(HDU, CATALOG, [catalog])], cards)


def read_header(file: FitsFile, hdu: str = HDU, what: str = "an LAE catalog") -> dict[str, Any]:
    """The primary header of one of our files, which must have ``hdu`` and a known format."""
    file.table_hdu(hdu, what)
    header = file.header()
    if header.get("LAEFMT", FORMAT_VERSION) > FORMAT_VERSION:
        raise LaeError(f"{file.path}: format {header['LAEFMT']} needs a newer desi_lae_afterburner")
    return header
