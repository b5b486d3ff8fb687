"""The whole search, from a source of spectra to a catalog. Files and Spectra objects share it."""

from collections.abc import Sequence

import numpy as np
from desiutil.log import get_logger

from .datamodel.catalog import LYA_CLASSES
from .grid import NPIX, STEP, WAVE
from .lines import C_KMS, LYA
from .measure.continuum import continuum_warnings
from .measure.depth import depth_columns, line_completeness
from .measure.measure import EXPECTED, measure
from .measure.profile import MAX_APART_KMS
from .model.model import Model, Plan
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
from .spectra import Block, Source, in_chunks, read_all
from .table import Coverage, Findings, Measured, add_forced, build_catalog

_SCAN_ROWS = 2048  # This bounds the memory, whatever the size of the file.
#: For each class, how far Lyman alpha's peak lies redward of systemic, and its scatter, in km/s.
#: Published mean offsets of a galaxy's red peak run from 175 to 235.
_OFFSETS_KMS = {"LAE": (205.0, 100.0), "AGN": (0.0, 200.0), "QSO": (0.0, 700.0)}
_QUASAR_SIGMA_KMS = 1700.0  # A typical quasar's FWHM is 4000 km/s.
_FORCED_SIGMA_KMS = 130.0  # A typical galaxy's: the width of a forced line too faint to be fitted.
_FORCED_ROWS = 32  # Read at a time: few enough to stay in the processor's cache.
_BEYOND_GRID = 2.0  # Å. So that z = 1.96, the range's usual end, counts as on the grid.
#: A found line this near a given redshift, in km/s, is the same line or its other peak.
_SAME_LINE_KMS = {"LAE": MAX_APART_KMS, "AGN": MAX_APART_KMS, "QSO": 3000.0}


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
        cell_ivar, continuum = _cells(len(rows), scans, plans)
        depth = depth_columns(cell_ivar, continuum, scope, model.sensitivity, source.arms)
        coverage.append(Coverage(rows, cell_ivar.max(axis=1) > 0, depth))
        if not any(len(found.peaks) or len(found.too_low) for found in scans):
            continue
        passed = [propose(found, plan) for found, plan in zip(scans, plans)]
        seen = [as_detections(found.too_low, "CONTRAST") for found in scans]
        seen += [as_detections(s.peaks[~p], "FINDER") for s, p in zip(scans, passed)]
        for proposals in read_proposals(source, [s.peaks[p] for s, p in zip(scans, passed)]):
            seen.append(identify(proposals, plans))
            findings.append(_examine(source, proposals, seen[-1], model, scope))
        peaks.append(decide.strongest_of_each_row(np.concatenate(seen, dtype=DETECTION)))
    return build_catalog(fibermap, coverage, peaks, findings, plans[0].thresholds)


def search_unnamed(
    source: Source, size: int, model: Model, scope: Scope = DEFAULT_SCOPE
) -> np.ndarray:
    """The catalog of ``size`` spectra that have no FIBERMAP, such as simulated ones."""
    return search(source, np.arange(size).astype([("TARGETID", "i8")]), model, scope)


def measure_at(
    source: Source,
    fibermap: np.ndarray,
    z: np.ndarray,
    model: Model,
    scope: Scope = DEFAULT_SCOPE,
    selected: np.ndarray | None = None,
) -> np.ndarray:
    """:func:`search`'s catalog, in which each row with a ``z`` of Lyman alpha is measured there.

    Such a row is searched too, and keeps its class if the search finds that same line.
    """
    wave = LYA * (1 + np.asarray(z, float))
    forced = (wave >= WAVE[0] - _BEYOND_GRID) & (wave <= WAVE[-1] + _BEYOND_GRID)
    if beyond := np.count_nonzero(~forced & ~np.isnan(wave)):
        get_logger().warning(f"{beyond} not measured: their redshifts put Lya outside DESI's range")
    catalog = search(
        source, fibermap, model, scope, None if selected is None else selected | forced
    )
    rows = np.flatnonzero(forced)
    if len(rows):
        expected, confirmed = _expected_at(catalog, rows, wave[rows])
        source.prefetch(rows)
        parts = [
            _measure(
                source, read_all(source, part["row"]), np.arange(len(part)), part, model, scope
            )
            for part in in_chunks(expected, _FORCED_ROWS)
        ]
        add_forced(catalog, fibermap, parts, confirmed)
    return catalog


