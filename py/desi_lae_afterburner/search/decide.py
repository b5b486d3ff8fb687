"""From probabilities and measurements to a class and its warnings."""

import numpy as np

from ..datamodel.catalog import LaeWarn
from ..grid import SEARCH_MAX
from ..lines import LYA
from ..model.model import Thresholds
from ..model.networks import INTERLOPER_LABELS, LABELS, LYA_LABELS
from .detect import Lines

_MIN_COVERED = 0.7
_RANGE_MARGIN = 2.0  # Å. A line on the range's very edge may be placed just beyond it.


def lya_chance(lines: Lines) -> np.ndarray:
    """The probability that each line is Lyman alpha within the searched range."""
    return lines.probabilities[:, LYA_LABELS].sum(axis=1) * (
        lines.wave < SEARCH_MAX + _RANGE_MARGIN
    )


def best_of_each_row(rows: np.ndarray, lines: Lines) -> np.ndarray:
    """The index of each row's likeliest Lyman alpha or, failing one, likeliest other line."""
    interloper = lines.probabilities[:, INTERLOPER_LABELS].sum(axis=1)
    order = np.lexsort((-(lya_chance(lines) + 0.01 * interloper), rows))
    return order[np.unique(rows[order], return_index=True)[1]]


def classify(rows: np.ndarray, lines: Lines, thresholds: Thresholds) -> None:
    """Fill in the networks' verdict for catalog ``rows``, which have one line each."""
    chance = lya_chance(lines)
    kinds, others = lines.probabilities[:, LYA_LABELS], lines.probabilities[:, INTERLOPER_LABELS]
    galaxy, agn, quasar = kinds.T
    kind = np.where(galaxy > agn + quasar, "LAE", np.where(agn > quasar, "AGN", "QSO"))
    is_lya, is_other = chance >= thresholds.min_prob, others.sum(axis=1) > 0.5
    other = np.array(LABELS[INTERLOPER_LABELS])[others.argmax(axis=1)]

    rows["LAE_PROB"] = chance
    rows["LAE_CLASS"] = np.where(is_lya, kind, np.where(is_other, "INTERLOPER", "NONE"))
    rows["LINE_ID"] = np.where(chance >= 0.5, "LYA", np.where(is_other, other, "NONE"))
    rows["LINE_WAVE"] = np.where(rows["LINE_ID"] == "NONE", 0, lines.wave)
    rows["Z_LYA"] = np.where(is_lya, lines.wave / LYA - 1, np.nan)
    rows["Z_LYA_ERR"] = np.where(is_lya, lines.wave_err / LYA, np.nan)
    doubtful = (rows["LAE_CLASS"] == "LAE") & (agn + quasar > thresholds.maybe_agn * chance)
    rows["LAE_WARN"] |= doubtful * LaeWarn.MAYBE_AGN.value


def review(rows: np.ndarray, measured: np.ndarray, thresholds: Thresholds) -> None:
    """Let the measurements of Lyman-alpha ``rows`` amend their class and warnings."""
    lowest_ratio = rows["CIV_LYA_RATIO"] - thresholds.civ_sigmas * rows["CIV_LYA_RATIO_ERR"]
    active = (rows["LAE_CLASS"] == "LAE") & (lowest_ratio > thresholds.civ_ratio)
    rows["LAE_CLASS"][active] = "AGN"
    rows["LAE_WARN"][active] &= ~LaeWarn.MAYBE_AGN.value
    fitted = rows["LYA_FLUX_IVAR"] > 0
    rows["LAE_WARN"] |= ~fitted * LaeWarn.FIT_FAILED.value
    rows["LAE_WARN"] |= (fitted & (measured["covered"] < _MIN_COVERED)) * LaeWarn.LINE_CUT.value
    rows["LAE_WARN"] |= ~measured["oii_checked"] * LaeWarn.UNCHECKED.value
