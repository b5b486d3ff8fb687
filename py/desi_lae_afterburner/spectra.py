"""Spectra as the search sees them: rows fetched on demand, cleaned, on the common grid."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from .grid import ARMS, CAMERAS, NDIAG, NPIX
from .jit import kernel

#: Flux or ivar beyond this is no measurement, and would overflow float32 sums.
_LARGEST = np.float32(1e12)
# glibc returns a freed block to the system, and takes a page fault for each 4 kB of the next one,
# unless it has freed a larger block before, of up to 32 MB. Those faults cost five times the read.
np.empty(31 << 20, np.uint8)


class Pixels(NamedTuple):
    """Some rows of one arm, as contiguous 32-bit arrays in either byte order."""

    flux: np.ndarray
    ivar: np.ndarray
    mask: np.ndarray | None = None
    unmasked: int = 0  #: The mask's value for a good pixel.


class Source(Protocol):
    """Where spectra come from: a coadd file, or arrays in memory."""

    @property
    def arms(self) -> tuple[str, ...]:
        """The names of the arms present, blue to red."""

    def pixels(self, arm: str, rows: np.ndarray) -> Pixels:
        """The flux, ivar and mask of some rows."""

    def resolution(self, arm: str, rows: np.ndarray) -> np.ndarray | None:
        """The diagonals of those rows' resolution matrices (float32, either order), or None."""

    def prefetch(self, rows: np.ndarray, resolution: bool = False) -> None:
        """A hint that these rows' pixels, or else their resolution, will be read in every arm."""


@dataclass
class ArraySource:
    """Spectra in memory, as one array for each arm."""

    flux: Mapping[str, np.ndarray]
    ivar: Mapping[str, np.ndarray]
    mask: Mapping[str, np.ndarray] = field(default_factory=dict)
    diagonals: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def arms(self) -> tuple[str, ...]:
        return tuple(sorted((arm for arm in ARMS if arm in self.flux), key=lambda a: ARMS[a].start))

    def pixels(self, arm: str, rows: np.ndarray) -> Pixels:
        mask = _take_mask(self.mask[arm], rows) if arm in self.mask else None
        return Pixels(_take(self.flux[arm], rows), _take(self.ivar[arm], rows), mask)

    def resolution(self, arm: str, rows: np.ndarray) -> np.ndarray | None:
        return _take(self.diagonals[arm], rows, 0) if arm in self.diagonals else None

    def prefetch(self, rows: np.ndarray, resolution: bool = False) -> None:
        pass


@dataclass
class Block:
    """Some rows on the common grid. A pixel that cannot be used has flux 0 and ivar 0."""

    flux: np.ndarray
    ivar: np.ndarray


