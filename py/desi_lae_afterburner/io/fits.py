"""Reading and writing FITS, with errors that name the file."""

import errno
import gzip
import hashlib
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import IO, Any, TypeVar

import fitsio
import numpy as np
from desiutil.depend import add_dependencies

from ..datamodel.catalog import FORMAT_VERSION
from ..datamodel.columns import Column
from ..errors import LaeError, blaming
from . import fits_tables
from .atomic import GZIP_MAGIC, write_atomically
from .fits_headers import (
    ALL_ONES,
    BLOCK,
    Hdu,
    add_words,
    find_hdus,
    format_card,
    header_bytes,
)

#: Header keywords, each with its value and comment.
Cards = Mapping[str, tuple[Any, str]]
#: A header as :meth:`.Hdu.records` gives it.
Records = Sequence[tuple[str, str]]
Opened = TypeVar("Opened", bound="FitsFile")

_DEPENDENCIES = (
    "desi_lae_afterburner", "numpy", "astropy", "fitsio",
    "numba", "torch", "desiutil", "desispec",
)  # fmt: skip
_PRIMARY = {"SIMPLE": True, "BITPIX": 8, "NAXIS": 0, "EXTEND": True}
#: Keywords that describe an HDU's own layout or bytes, and so are never inherited.
_STRUCTURAL = re.compile(
    r"SIMPLE|XTENSION|BITPIX|NAXIS\d*|EXTEND|[PG]COUNT|TFIELDS|THEAP|BSCALE|BZERO|CHECKSUM|DATASUM"
    r"|T(TYPE|FORM|UNIT|SCAL|ZERO|DIM)\d+"
)
_PIECE_BYTES = 1 << 22  # Read at a time, so that a large HDU need not be in memory twice.


