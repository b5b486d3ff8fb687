"""A Redrock template from a composite."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_dilation, gaussian_filter1d, median_filter

from ..grid import SEARCH_MAX, WAVE, WAVE_MIN
from ..lines import C_KMS, LYA
from .composite import REST_STEP

_LYA_KMS, _PEAK_KMS = 1500, 700
_CONTINUUM_BINS = 241  # 60 Å.
_FEATURE_SNR = 4.5
_SLOPES = (-2.5, 1.0)
_REDSHIFT_STEP = 1e-4  # In log10(1 + z): 69 km/s, a quarter of a typical line's width.


@dataclass
class Template:
    """Non-negative basis vectors on a linear grid, and the redshifts to try."""

    wave: np.ndarray
    basis: np.ndarray
    redshifts: np.ndarray


def make_template(composite: np.ndarray) -> Template:
    """Five vectors: Lyman alpha; that line broadened; the rest; a blue and a red power law.

    Without the power laws, a galaxy template's freer continuum outweighs its wrong line.
    Lyman alpha's peak is put at 1215.67 Å, so that Redrock's redshift is on the scale of Z_LYA.
    """
    composite = composite[composite["NSPEC"] > 0]
    lowest, highest = np.log10([WAVE_MIN / LYA, SEARCH_MAX / LYA])
    redshifts = 10 ** np.arange(lowest, highest, _REDSHIFT_STEP) - 1
    wave = np.arange(
        int(WAVE[0] / (1 + redshifts[-1])) - 10, WAVE[-1] / (1 + redshifts[0]) + 10, REST_STEP
    )
    near = composite[np.abs(composite["WAVE"] / LYA - 1) * C_KMS < _PEAK_KMS]
    top = near["WAVE"][gaussian_filter1d(near["FLUX"], 0.7).argmax()] if len(near) else LYA
    flux = np.interp(wave, composite["WAVE"] * LYA / top, composite["FLUX"])

    # Keep no noise: away from Lyman alpha, only the continuum and the significant features.
    running = median_filter(flux, _CONTINUUM_BINS, mode="mirror")
    covered = (wave > composite["WAVE"][0] + 30) & (wave < composite["WAVE"][-1] - 30)
    continuum = np.zeros_like(flux)
    for side in (wave < LYA, wave >= LYA):  # Apart, to keep the forest's step.
        if (covered & side).any():
            level = np.interp(wave[side], wave[covered & side], running[covered & side])
            continuum[side] = gaussian_filter1d(level, _CONTINUUM_BINS / 3, mode="nearest")
    residual = gaussian_filter1d(flux - continuum, 2)
    # By the bootstrap error, a line that only one spectrum has is never significant.
    error = np.interp(
        wave, composite["WAVE"] * LYA / top, np.maximum(composite["FLUX_IVAR"], 1e-30) ** -0.5
    )
    noise = gaussian_filter1d(error, 2) / 2
    features = binary_dilation(covered & (np.abs(residual) > _FEATURE_SNR * noise), iterations=6)
    in_lya = np.abs(wave / LYA - 1) * C_KMS < _LYA_KMS
    line = np.maximum(flux - continuum, 0) * in_lya
    rest = np.maximum(continuum + residual * (features & ~in_lya), 1e-4 * line.max())
    basis = np.array(
        [line, gaussian_filter1d(line, 4), rest, *((wave / LYA) ** slope for slope in _SLOPES)]
    )
    return Template(wave, basis / np.linalg.norm(basis, axis=1, keepdims=True), redshifts)
