"""The last step of a search: the catalog, from the records of the steps before."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .datamodel.catalog import CATALOG, LYA_CLASSES, ROW_WARNINGS, LaeWarn
from .datamodel.columns import column_names, copy_columns, empty_table
from .measure.derived import measured_columns
from .model.odds import Thresholds
from .targets import fiber_warnings

_MIN_COVERED = 0.7  # A line with less of its flux on good pixels is LINE_CUT.
_WORTH_SHOWING = 0.05  # A line with this chance of Lya is shown in place of a stronger one.
# A found line whose fit says less is more likely badly fitted than so lucky. Its weight stops here.
_LEAST_COMPLETENESS = 0.2
_MEASURED_WARNINGS = (
    LaeWarn.LINE_CUT
    | LaeWarn.FIT_FAILED
    | LaeWarn.UNCHECKED
    | LaeWarn.FOREGROUND
    | LaeWarn.BAD_CONTINUUM
)


@dataclass
class Coverage:
    """Some searched rows, and how much data they have."""

    rows: np.ndarray
    has_data: np.ndarray
    depth: np.ndarray  #: Their DEPTH columns.


@dataclass
class Measured:
    """Some rows' Lyman alpha, found or forced."""

    expected: np.ndarray  #: Their EXPECTED lines ...
    measured: np.ndarray  #: ... the MEASUREMENTs ...
    continuum_warnings: np.ndarray  #: ... what their continua would say of a galaxy ...
    completeness: np.ndarray  #: ... and the chance of GOOD_LAE, if the row has no warning.


@dataclass
class Findings:
    """The best line of each of some rows."""

    lines: np.ndarray  #: DETECTIONs ...
    verdicts: np.ndarray  #: ... and their VERDICTs.
    lya: Measured  #: Those that are Lyman alpha.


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
        warnings[part.rows] = ~part.has_data * LaeWarn.NO_DATA.value
        copy_columns(catalog, part.rows, part.depth)
        catalog["LINE_STAGE"][part.rows] = "NO_PEAK"
    for lines in strongest:
        _show_lines(catalog, lines)
    catalog["LAE_WARN"] = warnings | fiber_warnings(fibermap)
    for found in findings:
        _add_verdicts(catalog, found.lines, found.verdicts)
    if any(len(found.lya.expected) for found in findings):
        _add_found(catalog, _joined([found.lya for found in findings]), fibermap, thresholds)
    _mark_good(catalog)
    return catalog


def add_forced(
    catalog: np.ndarray, fibermap: np.ndarray, parts: Sequence[Measured], confirmed: np.ndarray
) -> None:
    """Put forced measurements into a search's catalog. It found the ``confirmed`` lines itself."""
    forced = _joined(parts)
    rows = forced.expected["row"]
    others = rows[~confirmed & np.isin(catalog["LAE_CLASS"][rows], LYA_CLASSES)]
    catalog["LAE_CLASS"][others] = "NONE"
    catalog["LAE_WARN"][others] &= ~(LaeWarn.MAYBE_AGN.value | LaeWarn.MAYBE_COSMIC.value)
    catalog["LAE_WARN"][rows] &= ~_MEASURED_WARNINGS.value
    catalog["LINE_STAGE"][rows] = "FORCED"
    copy_columns(catalog, rows, _columns(forced, fibermap))
    _add_warnings(catalog, forced)
    _mark_good(catalog)


def _joined(parts: Sequence[Measured]) -> Measured:
    columns = zip(*(vars(part).values() for part in parts))
    return parts[0] if len(parts) == 1 else Measured(*map(np.concatenate, columns))


def _mark_good(catalog: np.ndarray) -> None:
    catalog["GOOD_LAE"] = (catalog["LAE_CLASS"] == "LAE") & (catalog["LAE_WARN"] == 0)


def _columns(lya: Measured, fibermap: np.ndarray) -> np.ndarray:
    rows = lya.expected["row"]
    ebv = fibermap["EBV"][rows] if "EBV" in column_names(fibermap) else np.zeros(len(rows))
    return measured_columns(lya.expected, lya.measured, ebv)


def _show_lines(catalog: np.ndarray, lines: np.ndarray) -> None:
    for name in ("wave", "snr", "stage", "label"):
        catalog[f"LINE_{name.upper()}"][lines["row"]] = lines[name]


def _add_verdicts(catalog: np.ndarray, lines: np.ndarray, verdicts: np.ndarray) -> None:
    rows = lines["row"]
    catalog["LAE_CLASS"][rows], catalog["LAE_PROB"][rows] = verdicts["class"], lines["lya"]
    catalog["LINE_ID"][rows] = verdicts["line_id"]
    _show_lines(catalog, lines[(verdicts["line_id"] != "NONE") | (lines["lya"] > _WORTH_SHOWING)])
    catalog["LAE_WARN"][rows] |= verdicts["maybe_agn"] * LaeWarn.MAYBE_AGN.value
    catalog["LAE_WARN"][rows] |= verdicts["maybe_cosmic"] * LaeWarn.MAYBE_COSMIC.value


def _add_found(
    catalog: np.ndarray, lya: Measured, fibermap: np.ndarray, thresholds: Thresholds
) -> None:
    rows, columns = lya.expected["row"], _columns(lya, fibermap)
    copy_columns(catalog, rows, columns)
    catalog["LINE_STAGE"][rows] = "FOUND"
    active = rows[(catalog["LAE_CLASS"][rows] == "LAE") & has_strong_civ(columns, thresholds)]
    catalog["LAE_CLASS"][active] = "AGN"
    catalog["LAE_WARN"][active] &= ~LaeWarn.MAYBE_AGN.value
    _add_warnings(catalog, lya)


def _add_warnings(catalog: np.ndarray, lya: Measured) -> None:
    """Set the bits that follow from the measurements, and the completeness that follows them."""
    rows = lya.expected["row"]
    # An active nucleus may be of any brightness and color.
    excused = np.isin(catalog["LAE_CLASS"][rows], ("AGN", "QSO")) * LaeWarn.FOREGROUND.value
    warnings = catalog["LAE_WARN"][rows] | lya.continuum_warnings & ~excused
    catalog["LAE_WARN"][rows] = warnings | measurement_warnings(lya.expected, lya.measured)
    least = _LEAST_COMPLETENESS * np.isin(catalog["LAE_CLASS"][rows], LYA_CLASSES)
    chance = np.maximum(lya.completeness, least)
    catalog["LYA_COMPLETENESS"][rows] = chance * (warnings & ROW_WARNINGS.value == 0)


def has_strong_civ(columns: np.ndarray, thresholds: Thresholds) -> np.ndarray:
    """Where the measured CIV shows an active nucleus, whatever the network said."""
    lowest_ratio = columns["CIV_LYA_RATIO"] - thresholds.civ_sigmas * columns["CIV_LYA_RATIO_ERR"]
    return lowest_ratio > thresholds.civ_ratio


def measurement_warnings(expected: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """The bits of LAE_WARN that follow from MEASUREMENTs. Only a mask can fail a forced fit."""
    failed = (measured["flux"][:, 1] == 0) & ~expected["forced"]
    return (
        failed * LaeWarn.FIT_FAILED.value
        | (~failed & (measured["covered"] < _MIN_COVERED)) * LaeWarn.LINE_CUT.value
        | ~measured["oii_checked"] * LaeWarn.UNCHECKED.value
    )
