"""The chance that a line would be GOOD_LAE in a searched spectrum, from the catalog alone."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..datamodel.catalog import DEPTH, DEPTH_BANDS, DEPTH_PARTS, DEPTH_SCALE, ROW_WARNINGS
from ..datamodel.columns import FLUX_UNIT
from ..errors import LaeError
from ..grid import NPIX, pixel_of
from ..lines import LYA
from ..model.sensitivity import REFERENCE_FWHM_KMS, Curve
from ..noise import typical_ivar
from .depth import CURVE_COLUMNS, LOG_FLUX_UNIT, flux_error, observed_sigma_pix

_COLUMNS = ("LAE_WARN", *(column.name for column in DEPTH))
_CHUNK = 8192  # Rows whose temporary arrays fit in the processor's cache.
_EDGE = 1e-6  # In redshift: the range's ends are stored in single precision.
# A Gaussian line's weight spreads as far as that of a box of this half-width, in sigmas.
_WEIGHT_REACH = 1.22


def completeness(table: Any, z: ArrayLike, flux: ArrayLike, fwhm: ArrayLike) -> np.ndarray:
    """For each row of a catalog, the chance that a given Lyman-alpha line would be ``GOOD_LAE``.

    Parameters
    ----------
    table : astropy.table.Table or structured array
        Rows of catalogs, from any searches. Only ``LAE_WARN`` and the ``DEPTH_`` columns are read.
    z : float or array
        The redshift of the line's peak.
    flux : float or array
        Its flux as observed, in 1e-17 erg/s/cm², unless it has a unit.
    fwhm : float or array
        Its intrinsic width, as that of a Gaussian, in km/s unless it has a unit.

    Returns
    -------
    numpy.ndarray
        The arguments broadcast against the rows: fluxes of shape (k, 1) give (k, rows). It is 0
        outside a row's range of redshift and where its warnings rule out ``GOOD_LAE``, and NaN
        for a NaN argument and for a row of format 1, which has no depth.

    Raises
    ------
    LaeError
        If a column is missing, or the shapes do not match.
    """
    missing = [name for name in _COLUMNS if name not in (table.dtype.names or ())]
    if missing:
        raise LaeError(
            f"completeness: the table has no column {missing[0]}. Keep LAE_WARN and all the DEPTH_ "
            "columns; a catalog of format 1 has none, and must be made again"
        )
    lines = {"z": _plain(z, ""), "flux": _plain(flux, FLUX_UNIT), "fwhm": _plain(fwhm, "km/s")}
    arrays = {**lines, **{name: _filled(table[name]) for name in _COLUMNS}}
    try:
        np.broadcast_shapes(*(array.shape for array in arrays.values()))
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in lines.items())
        raise LaeError(f"completeness: {shapes} do not match {len(table)} rows") from None
    chunks = np.nditer(
        [*arrays.values(), None],
        ["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=[*(array.dtype.newbyteorder("=") for array in arrays.values()), np.dtype("f8")],
        buffersize=_CHUNK,
    )
    with chunks, np.errstate(all="ignore"):
        for *values, out in chunks:
            out[...] = _chance(dict(zip(arrays, values)))
        return chunks.operands[-1]


def flux_limit(catalog: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Each row's DEPTH_n for the band that holds its ``z``, as a flux. Without data, infinite."""
    band = (_place(catalog, z) * len(DEPTH_BANDS)).astype(np.int64)
    return _limit(catalog, band)


def _place(rows: Any, z: np.ndarray) -> np.ndarray:
    """Where ``z`` lies in each row's range: from 0 to just under 1."""
    low, high = rows["DEPTH_ZMIN"].astype(float), rows["DEPTH_ZMAX"].astype(float)
    return np.nan_to_num((z - low) / (high - low)).clip(0, 1 - 1e-9)


def _limit(rows: Any, band: np.ndarray) -> np.ndarray:
    depth = np.choose(band, [rows[name] for name in DEPTH_BANDS])
    return np.where(depth > 0, np.exp(np.log(10) * (-depth / DEPTH_SCALE - LOG_FLUX_UNIT)), np.inf)


def _plain(values: Any, unit: str) -> np.ndarray:
    """Floats in ``unit``, with NaN under any mask."""
    scale = values.unit.to(unit) if getattr(values, "unit", None) else 1
    return np.where(np.ma.getmask(values), np.nan, np.asarray(values, float) * scale)


def _filled(column: Any) -> np.ndarray:
    """A column as an array. A join masks the rows that it adds: they get no depth."""
    values = np.asarray(column)
    if not np.ma.is_masked(column):
        return values
    return np.where(np.ma.getmask(column), np.nan if values.dtype.kind == "f" else 0, values)


def _chance(rows: dict[str, np.ndarray]) -> np.ndarray:
    z, low, high = rows["z"], rows["DEPTH_ZMIN"].astype(float), rows["DEPTH_ZMAX"].astype(float)
    place = _place(rows, z)
    band, part = ((place * count).astype(np.int64) for count in (len(DEPTH_BANDS), DEPTH_PARTS))
    band_width = LYA * (high - low) / len(DEPTH_BANDS)
    band_start = LYA * (1 + low) + band * band_width
    limit = _limit(rows, band)
    limit *= _harder(LYA * (1 + z), rows["fwhm"], band_start, band_start + band_width)
    curve = Curve(*(rows[name] / float(scale) for name, scale in CURVE_COLUMNS.items()))
    searched = (z >= low - _EDGE) & (z <= high + _EDGE) & np.isfinite(limit)
    searched &= rows["DEPTH_GAPS"].astype(np.int64) >> part & 1 == 0
    chance = np.where(searched, curve.chance(rows["flux"] / limit, rows["fwhm"]), 0)
    chance[np.isnan(low + z + rows["flux"] + rows["fwhm"])] = np.nan
    return np.where(rows["LAE_WARN"].astype(np.int64) & ROW_WARNINGS.value, 0, chance)


def _harder(wave: np.ndarray, fwhm: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """A line's flux error over that of its band's reference line, under DESI's usual noise."""
    sigma, pixel = observed_sigma_pix(wave, fwhm), pixel_of(wave)
    reach = _WEIGHT_REACH * sigma
    own = flux_error(sigma, _mean_ivar(pixel - reach, pixel + reach))
    reference = observed_sigma_pix((start + end) / 2, REFERENCE_FWHM_KMS)
    return own / flux_error(reference, _mean_ivar(pixel_of(start), pixel_of(end)))


def _mean_ivar(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The usual ivar between fractional pixels. Beyond the grid there is none."""
    ivar, below = _usual_weights()

    def integral(pixel: np.ndarray) -> np.ndarray:
        edge = np.fmin(np.fmax(pixel + 0.5, 0), NPIX - 1e-6)
        whole = edge.astype(np.int64)
        return below[whole] + (edge - whole) * ivar[whole]

    return (integral(end) - integral(start)) / (end - start)


@cache
def _usual_weights() -> tuple[np.ndarray, np.ndarray]:
    ivar = typical_ivar().astype(float)
    return ivar, np.cumsum(ivar) - ivar
