"""The whole search, from a source of spectra to a catalog. Files and Spectra objects share it."""

from collections.abc import Sequence

import numpy as np

from .datamodel.catalog import LYA_CLASSES
from .grid import NPIX, STEP
from .lines import C_KMS
from .measure.continuum import continuum_warnings
from .measure.measure import EXPECTED, measure
from .model.model import Model, Plan
from .model.odds import Thresholds
from .model.spec import CELL_PIX
from .scope import DEFAULT_SCOPE, Scope
from .search import decide
from .search.continuum import count_cells
from .search.detect import (
    DETECTION,
    Proposals,
    Scan,
    as_detections,
    identify,
    propose,
    read_proposals,
    scan,
)
from .search.gate import searched_pixels
from .spectra import Source, in_chunks
from .table import Coverage, Findings, build_catalog

_SCAN_ROWS = 2048  # This bounds the memory, whatever the size of the file.
#: For each class, how far Lyman alpha's peak lies redward of systemic, and its scatter, in km/s.
#: Published mean offsets of a galaxy's red peak run from 175 to 235.
_OFFSETS_KMS = {"LAE": (205.0, 100.0), "AGN": (0.0, 200.0), "QSO": (0.0, 700.0)}
_QUASAR_SIGMA_KMS = 1700.0  # A typical quasar's FWHM is 4000 km/s.


def search(
    source: Source,
    fibermap: np.ndarray,
    model: Model,
    scope: Scope = DEFAULT_SCOPE,
    selected: np.ndarray | None = None,
) -> np.ndarray:
    """The catalog of ``source``. Only ``selected`` rows are searched; by default, all."""
    plans, coverage, peaks, findings = model.plans(scope), [], [], []
    searched = np.arange(len(fibermap)) if selected is None else np.flatnonzero(selected)
    for rows in in_chunks(searched, _SCAN_ROWS):
        scans = [scan(source, rows, plan) for plan in plans]
        coverage.append(_coverage(rows, scans, plans))
        passed = [propose(found, plan) for found, plan in zip(scans, plans)]
        seen = [as_detections(found.too_low, "CONTRAST") for found in scans]
        seen += [as_detections(s.peaks[~p], "FINDER") for s, p in zip(scans, passed)]
        for proposals in read_proposals(source, [s.peaks[p] for s, p in zip(scans, passed)]):
            seen.append(identify(proposals, plans))
            findings.append(_examine(source, proposals, seen[-1], plans[0].thresholds))
        peaks.append(decide.strongest_of_each_row(np.concatenate(seen, dtype=DETECTION)))
    return build_catalog(fibermap, coverage, peaks, findings, plans[0].thresholds)


def search_unnamed(
    source: Source, size: int, model: Model, scope: Scope = DEFAULT_SCOPE
) -> np.ndarray:
    """The catalog of ``size`` spectra that have no FIBERMAP, such as simulated ones."""
    return search(source, np.arange(size).astype([("TARGETID", "i8")]), model, scope)


def _coverage(rows: np.ndarray, scans: Sequence[Scan], plans: Sequence[Plan]) -> Coverage:
    cell_ivar = np.zeros((len(rows), count_cells(NPIX)), np.float32)
    continuum = np.zeros_like(cell_ivar)
    for found, plan in zip(scans, plans):
        first, last = (pixel // CELL_PIX for pixel in searched_pixels(plan.spec, plan.waves))
        start = plan.spec.span[0] // CELL_PIX
        cells, ours = slice(start + first, start + last + 1), slice(first, last + 1)
        cell_ivar[:, cells], continuum[:, cells] = (
            found.cell_ivar[:, ours],
            found.continuum[:, ours],
        )
    return Coverage(rows, cell_ivar, continuum)


def _examine(
    source: Source, proposals: Proposals, identified: np.ndarray, thresholds: Thresholds
) -> Findings:
    """Classify the proposals' rows, and measure those that hold Lyman alpha."""
    lines = decide.best_of_each_row(identified)
    verdicts = decide.classify(lines, thresholds)
    lya = np.isin(verdicts["class"], LYA_CLASSES)
    expected = _expected(lines[lya], verdicts["class"][lya])
    block, index = proposals.block, proposals.index(expected["row"])
    measured = measure(source, block, index, expected)
    return Findings(
        lines, verdicts, expected, measured, continuum_warnings(block, index, expected["wave"])
    )


def _expected(lines: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """What the measurement of detected ``lines`` starts from."""
    expected = np.zeros(len(lines), EXPECTED)
    for name in ("row", "wave", "wave_err"):
        expected[name] = lines[name]
    # On a quasar, the gate's peak is often a spike between absorbers, and a fit that starts as
    # narrow falls into one of them.
    broad = _QUASAR_SIGMA_KMS / C_KMS * lines["wave"] / STEP
    expected["sigma_pix"] = np.maximum(lines["width_pix"], (classes == "QSO") * broad)
    offsets = np.array([_OFFSETS_KMS[name] for name in classes]).reshape(-1, 2)
    expected["offset_kms"], expected["offset_scatter_kms"] = offsets.T
    return expected
