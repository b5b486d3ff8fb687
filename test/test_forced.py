"""Measurement at given redshifts, and the measurements that the whole grid needs."""

import numpy as np
import pytest
from astropy.cosmology import Planck18
from hypothesis import given
from hypothesis import strategies as st

from desi_lae_afterburner import LaeWarn
from desi_lae_afterburner.pipeline import measure_at, search_unnamed
from helpers import C_KMS, LYA, WAVES, assert_same, lae, plain


def forced(source, z, model, **options):
    fibermap = np.arange(len(z)).astype([("TARGETID", "i8")])
    return measure_at(source, fibermap, np.array(z), model, **options)


@pytest.mark.parametrize(("flux", "continuum"), [(0, 0.05), (3, 0.05), (7, 0.05), (-4, 0), (3, 4)])
def test_forced_fluxes_are_unbiased_at_any_snr(model, flux, continuum):
    rows = forced(plain([lae(2.8, flux)] * 400, continuum=continuum), [2.8] * 400, model)
    assert set(rows["LINE_STAGE"]) == {"FORCED"} and rows["Z_LYA"] == pytest.approx(2.8, abs=1e-12)
    for name in ("LYA_BOXFLUX", "LYA_FLUX"):
        pulls = (rows[name] - flux) * np.sqrt(rows[f"{name}_IVAR"])
        assert abs(pulls.mean()) < 0.2 and pulls.std() == pytest.approx(1, abs=0.15)
    assert np.array_equal(np.isnan(rows["LYA_LOGLUM"]), rows["LYA_BOXFLUX"] <= 0)
    assert np.isfinite(rows["Z_SYS_ERR"]).all() and np.isnan(rows["Z_LYA_ERR"]).all()


def test_a_forced_row_keeps_its_class_only_for_the_line_that_was_found(model):
    source = plain([lae(2.8, 60)] * 5 + [[]])
    z = [2.8, 2.8 + 3.8 * 300 / C_KMS, 3.1, np.nan, -1, 2.5]
    rows, found = forced(source, z, model), search_unnamed(source, 6, model)
    assert rows["GOOD_LAE"].tolist() == [True, True, False, True, True, False]
    assert rows["LAE_CLASS"].tolist() == ["LAE", "LAE", "NONE", "LAE", "LAE", "NONE"]
    assert rows["LYA_BOXFLUX"] == pytest.approx([60, 60, 0, 60, 60, 0], abs=11)
    assert rows["LYA_FLUX"][:2] == pytest.approx(found["LYA_FLUX"][:2], rel=0.01)
    assert rows["LINE_WAVE"][2] == found["LINE_WAVE"][2] and not rows["LAE_WARN"].any()
    assert rows["LYA_FWHM_IVAR"][2] == rows["LYA_SIGMA_IVAR"][2] == 0
    assert_same(rows[3:5], found[3:5])


def test_a_row_with_a_redshift_is_measured_though_it_was_not_selected(model):
    rows = forced(plain([lae()] * 2), [2.8, np.nan], model, selected=np.zeros(2, bool))
    assert rows["LAE_WARN"].tolist() == [0, LaeWarn.NOT_SEARCHED]
    assert rows["LYA_BOXFLUX_IVAR"][0] > 0 == rows["LYA_BOXFLUX_IVAR"][1]


def test_a_forced_line_without_data_is_unmeasured_and_flagged(model):
    source = plain([[]] * 2)
    source.ivar["B"][0] = 0
    source.mask["B"][1, abs(WAVES["B"] - 3.8 * LYA) < 10] = 1
    rows = forced(source, [2.8, 2.8], model)
    assert (rows["LAE_WARN"] & LaeWarn.LINE_CUT).all() and not rows["LYA_BOXFLUX_IVAR"].any()
    assert np.isnan(rows["LYA_COMPLETENESS"]).all()


def test_lines_are_measured_in_every_arm_and_across_their_joins(model):
    z = np.array([3610, 5758, 5780, 5802, 6500, 7310, 7519, 7570, 7621, 8800, 9725]) / LYA - 1
    source = plain([lae(one, 200, 110) for one in z], noise=0.1, continuum=0)
    for arm, wave in WAVES.items():  # Nothing survives blueward of the line.
        source.flux[arm] += 0.1 * (wave > LYA * (1 + z[:, None]))
    rows = forced(source, z, model)
    assert rows["LYA_BOXFLUX"] == pytest.approx(200, rel=0.03) and not rows["LAE_WARN"].any()
    assert rows["LYA_FWHM"] == pytest.approx(2.3548 * 110, rel=0.04)
    area = 4 * np.pi * Planck18.luminosity_distance(z).to_value("cm") ** 2
    luminosity = np.log10(1e-17 * area * rows["LYA_BOXFLUX"])
    assert rows["LYA_LOGLUM"] == pytest.approx(luminosity, abs=1e-4)


def test_past_7300_angstrom_the_doublet_is_the_check(model):
    source = plain([lae(5.5, 100)] * 2)
    source.mask["Z"][1, abs(WAVES["Z"] - 6.5 * LYA - 6) < 3.5] = 1
    unchecked = forced(source, [5.5, 5.5], model)["LAE_WARN"] & LaeWarn.UNCHECKED
    assert unchecked.astype(bool).tolist() == [False, True]


@given(st.integers(0, 10**6), st.sampled_from([1.96, 2.5, 3.76, 5.2, 7.08]))
def test_no_spectrum_however_wild_gives_a_measurement_that_is_not_finite(model, seed, z):
    rng = np.random.default_rng(seed)
    flux, sigma = rng.choice([-1, 1, 1]) * 10 ** rng.uniform(0, 7), 10 ** rng.uniform(0, 3.7)
    source = plain([lae(z + rng.normal(0, 0.005), flux, sigma)], seed, rng.normal() ** 9)
    for arm, ivar in source.ivar.items():
        ivar *= 10 ** (rng.uniform(-12, 6) + rng.choice([0, 2]) * rng.normal(size=ivar.shape))
        source.mask[arm][rng.random(ivar.shape) < rng.choice([0, 0.1, 0.9])] = 1
    (row,) = forced(source, [z], model)
    for name in [name for name in row.dtype.names if name.endswith("_IVAR")]:
        assert np.isfinite(row[name.removesuffix("_IVAR")]) and 0 <= row[name] < np.inf
