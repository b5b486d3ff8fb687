"""Coadd files as sources of spectra: only the rows and arms asked for are ever read."""

import math
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from .. import targets
from ..datamodel.columns import column_names
from ..errors import LaeError, blaming
from ..grid import ARMS, NDIAG, check_grid
from ..spectra import Pixels, arms_within
from .cache import advise, is_cached
from .fits import Cards, FitsFile
from .fits_headers import Hdu

#: The keywords that say which pixel or tile a coadd is.
_GROUPING_CARDS = {
    "SPGRP": "How the spectra are grouped",
    "SPGRPVAL": "Pixel, or last night",
    "HPXPIXEL": "Healpix number",
    "HPXNSIDE": "Healpix nside",
    "HPXNEST": "Nested healpix numbering",
    "UNIQPIX": "Uniqpix number",
    "SURVEY": "Survey",
    "PROGRAM": "Program",
    "TILEID": "Tile",
    "PETAL": "Petal",
    "SPECTRO": "Spectrograph",
    "NIGHT": "Last night",
    "EXPID": "Exposure",
}
_PIXEL_PARTS = ("FLUX", "IVAR", "MASK")
_PARTS = ("WAVELENGTH", *_PIXEL_PARTS, "RESOLUTION")
_PIXEL_BYTES = 4
_UNSIGNED = 2**31  # FITS stores an unsigned integer less this.
_LEAST_AHEAD = 1 << 23  # Bytes of a coadd of 20 rows: on a smaller one, reading ahead does not pay.
_WITHIN_B_ARM = 0.04  # The B arm's flux, ivar and mask are the first 7% of DESI's coadds.
_MOST_AHEAD = 1 << 25  # Bytes of one image, about 3,000 rows: a node's ranks share its cache.


class Coadd(FitsFile):
    """An open coadd file, checked against DESI's data model."""

    def __init__(self, path: Path, columns: Iterable[str] = ()) -> None:
        """Open ``path``, and read the search's FIBERMAP columns along with ``columns``."""
        super().__init__(path)
        try:
            wanted = dict.fromkeys([*targets.FIBERMAP_COLUMNS, *columns])
            self.fibermap = self.table("FIBERMAP", "a coadd", wanted)
            self.arms = _arms_of(self)
            if not self.arms:
                known = ", ".join(f"{arm}_FLUX" for arm in ARMS)
                raise LaeError(f"{path}: not a coadd: it has no spectra, as {known}")
            targets.check_coadded(path, self.fibermap)
            self._direct: set[str] = set()  # The images that are read without CFITSIO.
            for arm in self.arms:
                self._check_arm(arm)
        except LaeError:
            self.__exit__()
            raise

    def grouping(self) -> dict[str, Any]:
        """The header keywords that say which pixel or tile this is."""
        header = self.header()
        found = {name: header[name] for name in _GROUPING_CARDS if header.get(name) is not None}
        if "HPXNEST" in found:
            found["HPXNEST"] = str(found["HPXNEST"]) == "True"
        return found

    def origin_cards(self, redrock: Path | None, survey: str = "", program: str = "") -> Cards:
        """What a catalog records of where it came from. ``survey`` may add to the header's."""
        grouping = self.grouping() | ({"SURVEY": survey, "PROGRAM": program} if survey else {})
        return {
            **{name: (value, _GROUPING_CARDS[name]) for name, value in grouping.items()},
            "COADDFIL": (self.path.name, "Coadd file"),
            "RRFILE": (redrock.name if redrock else "none", "Redrock file"),
            "COADDID": (self.identity, "Bytes, mtime, hash"),
            "COADDDIR": (quote(os.fsencode(self.path.absolute().parent)), "Its folder, URL-quoted"),
        }

    def absent(self) -> list[str]:
        """What a full coadd has, and this one lacks."""
        cameras = [f"the {arm} camera" for arm in "BRZ" if arm not in "".join(self.arms)]
        hdus = [
            f"{arm}_{part}" for arm in self.arms for part in _PARTS if f"{arm}_{part}" not in self
        ]
        columns = [
            name for name in targets.WANTED_COLUMNS if name not in column_names(self.fibermap)
        ]
        return cameras + hdus + columns

    def pixels(self, arm: str, rows: np.ndarray) -> Pixels:
        flux, ivar, mask = (f"{arm}_{part}" for part in _PIXEL_PARTS)
        both = self._read(flux, rows), self._read(ivar, rows)
        if mask not in self:
            return Pixels(*both)
        if mask not in self._direct:
            return Pixels(*both, (self._read(mask, rows) != 0).astype(np.uint32))
        return Pixels(*both, self._read(mask, rows).view(">u4"), self.hdu(mask).get("BZERO", 0))

    def resolution(self, arm: str, rows: np.ndarray) -> np.ndarray | None:
        return self._read(f"{arm}_RESOLUTION", rows) if f"{arm}_RESOLUTION" in self else None

    def prefetch(self, rows: np.ndarray, resolution: bool = False) -> None:
        runs, parts = _runs(rows), ["RESOLUTION"] if resolution else _PIXEL_PARTS
        for name in (f"{arm}_{part}" for arm in self.arms for part in parts):
            if runs and name in self._direct:
                at, size = (
                    self.hdu(name).data_start,
                    _PIXEL_BYTES * math.prod(self.hdu(name).shape[1:]),
                )
                advise(self.descriptor, [(at + n * size, (b - a) * size) for a, b, n in runs])

    def _check_arm(self, arm: str) -> None:
        nrows, size = len(self.fibermap), ARMS[arm].size
        for part in _PARTS:
            name = f"{arm}_{part}"
            if name not in self and part in ("MASK", "RESOLUTION"):
                continue
            if name not in self or not self.hdu(name).is_image:
                raise LaeError(f"{self.path}: truncated, or not a coadd: it has no {name} image")
            if part == "WAVELENGTH":
                check_grid(self.path, arm, self._wavelengths(name))
                continue
            shape = list(_shape(self.hdu(name)))
            odd = [shape[1] | 1 if len(shape) > 1 else NDIAG] if part == "RESOLUTION" else []
            if nrows and shape != [nrows, *odd, size]:
                raise LaeError(f"{self.path}: {name} has shape {shape}, not {[nrows, *odd, size]}")
            if _is_stored_as(self.hdu(name), *((32, _UNSIGNED) if part == "MASK" else (-32,))):
                self._direct.add(name)

    def _wavelengths(self, name: str) -> np.ndarray:
        hdu = self.hdu(name)
        with blaming(self.path, f"cannot read {name}"):
            if not _is_stored_as(hdu, -64):
                return np.asarray(self.hdus[name].read())
            wave = np.empty(hdu.shape, ">f8")
            self.read_into(wave, hdu.data_start)
            return wave

    def _read(self, name: str, rows: np.ndarray) -> np.ndarray:
        """Rows of an image, as float32. DESI's own types are left as they are on disk."""
        hdu, direct = self.hdu(name), name in self._direct
        array = np.empty((len(rows), *_shape(hdu)[1:]), ">f4" if direct else "f4")
        with blaming(self.path, f"cannot read {name}"):
            for start, stop, first in _runs(rows):
                if direct:
                    self.read_into(array[start:stop], hdu.data_start + first * array.strides[0])
                    continue
                where = (slice(first, first + stop - start), *[slice(None)] * (array.ndim - 1))
                with np.errstate(over="ignore"):
                    array[start:stop] = self.hdus[name][where]
        return array


