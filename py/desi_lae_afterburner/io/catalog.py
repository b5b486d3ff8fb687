"""A coadd's LAE catalog on disk, and the header that says what it was made from."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..datamodel.catalog import ALGORITHM_VERSION, CATALOG, FORMAT_VERSION
from ..datamodel.columns import Column, column_names, dtype_of, empty_table
from ..datamodel.format1 import format_1_columns
from ..errors import LaeError
from ..scope import DEFAULT_SCOPE, Scope
from .fits import Cards, FitsFile, TableHdu, write_tables
from .identity import is_same_file

if TYPE_CHECKING:  # The merge has no need of torch.
    from ..model.model import Model

HDU = "LAE"
NO_FILE = "none"
#: The header keyword and comment of each of a model's thresholds.
THRESHOLD_CARDS = {
    "gate_snr": ("GATESNR", "Least matched-filter S/N"),
    "finder_logit": ("FINDLOGO", "Least log odds from the finder"),
    "min_prob": ("MINPROB", "Least LAE_PROB of class LAE, AGN or QSO"),
    "civ_ratio": ("CIVRATIO", "AGN if CIV/Lya exceeds this ..."),
    "civ_sigmas": ("CIVSIGMA", "... by this many standard deviations"),
    "maybe_agn": ("MAYBEAGN", "Chance of an AGN that sets MAYBE_AGN"),
    "maybe_cosmic": ("MAYBECR", "Chance of a cosmic ray that sets MAYBE_COSMIC"),
    "rough_penalty": ("ROUGHPEN", "Log odds lost by a peak on a rough continuum"),
}
#: The same for a model's red part, in a search that uses both.
_RED_THRESHOLDS = {
    "gate_snr": ("REDGATE", "GATESNR in the red arms"),
    "finder_logit": ("REDFIND", "FINDLOGO in the red arms"),
    "min_prob": ("REDPROB", "MINPROB in the red arms"),
}
RED_CARDS = dict(_RED_THRESHOLDS.values())
SCOPE_CARDS = {
    "LAEPRIOR": "LAE_PROB is for this share of LAEs",
    "ZMIN": "Lowest redshift at which Lya was sought",
    "ZMAX": "Highest redshift at which Lya was sought",
}
MODEL_CARDS = {
    "MODEL": "Model file",
    "MODELSUM": "SHA-256 of the model, first half",
    "LAEPRIOR": SCOPE_CARDS["LAEPRIOR"],
    **dict(THRESHOLD_CARDS.values()),
}


@dataclass(frozen=True)
class Provenance:
    """All that a catalog depends on. It is current while these stay the same."""

    coadd: str  #: This and ``redrock`` are identities: compare them with :meth:`changed_input`.
    redrock: str
    model: str
    selection: str
    algorithm: int = ALGORITHM_VERSION
    scope: Scope = DEFAULT_SCOPE
    redshifts: str = NO_FILE  #: A hash of the table of ``--redshifts``.

    @classmethod
    def of_header(cls, header: dict[str, Any]) -> "Provenance":
        coadd, redrock, model, selection = (
            str(header.get(name)) for name in ("COADDID", "RRID", "MODELSUM", "SELECT")
        )
        algorithm, redshifts = header.get("LAEALGO", 0), str(header.get("ZLISTSUM", NO_FILE))
        return cls(coadd, redrock, model, selection, algorithm, scope_of_header(header), redshifts)

    def changed_input(self, coadd: Path | None, redrock: Path | None) -> Path | None:
        """The first of these files that is neither the one searched nor a copy of it."""
        for path, recorded in ((coadd, self.coadd), (redrock, self.redrock)):
            if path and not is_same_file(path, recorded):
                return path
        return None

    def cards(self) -> Cards:
        return {
            "LAEALGO": (self.algorithm, "Algorithm version"),
            "COADDID": (self.coadd, "Bytes, mtime, hash"),
            "RRID": (self.redrock, "Bytes, mtime, hash"),
            "MODELSUM": (self.model, MODEL_CARDS["MODELSUM"]),
            "SELECT": (self.selection, "Target selection"),
            "ZLISTSUM": (self.redshifts, "Hash of the --redshifts table"),
            **scope_cards(self.scope),
        }


def model_cards(model: "Model", scope: Scope = DEFAULT_SCOPE) -> Cards:
    """The header keywords that name a model, its thresholds and what it was asked."""
    first, *others = (plan.thresholds for plan in model.plans(scope))
    values = {card: getattr(first, name) for name, (card, _) in THRESHOLD_CARDS.items()}
    values |= {"MODEL": model.name, "MODELSUM": model.checksum, "LAEPRIOR": scope.lae_share}
    cards = {card: (values[card], comment) for card, comment in MODEL_CARDS.items()}
    for cuts in others[:1]:
        cards |= {
            card: (getattr(cuts, name), about) for name, (card, about) in _RED_THRESHOLDS.items()
        }
    return {**cards, **scope_cards(scope)}


def scope_cards(scope: Scope) -> Cards:
    values = (scope.lae_share, *scope.zrange)
    return {card: (value, about) for (card, about), value in zip(SCOPE_CARDS.items(), values)}


def scope_of_header(header: Mapping[str, Any]) -> Scope:
    """The scope that a header records. Format 1 knew only the default range."""
    share, *zrange = (
        header.get(card, default) for card, (default, _) in scope_cards(DEFAULT_SCOPE).items()
    )
    return Scope(share, (zrange[0], zrange[1]))


def write_catalog(path: Path, catalog: np.ndarray, cards: Cards) -> None:
    write_tables(path, [TableHdu(HDU, CATALOG, [catalog])], cards)


def read_table(file: FitsFile, hdu: str, columns: tuple[Column, ...], what: str) -> np.ndarray:
    """One of our tables, with exactly ``columns``. Those later than its format are unmeasured."""
    stored = file.table(hdu, what, [column.name for column in columns])
    present = [column.name for column in columns if column.name in column_names(stored)]
    for name in _mistyped(stored.dtype, dtype_of(columns)):
        wanted, found = dtype_of(columns)[name], stored.dtype[name]
        raise LaeError(f"{file.path}: {name} was saved as {found.name}, and must be {wanted.name}")
    if len(present) == len(columns):
        same_columns = tuple(present) == column_names(stored)
        return (stored if same_columns else stored[present]).astype(dtype_of(columns), copy=False)
    # A table that a user saved has the keyword in its own header, if anywhere.
    version = file.header(hdu).get("LAEFMT") or file.header().get("LAEFMT") or 1
    for name in (column.name for column in columns):
        if name not in present and (version != 1 or name in format_1_columns(hdu)):
            raise LaeError(f"{file.path}: not {what}: {hdu} has no column {name}")
    table = empty_table(columns, len(stored))
    table[present] = stored[present]
    return table


@lru_cache(maxsize=16)
def _mistyped(stored: np.dtype, ours: np.dtype) -> list[str]:
    """The columns that a user has changed so that a cast would fail, or lose values."""
    return [
        name
        for name in stored.names or ()
        if stored[name].shape != ours[name].shape
        or (stored[name].kind == "U") != (ours[name].kind == "U")
        or (name == "TARGETID" and stored[name].kind not in "iu")
    ]


def check_sums(file: FitsFile, hdu: str = HDU) -> None:
    """Refuse a table whose data no longer match their checksum."""
    if not file.sums_right(hdu):
        raise LaeError(f"{file.path}: damaged: the data of {hdu} do not match their checksum")


def sound_provenance(path: Path) -> Provenance | None:
    """What a catalog was made from; None unless it is there, whole, and of today's format."""
    try:
        with FitsFile(path) as file:
            header = read_header(file)
            sound = all(file.sums_right(hdu, with_header=True) for hdu in (0, HDU))
        return (
            Provenance.of_header(header) if sound and header["LAEFMT"] == FORMAT_VERSION else None
        )
    except (LaeError, KeyError):
        return None


def read_header(file: FitsFile, hdu: str = HDU, what: str = "an LAE catalog") -> dict[str, Any]:
    """The primary header of one of our files, which must have ``hdu`` and a known format."""
    file.check_table(hdu, what)
    header = file.header()
    if not all(isinstance(file.hdu(each).get("LAEFMT", 1), int) for each in (0, hdu)):
        raise LaeError(f"{file.path}: damaged: LAEFMT is not an integer")
    if header.get("LAEFMT", FORMAT_VERSION) > FORMAT_VERSION:
        raise LaeError(f"{file.path}: format {header['LAEFMT']} needs a newer desi_lae_afterburner")
    return header
