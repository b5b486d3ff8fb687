"""DESI's zcatalogs: v1 or v2; of pixels, of tiles, or ``zall``."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..datamodel.columns import Column, column_names
from ..errors import LaeError, blaming
from .fits import FitsFile, TableHdu
from .production import Unit

HDU = "ZCATALOG"
#: Stands for the pixel in a zcatalog that does not give one.
ANY_PIXEL = -1
_KEY_ROWS = 500_000
_SLOTS = 1 << 27  # Room for any night (YYYYMMDD).


@dataclass
class Keys:
    """Where each row of a zcatalog came from, in 12 bytes a row."""

    targetids: np.ndarray
    groups: np.ndarray  #: For each row, an index of ``units``.
    units: list[Unit]  #: Pixels, or whole tiles.


class Zcatalog(FitsFile):
    """An open zcatalog."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            self._hdu = self.table_hdu(HDU, "a zcatalog")
            self.size = self._hdu.get_nrows()
            self.names = [name.upper() for name in self._hdu.get_colnames()]
            self._cards = {**self.header(), **self.header(HDU)}
            self._grouping, self._where = self._find_grouping()
        except LaeError:
            self.__exit__()
            raise

    def keys(self) -> Keys:
        keys = Keys(np.zeros(self.size, np.int64), np.zeros(self.size, np.int32), [])
        index: dict[Unit, int] = {}
        wanted = [
            name for name in ("TARGETID", "SURVEY", "PROGRAM", *self._where) if name in self.names
        ]
        for start in range(0, self.size, _KEY_ROWS):
            span = slice(start, min(start + _KEY_ROWS, self.size))
            rows = self.table(HDU, "a zcatalog", wanted, rows=np.arange(span.start, span.stop))
            if rows["TARGETID"].dtype.kind not in "iu":
                raise LaeError(
                    f"{self.path}: TARGETID is not an integer, so it may have been rounded"
                )
            keys.targetids[span] = rows["TARGETID"]
            for chosen, units, inverse in self._units(rows):
                numbers = np.array([index.setdefault(unit, len(index)) for unit in units])
                keys.groups[span][chosen] = numbers[inverse]
        keys.units = list(index)
        return keys

    def extended(self, columns: tuple[Column, ...], pieces: Iterable[np.ndarray]) -> TableHdu:
        """This table with more columns, whose values come in ``pieces``."""
        records = self._hdu.read_header_list()
        by_name = {record["name"]: record for record in records}
        dtype = self._read(0, 0).dtype
        own = tuple(
            Column(
                name,
                f"{dtype[name].shape or ''}{dtype[name].base.str}",
                by_name[f"TTYPE{n}"].get("comment") or "",
                self._cards.get(f"TUNIT{n}") or "",
            )
            for n, name in enumerate(dtype.names or (), 1)
        )

        def joined() -> Iterator[np.ndarray]:
            start, added = 0, [column.name for column in columns]
            for piece in pieces:
                rows = np.empty(len(piece), [(c.name, c.dtype) for c in (*own, *columns)])
                rows[[column.name for column in own]] = self._read(start, start + len(piece))
                rows[added] = piece[added]
                start += len(piece)
                yield rows

        nulls = {
            k: (v, "") for k, v in self._cards.items() if re.fullmatch(r"T(NULL|DISP)\d+", str(k))
        }
        return TableHdu(HDU, (*own, *columns), joined(), nulls, records)

    def append_other_hdus(self, path: Path) -> None:
        """Append every other extension, such as EXP_FIBERMAP, byte for byte."""
        with open(self.descriptor, "rb", closefd=False) as source, open(path, "r+b") as stream:
            stream.seek(0, os.SEEK_END)
            for hdu in self.hdus.hdu_list[1:]:
                offsets = hdu.get_offsets()
                source.seek(offsets["header_start"])
                left = 0 if hdu is self._hdu else offsets["data_end"] - offsets["header_start"]
                while left and (block := source.read(min(left, 1 << 24))):
                    left -= stream.write(block)

    def _read(self, start: int, stop: int) -> np.ndarray:
        with blaming(self.path, f"cannot read {HDU}", ValueError):
            return (
                self._hdu.read_slice(start, stop) if stop else self._hdu.read(rows=[0][: self.size])
            )

    def _find_grouping(self) -> tuple[str, tuple[str, ...]]:
        """The kind of unit, and the columns that name one."""
        if "TARGETID" not in self.names:
            raise LaeError(f"{self.path}: not a zcatalog: it has no TARGETID column")
        pixel = [name for name in ("UNIQPIX", "HEALPIX") if name in self.names]
        if "TILEID" in self.names and (not pixel or self._cards.get("SPGRP") == "cumulative"):
            if "LASTNIGHT" not in self.names:
                raise LaeError(
                    f"{self.path}: no LASTNIGHT column: only cumulative tiles can be merged"
                )
            return "tile", ("TILEID", "LASTNIGHT")
        for name in ("SURVEY", "PROGRAM"):
            if name not in self.names and not self._named(name):
                raise LaeError(f"{self.path}: no {name} in its columns, its header or its name")
        return (pixel[0].lower(), (pixel[0],)) if pixel else ("healpix", ())

    def _named(self, name: str) -> str:
        """SURVEY or PROGRAM of a one-survey file."""
        match = re.match(r"z(?:pix|tile)-(?P<SURVEY>\w+)-(?P<PROGRAM>\w+)", self.path.name)
        return str(self._cards.get(name) or (match[name] if match else "")).strip().lower()

    def _units(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, list[Unit], np.ndarray]]:
        """For each survey and program: which rows, their distinct units, and each row's unit."""
        left = np.ones(len(rows), bool)
        while left.any():  # There are few, so this is quicker than sorting strings.
            chosen, first, labels = left.copy(), left.argmax(), []
            for name in ("SURVEY", "PROGRAM"):
                if name in column_names(rows):
                    chosen &= rows[name] == rows[name][first]
                    labels.append(str(rows[name][first]).strip().lower())
                else:
                    labels.append(self._named(name))
            left &= ~chosen
            number: Any = (
                rows[self._where[0]][chosen] if self._where else np.full(chosen.sum(), ANY_PIXEL)
            )
            night = rows["LASTNIGHT"][chosen] if self._grouping == "tile" else 0
            codes, inverse = np.unique(
                number.astype(np.int64) * _SLOTS + night, return_inverse=True
            )
            pairs = (divmod(code, _SLOTS) for code in codes.tolist())
            yield (
                chosen,
                [Unit(self._grouping, n, labels[0], labels[1], at or -1) for n, at in pairs],
                inverse,
            )
