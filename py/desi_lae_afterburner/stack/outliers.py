"""Finding where one spectrum would make a line in a composite: a cosmic ray, a second galaxy.

Sigma clipping would also cut into real lines, whose strength varies from source to source. So a
spectrum is clipped only where it has a clear line and the others together have none. There it gets
the others' lines on its own continuum, since a bright spectrum that was left out would make a dip.
"""

from collections.abc import Iterator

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
# The others share a line if their S/N reaches the first number and half the line's, or the second.
_SHARED_SNR, _SURELY_SHARED_SNR = 3.0, 5.0
# Among more spectra than this, two stray lines may well coincide, so it takes three to share one.
_FEW = 10
_SIGMA_PER_MAD = 1.4826
_ROUNDING = 1e-3  # The least noise, as a share of the continuum.


def clip_lone_lines(flux: np.ndarray, weight: np.ndarray, spared: np.ndarray) -> np.ndarray:
    """Replace such lines in ``flux``, which is times ``weight``, and count them in each bin."""
    rows = _Rows(flux, weight)
    clipped = np.zeros(flux.shape[1], int)
    kept_lines = sum(map(rows.residual, range(len(flux))), np.zeros(flux.shape[1]))
    kept_weight = weight.sum(axis=0, dtype=float)
    found = [(row, np.flatnonzero(lone & ~spared)) for row, lone in _lone_lines(rows)]
    for row, bins in found:
        clipped[bins] += 1
        kept_lines[bins] -= rows.residual(row)[bins]
        kept_weight[bins] -= weight[row, bins]
    others = np.divide(kept_lines, kept_weight, where=clipped < rows.covering, out=0 * kept_lines)
    for row, bins in found:
        flux[row, bins] += weight[row, bins] * others[bins] - rows.residual(row)[bins]
    return clipped


class _Rows:
    """Weighted spectra, with each one's continuum and noise."""

    def __init__(self, flux: np.ndarray, weight: np.ndarray) -> None:
        self.flux, self.weight, self.covering = flux, weight, np.count_nonzero(weight, axis=0)
        self._blocks = np.arange(flux.shape[1]) // _BLOCK
        self._levels, self._variances = (
            median_filter(values, (1, _NEIGHBORS)) for values in _block_statistics(flux, weight)
        )
        self._all_variance = sum(map(self._variance, range(len(flux))))

    def residual(self, row: int) -> np.ndarray:
        return self.flux[row] - self.weight[row] * self._levels[row, self._blocks]

    def others_noise(self, row: int) -> np.ndarray:
        return np.sqrt(np.maximum(self._all_variance - self._variance(row), 0))

    def clear(self, row: int, lines: np.ndarray) -> np.ndarray:
        """Which of a row's ``lines`` are significant in it, and would show in the composite."""
        least = _OWN_SNR * np.sqrt(self._variance(row))
        visible = _VISIBLE_SNR * self.others_noise(row)
        return (np.abs(lines) > np.maximum(least, visible)) & (least > 0)

    def _variance(self, row: int) -> np.ndarray:
        return (self.weight[row] > 0) * self._variances[row, self._blocks]


def _lone_lines(rows: _Rows) -> Iterator[tuple[int, np.ndarray]]:
    """The rows that may have lines of their own, and which bins hold those."""
    tally, suspects = _Tally(len(rows.covering)), []
    for row in range(len(rows.flux)):
        tally.add(own := _summed(rows.residual(row)))
        if rows.clear(row, own).any():
            suspects.append(row)
    for row in suspects:
        own, noise = _summed(rows.residual(row)), rows.others_noise(row)
        needed = np.clip(np.abs(own) / 2, _SHARED_SNR * noise, _SURELY_SHARED_SNR * noise)
        others = tally.total - own - (rows.covering > _FEW) * tally.strongest_but(own)
        shared = _with_wings(np.abs(others) > needed + _ROUNDING * np.abs(own))
        yield row, _with_wings(rows.clear(row, own) & ~shared) & ~shared & (rows.weight[row] > 0)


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


def _with_wings(peaks: np.ndarray) -> np.ndarray:
    """Which bins lie within the sums marked in ``peaks``, or next to them."""
    wide = [maximum_filter1d(marks, width + 2) for width, marks in zip(_WIDTHS, peaks)]
    return np.any(wide, axis=0)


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
