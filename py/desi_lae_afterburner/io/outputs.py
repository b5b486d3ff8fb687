"""The guard on outputs: a command replaces only a file of its own kind."""

import os
import re
import struct
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import Flag, auto
from pathlib import Path
from typing import IO

from ..errors import LaeError, blaming
from .atomic import GZIP_MAGIC, check_writable
from .fits_headers import BLOCK


class Kind(Flag):
    """What a file is. Join with ``|`` the kinds that may replace each other."""

    CATALOG = auto()
    MERGED = auto()
    JOINED = auto()
    COMPOSITE = auto()
    TEMPLATE = auto()
    VALIDATION = auto()
    MODEL = auto()
    FIGURE = auto()
    REPORT = auto()  #: Any page, script or style sheet of a report.
    BLANK = auto()  #: Empty, all zeros, or cut off within its first header: nothing to lose.
    OTHER_FITS = auto()
    OTHER = auto()


#: Give this to Matplotlib's ``savefig`` as ``metadata``, so that a PNG is known to be ours.
FIGURE_METADATA = {"Software": "desi_lae_afterburner"}
#: Every text file of a report holds this within its first kilobyte.
REPORT_SIGNATURE = "desi_lae_report"

_NAMES = {
    Kind.CATALOG: "a coadd's LAE catalog",
    Kind.MERGED: "a merged file from desi_lae_zcatalog",
    Kind.JOINED: "a zcatalog from desi_lae_zcatalog --join",
    Kind.COMPOSITE: "a composite from desi_lae_stack",
    Kind.TEMPLATE: "a template from desi_lae_stack",
    Kind.VALIDATION: "a file from desi_lae_validate",
    Kind.MODEL: "a model from desi_lae_train",
    Kind.FIGURE: "a figure of ours",
    Kind.REPORT: "a file from desi_lae_report",
}
_BY_FIRST_TABLE = {
    b"LAE": Kind.CATALOG,
    b"LAE_CANDIDATES": Kind.MERGED,
    b"ZCATALOG": Kind.JOINED,
    b"COMPOSITE": Kind.COMPOSITE,
    b"FIGURES": Kind.VALIDATION,
}
_NEVER_GZIPPED = Kind.MODEL | Kind.FIGURE | Kind.REPORT
_HEAD_BYTES = 1 << 18  # Holds the primary header and that of a table of a thousand columns.
_TOP_BYTES = 1024  # Holds the signature of a figure or of a report's file.
# Reports and figures of format 1 had no signature. They are known by how they begin, and by
# Matplotlib's mark with a width in pixels and a resolution (110 dpi, in pixels a metre).
_FORMAT_1_REPORT = re.compile(
    rb":root \{ --flux: #222; --error: #e69f00;|// The inspection page\. DATA comes from"
    rb"|const DATA = JSON\.parse\(\"\{\\\"columns|spectraLoaded\(\d+, \""
    rb"|(?s:<!doctype html>.{0,200}<title>Inspect Ly\xce\xb1 candidates</title>)"
)
_FORMAT_1_WIDTHS, _FORMAT_1_RESOLUTION = (704, 1210), b"pHYs" + struct.pack(">II", 4331, 4331)


def check_output(path: Path, kind: Kind, inputs: Iterable[Path | None] = ()) -> None:
    """Make ``path``'s folder, and refuse now if a ``kind`` cannot or must not be written there."""
    if path.suffix == ".gz" and kind & _NEVER_GZIPPED:
        raise LaeError(f"{path}: this kind of file cannot be gzipped")
    if os.path.exists(path) and not os.path.isdir(path):
        if any(other and os.path.exists(other) and path.samefile(other) for other in inputs):
            raise LaeError(f"{path}: the output would replace an input")
        if not kind_of(path) & (kind | Kind.BLANK):
            wanted = " or ".join(name for own, name in _NAMES.items() if own & kind)
            raise LaeError(f"{path}: exists and is not {wanted}, so it will not be replaced")
    check_writable(path)


def check_outputs(outputs: Sequence[tuple[Path, Kind]], inputs: Iterable[Path | None] = ()) -> None:
    """As :func:`check_output` for each of a command's outputs, which must be different files."""
    inputs, seen = list(inputs), set()
    for path, kind in outputs:
        if (real := os.path.realpath(path)) in seen:
            raise LaeError(f"{path}: two outputs would be this one file; give them different names")
        seen.add(real)
        check_output(path, kind, inputs)


def kind_of(path: Path) -> Kind:
    """What an existing file is, judged by its start, so that a damaged one is still known."""
    if not path.is_file():  # A device or a pipe, which reading could disturb.
        return Kind.OTHER
    with blaming(path, "cannot tell what the file is, so it will not be replaced"):
        with open(path, "rb") as stream:
            head = stream.read(_HEAD_BYTES)
            if not head.strip(b"\0") and _only_zeros_left(stream):
                return Kind.BLANK
        if head.startswith(GZIP_MAGIC):
            with suppress(zlib.error):
                head = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(head, _HEAD_BYTES)
        if head.startswith(b"PK"):
            return _kind_of_zip(head)
    if head.startswith(b"SIMPLE  ="):
        return _kind_of_fits(head)
    if head.startswith(bytes(8)) and b"EXTNAME = 'LAE     '" in head:  # Its start was lost.
        return Kind.CATALOG
    if head.startswith(b"\x89PNG"):
        return _kind_of_png(head[:_TOP_BYTES])
    return _kind_of_text(path, head[:_TOP_BYTES])


def _only_zeros_left(stream: IO[bytes]) -> bool:
    return not any(block.strip(b"\0") for block in iter(lambda: stream.read(_HEAD_BYTES), b""))


def _kind_of_fits(head: bytes) -> Kind:
    """Ours name the format in the primary header; a table that a user saved from one does not."""
    if len(head) < BLOCK:
        return Kind.BLANK
    primary, _, rest = head.partition(b"XTENSION= '")
    match = re.search(rb"EXTNAME = '(\w+)", rest)
    first = match[1] if match else b""
    if first == b"BASIS_VECTORS" and re.search(rb"DEPNAM\d\d= 'desi_lae_afterburner", primary):
        return Kind.TEMPLATE
    if first in (b"", b"LAE") and b"COADDFIL= " in primary and b"LAEALGO = " in primary:
        return Kind.CATALOG
    if b"LAEFMT  = " in primary:
        return _BY_FIRST_TABLE.get(first, Kind.OTHER_FITS)
    return Kind.OTHER_FITS


def _kind_of_zip(head: bytes) -> Kind:
    """A model begins with its description, as JSON, and goes on with the networks' weights."""
    ours = re.search(rb'(?s)^.{0,64}about\.npy.*?"format": \d.*?(finder|identifier)\.', head)
    return Kind.MODEL if ours else Kind.OTHER


def _kind_of_png(head: bytes) -> Kind:
    if b"Software\0" + FIGURE_METADATA["Software"].encode() in head:
        return Kind.FIGURE
    format_1 = b"Software\0Matplotlib" in head and _FORMAT_1_RESOLUTION in head
    width = int.from_bytes(head[16:20], "big")
    return Kind.FIGURE if format_1 and width in _FORMAT_1_WIDTHS else Kind.OTHER


def _kind_of_text(path: Path, head: bytes) -> Kind:
    """The suffix counts too: a job script that calls the command also holds its name."""
    ours = REPORT_SIGNATURE.encode() in head or _FORMAT_1_REPORT.match(head)
    return Kind.REPORT if ours and path.suffix in (".html", ".js", ".css") else Kind.OTHER
