"""Mock productions on disk, laid out as DESI's are."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fitsio
import numpy as np
from numpy.random import Generator

from ..datamodel.columns import DENSITY_UNIT, copy_columns, empty_table
from ..datamodel.truth import MOCK_TRUTH
from ..errors import LaeError
from ..grid import ARMS, NDIAG, WAVE
from ..io.atomic import check_writable, write_atomically
from ..io.fits import TableHdu, new_fits, write_tables
from ..io.production import CoaddKey, Production, sibling
from ..scope import Scope
from ..spectra import ArraySource, in_chunks
from . import tables
from .conditions import Conditions
from .mixes import draw_kinds
from .sample import Sample, simulate

FIRST_TARGETID = 39627000000000001  # Odd, and above 2**53: a float would round it.
_NSIDE = 64


@dataclass(frozen=True)
class MockSky:
    """What a mock production observes, and how."""

    mix: Mapping[str, float]
    scope: Scope
    conditions: Conditions


def mock_units(
    grouping: str, count: int, survey: str = "main", program: str = "dark"
) -> list[CoaddKey]:
    """``count`` pixels, or petals of tiles."""
    if grouping == "tile":
        return [
            CoaddKey("tile", 1000 + n // 10, survey, program, 20220101, n % 10)
            for n in range(count)
        ]
    first = 10000 + (4 * _NSIDE**2 if grouping == "uniqpix" else 0)
    return [CoaddKey(grouping, first + n, survey, program) for n in range(count)]


def write_production(root: Path, units: list[CoaddKey], rows: int, sky: MockSky, seed: int) -> None:
    """Write ``rows`` spectra for each unit, and ``truth.fits``, into a new or empty folder."""
    check_writable(root / "truth.fits")
    if any(root.iterdir()):
        raise LaeError(f"{root}: not empty; a mock production needs a folder of its own")
    truths = []
    for n, unit in enumerate(units):
        rng = np.random.default_rng([seed, n])
        sample = simulate(rng, draw_kinds(rng, sky.mix, rows), sky.scope, sky.conditions)
        truth = empty_table(MOCK_TRUTH, rows)
        truth["TARGETID"] = FIRST_TARGETID + n * rows + np.arange(rows)
        copy_columns(truth, slice(None), sample.truth)
        write_unit(rng, root, unit, sample, truth["TARGETID"])
        truths.append(truth)
    write_tables(root / "truth.fits", [TableHdu("TRUTH", MOCK_TRUTH, truths)], {"SEED": (seed, "")})


def write_unit(rng: Generator, root: Path, unit: CoaddKey, sample: Sample, ids: np.ndarray) -> Path:
    """Write one coadd and the pipeline's files beside it; return the coadd's path."""
    coadd, header = Production(root, root).coadd(unit), _header(unit)
    fibermap = tables.fibermap(rng, sample, ids, unit)
    targets = {"FIBERMAP": fibermap, "EXP_FIBERMAP": tables.exposures(rng, fibermap, unit)}
    redshifts = tables.redshifts(rng, sample.truth, ids)
    depth = {"TARGETID": ids, "TSNR2_LRG": rng.uniform(70, 110, len(ids)).astype("f4")}
    _write(coadd, header, targets, sample.source)
    _write(sibling(coadd, "redrock"), header, {"REDSHIFTS": redshifts, **targets, "TSNR2": depth})
    for prefix, (name, table) in tables.afterburners(rng, redshifts).items():
        _write(sibling(coadd, prefix), header, {name: table})
    return coadd


def _header(unit: CoaddKey) -> dict[str, Any]:
    if unit.grouping == "tile":
        where = {"TILEID": unit.number, "PETAL": unit.petal, "NIGHT": unit.night}
        return {"SPGRP": "cumulative", "SPGRPVAL": unit.night, **where}
    header = {
        "SPGRP": unit.grouping,
        "SPGRPVAL": unit.number,
        "SURVEY": unit.survey,
        "PROGRAM": unit.program,
    }
    if unit.grouping == "uniqpix":
        return {**header, "UNIQPIX": unit.number}
    return {**header, "HPXPIXEL": unit.number, "HPXNSIDE": _NSIDE, "HPXNEST": True}


def _write(
    path: Path,
    header: dict[str, Any],
    hdus: dict[str, tables.Table],
    spectra: ArraySource | None = None,
) -> None:
    def write(temporary: Path) -> None:
        with new_fits(temporary) as file:
            file[0].write_keys(header)
            for name, table in hdus.items():
                file.write(table, extname=name)
            for arm in spectra.arms if spectra else ():
                _write_arm(file, arm, spectra)

    write_atomically(path, write)


def _write_arm(file: fitsio.FITS, arm: str, spectra: Any) -> None:
    size = len(spectra.flux[arm])
    file.write(WAVE[ARMS[arm].span], extname=f"{arm}_WAVELENGTH", header={"BUNIT": "Angstrom"})
    file.write(spectra.flux[arm], extname=f"{arm}_FLUX", header={"BUNIT": DENSITY_UNIT})
    file.write(spectra.ivar[arm], extname=f"{arm}_IVAR")
    file.write(spectra.mask[arm], extname=f"{arm}_MASK")
    file.create_image_hdu(
        dims=[size, NDIAG, ARMS[arm].size], dtype="f4", extname=f"{arm}_RESOLUTION"
    )
    for rows in in_chunks(np.arange(size), 100):
        file[-1].write(spectra.resolution(arm, rows), start=[rows[0], 0, 0])
