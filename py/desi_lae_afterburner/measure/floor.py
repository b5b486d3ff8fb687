"""The continuum under a line: a step, as the forest makes, and a trough where the data show one.

The sidebands give a level on either side. Each of a family of troughs is weighed by how well it
fits them, and what the line's profile leaves of the box. The floor is the weighted mean of them
all, and its error includes their spread. All is done in bins, an eighth of the box wide.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from ..jit import kernel
from .window import Window, kms_per_pixel, span

#: The box's least half-width: it holds a galaxy's red tail and its blue peak.
BOX_KMS = 1100.0

_SIDEBAND_KMS = 3500.0  # It ends short of NV.
_BOX_BINS, _SIDE_BINS = 4, 17  # From the line to the box's end, and to the sideband's.
_NBINS = 2 * _SIDE_BINS
_BLUE_BOX, _RED_BOX = _SIDE_BINS - _BOX_BINS, _SIDE_BINS + _BOX_BINS
_LOPSIDED = 0.2  # A sideband with less than this share of the other's weight takes its level.
_CONTINUUM_SNR = 5.0  # No trough can be seen in a fainter continuum.
# Low, so that noise on a flat continuum seldom lowers the floor.
_TROUGH_PRIOR = 0.1
# The profile only approximates a real line: a bin may be off by this share of its own model,
# and of the whole line's flux.
_CORE_DOUBT, _WING_DOUBT = 0.3, 0.02
_ROUGH_SIGMAS = 3.0  # A chi-squared this far above its mean shows features in the continuum.
_FEATURE_BINS = 2.0  # Such features are about this wide.


def _troughs() -> np.ndarray:
    """The transmission in each bin: no trough first; then broad outflows and damping wings."""
    velocity = (np.arange(_NBINS) - _SIDE_BINS + 0.5) * BOX_KMS / _BOX_BINS
    depths = [0 * velocity]
    for offset in (velocity, velocity + 600):  # Outflowing gas absorbs blueward of the line.
        sizes = product((500, 750, 1100, 1600, 2400), (0.4, 1, 2.5, 6))
        depths += [depth * np.exp(-0.5 * (offset / sigma) ** 2) for sigma, depth in sizes]
        depths += [(width / offset) ** 2 for width in (500, 900, 1500, 2500)]
    return np.exp(-np.array(depths))


_TROUGHS = _troughs()
_TROUGH_PENALTY = -2 * math.log(_TROUGH_PRIOR / (1 - _TROUGH_PRIOR) / (len(_TROUGHS) - 1))


class Floor(NamedTuple):
    """The floor around a line. Without any sideband, its variance is infinite."""

    levels: np.ndarray  #: In each bin.
    total: float  #: Its sum over the box's good pixels ...
    variance: float  #: ... and that sum's variance.
    feature: float  #: The typical flux of the continuum's own bumps; 0 if it is smooth.


class _Bins(NamedTuple):
    """Each bin's weighted mean: of the flux in a sideband, and of the residual in the box."""

    mean: np.ndarray
    weight: np.ndarray
    good: np.ndarray  #: How many of the box's good pixels it has.


@kernel
def fit_floor(
    flux: np.ndarray,
    ivar: np.ndarray,
    window: Window,
    line: np.ndarray,
    good: np.ndarray,
    top: float,
    reach: float,
) -> Floor:
    """The floor within ``reach`` of ``top``. ``line`` and ``good`` are for ``window``'s pixels."""
    bins = _bin(flux, ivar, window, line, good, top, reach)
    blue, red, blue_weight, red_weight = _levels(bins, 0)
    if not blue_weight + red_weight > 0:
        return Floor(np.zeros(_NBINS), 0.0, np.inf, 0.0)
    bright = blue * abs(blue) * blue_weight + red * abs(red) * red_weight > _CONTINUUM_SNR**2
    count = len(_TROUGHS) if bright else 1
    levels, totals, variances = np.empty((count, _NBINS)), np.empty(count), np.empty(count)
    side_chi2, box_chi2 = np.zeros(count), np.zeros(count)
    for n in range(count):
        totals[n], variances[n] = _try_trough(bins, n, levels)
        for b in range(_NBINS):
            if not _BLUE_BOX <= b < _RED_BOX:
                side_chi2[n] += bins.weight[b] * (bins.mean[b] - levels[n, b]) ** 2
    excess, roughness = _roughness(bins, side_chi2.min())
    for b in range(_BLUE_BOX, _RED_BOX):
        weight = bins.weight[b] / (1 + bins.weight[b] * roughness)
        for n in range(count):
            box_chi2[n] += weight * (bins.mean[b] - levels[n, b]) ** 2
        variances += _FEATURE_BINS * roughness * bins.good[b] ** 2
    mean, total, variance = _average(side_chi2 / excess + box_chi2, levels, totals, variances)
    return Floor(mean, total, variance, math.sqrt(roughness) * _FEATURE_BINS * reach / _BOX_BINS)


