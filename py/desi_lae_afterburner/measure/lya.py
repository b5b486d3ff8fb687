"""All the direct measurements of one Lyman-alpha line and its companions."""

import math

import numpy as np

from ..grid import NOMINAL_LSF_SIGMA_PIX, STEP
from ..jit import kernel
from ..lines import FWHM_PER_SIGMA, LYA
from .box import Box, box_flux
from .companions import measure_companions, oii_is_checked
from .continuum import continuum_snr
from .fitting import (
    CENTRE,
    CENTRE2,
    CONTINUUM,
    FLUX,
    FLUX2,
    SIGMA,
    SIGMA2,
    SKEW,
    Fit,
    succeeded,
    variance_of,
)
from .floor import BOX_KMS, floor_at
from .gaussian import fit_fixed, fit_gaussian, fit_reach
from .profile import MAX_APART_KMS, fit_profile, observed_top
from .window import SINGLE, Window, cut_window, kms_per_pixel, pixel_at, wave_at, weighted_sums

#: Where a measurement starts.
GUESS = np.dtype(
    [
        ("index", "i8"),  # Of the spectrum.
        ("wave", "f8"),
        ("sigma_pix", "f8"),
        ("z_sys", "f8"),
        ("broad", "?"),
        ("forced", "?"),  # Unless a line is clear, the fit may then neither move nor widen.
    ],
    align=True,
)
#: Each pair is a value and its inverse variance, which is 0 where nothing was measured.
MEASUREMENT = np.dtype(
    [
        ("flux", "f8", 2),
        ("sigma_kms", "f8", 2),
        ("chi2", "f8"),
        ("box", "f8", 2),
        ("continuum", "f8", 2),
        ("companions", "f8", (4, 2)),  # In the order of datamodel.COMPANION_LINES.
        ("fwhm_kms", "f8", 2),
        ("skew", "f8", 2),
        ("apart_kms", "f8", 2),
        ("blue_ratio", "f8", 2),
        ("fit_flux", "f8"),  # From here to the floor: the model that the box relied on.
        ("fit_waves", "f8", 2),  # Of the main peak, and of the other or 0.
        ("other_fwhm_kms", "f8"),
        ("floor", "f8"),
        ("snr", "f8"),  # That model's matched-filter S/N ...
        ("filter_fwhm_kms", "f8"),  # ... and the width of a Gaussian with the same flux and S/N.
        ("continuum_snr", "f8"),  # In a pixel, around the line.
        ("z_peaks", "f8", 2),  # Midway between two peaks.
        ("z_companion", "f8", 2),
        ("companion", "i8"),  # Which one gave that.
        ("covered", "f8"),  # The share of the line on good pixels.
        ("oii_checked", "?"),
    ],
    align=True,
)

# Only a quasar's line is as wide. A profile of one or two peaks says nothing about it.
_BROAD_SIGMA_KMS = 1000.0
_FREE_FIT_SNR = 5.0
_WIDE_FILTER = 2.5  # A forced line is also sought this much wider: it may be broad, or off centre.
_REFIT_REACH = 1.2  # A line that proves to need so much more room is fitted again.
_BOX_SIGMAS = 3.0
_PROFILE_REACH_KMS = MAX_APART_KMS + 500.0  # Room for the farthest second peak.
_SHAPED_FLOOR_CHI2 = 9.0  # A floor this far from flat is taken off, and the profile fitted again.
_FEATURE_SIGMAS = 2.5  # A second peak must stand this far above a rough continuum's own bumps.
# A lower red peak than this is more often a bump on the tail: the dip does not mark the galaxy.
_MAX_BLUE_RATIO = 4.0
_CONTINUUM_RANGE = (1265.0, 1380.0)  # Clear of NV and of SiIV.


