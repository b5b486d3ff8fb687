"""Lyman alpha's profile: a skewed peak, and a second one where the data demand it."""

import math

import numpy as np

from ..grid import NOMINAL_LSF_SIGMA_PIX
from ..jit import kernel
from .fitting import (
    CENTRE,
    CENTRE2,
    CONTINUUM,
    FLUX,
    FLUX2,
    MIN_SIGMA,
    SIGMA,
    SIGMA2,
    SKEW,
    Fit,
    least_squares,
    line_and_slopes,
    succeeded,
)
from .window import SINGLE, Window, kms_per_pixel

#: At 1, one side of the peak would have no width at all.
MAX_SKEW = 0.9
#: Observed separations run from 200 to about 1300 km/s.
MIN_APART_KMS, MAX_APART_KMS = 150.0, 1400.0
#: In chi-squared: a tenth of a standard deviation, and the last step leaves far less.
TOLERANCE = 0.01

_ROUGH_TOLERANCE = 0.5  # Enough to judge a second peak by: most come to nothing.
_GOOD_CHI2 = 1.5  # For each degree of freedom. With a blue peak this good, no red one is sought.
_SEEK_SIGMA_KMS = 100.0  # Of the filter that looks for a second peak.
_WORTH_FITTING_SNR = 2.0
# A second peak must lower chi-squared by this much: noise does so beside one line in a hundred.
_DEMANDED_CHI2 = 12.0
_LEAST_SNR = 2.0  # Of either peak's flux, whose error takes in the other's freedom.
# Without a dip to this share of the lower peak's height, it is a shoulder or a tail.
_DIP, _DIP_SAMPLES = 0.9, 12


@kernel
def fit_profile(window: Window, gaussian: np.ndarray, least_flux: float) -> Fit:
    """Fit the line whose Gaussian has the given parameters. The higher peak comes first.

    A bump of less than ``least_flux`` is no second peak, however significant.
    """
    start = np.zeros(SKEW + 1)
    start[:SKEW] = gaussian
    single = fit_peaks(window, start, TOLERANCE)
    if not succeeded(single):
        return single
    line = line_and_slopes(window, single.values, SINGLE)[-1]
    above = window.flux - single.values[CONTINUUM]
    centre, sigma = single.values[CENTRE], single.values[SIGMA]
    top, height, _ = _strongest(window, above, centre - 2 * sigma, centre + 2 * sigma)
    kms, residual = kms_per_pixel(top), above - line
    near, far, best = MIN_APART_KMS / kms, MAX_APART_KMS / kms, single
    for low, high in ((top - far, top - near), (top + near, top + far)):
        place, excess, snr = _strongest(window, residual, low, high)
        if snr > _WORTH_FITTING_SNR and height > 0:
            excess += line[int(place) - window.first]
            start = _two_peaks(single.values, top, height, place, excess)
            double = fit_peaks(window, start, _ROUGH_TOLERANCE)
            if _is_demanded(double, single, least_flux) and double.chi2 < best.chi2:
                double = fit_peaks(window, double.values, TOLERANCE)
                best = double if _is_demanded(double, single, least_flux) else best
        if len(best.values) > FLUX2 and best.chi2 < _GOOD_CHI2 * best.freedom:
            break
    return _higher_first(best)


@kernel
def fit_peaks(window: Window, start: np.ndarray, tolerance: float) -> Fit:
    """Fit one skewed peak or two, as ``start`` has five parameters or eight."""
    low, size = window.first, len(window.flux)
    lower = np.array([0, low, MIN_SIGMA, -np.inf, -MAX_SKEW, 0, low, MIN_SIGMA])
    upper = np.array([np.inf, low + size, size / 4, np.inf, MAX_SKEW, np.inf, low + size, size / 4])
    return least_squares(window, start, lower, upper, SINGLE, tolerance)


@kernel
def observed_top(values: np.ndarray, peak: int) -> tuple[float, np.ndarray]:
    """The top of the peak that begins at parameter ``peak``, and its slope in each parameter.

    That is as a typical spectrograph shows it, like Z_LYA: blurring moves a top towards its tail.
    The shift is to first order in the skew. Unlike the unblurred top, this one is well measured.
    """
    sign, sigma = (1.0 if peak == FLUX else -1.0), values[peak + SIGMA]
    blurred = NOMINAL_LSF_SIGMA_PIX / math.hypot(sigma, NOMINAL_LSF_SIGMA_PIX)
    slopes, pull = np.zeros(len(values)), sign * math.sqrt(8 / math.pi)
    slopes[peak + CENTRE], slopes[SKEW] = 1, pull * sigma * blurred
    slopes[peak + SIGMA] = pull * values[SKEW] * blurred**3
    return values[peak + CENTRE] + slopes[SKEW] * values[SKEW], slopes


