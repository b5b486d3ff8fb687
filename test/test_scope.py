"""The share of LAEs and the range of redshifts that a search is asked for."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from desi_lae_afterburner import LaeError
from desi_lae_afterburner.model.odds import boost_of
from desi_lae_afterburner.noise import sky_lines
from desi_lae_afterburner.pipeline import search_unnamed
from desi_lae_afterburner.scope import DEFAULT_SCOPE, Scope
from desi_lae_afterburner.search.filters import scatter
from desi_lae_afterburner.simulate.mixes import mix_for
from desi_lae_afterburner.simulate.sample import simulate
from helpers import C_KMS, LYA, lae, plain

WHOLE = Scope(0.3, (1.96, 7.0))


def tailed(z, flux=40):
    """Lyman alpha with a sharp blue edge and a red tail."""
    wave = LYA * (1 + z)
    return [
        (wave, 45, 0.45 * flux),
        (wave * (1 + 120 / C_KMS), 80, 0.35 * flux),
        (wave * (1 + 300 / C_KMS), 130, 0.2 * flux),
    ]


@pytest.mark.parametrize(
    ("share", "zrange"),
    [
        (0, (2, 3)),
        (1, (2, 3)),
        (np.nan, (2, 3)),
        (0.1, (3, 2)),
        (0.1, (1, 3)),
        (0.1, (3, 8)),
        (0.1, 3),
    ],
)
def test_an_impossible_scope_is_refused(share, zrange):
    with pytest.raises(LaeError):
        Scope(share, zrange)


@given(st.floats(1e-4, 0.99), st.floats(1.96, 6.9), st.floats(0.01, 5))
def test_a_mix_has_its_share_and_a_plan_covers_the_range(model, share, low, width):
    scope = Scope(share, (low, min(low + width, 7.0)))
    mix, plans = mix_for(scope), model.plans(scope)
    assert (
        mix["lae"] / sum(mix.values()) == pytest.approx(share, rel=1e-5) and min(mix.values()) > 0
    )
    assert sum(np.ptp(plan.waves) for plan in plans) == pytest.approx(np.ptp(scope.waves))
    assert all(
        0.5 <= plan.thresholds.min_prob < 1 and plan.thresholds.gate_snr >= 3 for plan in plans
    )


def test_the_odds_go_with_the_laes_in_each_angstrom(model):
    spec = model.submodels[0].spec
    assert boost_of(spec, DEFAULT_SCOPE) == 0
    assert boost_of(spec, Scope(0.5, (3.0, 3.1))) == pytest.approx(np.log(99 * 1950 / 121.567))


def test_a_rich_band_goes_deeper_and_claims_nothing_outside_it(model):
    source = plain([lae(3.12, 4.5, 110)] * 200 + [lae(2.8)] * 10 + [[]] * 200)
    usual, band = (
        np.isfinite(search_unnamed(source, 410, model, scope)["Z_LYA"])
        for scope in (DEFAULT_SCOPE, Scope(0.55, (3.07, 3.17)))
    )
    assert band[:200].mean() > usual[:200].mean() + 0.3
    assert usual[200:210].all() and band[200:].mean() < 0.05


@pytest.mark.parametrize("z", [2.5, 3.562, 3.568, 3.75, 4.5, 5.22, 5.7, 6.6, 6.97])
def test_lya_is_found_and_measured_in_every_arm_and_across_their_joins(model, z):
    catalog = search_unnamed(plain([tailed(z)] * 20, continuum=0), 20, model, WHOLE)
    found = catalog[abs(catalog["Z_LYA"] - z) < 3e-3]
    assert len(found) >= 18 and found["GOOD_LAE"].mean() > 0.8
    assert np.median(found["LYA_BOXFLUX"]) == pytest.approx(40, rel=0.1)


def test_the_default_search_leaves_the_red_arms_alone(model):
    assert set(search_unnamed(plain([tailed(4.5)] * 5), 5, model)["LAE_CLASS"]) == {"NONE"}


@pytest.mark.parametrize("z", [0.6, 0.85, 1.2, 1.55])
def test_an_oii_doublet_in_the_red_is_no_lae(model, z):
    doublet = [(3727.09 * (1 + z), 55, 17), (3729.88 * (1 + z), 55, 23)]
    doublet += [
        (4862.68 * (1 + z), 55, 8),
        (5008.24 * (1 + z), 55, 8),
    ]  # Weak, and lost past z = 1.
    catalog = search_unnamed(plain([doublet] * 40), 40, model, WHOLE)
    assert (catalog["LAE_CLASS"] == "LAE").sum() <= 1 and (catalog["LINE_WAVE"] > 5900).all()


def test_the_scatter_of_a_whole_bright_spectrum_does_not_overflow():
    assert scatter(np.full(7808, 50, "f4")) == 3


def test_simulated_sky_lines_lie_where_the_real_ones_do():
    ivar = np.median(simulate(np.random.default_rng(0), ["elg"] * 40).source.ivar["Z"], axis=0)
    on, between = (
        round((wave - 7520) / 0.8) for wave in (8346.8, 8230)
    )  # A strong OH line, and a gap.
    assert ivar[on] < 0.2 * ivar[between] and sky_lines().min() >= 0
