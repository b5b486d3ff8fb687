"""A Redrock template from a composite."""

import numpy as np
from scipy.ndimage import binary_dilation, gaussian_filter1d, median_filter

from ..errors import LaeError
from ..grid import WAVE
from ..io.stacks import Template
from ..lines import C_KMS, LYA
from .composite import REST_STEP

_LYA_KMS, _PEAK_KMS = 1500, 700  # How far from systemic the line, and its peak, may lie.
# Between these velocities the blue peak gives way to the main one. Many LAEs have only the second.
_BLUE_EDGE_KMS = (-350, -150)
_CONTINUUM_BINS = 241  # 60 Å.
_MARGIN = 10  # In Å, beyond the cameras' ends at the extreme redshifts.
# Gaussian sigmas, in bins: for finding the peak, for seeing weak lines, and for a broader Lya.
_PEAK_BLUR, _FEATURE_BLUR, _BROAD_BLUR = 0.7, 2, 4
_BLURRED_NOISE = 0.5  # What _FEATURE_BLUR leaves of the noise of these correlated bins.
_FEATURE_SNR, _FEATURE_WING_BINS = 4.5, 6
_FLOOR = 1e-4  # Of the line's height. Redrock needs vectors that are positive somewhere.
_SLOPES = (-2.5, 1.0)  # Of a young galaxy, and of a dusty one.
_REDSHIFT_STEP = 1e-4  # In log10(1 + z): 69 km/s, a quarter of a typical line's width.
_LEAST_STEPS = 50  # Redrock needs trial redshifts on both sides of a line.


def make_template(composite: np.ndarray, zrange: tuple[float, float]) -> Template:
    """Six vectors: Lya's main peak; that broadened; the rest; two power laws; Lya's blue peak.

    Without the power laws, a galaxy template's freer continuum outweighs its wrong line.
    Lyman alpha's peak is put at 1215.67 Å, so that Redrock's redshift is on the scale of Z_LYA.
    """
    redshifts = _trial_redshifts(zrange)
    first, last = int(WAVE[0] / (1 + redshifts[-1])), WAVE[-1] / (1 + redshifts[0])
    wave = np.arange(first - _MARGIN, last + _MARGIN, REST_STEP)
    composite = composite[composite["NSPEC"] > 0]
    shifted = composite["WAVE"] * LYA / _peak(composite)
    flux = np.interp(wave, shifted, composite["FLUX"])
    variance = 1 / np.maximum(composite["FLUX_IVAR"].astype(float), np.finfo("f4").tiny)
    edge = _CONTINUUM_BINS * REST_STEP / 2
    covered = (wave > shifted[0] + edge) & (wave < shifted[-1] - edge)

    # Keep no noise: away from Lyman alpha, only the continuum and the significant features.
    continuum = _continuum(wave, flux, covered)
    features = _features(flux - continuum, np.interp(wave, shifted, np.sqrt(variance)), covered)
    in_lya = _within(wave, _LYA_KMS)
    line = np.maximum(flux - continuum, 0) * in_lya
    if not line.any():
        raise LaeError("the composite shows no Lyman alpha, so it makes no template")
    rest = np.maximum(continuum + features * ~in_lya, _FLOOR * line.max())
    power_laws = [(wave / LYA) ** slope for slope in _SLOPES]
    main = line * np.interp((wave / LYA - 1) * C_KMS, _BLUE_EDGE_KMS, (0, 1))
    blue = np.maximum(line - main, _FLOOR * line.max() * in_lya)
    basis = np.array([main, gaussian_filter1d(main, _BROAD_BLUR), rest, *power_laws, blue])
    return Template(wave, basis / np.linalg.norm(basis, axis=1, keepdims=True), redshifts)


def _trial_redshifts(zrange: tuple[float, float]) -> np.ndarray:
    low, high = np.log10(1 + np.array(zrange))
    spare = max(_LEAST_STEPS * _REDSHIFT_STEP - (high - low), 0) / 2
    return 10 ** np.arange(low - spare, high + spare + _REDSHIFT_STEP, _REDSHIFT_STEP) - 1


def _within(wave: np.ndarray, kms: float) -> np.ndarray:
    return np.abs(wave / LYA - 1) * C_KMS < kms


def _peak(composite: np.ndarray) -> float:
    """The rest wavelength of Lyman alpha's highest point."""
    near = composite[_within(composite["WAVE"], _PEAK_KMS)]
    if not len(near):
        raise LaeError("the composite has no data at Lyman alpha, so it makes no template")
    return near["WAVE"][gaussian_filter1d(near["FLUX"], _PEAK_BLUR).argmax()]


def _continuum(wave: np.ndarray, flux: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """Smoothed on each side of Lyman alpha apart, to keep the forest's step."""
    running, continuum = median_filter(flux, _CONTINUUM_BINS, mode="mirror"), np.zeros_like(flux)
    for side in (wave < LYA, wave >= LYA):
        if (covered & side).any():
            level = np.interp(wave[side], wave[covered & side], running[covered & side])
            continuum[side] = gaussian_filter1d(level, _CONTINUUM_BINS / 3, mode="nearest")
    return continuum


def _features(residual: np.ndarray, error: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """The significant lines. By the bootstrap error, one that a single spectrum has is not."""
    residual, error = (gaussian_filter1d(values, _FEATURE_BLUR) for values in (residual, error))
    significant = covered & (np.abs(residual) > _FEATURE_SNR * _BLURRED_NOISE * error)
    return residual * binary_dilation(significant, iterations=_FEATURE_WING_BINS)
