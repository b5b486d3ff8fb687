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
from functools import cache
from pathlib import Path
from typing import IO, Any, TypeVar

import fitsio
import numpy as np
from desiutil.depend import add_dependencies

from ..datamodel.catalog import FORMAT_VERSION
from ..datamodel.columns import Column, dtype_of
from ..errors import LaeError, blaming
from .atomic import GZIP_MAGIC, write_atomically

#: Header keywords, each with its value and comment.
Cards = Mapping[str, tuple[Any, str]]
Opened = TypeVar("Opened", bound="FitsFile")
_DEPENDENCIES = (
    "desi_lae_afterburner", "numpy", "astropy", "fitsio",
    "numba", "torch", "desiutil", "desispec",
)  # fmt: skip
_PRIMARY_CARDS = {"SIMPLE": "T", "BITPIX": 8, "NAXIS": 0, "EXTEND": "T"}
_EMPTY_PRIMARY = (
    ("".join(f"{name:8}= {value:>20}".ljust(80) for name, value in _PRIMARY_CARDS.items()) + "END")
    .ljust(2880)
    .encode()
)


class FitsFile:
    """A FITS file, perhaps gzipped, that has been checked to be whole."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with ExitStack() as stack:
            with blaming(path, "cannot read the file", EOFError, zlib.error):
                stream: IO[bytes] = stack.enter_context(open(path, "rb"))
                self._status = os.fstat(stream.fileno())
                if os.pread(stream.fileno(), 2, 0) == GZIP_MAGIC:  # CFITSIO would unpack to memory.
                    packed, stream = stream, stack.enter_context(tempfile.TemporaryFile())
                    shutil.copyfileobj(gzip.GzipFile(fileobj=packed), stream, 1 << 20)
                    stream.flush()
                self.descriptor = stream.fileno()
                size = os.fstat(self.descriptor).st_size
            if not size:
                raise LaeError(f"{path}: the file is empty")
            with blaming(path, "not a FITS file, or a truncated one", IndexError, ValueError):
                self.hdus = stack.enter_context(_by_descriptor(self.descriptor))
                end = self.hdus[-1].get_offsets()["data_end"]
            if size != end:
                raise LaeError(
                    f"{path}: truncated or damaged: {size} bytes do not match its headers"
                )
            self._cleanup = stack.pop_all()

    def __enter__(self: Opened) -> Opened:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def __contains__(self, name: str) -> bool:
        return name.lower() in self.hdus.hdu_map

    @property
    def identity(self) -> str:
        """See :mod:`.identity`."""
        return f"{self._status.st_size} {self._status.st_mtime_ns} {self.fingerprint()}".strip()

    def fingerprint(self) -> str:
        """A hash of the headers, or "" unless they hold checksums of all the data.

        A FITS checksum is blind to the order of rows, so each HDU's first data are hashed too.
        """
        digest = hashlib.sha256()
        for hdu in self.hdus:
            start, data, end = hdu.get_offsets().values()
            content = os.pread(self.descriptor, min(data + 2880, end) - start, start)
            if end > data and b"DATASUM = " not in content:
                return ""
            digest.update(content)
        return digest.hexdigest()[:16]

    def sums_right(self, hdu: str | int, with_header: bool = False) -> bool:
        """Whether an HDU's data, and perhaps its header too, match the checksums that it has."""
        start, data, end = self.hdus[hdu].get_offsets().values()
        header = self.header(hdu)
        if with_header and "CHECKSUM" in header:
            return self._sum(start, end) == 0
        return (
            "DATASUM" not in header or self._sum(data, end) == int(header["DATASUM"]) % 0xFFFFFFFF
        )

    def _sum(self, start: int, stop: int) -> int:
        total = 0
        for at in range(start, stop, 1 << 22):
            block = os.pread(self.descriptor, min(1 << 22, stop - at), at)
            total += int(np.frombuffer(block, ">u4").sum(dtype=np.uint64))
        return total % 0xFFFFFFFF

    def header(self, hdu: str | int = 0) -> dict[str, Any]:
        with blaming(self.path, "damaged header", ValueError):
            return {card["name"]: card["value"] for card in self.hdus[hdu].read_header_list()}

    def table_hdu(self, name: str, what: str) -> Any:
        """The table ``name``, without which the file is not ``what`` it should be."""
        if name not in self or self.hdus[name].get_exttype() != "BINARY_TBL":
            raise LaeError(f"{self.path}: not {what}: it has no {name} table")
        return self.hdus[name]

    def table(
        self, name: str, what: str, wanted: Iterable[str] | None = None, **options: Any
    ) -> np.ndarray:
        """All the columns of a table, or those of ``wanted`` that it has."""
        hdu = self.table_hdu(name, what)
        present = {column.upper() for column in hdu.get_colnames()}
        columns = None if wanted is None else [column for column in wanted if column in present]
        if columns == []:
            return np.zeros(hdu.get_nrows(), [])
        with blaming(self.path, f"cannot read {name}", ValueError):
            return hdu.read(columns=columns, upper=True, trim_strings=True, **options)


