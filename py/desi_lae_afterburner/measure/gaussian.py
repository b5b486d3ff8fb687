"""A plain Gaussian, or doublet, fitted through the resolution matrix. Units are pixels."""

import numpy as np

from ..grid import NDIAG
from ..jit import kernel
from .fitting import (
    CENTRE,
    CONTINUUM,
    FLUX,
    MIN_SIGMA,
    SIGMA,
    Fit,
    fit_flux,
    least_squares,
    succeeded,
)
from .window import Window, cut_window, kms_per_pixel, span, unit_peak, weighted_sums

_FIT_REACH_KMS, _MAX_REACH_KMS, _REACH_SIGMAS = 2000.0, 12000.0, 4.5
#: From this sigma up, the spectrograph widens a line by under 0.3%: the fit may bin, and skip it.
_BINNED_SIGMA, _BINS_PER_SIGMA = 12.0, 3.0
_TOLERANCE = 4e-4  # In chi-squared: 0.02 standard deviations.
_MIN_COVERED = 0.25  # With less of a fixed shape on good pixels, its flux is left unmeasured.


@kernel
def fit_reach(centre: float, sigma: float) -> float:
    """How far to either side of a line its fit looks."""
    kms = kms_per_pixel(centre)
    return min(max(_FIT_REACH_KMS / kms, _REACH_SIGMAS * sigma), _MAX_REACH_KMS / kms)


@kernel
def _binning(sigma: float) -> int:
    return int(sigma / _BINS_PER_SIGMA) if sigma >= _BINNED_SIGMA else 1


@kernel
def fit_gaussian(
    flux: np.ndarray,
    ivar: np.ndarray,
    diagonals: np.ndarray,
    centre: float,
    sigma: float,
    reach: float,
    members: np.ndarray,
) -> Fit:
    """Fit within ``reach`` of ``centre``, starting from ``centre`` and ``sigma``."""
    fit = fit_in_bins(flux, ivar, diagonals, centre, sigma, reach, members)
    if _binning(sigma) == 1 or not succeeded(fit):
        return fit
    return _with_unbinned_chi2(fit, cut_window(flux, ivar, diagonals, centre, reach, 1), members)


@kernel
def fit_in_bins(
    flux: np.ndarray,
    ivar: np.ndarray,
    diagonals: np.ndarray,
    centre: float,
    sigma: float,
    reach: float,
    members: np.ndarray,
) -> Fit:
    """:func:`fit_gaussian`, but a broad line's chi-squared is that of its bins."""
    lower = np.array([-np.inf, centre - reach / 2, MIN_SIGMA, -np.inf])
    upper = np.array([np.inf, centre + reach / 2, reach / 2, np.inf])
    start, binning = np.array([0.0, centre, sigma, 0.0]), _binning(sigma)
    while True:
        window = cut_window(flux, ivar, diagonals, centre, reach, binning)
        shape = _shape(window, start[CENTRE], start[SIGMA], members)
        start[FLUX], _, start[CONTINUUM] = fit_flux(window, shape, 0.0, 0.0)
        lower[SIGMA] = MIN_SIGMA if binning == 1 else binning / 2
        fit = least_squares(window, start, lower, upper, members, _TOLERANCE)
        if binning == 1 or not succeeded(fit) or fit.values[SIGMA] >= max(_BINNED_SIGMA, binning):
            return fit
        start, binning = fit.values, _binning(fit.values[SIGMA])  # It proved too narrow for that.


@kernel
def _with_unbinned_chi2(fit: Fit, window: Window, members: np.ndarray) -> Fit:
    shape = _shape(window, fit.values[CENTRE], fit.values[SIGMA], members)
    chi2, line, floor = 0.0, fit.values[FLUX], fit.values[CONTINUUM]
    for i in range(len(shape)):
        chi2 += window.ivar[i] * (window.flux[i] - floor - line * shape[i]) ** 2
    freedom = int(np.count_nonzero(window.ivar)) - len(fit.values)
    return Fit(fit.values, fit.covariance, chi2, freedom)


@kernel
def fit_fixed(
    flux: np.ndarray,
    ivar: np.ndarray,
    diagonals: np.ndarray,
    centre: float,
    sigma: float,
    members: np.ndarray,
    apart: float,
) -> tuple[float, float, float]:
    """The flux, its ivar and the continuum of a Gaussian that may neither move nor widen.

    That is linear in the data, and so unbiased. A doublet's members are ``apart`` pixels apart.
    """
    middle, reach = centre + apart / 2, fit_reach(centre, sigma) + apart
    lit = min(_REACH_SIGMAS * sigma + apart / 2 + NDIAG // 2, reach)
    window = cut_window(flux, ivar, diagonals, middle, lit, _binning(sigma))
    shape, covered = _shape(window, centre, sigma, members), 0.0
    for i in range(len(shape)):
        covered += shape[i] * window.binning if window.ivar[i] > 0 else 0.0
    if not covered > _MIN_COVERED:
        return 0.0, 0.0, 0.0
    first, last = span(middle, reach)  # The rest of the way, there is only continuum.
    blue = weighted_sums(flux, ivar, first, window.first)
    red = weighted_sums(flux, ivar, window.first + len(shape) * window.binning, last)
    return fit_flux(window, shape, blue[0] + red[0], blue[1] + red[1])


@kernel
def _shape(window: Window, centre: float, sigma: float, members: np.ndarray) -> np.ndarray:
    shape = np.empty((1, len(window.flux)))
    unit_peak(window, centre, sigma, 0.0, members, shape)
    return shape[0]
