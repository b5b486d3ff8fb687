"""The whole search, from a source of spectra to a catalog. Files and Spectra objects share it."""

import numpy as np

from .datamodel.catalog import CATALOG, LYA_CLASSES, LaeWarn
from .datamodel.columns import column_names, copy_columns, empty_table
from .measure.derived import fill_measured, systemic_guess, width_guess
from .measure.lya import MEASUREMENT, measure_lines
from .model.model import Model
from .search import decide
from .search.detect import Lines, Proposals, identify, propose, scan
from .search.gate import width_pix
from .spectra import Source, in_chunks, read_resolution
from .targets import fiber_warnings

# These bound the memory, whatever the size of the file.
_SCAN_ROWS = 2048
_RESOLUTION_ROWS = 8


def start_catalog(fibermap: np.ndarray, selected: np.ndarray | None = None) -> np.ndarray:
    """A catalog with what the FIBERMAP says, ready for :func:`search` to fill in."""
    catalog = empty_table(CATALOG, len(fibermap))
    copy_columns(catalog, slice(None), fibermap)
    catalog["LAE_WARN"] = fiber_warnings(fibermap)
    if selected is not None:
        catalog["LAE_WARN"][~selected] |= LaeWarn.NOT_SEARCHED.value
    return catalog


def search(source: Source, fibermap: np.ndarray, catalog: np.ndarray, model: Model) -> None:
    """Search the rows of ``catalog`` that are not flagged NOT_SEARCHED, and fill them in."""
    measured = np.zeros(len(catalog), MEASUREMENT)
    searched = np.flatnonzero(catalog["LAE_WARN"] & LaeWarn.NOT_SEARCHED.value == 0)
    for rows in in_chunks(searched, _SCAN_ROWS):
        found = scan(source, rows, model.thresholds.gate_snr)
        catalog["LAE_WARN"][rows[~found.has_data]] |= LaeWarn.NO_DATA.value
        for proposals in propose(source, found, model):
            _examine(source, proposals, model, catalog, measured)

    lya = np.flatnonzero(np.isfinite(catalog["Z_LYA"]))
    if len(lya):
        ebv = fibermap["EBV"][lya] if "EBV" in column_names(fibermap) else np.zeros(len(lya))
        emitters = catalog[lya]
        fill_measured(emitters, measured[lya], ebv)
        decide.review(emitters, measured[lya], model.thresholds)
        emitters["GOOD_LAE"] = (emitters["LAE_CLASS"] == "LAE") & (emitters["LAE_WARN"] == 0)
        catalog[lya] = emitters


def search_unnamed(source: Source, size: int, model: Model) -> np.ndarray:
    """The catalog of ``size`` spectra that have no FIBERMAP, such as simulated ones."""
    fibermap = np.arange(size).astype([("TARGETID", "i8")])
    catalog = start_catalog(fibermap)
    search(source, fibermap, catalog, model)
    return catalog


def _examine(
    source: Source, proposals: Proposals, model: Model, catalog: np.ndarray, measured: np.ndarray
) -> None:
    """Classify the proposals' rows, and measure those that hold Lyman alpha."""
    lines = identify(proposals, model)
    best = decide.best_of_each_row(proposals.peaks["row"], lines)
    peaks, index = proposals.peaks[best], proposals.index[best]
    verdicts = catalog[peaks["row"]]
    best_lines = Lines(lines.probabilities[best], lines.wave[best], lines.wave_err[best])
    decide.classify(verdicts, best_lines, model.thresholds)
    catalog[peaks["row"]] = verdicts

    sigma_pix = width_guess(best_lines.wave, width_pix(peaks["level"]), verdicts["LAE_CLASS"])
    z_sys = systemic_guess(verdicts["Z_LYA"], verdicts["LAE_CLASS"])
    lya = np.flatnonzero(np.isin(verdicts["LAE_CLASS"], LYA_CLASSES))
    for part in in_chunks(lya, _RESOLUTION_ROWS):
        rows = peaks["row"][part]
        flux, ivar = proposals.block.flux[index[part]], proposals.block.ivar[index[part]]
        guesses = best_lines.wave[part], sigma_pix[part], z_sys[part]
        measured[rows] = measure_lines(flux, ivar, read_resolution(source, rows), *guesses)
