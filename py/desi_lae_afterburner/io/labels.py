"""Inspection labels: prospect's CSV, the report's export, or any table of TARGETID, class and z."""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np
from desiutil.log import get_logger

from ..datamodel.columns import column_names
from ..errors import LaeError, blaming
from ..grid import SEARCH_MAX, WAVE_MIN
from ..lines import LYA
from .fits import FitsFile

#: A target's agreed label. KIND is lae, agn or qso if it has Lyman alpha in range, else "none".
LABEL = np.dtype([("TARGETID", "i8"), ("KIND", "U9"), ("Z", "f8")])

# For each field, its possible headings in order of preference.
_HEADINGS = {
    "class": ["best_spectype", "vi_spectype", "class", "label", "lae_class", "spectype"],
    "z": ["best_z", "vi_z", "z", "redshift", "z_lya"],
    "quality": ["best_quality", "vi_quality", "quality"],
}
_LYA_KINDS = {
    "lae": "lae",
    "lya": "lae",
    "galaxy": "lae",
    "agn": "agn",
    "qso": "qso",
    "quasar": "qso",
}
_OTHER_CLASSES = {
    "none",
    "star",
    "interloper",
    "oii",
    "elg",
    "noise",
    "artefact",
    "artifact",
    "cosmic",
}
_BLANKS = {"", "--", "nan", "n/a", "na", "null"}
_SECURE_QUALITY = 2.5
_LOWEST_LAE_Z = 1.9
_SAME_REDSHIFT = 0.01  # In dz / (1 + z).
_SPREADSHEET_DIGITS = 15
_ROUNDED = "format the column as text, and export it again from the original"

Row = tuple[str, dict[str, str]]  # Where it stands, and its cells by heading.


@dataclass(frozen=True)
class _Vote:
    kind: str
    z: float

    def agrees(self, other: "_Vote") -> bool:
        if "none" in (self.kind, other.kind):
            return self.kind == other.kind
        return abs(self.z - other.z) < _SAME_REDSHIFT * (1 + self.z)


def read_labels(paths: Sequence[Path], known: np.ndarray | None = None) -> np.ndarray:
    """One LABEL for each target on which most secure inspections agree, sorted by TARGETID.

    If ``known`` lists the TARGETIDs that have spectra, only those are returned.
    """
    votes: dict[int, list[_Vote]] = defaultdict(list)
    for path in paths:
        rows = list(
            _fits_rows(path)
            if path.name.lower().endswith((".fits", ".fits.gz"))
            else _text_rows(path)
        )
        ids = [_targetid(*row) for row in rows]
        _refuse_rounded(path, np.array(ids, np.int64), known)
        for targetid, row in zip(ids, rows):
            if vote := _vote(*row):
                votes[targetid].append(vote)
    agreed = [(targetid, _majority(votes[targetid])) for targetid in sorted(votes)]
    labels = np.array([(targetid, vote.kind, vote.z) for targetid, vote in agreed if vote], LABEL)
    disputed = len(votes) - len(labels)
    if known is not None:
        labels = labels[np.isin(labels["TARGETID"], known)]
    names, unseen = ", ".join(map(str, paths)), len(votes) - disputed - len(labels)
    counts = f"{disputed} disputed and {unseen} not in the coadds"
    if not len(labels):
        raise LaeError(f"{names}: no usable label: of {len(votes)} secure ones, {counts}")
    get_logger().info("%s: %d labelled targets; left out %s", names, len(labels), counts)
    return labels


def _text_rows(path: Path) -> Iterator[Row]:
    with blaming(path, "cannot read the labels", csv.Error):
        lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
        start, delimiter, headings = _find_header(path, lines)
        body = [line + "\n" for line in lines[start + 1 :]]
        if delimiter == " ":
            body = [line.strip() + "\n" for line in body]
        reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
        for cells in reader:
            cells, place = (
                [cell.strip() for cell in cells],
                f"{path}, line {start + 1 + reader.line_num}",
            )
            if not any(cells) or cells[0].startswith("#") or list(map(_heading, cells)) == headings:
                continue
            if any(cells[len(headings) :]) and "comment" not in headings[-1]:
                raise LaeError(f"{place}: more cells than headings (a decimal comma?)")
            yield place, dict(zip_longest(headings, cells, fillvalue=""))


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines):
        for delimiter in ",;\t| " if "target" in line.lower() else "":
            cells = next(
                csv.reader([line.lstrip("# ")], delimiter=delimiter, skipinitialspace=True)
            )
            headings = [_heading(cell) for cell in cells]
            if "targetid" in headings and set(headings) & set(_HEADINGS["class"]):
                used = [
                    h
                    for h in headings
                    if h == "targetid" or any(h in v for v in _HEADINGS.values())
                ]
                if len(set(used)) < len(used):
                    raise LaeError(f"{path}, line {number + 1}: a heading is repeated")
                return number, delimiter, headings
    raise LaeError(
        f"{path}: no header line with TARGETID and CLASS or VI_spectype (is it UTF-8 CSV?)"
    )


