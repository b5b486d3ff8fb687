"""FITS headers as bytes: finding, parsing and formatting them, and their checksums.

CFITSIO works out every column of every table that it passes, and searches a header for each card
that it writes. For a coadd of a few hundred rows, that took a quarter of the whole job.
"""

import math
import os
import re
import warnings
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

import numpy as np

BLOCK, CARD = 2880, 80
_END = b"END".ljust(CARD)
_BLOCKS_A_READ = 4
_MOST_HEADER_BYTES = 1 << 24  # A header with no end must not make us read the whole file.
_CARD = re.compile(r"([^=]{8})= \s*(?:'((?:[^']|'')*)'|([^/]*))")
_CONTINUE = re.compile(r"CONTINUE\s+'((?:[^']|'')*)'")
ALL_ONES = 0xFFFFFFFF  #: What a sound HDU sums to.
_UNPRINTABLE = re.compile("[^ -~]")
_VALUE_WIDTH = 20  # Of the fixed format, which Astropy assumes when it verifies a checksum.
_PUNCTUATION = frozenset(b":;<=>?@[\\]^_`")


class Hdu:
    """One header, and where it and its data lie in the file."""

    def __init__(self, start: int, raw: bytes) -> None:
        self.start, self.raw, self.data_start = start, raw, start + len(raw)  # With its padding.
        axes = [self.get(f"NAXIS{n}") for n in range(self.get("NAXIS", 0), 0, -1)]
        #: Slowest axis first, as in NumPy. A table's is its rows and their bytes.
        self.shape: tuple[int, ...] = tuple(axes)
        cells = math.prod(axes) + self.get("PCOUNT", 0) if axes else 0
        size = abs(self.get("BITPIX", 0)) // 8 * cells
        self.end: int = self.data_start + size + -size % BLOCK

    @property
    def is_image(self) -> bool:
        return self.get("XTENSION", "IMAGE") == "IMAGE" or self.get("ZIMAGE") is True

    @property
    def is_table(self) -> bool:
        return self.get("XTENSION") == "BINTABLE" and not self.is_image

    def get(self, keyword: str, default: Any = None) -> Any:
        """The value of one keyword, if it fits on one card."""
        start = _card_start(keyword)
        at = self.raw.find(start)
        while at > 0 and at % CARD:
            at = self.raw.find(start, at + 1)
        return default if at < 0 else _parse_card(self.raw[at : at + CARD])[1]

    def cards(self) -> dict[str, Any]:
        """Every keyword that has a value, but for those of HIERARCH cards."""
        found: dict[str, Any] = {}
        name = ""
        for at in range(0, len(self.raw), CARD):
            card = self.raw[at : at + CARD]
            if card[8:10] == b"= ":
                name, found[name] = _parse_card(card)
            elif (more := _CONTINUE.match(card.decode("latin1"))) and name:
                found[name] = str(found[name]).removesuffix("&") + _string(more[1])
            else:
                name = ""  # Or a HIERARCH card's long string would lengthen the value before it.
        return found

    def records(self) -> list[tuple[str, str]]:
        """Each keyword, and its cards as they are stored: several, for a long string."""
        records: list[tuple[str, str]] = []
        for card in re.findall(f".{{{CARD}}}", _UNPRINTABLE.sub("?", self.raw.decode("latin1"))):
            name = card[:8].strip().upper()
            if name == "END":
                break
            if name == "CONTINUE" and records:
                name, before = records.pop()
                card = before + card
            records.append((name, card))
        return records


def find_hdus(descriptor: int, size: int) -> list[Hdu]:
    """The HDUs of an open file of ``size`` bytes, or ValueError if they do not fill it exactly."""
    hdus: list[Hdu] = []
    at = 0
    while at < size:
        try:
            hdus.append(Hdu(at, _read_header(descriptor, at)))
            if not isinstance(at := hdus[-1].end, int) or at < hdus[-1].data_start:
                raise TypeError
        except TypeError:
            raise ValueError("a header does not give its data's size") from None
    if at != size:
        raise ValueError(f"{size} bytes do not match its headers")
    return hdus


