"""Least-squares fits of one or two peaks on a flat floor, by Levenberg-Marquardt.

The number of parameters says which model is meant: four for a Gaussian, five for a skewed peak,
eight for two peaks that mirror each other's skew, as those of Lyman alpha do.
"""

from typing import NamedTuple

import numpy as np

from ..jit import kernel
from .window import Window, unit_peak

#: The order of the parameters.
FLUX, CENTRE, SIGMA, CONTINUUM, SKEW, FLUX2, CENTRE2, SIGMA2 = range(8)
#: Any narrower line gives the same pixels.
MIN_SIGMA = 0.25
#: A prior around 0, as wide as the skew's whole range: it steers only where the data say nothing.
SKEW_PRIOR_SIGMA = 1.0

_MAX_STEPS = 100
_FIRST_DAMPING, _DAMPING_AFTER_GAIN, _DAMPING_AFTER_LOSS = 1e-3, 0.2, 10.0
_HELD = 1e12  # The damping that holds a parameter at its bound.


class Fit(NamedTuple):
    """A model's parameters. If the fit failed, their covariance is all zeros."""

    values: np.ndarray
    covariance: np.ndarray
    chi2: float
    freedom: int


@kernel
def succeeded(fit: Fit) -> bool:
    return fit.covariance[FLUX, FLUX] > 0


@kernel
def variance_of(fit: Fit, slopes: np.ndarray) -> float:
    """The variance of a quantity with the given slope in each of the fit's parameters."""
    variance = 0.0
    for p in range(len(fit.values)):
        for q in range(len(fit.values)):
            variance += slopes[p] * fit.covariance[p, q] * slopes[q]
    return max(variance, 0.0)


