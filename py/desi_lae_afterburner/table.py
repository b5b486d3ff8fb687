"""The last step of a search: the catalog, from the records of the steps before."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .datamodel.catalog import CATALOG, LaeWarn
from .datamodel.columns import column_names, copy_columns, empty_table
from .measure.derived import measured_columns
from .model.odds import Thresholds
from .targets import fiber_warnings

_MIN_COVERED = 0.7  # A line with less of its flux on good pixels is LINE_CUT.
_WORTH_SHOWING = 0.05  # A line with this chance of Lya is shown in place of a stronger one.


@dataclass
class Coverage:
    """Some searched rows, and how much data they have."""

    rows: np.ndarray
    cell_ivar: np.ndarray  #: Summed in each cell of the common grid; 0 outside the searched range.
    continuum: np.ndarray  #: The gate's, in the same cells.


@dataclass
class Findings:
    """The best line of each of some rows."""

    lines: np.ndarray  #: DETECTIONs ...
    verdicts: np.ndarray  #: ... and their VERDICTs.
    expected: np.ndarray  #: The EXPECTED of those that are Lyman alpha ...
    measured: np.ndarray  #: ... and their MEASUREMENTs ...
    continuum_warnings: np.ndarray  #: ... and what their continua would say of a galaxy.


def build_catalog(
    fibermap: np.ndarray,
    coverage: Sequence[Coverage],
    strongest: Sequence[np.ndarray],
    findings: Sequence[Findings],
    thresholds: Thresholds,
) -> np.ndarray:
    """One row for each of the FIBERMAP's. ``strongest`` has a DETECTION for each with a peak."""
    catalog = empty_table(CATALOG, len(fibermap))
    copy_columns(catalog, slice(None), fibermap)
    warnings = np.full(len(catalog), LaeWarn.NOT_SEARCHED.value)
    for part in coverage:
        warnings[part.rows] = ~part.cell_ivar.any(axis=1) * LaeWarn.NO_DATA.value
        catalog["LINE_STAGE"][part.rows] = "NO_PEAK"
    for lines in strongest:
        _show_lines(catalog, lines)
    catalog["LAE_WARN"] = warnings | fiber_warnings(fibermap)
    if findings:
        found = _joined(findings)
        _add_verdicts(catalog, found.lines, found.verdicts)
        if len(found.expected):
            _add_measurements(catalog, found, _reddening(fibermap), thresholds)
    catalog["GOOD_LAE"] = (catalog["LAE_CLASS"] == "LAE") & (catalog["LAE_WARN"] == 0)
    return catalog


def _joined(findings: Sequence[Findings]) -> Findings:
    columns = zip(*(vars(part).values() for part in findings))
    return findings[0] if len(findings) == 1 else Findings(*map(np.concatenate, columns))


def _reddening(fibermap: np.ndarray) -> np.ndarray:
    return fibermap["EBV"] if "EBV" in column_names(fibermap) else np.zeros(len(fibermap))


def _show_lines(catalog: np.ndarray, lines: np.ndarray) -> None:
    for name in ("wave", "snr", "stage", "label"):
        catalog[f"LINE_{name.upper()}"][lines["row"]] = lines[name]


def _add_verdicts(catalog: np.ndarray, lines: np.ndarray, verdicts: np.ndarray) -> None:
    rows = lines["row"]
    catalog["LAE_CLASS"][rows], catalog["LAE_PROB"][rows] = verdicts["class"], lines["lya"]
    catalog["LINE_ID"][rows] = verdicts["line_id"]
    _show_lines(catalog, lines[(verdicts["line_id"] != "NONE") | (lines["lya"] > _WORTH_SHOWING)])
    catalog["LAE_WARN"][rows] |= verdicts["maybe_agn"] * LaeWarn.MAYBE_AGN.value


def _add_measurements(
    catalog: np.ndarray, found: Findings, ebv: np.ndarray, thresholds: Thresholds
) -> None:
    rows = found.expected["row"]
    columns = measured_columns(found.expected, found.measured, ebv[rows])
    copy_columns(catalog, rows, columns)
    catalog["LINE_STAGE"][rows] = "FOUND"
    catalog["LAE_WARN"][rows] |= measurement_warnings(columns, found.measured)
    active = rows[(catalog["LAE_CLASS"][rows] == "LAE") & has_strong_civ(columns, thresholds)]
    catalog["LAE_CLASS"][active] = "AGN"
    catalog["LAE_WARN"][active] &= ~LaeWarn.MAYBE_AGN.value
    # An active nucleus may be of any brightness and color.
    excused = (catalog["LAE_CLASS"][rows] != "LAE") * LaeWarn.FOREGROUND.value
    catalog["LAE_WARN"][rows] |= found.continuum_warnings & ~excused


def has_strong_civ(columns: np.ndarray, thresholds: Thresholds) -> np.ndarray:
    """Where the measured CIV shows an active nucleus, whatever the network said."""
    lowest_ratio = columns["CIV_LYA_RATIO"] - thresholds.civ_sigmas * columns["CIV_LYA_RATIO_ERR"]
    return lowest_ratio > thresholds.civ_ratio


def measurement_warnings(columns: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """The bits of LAE_WARN that follow from the measurements."""
    fitted = columns["LYA_FLUX_IVAR"] > 0
    return (
        ~fitted * LaeWarn.FIT_FAILED.value
        | (fitted & (measured["covered"] < _MIN_COVERED)) * LaeWarn.LINE_CUT.value
        | ~measured["oii_checked"] * LaeWarn.UNCHECKED.value
    )
