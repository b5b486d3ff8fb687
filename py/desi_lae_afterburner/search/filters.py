"""The gate's matched filter: one Gaussian, on the spectrum binned by 1, 2, 4 ... 32 pixels.

That spans lines from unresolved to a quasar's at twice the cost of the finest scale.
"""

import numpy as np

from ..jit import kernel
from ..model.spec import BROAD_LEVEL, CELL_PIX, FILTER_SIGMA, NLEVELS

#: How many bins the filter reaches to either side. Each level's arrays have as many zeros there.
REACH = 4
_TAPS = np.exp(-0.5 * (np.arange(-REACH, REACH + 1) / FILTER_SIGMA) ** 2).astype(np.float32)
_TINY = np.float32(1e-30)


def width_pix(level: np.ndarray) -> np.ndarray:
    """The filter's sigma at ``level``, in pixels."""
    return FILTER_SIGMA * 2.0**level


@kernel
def bin_residuals(
    flux: np.ndarray,
    ivar: np.ndarray,
    continua: np.ndarray,
    flank_cells: int,
    signal: np.ndarray,
    weight: np.ndarray,
) -> None:
    """Fill each level's weighted residual and weight.

    ``continua`` has the cells' continuum, and gets a second row: that of the broad levels.
    """
    cells, first = continua[0], signal[0, REACH:]
    for cell in range(len(cells)):
        start = cell * CELL_PIX
        f, w, s = flux[start : start + CELL_PIX], ivar[start : start + CELL_PIX], first[start:]
        level = cells[cell]
        for j in range(len(f)):
            s[j] = (f[j] - level) * w[j]
    first = weight[0, REACH:]
    for i in range(len(ivar)):
        first[i] = ivar[i]
    for level in range(1, NLEVELS):
        size = len(cells) * CELL_PIX >> level
        _halve(signal[level - 1, REACH:], signal[level, REACH:], size)
        _halve(weight[level - 1, REACH:], weight[level, REACH:], size)
        if level == BROAD_LEVEL:
            _use_flanks(
                cells, continua[1], flank_cells, signal[level, REACH:], weight[level, REACH:]
            )


@kernel
def _halve(fine: np.ndarray, coarse: np.ndarray, size: int) -> None:
    for i in range(size):
        coarse[i] = fine[2 * i] + fine[2 * i + 1]


@kernel
def _use_flanks(
    cells: np.ndarray, flanks: np.ndarray, apart: int, signal: np.ndarray, weight: np.ndarray
) -> None:
    """Fill ``flanks`` with the continuum ``apart`` cells away, and refer ``signal`` to it."""
    per_cell = CELL_PIX >> BROAD_LEVEL
    for cell in range(len(cells)):
        total, count = 0.0, 0
        for side in (cell - apart, cell + apart):
            if 0 <= side < len(cells) and cells[side] != 0:
                total, count = total + cells[side], count + 1
        flanks[cell] = total / count if count else cells[cell]
        for i in range(cell * per_cell, (cell + 1) * per_cell):
            signal[i] += (cells[cell] - flanks[cell]) * weight[i]


@kernel
def filter_level(
    signal: np.ndarray, weight: np.ndarray, snr: np.ndarray, size: int, min_snr: np.float32
) -> int:
    """Fill ``snr``, and count the bins above ``min_snr``."""
    above = np.int32(0)
    for i in range(size):
        top, bottom = np.float32(0), _TINY
        for k in range(2 * REACH + 1):
            top += _TAPS[k] * signal[i + k]
            bottom += _TAPS[k] * _TAPS[k] * weight[i + k]
        snr[i] = top / np.sqrt(bottom)
        above = np.int32(above + np.int32(snr[i] > min_snr))
    return int(above)


@kernel
def height_at(snr: np.ndarray, weight: np.ndarray, i: int) -> float:
    """The flux density at the top of the filter that fits bin ``i``."""
    bottom = 0.0
    for k in range(2 * REACH + 1):
        bottom += _TAPS[k] ** 2 * weight[i + k]
    return snr[i] / np.sqrt(bottom)


@kernel
def scatter(snr: np.ndarray) -> float:
    """The rms of the filtered spectrum, clipped at 3 sigma so that a line adds little."""
    unit = np.float32(1 << 16)  # Integers add up alike in any order, so their sum vectorises.
    total, count = 0, np.int32(0)
    for i in range(len(snr)):
        square = snr[i] * snr[i]
        total += int(np.int32(unit * (square if square < 9 else np.float32(9))))
        count = np.int32(count + np.int32(square > 0))
    return np.sqrt(total / unit / count) if count else 0.0
