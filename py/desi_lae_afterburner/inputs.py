"""Whatever users pass as spectra, turned into a source and its FIBERMAP.

specutils, SPARCL and pandas are known by their objects' attributes, so none need be installed.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units

from . import targets
from .datamodel.columns import DENSITY_UNIT
from .errors import LaeError, blaming
from .grid import ARMS, NDIAG, STEP, WAVE, pixel_of
from .io.coadd import Coadd
from .spectra import ArraySource, Source

_GRID_TOLERANCE = 0.01  # In Å; float32 wavelengths are good to 0.0005.
# SPARCL's names for FIBERMAP columns, beside their own in lower case.
_ALIASES = {"TARGETID": "specid", "TARGET_RA": "ra", "TARGET_DEC": "dec"}
# The power of each of astropy's kinds of uncertainty that gives an inverse variance.
_IVAR_POWERS = {"ivar": 1.0, "var": -1.0, "std": -2.0}
_ACCEPTED = "a coadd's path, desispec's Spectra, a specutils spectrum, or SPARCL's results"

Columns = dict[str, Any]


@dataclass
class _Band:
    """Rows of spectra on one stretch of wavelengths, in DESI's units."""

    wave: np.ndarray
    flux: np.ndarray
    ivar: np.ndarray
    mask: np.ndarray | None = None
    diagonals: np.ndarray | None = None
    lsf_sigma: np.ndarray | None = None  #: In Å. SPARCL gives it in place of the diagonals.

    def arrays(self) -> dict[str, np.ndarray]:
        return {n: a for n, a in vars(self).items() if a is not None and n != "wave"}


@dataclass
class _MemorySource(ArraySource):
    """Makes resolution matrices from Gaussian widths, for the few rows that need them."""

    lsf_sigma: Mapping[str, np.ndarray] = field(default_factory=dict)

    def resolution(self, arm: str, rows: np.ndarray) -> np.ndarray | None:
        if arm in self.diagonals or arm not in self.lsf_sigma:
            return super().resolution(arm, rows)
        sigma_pix = self.lsf_sigma[arm][rows, None, :].astype(np.float32) / np.float32(STEP)
        offsets = np.arange(NDIAG, dtype=np.float32)[:, None] - NDIAG // 2
        known = sigma_pix > 0
        taps = np.exp(-0.5 * (offsets / np.where(known, sigma_pix, 1)) ** 2)
        return known * taps / taps.sum(axis=1, keepdims=True)


@contextmanager
def open_spectra(spectra: Any) -> Iterator[tuple[Source, np.ndarray]]:
    """A source, which for a path is the open ``Coadd``, and its FIBERMAP.

    Spectra in memory may hold a target twice. Those without TARGETIDs get their row numbers.
    """
    if isinstance(spectra, str | os.PathLike):
        with Coadd(Path(spectra)) as coadd:
            yield coadd, coadd.fibermap
        return
    bands, columns = _unpack(spectra)
    placed = dict(map(_on_grid, bands))
    if len(placed) < len(bands) or len(set("".join(placed))) < len("".join(placed)):
        raise LaeError("spectra: two bands cover the same camera")
    sizes = {len(band.flux) for band in bands}
    if len(sizes) != 1:
        raise LaeError("spectra: no bands, or bands with different numbers of rows")
    parts = (
        {arm: array for arm, band in placed.items() if (array := getattr(band, name)) is not None}
        for name in ("flux", "ivar", "mask", "diagonals", "lsf_sigma")
    )
    yield _MemorySource(*parts), _fibermap(columns, sizes.pop())


def as_records(columns: Columns, blanks: Mapping[str, Any]) -> np.ndarray:
    """A plain table. A masked cell takes its column's blank: by default NaN, 0 or no text."""
    filled = {}
    for name, column in columns.items():
        values, hidden = np.asarray(column), np.ma.getmask(column)
        values = values.astype(str) if values.dtype.kind == "S" else values
        blank = blanks.get(name, {"f": np.nan, "U": ""}.get(values.dtype.kind, 0))
        filled[name] = np.where(hidden, blank, values) if np.any(hidden) else values
    size = len(next(iter(filled.values())))
    records = np.empty(size, [(name, values.dtype) for name, values in filled.items()])
    for name, values in filled.items():
        records[name] = values
    return records


def columns_of(table: Any, wanted: Sequence[str]) -> Columns:
    """The wanted columns that an astropy Table or a structured array has."""
    names = getattr(getattr(table, "dtype", None), "names", None) or ()
    return {name: table[name] for name in wanted if name in names}


