"""Catalog columns from the direct measurements: redshifts, ratios, EW and luminosity."""

from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev

from ..datamodel.catalog import COMPANION_LINES, MEASURED
from ..datamodel.columns import empty_table
from ..lines import C_KMS, LYA
from .measure import redshift, systemic_guess

_CONTINUUM_SNR, _LIMIT_SIGMAS = 3.0, 2.0
_REDSHIFTS = (1.9, 7.2)  # All at which Lyman alpha lies on the grid, and a little more.
_MAX_EBV = 10.0  # Over 40 magnitudes in the B arm: any more would only overflow.


def measured_columns(expected: np.ndarray, measured: np.ndarray, ebv: np.ndarray) -> np.ndarray:
    """The MEASURED columns of EXPECTED lines, from their MEASUREMENTs."""
    rows = empty_table(MEASURED, len(expected))
    rows["Z_LYA"], rows["Z_LYA_ERR"] = redshift(expected), expected["wave_err"] / LYA
    pairs = {
        "LYA_FLUX": "flux",
        "LYA_SIGMA": "sigma_kms",
        "LYA_BOXFLUX": "box",
        "LYA_CONT": "continuum",
        "LYA_FWHM": "fwhm_kms",
        "LYA_ASYM": "skew",
        "LYA_PEAKSEP": "apart_kms",
        "LYA_BLUERATIO": "blue_ratio",
    }
    for column, name in pairs.items():
        rows[column], rows[f"{column}_IVAR"] = measured[name].T
    for n, line in enumerate(COMPANION_LINES):
        rows[f"{line}_FLUX"], rows[f"{line}_FLUX_IVAR"] = measured["companions"][:, n].T
    rows["LYA_SNR"] = measured["flux"][:, 0] * np.sqrt(measured["flux"][:, 1])
    rows["LYA_CHI2"], rows["LYA_FIT_FLUX"] = measured["chi2"], measured["fit_flux"]
    rows["LYA_FIT_WAVE"], rows["LYA_FIT_WAVE2"] = measured["fit_waves"].T
    rows["LYA_FIT_FWHM2"], rows["LYA_FIT_FLOOR"] = measured["other_fwhm_kms"], measured["floor"]
    with np.errstate(divide="ignore", invalid="ignore"):
        _fill_systemic(rows, expected, measured)
        _fill_equivalent_width(rows, measured["box"], measured["continuum"])
        _fill_luminosity(rows, measured, expected["forced"], ebv)
        civ = measured["companions"][:, COMPANION_LINES.index("CIV")]
        rows["CIV_LYA_RATIO"], rows["CIV_LYA_RATIO_ERR"] = _ratio(civ, measured["flux"])
    return rows


def log_dust_transmission(wave: np.ndarray, ebv: np.ndarray) -> np.ndarray:
    """log10 of the Milky Way's transmission (Fitzpatrick 1999)."""
    return np.interp(wave, *_extinction_curve()) * usable_ebv(ebv)


def usable_ebv(ebv: np.ndarray) -> np.ndarray:
    """E(B-V), with 0 for placeholders, and at most _MAX_EBV."""
    return np.where(np.isfinite(ebv), np.clip(ebv, 0, _MAX_EBV), 0)


@cache
def _extinction_curve() -> tuple[np.ndarray, np.ndarray]:
    from desiutil.dust import dust_transmission

    wave = np.linspace(3500, 9900, 641)
    return wave, np.log10(dust_transmission(wave, 1.0))


@cache
def _log_area_cm2() -> Chebyshev:
    """log10(4 pi D_L^2) against ln z. Astropy integrates anew for every redshift."""
    from astropy.cosmology import Planck18

    def exact(log_z: np.ndarray) -> np.ndarray:
        distance = Planck18.luminosity_distance(np.exp(log_z)).to_value("cm")
        return np.log10(4 * np.pi * distance**2)

    return Chebyshev.interpolate(exact, 5, domain=np.log(_REDSHIFTS))


def _ratio(top: np.ndarray, bottom: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ratio of two (value, ivar) pairs and its error; NaN unless both were measured."""
    ratio = np.where((top[:, 1] > 0) & (bottom[:, 1] > 0), top[:, 0] / bottom[:, 0], np.nan)
    return ratio, np.sqrt(1 / top[:, 1] + ratio**2 / bottom[:, 1]) / np.abs(bottom[:, 0])


def _fill_systemic(rows: np.ndarray, expected: np.ndarray, measured: np.ndarray) -> None:
    """From another line; else midway between two peaks; else by the usual offset.

    Verhamme et al. (2018) find the midpoint good to 100 km/s, as much as a galaxy's offset varies.
    """
    (z_line, line_ivar), (z_peaks, peaks_ivar) = measured["z_companion"].T, measured["z_peaks"].T
    seen, double = line_ivar > 0, peaks_ivar > 0
    scatter = expected["offset_scatter_kms"] * (1 + rows["Z_LYA"]) / C_KMS
    given = np.where(expected["forced"], 0, rows["Z_LYA_ERR"])
    error = np.hypot(np.where(double, peaks_ivar**-0.5, given), scatter)
    rows["Z_SYS"] = np.where(seen, z_line, np.where(double, z_peaks, systemic_guess(expected)))
    rows["Z_SYS_ERR"] = np.where(seen, line_ivar**-0.5, error)
    line = np.array(COMPANION_LINES)[measured["companion"]]
    rows["Z_SYS_FROM"] = np.where(seen, line, np.where(double, "PEAKS", "OFFSET"))


def _fill_equivalent_width(rows: np.ndarray, box: np.ndarray, continuum: np.ndarray) -> None:
    stretch, (level, level_ivar) = 1 + rows["Z_LYA"], continuum.T
    ew, error = _ratio(box, continuum)
    measured = (box[:, 1] > 0) & (level_ivar > 0)
    detected = measured & (level * np.sqrt(level_ivar) > _CONTINUUM_SNR)
    rows["LYA_EW"] = np.where(detected, ew / stretch, 0)
    rows["LYA_EW_IVAR"] = np.where(detected, (stretch / error) ** 2, 0)
    limit = box[:, 0] / (np.maximum(level, 0) + _LIMIT_SIGMAS / np.sqrt(level_ivar)) / stretch
    rows["LYA_EW_LIMIT"] = np.where(measured & ~detected, np.maximum(limit, 0), 0)


def _fill_luminosity(
    rows: np.ndarray, measured: np.ndarray, forced: np.ndarray, ebv: np.ndarray
) -> None:
    # Noise, or a trough beside a faint line, can cancel the box's sum: then the fit stands in.
    use_box = (measured["box"][:, 0] > 0) | forced
    flux, ivar = np.where(use_box[:, None], measured["box"], measured["flux"]).T
    z, flux = rows["Z_LYA"], np.where(flux > 0, flux, np.nan)
    dust = log_dust_transmission(LYA * (1 + z), ebv)
    rows["LYA_LOGLUM"] = np.log10(flux) - 17 - dust + _log_area_cm2()(np.log(z))
    rows["LYA_LOGLUM_ERR"] = 1 / (np.log(10) * flux * np.sqrt(ivar))