@dataclass
class TableHdu:
    """A table to write. Its rows come in pieces, so that they need not all be in memory."""

    name: str
    columns: tuple[Column, ...]
    pieces: Iterable[np.ndarray]
    cards: Cards = field(default_factory=dict)
    inherited: Sequence[dict[str, Any]] = ()  #: Header records of the table that this one extends.


def write_tables(path: Path, tables: Sequence[TableHdu], cards: Cards) -> None:
    """Write ``tables``, whose pieces are lists, atomically, with ``cards`` in every header."""
    write_atomically(path, lambda temporary: create(temporary, tables, cards))


def create(path: Path, tables: Sequence[TableHdu], cards: Cards) -> None:
    """As :func:`write_tables`, but not atomically."""
    shared = {**cards, "LAEFMT": (FORMAT_VERSION, "Format version"), **dependency_cards()}
    with new_fits(path) as file:
        finish_hdu(file[0], shared)
        for table in tables:
            _write_table(file, table, shared)


@contextmanager
def new_fits(path: Path) -> Iterator[fitsio.FITS]:
    """A new file with an empty primary HDU. Every failure to write it is an OSError."""
    with open(path, "w+b") as stream:
        stream.write(_EMPTY_PRIMARY)
        stream.flush()
        with _by_descriptor(stream.fileno(), "rw") as file:
            yield file
            last = len(file) - 1
            file.update_hdu_list()  # An HDU's size is settled only once CFITSIO has left it.
            end = file[last].get_offsets()["data_end"] if last < len(file) else None
        if os.fstat(stream.fileno()).st_size != end:  # fitsio ignores a failure of the last flush.
            raise OSError(errno.ENOSPC, "the disk is full")


def _by_descriptor(descriptor: int, mode: str = "r") -> fitsio.FITS:
    """Given a path, CFITSIO would take any brackets or parentheses in it for instructions."""
    return fitsio.FITS(f"/dev/fd/{descriptor}", mode)


def _write_table(file: fitsio.FITS, table: TableHdu, shared: Cards) -> None:
    cards = {f"TTYPE{n}": (c.name, c.comment) for n, c in enumerate(table.columns, 1)}
    cards |= {**shared, **table.cards}
    if table.inherited:  # Its own dependencies stay; ours are in the primary header.
        cards = {name: card for name, card in cards.items() if not name.startswith("DEP")}
    units = [column.unit for column in table.columns]
    # The header's length reserves its room, which saves moving the data later.
    room = range(len(cards) + len(table.inherited) - len(units) + 2)
    file.create_table_hdu(
        np.zeros(0, dtype_of(table.columns)), units=units, extname=table.name, header=room
    )
    file[-1].write_keys(list(table.inherited))
    written = 0
    for piece in table.pieces:
        if len(piece):
            file[-1].write(piece, firstrow=written)
            written += len(piece)
    finish_hdu(file[-1], cards)


def finish_hdu(hdu: Any, cards: Cards) -> None:
    """Write ``cards``, and then the checksums."""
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
