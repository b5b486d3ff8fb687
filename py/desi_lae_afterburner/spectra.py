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
        mask = _take(self.mask[arm], rows, np.uint32) if arm in self.mask else None
        return _take(self.flux[arm], rows), _take(self.ivar[arm], rows), mask

    def resolution(self, arm: str, rows: np.ndarray) -> np.ndarray | None:
        return _take(self.diagonals[arm], rows) if arm in self.diagonals else None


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
    return _read(source, rows, [arm for arm in source.arms if ARMS[arm].start == 0], NBLUE)


def read_all(source: Source, rows: np.ndarray) -> Block:
    """Every arm, averaged by weight where two overlap."""
    return _read(source, rows, list(source.arms), NPIX)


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


def _take(array: np.ndarray, rows: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(array[rows], dtype)


def _read(source: Source, rows: np.ndarray, arms: list[str], npix: int) -> Block:
    block = Block(np.zeros((len(rows), npix), np.float32), np.zeros((len(rows), npix), np.float32))
    for arm in arms:
        flux, ivar, mask = source.pixels(arm, rows)
        if mask is None:
            mask = np.zeros(flux.shape, np.uint32)
        _add_arm(flux, ivar, mask, ARMS[arm].start, block.flux, block.ivar)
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
    size = min(flux.shape[1], all_flux.shape[1] - start)
    for row in range(len(flux)):
        f, w, m = flux[row], ivar[row], mask[row]
        mean, total = all_flux[row, start:], all_ivar[row, start:]
        for i in range(size):
            good = (m[i] == 0) & (w[i] > zero) & (w[i] < _LARGEST) & (abs(f[i]) < _LARGEST)
            weight = total[i] + (w[i] if good else zero)
            mean[i] += (f[i] - mean[i]) * (w[i] / weight) if good else zero
            total[i] = weight
