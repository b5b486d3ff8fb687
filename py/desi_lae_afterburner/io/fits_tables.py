"""The rows of a FITS binary table as bytes, to and from NumPy's structured arrays."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..datamodel.columns import Column
from .fits_headers import CARD, Hdu, format_card

#: FITS's code for each of NumPy's types. Those that it lacks are stored less an offset.
_CODES = {
    "b1": "L", "u1": "B", "i2": "I", "i4": "J", "i8": "K", "f4": "E", "f8": "D",
    "c8": "C", "c16": "M",
}  # fmt: skip
_OFFSET = {"i1": ("B", -(2**7)), "u2": ("I", 2**15), "u4": ("J", 2**31), "u8": ("K", 2**63)}
_TYPES = {code: name for name, code in _CODES.items()}
_DESCRIBING = (b"TFIELDS", b"TTYPE", b"TFORM", b"TSCAL", b"TZERO", b"TDIM")
_FORM = re.compile(r"(\d*)([A-Z])")
_BYTES = {
    "A": 1,
    "P": 8,
    "Q": 16,
    **{code: np.dtype(name).itemsize for code, name in _TYPES.items()},
}


def stored_columns(hdu: Hdu) -> dict[str, tuple[np.dtype, int] | None]:
    """Each column's type and offset in a row; None if it holds arrays or scaled values."""
    cards = np.frombuffer(hdu.raw, f"V{CARD}").tolist()
    described = b"".join(card for card in cards if card.startswith(_DESCRIBING))
    return _stored_columns(described, hdu.shape[1])


@lru_cache(maxsize=16)  # A production's files have the same columns.
def _stored_columns(described: bytes, width: int) -> dict[str, tuple[np.dtype, int] | None]:
    cards, offset = Hdu(0, described).cards(), 0
    columns: dict[str, tuple[np.dtype, int] | None] = {}
    for n in range(1, cards.get("TFIELDS", 0) + 1):
        form = _FORM.match(str(cards.get(f"TFORM{n}")).strip())
        if not form or form[2] not in (*_BYTES, "X"):
            raise ValueError(f"column {n} has no known format")
        count, code = int(form[1] or 1), form[2]
        scaled = (cards.get(f"TSCAL{n}", 1), cards.get(f"TZERO{n}", 0)) != (1, 0)
        plain = f"S{count}" if code == "A" and count else _TYPES.get(code) if count == 1 else None
        name = str(cards.get(f"TTYPE{n}", f"COL{n}")).strip().upper()
        if plain and not scaled and f"TDIM{n}" not in cards:
            columns[name] = np.dtype(plain).newbyteorder(">"), offset
        else:
            columns[name] = None
        offset += math.ceil(count / 8) if code == "X" else count * _BYTES[code]
    if offset != width:
        raise ValueError("its columns do not fill its rows")
    return columns


def misread_columns(hdu: Hdu) -> dict[str, str]:
    """The columns to which fitsio gives wrong values without a word, and what each holds."""
    cards, found = hdu.cards(), {}
    for n in range(1, cards.get("TFIELDS", 0) + 1):
        form = str(cards.get(f"TFORM{n}")).strip().lstrip("0123456789")
        scale, zero = cards.get(f"TSCAL{n}", 1), cards.get(f"TZERO{n}", 0)
        scaled = scale != 1 or (zero and (form, zero) not in _OFFSET.values())
        name = str(cards.get(f"TTYPE{n}", f"COL{n}")).strip().upper()
        if form.startswith(("P", "Q")) and form[1:2] != "A":  # They come padded with zeros.
            found[name] = "arrays of varying length"
        elif form in ("B", "I", "J", "K") and scaled:
            found[name] = "integers scaled by TSCAL or TZERO"
    return found


def native_dtype(fields: dict[str, tuple[np.dtype, int]]) -> np.dtype:
    """The type of the array that :func:`decode` fills."""
    return np.dtype(
        [
            (name, f"U{kind.itemsize}" if kind.kind == "S" else kind.newbyteorder("="))
            for name, (kind, _) in fields.items()
        ]
    )


def decode(raw: np.ndarray, fields: dict[str, tuple[np.dtype, int]], rows: np.ndarray) -> None:
    """Fill ``rows`` from ``raw``, which has the bytes of each."""
    for name, (kind, offset) in fields.items():
        cells = np.ascontiguousarray(raw[:, offset : offset + kind.itemsize])  # For NumPy 1.22.
        if kind.kind == "S":
            text = cells * np.logical_and.accumulate(cells, axis=1)  # A NUL ends a string.
            rows[name] = np.char.rstrip(text.astype(np.uint32).view(f"U{kind.itemsize}")[:, 0])
        else:
            rows[name] = (cells == ord("T") if kind.kind == "b" else cells.view(kind))[:, 0]


@lru_cache(maxsize=16)
def describe(columns: tuple[Column, ...]) -> tuple[np.dtype, str]:
    """How rows of ``columns`` are stored, and the header cards that say so."""
    fields, cards = [], [format_card("TFIELDS", len(columns), "Number of columns")]
    for n, column in enumerate(columns, 1):
        kind = np.dtype(column.dtype)
        base, axes = kind.base, kind.shape[::-1]
        if base.kind in "SU":
            length = max(base.itemsize // (4 if base.kind == "U" else 1), 1)
            code, zero, axes = "A", 0, (length, *axes)
            fields.append((column.name, f"S{length}", kind.shape))
        else:
            name = base.str[1:]
            code, zero = _OFFSET[name] if name in _OFFSET else (_CODES[name], 0)
            fields.append((column.name, "u1" if code == "L" else f">{name}", kind.shape))
        values = {
            "TFORM": f"{math.prod(axes) if axes else ''}{code}",
            "TUNIT": column.unit,
            "TZERO": zero,
            "TDIM": f"({','.join(map(str, axes))})" if len(axes) > 1 else "",
        }
        cards.append(format_card(f"TTYPE{n}", column.name, column.comment))
        cards += [format_card(f"{key}{n}", value) for key, value in values.items() if value]
    return np.dtype(fields), "".join(cards)


def encode(rows: np.ndarray, columns: Sequence[Column], stored: np.dtype) -> np.ndarray:
    """The bytes of ``rows``, for a ``stored`` type from :func:`describe`."""
    out = np.empty(len(rows), stored)
    for column in columns:
        values, cells = rows[column.name], out[column.name]
        if values.dtype.kind == "U":
            cells[...] = _ascii(values)
        elif np.dtype(column.dtype).base.kind == "b":
            cells[...] = np.where(values, ord("T"), ord("F"))
        elif offset := _OFFSET.get(np.dtype(column.dtype).base.str[1:]):
            cells[...] = values ^ cells.dtype.type(offset[1])
        else:
            cells[...] = values
    return out.view(np.uint8)


def _ascii(text: np.ndarray) -> np.ndarray:
    """As bytes, with ? for what is not ASCII."""
    codes = np.ascontiguousarray(text, text.dtype.newbyteorder("=")).view(np.uint32)
    return np.where(codes < 128, codes, ord("?")).astype(np.uint8).view(f"S{text.itemsize // 4}")