def in_chunks(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Consecutive pieces of ``rows``, none longer than ``size``."""
    for start in range(0, len(rows), size):
        yield rows[start : start + size]


def arms_within(arms: Iterable[str], start: int, stop: int) -> list[str]:
    """Those of ``arms`` that are needed to cover pixels ``start:stop`` of the common grid."""
    needed = ""
    for name, camera in CAMERAS.items():  # Blue to red, so a camera covers what it can.
        if start < stop and camera.start <= start < camera.span.stop:
            needed, start = needed + name, camera.span.stop
    return [arm for arm in arms if not set(arm).isdisjoint(needed)]


def read_span(source: Source, rows: np.ndarray, start: int, stop: int) -> Block:
    """Pixels ``start:stop`` of the common grid. Only the arms needed to cover them are read."""
    return _read(source, rows, arms_within(source.arms, start, stop), start, stop)


def read_all(source: Source, rows: np.ndarray) -> Block:
    """Every arm, averaged by weight where two overlap."""
    return read_span(source, rows, 0, NPIX)


def read_resolution(
    source: Source, rows: np.ndarray, start: int = 0, stop: int = NPIX
) -> np.ndarray:
    """Resolution diagonals at pixels ``start:stop`` of the grid; zeros where the source has none.

    Only the arms needed are read. Where two arms overlap, the bluer one's are used.
    """
    diagonals = np.empty((len(rows), NDIAG, stop - start), np.float32)
    filled = start
    for arm in arms_within(source.arms, start, stop):
        first, last = max(ARMS[arm].start, filled), min(ARMS[arm].span.stop, stop)
        if first < last and (stored := source.resolution(arm, rows)) is not None:
            diagonals[:, :, filled - start : first - start] = 0
            places = first - ARMS[arm].start, first - start, last - first
            _put_diagonals(*_words(stored), *places, diagonals.view(np.uint32))
            filled = last
    diagonals[:, :, filled - start :] = 0
    return diagonals


def _take(array: np.ndarray, rows: np.ndarray, masked: float = np.nan) -> np.ndarray:
    """Rows as float32, with ``masked`` for whatever lies under a masked array's mask."""
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(np.ma.filled(array[rows].astype("f4", copy=False), masked))


def _take_mask(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A cast alone would lose bits above the 32nd."""
    return np.ascontiguousarray(np.ma.filled(array[rows] != 0, True), np.uint32)


def _words(array: np.ndarray) -> tuple[np.ndarray, bool]:
    """An array's bits, and whether their bytes need swapping: Numba knows one byte order only."""
    return array.view(np.uint32), not array.dtype.isnative


def _read(source: Source, rows: np.ndarray, arms: list[str], start: int, stop: int) -> Block:
    block = Block(*(np.empty((len(rows), stop - start), np.float32) for _ in range(2)))
    filled = start
    for arm in arms:
        first, last = max(ARMS[arm].start, start), min(ARMS[arm].span.stop, stop)
        if first > filled:
            gap = slice(filled - start, first - start)
            block.flux[:, gap] = block.ivar[:, gap] = 0
        shared = min(max(filled - first, 0), last - first)
        places = first - ARMS[arm].start, first - start, shared, last - first
        _put_arm(source.pixels(arm, rows), places, block)
        filled = max(filled, last)
    if filled < stop:
        block.flux[:, filled - start :] = block.ivar[:, filled - start :] = 0
    return block


def _put_arm(pixels: Pixels, places: tuple[int, int, int, int], block: Block) -> None:
    mask = np.zeros(pixels.flux.shape, np.uint32) if pixels.mask is None else pixels.mask
    unmasked = np.array([pixels.unmasked], mask.dtype).view(np.uint32)[0]
    stored = (*_words(pixels.flux), *_words(pixels.ivar), mask.view(np.uint32), unmasked)
    _put_pixels(*stored, *places, block.flux, block.ivar)


@kernel
def _native(word: np.uint32, swap: bool) -> np.uint32:
    swapped = word << 24 | (word & 0xFF00) << 8 | (word >> 8) & 0xFF00 | word >> 24
    return np.uint32(swapped) if swap else np.uint32(word)


@kernel
def _cleaned(flux: np.uint32, ivar: np.uint32, unmasked: bool) -> tuple[np.float32, np.float32]:
    f, w, zero = np.uint32(flux).view(np.float32), np.uint32(ivar).view(np.float32), np.float32(0)
    good = unmasked & (w > zero) & (w < _LARGEST) & (abs(f) < _LARGEST)
    return f if good else zero, w if good else zero


@kernel
def _put_pixels(
    flux: np.ndarray,
    swap_flux: bool,
    ivar: np.ndarray,
    swap_ivar: bool,
    mask: np.ndarray,
    unmasked: np.uint32,
    skip: int,
    start: int,
    shared: int,
    size: int,
    all_flux: np.ndarray,
    all_ivar: np.ndarray,
) -> None:
    """Clean ``size`` pixels from ``skip`` on, and put them at ``start``.

    The first ``shared`` are averaged by weight with those of a bluer arm, already there.
    """
    for row in range(len(flux)):
        f, w, m = flux[row, skip:], ivar[row, skip:], mask[row, skip:]
        mean, total = all_flux[row, start:], all_ivar[row, start:]
        for i in range(shared):
            value, weight = _cleaned(
                _native(f[i], swap_flux), _native(w[i], swap_ivar), m[i] == unmasked
            )
            if weight:
                total[i] += weight
                mean[i] += (value - mean[i]) * (weight / total[i])
        f, w, m, mean, total = f[shared:], w[shared:], m[shared:], mean[shared:], total[shared:]
        for i in range(size - shared):
            mean[i], total[i] = _cleaned(
                _native(f[i], swap_flux), _native(w[i], swap_ivar), m[i] == unmasked
            )


@kernel
def _put_diagonals(
    stored: np.ndarray, swap: bool, skip: int, start: int, size: int, diagonals: np.ndarray
) -> None:
    """Copy ``size`` pixels of the central NDIAG diagonals, with zeros for any not stored."""
    spare = (stored.shape[1] - NDIAG) // 2
    for row in range(len(stored)):
        for n in range(NDIAG):
            target = diagonals[row, n, start : start + size]
            if 0 <= n + spare < stored.shape[1]:
                source = stored[row, n + spare, skip:]
                for i in range(size):
                    target[i] = _native(source[i], swap)
            else:
                target[:] = 0