def _heading(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower()).replace("target_id", "targetid")


def _fits_rows(path: Path) -> Iterator[Row]:
    with FitsFile(path) as file:
        tables = [hdu for hdu in file.hdus.hdu_list if hdu.get_exttype() == "BINARY_TBL"]
        table: np.ndarray = tables[0].read(lower=True) if tables else np.zeros(0)
    names = column_names(table)
    if "targetid" not in names or not set(names) & set(_HEADINGS["class"]):
        raise LaeError(f"{path}: no table with TARGETID and CLASS or VI_spectype")
    for number, values in enumerate(table.tolist(), 1):
        yield (
            f"{path}, row {number}",
            {name: str(value).strip() for name, value in zip(names, values)},
        )


def _targetid(place: str, cells: dict[str, str]) -> int:
    text = cells.get("targetid", "")
    digits = text.lstrip("='").strip('"')  # Two ways to keep a number as text in a spreadsheet.
    if re.fullmatch(r"[-+]?\d{1,19}", digits) and abs(int(digits)) < 2**63:
        return int(digits)
    if re.fullmatch(r"[-+]?[\d.,]+([eE]\+?\d+)?", digits):
        raise LaeError(f"{place}: TARGETID {text} has been rounded or reformatted: {_ROUNDED}")
    raise LaeError(f"{place}: TARGETID {text!r} is not an integer")


def _refuse_rounded(path: Path, ids: np.ndarray, known: np.ndarray | None) -> None:
    """A rounded TARGETID can be another target's, so its shape must give it away."""
    ids = np.unique(ids[ids >= 2**53])
    step = 10 ** (np.char.str_len(ids.astype(str)) - _SPREADSHEET_DIGITS)
    by_spreadsheet, by_float = ids % step == 0, ids.astype(float).astype(np.int64) == ids
    suspects = ids[:0]
    if (len(ids) >= 2 and by_spreadsheet.all()) or (len(ids) >= 6 and by_float.all()):
        suspects = ids
    elif known is not None and len(known):  # One is enough if it names nobody, but nearly does.
        known = np.sort(known)
        nearby = np.searchsorted(known, ids + step) > np.searchsorted(known, ids - step // 2)
        suspects = ids[by_spreadsheet & nearby & ~np.isin(ids, known)]
    if len(suspects):
        raise LaeError(f"{path}: TARGETID {suspects[0]} has been rounded: {_ROUNDED}")


def _vote(place: str, cells: dict[str, str]) -> _Vote | None:
    """What one inspection says, or None if it is not secure."""

    def first(field: str) -> str:
        heading = next((heading for heading in _HEADINGS[field] if heading in cells), "absent")
        text = cells.get(heading, "").lower()
        if text in _BLANKS and heading.startswith("vi_"):  # The inspector agreed with Redrock.
            text = cells.get(f"redrock_{heading.removeprefix('vi_')}", "").lower()
        return "" if text in _BLANKS else text

    def number(field: str) -> float:
        try:
            return float(first(field).replace(",", ".") or "nan")
        except ValueError:
            raise LaeError(f"{place}: {field} {first(field)!r} is not a number") from None

    name, graded = first("class"), any(heading in cells for heading in _HEADINGS["quality"])
    if name in ("", "unsure") or (graded and not number("quality") >= _SECURE_QUALITY):
        return None
    z = number("z")
    if not -1.01 < z < 10 and not math.isnan(z):
        raise LaeError(f"{place}: {z} is not a redshift")
    if name in _OTHER_CLASSES:
        return _Vote("none", z if name in ("oii", "star") and z > -1 else math.nan)
    if name not in _LYA_KINDS:
        known = ", ".join(sorted([*_LYA_KINDS, *_OTHER_CLASSES, "unsure"])).upper()
        raise LaeError(f"{place}: unknown class {name.upper()!r}; use one of {known}")
    if not z > -1:
        raise LaeError(f"{place}: class {name.upper()} needs a redshift")
    if name in ("lae", "lya") and z < _LOWEST_LAE_Z:
        raise LaeError(f"{place}: an LAE cannot be seen at z = {z}: is that Redrock's redshift?")
    return _Vote(_LYA_KINDS[name] if WAVE_MIN <= LYA * (1 + z) <= SEARCH_MAX else "none", z)


def _majority(votes: list[_Vote]) -> _Vote | None:
    party = max(([other for other in votes if vote.agrees(other)] for vote in votes), key=len)
    if 2 * len(party) <= len(votes):
        return None
    kinds = sorted(vote.kind for vote in party)
    redshifts = sorted(vote.z for vote in party if not math.isnan(vote.z)) or [math.nan]
    return _Vote(max(kinds, key=kinds.count), redshifts[len(redshifts) // 2])
