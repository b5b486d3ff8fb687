"""Numba kernels that fit a pixel-integrated Gaussian, or doublet, through a resolution matrix.

Everything is in pixels: a flux is the sum of the line's pixel values. ``members`` lists the
lines of a multiplet as (wavelength over the first one's, share of the flux).
"""

import math

import numpy as np

from ..grid import NDIAG, STEP, WAVE_MIN, lsf_taps
from ..jit import kernel

SINGLE = np.array([[1.0, 1.0]])
#: The order of the parameters.
FLUX, CENTRE, SIGMA, CONTINUUM = range(4)
#: Any narrower line gives the same pixels.
MIN_SIGMA = 0.25

_NOMINAL_LSF = lsf_taps()
_HALF = NDIAG // 2
_ORIGIN = WAVE_MIN / STEP
_MAX_STEPS = 100
_TOLERANCE = 1e-5  # In chi-squared: 0.003 standard deviations.
_EXTENT = 5.5  # In sigmas: all but 4e-8 of the flux.
_SMOOTH_SIGMA = 3.0  # Above this width, a quadrature is within 5e-5 of erf, and far quicker.


@kernel
def profile(
    diagonals: np.ndarray,
    first: int,
    centre: float,
    sigma: float,
    members: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill ``out`` (3, pixels from ``first``): a unit line, and its slopes in centre and sigma."""
    out[:] = 0
    for m in range(len(members)):
        ratio, share = members[m, 0], members[m, 1]
        mean, width = (centre + _ORIGIN) * ratio - _ORIGIN, sigma * ratio
        start = max(int(mean - _EXTENT * width) - 1, first - _HALF)
        stop = min(int(mean + _EXTENT * width) + 2, first + out.shape[1] + _HALF)
        if share > 0 and stop > start:
            line = _integrate(start - mean, stop - start, width, share, share / sigma)
            _spread(diagonals, start, line, first, out)


@kernel
def _integrate(offset: float, size: int, width: float, share: float, norm: float) -> np.ndarray:
    """A Gaussian and its two slopes in ``size`` pixels, the first ``offset`` from its centre."""
    line, h = np.empty((3, size)), 1 / width
    u = (offset - 0.5) * h
    # From each pixel edge to the next, the density changes by a factor that falls steadily.
    density = math.exp(-0.5 * u * u) / math.sqrt(2 * math.pi)
    factor, fall = math.exp(-h * (u + h / 2)), math.exp(-h * h)
    below = math.erf(u / math.sqrt(2))
    for j in range(size):
        v, following = u + h, density * factor
        moment = u * density - v * following
        if width > _SMOOTH_SIGMA:  # The corrected trapezoid rule.
            line[0, j] = share * h * ((density + following) / 2 - h * moment / 12)
        else:
            above = math.erf(v / math.sqrt(2))
            line[0, j], below = share * (above - below) / 2, above
        line[1, j], line[2, j] = norm * (density - following), norm * moment
        u, density, factor = v, following, factor * fall
    return line


@kernel
def _spread(
    diagonals: np.ndarray, start: int, line: np.ndarray, first: int, out: np.ndarray
) -> None:
    """Add ``line``, which begins at pixel ``start``, through the resolution matrix to ``out``.

    Column j of the matrix is diagonals[:, j], and spreads to pixels j - 5 ... j + 5. Coadds zero
    it where pixel j is masked, though light from there still spreads: a typical column stands in.
    """
    size = line.shape[1]
    low, high = max(-start, 0), max(min(size, diagonals.shape[1] - start), 0)
    columns, total = np.zeros((NDIAG, size), np.float32), np.zeros(size, np.float32)
    for k in range(NDIAG):
        given, kept, sums = diagonals[k, start + low :], columns[k, low:], total[low:]
        for j in range(high - low):
            kept[j] = given[j]
            sums[j] += given[j]
    for j in range(size):
        if not 0.01 < total[j] < 2:
            columns[:, j] = _NOMINAL_LSF
    for k in range(NDIAG):
        shift = start + k - _HALF - first
        low, high = max(-shift, 0), min(size, out.shape[1] - shift)
        for n in range(3):
            source, weight, target = line[n, low:], columns[k, low:], out[n, low + shift :]
            for j in range(high - low):
                target[j] += weight[j] * source[j]


@kernel
def window(centre: float, reach: float, npix: int) -> tuple[int, int]:
    """The pixels within ``reach`` of ``centre``, as the ends of a slice."""
    return min(max(int(centre - reach), 0), npix), min(max(int(centre + reach) + 1, 0), npix)


@kernel
def fit_flux(flux: np.ndarray, ivar: np.ndarray, shape: np.ndarray) -> tuple[float, float, float]:
    """The flux, its ivar and the continuum, for a line of known ``shape`` on a flat continuum."""
    w, ws, wss, wf, wsf = 0.0, 0.0, 0.0, 0.0, 0.0
    for i in range(len(flux)):
        w += ivar[i]
        ws += ivar[i] * shape[i]
        wss += ivar[i] * shape[i] ** 2
        wf += ivar[i] * flux[i]
        wsf += ivar[i] * shape[i] * flux[i]
    if not w * wss - ws * ws > 1e-9 * w * wss:
        return 0.0, 0.0, 0.0
    weight = wss - ws * ws / w
    line = (wsf - ws * wf / w) / weight
    return line, weight, (wf - line * ws) / w


@kernel
def covered_share(ivar: np.ndarray, shape: np.ndarray) -> float:
    """How much of a unit line falls on pixels with data."""
    share = 0.0
    for i in range(len(ivar)):
        share += shape[i] if ivar[i] > 0 else 0.0
    return share


@kernel
def fit_line(
    flux: np.ndarray,
    ivar: np.ndarray,
    diagonals: np.ndarray,
    centre: float,
    sigma: float,
    reach: float,
    members: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Fit within ``reach`` of ``centre`` by Levenberg-Marquardt, from ``centre`` and ``sigma``.

    Returns the four parameters, their ivars (zeros if the fit failed), and the chi-squared per
    degree of freedom.
    """
    first, last = window(centre, reach, len(flux))
    flux, ivar = flux[first:last], ivar[first:last]
    lower = np.array([-np.inf, centre - reach / 2, MIN_SIGMA, -np.inf])
    upper = np.array([np.inf, centre + reach / 2, reach / 2, np.inf])
    shape = np.zeros((3, last - first))
    profile(diagonals, first, centre, sigma, members, shape)
    line, weight, continuum = fit_flux(flux, ivar, shape[0])
    best, ivars = np.array([line, centre, sigma, continuum]), np.zeros(4)
    freedom = np.count_nonzero(ivar) - 4
    if weight == 0 or freedom < 1:
        return best, ivars, 0.0

    curvature, slope, trial = np.zeros((4, 4)), np.zeros(4), best.copy()
    new_curvature, new_slope, system = np.zeros((4, 4)), np.zeros(4), np.zeros((4, 4))
    chi2, damping = _normal_equations(flux, ivar, shape, best, curvature, slope), 1e-3
    for _ in range(_MAX_STEPS):
        for p in range(4):
            for q in range(4):
                system[p, q] = curvature[p, q]
            held = (best[p] <= lower[p] and slope[p] < 0) or (best[p] >= upper[p] and slope[p] > 0)
            system[p, p] *= 1e12 if held else 1 + damping
        if not _invert(system):
            return best, ivars, 0.0
        for p in range(4):
            step = 0.0
            for q in range(4):
                step += system[p, q] * slope[q]
            trial[p] = min(max(best[p] + step, lower[p]), upper[p])
        profile(diagonals, first, trial[CENTRE], trial[SIGMA], members, shape)
        gain = chi2 - _normal_equations(flux, ivar, shape, trial, new_curvature, new_slope)
        if gain > 0:
            best, trial, chi2 = trial, best, chi2 - gain
            curvature, new_curvature, slope, new_slope = new_curvature, curvature, new_slope, slope
        damping *= 0.2 if gain > 0 else 10
        if abs(gain) < _TOLERANCE * max(chi2 / freedom, 1):
            break
    if _invert(curvature):
        for p in range(4):
            ivars[p] = 1 / curvature[p, p]
    return best, ivars, chi2 / freedom


@kernel
def _normal_equations(
    flux: np.ndarray,
    ivar: np.ndarray,
    shape: np.ndarray,
    parameters: np.ndarray,
    curvature: np.ndarray,
    slope: np.ndarray,
) -> float:
    """Fill in J'WJ and J'Wr, and return the chi-squared."""
    line, size = parameters[FLUX], len(flux)
    columns = np.empty((5, size))  # The Jacobian's, then the residual.
    for i in range(size):
        root = math.sqrt(ivar[i])
        columns[0, i], columns[3, i] = root * shape[0, i], root
        columns[1, i], columns[2, i] = root * line * shape[1, i], root * line * shape[2, i]
        columns[4, i] = root * (flux[i] - line * shape[0, i] - parameters[CONTINUUM])
    for p in range(4):
        slope[p] = _dot(columns[p], columns[4])
        for q in range(p + 1):
            curvature[p, q] = curvature[q, p] = _dot(columns[p], columns[q])
    return _dot(columns[4], columns[4])


@kernel
def _dot(one: np.ndarray, other: np.ndarray) -> float:
    """Four running sums, so that no addition waits for the one before."""
    a, b, c, d, whole = 0.0, 0.0, 0.0, 0.0, len(one) // 4
    for i in range(whole):
        a += one[4 * i] * other[4 * i]
        b += one[4 * i + 1] * other[4 * i + 1]
        c += one[4 * i + 2] * other[4 * i + 2]
        d += one[4 * i + 3] * other[4 * i + 3]
    for i in range(4 * whole, len(one)):
        a += one[i] * other[i]
    return a + b + c + d


@kernel
def _invert(matrix: np.ndarray) -> bool:
    """Invert a positive-definite matrix in place. LAPACK's call alone would cost more."""
    for k in range(4):
        pivot = matrix[k, k]
        if not 0 < pivot < np.inf:
            return False
        matrix[k, k] = 1
        for q in range(4):
            matrix[k, q] /= pivot
        for p in range(4):
            if p != k:
                factor, matrix[p, k] = matrix[p, k], 0
                for q in range(4):
                    matrix[p, q] -= factor * matrix[k, q]
    return True