def _read_header(descriptor: int, start: int) -> bytes:
    raw = os.pread(descriptor, _BLOCKS_A_READ * BLOCK, start)
    if not raw.startswith(b"XTENSION= " if start else b"SIMPLE  = "):
        raise ValueError(f"no header at byte {start}")
    at = raw.find(_END[:8])
    while at % CARD:
        if at < 0:
            more = os.pread(descriptor, len(raw), start + len(raw))
            if not more or len(raw) > _MOST_HEADER_BYTES:
                raise ValueError("a header has no end")
            raw += more
        at = raw.find(_END[:8], at + 1)
    length = (at // BLOCK + 1) * BLOCK
    return raw[:length].ljust(length)


@cache
def _card_start(keyword: str) -> bytes:
    return f"{keyword:8}= ".encode()


@lru_cache(maxsize=4096)  # Most cards are the same in every file.
def _parse_card(card: bytes) -> tuple[str, Any]:
    match = _CARD.match(card.decode("latin1"))
    if not match:
        return "", None
    name, text = match[1].strip().upper(), (match[3] or "").strip()
    if match[2] is not None:
        return name, _string(match[2])
    if text in ("T", "F", ""):
        return name, text == "T" if text else None
    try:
        return name, int(text) if text.lstrip("+-").isdecimal() else float(text.replace("D", "E"))
    except ValueError:
        return name, text


def _string(quoted: str) -> str:
    return quoted.replace("''", "'").rstrip()


@lru_cache(maxsize=4096, typed=True)
def format_card(name: str, value: Any, comment: str = "") -> str:
    """One card, or more for a long string. Headers hold printable ASCII alone."""
    comment = _UNPRINTABLE.sub("?", comment)
    if isinstance(value, str):
        value = _UNPRINTABLE.sub("?", value)
        text = "'{:8}'".format(value.replace("'", "''")).ljust(_VALUE_WIDTH)
    elif isinstance(value, (bool, np.bool_)):
        text = "T" if value else "F"
    else:  # FITS has no infinity or NaN, so those are left undefined.
        text = "" if value is None or not math.isfinite(value) else str(value).upper()
    card = f"{name:8}= {text:>{_VALUE_WIDTH}}"
    if len(name) <= 8 and len(card) <= CARD:
        return (f"{card} / {comment}" if comment else card)[:CARD].ljust(CARD)
    from astropy.io.fits import Card  # Ten times slower, so kept for long names and strings.

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of a comment that has to be cut short.
        return Card(name, value, comment).image


def header_bytes(cards: Iterable[str], datasum: int | None = None) -> bytes:
    """A header of formatted ``cards``, with checksums if the sum of its data is given."""
    text = "".join(cards)
    if datasum is None:
        return _ended(text)
    text += format_card("DATASUM", str(datasum), "Data unit checksum")
    total = add_words(_ended(text + format_card("CHECKSUM", "0" * 16, "HDU checksum")), datasum)
    return _ended(text + format_card("CHECKSUM", _checksum_text(~total & ALL_ONES), "HDU checksum"))


def _ended(text: str) -> bytes:
    raw = text.encode("ascii", "replace") + _END
    return raw + b" " * (-len(raw) % BLOCK)


def add_words(content: bytes | np.ndarray, total: int = 0) -> int:
    """FITS's checksum: the ones' complement sum of ``total`` and some whole 32-bit words."""
    total += int(np.frombuffer(content, ">u4").sum(dtype=np.uint64))
    return (total - 1) % ALL_ONES + 1 if total else 0


def _checksum_text(value: int) -> str:
    """The 16 letters and digits that add ``value`` to a sum (FITS standard 4.0, appendix J)."""
    quarters = []
    for byte in value.to_bytes(4, "big"):
        codes = [ord("0") + byte // 4] * 4
        codes[0] += byte % 4
        for n in (0, 2):
            while codes[n] in _PUNCTUATION or codes[n + 1] in _PUNCTUATION:
                codes[n], codes[n + 1] = codes[n] + 1, codes[n + 1] - 1
        quarters.append(codes)
    text = "".join(chr(code) for codes in zip(*quarters) for code in codes)
    return text[-1] + text[:-1]  # The value begins one byte before a word does.
