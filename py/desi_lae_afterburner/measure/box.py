"""A line's whole flux: the sum over a box, less the floor, with masked pixels filled by its fit."""

import math
from typing import NamedTuple

import numpy as np

from ..jit import kernel
from .fitting import CENTRE, CONTINUUM, FLUX, SIGMA, Fit, line_and_slopes, variance_of
from .floor import Floor, fit_floor
from .window import SINGLE, Window, kms_per_pixel, span, unit_peak

# A pixel with less than this share of the box's mean weight would swamp a plain sum.
_LEAST_WEIGHT = 0.02
# A fit cannot know what a mask hides, so it is checked against a typical galaxy's line. Its core,
# red tail and blue peak, each as (share of the flux, offset, sigma), in km/s from the top.
_TYPICAL = np.array([[0.6, 0.0, 100.0], [0.27, 250.0, 200.0], [0.13, -450.0, 180.0]])
_SPREAD = 1.5  # Tails and blue peaks vary: their rms is this much above their mean.


class Box(NamedTuple):
    """What the box holds, in pixel units. Without a floor, the ivar is 0."""

    flux: float
    ivar: float
    covered: float  #: The share of the line on good pixels: the fit's or, if less, a typical one's.
    floor: Floor
    line: np.ndarray  #: The fit's peaks in the window.


@kernel
def box_flux(
    flux: np.ndarray, ivar: np.ndarray, window: Window, fit: Fit, top: float, reach: float
) -> Box:
    """Sum the row's ``flux`` within ``reach`` of ``top``, all of which ``window`` spans."""
    first, last = span(top, reach)
    first, last = first - window.first, last - window.first
    good = window.ivar > _LEAST_WEIGHT * window.ivar[first:last].mean()
    rows = line_and_slopes(window, fit.values, SINGLE)
    floor = fit_floor(flux, ivar, window, rows[-1], good, top, reach)
    total, variance, whole = -floor.total, floor.variance, True
    for i in range(first, last):
        if good[i]:
            total, variance = total + flux[window.first + i], variance + 1 / window.ivar[i]
        whole &= good[i]
    if whole:
        return Box(total, 1 / variance, 1.0, floor, rows[-1])

    lost, lost_error, lost_share = _fill(fit, rows, good, first, last)
    typical = _typical_loss(window, fit.values, good, first, last)
    # The more is hidden, the less the fit's shape is to be trusted.
    doubt = (_SPREAD * max(typical - lost_share, 0) + lost_share**2) * max(total + lost, 0)
    variance = (math.sqrt(variance) + lost_error) ** 2 + doubt**2
    return Box(total + lost, 1 / variance, 1 - max(lost_share, typical), floor, rows[-1])


@kernel
def _fill(
    fit: Fit, rows: np.ndarray, good: np.ndarray, first: int, last: int
) -> tuple[float, float, float]:
    """The fit's flux on the box's bad pixels, its error, and its share of the fit's whole flux."""
    count, lost = len(fit.values), np.zeros(len(rows))
    for i in range(first, last):
        if not good[i]:
            for p in range(len(rows)):
                lost[p] += rows[p, i]
    lost[CONTINUUM], whole = 0, rows[count].sum()
    share = lost[count] / whole if whole != 0 else lost[FLUX]
    return lost[count], math.sqrt(variance_of(fit, lost)), share


@kernel
def _typical_loss(
    window: Window, values: np.ndarray, good: np.ndarray, first: int, last: int
) -> float:
    """The share of a typical line, no narrower than the fit, that falls on the box's bad pixels."""
    shape, kms, lost = np.empty((1, len(good))), kms_per_pixel(values[CENTRE]), 0.0
    for part in range(len(_TYPICAL)):
        share, offset, sigma = _TYPICAL[part, 0], _TYPICAL[part, 1], _TYPICAL[part, 2]
        width = max(sigma / kms, values[SIGMA])
        unit_peak(window, values[CENTRE] + offset / kms, width, 0.0, SINGLE, shape)
        for i in range(first, last):
            lost += 0.0 if good[i] else share * shape[0, i]
    return lost
