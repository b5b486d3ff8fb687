"""A coadd's LAE catalog on disk, and the header that says what it was made from."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..datamodel.catalog import ALGORITHM_VERSION, CATALOG, FORMAT_VERSION, LAE_PRIOR
from ..datamodel.columns import Column, column_names, dtype_of
from ..errors import LaeError
from .fits import Cards, FitsFile, TableHdu, identity, write_tables

if TYPE_CHECKING:  # The merge has no need of torch.
    from ..model.model import Model

HDU = "LAE"
_NO_FILE = "none"
#: The header keyword and comment of each of a model's thresholds.
THRESHOLD_CARDS = {
    "gate_snr": ("GATESNR", "Least matched-filter S/N"),
    "finder_logit": ("FINDLOGO", "Least log odds from the finder"),
    "min_prob": ("MINPROB", "Least LAE_PROB of class LAE, AGN or QSO"),
    "civ_ratio": ("CIVRATIO", "AGN if CIV/Lya exceeds this ..."),
    "civ_sigmas": ("CIVSIGMA", "... by this many standard deviations"),
    "maybe_agn": ("MAYBEAGN", "Chance of an AGN that sets MAYBE_AGN"),
}
MODEL_CARDS = {
    "MODEL": "Model file",
    "MODELSUM": "SHA-256 of the model, first half",
    "LAEPRIOR": "LAE_PROB is for this share of LAEs",
    **dict(THRESHOLD_CARDS.values()),
}


@dataclass(frozen=True)
class Provenance:
    """All that a catalog depends on. It is current while these stay the same."""

    coadd: str
    redrock: str
    model: str
    selection: str
    algorithm: int = ALGORITHM_VERSION

    @classmethod
    def of_files(
        cls, coadd: Path, redrock: Path | None, model: str, selection: str
    ) -> "Provenance":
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
            "MODELSUM": (self.model, MODEL_CARDS["MODELSUM"]),
            "SELECT": (self.selection, "Target selection"),
        }


def model_cards(model: "Model") -> Cards:
    """The header keywords that name a model and its thresholds."""
    values = {card: getattr(model.thresholds, name) for name, (card, _) in THRESHOLD_CARDS.items()}
    values |= {"MODEL": model.name, "MODELSUM": model.checksum, "LAEPRIOR": LAE_PRIOR}
    return {card: (values[card], comment) for card, comment in MODEL_CARDS.items()}


def write_catalog(path: Path, catalog: np.ndarray, cards: Cards) -> None:
    write_tables(path, [TableHdu(HDU, CATALOG, [catalog])], cards)


def read_table(file: FitsFile, hdu: str, columns: tuple[Column, ...], what: str) -> np.ndarray:
    """One of our tables, with exactly ``columns``."""
    table = file.table(hdu, what)
    missing = [column.name for column in columns if column.name not in column_names(table)]
    if missing:
        raise LaeError(f"{file.path}: not {what}: {hdu} has no column {missing[0]}")
    return table[[column.name for column in columns]].astype(dtype_of(columns))


def read_header(file: FitsFile, hdu: str = HDU, what: str = "an LAE catalog") -> dict[str, Any]:
    """The primary header of one of our files, which must have ``hdu`` and a known format."""
    file.table_hdu(hdu, what)
    header = file.header()
    if header.get("LAEFMT", FORMAT_VERSION) > FORMAT_VERSION:
        raise LaeError(f"{file.path}: format {header['LAEFMT']} needs a newer desi_lae_afterburner")
    return header