@kernel
def measure_lines(
    flux: np.ndarray,
    ivar: np.ndarray,
    diagonals: np.ndarray,
    guesses: np.ndarray,
    chosen: np.ndarray,
    results: np.ndarray,
) -> None:
    """Fill in the MEASUREMENT of each ``chosen`` GUESS. ``diagonals`` has a row for each chosen."""
    for n in range(len(chosen)):
        guess, out, matrix = guesses[chosen[n]], results[chosen[n]], diagonals[n]
        f, w, top = flux[guess["index"]], ivar[guess["index"]], pixel_at(guess["wave"])
        _continuum(f, w, guess["wave"], out["continuum"])
        out["continuum_snr"] = continuum_snr(f, w, top)
        out["oii_checked"] = oii_is_checked(w, guess["wave"])
        gaussian, free = _gaussian(f, w, matrix, top, guess["sigma_pix"], guess["forced"])
        if not succeeded(gaussian):
            continue
        kms = kms_per_pixel(top)
        _record(gaussian, FLUX, STEP, out["flux"])
        _record(gaussian, SIGMA, kms, out["sigma_kms"])
        out["chi2"], sigma_kms = gaussian.chi2 / gaussian.freedom, out["sigma_kms"][0]
        narrow = sigma_kms < _BROAD_SIGMA_KMS and not guess["broad"]
        _whole_line(f, w, matrix, top, gaussian, free and narrow, out)
        z = out["z_peaks"][0] if out["z_peaks"][1] > 0 else guess["z_sys"]
        out["companion"], out["z_companion"][0], out["z_companion"][1] = measure_companions(
            f, w, matrix, z, sigma_kms, out["companions"]
        )


@kernel
def _gaussian(
    flux: np.ndarray,
    ivar: np.ndarray,
    diagonals: np.ndarray,
    top: float,
    sigma: float,
    forced: bool,
) -> tuple[Fit, bool]:
    """The line's Gaussian, and whether its centre and width were free."""
    fixed = Fit(np.array([0.0, top, sigma, 0.0]), np.zeros((4, 4)), 0.0, 1)
    if forced:
        line, weight, floor = fit_fixed(flux, ivar, diagonals, top, sigma, SINGLE, 0.0)
        fixed.values[FLUX], fixed.values[CONTINUUM] = line, floor
        fixed.covariance[FLUX, FLUX] = 1 / weight if weight > 0 else 0
        wide = fit_fixed(flux, ivar, diagonals, top, _WIDE_FILTER * sigma, SINGLE, 0.0)
        if max(line * math.sqrt(weight), wide[0] * math.sqrt(wide[1])) < _FREE_FIT_SNR:
            return fixed, False
    reach = fit_reach(top, sigma)
    fit = fit_gaussian(flux, ivar, diagonals, top, sigma, reach, SINGLE)
    needed = fit_reach(top, fit.values[SIGMA])
    if needed > _REFIT_REACH * reach:
        fit = fit_gaussian(flux, ivar, diagonals, top, fit.values[SIGMA], needed, SINGLE)
    return (fit, True) if succeeded(fit) and fit.values[FLUX] > 0 else (fixed, False)


@kernel
def _whole_line(
    flux: np.ndarray,
    ivar: np.ndarray,
    diagonals: np.ndarray,
    top: float,
    gaussian: Fit,
    with_profile: bool,
    out: np.void,
) -> None:
    """Fit the profile and the floor, each on the other, and sum the line."""
    kms = kms_per_pixel(top)
    least = max(BOX_KMS / kms, _extent(gaussian.values, FLUX, top))
    most = least + (_PROFILE_REACH_KMS - BOX_KMS) / kms if with_profile else least
    window, fit, reach = cut_window(flux, ivar, diagonals, top, most, 1), gaussian, least
    least_flux = 0.0
    for again in (False, True):
        if with_profile:
            profile = fit_profile(window, gaussian.values, least_flux)
            fit = profile if succeeded(profile) else gaussian
        if len(fit.values) > FLUX2:
            widest = max(_extent(fit.values, FLUX, top), _extent(fit.values, FLUX2, top))
            reach = min(max(least, widest), most)
        box = box_flux(flux, ivar, window, fit, top, reach)
        if again or not with_profile:
            break
        least_flux = _FEATURE_SIGMAS * box.floor.feature
        doubtful = len(fit.values) > FLUX2 and fit.values[FLUX2] < least_flux
        if not _flatten(window, box, top, reach) and not doubtful:
            break
        reach = least
    out["box"][0], out["box"][1] = box.flux * STEP * (box.ivar > 0), box.ivar / STEP**2
    out["covered"], out["floor"] = box.covered, fit.values[CONTINUUM]
    _record_model(fit, window, box.line, out)


@kernel
def _extent(values: np.ndarray, peak: int, top: float) -> float:
    """How far from ``top`` the peak extends whose parameters begin at ``peak``."""
    return _BOX_SIGMAS * values[peak + SIGMA] + abs(values[peak + CENTRE] - top)


