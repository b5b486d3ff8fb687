"""The Python interface: spectra in, an astropy Table out."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Column, Table
from astropy.units import Unit
from desiutil.log import get_logger

from . import pipeline, targets
from .datamodel.catalog import ALGORITHM_VERSION, CATALOG, FORMAT_VERSION, REDROCK
from .datamodel.columns import column_names
from .errors import LaeError, blaming
from .inputs import as_records, columns_of, open_spectra
from .io.catalog import HDU, model_cards
from .io.coadd import Coadd
from .io.model import load_model
from .io.production import beside
from .io.redrock import read_redshifts
from .model.model import Model
from .scope import DEFAULT_SHARE, DEFAULT_ZRANGE, Scope
from .spectra import Source

_shipped_model = cache(load_model)
_REDROCK_BLANKS = {column.name.removesuffix("_RR"): column.empty for column in REDROCK}


def find_laes(
    spectra: Any,
    redshifts: Any = None,
    *,
    lae_share: float = DEFAULT_SHARE,
    zrange: tuple[float, float] = DEFAULT_ZRANGE,
    model: Model | str | Path | None = None,
    target_selection: str = "all",
) -> Table:
    """Search coadded spectra for Lyman-alpha emitters.

    Parameters
    ----------
    spectra
        A coadd's path, desispec's ``Spectra``, a specutils spectrum or list, or SPARCL's results.
        Each band must lie on DESI's wavelength grid.
    redshifts : table or path, optional
        Redrock's answers, in any order. They only fill the ``_RR`` columns. For a coadd's path,
        the default is the redrock file beside it.
    lae_share : float
        The share of searched targets expected to be LAEs within ``zrange``.
    zrange : (float, float)
        Where Lyman alpha is sought: any part of z = 1.96-7.0.
    model : Model or path, optional
        A model from ``desi_lae_train``. By default, the one in the package.
    target_selection : {"all", "elg"}
        Which rows to search. The others are kept and flagged.

    Returns
    -------
    astropy.table.Table
        The columns of HDU ``LAE``, with one row for each spectrum, in order. If a target is there
        twice, a column ``SPECTRUM_ROW`` tells the rows apart.

    Raises
    ------
    LaeError
        If the spectra are not coadds on DESI's grid, or the redshifts are of other targets.
    """
    scope = Scope(lae_share, zrange)
    model = _loaded(model, scope)
    with open_spectra(spectra) as (source, fibermap):
        selected = targets.selected(_name(source), fibermap, target_selection)
        catalog = pipeline.search(source, fibermap, model, scope, selected)
        _fill_redrock(catalog, redshifts, source)
        _warn_of_dust(source, fibermap, catalog)
        return _table(catalog, _meta(source, model, scope, target_selection))


def measure_lya(
    spectra: Any,
    z: Any,
    *,
    lae_share: float = DEFAULT_SHARE,
    zrange: tuple[float, float] = DEFAULT_ZRANGE,
    model: Model | str | Path | None = None,
) -> Table:
    """Measure Lyman alpha at given redshifts, whether a line is seen there or not.

    Parameters
    ----------
    spectra, lae_share, zrange, model
        As for :func:`find_laes`. The last three decide only the class and the completeness.
    z : array or float
        The redshift of Lyman alpha's peak, for each row or for all. A row whose redshift is NaN
        or masked is not measured.

    Returns
    -------
    astropy.table.Table
        As from :func:`find_laes`. Measured rows have ``LINE_STAGE`` FORCED, and their fluxes may
        be negative.
    """
    scope = Scope(lae_share, zrange)
    model = _loaded(model, scope)
    with open_spectra(spectra) as (source, fibermap):
        z = _one_for_each_row(z, len(fibermap))
        catalog = pipeline.measure_at(source, fibermap, z, model, scope, ~np.isnan(z))
        _fill_redrock(catalog, None, source)
        _warn_of_dust(source, fibermap, catalog)
        return _table(catalog, _meta(source, model, scope, "all"))


def _one_for_each_row(z: Any, size: int) -> np.ndarray:
    with blaming("z", "not redshifts", TypeError, ValueError):
        values = np.where(np.ma.getmask(z), np.nan, np.asarray(z, float))
    if values.shape not in ((), (size,)):
        raise LaeError(f"z: {values.size} redshifts for {size} spectra")
    return np.full(size, values)


def _loaded(model: Model | str | Path | None, scope: Scope) -> Model:
    if not isinstance(model, Model):
        model = load_model(model) if model else _shipped_model()
    model.check(scope)
    return model


def _name(source: Source) -> object:
    return source.path if isinstance(source, Coadd) else "spectra"


def _fill_redrock(catalog: np.ndarray, redshifts: Any, source: Source) -> None:
    if redshifts is None and isinstance(source, Coadd):
        redshifts = path if os.path.lexists(path := beside(source.path, "redrock")) else None
    if redshifts is None:
        return
    if isinstance(redshifts, str | os.PathLike):
        origin, answers = str(redshifts), read_redshifts(Path(redshifts))
    else:
        origin, answers = "redshifts", _plain_redshifts(redshifts)
    ids = catalog["TARGETID"]
    if "TARGETID" in column_names(answers) and np.array_equal(answers["TARGETID"], ids):
        # Row for row, so that a target seen twice keeps each of its answers.
        targets.check_targetids(origin, answers[:1])
        rows, back = catalog.copy(), np.arange(len(ids))
        rows["TARGETID"] = answers["TARGETID"] = back
    else:
        _, first, back = np.unique(ids, return_index=True, return_inverse=True)
        rows = catalog[first]
    targets.fill_redrock(origin, rows, answers)
    for column in REDROCK:
        catalog[column.name] = rows[column.name][back]


def _plain_redshifts(table: Any) -> np.ndarray:
    """A join leaves other rows' values under its masks: such cells become "no answer"."""
    columns = columns_of(table, targets.REDROCK_COLUMNS)
    if "TARGETID" not in columns:
        raise LaeError("redshifts: expected a redrock file's path, or its table with TARGETID")
    return as_records(columns, _REDROCK_BLANKS)[~np.ma.getmaskarray(columns["TARGETID"])]


