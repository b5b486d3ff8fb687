"""The lines that may come with Lyman alpha, and those that would show it to be [OII]."""

import math

import numpy as np

from ..grid import NPIX, STEP
from ..jit import kernel
from ..lines import CIII, CIV, HALPHA, HEII, NV, OII, OIII
from .fitting import CENTRE, FLUX, MIN_SIGMA, SIGMA
from .gaussian import fit_fixed, fit_in_bins, fit_reach
from .window import kms_per_pixel, pixel_at, span

# In the order of COMPANION_LINES. NV and CIV are 2:1 in thin gas; CIII] is 3:2 at low density.
_WAVES = np.array([NV[0], CIV[0], HEII, CIII[0]])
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
_MAX_WIDENING = 3.0  # A "companion" so much wider than Lyman alpha is a ripple in the continuum.
_OIII_RATIO, _HALPHA_RATIO, _DOUBLET_RATIO = OIII[1] / OII[1], HALPHA / OII[1], OII[1] / OII[0]
_CHECK_REACH = 3.0  # In pixels: about a narrow line's own extent.


@kernel
def measure_companions(
    flux: np.ndarray,
    ivar: np.ndarray,
    diagonals: np.ndarray,
    z: float,
    sigma_kms: float,
    out: np.ndarray,
) -> tuple[int, float, float]:
    """Force each companion at ``z``; or, if one is clearly seen, at its redshift and width.

    Nothing moves unless a line is certain, so the fluxes are unbiased where there is none.
    Returns the index of that line, or -1, and its redshift with an ivar.
    """
    _force_all(flux, ivar, diagonals, z, sigma_kms, out)
    for n in _BEST_SYSTEMIC_FIRST:
        if out[n, 0] * math.sqrt(out[n, 1]) < _SYSTEMIC_SNR / 2:
            continue
        centre = pixel_at(_WAVES[n] * (1 + z))
        kms = kms_per_pixel(centre)
        sigma = max(sigma_kms / kms, 1.0)
        fit, covariance, _, _ = fit_in_bins(
            flux, ivar, diagonals, centre, sigma, fit_reach(centre, sigma), _MEMBERS[n]
        )
        shift, per_pixel = fit[CENTRE] - centre, STEP / _WAVES[n]
        if (
            abs(shift) * kms < _MAX_SHIFT_KMS
            and MIN_SIGMA < fit[SIGMA] < _MAX_WIDENING * sigma
            and fit[FLUX] > _SYSTEMIC_SNR * math.sqrt(covariance[FLUX, FLUX]) > 0
        ):
            _force_all(flux, ivar, diagonals, z + shift * per_pixel, fit[SIGMA] * kms, out)
            return n, z + shift * per_pixel, 1 / (covariance[CENTRE, CENTRE] * per_pixel**2)
    return -1, 0.0, 0.0


@kernel
def _force_all(
    flux: np.ndarray,
    ivar: np.ndarray,
    diagonals: np.ndarray,
    z: float,
    sigma_kms: float,
    out: np.ndarray,
) -> None:
    for n in range(len(_WAVES)):
        wave = _WAVES[n] * (1 + z)
        centre, apart = pixel_at(wave), (_MEMBERS[n, 1, 0] - 1) * wave / STEP
        sigma = sigma_kms / kms_per_pixel(centre)
        line, weight, _ = fit_fixed(flux, ivar, diagonals, centre, sigma, _MEMBERS[n], apart)
        out[n, 0], out[n, 1] = line * STEP, weight / STEP**2


@kernel
def oii_is_checked(ivar: np.ndarray, wave: float) -> bool:
    """Whether the spectrum has data where it would show a line at ``wave`` to be [OII].

    That is at [OIII] or H alpha. Once both lie beyond the Z arm, the doublet itself is well
    resolved, and its other member would show on one side of the line or the other.
    """
    if pixel_at(wave * _OIII_RATIO) < NPIX:
        return _has_data(ivar, wave * _OIII_RATIO) or _has_data(ivar, wave * _HALPHA_RATIO)
    return _has_data(ivar, wave * _DOUBLET_RATIO) and _has_data(ivar, wave / _DOUBLET_RATIO)


@kernel
def _has_data(ivar: np.ndarray, wave: float) -> bool:
    first, last = span(pixel_at(wave), _CHECK_REACH)
    return bool(ivar[max(first, 0) : max(last, 0)].any())