def _unpack(spectra: Any) -> tuple[list[_Band], Columns]:
    if hasattr(spectra, "bands"):
        return _from_desispec(spectra)
    if hasattr(spectra, "spectral_axis"):
        return _from_specutils(spectra)
    if isinstance(spectra, Mapping):
        return _from_record(spectra)
    if hasattr(spectra, "to_dict"):
        spectra = spectra.to_dict("records")
    items = getattr(spectra, "records", spectra)
    if not isinstance(items, list | tuple):
        raise LaeError(f"spectra: expected {_ACCEPTED}, not {type(spectra).__name__}")
    if not items:
        raise LaeError("spectra: there are none")
    return _combine([_unpack(item) for item in items])


def _from_desispec(spectra: Any) -> tuple[list[_Band], Columns]:
    masks, diagonals = spectra.mask or {}, spectra.resolution_data or {}
    bands = [
        _band(spectra.wave[b], spectra.flux[b], spectra.ivar[b], masks.get(b), diagonals.get(b))
        for b in spectra.bands
    ]
    return bands, columns_of(spectra.fibermap, targets.FIBERMAP_COLUMNS)


def _from_specutils(spectrum: Any) -> tuple[list[_Band], Columns]:
    noise, meta = spectrum.uncertainty, spectrum.meta or {}
    if getattr(noise, "uncertainty_type", None) not in _IVAR_POWERS:
        raise LaeError("spectra: no uncertainty (from SPARCL, include 'ivar')")
    power = _IVAR_POWERS[noise.uncertainty_type]
    with blaming("spectra", "not flux densities against wavelength", units.UnitsError):
        axis = units.Quantity(spectrum.spectral_axis).to(units.AA, units.spectral())
        per_unit = units.spectral_density(axis)
        flux = spectrum.flux.to_value(DENSITY_UNIT, per_unit)
        sigma_unit = spectrum.flux.unit if noise.unit is None else noise.unit ** (-power / 2)
        scale = sigma_unit.to(DENSITY_UNIT, np.ones(axis.shape), per_unit)
    with np.errstate(divide="ignore", invalid="ignore"):
        ivar = np.asarray(noise.array, float) ** power / scale**2
    band = _band(axis.value, flux, ivar, spectrum.mask, meta.get("resolution_data"))
    if "fibermap" in meta:
        return [band], columns_of(meta["fibermap"], targets.FIBERMAP_COLUMNS)
    return [_with_widths(band, meta)], _fields(meta)


def _from_record(record: Mapping[str, Any]) -> tuple[list[_Band], Columns]:
    for name in ("wavelength", "flux", "ivar"):
        if record.get(name) is None:
            raise LaeError(
                f"spectra: a record has no {name}: was it found, and retrieved with "
                "include=['specid', 'wavelength', 'flux', 'ivar', 'mask', 'wave_sigma']?"
            )
    band = _band(record["wavelength"], record["flux"], record["ivar"], record.get("mask"))
    return [_with_widths(band, record)], _fields(record)


def _with_widths(band: _Band, fields: Mapping[str, Any]) -> _Band:
    if fields.get("wave_sigma") is None:
        return band
    with blaming("spectra", "wave_sigma is not a width in Å for each pixel", ValueError):
        sigma = units.Quantity(fields["wave_sigma"], units.AA).value
        return replace(band, lsf_sigma=np.broadcast_to(sigma, band.flux.shape))


def _fields(fields: Mapping[str, Any]) -> Columns:
    """The FIBERMAP's columns among a record's fields, or a spectrum's ``meta``."""
    columns = {}
    for name in targets.FIBERMAP_COLUMNS:
        choices = (fields.get(key) for key in (name, name.lower(), _ALIASES.get(name, name)))
        if (value := next((value for value in choices if value is not None), None)) is not None:
            values = value if isinstance(value, list) else np.atleast_1d(value)
            columns[name] = np.array([getattr(each, "value", each) for each in values])
    return columns


