"""Each searched row's depth: the few numbers from which ``completeness`` works."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..datamodel.catalog import DEPTH, DEPTH_BANDS, DEPTH_PARTS, DEPTH_SCALE
from ..datamodel.columns import dtype_of
from ..grid import ARMS, NOMINAL_LSF_SIGMA_PIX, NPIX, STEP, pixel_of
from ..jit import kernel
from ..lines import C_KMS, FWHM_PER_SIGMA, LYA
from ..model.sensitivity import REFERENCE_FWHM_KMS, Response, Sensitivity
from ..model.spec import CELL_PIX
from ..scope import Scope
from .companions import oii_is_checked
from .continuum import SIGMAS, SKY_ERROR, brightest
from .window import weighted_sums

#: log10 of the catalog's unit of flux, in erg/s/cm2.
LOG_FLUX_UNIT = -17
#: The column for each term of a Curve, and what it is multiplied by there.
CURVE_COLUMNS = {
    "DEPTH_STEEP": DEPTH_SCALE,
    "DEPTH_SLOPE": DEPTH_SCALE,
    "DEPTH_NARROW": 1,
    "DEPTH_BROAD": 1,
    "DEPTH_CEILING": DEPTH_SCALE,
}
_PARTS_PER_BAND = DEPTH_PARTS // len(DEPTH_BANDS)
_BAND_BITS = ((1 << _PARTS_PER_BAND) - 1) << _PARTS_PER_BAND * np.arange(len(DEPTH_BANDS))
_BAND_MEAN = np.full(len(DEPTH_BANDS), 1 / len(DEPTH_BANDS))
# A cell with less than this share of its band's mean weight is a gap. The B arm's first cell,
# though sound, has a tenth.
_DEAD = 0.03
_RANGE_MARGIN = 3.0  # Å. The search may place a line on the range's very edge just beyond it.
_CONTINUUM_PIX = 11 * CELL_PIX  # The gate's continuum is a median over as many.
_LARGEST = np.iinfo(np.int16).max


@dataclass(frozen=True)
class _Layout:
    """What the rows of one search share."""

    edges: np.ndarray  #: Of the parts, in cells.
    unchecked: int  #: The parts in which any line would be UNCHECKED.
    centres: np.ndarray  #: Of the bands, in Å.
    response: Response  #: In each band.


def depth_columns(
    cell_ivar: np.ndarray,
    continuum: np.ndarray,
    scope: Scope,
    sensitivity: Sensitivity,
    arms: tuple[str, ...],
) -> np.ndarray:
    """The DEPTH columns, from rows' summed ivar and continuum in each cell of the common grid."""
    layout, rows = _layout(scope, sensitivity, arms), np.zeros(len(cell_ivar), dtype_of(DEPTH))
    (ivar, level), gaps = np.zeros((2, len(rows), len(DEPTH_BANDS))), np.zeros(len(rows), np.int64)
    _average_bands(cell_ivar, continuum, layout.edges, ivar, level, gaps)
    half_snr, curve = layout.response.on(level * np.sqrt(ivar))
    with np.errstate(divide="ignore"):
        error = flux_error(observed_sigma_pix(layout.centres, REFERENCE_FWHM_KMS), ivar)
        depths = -DEPTH_SCALE * (np.log10(half_snr * error) + LOG_FLUX_UNIT)
        margin = SIGMAS * np.sqrt(1 / (ivar * _CONTINUUM_PIX) + SKY_ERROR**2)
    flagged = (level < -margin) | (level > brightest(layout.centres) + margin)
    rows["DEPTH_GAPS"] = gaps | layout.unchecked | flagged @ _BAND_BITS
    rows["DEPTH_ZMIN"], rows["DEPTH_ZMAX"] = (wave / LYA - 1 for wave in scope.waves)
    for name, values in zip(DEPTH_BANDS, np.rint(depths).clip(0, _LARGEST).T):
        rows[name] = values
    for (name, scale), term in zip(CURVE_COLUMNS.items(), curve, strict=True):
        rows[name] = np.rint(scale * np.dot(term, _BAND_MEAN)).clip(-_LARGEST, _LARGEST)
    return rows