@kernel
def _flatten(window: Window, box: Box, top: float, reach: float) -> bool:
    """If the floor is clearly not flat, level it in ``window`` at its height under the line."""
    floor, mean = np.empty(len(window.flux)), 0.0
    for i in range(len(floor)):
        floor[i] = floor_at(box.floor, top, reach, window.first + i)
        mean += floor[i] * window.ivar[i]
    mean, chi2 = mean / window.ivar.sum(), 0.0
    for i in range(len(floor)):
        chi2 += window.ivar[i] * (floor[i] - mean) ** 2
    if not chi2 > _SHAPED_FLOOR_CHI2:
        return False
    under = floor_at(box.floor, top, reach, top)
    for i in range(len(floor)):
        window.flux[i] -= floor[i] - under
    return True


@kernel
def _record(fit: Fit, parameter: int, unit: float, pair: np.ndarray) -> None:
    variance = fit.covariance[parameter, parameter]
    pair[0], pair[1] = fit.values[parameter] * unit, 1 / (variance * unit**2) if variance > 0 else 0


@kernel
def _record_model(fit: Fit, window: Window, line: np.ndarray, out: np.void) -> None:
    values, kms = fit.values, kms_per_pixel(fit.values[CENTRE])
    out["fit_flux"], out["fit_waves"][0] = values[FLUX] * STEP, wave_at(values[CENTRE])
    if len(values) > SKEW:
        _record(fit, SIGMA, kms * FWHM_PER_SIGMA, out["fwhm_kms"])
        _record(fit, SKEW, 1.0, out["skew"])
    if len(values) > FLUX2:
        _record_peaks(fit, out)
    power, weighted = 0.0, 0.0
    for i in range(len(line)):
        power, weighted = power + line[i] ** 2, weighted + window.ivar[i] * line[i] ** 2
    if out["fit_flux"] > 0 and power > 0:
        # Each parameter of the shape has soaked up one unit of the noise's chi-squared.
        out["snr"] = math.sqrt(max(weighted - max(len(values) - 2, 0), 0))
        observed = line.sum() ** 2 / (2 * math.sqrt(math.pi) * power)
        intrinsic = math.sqrt(max(observed**2 - NOMINAL_LSF_SIGMA_PIX**2, 0))
        out["filter_fwhm_kms"] = intrinsic * kms * FWHM_PER_SIGMA


@kernel
def _record_peaks(fit: Fit, out: np.void) -> None:
    values = fit.values
    out["fit_flux"] += values[FLUX2] * STEP
    out["fit_waves"][1] = wave_at(values[CENTRE2])
    out["other_fwhm_kms"] = values[SIGMA2] * kms_per_pixel(values[CENTRE2]) * FWHM_PER_SIGMA
    blue, red = (FLUX, FLUX2) if values[CENTRE] < values[CENTRE2] else (FLUX2, FLUX)
    (low, low_slopes), (high, high_slopes) = observed_top(values, blue), observed_top(values, red)
    middle, slopes = (low + high) / 2, np.zeros(len(values))
    kms, ratio = kms_per_pixel(middle), values[blue] / values[red]
    out["apart_kms"][0] = (high - low) * kms
    out["apart_kms"][1] = 1 / (variance_of(fit, high_slopes - low_slopes) * kms**2)
    slopes[blue], slopes[red] = 1 / values[red], -ratio / values[red]
    out["blue_ratio"][0], out["blue_ratio"][1] = ratio, 1 / variance_of(fit, slopes)
    if ratio < _MAX_BLUE_RATIO:
        out["z_peaks"][0] = wave_at(middle) / LYA - 1
        out["z_peaks"][1] = 4 / variance_of(fit, high_slopes + low_slopes) * (LYA / STEP) ** 2


@kernel
def _continuum(flux: np.ndarray, ivar: np.ndarray, wave: float, pair: np.ndarray) -> None:
    """The weighted mean redward of a line at ``wave``."""
    blue, red = _CONTINUUM_RANGE
    first, last = int(pixel_at(blue * wave / LYA)), int(pixel_at(red * wave / LYA))
    total, weight = weighted_sums(flux, ivar, first, last)
    if weight > 0:
        pair[0], pair[1] = total / weight, weight
