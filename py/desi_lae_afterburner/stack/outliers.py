"""Finding where one spectrum would make a line in a composite: a cosmic ray, a second galaxy.

Sigma clipping would also cut into real lines, whose strength varies from source to source. So a
spectrum is clipped only where it has a clear line and the others together have none. Its continuum
takes the line's place, since a bright spectrum that was left out would make a dip.
"""

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, uniform_filter1d

from ..jit import kernel

#: Widths in bins, from a cosmic ray to an active nucleus's line. With each, the variance of such a
#: sum over white noise's: neighboring bins share pixels, and the continuum is itself uncertain.
_WIDTHS = {3: 1.6, 9: 2.1, 27: 2.6}
_BLOCK = 128  # The bins that share one continuum level and one noise level.
_NEIGHBORS = 5  # A strong, broad line can spoil two blocks, so each takes the median of so many.
_OWN_SNR = 4.0  # A clear line, among the thousands of places in one spectrum.
_VISIBLE_SNR = 1.0  # Against the others' noise: a weaker line makes no feature in the composite.
# The others share a line if their S/N reaches the first number and the line's own, or the second.
_SHARED_SNR, _SURELY_SHARED_SNR = 3.0, 5.0
# Among more spectra than this, two stray lines may well coincide, so it takes three to share one.
_FEW = 10
_SIGMA_PER_MAD = 1.4826
_ROUNDING = 1e-3  # The least noise, as a share of the continuum.


def clip_lone_lines(flux: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Replace such lines in ``flux``, which is times ``weight``, and count them in each bin."""
    by_block = _block_statistics(flux, weight)
    levels, variances = (median_filter(values, (1, _NEIGHBORS)) for values in by_block)
    blocks = np.arange(flux.shape[1]) // _BLOCK
    all_variance = np.zeros(flux.shape[1], np.float32)
    for row, variance in enumerate(variances):
        all_variance += (weight[row] > 0) * variance[blocks]

    def lines(row: int) -> np.ndarray:
        return _summed(flux[row] - weight[row] * levels[row, blocks])

    def others_noise(row: int) -> np.ndarray:
        return np.sqrt(np.maximum(all_variance - (weight[row] > 0) * variances[row, blocks], 0))

    def clear(row: int, own: np.ndarray) -> np.ndarray:
        least = _OWN_SNR * np.sqrt(variances[row])[blocks]
        return (np.abs(own) > np.maximum(least, _VISIBLE_SNR * others_noise(row))) & (least > 0)

    tally, suspects = _Tally(flux.shape[1]), []
    for row in range(len(flux)):
        tally.add(own := lines(row))
        if clear(row, own).any():
            suspects.append(row)
    clipped, many = np.zeros(flux.shape[1], int), np.count_nonzero(weight, axis=0) > _FEW
    for row in suspects:
        own, noise = lines(row), others_noise(row)
        needed = np.clip(np.abs(own), _SHARED_SNR * noise, _SURELY_SHARED_SNR * noise)
        others = tally.total - own - many * tally.strongest_but(own)
        shared = (np.abs(others) > needed + _ROUNDING * np.abs(own)).any(axis=0)
        bins = _with_wings(clear(row, own) & ~shared, ~shared & (weight[row] > 0))
        flux[row, bins] = weight[row, bins] * levels[row, blocks[bins]]
        clipped[bins] += 1
    return clipped


class _Tally:
    """For each width and bin, the sum of all rows' lines, and the two strongest of them."""

    def __init__(self, size: int) -> None:
        self.total, self._first, self._second = np.zeros((3, len(_WIDTHS), size), np.float32)

    def add(self, lines: np.ndarray) -> None:
        self.total += lines
        np.copyto(self._second, lines, where=np.abs(lines) > np.abs(self._second))
        swap = np.abs(self._second) > np.abs(self._first)
        self._first[swap], self._second[swap] = self._second[swap], self._first[swap]

    def strongest_but(self, lines: np.ndarray) -> np.ndarray:
        return np.where(lines == self._first, self._second, self._first)


def _summed(values: np.ndarray) -> np.ndarray:
    """Running sums of each width, scaled so that noise keeps its size."""
    return np.array(
        [
            uniform_filter1d(values, width, mode="constant") * (width / inflation) ** 0.5
            for width, inflation in _WIDTHS.items()
        ]
    )


def _with_wings(peaks: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """The allowed bins that lie within the sums marked in ``peaks``, or next to them."""
    wide = [maximum_filter1d(marks, width + 2) for width, marks in zip(_WIDTHS, peaks)]
    return np.flatnonzero(np.any(wide, axis=0) & allowed)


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
