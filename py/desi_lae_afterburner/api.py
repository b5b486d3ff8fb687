"""The Python interface: DESI's objects in, an astropy Table out."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from . import targets
from .datamodel.catalog import CATALOG
from .errors import LaeError
from .grid import check_grid
from .io.model import load_model
from .model.model import Model
from .pipeline import search
from .spectra import ArraySource

_shipped_model = cache(load_model)


def find_laes(
    spectra: Any,
    redshifts: Any = None,
    *,
    model: Model | str | Path | None = None,
    target_selection: str = "all",
) -> Table:
    """Search coadded spectra for Lyman-alpha emitters.

    Parameters
    ----------
    spectra : desispec.spectra.Spectra
        Coadds with cameras ``b``, ``r`` and ``z``, or some of them, or the merged ``brz``.
    redshifts : astropy.table.Table or structured array, optional
        Redrock's table, in any order. It only fills the ``_RR`` columns.
    model : Model or path, optional
        A model from ``desi_lae_train``. By default, the one in the package.
    target_selection : {"all", "elg"}
        Which rows to search. The others are kept and flagged.

    Returns
    -------
    astropy.table.Table
        The columns of HDU ``LAE``, with one row for each spectrum, in order.

    Raises
    ------
    LaeError
        If the spectra are not coadds on DESI's grid, or the redshifts are of other targets.
    """
    if not isinstance(model, Model):
        model = load_model(model) if model else _shipped_model()
    if spectra.fibermap is None:
        raise LaeError("spectra: no fibermap")
    fibermap = _records(spectra.fibermap, targets.FIBERMAP_COLUMNS)
    targets.check_coadded("spectra", fibermap)
    for band in spectra.bands:
        check_grid("spectra", band.upper(), spectra.wave[band])
    arrays = (spectra.flux, spectra.ivar, spectra.mask, spectra.resolution_data)
    source = ArraySource(*({b.upper(): a for b, a in (part or {}).items()} for part in arrays))

    selected = targets.selected("spectra", fibermap, target_selection)
    catalog = search(source, fibermap, model, selected=selected)
    if redshifts is not None:
        targets.fill_redrock("redshifts", catalog, _records(redshifts, targets.REDROCK_COLUMNS))
    return Table(
        catalog,
        units={column.name: column.unit for column in CATALOG if column.unit},
        descriptions={column.name: column.comment for column in CATALOG},
        meta={"EXTNAME": "LAE", "MODEL": model.name, "MODELSUM": model.checksum},
    )


def _records(table: Any, wanted: tuple[str, ...]) -> np.ndarray:
    """The wanted columns that a table has, with the values that lie under any astropy mask."""
    columns = {name: np.asarray(table[name]) for name in wanted if name in table.dtype.names}
    records = np.zeros(len(table), [(name, values.dtype) for name, values in columns.items()])
    for name, values in columns.items():
        records[name] = values
    return records
