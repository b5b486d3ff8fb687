"""Reading and writing FITS, with errors that name the file."""

import errno
import gzip
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import IO, Any, Self

import fitsio
import numpy as np
from desiutil.depend import add_dependencies

from ..datamodel import FORMAT_VERSION, Column, empty_table
from ..errors import LaeError, blaming
from .atomic import write_atomically

#: Header keywords, each with its value and comment.
Cards = Mapping[str, tuple[Any, str]]
_DEPENDENCIES = "desi_lae_afterburner numpy astropy fitsio numba torch desiutil desispec".split()


class FitsFile:
    """A FITS file, perhaps gzipped, that has been checked to be whole."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with ExitStack() as stack:
            with blaming(path, "cannot read the file", EOFError, zlib.error):
                stream: IO[bytes] = stack.enter_context(open(path, "rb"))
                self.identity = _identity(os.fstat(stream.fileno()))
                if path.suffix == ".gz":  # CFITSIO would hold all of it in memory.
                    packed, stream = stream, stack.enter_context(tempfile.TemporaryFile())
                    shutil.copyfileobj(gzip.GzipFile(fileobj=packed), stream, 1 << 20)
                    stream.flush()
                self.descriptor = stream.fileno()
                size = os.fstat(self.descriptor).st_size
            if not size:
                raise LaeError(f"{path}: the file is empty")
            with blaming(path, "not a FITS file, or a truncated one", IndexError, ValueError):
                # By descriptor: CFITSIO would read brackets in a path as a filter.
                self.hdus = stack.enter_context(fitsio.FITS(f"/dev/fd/{self.descriptor}"))
                end = self.hdus[-1].get_offsets()["data_end"]
            if size != end:
                raise LaeError(f"{path}: truncated or damaged: {size} bytes do not match its headers")
            self._cleanup = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def __contains__(self, name: str) -> bool:
        return name.lower() in self.hdus.hdu_map

    def header(self, hdu: str | int = 0) -> dict[str, Any]:
        with blaming(self.path, "damaged header", ValueError):
            return {card["name"]: card["value"] for card in self.hdus[hdu].read_header_list()}

    def table_hdu(self, name: str, what: str) -> Any:
        """The table ``name``, without which the file is not ``what`` it should be."""
        if name not in self or self.hdus[name].get_exttype() != "BINARY_TBL":
            raise LaeError(f"{self.path}: not {what}: it has no {name} table")
        return self.hdus[name]

    def table(self, name: str, what: str, wanted: Iterable[str] | None = None, **options: Any) -> np.ndarray:
        """All the columns of a table, or those of ``wanted`` that it has."""
        hdu = self.table_hdu(name, what)
        present = {column.upper() for column in hdu.get_colnames()}
        columns = None if wanted is None else [column for column in wanted if column in present]
        if columns == []:
            return np.zeros(hdu.get_nrows(), [])
        with blaming(self.path, f"cannot read {name}", ValueError):
            return hdu.read(columns=columns, upper=True, trim_strings=True, **options)


def identity(path: Path) -> str:
    """A file's size and modification time, which change when it is remade."""
    with blaming(path, "cannot read the file"):
        return _identity(path.stat())


def _identity(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns}"


@dataclass
class TableHdu:
    """A table to write. Its rows come in pieces, so that they need not all be in memory."""

    name: str
    columns: tuple[Column, ...]
    pieces: Iterable[np.ndarray]
    cards: Cards = field(default_factory=dict)


def write_tables(path: Path, tables: Sequence[TableHdu], cards: Cards) -> None:
    """Write a file of ``tables`` atomically, with ``cards`` in every header."""
    write_atomically(path, lambda temporary: create(temporary, tables, cards))


def create(path: Path, tables: Sequence[TableHdu], cards: Cards) -> None:
    """As :func:`write_tables`, but not atomically."""
    shared = {**cards, "LAEFMT": (FORMAT_VERSION, "Format version"), **dependency_cards()}
    with fitsio.FITS(path, "rw", clobber=True) as file:
        file.write(None)
        _finish(file[0], shared)
        for table in tables:
            _write_table(file, table, shared)
        end = file[-1].get_offsets()["data_end"]
    if path.stat().st_size != end:  # fitsio does not report a failure of the last flush.
        raise OSError(errno.ENOSPC, "the disk is full")


def _write_table(file: fitsio.FITS, table: TableHdu, shared: Cards) -> None:
    cards = {f"TTYPE{n}": (c.name, c.comment) for n, c in enumerate(table.columns, 1)}
    cards |= {**shared, **table.cards}
    units = [column.unit for column in table.columns]
    # The header's length reserves its room, which saves moving the data later.
    template, room = empty_table(table.columns, 0), range(len(cards) - len(units) + 2)
    file.create_table_hdu(template, units=units, extname=table.name, header=room)
    written = 0
    for piece in table.pieces:
        if len(piece):
            file[-1].write(piece, firstrow=written)
            written += len(piece)
    _finish(file[-1], cards)


def _finish(hdu: Any, cards: Cards) -> None:
    for name, (value, comment) in cards.items():
        if isinstance(value, str):  # Headers hold printable ASCII alone.
            value = "".join(c if " " <= c <= "~" else "?" for c in value)
        hdu.write_key(name, value, comment)
    hdu.write_checksum()


@cache
def dependency_cards() -> Cards:
    """DESI's DEPNAMnn and DEPVERnn pairs."""
    header: dict[str, str] = {"LONGSTRN": "OGIP 1.0"}
    add_dependencies(header, module_names=_DEPENDENCIES, envvar_names=[])
    return {name: (value, "") for name, value in header.items()}
