"""Spectra as the search sees them: rows fetched on demand, cleaned, on the common grid."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from .grid import ARMS, NBLUE, NDIAG, NPIX
from .jit import kernel

#: Flux or ivar beyond this is no measurement, and would overflow float32 sums.
_LARGEST = np.float32(1e12)

Pixels = tuple[np.ndarray, np.ndarray, np.ndarray | None]


class Source(Protocol):
    """Where spectra come from: a coadd file, or arrays in memory."""

    @property
    def arms(self) -> tuple[str, ...]:
        """The names of the arms present, blue to red."""

    def pixels(self, arm: str, rows: np.ndarray) -> Pixels:
        """Flux and ivar (float32) and the mask (uint32, or None) of some rows."""

    def resolution(self, arm: str, rows: np.ndarray) -> np.ndarray | None:
        """The diagonals of those rows' resolution matrices (float32), or None."""

    def prefetch(self, rows: np.ndarray) -> None:
        """A hint that these rows' pixels, in every arm, will soon be read."""


@dataclass
class ArraySource:
    """Spectra in memory, as one array for each arm."""

    flux: Mapping[str, np.ndarray]
    ivar: Mapping[str, np.ndarray]
    mask: Mapping[str, np.ndarray] = field(default_factory=dict)
    diagonals: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def arms(self) -> tuple[str, ...]:
        return tuple(arm for arm in ARMS if arm in self.flux)

    def pixels(self, arm: str, rows: np.ndarray) -> Pixels:
        mask = _take_mask(self.mask[arm], rows) if arm in self.mask else None
        return _take(self.flux[arm], rows), _take(self.ivar[arm], rows), mask

    def resolution(self, arm: str, rows: np.ndarray) -> np.ndarray | None:
        return _take(self.diagonals[arm], rows, 0) if arm in self.diagonals else None

    def prefetch(self, rows: np.ndarray) -> None:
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


def read_blue(source: Source, rows: np.ndarray) -> Block:
    """The B arm alone: all that most rows ever need."""
    return _read(source, rows, [arm for arm in source.arms if ARMS[arm].start == 0], 0, NBLUE)


def read_span(source: Source, rows: np.ndarray, start: int, stop: int) -> Block:
    """Pixels ``start:stop`` of the common grid. Only the arms that overlap them are read."""
    spans = {arm: ARMS[arm].span for arm in source.arms}
    arms = [arm for arm, span in spans.items() if span.start < stop and start < span.stop]
    return _read(source, rows, arms, start, stop)


def read_all(source: Source, rows: np.ndarray) -> Block:
    """Every arm, averaged by weight where two overlap."""
    return read_span(source, rows, 0, NPIX)


def read_resolution(source: Source, rows: np.ndarray) -> np.ndarray:
    """Resolution diagonals on the common grid, and zeros where the source has none."""
    diagonals = np.zeros((len(rows), NDIAG, NPIX), np.float32)
    for arm in reversed(source.arms):  # Where two arms overlap, the bluer one's stay.
        part = source.resolution(arm, rows)
        if part is not None:
            spare = max(part.shape[1] - NDIAG, 0) // 2
            short = max(NDIAG - part.shape[1], 0) // 2
            kept = part[:, spare : part.shape[1] - spare]
            diagonals[:, short : NDIAG - short, ARMS[arm].span] = kept
    return diagonals


def _take(array: np.ndarray, rows: np.ndarray, masked: float = np.nan) -> np.ndarray:
    """Rows as float32, with ``masked`` for whatever lies under a masked array's mask."""
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(np.ma.filled(array[rows].astype("f4", copy=False), masked))


def _take_mask(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A cast alone would lose bits above the 32nd."""
    return np.ascontiguousarray(np.ma.filled(array[rows] != 0, True), np.uint32)


def _read(source: Source, rows: np.ndarray, arms: list[str], start: int, stop: int) -> Block:
    block = Block(*(np.zeros((len(rows), stop - start), np.float32) for _ in range(2)))
    for arm in arms:
        flux, ivar, mask = source.pixels(arm, rows)
        if mask is None:
            mask = np.zeros(flux.shape, np.uint32)
        _add_arm(flux, ivar, mask, ARMS[arm].start - start, block.flux, block.ivar)
    return block


@kernel
def _add_arm(
    flux: np.ndarray,
    ivar: np.ndarray,
    mask: np.ndarray,
    start: int,
    all_flux: np.ndarray,
    all_ivar: np.ndarray,
) -> None:
    zero = np.float32(0)
    skip, start = max(-start, 0), max(start, 0)
    size = min(flux.shape[1] - skip, all_flux.shape[1] - start)
    for row in range(len(flux)):
        f, w, m = flux[row, skip:], ivar[row, skip:], mask[row, skip:]
        mean, total = all_flux[row, start:], all_ivar[row, start:]
        for i in range(size):
            good = (m[i] == 0) & (w[i] > zero) & (w[i] < _LARGEST) & (abs(f[i]) < _LARGEST)
            weight = total[i] + (w[i] if good else zero)
            mean[i] += (f[i] - mean[i]) * (w[i] / weight) if good else zero
            total[i] = weight