def _band(wave: Any, flux: Any, ivar: Any, mask: Any = None, diagonals: Any = None) -> _Band:
    """Check the shapes, and take the weight from whatever NumPy's or astropy's masks hide."""
    for name, array in (("ivar", ivar), ("mask", mask)):
        if array is not None and np.shape(array) != np.shape(flux):
            raise LaeError(f"spectra: {name} has shape {np.shape(array)}, flux {np.shape(flux)}")
    hidden = np.ma.getmask(flux) | np.ma.getmask(ivar) | np.ma.getmask(mask)
    ivar = np.where(hidden, 0, np.asarray(ivar)) if np.any(hidden) else ivar
    wave, flux, ivar = (np.atleast_2d(np.asarray(array)) for array in (wave, flux, ivar))
    if flux.ndim > 2 or wave.shape[1:] != flux.shape[1:] or not wave.size:
        raise LaeError(f"spectra: flux has shape {flux.shape}, for {wave.shape[-1]} wavelengths")
    if np.ptp(wave, axis=0).max() > _GRID_TOLERANCE:
        raise LaeError("spectra: their wavelength grids differ, so not all are DESI's")
    mask = None if mask is None else np.atleast_2d(np.asarray(mask))
    if diagonals is not None:
        diagonals = np.ma.filled(diagonals, 0)
        diagonals = diagonals[None] if diagonals.ndim == 2 else diagonals
        if diagonals.ndim != 3 or diagonals.shape[::2] != flux.shape or diagonals.shape[1] % 2 == 0:
            raise LaeError(f"spectra: resolution has shape {diagonals.shape}, flux {flux.shape}")
    return _Band(wave[0], flux, ivar, mask, diagonals)


def _on_grid(band: _Band) -> tuple[str, _Band]:
    """The narrowest arm that holds the band, whatever its name, and the band padded to fill it."""
    start, size = int(np.nan_to_num(pixel_of(band.wave[0])).round()), len(band.wave)
    expected = WAVE[max(start, 0) : max(start + size, 0)]
    if len(expected) != size or not np.abs(band.wave - expected).max() < _GRID_TOLERANCE:
        raise LaeError(
            f"spectra: the wavelength grid ({size} pixels from {band.wave[0]:.1f} A) "
            f"is not part of DESI's ({WAVE[0]:.0f}-{WAVE[-1]:.0f} A in steps of {STEP} A)"
        )
    holding = [name for name, arm in ARMS.items() if 0 <= start - arm.start <= arm.size - size]
    name = min(holding, key=lambda name: ARMS[name].size)
    arm = ARMS[name]
    if size == arm.size:
        return name, band
    margins = (start - arm.start, arm.span.stop - start - size)
    padded = {n: np.pad(a, [*[(0, 0)] * (a.ndim - 1), margins]) for n, a in band.arrays().items()}
    return name, _Band(WAVE[arm.span], **padded)


def _combine(parts: list[tuple[list[_Band], Columns]]) -> tuple[list[_Band], Columns]:
    """A list holds either the cameras of the same targets, or targets with the same cameras."""
    placed = [dict(map(_on_grid, bands)) for bands, _ in parts]
    arms = [arm for bands in placed for arm in bands]
    if len(set(arms)) == len(arms):
        named = [columns for _, columns in parts if "TARGETID" in columns] or [parts[0][1]]
        if not all(np.array_equal(c["TARGETID"], named[0]["TARGETID"]) for c in named[1:]):
            raise LaeError("spectra: the cameras in the list are of different targets")
        return [band for bands in placed for band in bands.values()], named[0]
    if any(bands.keys() != placed[0].keys() for bands in placed):
        raise LaeError("spectra: the items of the list do not have the same cameras")
    sizes = [len(next(iter(bands.values())).flux) for bands in placed]
    columns = {}
    for name in dict.fromkeys(name for _, own in parts for name in own):
        dtype = next(np.asarray(own[name]).dtype for _, own in parts if name in own)
        pieces = [own.get(name, np.ma.masked_all(n, dtype)) for (_, own), n in zip(parts, sizes)]
        if [len(piece) for piece in pieces] != sizes:
            raise LaeError(f"spectra: an item of the list has not one {name} for each row")
        columns[name] = np.ma.concatenate(pieces)
    return [_joined([bands[arm] for bands in placed]) for arm in placed[0]], columns


def _joined(bands: list[_Band]) -> _Band:
    """One band with all their rows. Zeros stand for a mask or a resolution that some lack."""
    each, arrays = [band.arrays() for band in bands], {}
    for name, example in {name: a for own in each for name, a in own.items()}.items():
        arrays[name] = np.concatenate(
            [
                own[name] if name in own else np.zeros((len(own["flux"]), *example.shape[1:]), bool)
                for own in each
            ]
        )
    return _Band(bands[0].wave, **arrays)


def _fibermap(columns: Columns, size: int) -> np.ndarray:
    columns = {"TARGETID": np.arange(size), **columns}
    for name, column in columns.items():
        if np.shape(column) != (size,):
            raise LaeError(f"spectra: {size} rows of flux, but {len(column)} of {name}")
    if np.any(np.ma.getmask(columns["TARGETID"])):
        raise LaeError("spectra: some rows have a TARGETID, and others none")
    fibermap = as_records(columns, {})
    targets.check_coadded("spectra", fibermap[:1])  # More rows may rightly repeat a target.
    return fibermap
