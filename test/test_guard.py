"""The shipped model's purity, completeness and calibration, on the simulator's own mixes.

A sample with 1% LAEs would need millions of rows, so each kind is drawn about as often as it
matters, and weighted to the mix.
"""

import numpy as np
import pytest

from desi_lae_afterburner.pipeline import search_unnamed
from desi_lae_afterburner.scope import DEFAULT_SCOPE, Scope
from desi_lae_afterburner.simulate.mixes import mix_for
from desi_lae_afterburner.simulate.sample import simulate
from helpers import C_KMS

DRAWN = {
    "lae": 3000, "agn": 500, "qso": 500, "agn_lowz": 500, "qso_lowz": 1500, "qso_highz": 250,
    "oii": 2000, "cosmic": 1500, "artefact": 1000, "star": 2000, "galaxy": 2000, "elg": 12000,
}  # fmt: skip
ROW = [
    ("KIND", "U9"),
    ("snr", "f4"),
    ("class", "U10"),
    ("prob", "f4"),
    ("lya", "?"),
    ("weight", "f8"),
]


def searched(model, scope, part=1.0, seed=0):
    """A weighted sample of ``scope``'s mix. ``lya`` is whether the line shown is Lyman alpha."""
    rng, mix, parts = np.random.default_rng([seed, 12]), mix_for(scope), []
    for kind, drawn in DRAWN.items():
        batches = max(round(drawn * part / 250), 1)
        for _ in range(batches):
            sample = simulate(rng, [kind] * 250, scope)
            catalog, truth = search_unnamed(sample.source, 250, model, scope), sample.truth
            apart = abs(catalog["LINE_WAVE"] / 1215.67 / (1 + truth["Z_LYA"]) - 1) * C_KMS
            rows = np.zeros(250, ROW)
            rows["KIND"], rows["snr"], rows["weight"] = kind, truth["LYA_SNR"], mix[kind] / batches
            rows["class"], rows["prob"] = catalog["LAE_CLASS"], catalog["LAE_PROB"]
            rows["lya"] = apart < (3000 if kind == "qso" else 1500)
            parts.append(rows)
    return np.concatenate(parts)


def purity(rows):
    called = rows[rows["class"] == "LAE"]
    return np.average(called["lya"] & (called["KIND"] != "qso"), weights=called["weight"])


def calibration(rows, low, high):
    """In a bin of LAE_PROB: its mean, the share that is Lyman alpha, and that share's error."""
    rows = rows[(rows["prob"] > low) & (rows["prob"] <= high)]
    weight = rows["weight"] / rows["weight"].sum()
    share = weight @ rows["lya"]
    return weight @ rows["prob"], share, np.sqrt(weight**2 @ (rows["lya"] - share) ** 2)


@pytest.fixture(scope="module")
def reference(model):
    return searched(model, DEFAULT_SCOPE)


def test_class_lae_is_pure_at_the_reference_mix(reference):
    assert purity(reference) > 0.97


@pytest.mark.parametrize(("low", "high", "least"), [(5, 7, 0.4), (7, 10, 0.8), (10, np.inf, 0.95)])
def test_laes_are_found_at_the_reference_mix(reference, low, high, least):
    laes = reference[
        (reference["KIND"] == "lae") & (reference["snr"] > low) & (reference["snr"] < high)
    ]
    assert np.mean(laes["lya"] & np.isin(laes["class"], ["LAE", "AGN"])) > least


@pytest.mark.parametrize(
    ("low", "high", "slack"), [(0.1, 0.7, 0.06), (0.7, 0.97, 0.04), (0.97, 1, 0.005)]
)
def test_lae_prob_is_calibrated_at_the_reference_mix(reference, low, high, slack):
    mean, share, error = calibration(reference, low, high)
    assert share == pytest.approx(mean, abs=slack + 2 * error) and error < 2 * slack


@pytest.mark.parametrize("zrange", [(3.07, 3.17), (4.45, 4.55), (1.96, 7.0)])
def test_lae_prob_is_calibrated_and_class_lae_pure_where_half_are_laes(model, zrange):
    rows = searched(model, Scope(0.5, zrange), part=0.2)
    mean, share, error = calibration(rows, 0.2, 0.95)
    assert share == pytest.approx(mean, abs=0.06 + 2 * error) and error < 0.08
    assert purity(rows) > 0.97
