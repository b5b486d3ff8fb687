"""A row's fit to Lyman alpha, from its columns alone."""

from typing import Any

import numpy as np

from ..grid import NDIAG, NPIX, STEP, WAVE
from ..lines import FWHM_PER_SIGMA, LYA
from .fitting import MIN_SIGMA, line_and_slopes
from .gaussian import fit_reach
from .window import SINGLE, cut_window, kms_per_pixel, pixel_at


def fitted_line(row: Any, diagonals: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Wavelengths around a catalog row's line, and the fitted model there, floor included.

    The model is the profile or, where there is none, the Gaussian. ``diagonals`` is the row's
    resolution matrix on the common grid; by default a typical one. Without a fit, both are empty.
    """
    if not row["LYA_FLUX_IVAR"] > 0:
        return np.zeros(0), np.zeros(0)
    values, floor = _parameters(row)
    if diagonals is None:
        diagonals = np.zeros((NDIAG, 0), np.float32)
    blank, (_, centre, sigma) = np.zeros(NPIX, np.float32), values[:3]
    window = cut_window(blank, blank, diagonals, centre, fit_reach(centre, sigma), 1)
    pixels = window.first + np.arange(len(window.flux))
    inside = (pixels >= 0) & (pixels < NPIX)
    return WAVE[pixels[inside]], floor + line_and_slopes(window, values, SINGLE)[-1, inside]


def _parameters(row: Any) -> tuple[np.ndarray, float]:
    """The parameters of ``fitting``'s model, and the floor."""
    sigma_kms = row["LYA_SIGMA"]
    if not row["LYA_FIT_WAVE"] > 0:  # Format 1 kept neither the Gaussian's centre nor its floor.
        peak = _peak(row["LYA_FLUX"], LYA * (1 + row["Z_LYA"]), sigma_kms)
        return np.array([*peak, 0]), float(row["LYA_CONT"])
    if row["LYA_FWHM_IVAR"] > 0:
        sigma_kms = row["LYA_FWHM"] / FWHM_PER_SIGMA
    flux, wave, other_wave = row["LYA_FIT_FLUX"], row["LYA_FIT_WAVE"], row["LYA_FIT_WAVE2"]
    other: tuple[float, ...] = ()
    if other_wave > 0:
        blue_share = row["LYA_BLUERATIO"] / (1 + row["LYA_BLUERATIO"])
        other_flux = flux * (blue_share if other_wave < wave else 1 - blue_share)
        other = _peak(other_flux, other_wave, row["LYA_FIT_FWHM2"] / FWHM_PER_SIGMA)
        flux -= other_flux
    values = [*_peak(flux, wave, sigma_kms), 0, row["LYA_ASYM"], *other]
    return np.array(values, float), float(row["LYA_FIT_FLOOR"])


def _peak(flux: float, wave: float, sigma_kms: float) -> tuple[float, float, float]:
    centre = pixel_at(float(wave))
    return flux / STEP, centre, max(sigma_kms / kms_per_pixel(centre), MIN_SIGMA)
