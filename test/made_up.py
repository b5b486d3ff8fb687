"""Catalogs made up row by row, beside coadds that hold only their tables: quick to merge."""

import fitsio
import numpy as np

from desi_lae_afterburner.datamodel.catalog import CATALOG
from desi_lae_afterburner.datamodel.columns import empty_table
from desi_lae_afterburner.io.catalog import Provenance, write_catalog
from desi_lae_afterburner.io.identity import identity
from desi_lae_afterburner.io.production import CoaddKey, Production, sibling
from desi_lae_afterburner.scope import DEFAULT_SCOPE
from desi_lae_afterburner.scripts import zcatalog
from helpers import C_KMS, LYA

FIRST = 39627000000000001


def merge(root, output, *options):
    """Run the merge, and return its tables by name."""
    where = ["--specprod", root] if root else []
    assert zcatalog.main([*where, "--output", output, *options]) == 0
    with fitsio.FITS(output) as file:
        return {hdu.get_extname(): hdu.read() for hdu in file[1:]}


def write_zcatalog(path, names, rows):
    fitsio.write(path, np.rec.fromrecords(rows, names=names), extname="ZCATALOG")
    return path


def pixel(number, program="dark"):
    return CoaddKey("healpix", number, "main", program)


def petal(tile, number):
    return CoaddKey("tile", tile, night=20220101, petal=number)


def scattered(rng, size, share, low=3600, high=5550):
    """Wavelengths for a share of so many rows; 0 for the rest."""
    return np.where(rng.random(size) < share, rng.uniform(low, high, size), 0)


def around(rng, wave, sigma_kms, size):
    return wave * np.exp(rng.normal(0, sigma_kms / C_KMS, size))


def write_search(root, key, waves, first=None, scope=DEFAULT_SCOPE, seen=None, **columns):
    """A catalog with a clean LAE at each wavelength above 0; returns its TARGETIDs.

    ``seen`` lists each exposure's (row, tile, fiber). ``columns`` go to the catalog or FIBERMAP.
    """
    size, waves = len(waves), np.asarray(waves, float)
    rng = np.random.default_rng([key.number, key.petal + 1])
    first = 10_000 * (10 * key.number + key.petal + 1) if first is None else first
    rows, found = empty_table(CATALOG, size), waves > 0
    rows["TARGETID"] = ids = FIRST + first + np.arange(size)
    rows["TARGET_RA"], rows["TARGET_DEC"] = (key.number * 0.9 + rng.uniform(0, 0.9, size)) % 360, 2
    rows["LAE_CLASS"][found], rows["GOOD_LAE"], rows["LAE_PROB"] = "LAE", found, found
    rows["LINE_WAVE"], rows["LYA_SNR"] = waves, 10 * found
    rows["Z_LYA"][found] = rows["Z_SYS"][found] = waves[found] / LYA - 1
    fibermap = {"TARGETID": ids, "FIBERFLUX_G": np.full(size, 0.2)}
    for name, values in columns.items():
        (rows if name in rows.dtype.names else fibermap)[name] = values
    if seen is None and key.grouping == "tile":
        seen = [(row, key.number, 500 * key.petal + row) for row in range(size)]
    elif seen is None:
        seen = [(row, key.number, fiber) for row, fiber in enumerate(rng.permutation(5000)[:size])]
    row, tile, fiber = np.array(seen, int).reshape(-1, 3).T
    coadd = Production(root, root).coadd(key)
    coadd.parent.mkdir(parents=True, exist_ok=True)
    with fitsio.FITS(coadd, "rw", clobber=True) as file:
        file.write(fibermap, extname="FIBERMAP")
        file.write({"TARGETID": ids[row], "TILEID": tile, "FIBER": fiber}, extname="EXP_FIBERMAP")
    made = Provenance(identity(coadd), "none", "0" * 32, "all", scope=scope)
    write_catalog(sibling(coadd, "lae"), rows, made.cards())
    return ids
