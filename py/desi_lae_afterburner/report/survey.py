"""One pass over a production, gathering what the report needs from each coadd."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .. import targets
from ..datamodel.catalog import LaeWarn
from ..datamodel.columns import column_names
from ..io.candidates import Merged, by_unit, find_rows
from ..io.coadd import Coadd
from ..io.redrock import read_models, read_oii_snr
from ..spectra import Block, in_chunks, read_all, read_resolution
from .quality import Tally
from .views import OVERVIEW_BINS, overview, views

COLOR_EDGES = (np.linspace(-1.0, 2.0, 31), np.linspace(-1.0, 2.0, 31))  # r-z, g-r
_PHOTOMETRY = ("FLUX_G", "FLUX_R", "FLUX_Z")
_EXPOSURE_COLUMNS = ("TARGETID", "TILEID", "FIBER")
_CHUNK_ROWS = 16
_MOST_IMAGE_ROWS = 600


@dataclass
class Survey:
    """What the production adds to the candidates."""

    oii_snr: np.ndarray  #: For each candidate; NaN where there is no emline file.
    is_elg: np.ndarray  #: For each candidate.
    image: np.ndarray  #: Mean S/N of the primary candidates, in rows of rising redshift.
    image_z: np.ndarray
    target_colors: np.ndarray = field(default_factory=lambda: color_counts(np.zeros(0)))
    tally: Tally = field(default_factory=Tally)


def color_counts(table: np.ndarray) -> np.ndarray:
    """A histogram in COLOR_EDGES of the rows with positive flux in g, r and z."""
    colors: tuple = ([], [])
    if set(_PHOTOMETRY) <= set(column_names(table)):
        fluxes = np.array([table[name] for name in _PHOTOMETRY], float)
        g, r, z = -2.5 * np.log10(fluxes[:, (fluxes > 0).all(axis=0)])
        colors = (r - z, g - r)
    return np.histogram2d(colors[0], colors[1], COLOR_EDGES)[0]


def visit(merged: Merged, keep_views: Callable[[np.ndarray, np.ndarray], None]) -> Survey:
    """Visit every merged coadd. ``keep_views`` is given candidates' indices and their views."""
    candidates = merged.candidates
    primary = np.flatnonzero(candidates["LAE_PRIMARY"])
    by_z = primary[np.argsort(candidates["Z_LYA"][primary])]
    nrows = min(len(by_z), _MOST_IMAGE_ROWS)
    image_row = np.full(len(candidates), nrows)  # The others go to a spare row.
    image_row[by_z] = np.arange(len(by_z)) * nrows // max(len(by_z), 1)
    image = np.zeros((nrows + 1, OVERVIEW_BINS))
    sizes = np.bincount(image_row, minlength=nrows + 1)[:nrows]
    mean_z = np.bincount(image_row, candidates["Z_LYA"], nrows + 1)[:nrows] / sizes
    survey = Survey(
        np.full(len(candidates), np.nan), np.zeros(len(candidates), bool), image[:nrows], mean_z
    )

    nobody = dict.fromkeys(by_unit(merged.origins), np.zeros(0, int))
    for unit, indices in (nobody | by_unit(candidates)).items():
        with Coadd(merged.production.coadd(unit), (*_PHOTOMETRY, "FIBERFLUX_G")) as coadd:
            rows = find_rows(coadd, candidates["TARGETID"][indices])
            _count_targets(
                survey, coadd, rows[candidates["LAE_PRIMARY"][indices]], merged.header.get("SELECT")
            )
            survey.oii_snr[indices] = read_oii_snr(coadd.path, candidates["TARGETID"][indices])
            for part in in_chunks(np.arange(len(rows)), _CHUNK_ROWS):
                block, these = read_all(coadd, rows[part]), candidates[indices[part]]
                models = read_models(coadd.path, these["TARGETID"])
                drawn = views(block, read_resolution(coadd, rows[part]), models, these)
                keep_views(indices[part], drawn)
                np.add.at(image, image_row[indices[part]], _capped_snr(block))
    survey.image /= np.sqrt(sizes)[:, None]
    survey.is_elg = targets.selected(merged.path, candidates, "elg")
    return survey


def _capped_snr(block: Block) -> np.ndarray:
    """Each row's binned S/N, scaled down where its continuum would outshine the others' lines."""
    snr = np.nan_to_num(np.divide(*overview(block)))
    return snr / np.maximum(np.median(np.abs(snr), axis=1, keepdims=True), 1)


def _count_targets(survey: Survey, coadd: Coadd, found_rows: np.ndarray, selection: object) -> None:
    fibermap = coadd.fibermap
    found = np.zeros(len(fibermap), bool)
    found[found_rows] = True
    searched = targets.selected(coadd.path, fibermap, "elg" if selection == "elg" else "all")
    searched &= found | (targets.fiber_warnings(fibermap) & LaeWarn.NOT_TARGET.value == 0)
    survey.target_colors += color_counts(fibermap[searched])
    for hdu in ("EXP_FIBERMAP", "FIBERMAP"):
        exposures: np.ndarray = (
            coadd.table(hdu, "a coadd", _EXPOSURE_COLUMNS) if hdu in coadd else np.zeros(0)
        )
        if len(column_names(exposures)) == len(_EXPOSURE_COLUMNS) and len(fibermap):
            row = targets.locate(exposures["TARGETID"], fibermap["TARGETID"])
            exposures, row = exposures[row >= 0], row[row >= 0]
            flux = (
                fibermap["FIBERFLUX_G"]
                if "FIBERFLUX_G" in column_names(fibermap)
                else np.zeros(len(found))
            )
            return survey.tally.add(
                row, exposures["TILEID"], exposures["FIBER"], flux, searched, found
            )
