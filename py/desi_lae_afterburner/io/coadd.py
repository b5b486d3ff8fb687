"""Coadd files as sources of spectra: only the rows and arms asked for are ever read."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from .. import targets
from ..datamodel.columns import column_names
from ..errors import LaeError, blaming
from ..grid import ARMS, check_grid
from ..jit import kernel
from ..spectra import Pixels
from .fits import FitsFile

_GROUPING_KEYWORDS = (
    "SPGRP", "SPGRPVAL", "HPXPIXEL", "HPXNSIDE", "HPXNEST", "UNIQPIX",
    "SURVEY", "PROGRAM", "TILEID", "PETAL", "SPECTRO", "NIGHT", "EXPID",
)  # fmt: skip
_PARTS = ("WAVELENGTH", "FLUX", "IVAR", "MASK", "RESOLUTION")
# CFITSIO's codes for an image's type, as stored and as scaled.
_FLOAT32, _INT32, _UINT32 = (-32, -32), (32, 32), (32, 40)


class Coadd(FitsFile):
    """An open coadd file, checked against DESI's data model."""

    def __init__(self, path: Path, columns: Iterable[str] = ()) -> None:
        """Open ``path``, and read the search's FIBERMAP columns along with ``columns``."""
        super().__init__(path)
        try:
            wanted = dict.fromkeys([*targets.FIBERMAP_COLUMNS, *columns])
            self.fibermap = self.table("FIBERMAP", "a coadd", wanted)
            self.arms = tuple(
                arm for arm in ARMS if any(f"{arm}_{part}" in self for part in _PARTS)
            )
            if not self.arms:
                raise LaeError(f"{path}: not a coadd: it has no spectra")
            targets.check_coadded(path, self.fibermap)
            self._images: dict[str, dict[str, Any]] = {}
            for arm in self.arms:
                self._check_arm(arm)
        except LaeError:
            self.__exit__()
            raise

    def grouping(self) -> dict[str, Any]:
        """The header keywords that say which pixel or tile this is."""
        header = self.header()
        found = {name: header[name] for name in _GROUPING_KEYWORDS if header.get(name) is not None}
        if "HPXNEST" in found:
            found["HPXNEST"] = str(found["HPXNEST"]) == "True"
        return found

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
        mask = self._read(f"{arm}_MASK", rows, np.uint32) if f"{arm}_MASK" in self else None
        return self._read(f"{arm}_FLUX", rows), self._read(f"{arm}_IVAR", rows), mask

    def resolution(self, arm: str, rows: np.ndarray) -> np.ndarray | None:
        return self._read(f"{arm}_RESOLUTION", rows) if f"{arm}_RESOLUTION" in self else None

    def prefetch(self, rows: np.ndarray) -> None:
        pass

    def _check_arm(self, arm: str) -> None:
        for part in _PARTS:
            name = f"{arm}_{part}"
            if name in self and self.hdus[name].get_exttype() == "IMAGE_HDU":
                self._images[name] = self.hdus[name].get_info()
            elif name in self or part not in ("MASK", "RESOLUTION"):
                raise LaeError(f"{self.path}: truncated, or not a coadd: it has no {name} image")
        with blaming(self.path, f"cannot read {arm}_WAVELENGTH"):
            check_grid(self.path, arm, np.asarray(self.hdus[f"{arm}_WAVELENGTH"].read()))
        nrows = len(self.fibermap)
        for part in _PARTS[1:]:
            if nrows and f"{arm}_{part}" in self:
                dims = list(self._images[f"{arm}_{part}"]["dims"])
                diagonals = [dims[1] | 1 if len(dims) > 1 else 11] if part == "RESOLUTION" else []
                if dims != (expected := [nrows, *diagonals, ARMS[arm].size]):
                    raise LaeError(f"{self.path}: {arm}_{part} has shape {dims}, not {expected}")

    def _read(self, name: str, rows: np.ndarray, dtype: type = np.float32) -> np.ndarray:
        """Rows of an image. DESI's own types are read directly, at a third of CFITSIO's cost."""
        info = self._images[name]
        stored = (info["img_type"], info["img_equiv_type"])
        direct = stored in ((_FLOAT32,) if dtype is np.float32 else (_INT32, _UINT32))
        direct &= not info["is_compressed_image"]
        array: np.ndarray = np.empty((len(rows), *info["dims"][1:]), dtype)
        with blaming(self.path, f"cannot read {name}"):
            for start, stop, first in _runs(rows):
                part = array[start:stop]
                if not direct:
                    whole_rows = (
                        slice(first, first + len(part)),
                        *[slice(None)] * (array.ndim - 1),
                    )
                    with np.errstate(over="ignore"):
                        part[:] = self.hdus[name][whole_rows]
                    continue
                offset = info["data_start"] + first * array.strides[0]
                if os.preadv(self.descriptor, [part.data], offset) != part.nbytes:
                    raise LaeError(f"{self.path}: truncated while it was being read")
        if direct:
            _from_fits_words(array.reshape(-1).view(np.uint32), stored == _UINT32)
        return array


def _runs(rows: np.ndarray) -> Iterable[tuple[int, int, int]]:
    """Each stretch of consecutive rows: its start and stop within ``rows``, and its first row."""
    starts = [0, *(np.flatnonzero(rows[1:] != rows[:-1] + 1) + 1).tolist()][: len(rows)]
    return zip(starts, [*starts[1:], len(rows)], rows[starts].tolist())


@kernel
def _from_fits_words(words: np.ndarray, unsigned: bool) -> None:
    """Big-endian to little-endian, in place. FITS stores unsigned integers less 2**31."""
    sign = np.uint32(1 << 31 if unsigned else 0)
    for i in range(len(words)):
        w = words[i]
        words[i] = np.uint32(w << 24 | (w & 0xFF00) << 8 | (w >> 8) & 0xFF00 | w >> 24) ^ sign
