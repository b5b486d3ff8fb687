"""Each searched row's depth: the few numbers from which ``completeness`` works."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..datamodel.catalog import DEPTH, DEPTH_BANDS, DEPTH_PARTS, DEPTH_SCALE
from ..datamodel.columns import empty_table
from ..grid import ARMS, NOMINAL_LSF_SIGMA_PIX, NPIX, STEP, pixel_of
from ..jit import kernel
from ..lines import C_KMS, FWHM_PER_SIGMA, LYA
from ..model.sensitivity import REFERENCE_FWHM_KMS, Curve, Sensitivity
from ..model.spec import CELL_PIX
from ..scope import Scope
from .companions import oii_is_checked
from .continuum import SIGMAS, SKY_ERROR, brightest

#: log10 of the catalog's unit of flux, in erg/s/cm2.
LOG_FLUX_UNIT = -17
_PARTS_PER_BAND = DEPTH_PARTS // len(DEPTH_BANDS)
# A cell with less than this share of its band's mean weight is a gap. The B arm's first cell,
# though sound, has a tenth.
_DEAD = 0.03
_RANGE_MARGIN = 3.0  # Å. The search may place a line on the range's very edge just beyond it.
_DEEPEST = np.iinfo(np.int16).max


@dataclass(frozen=True)
class _Layout:
    """What the rows of one search share."""

    row: np.ndarray  #: The DEPTH columns, but for the bands.
    edges: np.ndarray  #: Of the parts, in cells.
    log_limits: np.ndarray  #: log10 of each band's limit in erg/s/cm2, for an ivar of 1.
    brightest: np.ndarray  #: The continuum above which a line in each band is FOREGROUND.


def depth_columns(
    cell_ivar: np.ndarray,
    continuum: np.ndarray,
    scope: Scope,
    sensitivity: Sensitivity,
    arms: tuple[str, ...],
) -> np.ndarray:
    """The DEPTH columns, from rows' summed ivar and continuum in each cell of the common grid."""
    layout = _layout(scope, sensitivity, arms)
    bands = np.zeros((len(DEPTH_BANDS), len(cell_ivar)), np.int16)
    gaps = np.zeros(len(cell_ivar), np.int64)
    _depths(cell_ivar, layout.edges, layout.log_limits, bands, gaps)
    _mark_wrong_continua(cell_ivar, continuum, layout.edges, layout.brightest, gaps)
    rows = np.repeat(layout.row.view(f"V{layout.row.itemsize}"), len(gaps)).view(layout.row.dtype)
    rows["DEPTH_GAPS"] |= gaps
    for name, values in zip(DEPTH_BANDS, bands):
        rows[name] = values
    return rows


def line_completeness(
    measured: np.ndarray, wave: np.ndarray, scope: Scope, sensitivity: Sensitivity
) -> np.ndarray:
    """The chance of GOOD_LAE for lines like some MEASUREMENTs, each in its own spectrum's noise."""
    margin = measured["snr"] / sensitivity.half_snr(wave, scope)
    chance = sensitivity.curve(wave, scope).chance(margin, measured["filter_fwhm_kms"])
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
    curve = Curve(*(float(np.mean(term)) for term in sensitivity.curve(waves, scope)))
    row = empty_table(DEPTH, 1)
    row["DEPTH_ZMIN"], row["DEPTH_ZMAX"] = (wave / LYA - 1 for wave in scope.waves)
    row["DEPTH_GAPS"] = _unchecked(waves, arms)
    for name, value in {
        "STEEP": curve.steepness * DEPTH_SCALE,
        "SLOPE": curve.slope * DEPTH_SCALE,
        "CEILING": curve.ceiling * DEPTH_SCALE,
        "NARROW": curve.narrow_kms,
        "BROAD": curve.broad_kms,
    }.items():
        row[f"DEPTH_{name}"] = np.clip(np.rint(value), -_DEEPEST, _DEEPEST)
    centres, snr = (
        values.reshape(-1, _PARTS_PER_BAND).mean(axis=1)
        for values in (waves, sensitivity.half_snr(waves, scope))
    )
    limits = snr * flux_error(observed_sigma_pix(centres, REFERENCE_FWHM_KMS), 1)
    log_limits = np.log10(limits) + LOG_FLUX_UNIT
    return _Layout(row, pixel_of(edges) / CELL_PIX, log_limits, brightest(centres))


def _unchecked(waves: np.ndarray, arms: tuple[str, ...]) -> int:
    """A bit for each of ``waves`` at which a line would be UNCHECKED for want of a camera."""
    ivar = np.zeros(NPIX, np.float32)
    for arm in arms:
        ivar[ARMS[arm].span] = 1
    return sum(1 << n for n, wave in enumerate(waves) if not oii_is_checked(ivar, wave))


@kernel
def _depths(
    cell_ivar: np.ndarray,
    edges: np.ndarray,
    log_limits: np.ndarray,
    bands: np.ndarray,
    gaps: np.ndarray,
) -> None:
    for row in range(len(cell_ivar)):
        for band in range(len(bands)):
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
                depth = math.log10(total / length / CELL_PIX) / 2 - log_limits[band]
                bands[band, row] = min(max(round(DEPTH_SCALE * depth), 1), _DEEPEST)


@kernel
def _mark_wrong_continua(
    cell_ivar: np.ndarray,
    continuum: np.ndarray,
    edges: np.ndarray,
    most: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """Make a gap of each band in which a line would be FOREGROUND, or have BAD_CONTINUUM."""
    for row in range(len(gaps)):
        for band in range(len(most)):
            first, total, weight = band * _PARTS_PER_BAND, 0.0, 1e-30
            for cell in range(int(edges[first]), math.ceil(edges[first + _PARTS_PER_BAND])):
                total += continuum[row, cell] * cell_ivar[row, cell]
                weight += cell_ivar[row, cell]
            margin = SIGMAS * math.sqrt(1 / weight + SKY_ERROR**2)
            if not -margin < total / weight < most[band] + margin:
                gaps[row] |= ((1 << _PARTS_PER_BAND) - 1) << first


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
