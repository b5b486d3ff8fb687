"""Tables of targets as people save them: FITS, ECSV, or CSV that has been through a spreadsheet."""

import csv
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import LaeError, blaming
from .fits import FitsFile

#: For each field, its possible headings in lower case, in order of preference.
Headings = Mapping[str, Sequence[str]]

_BLANKS = {"", "--", "nan", "n/a", "na", "null"}
_DELIMITERS = ",;\t| "
_FITS_SUFFIXES = (".fits", ".fit", ".fits.gz")
_SPREADSHEET_DIGITS = 15
# By chance, so many long TARGETIDs all look rounded in at most 1 file of 10,000.
_TELLING_FOR_SPREADSHEETS, _TELLING_FOR_FLOATS = 2, 6
_ROUNDED = "format the column as text, and export it again from the original"


@dataclass
class UserTable:
    """The cells of the fields that were asked for. Reading a bad one names its line."""

    path: Path
    headings: dict[str, str]  #: Under which heading each field that the file has was found.
    columns: dict[str, np.ndarray]
    lines: list[int] | None = None  #: Where each row of a text file begins.
    #: The rows and fields whose number a decimal comma may have cut in two, and its other half.
    halves: dict[tuple[int, str], str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.columns["targetid"])

    def place(self, row: int) -> str:
        """The file and line, to begin a message with."""
        where = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.path}, {where}"

    def text(self, name: str, row: int) -> str:
        """A cell; empty if it is blank, or the file has no such field."""
        text = str(self.columns[name][row]).strip() if name in self.columns else ""
        return "" if text.lower() in _BLANKS else text

    def number(self, name: str, row: int) -> float:
        """A cell as a number; NaN if it is blank."""
        text = self.text(name, row)
        if half := self.halves.get((row, name)):
            raise LaeError(
                f"{self.place(row)}: {text},{half} may be one number with a decimal comma: "
                f"write {text}.{half} if it is, and {text}.0 if not"
            )
        try:
            return float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-") or "nan")
        except ValueError:
            heading = self.headings[name].upper()
            raise LaeError(f"{self.place(row)}: {heading} {text!r} is not a number") from None

    def numbers(self, name: str) -> np.ndarray:
        """A whole column of numbers."""
        if self.columns[name].dtype.kind in "iuf":
            return self.columns[name].astype(float)
        return np.array([self.number(name, row) for row in range(len(self))], float)

    def targetids(self, known: np.ndarray | None = None) -> np.ndarray:
        """The TARGETIDs, if they are exact. The ``known`` ones help to expose a rounded one."""
        ids = self.columns["targetid"]
        if ids.dtype.kind not in "iu":
            ids = np.array([self._targetid(row) for row in range(len(self))], np.int64)
        ids = ids.astype(np.int64)
        if len(suspects := _rounded(ids, known)):
            raise LaeError(f"{self.path}: TARGETID {suspects[0]} has been rounded: {_ROUNDED}")
        return ids

    def _targetid(self, row: int) -> int:
        text = self.text("targetid", row)
        digits = text.lstrip("='").strip('"')  # Two ways to keep a number as text in a spreadsheet.
        if re.fullmatch(r"[-+]?\d{1,19}", digits) and abs(int(digits)) < 2**63:
            return int(digits)
        if re.fullmatch(r"[-+]?[\d.,]+([eE]\+?\d+)?", digits):
            raise LaeError(
                f"{self.place(row)}: TARGETID {text} has been rounded or reformatted: {_ROUNDED}"
            )
        raise LaeError(f"{self.place(row)}: TARGETID {text!r} is not an integer")


def read_user_table(path: Path, headings: Headings, needed: str) -> UserTable:
    """Read TARGETID, the field ``needed``, and whichever others of ``headings`` the file has."""
    headings = {"targetid": ["targetid"], **headings}
    read = _read_fits if path.name.lower().endswith(_FITS_SUFFIXES) else _read_text
    return read(path, headings, needed)


def _heading(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower()).replace("target_id", "targetid")


def _match(headings: Headings, present: Collection[str]) -> dict[str, str]:
    """The preferred heading of each field, among those that are present."""
    found = {name: [h for h in choices if h in present] for name, choices in headings.items()}
    return {name: choices[0] for name, choices in found.items() if choices}


def _expected(headings: Headings, needed: str) -> str:
    return f"TARGETID and one of {', '.join(headings[needed]).upper()}"


def _read_fits(path: Path, headings: Headings, needed: str) -> UserTable:
    with FitsFile(path) as file, blaming(path, "cannot read the table", ValueError):
        for hdu in file.hdus.hdu_list:
            if hdu.get_exttype() != "BINARY_TBL":
                continue
            names = {_heading(name): name for name in hdu.get_colnames()}
            found = _match(headings, names)
            if {"targetid", needed} <= found.keys():
                file.check_columns(hdu.get_extnum(), [names[heading] for heading in found.values()])
                columns = {name: _read_column(hdu, names[h]) for name, h in found.items()}
                for name, column in columns.items():
                    if column.ndim > 1:
                        raise LaeError(f"{path}: {found[name].upper()} has several values a row")
                return UserTable(path, found, columns)
    raise LaeError(f"{path}: no table with {_expected(headings, needed)}")


