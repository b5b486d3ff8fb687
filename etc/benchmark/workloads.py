"""The inputs of the benchmark, all simulated."""

import os
from pathlib import Path

import fitsio
import numpy as np

from desi_lae_afterburner.io.catalog import Provenance, model_cards, write_catalog
from desi_lae_afterburner.io.model import load_model
from desi_lae_afterburner.io.production import Production, sibling
from desi_lae_afterburner.simulate.production import FIRST_TARGETID, mock_units, write_unit
from desi_lae_afterburner.simulate.sample import MIXES, draw_kinds, simulate


def production(root: Path, pixels: int, rows: int, mix=MIXES["reference"], distinct=True) -> Path:
    """Pixels of new spectra; or, unless ``distinct``, of the same ones under new TARGETIDs."""
    rng, sample = np.random.default_rng([rows, pixels]), None
    for n, unit in enumerate(mock_units("healpix", pixels)):
        if distinct or sample is None:
            sample = simulate(rng, draw_kinds(rng, mix, rows), flawless=True)
        write_unit(rng, root, unit, sample, FIRST_TARGETID + n * rows + np.arange(rows))
    return root


def coadds(root: Path) -> list[Path]:
    return sorted(root.rglob("coadd-*.fits"))


def linked(source: Path, root: Path, pixels: int) -> Path:
    """A production of hard links to another's files."""
    originals = coadds(source)
    for n, unit in enumerate(mock_units("healpix", pixels)):
        coadd = Production(root, root).coadd(unit)
        coadd.parent.mkdir(parents=True)
        for prefix in ("coadd", "redrock"):
            os.link(sibling(originals[n % len(originals)], prefix), sibling(coadd, prefix))
    return root


def searched(coadd: Path, catalog: Path, root: Path, pixels: int) -> Path:
    """Copies of a catalog, with coadds cut down to the FIBERMAP; returns a shuffled zcatalog."""
    fibermap, rows, model = fitsio.read(coadd, "FIBERMAP"), fitsio.read(catalog), load_model()
    keys = np.zeros((pixels, len(rows)), [("TARGETID", "i8"), ("HEALPIX", "i4"), ("Z", "f8")])
    for n, unit in enumerate(mock_units("healpix", pixels)):
        path, ids = (
            Production(root, root).coadd(unit),
            FIRST_TARGETID + n * len(rows) + np.arange(len(rows)),
        )
        fibermap["TARGETID"] = rows["TARGETID"] = keys["TARGETID"][n] = ids
        keys["HEALPIX"][n] = unit.number
        path.parent.mkdir(parents=True)
        fitsio.write(path, fibermap, extname="FIBERMAP")
        made = Provenance.of_files(path, None, model.checksum, "all")
        write_catalog(sibling(path, "lae"), rows, {**model_cards(model), **made.cards()})
    zcatalog = root / "zpix-main-dark.fits"
    fitsio.write(zcatalog, np.random.default_rng(0).permutation(keys.ravel()), extname="ZCATALOG")
    return zcatalog
