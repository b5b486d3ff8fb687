"""Redrock's best-fit models: from the rrmodel file, or else from its templates, through redrock."""

import io
import os
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from desiutil.log import get_logger

from ..datamodel.columns import column_names
from ..errors import blaming
from ..grid import ARMS, NPIX, STEP, WAVE
from ..spectra import read_resolution
from ..targets import locate
from .coadd import Coadd
from .fits import FitsFile
from .production import beside

_FIT_COLUMNS = ("TARGETID", "Z", "SPECTYPE", "SUBTYPE", "COEFF")
#: The COEFF of any other FITMETHOD are those of archetypes, or of no fit.
_TEMPLATE_METHODS = ("PCA", "NMF")


def read_models(coadd: Coadd, rows: np.ndarray) -> np.ndarray:
    """The models of some of a coadd's rows, on the common grid; NaN where there is none."""
    models = np.full((len(rows), NPIX), np.nan, np.float32)
    if os.path.lexists(path := beside(coadd.path, "rrmodel")):
        _fill_stored(models, path, coadd.fibermap["TARGETID"][rows])
    elif "RR_TEMPLATE_DIR" in os.environ and os.path.lexists(path := beside(coadd.path, "redrock")):
        _fill_evaluated(models, path, coadd, rows)
    return models


def _fill_stored(models: np.ndarray, path: Path, targetids: np.ndarray) -> None:
    with FitsFile(path) as file:
        ids = file.table("REDSHIFTS", "an rrmodel file", ["TARGETID"])["TARGETID"]
        rows = locate(targetids, ids)
        for arm, place in ARMS.items():
            name = f"{arm}_MODEL"
            if name in file and list(file.hdus[name].get_dims()) == [len(ids), place.size]:
                for n in np.flatnonzero(rows >= 0):
                    models[n, place.span] = file.hdus[name][rows[n] : rows[n] + 1, :][0]


def _fill_evaluated(models: np.ndarray, path: Path, coadd: Coadd, rows: np.ndarray) -> None:
    with FitsFile(path) as file:
        cards = tuple(card for card in file.header().items() if str(card[0]).startswith("TEM"))
        fits = file.table("REDSHIFTS", "a redrock file", (*_FIT_COLUMNS, "FITMETHOD"))
    templates = _templates(os.environ["RR_TEMPLATE_DIR"], cards)
    if not templates or not set(_FIT_COLUMNS) <= set(column_names(fits)):
        return
    if "FITMETHOD" in column_names(fits):
        fits = fits[np.isin(fits["FITMETHOD"], _TEMPLATE_METHODS)]
    found = locate(coadd.fibermap["TARGETID"][rows], fits["TARGETID"])
    for n in np.flatnonzero(found >= 0):
        fit = fits[found[n]]
        if template := templates.get((fit["SPECTYPE"].strip(), fit["SUBTYPE"].strip())):
            models[n] = _evaluate(template, fit, read_resolution(coadd, rows[n : n + 1])[0])


def _evaluate(template: Any, fit: np.void, diagonals: np.ndarray) -> np.ndarray:
    from desispec.resolution import Resolution
    from redrock.igm import transmission_Lyman

    z = float(fit["Z"])
    first, last = template.wave[[0, -1]] * (1 + z)
    covered = (first < WAVE - STEP) & (last > WAVE + STEP)
    model = np.full(NPIX, np.nan)
    if covered.sum() > 1:
        model[covered] = template.eval(fit["COEFF"].astype(float), WAVE[covered], z)
    # Redrock fits with the forest's absorption, which Template.eval leaves out.
    model *= transmission_Lyman(z, WAVE, model=template.igm_model)
    return np.where(diagonals.any(axis=0), Resolution(diagonals).dot(model), model)


@cache
def _templates(folder: str, cards: tuple[tuple[str, Any], ...]) -> dict[tuple[str, str], Any]:
    """The templates that a redrock file's header names. Its COEFF fit no other version."""
    try:
        from redrock import templates as redrock
    except ImportError:
        get_logger().warning("Redrock's models are not drawn: redrock is not installed")
        return {}
    header = dict(cards)
    versions = {
        redrock.parse_fulltype(name): str(header.get(key.replace("NAM", "VER")))
        for key, name in cards
        if key.startswith("TEMNAM")
    }
    problem = "cannot read Redrock's templates ($RR_TEMPLATE_DIR)"
    with blaming(folder, problem, ValueError, KeyError), redirect_stdout(io.StringIO()):
        named = redrock.header2templatefiles(header, folder)
        present = [path for path in named if os.path.exists(path)]
        # Before 2024 the files' names held no version.
        others = redrock.find_templates(folder) if len(present) < len(named) else []
        loaded = redrock.load_templates(list(dict.fromkeys([*others, *present])))
    usable = {
        key: template
        for template in loaded
        if versions.get(key := (template.template_type, template.sub_type))
        in (str(template.version), "unknown")
    }
    if absent := [redrock.make_fulltype(*key) for key in versions if key not in usable]:
        get_logger().warning(
            "%s lacks the versions that Redrock used of %s, so those models are not drawn",
            folder,
            ", ".join(absent),
        )
    return usable