class FitsFile:
    """A FITS file, perhaps gzipped, that has been checked to be whole."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with ExitStack() as stack:
            with blaming(path, "cannot read the file", EOFError, zlib.error):
                stream: IO[bytes] = stack.enter_context(open(path, "rb", buffering=0))
                self._status = os.fstat(stream.fileno())
                if os.pread(stream.fileno(), 2, 0) == GZIP_MAGIC:
                    packed, stream = stream, stack.enter_context(tempfile.TemporaryFile())
                    shutil.copyfileobj(gzip.GzipFile(fileobj=packed), stream, _PIECE_BYTES)
                    stream.flush()
                self.descriptor = stream.fileno()
                size = os.fstat(self.descriptor).st_size
            if not size:
                raise LaeError(f"{path}: the file is empty")
            with blaming(path, "truncated or damaged, or not a FITS file", ValueError):
                self.layout = find_hdus(self.descriptor, size)
            self._hdu_by_name = {
                str(hdu.get("EXTNAME", "")).upper(): hdu for hdu in self.layout[::-1]
            }
            self._cleanup = stack.pop_all()

    def __enter__(self: Opened) -> Opened:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def __contains__(self, name: str) -> bool:
        return name.upper() in self._hdu_by_name

    def hdu(self, which: str | int) -> Hdu:
        return self.layout[which] if isinstance(which, int) else self._hdu_by_name[which.upper()]

    @cached_property
    def hdus(self) -> fitsio.FITS:
        """The file as fitsio sees it, for all but plain headers and columns."""
        with blaming(self.path, "damaged", ValueError):
            file = self._cleanup.enter_context(_by_descriptor(self.descriptor))
            file.update_hdu_list()
            if len(file) < len(self.layout):  # fitsio takes a bad header for the file's end.
                raise ValueError(f"the header of HDU {len(file)} is not valid")
        return file

    def header(self, hdu: str | int = 0) -> dict[str, Any]:
        return self.hdu(hdu).cards()

    def check_table(self, name: str, what: str) -> None:
        """Refuse a file without the table ``name``, as not being ``what`` it should be."""
        if name not in self or not self.hdu(name).is_table:
            raise LaeError(f"{self.path}: not {what}: it has no {name} table")

    def table_hdu(self, name: str, what: str) -> Any:
        """The table ``name`` as fitsio sees it."""
        self.check_table(name, what)
        return self.hdus[name]

    def check_columns(self, hdu: str | int, columns: Iterable[str]) -> None:
        """Refuse any of ``columns`` that fitsio would misread."""
        misread = fits_tables.misread_columns(self.hdu(hdu))
        for name in filter(misread.__contains__, map(str.upper, columns)):
            raise LaeError(f"{self.path}: {name} holds {misread[name]}: save it as plain numbers")

    def table(
        self, name: str, what: str, wanted: Iterable[str] | None = None, **options: Any
    ) -> np.ndarray:
        """All the columns of a table, or those of ``wanted`` that it has. Options are fitsio's."""
        self.check_table(name, what)
        hdu = self.hdu(name)
        with blaming(self.path, f"cannot read {name}", ValueError, TypeError):
            stored = fits_tables.stored_columns(hdu)
            asked = stored if wanted is None else set(wanted)
            columns = [column for column in stored if column in asked]
            plain = {column: place for column in columns if (place := stored[column])}
            if columns and (options or len(plain) < len(columns)):
                self.check_columns(name, columns)
                return self.hdus[name].read(
                    columns=columns, upper=True, trim_strings=True, **options
                )
            nrows, width = hdu.shape
            table = np.empty(nrows, fits_tables.native_dtype(plain))
            step = _PIECE_BYTES // (width + 1) + 1
            for first in range(0, nrows if columns else 0, step):
                rows = table[first : first + step]
                raw = np.empty((len(rows), width), np.uint8)
                self.read_into(raw, hdu.data_start + first * width)
                fits_tables.decode(raw, plain, rows)
            return table

    def read_into(self, array: np.ndarray, offset: int) -> None:
        """Fill a contiguous array with the file's bytes."""
        if os.preadv(self.descriptor, [array.data], offset) != array.nbytes:
            raise LaeError(f"{self.path}: truncated while it was being read")

    @cached_property
    def identity(self) -> str:
        """See :mod:`.identity`."""
        return f"{self._status.st_size} {self._status.st_mtime_ns} {self.fingerprint()}".strip()

    def fingerprint(self) -> str:
        """A hash of the headers, or "" unless they hold checksums of all the data.

        A FITS checksum is blind to the order of rows, so each HDU's first data are hashed too.
        """
        with_data = [hdu for hdu in self.layout if hdu.end > hdu.data_start]
        if any(hdu.get("DATASUM") is None for hdu in with_data):
            return ""
        digest = hashlib.sha256(b"".join(hdu.raw for hdu in self.layout))
        for hdu in with_data:
            digest.update(os.pread(self.descriptor, BLOCK, hdu.data_start))
        return digest.hexdigest()[:16]

    def sums_right(self, name: str | int, with_header: bool = False) -> bool:
        """Whether an HDU's data, and perhaps its header too, match the checksums that it has."""
        hdu, total = self.hdu(name), 0
        with blaming(self.path, "cannot read the file"):
            for at in range(hdu.data_start, hdu.end, _PIECE_BYTES):
                piece = os.pread(self.descriptor, min(_PIECE_BYTES, hdu.end - at), at)
                total = add_words(piece, total)
        if with_header and hdu.get("CHECKSUM") and add_words(hdu.raw, total) != ALL_ONES:
            return False
        return str(hdu.get("DATASUM", total)).strip() == str(total)


@dataclass
class TableHdu:
    """A table to write. Its rows come in pieces, so that they need not all be in memory."""

    name: str
    columns: tuple[Column, ...]
    pieces: Iterable[np.ndarray]
    cards: Cards = field(default_factory=dict)
    inherited: Records = ()  #: The header of the table that this one extends.


def write_tables(path: Path, tables: Sequence[TableHdu], cards: Cards) -> None:
    """Write ``tables``, whose pieces are lists, atomically, with ``cards`` in every header."""
    write_atomically(path, lambda temporary: create(temporary, tables, cards))


