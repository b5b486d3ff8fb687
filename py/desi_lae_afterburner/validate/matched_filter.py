"""The baseline that a model must beat: one Gaussian filter, and a cut on its S/N."""

import math

import numpy as np
from scipy.ndimage import correlate1d

from ..grid import WAVE, wave_of
from ..scope import DEFAULT_SCOPE, Scope
from ..search.continuum import continuum_of
from ..spectra import Block

_SIGMA_PIX, _REACH_PIX = 3.0, 10  # A FWHM of 370 km/s at 4550 Å.
_DEFAULT_CUT = 5.5  # Noise reaches it once in 30,000 spectra, over the default range.
_MARGIN_PIX = 256  # Beyond the range: enough for the running continuum.


def filter_cut(scope: Scope) -> float:
    """The S/N that noise reaches as seldom in any range: its tail falls as exp(-S/N² / 2)."""
    wider = max(np.ptp(scope.waves), _REACH_PIX) / np.ptp(DEFAULT_SCOPE.waves)
    return math.sqrt(_DEFAULT_CUT**2 + 2 * math.log(wider))


def filtered_snr(residual: np.ndarray, ivar: np.ndarray) -> np.ndarray:
    """The filter's S/N at each pixel of spectra that have no continuum."""
    taps = np.exp(-0.5 * (np.arange(-_REACH_PIX, _REACH_PIX + 1) / _SIGMA_PIX) ** 2)
    signal = correlate1d(residual * ivar, taps, mode="constant")
    return signal / np.sqrt(correlate1d(ivar, taps**2, mode="constant") + 1e-30)


def highest_peaks(block: Block, scope: Scope) -> tuple[np.ndarray, np.ndarray]:
    """The S/N and wavelength of each row's highest peak within the range."""
    start, end = np.searchsorted(WAVE, scope.waves)
    first, last = max(start - _MARGIN_PIX, 0), end + _MARGIN_PIX
    flux, ivar = (np.ascontiguousarray(array[:, first:last]) for array in (block.flux, block.ivar))
    snr = filtered_snr(flux - continuum_of(flux, ivar), ivar)
    low = max(start - first, 1)  # The top is placed by a parabola through its two neighbors.
    top = low + snr[:, low : max(end - first, low + 1)].argmax(axis=1)
    left, middle, right = (snr[np.arange(len(snr)), top + step] for step in (-1, 0, 1))
    shift = 0.5 * (right - left) / np.maximum(2 * middle - left - right, 1e-9)
    return middle, wave_of(first + top + np.clip(shift, -1, 1))