def _cells(
    size: int, scans: Sequence[Scan], plans: Sequence[Plan]
) -> tuple[np.ndarray, np.ndarray]:
    """The summed ivar and the continuum in each cell of the grid; 0 outside the searched range."""
    cell_ivar = np.zeros((size, count_cells(NPIX)), np.float32)
    continuum = np.zeros_like(cell_ivar)
    for found, plan in zip(scans, plans):
        first, last = (pixel // CELL_PIX for pixel in searched_pixels(plan.spec, plan.waves))
        start = plan.spec.span[0] // CELL_PIX
        cells, ours = slice(start + first, start + last + 1), slice(first, last + 1)
        cell_ivar[:, cells], continuum[:, cells] = (
            found.cell_ivar[:, ours],
            found.continuum[:, ours],
        )
    return cell_ivar, continuum


def _examine(
    source: Source, proposals: Proposals, identified: np.ndarray, model: Model, scope: Scope
) -> Findings:
    """Classify the proposals' rows, and measure those that hold Lyman alpha."""
    lines = decide.best_of_each_row(identified)
    verdicts = decide.classify(lines, model.plans(scope)[0].thresholds)
    lya = np.isin(verdicts["class"], LYA_CLASSES)
    found = lines[lya]
    expected = _expected(found["row"], found["wave"], found["width_pix"], verdicts["class"][lya])
    expected["wave_err"] = found["wave_err"]
    index = proposals.index(expected["row"])
    return Findings(
        lines, verdicts, _measure(source, proposals.block, index, expected, model, scope)
    )


def _measure(
    source: Source,
    block: Block,
    index: np.ndarray,
    expected: np.ndarray,
    model: Model,
    scope: Scope,
) -> Measured:
    measured, wave = measure(source, block, index, expected), expected["wave"]
    chance = line_completeness(measured, wave, scope, model.sensitivity)
    return Measured(expected, measured, continuum_warnings(block, index, wave), chance)


def _expected(
    rows: np.ndarray, wave: np.ndarray, sigma_pix: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    """What the measurement of lines of the given classes starts from."""
    expected = np.zeros(len(rows), EXPECTED)
    expected["row"], expected["wave"], expected["broad"] = rows, wave, classes == "QSO"
    # On a quasar, the gate's peak is often a spike between absorbers, and a fit that starts as
    # narrow falls into one of them.
    broad = _QUASAR_SIGMA_KMS / C_KMS * wave / STEP
    expected["sigma_pix"] = np.maximum(sigma_pix, expected["broad"] * broad)
    offsets = np.array([_OFFSETS_KMS[name] for name in classes]).reshape(-1, 2)
    expected["offset_kms"], expected["offset_scatter_kms"] = offsets.T
    return expected


def _expected_at(
    catalog: np.ndarray, rows: np.ndarray, wave: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What forced measurements start from, and which of their lines the search has found."""
    classes, found = catalog["LAE_CLASS"][rows], LYA * (1 + catalog["Z_LYA"][rows])
    reach = np.array([_SAME_LINE_KMS.get(name, 0) for name in classes])
    confirmed = np.abs(found / wave - 1) * C_KMS < reach
    if elsewhere := np.count_nonzero(np.isfinite(found) & ~confirmed):
        get_logger().warning(
            f"{elsewhere} measured at the given redshift, though the search found Lya at "
            "another: see their LINE_WAVE"
        )
    sigma_pix = _FORCED_SIGMA_KMS / C_KMS * wave / STEP
    expected = _expected(rows, wave, sigma_pix, np.where(confirmed, classes, "LAE"))
    expected["forced"], expected["wave_err"] = True, np.nan
    return expected, confirmed