def create(path: Path, tables: Sequence[TableHdu], cards: Cards, inherited: Records = ()) -> None:
    """As :func:`write_tables`, but not atomically. The primary header keeps ``inherited``."""
    shared = {**cards, "LAEFMT": (FORMAT_VERSION, "Format version"), **dependency_cards()}
    named = {"EXTNAME": ("PRIMARY", ""), **shared}
    with open(path, "wb") as stream:
        stream.write(header_bytes([*_primary(), *_formatted(named, inherited)], datasum=0))
        for table in tables:
            _write_table(stream, table, shared)


def _primary() -> list[str]:
    return [format_card(name, value) for name, value in _PRIMARY.items()]


def _write_table(stream: IO[bytes], table: TableHdu, shared: Cards) -> None:
    stored, columns = fits_tables.describe(table.columns)
    cards = _formatted({"EXTNAME": (table.name, ""), **shared, **table.cards}, table.inherited)

    def header(nrows: int, datasum: int) -> bytes:
        layout = {"XTENSION": "BINTABLE", "BITPIX": 8, "NAXIS": 2, "NAXIS1": stored.itemsize}
        layout |= {"NAXIS2": nrows, "PCOUNT": 0, "GCOUNT": 1}
        return header_bytes([*(format_card(*c) for c in layout.items()), columns, *cards], datasum)

    start, nrows, datasum, odd_bytes = stream.tell(), 0, 0, b""
    stream.write(header(nrows, datasum))
    for piece in filter(len, table.pieces):
        raw = fits_tables.encode(piece, table.columns, stored)
        stream.write(raw.data)
        content, nrows = odd_bytes + raw.data, nrows + len(piece)
        whole_words = len(content) // 4 * 4
        datasum, odd_bytes = add_words(content[:whole_words], datasum), content[whole_words:]
    stream.write(bytes(-stream.tell() % BLOCK))
    stream.seek(start)
    stream.write(header(nrows, add_words(odd_bytes.ljust(4, b"\0"), datasum)))
    stream.seek(0, os.SEEK_END)


def _formatted(cards: Cards, inherited: Records) -> list[str]:
    """Our cards after the inherited ones, whose list of dependencies stays if they have one."""
    if any(name == "DEPNAM00" for name, _ in inherited):
        cards = {name: card for name, card in cards.items() if not name.startswith("DEP")}
    kept = [text for name, text in inherited if not (name in cards or _STRUCTURAL.fullmatch(name))]
    return [*kept, *(format_card(name, *card) for name, card in cards.items())]


@contextmanager
def new_fits(path: Path) -> Iterator[fitsio.FITS]:
    """A new file for fitsio to write, with an empty primary HDU. Every failure is an OSError."""
    with open(path, "w+b") as stream:
        stream.write(header_bytes(_primary()))  # CFITSIO opens no empty file.
        stream.flush()
        with _by_descriptor(stream.fileno(), "rw") as file:
            yield file
            count = len(file)
        try:  # fitsio ignores a failure of the last flush.
            whole = len(find_hdus(stream.fileno(), os.fstat(stream.fileno()).st_size)) == count
        except ValueError:
            whole = False
        if not whole:
            raise OSError(errno.ENOSPC, "the disk is full")


def _by_descriptor(descriptor: int, mode: str = "r") -> fitsio.FITS:
    """Given a path, CFITSIO would take any brackets or parentheses in it for instructions."""
    return fitsio.FITS(f"/dev/fd/{descriptor}", mode)


def finish_hdu(hdu: Any, cards: Cards) -> None:
    """Write ``cards`` to one of fitsio's HDUs, and then the checksums."""
    for name, (value, comment) in cards.items():
        if isinstance(value, str):  # Headers hold printable ASCII alone.
            value = re.sub("[^ -~]", "?", value)
        hdu.write_key(name, value, comment)
    hdu.write_checksum()


@cache
def dependency_cards() -> Cards:
    """DESI's DEPNAMnn and DEPVERnn pairs."""
    header: dict[str, str] = {"LONGSTRN": "OGIP 1.0"}
    add_dependencies(header, module_names=_DEPENDENCIES, envvar_names=[])
    return {name: (value, "") for name, value in header.items()}
