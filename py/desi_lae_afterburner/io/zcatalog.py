"""DESI's zcatalogs: v1 or v2; of pixels, of tiles, or ``zall``."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from desiutil.log import get_logger

from ..datamodel.columns import Column, column_names
from ..errors import LaeError, blaming
from .atomic import write_atomically
from .fits import Cards, FitsFile, TableHdu, create
from .production import CoaddKey

HDU, MATCHED_HDU = "ZCATALOG", "ZCATALOG_LAE"
#: Stands for the pixel in a zcatalog that does not give one.
ANY_PIXEL = -1
_WHAT = "a zcatalog"
_LABELS = ("SURVEY", "PROGRAM")
_BLANK_LABELS = ("", "nan", "--")
#: DESI has about 20 pairs of survey and program, and each costs a pass over the rows.
_MOST_LABELS = 200
_KEY_ROWS = 500_000
_NIGHTS = 1 << 27  # Room for any YYYYMMDD.
_COPY_BYTES = 1 << 24


@dataclass(frozen=True)
class Keys:
    """Where each row of a zcatalog came from, in 13 bytes a row."""

    targetids: np.ndarray
    zcat_primary: np.ndarray  #: False throughout, if it has no such column.
    group_of_row: np.ndarray  #: An index of ``groups``.
    groups: list[CoaddKey]  #: Pixels, or whole tiles.


class Zcatalog(FitsFile):
    """An open zcatalog."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            self._hdu = self.table_hdu(HDU, _WHAT)
            self.size = self._hdu.get_nrows()
            self._dtype = self._read(0, 0).dtype
            self._types = {name.upper(): self._dtype[name] for name in self._dtype.names or ()}
            self.names = list(self._types)
            self._cards = {**self.header(), **self.header(HDU)}
            self._grouping, self._where = self._find_grouping()
            self._label_columns = [name for name in _LABELS if self._has_labels(name)]
            #: The column of the pipeline's best redshift, or "".
            self.z_column = next((name for name in ("Z_BEST", "Z") if name in self.names), "")
            self._check_numbers()
        except LaeError:
            self.__exit__()
            raise

    def keys(self) -> Keys:
        size = self.size
        keys = Keys(np.zeros(size, np.int64), np.zeros(size, bool), np.zeros(size, np.int32), [])
        index: dict[CoaddKey, int] = {}
        wanted = ["TARGETID", "ZCAT_PRIMARY", *self._label_columns, *self._where]
        for start in range(0, self.size, _KEY_ROWS):
            span = slice(start, min(start + _KEY_ROWS, self.size))
            rows = self._columns(wanted, span.start, span.stop)
            keys.targetids[span] = rows["TARGETID"]
            if "ZCAT_PRIMARY" in column_names(rows):
                keys.zcat_primary[span] = rows["ZCAT_PRIMARY"] == 1
            for labels, chosen in self._by_labels(rows):
                groups, inverse = self._groups(rows, chosen, *labels)
                numbers = np.array([index.setdefault(group, len(index)) for group in groups])
                keys.group_of_row[span][chosen] = numbers[inverse]
        keys.groups.extend(index)
        return keys

    def redshifts(self, start: int, stop: int) -> np.ndarray:
        """A stretch of ``z_column``."""
        return self._columns([self.z_column], start, stop)[self.z_column]

    def write_joined(
        self,
        output: Path,
        columns: tuple[Column, ...],
        pieces: Iterable[np.ndarray],
        tables: Sequence[TableHdu],
        cards: Cards,
    ) -> None:
        """Write a copy with more ``tables``, and more ``columns``, which come in ``pieces``."""

        def write(temporary: Path) -> None:
            everything = [self._extended(columns, pieces), *tables]
            create(temporary, everything, cards, self.hdu(0).records())
            self._append_other_hdus(temporary)

        write_atomically(output, write)

    def _extended(self, columns: tuple[Column, ...], pieces: Iterable[np.ndarray]) -> TableHdu:
        by_name = {record["name"]: record for record in self._hdu.read_header_list()}
        own = tuple(
            Column(
                name,
                f"{self._dtype[name].shape or ''}{self._dtype[name].base.str}",
                by_name[f"TTYPE{n}"].get("comment") or "",
                self._cards.get(f"TUNIT{n}") or "",
            )
            for n, name in enumerate(self._dtype.names or (), 1)
        )

        def joined() -> Iterator[np.ndarray]:
            start, added = 0, [column.name for column in columns]
            for piece in pieces:
                rows = np.empty(len(piece), [(c.name, c.dtype) for c in (*own, *columns)])
                rows[[column.name for column in own]] = self._read(start, start + len(piece))
                rows[added] = piece[added]
                start += len(piece)
                yield rows

        return TableHdu(HDU, (*own, *columns), joined(), inherited=self.hdu(HDU).records())

    def _append_other_hdus(self, path: Path) -> None:
        """Append every other extension, such as EXP_FIBERMAP, byte for byte."""
        with open(self.descriptor, "rb", closefd=False) as source, open(path, "r+b") as stream:
            stream.seek(0, os.SEEK_END)
            for hdu in self.hdus.hdu_list[1:]:
                offsets = hdu.get_offsets()
                source.seek(offsets["header_start"])
                left = 0 if hdu is self._hdu else offsets["data_end"] - offsets["header_start"]
                while left and (block := source.read(min(left, _COPY_BYTES))):
                    left -= stream.write(block)

    def _columns(self, wanted: list[str], start: int, stop: int) -> np.ndarray:
        return self.table(HDU, _WHAT, wanted, rows=np.arange(start, stop))

    def _read(self, start: int, stop: int) -> np.ndarray:
        with blaming(self.path, f"cannot read {HDU}", ValueError):
            return (
                self._hdu.read_slice(start, stop) if stop else self._hdu.read(rows=[0][: self.size])
            )

    def _find_grouping(self) -> tuple[str, tuple[str, ...]]:
        """The grouping of its rows, and the columns that name a group."""
        if "TARGETID" not in self.names:
            raise LaeError(f"{self.path}: not a zcatalog: it has no TARGETID column")
        pixel = [name for name in ("UNIQPIX", "HEALPIX") if name in self.names]
        if "TILEID" in self.names and (not pixel or self._cards.get("SPGRP") == "cumulative"):
            if "LASTNIGHT" not in self.names:
                raise LaeError(
                    f"{self.path}: no LASTNIGHT column: only cumulative tiles can be merged"
                )
            return "tile", ("TILEID", "LASTNIGHT")
        return (pixel[0].lower(), (pixel[0],)) if pixel else ("healpix", ())

    def _check_numbers(self) -> None:
        if self._types["TARGETID"].kind not in "iu":
            raise LaeError(f"{self.path}: TARGETID is not an integer, so it may have been rounded")
        for name in filter(None, (*self._where, self.z_column)):
            if self._types[name].kind not in "iuf":
                raise LaeError(f"{self.path}: {name} does not hold one number in each row")

    def _has_labels(self, name: str) -> bool:
        """Whether the column SURVEY or PROGRAM holds names. If not, the file must have one."""
        if name in self.names and self._types[name].kind in "SU":
            return True
        if self._grouping != "tile" and not self._label_of_file(name):
            place = "its column holds no text, and it is not in" if name in self.names else "not in"
            others = (
                "its header or its name" if name in self.names else "its columns, header or name"
            )
            raise LaeError(f"{self.path}: no {name}: {place} {others}")
        if name in self.names:
            get_logger().warning("%s: the column %s holds no text, and is ignored", self.path, name)
        return False

    def _label_of_file(self, name: str) -> str:
        """SURVEY or PROGRAM of a one-survey file, or ""."""
        match = re.match(r"z(?:pix|tile)-(?P<SURVEY>\w+)-(?P<PROGRAM>\w+)", self.path.name)
        return _tidy(self._cards.get(name) or "") or (match[name].lower() if match else "")

    def _by_labels(self, rows: np.ndarray) -> Iterator[tuple[list[str], np.ndarray]]:
        """Each survey and program, and its rows. There are few, so this beats sorting strings."""
        left = np.ones(len(rows), bool)
        for _ in range(_MOST_LABELS):
            chosen, first, labels = left.copy(), rows[left.argmax()], []
            for name in _LABELS:
                if name in self._label_columns:
                    chosen &= rows[name] == first[name]
                own = _tidy(first[name]) if name in self._label_columns else ""
                labels.append(own or self._label_of_file(name))
                if not labels[-1] and self._grouping != "tile":
                    raise LaeError(f"{self.path}: TARGETID {first['TARGETID']} has no {name}")
            yield labels, chosen
            left &= ~chosen
            if not left.any():
                return
        raise LaeError(f"{self.path}: over {_MOST_LABELS} different surveys and programs")

    def _groups(
        self, rows: np.ndarray, chosen: np.ndarray, survey: str, program: str
    ) -> tuple[list[CoaddKey], np.ndarray]:
        """The distinct groups of the ``chosen`` rows, and each of those rows' index among them."""
        columns = [rows[name][chosen] for name in self._where] or [np.full(chosen.sum(), ANY_PIXEL)]
        for name, values in zip(self._where, columns):
            if not (known := (values >= 0) & (values % 1 == 0)).all():
                targetid = rows["TARGETID"][chosen][known.argmin()]
                raise LaeError(f"{self.path}: TARGETID {targetid} has no valid {name}")
        night = columns[1].astype(np.int64) % _NIGHTS if self._grouping == "tile" else 0
        codes, inverse = np.unique(
            columns[0].astype(np.int64) * _NIGHTS + night, return_inverse=True
        )
        pairs = (divmod(code, _NIGHTS) for code in codes.tolist())
        return [CoaddKey(self._grouping, n, survey, program, at or -1) for n, at in pairs], inverse


def _tidy(label: object) -> str:
    text = str(label).strip().lower()
    return "" if text in _BLANK_LABELS else text
