"""All the direct measurements of one Lyman-alpha line and its companions."""

import numpy as np

from ..grid import STEP, WAVE_MIN
from ..jit import kernel
from ..lines import C_KMS, CIII, CIV, HALPHA, HEII, LYA, NV, OII, OIII
from .gaussian import (
    CENTRE,
    FLUX,
    MIN_SIGMA,
    SIGMA,
    SINGLE,
    covered_share,
    fit_flux,
    fit_line,
    profile,
    window,
)

#: Each pair is a value and its inverse variance.
MEASUREMENT = np.dtype(
    [
        ("flux", "f8", 2),
        ("sigma_kms", "f8", 2),
        ("chi2", "f8"),
        ("box", "f8", 2),
        ("continuum", "f8", 2),
        ("companions", "f8", (4, 2)),  # In the order of datamodel.COMPANION_LINES.
        ("z_sys", "f8", 2),  # An ivar of 0 unless another line gave it.
        ("covered", "f8"),  # The share of the line on good pixels.
        ("oii_checked", "?"),
    ],
    align=True,
)

_COMPANION_WAVES = np.array([NV[0], CIV[0], HEII, CIII[0]])
# NV and CIV are 2:1 in thin gas; CIII] is 3:2 at low density.
_MEMBERS = np.array(
    [
        [[1, 2 / 3], [NV[1] / NV[0], 1 / 3]],
        [[1, 2 / 3], [CIV[1] / CIV[0], 1 / 3]],
        [[1, 1], [1, 0]],
        [[1, 0.6], [CIII[1] / CIII[0], 0.4]],
    ]
)
_BEST_SYSTEMIC_FIRST = (2, 3, 1)  # CIV is resonant, and NV sits on Lyman alpha's wing.
_SYSTEMIC_SNR = 5.0
_MAX_SHIFT_KMS = 700.0
_FIT_REACH_KMS, _MAX_REACH_KMS, _REACH_SIGMAS = 2000.0, 12000.0, 4.5
_BOX_KMS, _BOX_SIGMAS, _SIDEBAND_KMS = 1100.0, 3.0, 3500.0
_CONTINUUM_RANGE = (1265.0, 1380.0)  # Clear of NV and of SiIV.
_MIN_COVERED = 0.25
_OII_COMPANION_RATIOS = (OIII[1] / OII[1], HALPHA / OII[1])


def measure_lines(
    flux: np.ndarray,
    ivar: np.ndarray,
    diagonals: np.ndarray,
    wave: np.ndarray,
    sigma_pix: np.ndarray,
    z_sys: np.ndarray,
) -> np.ndarray:
    """A MEASUREMENT for each row's line at ``wave``, given guesses of its width and redshift."""
    results = np.zeros(len(wave), MEASUREMENT)
    _measure_lines(flux, ivar, diagonals, wave, sigma_pix, z_sys, results)
    return results


@kernel
def _measure_lines(
    flux: np.ndarray,
    ivar: np.ndarray,
    diagonals: np.ndarray,
    wave: np.ndarray,
    sigma_pix: np.ndarray,
    z_sys: np.ndarray,
    results: np.ndarray,
) -> None:
    for row in range(len(wave)):
        f, w, matrix, out = flux[row], ivar[row], diagonals[row], results[row]
        top, kms = _pixel(wave[row]), _kms_per_pixel(wave[row])
        reach = fit_reach(sigma_pix[row], kms)
        fit, ivars, chi2 = fit_line(f, w, matrix, top, sigma_pix[row], reach, SINGLE)
        if fit_reach(fit[SIGMA], kms) > 1.2 * reach:
            fit, ivars, chi2 = fit_line(
                f, w, matrix, top, fit[SIGMA], fit_reach(fit[SIGMA], kms), SINGLE
            )
        if ivars[FLUX] > 0 and fit[FLUX] > 0:
            out["flux"][0], out["flux"][1] = fit[FLUX] * STEP, ivars[FLUX] / STEP**2
            out["sigma_kms"][0], out["sigma_kms"][1] = fit[SIGMA] * kms, ivars[SIGMA] / kms**2
            out["chi2"] = chi2
            out["covered"] = _box_flux(f, w, matrix, top, kms, fit, ivars[FLUX], out["box"])
            _companions(f, w, matrix, z_sys[row], fit[SIGMA] * kms, out["companions"], out["z_sys"])
        blue, red = _CONTINUUM_RANGE
        first, last = _pixel(blue * wave[row] / LYA), _pixel(red * wave[row] / LYA)
        out["continuum"][0], out["continuum"][1] = _mean(f, w, int(first), int(last))
        for ratio in _OII_COMPANION_RATIOS:
            start, stop = window(_pixel(wave[row] * ratio), 3.0, len(f))
            out["oii_checked"] |= np.count_nonzero(w[start:stop]) > 0


@kernel
def _pixel(wave: float) -> float:
    return (wave - WAVE_MIN) / STEP


@kernel
def _kms_per_pixel(wave: float) -> float:
    return C_KMS * STEP / wave