def _read_column(hdu: Any, name: str) -> np.ndarray:
    """An integer column's TNULL, as which a masked cell is saved, becomes a blank."""
    values, header, n = hdu.read_column(name), hdu.read_header(), hdu.get_colnames().index(name) + 1
    if values.dtype.kind not in "iu" or header.get(f"TNULL{n}") is None:
        return values
    blank = values == header[f"TNULL{n}"]
    return np.where(blank, "", values.astype(str)) if blank.any() else values


def _read_text(path: Path, headings: Headings, needed: str) -> UserTable:
    with blaming(path, "cannot read the table", csv.Error):
        lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
        start, delimiter, titles = _find_header(path, lines, headings, needed)
        records = [
            (line, cells)
            for line, cells in _records(path, lines, start + 1, delimiter)
            if any(cells) and not _repeats(cells, titles)
        ]
    found = _match(headings, titles)
    places = {name: titles.index(heading) for name, heading in found.items()}
    table = UserTable(path, found, {}, [line for line, _ in records])
    for row, (_, cells) in enumerate(records):
        if any(cells[len(titles) :]) and "comment" not in titles[-1]:
            raise LaeError(f"{table.place(row)}: more cells than headings (a decimal comma?)")
        if delimiter == ",":
            for name, place in places.items():
                if _may_be_cut(cells, titles, place):
                    table.halves[row, name] = cells[place + 1]
        cells += [""] * (len(titles) - len(cells))
    for name, place in places.items():
        table.columns[name] = np.array([cells[place] for _, cells in records], object)
    return table


def _find_header(
    path: Path, lines: list[str], headings: Headings, needed: str
) -> tuple[int, str, list[str]]:
    """The index of the header line, its delimiter, and its headings."""
    for number, line in enumerate(lines):
        for delimiter in _DELIMITERS if "target" in line.lower() else "":
            titles = [_heading(cell) for cell in _cells(line.lstrip("# "), delimiter)]
            found = _match(headings, titles)
            if {"targetid", needed} <= found.keys():
                if any(titles.count(heading) > 1 for heading in found.values()):
                    raise LaeError(f"{path}, line {number + 1}: a heading is repeated")
                while not titles[-1]:
                    titles.pop()
                return number, delimiter, titles
    raise LaeError(f"{path}: no header line with {_expected(headings, needed)} (is it UTF-8 CSV?)")


def _cells(record: str, delimiter: str) -> list[str]:
    record = record.strip() if delimiter == " " else record
    return next(csv.reader([record + "\n"], delimiter=delimiter, skipinitialspace=True))


def _records(
    path: Path, lines: list[str], start: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and cells.

    prospect doubles the quotes in a comment, and quotes its commas, but not the comment itself.
    A CSV reader would run on into the next rows, so a row goes on only if a quote is unpaired.
    """
    while start < len(lines):
        first, start = start, start + 1
        if lines[first].lstrip().startswith("#"):
            continue
        cells = _cells(lines[first], delimiter)
        if lines[first].count('"') % 2 and cells[-1].endswith("\n"):
            rest = (lines[n] + "\n" for n in range(first, len(lines)))
            reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
            with blaming(f"{path}, line {first + 1}", "a quote is not closed", csv.Error):
                cells, start = next(reader), first + reader.line_num
        yield first + 1, [cell.strip() for cell in cells]


def _repeats(cells: list[str], titles: list[str]) -> bool:
    """Whether this is the header again, as in files that were joined end to end."""
    return len(cells) >= len(titles) and all(_heading(c) == t for c, t in zip(cells, titles))


def _may_be_cut(cells: list[str], titles: list[str], place: int) -> bool:
    """Whether a whole number has digits after it that a comment's freedom would hide."""
    if place + 1 >= len(cells) or not (cells[place].isdigit() and cells[place + 1].isdigit()):
        return False
    quoted_by_prospect = len(cells) > len(titles) and cells[len(titles) - 1].endswith('"')
    surplus = len(cells) > len(titles) and not quoted_by_prospect
    return surplus or "comment" in titles[place + 1]


def _rounded(ids: np.ndarray, known: np.ndarray | None) -> np.ndarray:
    """A rounded TARGETID can be another target's, so its shape must give it away."""
    ids = np.unique(ids[ids >= 2**53])
    digits = np.searchsorted(10 ** np.arange(19), ids, "right")
    step = 10 ** (digits - _SPREADSHEET_DIGITS)
    by_spreadsheet, by_float = (
        ids % step == 0,
        ids.astype(float).astype(np.uint64) == ids.view("u8"),
    )
    if len(ids) >= _TELLING_FOR_SPREADSHEETS and by_spreadsheet.all():
        return ids
    if len(ids) >= _TELLING_FOR_FLOATS and by_float.all():
        return ids
    if known is None:
        return ids[:0]
    known = np.sort(known)  # One is enough if it names nobody, but nearly does.
    nearby = np.searchsorted(known, ids + step) > np.searchsorted(known, ids - step // 2)
    return ids[by_spreadsheet & nearby & ~np.isin(ids, known)]
