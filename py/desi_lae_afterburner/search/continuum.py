"""The continuum that the search takes off: a running median of the means of cells."""

import numpy as np

from ..jit import kernel
from ..model.spec import CELL_PIX, MEDIAN_CELLS

_HUGE = np.float32(1e30)
_VECTOR = 32  # Loops over a multiple of this many cells have no slow remainder.


def count_cells(npix: int) -> int:
    return -(-npix // CELL_PIX)


def continuum_of(flux: np.ndarray, ivar: np.ndarray) -> np.ndarray:
    """The gate's continuum at every pixel of rows of any length."""
    cells = np.zeros((len(flux), count_cells(flux.shape[1])), np.float32)
    weights = np.zeros(cells.shape[1], np.float32)
    for row in range(len(flux)):
        cell_continuum(flux[row], ivar[row], cells[row], weights)
    return np.repeat(cells, CELL_PIX, axis=1)[:, : flux.shape[1]]


@kernel
def cell_continuum(
    flux: np.ndarray, ivar: np.ndarray, cells: np.ndarray, weights: np.ndarray
) -> None:
    """Fill ``cells`` with their continuum, or 0, and ``weights`` with their summed ivar."""
    for cell in range(len(cells)):
        start = cell * CELL_PIX
        total, weight = np.float32(0), np.float32(0)
        if start <= len(flux) - CELL_PIX:  # A loop of fixed length is unrolled.
            for j in range(CELL_PIX):
                total += flux[np.uint64(start + j)] * ivar[np.uint64(start + j)]
                weight += ivar[np.uint64(start + j)]
        else:
            for j in range(start, len(flux)):
                total, weight = total + flux[j] * ivar[j], weight + ivar[j]
        cells[cell], weights[cell] = (total / weight if weight > 0 else 0), weight
    running_median(cells, weights, cells)


@kernel
def running_median(values: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Fill ``out`` with the median of those of MEDIAN_CELLS ``values`` that have weight, or 0."""
    half, size = MEDIAN_CELLS // 2, -(-len(out) // _VECTOR) * _VECTOR
    padded = np.empty(size + 2 * half, np.float32)
    # Empty cells count as high and low in turn, which leaves the median to the others.
    filler = _HUGE
    for i in range(len(padded)):
        if 0 <= i - half < len(out) and weights[i - half] > 0:
            padded[i] = values[i - half]
        else:
            padded[i] = filler
            filler = -filler
    # An odd-even sort of every window at once has no branches, and so vectorises.
    windows = np.empty((MEDIAN_CELLS, size), np.float32)
    for k in range(MEDIAN_CELLS):
        window, shifted = windows[k], padded[k:]
        for i in range(size):
            window[i] = shifted[i]
    for sweep in range(MEDIAN_CELLS):
        for k in range(sweep % 2, MEDIAN_CELLS - 1, 2):
            low, high = windows[k], windows[k + 1]
            for i in range(size):
                a, b = low[i], high[i]
                low[i], high[i] = (a if a < b else b), (b if a < b else a)
    for i in range(len(out)):
        out[i] = windows[half, i] if abs(windows[half, i]) < _HUGE else 0