@kernel
def fit_reach(sigma_pix: float, kms: float) -> float:
    return min(max(_FIT_REACH_KMS / kms, _REACH_SIGMAS * sigma_pix), _MAX_REACH_KMS / kms)


@kernel
def _mean(flux: np.ndarray, ivar: np.ndarray, first: int, last: int) -> tuple[float, float]:
    total, weight = 0.0, 0.0
    for i in range(max(first, 0), min(last, len(flux))):
        total += flux[i] * ivar[i]
        weight += ivar[i]
    return (total / weight if weight > 0 else 0.0), weight


@kernel
def _box_flux(
    flux: np.ndarray,
    ivar: np.ndarray,
    diagonals: np.ndarray,
    top: float,
    kms: float,
    fit: np.ndarray,
    fit_ivar: float,
    out: np.ndarray,
) -> float:
    """Fill ``out`` with the summed flux and its ivar; return the share of the line with data."""
    reach = max(_BOX_KMS / kms, _BOX_SIGMAS * fit[SIGMA] + abs(fit[CENTRE] - top))
    first, last = window(top, reach, len(flux))
    shape = np.zeros((3, last - first))
    profile(diagonals, first, fit[CENTRE], fit[SIGMA], SINGLE, shape)
    # The forest steps the continuum down at the line, so each side has its own.
    side = int(_SIDEBAND_KMS / kms)
    blue, red = _mean(flux, ivar, first - side, first), _mean(flux, ivar, last, last + side)
    if blue[1] < 0.2 * red[1]:
        blue = red
    elif red[1] < 0.2 * blue[1]:
        red = blue
    # A pixel with next to no weight would swamp a plain sum: the fit stands in for it.
    least = 0.02 * ivar[first:last].mean()
    total, variance, covered, nblue, nred = 0.0, 0.0, 0.0, 0, 0
    for i in range(first, last):
        if ivar[i] > least:
            total += flux[i]
            variance += 1 / ivar[i]
            covered += shape[0, i - first]
            nblue, nred = nblue + (i < top), nred + (i >= top)
    if red[1] > 0:
        total -= nblue * blue[0] + nred * red[0]
        shared = 2 * nblue * nred if blue == red else 0
        variance += nblue**2 / blue[1] + (nred**2 + shared) / red[1]
        missing = max(1 - covered, 0)
        out[0] = (total + missing * fit[FLUX]) * STEP
        out[1] = 1 / ((np.sqrt(variance) + missing / np.sqrt(fit_ivar)) * STEP) ** 2
    return covered


@kernel
def _companions(
    flux: np.ndarray,
    ivar: np.ndarray,
    diagonals: np.ndarray,
    z: float,
    sigma_kms: float,
    out: np.ndarray,
    z_sys: np.ndarray,
) -> None:
    """Force each companion at ``z``; or, if one is clearly seen, at its redshift and width.

    Nothing moves unless a line is certain, so the fluxes are unbiased where there is none.
    """
    _force_all(flux, ivar, diagonals, z, sigma_kms, out)
    for n in _BEST_SYSTEMIC_FIRST:
        if out[n, 0] * np.sqrt(out[n, 1]) < _SYSTEMIC_SNR / 2:
            continue
        wave = _COMPANION_WAVES[n] * (1 + z)
        kms = _kms_per_pixel(wave)
        sigma = max(sigma_kms / kms, 1.0)
        fit, ivars, _ = fit_line(
            flux, ivar, diagonals, _pixel(wave), sigma, fit_reach(sigma, kms), _MEMBERS[n]
        )
        shift = fit[CENTRE] - _pixel(wave)
        plausible = abs(shift) * kms < _MAX_SHIFT_KMS and MIN_SIGMA < fit[SIGMA] < 3 * sigma
        if plausible and fit[FLUX] * np.sqrt(ivars[FLUX]) > _SYSTEMIC_SNR:
            z_sys[0] = z + shift * STEP / _COMPANION_WAVES[n]
            z_sys[1] = ivars[CENTRE] * (_COMPANION_WAVES[n] / STEP) ** 2
            _force_all(flux, ivar, diagonals, z_sys[0], fit[SIGMA] * kms, out)
            return


@kernel
def _force_all(
    flux: np.ndarray,
    ivar: np.ndarray,
    diagonals: np.ndarray,
    z: float,
    sigma_kms: float,
    out: np.ndarray,
) -> None:
    for n in range(len(_COMPANION_WAVES)):
        wave = _COMPANION_WAVES[n] * (1 + z)
        kms = _kms_per_pixel(wave)
        sigma, apart = sigma_kms / kms, (_MEMBERS[n, 1, 0] - 1) * wave / STEP
        first, last = window(_pixel(wave) + apart / 2, fit_reach(sigma, kms) + apart, len(flux))
        shape = np.zeros((3, last - first))
        profile(diagonals, first, _pixel(wave), sigma, _MEMBERS[n], shape)
        out[n] = 0
        if covered_share(ivar[first:last], shape[0]) > _MIN_COVERED:
            line, weight, _ = fit_flux(flux[first:last], ivar[first:last], shape[0])
            out[n, 0], out[n, 1] = line * STEP, weight / STEP**2
