"""A release to merge: thousands of catalogs, beside coadds that hold only their tables."""

from pathlib import Path

import fitsio
import numpy as np

from desi_lae_afterburner.datamodel.catalog import CATALOG
from desi_lae_afterburner.datamodel.columns import Column
from desi_lae_afterburner.io.catalog import HDU, Provenance, model_cards
from desi_lae_afterburner.io.fits import TableHdu, create
from desi_lae_afterburner.io.model import load_model
from desi_lae_afterburner.io.production import Production, sibling
from desi_lae_afterburner.scope import DEFAULT_SCOPE
from desi_lae_afterburner.simulate.production import FIRST_TARGETID, mock_units

#: One pixel in so many has a stray line in this many rows.
STRAY_EVERY, STRAY_ROWS = 100, 20
_STRAY_WAVE, _STRAY_SCATTER = 4800.0, 0.3


def write(coadd: Path, root: Path, pixels: int, rows: int) -> Path:
    """Draw pixels from a searched coadd, at new wavelengths; return a shuffled zcatalog."""
    rng, model, production = np.random.default_rng(0), load_model(), Production(root, root)
    source = {name: fitsio.read(coadd, name) for name in ("FIBERMAP", "EXP_FIBERMAP")}
    source[HDU] = fitsio.read(sibling(coadd, "lae"), HDU)
    columns = {
        name: tuple(Column(column, table.dtype[column].str, "") for column in table.dtype.names)
        for name, table in source.items()
    }
    cards = model_cards(model)
    keys = np.zeros((pixels, rows), [("TARGETID", "i8"), ("HEALPIX", "i4"), ("Z", "f8")])
    for n, key in enumerate(mock_units("healpix", pixels)):
        keys["TARGETID"][n], keys["HEALPIX"][n] = (
            FIRST_TARGETID + n * rows + np.arange(rows),
            key.number,
        )
        tables = _draw(rng, source, keys["TARGETID"][n], n)
        path = production.coadd(key)
        path.parent.mkdir(parents=True)
        catalog = TableHdu(HDU, CATALOG, [tables.pop(HDU)])
        create(path, [TableHdu(name, columns[name], [table]) for name, table in tables.items()], {})
        status = path.stat()
        made = Provenance(f"{status.st_size} {status.st_mtime_ns}", "none", model.checksum, "all")
        create(sibling(path, "lae"), [catalog], {**cards, **made.cards()})
    zcatalog = root / "zpix-main-dark.fits"
    fitsio.write(zcatalog, keys.ravel()[rng.permutation(keys.size)], extname="ZCATALOG")
    return zcatalog


def _draw(
    rng: np.random.Generator, source: dict[str, np.ndarray], targetids: np.ndarray, pixel: int
) -> dict[str, np.ndarray]:
    size = len(targetids)
    chosen = rng.integers(0, len(source[HDU]), size)
    tables = {name: table.take(chosen) for name, table in source.items()}
    for table in tables.values():
        table["TARGETID"] = targetids
    catalog, exposures = tables[HDU], tables["EXP_FIBERMAP"]
    exposures["FIBER"] = rng.integers(0, 5000, size)
    exposures["TILEID"] = pixel // 3 + rng.integers(0, 3, size)
    catalog["TARGET_RA"], catalog["TARGET_DEC"] = pixel % 300, pixel // 300 % 100 - 20
    catalog["LINE_WAVE"] = rng.uniform(*DEFAULT_SCOPE.waves, size)
    if pixel % STRAY_EVERY == 0:
        stray = catalog[:STRAY_ROWS]
        stray["LAE_CLASS"] = "LAE"
        stray["LINE_WAVE"] = rng.normal(_STRAY_WAVE + pixel % 499, _STRAY_SCATTER, len(stray))
    return tables