@kernel
def _strongest(
    window: Window, values: np.ndarray, low: float, high: float
) -> tuple[float, float, float]:
    """The pixel, height and S/N of the most significant narrow bump from ``low`` to ``high``."""
    sigma = math.hypot(_SEEK_SIGMA_KMS / kms_per_pixel(low), NOMINAL_LSF_SIGMA_PIX)
    reach, ivar = int(2.5 * sigma), window.ivar
    taps = np.empty(2 * reach + 1)
    for k in range(reach + 1):
        taps[reach - k] = taps[reach + k] = math.exp(-0.5 * (k / sigma) ** 2)
    first, last = math.ceil(low) - window.first, math.floor(high) - window.first
    place, height, best = low, 0.0, 0.0
    for i in range(max(first, reach), min(last + 1, len(values) - reach)):
        signal, weight = 0.0, 0.0
        for k in range(len(taps)):
            j = np.uint64(i + k - reach)
            signal += taps[k] * ivar[j] * values[j]
            weight += taps[k] * taps[k] * ivar[j]
        if signal > 0 and signal * signal > best * weight:
            place, height, best = float(i + window.first), signal / weight, signal * signal / weight
    return place, height, math.sqrt(best)


@kernel
def _two_peaks(
    single: np.ndarray, top: float, height: float, place: float, other_height: float
) -> np.ndarray:
    """Where to start a fit of two peaks: each narrow enough to stand apart."""
    sigma = max(min(single[SIGMA], abs(place - top) / 4), 2 * MIN_SIGMA)
    area = math.sqrt(2 * math.pi) * math.hypot(sigma, NOMINAL_LSF_SIGMA_PIX)
    floor = single[CONTINUUM]
    return np.array([area * height, top, sigma, floor, 0, area * other_height, place, sigma])


@kernel
def _is_demanded(double: Fit, single: Fit, least_flux: float) -> bool:
    """Whether the data need two peaks, judged by their own scatter if it exceeds the noise."""
    if not succeeded(double):
        return False
    values, covariance = double.values, double.covariance
    apart = abs(values[CENTRE2] - values[CENTRE]) * kms_per_pixel(values[CENTRE])
    return (
        single.chi2 - double.chi2 > _DEMANDED_CHI2 * max(double.chi2 / double.freedom, 1)
        and MIN_APART_KMS < apart < MAX_APART_KMS
        and values[FLUX] > _LEAST_SNR * math.sqrt(covariance[FLUX, FLUX])
        and values[FLUX2] > _LEAST_SNR * math.sqrt(covariance[FLUX2, FLUX2])
        and min(values[FLUX], values[FLUX2]) > least_flux
        and _has_dip(values)
    )


@kernel
def _has_dip(values: np.ndarray) -> bool:
    """Whether the intrinsic profile falls, and rises again, on its way from peak to peak."""
    heights = np.zeros(_DIP_SAMPLES + 1)
    for n in range(len(heights)):
        pixel = values[CENTRE] + (values[CENTRE2] - values[CENTRE]) * n / _DIP_SAMPLES
        for first, skew in ((FLUX, values[SKEW]), (FLUX2, -values[SKEW])):
            offset, sigma = pixel - values[first + CENTRE], values[first + SIGMA]
            width = sigma * (1 + skew if offset > 0 else 1 - skew)
            heights[n] += values[first] / sigma * math.exp(-0.5 * (offset / width) ** 2)
    return bool(heights.min() < _DIP * min(heights[0], heights[-1]))


@kernel
def _higher_first(fit: Fit) -> Fit:
    """The same model, led by the peak that is the higher as observed."""
    old, lsf = fit.values, NOMINAL_LSF_SIGMA_PIX
    if len(old) <= FLUX2:
        return fit
    if old[FLUX] / math.hypot(old[SIGMA], lsf) >= old[FLUX2] / math.hypot(old[SIGMA2], lsf):
        return fit
    order = (FLUX2, CENTRE2, SIGMA2, CONTINUUM, SKEW, FLUX, CENTRE, SIGMA)
    values, covariance = old.copy(), fit.covariance.copy()
    for p in range(len(old)):
        values[p] = -old[SKEW] if p == SKEW else old[order[p]]
        for q in range(len(old)):
            sign = -1 if (p == SKEW) != (q == SKEW) else 1
            covariance[p, q] = sign * fit.covariance[order[p], order[q]]
    return Fit(values, covariance, fit.chi2, fit.freedom)
