"""A file's page: its HDUs and keywords as the file has them, and its columns as we define them."""

import pkgutil
import re
import textwrap
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from astropy.io import fits

from desi_lae_afterburner import datamodel
from desi_lae_afterburner.datamodel.columns import Column

from .descriptions import HDUS, KEYWORDS, FileType

FOLDER = Path(__file__).parents[2] / "doc" / "datamodel"
_WIDTH = 100
_LONGEST_EXAMPLE = 32
_COLUMN_TYPES = {"I": "int16", "J": "int32", "K": "int64", "E": "float32", "D": "float64"}
_COLUMN_TYPES |= {"L": "logical", "B": "binary", "A": "char"}
# What check_model does not expect on a page.
_STRUCTURAL = re.compile(
    r"SIMPLE|EXTEND|XTENSION|BITPIX|NAXIS|[PG]COUNT|TFIELDS|EXTNAME|COMMENT|HISTORY|"
    r"|(T(TYPE|FORM|UNIT|COMM|DIM|NULL)|DEP(NAM|VER))\d+"
)
_AS_WIDE_AS_NEEDED = {"COADD_FILE"}
_OPTIONAL = " [1]_"

Row = Sequence[str]


def page(about: FileType, sample: Path, hidden: str) -> str:
    """The text of a page. The folder ``hidden`` is left out of the examples."""
    with fits.open(sample) as hdus:
        headers = [hdu.header for hdu in hdus]
    names = [header.get("EXTNAME", "PRIMARY") for header in headers]
    contents = [
        (f"HDU{n}_", name, header.get("XTENSION", "IMAGE"), HDUS[name].partition(". ")[0])
        for n, (name, header) in enumerate(zip(names, headers))
    ]
    fields = {"Summary": about.summary, "Naming Convention": about.naming}
    fields |= {"Regex": f"``{about.regex}``", "File Type": "FITS"}
    parts = [
        "=" * len(about.title) + "\n" + _heading(about.title, "="),
        "\n".join(_wrapped(f":{name}: {text}", "    ") for name, text in fields.items()),
        ".. Written by `make datamodel`, from datamodel/ and etc/datamodel/descriptions.py.",
        _heading("Contents", "="),
        _table(("Number", "EXTNAME", "Type", "Contents"), contents),
        _heading("FITS Header Units", "="),
    ]
    for n, (name, header) in enumerate(zip(names, headers)):
        parts += [_heading(f"HDU{n}", "-"), f"EXTNAME = {name}", _wrapped(HDUS[name] + ".")]
        parts += [_heading("Required Header Keywords", "~")]
        parts += [
            _table(("KEY", "Example Value", "Type", "Comment"), _keywords(header, about, hidden))
        ]
        parts += _data(header)
    text = "\n\n".join(parts) + "\n"
    return text + ("\n.. [1] Optional\n" if _OPTIONAL in text else "")


def without_examples(text: str) -> list[str]:
    """A page's lines, less what differs from one run or model to the next."""
    lines = [" ".join(re.split(r"\s{2,}", line)) for line in text.splitlines()]
    keyword = re.compile(r"([A-Z0-9_-]{1,8}(?: \[1\]_)?) .*?\b(str|int|float|bool)\b.*")
    return [
        " ".join(match.groups()) if (match := keyword.fullmatch(line)) else line
        for line in (re.sub(r"(?<=\[float64), \w+|=+", "", line) for line in lines)
    ]


def _keywords(header: fits.Header, about: FileType, hidden: str) -> list[Row]:
    values = {key: value for key, value in header.items() if not _STRUCTURAL.fullmatch(key)}
    optional = about.optional if "LAEFMT" in header else {}
    rows = []
    for key, value in (values | {k: v for k, v in optional.items() if k not in values}).items():
        comment = KEYWORDS.get(key) or (header.comments[key] if key in header else "")
        if not comment:
            raise KeyError(f"{key} has no comment: give it one, or add it to KEYWORDS")
        name = key + _OPTIONAL * (key in optional)
        rows.append((name, _example(key, value, hidden), type(value).__name__, _escaped(comment)))
    return rows


def _example(key: str, value: Any, hidden: str) -> str:
    if key in ("CHECKSUM", "DATASUM"):  # Or every page would change at every run.
        return "..."
    text = "FT"[value] if isinstance(value, bool) else str(value).replace(hidden, "/data")
    return _escaped(text if len(text) <= _LONGEST_EXAMPLE else text[: _LONGEST_EXAMPLE - 3] + "...")


def _data(header: fits.Header) -> list[str]:
    if not header["NAXIS"]:
        return ["Empty HDU."]
    if header["XTENSION"] == "IMAGE":
        shape = "x".join(str(header[f"NAXIS{n + 1}"]) for n in range(header["NAXIS"]))
        return [f"Data: FITS image [float{-header['BITPIX']}, {shape}]"]
    rows = []
    for n in range(1, header["TFIELDS"] + 1):
        name, form = header[f"TTYPE{n}"], header[f"TFORM{n}"]
        kind = _COLUMN_TYPES[form[-1]] + (f"[{form[:-1]}]" if form[:-1] else "")
        kind = "char[*]" if name in _AS_WIDE_AS_NEEDED else kind
        column = _columns().get((name, header.comments[f"TTYPE{n}"]))
        if not column and header["EXTNAME"] != "ZCATALOG":
            raise KeyError(f"{header['EXTNAME']}: {name} is not as datamodel/ defines it")
        words = filter(None, (column.comment, column.detail)) if column else ["The zcatalog's own"]
        rows.append((name, kind, header.get(f"TUNIT{n}", ""), _escaped(". ".join(words))))
    heading = _heading("Required Data Table Columns", "~")
    return [heading, _table(("Name", "Type", "Units", "Description"), rows)]


@cache
def _columns() -> dict[tuple[str, str], Column]:
    """Every column that we define, by its name and comment."""
    modules = [
        import_module(f"{datamodel.__name__}.{module.name}")
        for module in pkgutil.iter_modules(datamodel.__path__)
    ]
    tables = [t for module in modules for t in vars(module).values() if isinstance(t, tuple)]
    return {(c.name, c.comment): c for table in tables for c in table if isinstance(c, Column)}


def _table(headings: Row, rows: Sequence[Row]) -> str:
    """One line to a row, and one space between columns, as check_model needs."""
    widths = [max(map(len, column)) for column in zip(headings, *rows)]
    widths[-1] = len(headings[-1])  # The last column may run past its rule.
    rule = ["=" * width for width in widths]
    return "\n".join(
        " ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip()
        for row in (rule, headings, rule, *rows, rule)
    )


def _heading(title: str, mark: str) -> str:
    return f"{title}\n{mark * len(title)}"


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(text, _WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def _escaped(text: str) -> str:
    return re.sub(r"([*|`]|_\b)", r"\\\1", text)
