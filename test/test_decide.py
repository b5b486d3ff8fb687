"""The rules that turn probabilities and measurements into classes and warnings."""

import numpy as np
import pytest

from desi_lae_afterburner import LaeWarn
from desi_lae_afterburner.datamodel.catalog import CATALOG
from desi_lae_afterburner.datamodel.columns import empty_table
from desi_lae_afterburner.measure.lya import MEASUREMENT
from desi_lae_afterburner.model.model import Calibration, Thresholds
from desi_lae_afterburner.model.networks import LABELS
from desi_lae_afterburner.search import decide
from desi_lae_afterburner.search.detect import Lines, probabilities


def lines_of(*chances):
    table = np.array([[row.get(label, 0.0) for label in LABELS] for row in chances])
    return Lines(table, np.full(len(table), 4862.68), np.full(len(table), 0.121567))


@pytest.mark.parametrize(
    ("chances", "verdict"),
    [
        ({"LAE": 0.95, "NOISE": 0.05}, ("LAE", "LYA", 0)),
        ({"LAE": 0.6, "AGN": 0.4}, ("LAE", "LYA", LaeWarn.MAYBE_AGN)),
        ({"LAE": 0.4, "AGN": 0.35, "QSO": 0.25}, ("AGN", "LYA", 0)),
        ({"QSO": 0.9, "AGN": 0.1}, ("QSO", "LYA", 0)),
        ({"LAE": 0.7, "NOISE": 0.3}, ("NONE", "LYA", 0)),
        ({"LAE": 0.3, "OII": 0.4, "CIV": 0.3}, ("INTERLOPER", "OII", 0)),
        ({"FEATURE": 0.8, "OII": 0.2}, ("NONE", "NONE", 0)),
    ],
)
def test_probabilities_give_the_class(chances, verdict):
    rows = empty_table(CATALOG, 1)
    decide.classify(rows, lines_of(chances), Thresholds(min_prob=0.9))
    assert rows[["LAE_CLASS", "LINE_ID", "LAE_WARN"]].tolist() == [verdict]
    expected = (3, 1e-4) if verdict[0] in ("LAE", "AGN", "QSO") else (np.nan, np.nan)
    assert rows[["Z_LYA", "Z_LYA_ERR"]].tolist()[0] == pytest.approx(expected, nan_ok=True)


def test_each_row_keeps_its_likeliest_lya():
    lines = lines_of({"OII": 1}, {"LAE": 0.6}, {"NOISE": 1}, {"CIV": 1}, {"LAE": 0.2})
    assert decide.best_of_each_row(np.array([4, 4, 7, 7, 4]), lines).tolist() == [1, 3]


@pytest.mark.parametrize(
    ("ratio", "error", "flux_ivar", "verdict"),
    [
        (0.25, 0.03, 1, ("AGN", 0)),
        (0.25, 0.08, 1, ("LAE", 0)),
        (0.14, 0.001, 1, ("LAE", 0)),
        (np.nan, np.nan, 0, ("LAE", LaeWarn.FIT_FAILED)),
    ],
)
def test_only_a_significant_civ_ratio_overrules_the_network(ratio, error, flux_ivar, verdict):
    rows, measured = empty_table(CATALOG, 1), np.ones(1, MEASUREMENT)
    rows["LAE_CLASS"], rows["LYA_FLUX_IVAR"] = "LAE", flux_ivar
    rows["CIV_LYA_RATIO"], rows["CIV_LYA_RATIO_ERR"] = ratio, error
    decide.review(rows, measured, Thresholds())
    assert rows[["LAE_CLASS", "LAE_WARN"]].tolist() == [verdict]


def test_calibration_multiplies_the_odds():
    output = np.log([[4.0, 1.0, 7, 7]])
    calibrated = probabilities(output, Calibration(scale=2, shifts=(0, np.log(4))))
    assert calibrated[0] == pytest.approx([16 / 20, 4 / 20])