@kernel
def floor_at(floor: Floor, top: float, reach: float, pixel: float) -> float:
    """The floor at one pixel, interpolated between the bins."""
    place = min(max((pixel - top) * _BOX_BINS / reach + _SIDE_BINS - 0.5, 0), _NBINS - 1.001)
    below = int(place)
    return floor.levels[below] + (place - below) * (floor.levels[below + 1] - floor.levels[below])


@kernel
def _bin(
    flux: np.ndarray,
    ivar: np.ndarray,
    window: Window,
    line: np.ndarray,
    good: np.ndarray,
    top: float,
    reach: float,
) -> _Bins:
    bins = _Bins(np.zeros(_NBINS), np.zeros(_NBINS), np.zeros(_NBINS))
    model, per_pixel = np.zeros(_NBINS), _BOX_BINS / reach
    (first, last), side = span(top, reach), int(_SIDEBAND_KMS / kms_per_pixel(top))
    for i in range(max(first - side, 0), min(last + side, len(flux))):
        b, value = int((i - top) * per_pixel + _SIDE_BINS), np.float64(flux[i])
        if i < first:
            b = max(b, 0)
        elif i >= last:
            b = min(b, _NBINS - 1)
        else:
            b, inside = min(max(b, _BLUE_BOX), _RED_BOX - 1), i - window.first
            value -= line[inside]
            model[b] += line[inside] * ivar[i]
            bins.good[b] += good[inside]
        bins.mean[b] += value * ivar[i]
        bins.weight[b] += ivar[i]
    wings = _WING_DOUBT * line.sum() * per_pixel
    for b in range(_NBINS):
        weight = bins.weight[b]
        if weight > 0:
            bins.mean[b] /= weight
            if _BLUE_BOX <= b < _RED_BOX:
                bins.weight[b] = 1 / (1 / weight + (_CORE_DOUBT * model[b] / weight + wings) ** 2)
    return bins


@kernel
def _levels(bins: _Bins, n: int) -> tuple[float, float, float, float]:
    """The continuum on the blue and the red side of trough ``n``, and their ivars."""
    blue, red, blue_weight, red_weight = 0.0, 0.0, 0.0, 0.0
    for b in range(_BLUE_BOX):
        r = b + _RED_BOX
        blue += bins.weight[b] * _TROUGHS[n, b] * bins.mean[b]
        blue_weight += bins.weight[b] * _TROUGHS[n, b] ** 2
        red += bins.weight[r] * _TROUGHS[n, r] * bins.mean[r]
        red_weight += bins.weight[r] * _TROUGHS[n, r] ** 2
    if min(blue_weight, red_weight) > _LOPSIDED * max(blue_weight, red_weight):
        return blue / blue_weight, red / red_weight, blue_weight, red_weight
    level = (blue + red) / (blue_weight + red_weight)
    return level, level, 0.0, blue_weight + red_weight


@kernel
def _try_trough(bins: _Bins, n: int, levels: np.ndarray) -> tuple[float, float]:
    """Fill in ``levels[n]``; return the floor's sum over the box, and its variance."""
    blue, red, blue_weight, red_weight = _levels(bins, n)
    blue_pixels, red_pixels = 0.0, 0.0
    for b in range(_SIDE_BINS):
        r = b + _SIDE_BINS
        levels[n, b], levels[n, r] = blue * _TROUGHS[n, b], red * _TROUGHS[n, r]
        blue_pixels += bins.good[b] * _TROUGHS[n, b]
        red_pixels += bins.good[r] * _TROUGHS[n, r]
    total = blue * blue_pixels + red * red_pixels
    if blue_weight == 0:  # One level serves both sides.
        return total, (blue_pixels + red_pixels) ** 2 / red_weight
    return total, blue_pixels**2 / blue_weight + red_pixels**2 / red_weight


@kernel
def _roughness(bins: _Bins, chi2: float) -> tuple[float, float]:
    """The sidebands' variance over the noise's, and a bin's variance beyond it: 1, 0 if smooth."""
    count, weight = 0, 0.0
    for b in range(_NBINS):
        if bins.weight[b] > 0 and not _BLUE_BOX <= b < _RED_BOX:
            count, weight = count + 1, weight + bins.weight[b]
    freedom = max(count - 2, 1)
    if chi2 < freedom + _ROUGH_SIGMAS * math.sqrt(2 * freedom):
        return 1.0, 0.0
    return chi2 / freedom, (chi2 / freedom - 1) * count / weight


@kernel
def _average(
    chi2: np.ndarray, levels: np.ndarray, totals: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, float, float]:
    """The levels, their sum and its variance, over the troughs as the data weigh them."""
    chi2[0] -= _TROUGH_PENALTY
    chances = np.exp(-0.5 * (chi2 - chi2.min()))
    chances /= chances.sum()
    mean, total, variance = np.zeros(_NBINS), 0.0, 0.0
    for n in range(len(chances)):
        total += chances[n] * totals[n]
        for b in range(_NBINS):
            mean[b] += chances[n] * levels[n, b]
    for n in range(len(chances)):
        variance += chances[n] * (variances[n] + (totals[n] - total) ** 2)
    return mean, total, variance
