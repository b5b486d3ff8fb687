"""Which coadd a row came from, and where that coadd is now."""

import os
import string
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote_to_bytes

import numpy as np

from ..errors import LaeError
from .identity import is_same_file
from .production import CoaddKey, Production, plain_or_gzipped

#: Stands in a text column for what was not recorded.
UNKNOWN = "unknown"
#: The key of a coadd that names no pixel or tile.
NO_KEY = CoaddKey("", -1)
_PLAIN = " " + string.punctuation.replace("%", "").replace("&", "")  # & continues a FITS string.


def path_to_text(path: Path) -> str:
    """Any path, in the printable ASCII that FITS can hold."""
    return quote(os.fsencode(path), safe=_PLAIN)


def text_to_path(text: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(text)))


def set_origin(rows: np.ndarray, key: CoaddKey) -> None:
    """Fill in the ORIGIN columns."""
    rows["SURVEY"], rows["PROGRAM"] = key.survey or UNKNOWN, key.program or UNKNOWN
    if key.grouping:
        rows["TILEID" if key.grouping == "tile" else key.grouping.upper()] = key.number
    rows["LASTNIGHT"], rows["PETAL_LOC"] = key.night, key.petal


def key_of_row(row: np.void) -> CoaddKey:
    """The reverse of :func:`set_origin`."""
    labels = str(row["SURVEY"]), str(row["PROGRAM"])
    if row["TILEID"] >= 0:
        night, petal = int(row["LASTNIGHT"]), int(row["PETAL_LOC"])
        return CoaddKey("tile", int(row["TILEID"]), *labels, night, petal)
    for grouping in ("uniqpix", "healpix"):
        if row[grouping.upper()] >= 0:
            return CoaddKey(grouping, int(row[grouping.upper()]), *labels)
    return NO_KEY


def key_of_header(header: Mapping[str, Any]) -> CoaddKey:
    """The pixel or petal that the keywords of a coadd, or of its catalog, name."""
    survey, program = (
        str(header.get(card) or "").strip().lower() for card in ("SURVEY", "PROGRAM")
    )
    numbers = {card: value for card, value in header.items() if type(value) is int}
    for grouping, card in (("uniqpix", "UNIQPIX"), ("healpix", "HPXPIXEL")):
        if card in numbers:
            return CoaddKey(grouping, numbers[card], survey, program)
    if "TILEID" in numbers:
        night, petal = numbers.get("NIGHT", -1), numbers.get("PETAL", numbers.get("SPECTRO", -1))
        return CoaddKey("tile", numbers["TILEID"], survey, program, night, petal)
    return CoaddKey("", -1, survey, program)


def default_production() -> Production | None:
    """That of ``$SPECPROD``, if it is here."""
    with suppress(LaeError):
        return Production.named(None) if os.environ.get("SPECPROD") else None
    return None


class CoaddFinder:
    """Finds the coadds that a stored file names: where the user says, or else where they were."""

    def __init__(
        self, specprod: str | None, given: Sequence[Path] = (), root: Path | None = None
    ) -> None:
        """``given`` are coadds or their folders; ``root`` is the production that the file names."""
        for path in given:
            if not os.path.exists(path):
                raise LaeError(f"{path}: no such file or folder")
        self.asked = Production.named(specprod) if specprod else None
        self._folders = [path for path in given if path.is_dir()]
        self._files = {path.name.removesuffix(".gz"): path for path in given if not path.is_dir()}
        self._root = root

    def find(
        self, stored: Path, recorded: Path | None, key: CoaddKey, identity: str, alone: bool = False
    ) -> Path | None:
        """The likeliest file, which may be missing or changed; None if nothing names one.

        ``recorded`` is the path that the file ``stored`` gives. A coadd that is ``alone`` there
        may have been given under any name.
        """
        name = recorded.name.removesuffix(".gz") if recorded else self._name_of(key)
        if name in self._files or (alone and len(self._files) == 1):
            return self._files.get(name) or next(iter(self._files.values()))
        for folder in self._folders:
            if name and os.path.exists(path := plain_or_gzipped(folder / name)):
                return path
        if self.asked and (key.grouping or name):
            return _in_production(self.asked, key) or plain_or_gzipped(self.asked.root / name)
        tried = []
        for path in self._guesses(stored, recorded, key, identity != UNKNOWN):
            if os.path.exists(path) and (identity == UNKNOWN or is_same_file(path, identity)):
                return path
            tried.append(path)
        return next(filter(os.path.exists, tried), tried[0] if tried else None)

    def _guesses(
        self, stored: Path, recorded: Path | None, key: CoaddKey, verifiable: bool
    ) -> Iterator[Path]:
        if recorded:
            if self._root or recorded.is_absolute():
                yield plain_or_gzipped((self._root or Path()) / recorded)
            yield plain_or_gzipped(stored.parent / recorded.name)
            if self._root and verifiable:  # The file may have moved with it, inside or beside it.
                yield plain_or_gzipped(stored.parent / recorded)
                yield plain_or_gzipped(stored.parent / self._root.name / recorded)
        elif self._root and (path := _in_production(Production(self._root, self._root), key)):
            yield path
        # Two productions hold the same targets: with no identity, only the name tells them apart.
        default = self._default
        trusted = default and (verifiable or (self._root and self._root.name == default.root.name))
        if default and trusted and (path := _in_production(default, key)):
            yield path

    @cached_property
    def _default(self) -> Production | None:
        return default_production()

    @staticmethod
    def _name_of(key: CoaddKey) -> str:
        path = _in_production(Production(Path(os.devnull), Path(os.devnull)), key)
        return path.name if path else ""


def _in_production(production: Production, key: CoaddKey) -> Path | None:
    whole = min(key.night, key.petal) >= 0 if key.grouping == "tile" else key.survey and key.program
    return production.coadd(key) if key.grouping and whole else None