def line_completeness(
    measured: np.ndarray, wave: np.ndarray, scope: Scope, sensitivity: Sensitivity
) -> np.ndarray:
    """The chance of GOOD_LAE for lines like some MEASUREMENTs, each in its own spectrum's noise."""
    half_snr, curve = sensitivity.response(wave, scope).on(measured["continuum_snr"])
    chance = curve.chance(measured["snr"] / half_snr, measured["filter_fwhm_kms"])
    searched = np.abs(wave - np.clip(wave, *scope.waves)) < _RANGE_MARGIN
    return np.where(measured["flux"][:, 1] > 0, chance * searched, np.nan)


def observed_sigma_pix(wave: np.ndarray, fwhm_kms: np.ndarray | float) -> np.ndarray:
    """The width of a Gaussian line through a typical spectrograph."""
    return np.hypot(fwhm_kms / FWHM_PER_SIGMA / C_KMS * wave / STEP, NOMINAL_LSF_SIGMA_PIX)


def flux_error(sigma_pix: np.ndarray, ivar: np.ndarray | float) -> np.ndarray:
    """The flux at which a Gaussian line has an optimal S/N of 1."""
    return STEP * np.sqrt(2 * math.sqrt(math.pi) * sigma_pix / ivar)


@lru_cache(maxsize=8)
def _layout(scope: Scope, sensitivity: Sensitivity, arms: tuple[str, ...]) -> _Layout:
    edges = np.linspace(*scope.waves, DEPTH_PARTS + 1)
    waves = (edges[1:] + edges[:-1]) / 2
    centres, *terms = (
        values.reshape(-1, _PARTS_PER_BAND).mean(axis=1)
        for values in (waves, *sensitivity.response(waves, scope))
    )
    return _Layout(pixel_of(edges) / CELL_PIX, _unchecked(waves, arms), centres, Response(*terms))


def _unchecked(waves: np.ndarray, arms: tuple[str, ...]) -> int:
    """A bit for each of ``waves`` at which a line would be UNCHECKED for want of a camera."""
    ivar = np.zeros(NPIX, np.float32)
    for arm in arms:
        ivar[ARMS[arm].span] = 1
    return sum(1 << n for n, wave in enumerate(waves) if not oii_is_checked(ivar, wave))


@kernel
def _average_bands(
    cell_ivar: np.ndarray,
    continuum: np.ndarray,
    edges: np.ndarray,
    ivar: np.ndarray,
    level: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """Fill in each band's mean ``ivar`` and continuum ``level``, and the bits of its dead parts."""
    for row in range(len(cell_ivar)):
        for band in range(ivar.shape[1]):
            first = band * _PARTS_PER_BAND
            start, end = edges[first], edges[first + _PARTS_PER_BAND]
            total, length, lowest = _sum_above(cell_ivar, row, start, end, 0.0)
            least = _DEAD * total / (end - start)
            if lowest <= least:
                total, length, _ = _sum_above(cell_ivar, row, start, end, least)
                for part in range(first, first + _PARTS_PER_BAND):
                    low, high = edges[part], edges[part + 1]
                    if _sum_above(cell_ivar, row, low, high, least)[1] < (high - low) / 2:
                        gaps[row] |= 1 << part
            if total > 0:
                light, weight = weighted_sums(
                    continuum[row], cell_ivar[row], int(start), math.ceil(end)
                )
                ivar[row, band], level[row, band] = total / length / CELL_PIX, light / weight


@kernel
def _sum_above(
    cell_ivar: np.ndarray, row: int, start: float, end: float, least: float
) -> tuple[float, float, float]:
    """From ``start`` to ``end``: the sum and length of the cells above ``least``; the lowest."""
    total, length, lowest = 0.0, 0.0, np.inf
    for cell in range(int(start), math.ceil(end)):
        value, inside = cell_ivar[row, cell], min(cell + 1, end) - max(cell, start)
        lowest = min(lowest, value)
        if value > least:
            total, length = total + inside * value, length + inside
    return total, length, lowest
