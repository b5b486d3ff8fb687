"""The gate: a matched filter that shows the networks where a spectrum has any excess.

One Gaussian filter runs over the continuum-subtracted B arm binned by 1, 2, 4 ... 32 pixels,
which spans lines from unresolved to a quasar's at twice the cost of the finest scale.
"""

import numpy as np

from ..grid import NBLUE, SEARCHED_PIX, STEP
from ..jit import kernel

NLEVELS = 6
#: The filter's sigma, in bins of its level.
FILTER_SIGMA = 1.4
MAX_PEAKS = 4

#: What the gate reports of each peak.
PEAK = np.dtype(
    [
        ("row", "i8"),
        ("pixel", "i8"),
        ("level", "i8"),
        ("snr", "f4"),
        ("continuum", "f4"),
        ("level_snr", "f4", NLEVELS),  # The S/N there at each scale.
        ("scatter", "f4", 3),  # The row's own scatter at the three finest scales; 1 if white.
    ],
    align=True,
)

_REACH = 4
_TAPS = np.exp(-0.5 * (np.arange(-_REACH, _REACH + 1) / FILTER_SIGMA) ** 2).astype(np.float32)
_CELL = 32  # The continuum is a running median of the means of cells this many pixels wide.
_MEDIAN_CELLS = 11
_NCELLS = -(-NBLUE // _CELL)
_PADDED = _NCELLS * _CELL
_LAST_PIXEL = SEARCHED_PIX + 8
# Bright continua are full of significant wiggles. A peak must be this large beside its continuum.
_MIN_OBSERVED_EW = 4.0
_MIN_CONTRAST, _MIN_BROAD_CONTRAST = 0.25, 0.4
_MIN_SEPARATION_PIX = 16
# A quasar's line would lift the running median, so the two broadest levels take their continuum
# from this many cells to either side. They have few independent bins, and so a lower threshold.
_BROAD_LEVEL, _FLANK_CELLS, _BROAD_DISCOUNT = 4, 8, 1.0
_TINY = np.float32(1e-30)
_HUGE = np.float32(1e30)


def find_peaks(flux: np.ndarray, ivar: np.ndarray, min_snr: float) -> tuple[np.ndarray, np.ndarray]:
    """Up to MAX_PEAKS peaks for each row, and whether each row has data in the searched range."""
    peaks = np.zeros(len(flux) * MAX_PEAKS, PEAK)
    has_data = np.zeros(len(flux), bool)
    return peaks[: _find_peaks(flux, ivar, min_snr, peaks, has_data)], has_data


def continuum_of(flux: np.ndarray, ivar: np.ndarray) -> np.ndarray:
    """The gate's continuum at every pixel of rows of any length."""
    cells = np.zeros((len(flux), -(-flux.shape[1] // _CELL)), np.float32)
    for row in range(len(flux)):
        _running_continuum(flux[row], ivar[row], cells[row])
    return np.repeat(cells, _CELL, axis=1)[:, : flux.shape[1]]


def width_pix(level: np.ndarray) -> np.ndarray:
    """The filter's sigma at ``level``, in pixels."""
    return FILTER_SIGMA * 2.0**level


@kernel
def _find_peaks(
    flux: np.ndarray, ivar: np.ndarray, min_snr: float, peaks: np.ndarray, has_data: np.ndarray
) -> int:
    # Each level's weighted residual and weight, with _REACH zeros on either side.
    signal = np.zeros((NLEVELS, _PADDED + 2 * _REACH), np.float32)
    weight = np.zeros_like(signal)
    snr = np.zeros((NLEVELS, _PADDED), np.float32)
    cells = np.zeros(_NCELLS, np.float32)
    flanks = np.zeros(_NCELLS, np.float32)
    found = np.zeros((NLEVELS * _PADDED, 3))
    count = 0
    for row in range(len(flux)):
        has_data[row] = _running_continuum(flux[row], ivar[row], cells)
        _subtract(flux[row], ivar[row], cells, signal[0, _REACH:], weight[0, _REACH:])
        nfound = 0
        for level in range(NLEVELS):
            size = _PADDED >> level
            if level:
                _halve(signal[level - 1, _REACH:], signal[level, _REACH:], size)
                _halve(weight[level - 1, _REACH:], weight[level, _REACH:], size)
            if level == _BROAD_LEVEL:
                _use_flanks(cells, flanks, signal[level, _REACH:], weight[level, _REACH:])
            broad = level >= _BROAD_LEVEL
            least, continuum = min_snr - broad * _BROAD_DISCOUNT, flanks if broad else cells
            if _filter(signal[level], weight[level], snr[level], size, np.float32(least)):
                nfound = _collect(snr[level], weight[level], continuum, level, least, found, nfound)
        if nfound:
            count = _keep_best(found[:nfound], snr, cells, flanks, row, peaks, count)
    return count


@kernel
def _use_flanks(
    cells: np.ndarray, flanks: np.ndarray, signal: np.ndarray, weight: np.ndarray
) -> None:
    """Fill ``flanks`` with the broad levels' continuum, and refer ``signal`` to it."""
    per_cell = _CELL >> _BROAD_LEVEL
    for cell in range(_NCELLS):
        total, count = 0.0, 0
        for side in (cell - _FLANK_CELLS, cell + _FLANK_CELLS):
            if 0 <= side < _NCELLS and cells[side] != 0:
                total, count = total + cells[side], count + 1
        flanks[cell] = total / count if count else cells[cell]
        for i in range(cell * per_cell, (cell + 1) * per_cell):
            signal[i] += (cells[cell] - flanks[cell]) * weight[i]


@kernel
def _running_continuum(flux: np.ndarray, ivar: np.ndarray, cells: np.ndarray) -> bool:
    """Fill ``cells`` with their continuum, or 0; say if the searched range has any data."""
    half, size = _MEDIAN_CELLS // 2, -(-len(cells) // 32) * 32  # Whole vectors are quicker.
    means = np.empty(size + 2 * half, np.float32)
    has_data = False
    # Empty cells count as high and low in turn, which leaves the median to the others.
    filler = _HUGE
    for i in range(len(means)):
        start = (i - half) * _CELL
        total, weight = np.float32(0), np.float32(0)
        if 0 <= start <= len(flux) - _CELL:  # A loop of fixed length is unrolled.
            for j in range(_CELL):
                total += flux[np.uint64(start + j)] * ivar[np.uint64(start + j)]
                weight += ivar[np.uint64(start + j)]
        elif start >= 0:
            for j in range(start, len(flux)):
                total, weight = total + flux[j] * ivar[j], weight + ivar[j]
        if weight > 0:
            means[i] = total / weight
            has_data |= start < _LAST_PIXEL
        else:
            means[i] = filler
            filler = -filler
    # An odd-even sort of every window at once has no branches, and so vectorises.
    windows = np.empty((_MEDIAN_CELLS, size), np.float32)
    for k in range(_MEDIAN_CELLS):
        window, shifted = windows[k], means[k:]
        for i in range(size):
            window[i] = shifted[i]
    for sweep in range(_MEDIAN_CELLS):
        for k in range(sweep % 2, _MEDIAN_CELLS - 1, 2):
            low, high = windows[k], windows[k + 1]
            for i in range(size):
                a, b = low[i], high[i]
                low[i], high[i] = (a if a < b else b), (b if a < b else a)
    for i in range(len(cells)):
        cells[i] = windows[half, i] if abs(windows[half, i]) < _HUGE else 0
    return has_data


@kernel
def _subtract(
    flux: np.ndarray, ivar: np.ndarray, cells: np.ndarray, signal: np.ndarray, weight: np.ndarray
) -> None:
    for cell in range(_NCELLS):
        start = cell * _CELL
        f, w, s = flux[start : start + _CELL], ivar[start : start + _CELL], signal[start:]
        level = cells[cell]
        for j in range(len(f)):
            s[j] = (f[j] - level) * w[j]
    for i in range(len(ivar)):
        weight[i] = ivar[i]


@kernel
def _halve(fine: np.ndarray, coarse: np.ndarray, size: int) -> None:
    for i in range(size):
        coarse[i] = fine[2 * i] + fine[2 * i + 1]


@kernel
def _filter(
    signal: np.ndarray, weight: np.ndarray, snr: np.ndarray, size: int, min_snr: np.float32
) -> int:
    """Fill ``snr``, and count the bins above ``min_snr``."""
    above = np.int32(0)
    for i in range(size):
        top, bottom = np.float32(0), _TINY
        for k in range(2 * _REACH + 1):
            top += _TAPS[k] * signal[i + k]
            bottom += _TAPS[k] * _TAPS[k] * weight[i + k]
        snr[i] = top / np.sqrt(bottom)
        above = np.int32(above + np.int32(snr[i] > min_snr))
    return int(above)


@kernel
def _collect(
    snr: np.ndarray,
    weight: np.ndarray,
    cells: np.ndarray,
    level: int,
    min_snr: float,
    found: np.ndarray,
    count: int,
) -> int:
    """Append this level's maxima to ``found`` as (S/N, pixel, level)."""
    scale = 1 << level
    area = np.sqrt(2 * np.pi) * FILTER_SIGMA * scale * STEP
    contrast = (
        _MIN_BROAD_CONTRAST
        if level >= _BROAD_LEVEL
        else max(_MIN_CONTRAST, _MIN_OBSERVED_EW / area)
    )
    for i in range(_LAST_PIXEL // scale + 1):
        if snr[i] <= min_snr or snr[i] < snr[i + 1] or (i > 0 and snr[i] <= snr[i - 1]):
            continue
        bottom = 0.0
        for k in range(2 * _REACH + 1):
            bottom += _TAPS[k] ** 2 * weight[i + k]
        pixel = i * scale + scale // 2
        if snr[i] / np.sqrt(bottom) > contrast * cells[pixel // _CELL]:
            found[count, 0], found[count, 1], found[count, 2] = snr[i], pixel, level
            count += 1
    return count


@kernel
def _keep_best(
    found: np.ndarray,
    snr: np.ndarray,
    cells: np.ndarray,
    flanks: np.ndarray,
    row: int,
    peaks: np.ndarray,
    count: int,
) -> int:
    """Append the strongest of ``found`` to ``peaks``, one for each feature of the spectrum."""
    scatter = [_scatter(snr[level, : _PADDED >> level]) for level in range(3)]
    for _ in range(MAX_PEAKS):
        best = np.argmax(found[:, 0])
        if found[best, 0] <= 0:
            break
        pixel, level = int(found[best, 1]), int(found[best, 2])
        peak = peaks[count]
        peak["row"], peak["pixel"], peak["level"] = row, pixel, level
        broad = level >= _BROAD_LEVEL
        peak["snr"], peak["continuum"] = (
            found[best, 0],
            (flanks if broad else cells)[pixel // _CELL],
        )
        for other in range(NLEVELS):
            centre, reach = pixel >> other, max(1, (1 << level) >> other)
            peak["level_snr"][other] = snr[other, max(centre - reach, 0) : centre + reach + 1].max()
        for other in range(3):
            peak["scatter"][other] = scatter[other]
        count += 1
        for i in range(len(found)):
            other = int(found[i, 2])
            apart = max(_MIN_SEPARATION_PIX, 2 * FILTER_SIGMA * (1 << max(level, other)))
            # A narrow line on a broad bump is a feature of its own.
            if abs(found[i, 1] - pixel) <= apart and not (broad and other < _BROAD_LEVEL - 1):
                found[i, 0] = 0
    return count


@kernel
def _scatter(snr: np.ndarray) -> float:
    """The rms of the filtered spectrum, clipped at 3 sigma so that a line adds little."""
    unit = np.float32(1 << 16)  # Integers add up alike in any order, so their sum vectorises.
    total, count = np.int32(0), np.int32(0)
    for i in range(len(snr)):
        square = snr[i] * snr[i]
        total = np.int32(total + np.int32(unit * (square if square < 9 else np.float32(9))))
        count = np.int32(count + np.int32(square > 0))
    return np.sqrt(total / unit / count) if count else 0.0