@kernel
def line_and_slopes(window: Window, values: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The model's slope in each parameter and, as the last row, its peaks without the floor."""
    size = len(window.flux)
    out = np.empty((len(values) + 1, size))
    _evaluate(window, values, members, np.empty((4, size)), out)
    return out


@kernel
def _evaluate(
    window: Window, values: np.ndarray, members: np.ndarray, peak: np.ndarray, out: np.ndarray
) -> None:
    count, flux = len(values), values[FLUX]
    skew = values[SKEW] if count > SKEW else 0.0
    rows = peak if count > SKEW else peak[:3]
    unit_peak(window, values[CENTRE], values[SIGMA], skew, members, rows)
    for i in range(out.shape[1]):
        out[FLUX, i], out[CONTINUUM, i], out[count, i] = peak[0, i], 1.0, flux * peak[0, i]
        out[CENTRE, i], out[SIGMA, i] = flux * peak[1, i], flux * peak[2, i]
    if count > SKEW:
        for i in range(out.shape[1]):
            out[SKEW, i] = flux * peak[3, i]
    if count > FLUX2:
        flux = values[FLUX2]
        unit_peak(window, values[CENTRE2], values[SIGMA2], -skew, members, peak)
        for i in range(out.shape[1]):
            out[FLUX2, i], out[CENTRE2, i] = peak[0, i], flux * peak[1, i]
            out[SIGMA2, i] = flux * peak[2, i]
            out[SKEW, i] -= flux * peak[3, i]
            out[count, i] += flux * peak[0, i]


@kernel
def fit_flux(
    window: Window, shape: np.ndarray, outer_sum: float, outer_ivar: float
) -> tuple[float, float, float]:
    """The flux, its ivar and the continuum, for a line of known ``shape`` on a flat continuum.

    The last two arguments are the ``weighted_sums`` of any more continuum beyond the window.
    """
    flux, ivar = window.flux, window.ivar
    w, ws, wss, wf, wsf = outer_ivar, 0.0, 0.0, outer_sum, 0.0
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
def least_squares(
    window: Window,
    start: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    members: np.ndarray,
    tolerance: float,
) -> Fit:
    """Go from ``start``, within bounds, until a step changes chi-squared by under ``tolerance``."""
    count, size = len(start), len(window.flux)
    best, trial = np.empty(count), np.empty(count)
    for p in range(count):
        best[p] = min(max(start[p], lower[p]), upper[p])
    freedom = int(np.count_nonzero(window.ivar)) - count
    failure = Fit(best, np.zeros((count, count)), 0.0, 1)
    if freedom < 1:
        return failure

    root, peak, rows = np.sqrt(window.ivar), np.empty((4, size)), np.empty((count + 1, size))
    sums, new_sums = np.empty((count + 1, count + 1)), np.empty((count + 1, count + 1))
    system, damping = np.empty((count, count)), _FIRST_DAMPING
    _evaluate(window, best, members, peak, rows)
    chi2 = _normal_equations(window.flux, root, best, rows, sums)
    for _ in range(_MAX_STEPS):
        promised = _step(sums, best, lower, upper, damping, system, trial)
        if np.isnan(promised):
            return failure
        if 0 <= promised < tolerance and damping <= _FIRST_DAMPING:  # Too small to be worth a look.
            best, chi2 = trial, chi2 - promised
            break
        _evaluate(window, trial, members, peak, rows)
        gain = chi2 - _normal_equations(window.flux, root, trial, rows, new_sums)
        if gain > 0:
            best, trial, sums, new_sums, chi2 = trial, best, new_sums, sums, chi2 - gain
        damping *= _DAMPING_AFTER_GAIN if gain > 0 else _DAMPING_AFTER_LOSS
        if abs(gain) < tolerance * max(chi2 / freedom, 1):
            break
    covariance = sums[:count, :count].copy()
    return Fit(best, covariance, chi2, freedom) if _invert(covariance) else failure


@kernel
def _step(
    sums: np.ndarray,
    best: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    damping: float,
    system: np.ndarray,
    trial: np.ndarray,
) -> float:
    """Fill ``trial`` with the next parameters; return the gain to expect, or NaN if singular."""
    count, promised = len(best), 0.0
    for p in range(count):
        for q in range(count):
            system[p, q] = sums[p, q]
        slope = sums[count, p]
        held = (best[p] <= lower[p] and slope < 0) or (best[p] >= upper[p] and slope > 0)
        system[p, p] *= _HELD if held else 1 + damping
    if not _invert(system):
        return np.nan
    for p in range(count):
        step = 0.0
        for q in range(count):
            step += system[p, q] * sums[count, q]
        trial[p] = min(max(best[p] + step, lower[p]), upper[p])
        promised += step * sums[count, p]
    return promised


@kernel
def _normal_equations(
    flux: np.ndarray, root: np.ndarray, values: np.ndarray, rows: np.ndarray, sums: np.ndarray
) -> float:
    """Fill ``sums`` with J'WJ, bordered by J'Wr; return the chi-squared. Spoils ``rows``."""
    count, floor = len(values), values[CONTINUUM]
    for i in range(len(flux)):
        rows[count, i] = flux[i] - floor - rows[count, i]
    for p in range(count + 1):
        for i in range(len(flux)):
            rows[p, i] *= root[i]
        for q in range(p + 1):
            sums[p, q] = sums[q, p] = _dot(rows, p, q)
    if count > SKEW:
        weight = SKEW_PRIOR_SIGMA**-2
        sums[SKEW, SKEW] += weight
        sums[count, SKEW] -= weight * values[SKEW]
        sums[count, count] += weight * values[SKEW] ** 2
    return sums[count, count]


@kernel
def _dot(rows: np.ndarray, p: int, q: int) -> float:
    """Of two rows. Four running sums, so that no addition waits for the one before."""
    one, other, size = np.uint64(p), np.uint64(q), rows.shape[1]
    a, b, c, d = 0.0, 0.0, 0.0, 0.0
    for i in range(size // 4):
        a += rows[one, np.uint64(4 * i)] * rows[other, np.uint64(4 * i)]
        b += rows[one, np.uint64(4 * i + 1)] * rows[other, np.uint64(4 * i + 1)]
        c += rows[one, np.uint64(4 * i + 2)] * rows[other, np.uint64(4 * i + 2)]
        d += rows[one, np.uint64(4 * i + 3)] * rows[other, np.uint64(4 * i + 3)]
    for i in range(size - size % 4, size):
        a += rows[one, i] * rows[other, i]
    return a + b + c + d


@kernel
def _invert(matrix: np.ndarray) -> bool:
    """Invert a positive-definite matrix in place. LAPACK's call alone would cost more."""
    size = len(matrix)
    for k in range(size):
        if not 0 < matrix[k, k] < np.inf:
            return False
        scale, matrix[k, k] = 1 / matrix[k, k], 1
        for q in range(size):
            matrix[k, q] *= scale
        for p in range(size):
            if p != k:
                factor, matrix[p, k] = matrix[p, k], 0
                for q in range(size):
                    matrix[p, q] -= factor * matrix[k, q]
    return True
