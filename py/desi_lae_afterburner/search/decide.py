"""From the chances of each label to one line for each row, and its class."""

import numpy as np

from ..model.odds import Thresholds
from ..model.spec import FILTER_SIGMA

#: A row's class before its line is measured.
VERDICT = np.dtype([("class", "U10"), ("line_id", "U6"), ("maybe_agn", "?"), ("maybe_cosmic", "?")])
_INTERLOPER_WEIGHT = 0.01  # Another line is a row's best only where none has this chance of Lya.
_WIDEST_GALAXY_PIX = 8.0


def best_of_each_row(lines: np.ndarray) -> np.ndarray:
    """Of some DETECTIONs, each row's likeliest Lyman alpha or, failing one, other line."""
    return _highest_of_each_row(lines, lines["lya"] + _INTERLOPER_WEIGHT * lines["interloper"])


def strongest_of_each_row(lines: np.ndarray) -> np.ndarray:
    """The DETECTION that each row shows if none is named: narrow lines come before broad bumps."""
    broad = lines["width_pix"] > _WIDEST_GALAXY_PIX
    return _highest_of_each_row(lines, np.where(broad, 1 - 1 / lines["snr"], lines["snr"]))


def _highest_of_each_row(lines: np.ndarray, score: np.ndarray) -> np.ndarray:
    order = np.lexsort((-score, lines["row"]))
    return lines[order[np.unique(lines["row"][order], return_index=True)[1]]]


def classify(lines: np.ndarray, thresholds: Thresholds) -> np.ndarray:
    """A VERDICT for each DETECTION."""
    active = lines["AGN"] + lines["QSO"]
    kind = np.where(
        lines["LAE"] > active, "LAE", np.where(lines["AGN"] > lines["QSO"], "AGN", "QSO")
    )
    is_lya, is_other = lines["lya"] >= lines["min_prob"], lines["interloper"] > 0.5
    other = np.where(is_other, lines["interloper_label"], "NONE")
    verdicts = np.zeros(len(lines), VERDICT)
    verdicts["class"] = np.where(is_lya, kind, np.where(is_other, "INTERLOPER", "NONE"))
    verdicts["line_id"] = np.where(lines["lya"] >= 0.5, "LYA", other)
    doubtful = active > thresholds.maybe_agn * lines["lya"]
    verdicts["maybe_agn"] = (verdicts["class"] == "LAE") & doubtful
    # How common tracks along the trace are is far less well known than how common spikes are.
    track = (lines["cosmic"] > thresholds.maybe_cosmic) & (lines["width_pix"] > FILTER_SIGMA)
    verdicts["maybe_cosmic"] = is_lya & track
    return verdicts