def is_worth_reading_ahead(path: Path) -> bool:
    """Whether a coadd is large, not gzipped, and not in the system's cache already."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        large = size >= _LEAST_AHEAD and path.suffix != ".gz"
        return large and not is_cached(file.fileno(), int(size * _WITHIN_B_ARM))
    return False


def read_ahead(path: Path, start: int, stop: int) -> None:
    """:func:`fetch_span` for a coadd that is not open yet."""
    with suppress(LaeError), FitsFile(path) as file:  # Its own job will say what is wrong.
        fetch_span(file, start, stop)


def fetch_span(coadd: FitsFile, start: int, stop: int) -> None:
    """Have the system begin to read the arms that hold pixels ``start:stop`` of every row."""
    names = (
        f"{a}_{part}" for a in arms_within(_arms_of(coadd), start, stop) for part in _PIXEL_PARTS
    )
    hdus = [coadd.hdu(name) for name in names if name in coadd]
    advise(coadd.descriptor, [(h.data_start, min(h.end - h.data_start, _MOST_AHEAD)) for h in hdus])


def _arms_of(file: FitsFile) -> tuple[str, ...]:
    """The arms of a file, blue to red. No camera counts twice, if it is also in a joined arm."""
    arms: list[str] = []
    for arm in ARMS:
        if set(arm).isdisjoint("".join(arms)) and any(f"{arm}_{part}" in file for part in _PARTS):
            arms.append(arm)
    return tuple(sorted(arms, key=lambda arm: ARMS[arm].start))


def _is_stored_as(hdu: Hdu, bitpix: int, offset: int = 0) -> bool:
    """Whether an image is neither compressed nor scaled, but perhaps for ``offset``."""
    plain = not hdu.get("ZIMAGE") and hdu.get("BITPIX") == bitpix
    return plain and hdu.get("BSCALE", 1) == 1 and hdu.get("BZERO", 0) in (0, offset)


def _shape(hdu: Hdu) -> tuple[int, ...]:
    if hdu.get("ZIMAGE"):
        return tuple(hdu.get(f"ZNAXIS{n}") for n in range(hdu.get("ZNAXIS"), 0, -1))
    return hdu.shape


def _runs(rows: np.ndarray) -> Sequence[tuple[int, int, int]]:
    """Each stretch of consecutive rows: its start and stop within ``rows``, and its first row."""
    numbers = rows.tolist()
    starts = [n for n, row in enumerate(numbers) if not n or row != numbers[n - 1] + 1]
    return [(a, b, numbers[a]) for a, b in zip(starts, [*starts[1:], len(numbers)])]
