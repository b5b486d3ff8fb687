"""The rules that turn probabilities and measurements into classes and warnings."""

import numpy as np
import pytest

from desi_lae_afterburner.datamodel.catalog import MEASURED
from desi_lae_afterburner.datamodel.columns import empty_table
from desi_lae_afterburner.model.odds import Calibration, Thresholds, probabilities
from desi_lae_afterburner.search import decide
from desi_lae_afterburner.search.detect import DETECTION
from desi_lae_afterburner.table import has_strong_civ


def lines_of(*chances):
    lines = np.zeros(len(chances), DETECTION)
    lines["min_prob"], lines["interloper_label"], lines["width_pix"] = 0.9, "OII", 2.8
    for line, row in zip(lines, chances):
        for name, chance in row.items():
            line[name] = chance
    lines["lya"] = lines["LAE"] + lines["AGN"] + lines["QSO"]
    return lines


@pytest.mark.parametrize(
    ("chances", "verdict"),
    [
        ({"LAE": 0.95}, ("LAE", "LYA", False)),
        ({"LAE": 0.6, "AGN": 0.4}, ("LAE", "LYA", True)),
        ({"LAE": 0.4, "AGN": 0.35, "QSO": 0.25}, ("AGN", "LYA", False)),
        ({"QSO": 0.9, "AGN": 0.1}, ("QSO", "LYA", False)),
        ({"LAE": 0.7}, ("NONE", "LYA", False)),
        ({"LAE": 0.3, "interloper": 0.7}, ("INTERLOPER", "OII", False)),
        ({"interloper": 0.2}, ("NONE", "NONE", False)),
    ],
)
def test_probabilities_give_the_class(chances, verdict):
    assert decide.classify(lines_of(chances), Thresholds())[
        ["class", "line_id", "maybe_agn"]
    ].tolist() == [verdict]


def test_a_fair_chance_of_a_cosmic_ray_is_a_warning_and_no_veto():
    lines = lines_of({"LAE": 0.92, "cosmic": 0.08}, {"LAE": 0.99, "cosmic": 0.01}, {"cosmic": 1})
    verdicts = decide.classify(lines, Thresholds(maybe_cosmic=0.05))
    assert verdicts[["class", "maybe_cosmic"]].tolist() == [
        ("LAE", True),
        ("LAE", False),
        ("NONE", False),
    ]


def test_each_row_keeps_its_likeliest_lya():
    lines = lines_of({"interloper": 1}, {"LAE": 0.6}, {}, {"interloper": 1}, {"LAE": 0.2})
    lines["row"], lines["wave"] = [4, 4, 7, 7, 4], np.arange(5)
    assert decide.best_of_each_row(lines)["wave"].tolist() == [1, 3]


@pytest.mark.parametrize(
    ("ratio", "error", "strong"),
    [(0.25, 0.03, True), (0.25, 0.08, False), (0.14, 0.001, False), (np.nan, np.nan, False)],
)
def test_only_a_significant_civ_ratio_overrules_the_network(ratio, error, strong):
    columns = empty_table(MEASURED, 1)
    columns["CIV_LYA_RATIO"], columns["CIV_LYA_RATIO_ERR"] = ratio, error
    assert has_strong_civ(columns, Thresholds()).tolist() == [strong]


def test_calibration_multiplies_the_odds():
    calibrated = probabilities(np.log([[4.0, 1.0]]), Calibration(scale=2, shifts=(0, np.log(4))))
    assert calibrated[0] == pytest.approx([16 / 20, 4 / 20])