def _warn_of_dust(source: Source, fibermap: np.ndarray, catalog: np.ndarray) -> None:
    lacking = np.isfinite(catalog["LYA_LOGLUM"])
    if "EBV" in column_names(fibermap):
        lacking &= ~(np.isfinite(fibermap["EBV"]) & (fibermap["EBV"] >= 0))
    if lacking.any():
        get_logger().warning(
            "%s: no EBV for %d of the lines, so their LYA_LOGLUM is not corrected for dust",
            *(_name(source), lacking.sum()),
        )


def _meta(source: Source, model: Model, scope: Scope, selection: str) -> dict[str, Any]:
    """What a catalog's header says, so that the commands accept the table once it is saved."""
    cards = {
        **model_cards(model, scope),
        **(source.origin_cards(None) if isinstance(source, Coadd) else {}),
    }
    values = {name: value for name, (value, _) in cards.items() if name != "RRFILE"}
    versions = {"LAEFMT": FORMAT_VERSION, "LAEALGO": ALGORITHM_VERSION}
    return {"EXTNAME": HDU, **versions, "SELECT": selection, **values}


@cache
def _unit(text: str) -> Unit | None:
    """Parsing the units anew would take longer than searching a spectrum."""
    return Unit(text) if text else None


def _table(catalog: np.ndarray, meta: dict[str, Any]) -> Table:
    columns = [
        Column(catalog[c.name], c.name, unit=_unit(c.unit), description=c.comment) for c in CATALOG
    ]
    table = Table(columns, meta=meta, copy=False)
    if len(np.unique(catalog["TARGETID"])) < len(catalog):
        table["SPECTRUM_ROW"] = np.arange(len(catalog))
    return table
