"""Finding where one spectrum would make a line in a composite: a cosmic ray, a second galaxy.

Sigma clipping would also cut into real lines, whose strength varies from source to source. So a
spectrum is left out only where it has a clear line and all the others together have none.
"""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from ..jit import kernel

_WIDTHS = (3, 9, 27)  # In bins: from a cosmic ray to an active nucleus's line.
_BLOCK = 128  # The bins that share one continuum level and one noise level.
_OWN_SNR = 4.5  # A clear line, among the thousands of places in one spectrum.
_VISIBLE_SNR = 1.0  # Against the others' noise: a weaker line makes no feature in the composite.
_SHARED_SNR = 3.0  # The others have the line too.
_CORRELATION = 1.4  # Neighboring bins share pixels, which raises the variance of their sum.
_SIGMA_PER_MAD = 1.4826
_ROUNDING = 1e-3  # The least noise, as a share of the continuum.


def lone_lines(flux: np.ndarray, weight: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each row that alone has a line, and the bins that hold it. ``flux`` is times ``weight``."""
    levels, variances = _block_statistics(flux, weight)

    def rows() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for row, (level, variance) in enumerate(zip(levels, variances)):
            yield flux[row] - weight[row] * spread(level), (weight[row] > 0) * spread(variance)

    def spread(by_block: np.ndarray) -> np.ndarray:
        return np.repeat(by_block, _BLOCK)[: flux.shape[1]]

    totals = np.zeros((2, flux.shape[1]))
    for own in rows():
        totals += own
    found = ((row, _lone_bins(*own, *totals)) for row, own in enumerate(rows()))
    return [(row, bins) for row, bins in found if len(bins)]


def _lone_bins(
    line: np.ndarray, variance: np.ndarray, all_lines: np.ndarray, all_variance: np.ndarray
) -> np.ndarray:
    """Where one row's continuum-free flux has a peak or a dip that the other rows lack."""
    others_noise = np.sqrt(_CORRELATION * np.maximum(all_variance - variance, 0))
    least = np.maximum(_OWN_SNR * np.sqrt(_CORRELATION * variance), _VISIBLE_SNR * others_noise)
    own = _summed(line)
    lone = np.zeros(len(line), bool)
    if not (np.abs(own) > least).any():
        return np.flatnonzero(lone)
    others = _summed(all_lines - line)
    for sign in (1, -1):
        shared = (sign * others > _SHARED_SNR * others_noise + np.abs(own) * _ROUNDING).any(axis=0)
        for width, clear in zip(_WIDTHS, (sign * own > least) & (variance > 0) & ~shared):
            lone |= maximum_filter1d(clear, width + 2) & ~shared  # With the line's wings.
    return np.flatnonzero(lone)


def _summed(values: np.ndarray) -> np.ndarray:
    """Running sums of each width, scaled so that white noise keeps its size."""
    return np.array([uniform_filter1d(values, n, mode="constant") * n**0.5 for n in _WIDTHS])


@kernel
def _block_statistics(flux: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's continuum and the variance of its weighted flux, by medians, block by block."""
    shape = (len(flux), (flux.shape[1] + _BLOCK - 1) // _BLOCK)
    levels, variances = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    for row in range(shape[0]):
        for block in range(shape[1]):
            span = slice(block * _BLOCK, (block + 1) * _BLOCK)
            good = weight[row, span] > 0
            f, w = flux[row, span][good], weight[row, span][good]
            if len(f):
                level = levels[row, block] = np.median(f / w)
                sigma = _SIGMA_PER_MAD * np.median(np.abs(f - w * level))
                variances[row, block] = max(sigma, _ROUNDING * abs(level) * w.max()) ** 2
    return levels, variances
