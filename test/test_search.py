"""What the shipped model makes of plain spectra, and of the simulator's."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import median_filter

from desi_lae_afterburner import LaeWarn, load_model
from desi_lae_afterburner.model.format1 import SPEC
from desi_lae_afterburner.pipeline import search_unnamed
from desi_lae_afterburner.scope import DEFAULT_SCOPE
from desi_lae_afterburner.search import cutouts, detect, gate
from desi_lae_afterburner.search.continuum import continuum_of
from desi_lae_afterburner.simulate.mixes import MIXES, draw_kinds
from desi_lae_afterburner.simulate.sample import simulate
from desi_lae_afterburner.spectra import ArraySource, read_all, read_span
from helpers import C_KMS, LYA, WAVES, assert_same, lae, oii_galaxy, plain


def search(source, model):
    return search_unnamed(source, len(source.flux["B"]), model)


@pytest.fixture(scope="module")
def rich():
    rng = np.random.default_rng(11)
    return simulate(rng, draw_kinds(rng, MIXES["rich"], 1200))


def test_clear_simulated_laes_are_found_at_their_redshifts(rich, model):
    catalog, truth = search(rich.source, model), rich.truth
    clear = (truth["KIND"] == "lae") & (truth["LYA_SNR"] > 8)
    offsets = ((catalog["Z_LYA"] - truth["Z_LYA"]) / (1 + truth["Z_LYA"]))[clear]
    assert np.mean(abs(offsets) * C_KMS < 1000) > 0.95
    assert abs(np.nanmedian(offsets)) < 2e-5 and np.nanmedian(abs(offsets)) < 5e-5
    assert np.nanmedian(catalog["LYA_BOXFLUX"][clear] / truth["LYA_FLUX"][clear]) == pytest.approx(
        1, abs=0.06
    )


def test_every_peak_leaves_a_trace_of_where_and_why_it_was_turned_down(model):
    source = plain([lae(), [], [], oii_galaxy(0.3, 12), [(4600, 100, 30)]])
    source.flux["B"][2, 1250:1252] += (6, 5)  # A cosmic ray at 4600 Å.
    source.flux["B"][4] += 2000
    catalog = search(source, model)
    assert catalog["LINE_STAGE"][[0, 1, 4]].tolist() == ["FOUND", "NO_PEAK", "CONTRAST"]
    assert set(catalog["LINE_STAGE"][2:4]) <= {"FINDER", "IDENTIFIER"}
    assert set(catalog["LINE_LABEL"][2:4]) <= {"NONE", "COSMIC", "OII"}
    assert catalog["LINE_WAVE"] == pytest.approx([LYA * 3.8, 0, 4600, 3728.6 * 1.3, 4600], abs=4)
    assert catalog["LINE_SNR"][1] == 0 and (catalog["LINE_SNR"][[0, 2, 3, 4]] > 7).all()


def test_a_peak_no_higher_than_its_stars_own_features_needs_better_evidence():
    peaks = np.zeros(4, gate.PEAK)
    peaks["snr"], peaks["height"], peaks["continuum"] = 20, [1, 1, 1, 50], 10
    peaks["scatter"], peaks["prominence"] = [[2], [2], [1], [2]], [3, 8, 3, 3]
    assert detect._lost_in_structure(peaks).tolist() == [True, False, False, False]


def test_line_snr_is_the_matched_filters(model):
    source = plain([lae(2.8, 25, 130)], continuum=0, noiseless=True)
    optimal = np.sqrt(source.flux["B"][0] ** 2 @ source.ivar["B"][0])
    assert search(source, model)["LINE_SNR"] == pytest.approx([optimal], rel=0.05)


def test_no_continuum_can_move_a_logit_by_more_than_its_say(model):
    plan = model.plans(DEFAULT_SCOPE)[0]
    source, submodel = plain([lae()]), plan.submodel
    (proposals,) = detect.read_proposals(source, [detect.scan(source, np.arange(1), plan).peaks])
    inputs = proposals.inputs(proposals.peaks[0], plan)
    strange = 30 * np.random.default_rng(0).standard_normal((50, *inputs["continuum"].shape), "f4")
    logits = [submodel.run(submodel.identifier, {**inputs, "continuum": c}).logits for c in strange]
    assert 0.1 < np.ptp(logits, axis=0).max() <= 2 * plan.spec.continuum_say + 1e-4 < 3.1


def test_a_row_does_not_depend_on_the_others(rich, model):
    whole, source = search(rich.source, model), rich.source
    rows = np.random.default_rng(0).permutation(len(whole))[:150]
    parts = (source.flux, source.ivar, source.mask, source.diagonals)
    some = ArraySource(*({arm: array[rows] for arm, array in part.items()} for part in parts))
    assert_same(whole[rows], search(some, model), but=["TARGETID"], rtol=1e-3)


def test_the_class_does_not_depend_on_the_depth(model):
    rows = [lae(), oii_galaxy(), []]
    usual = search(plain(rows), model)
    for factor in (1e-3, 1e3):
        source = plain(rows)
        for arm in source.arms:
            source.flux[arm] *= factor
            source.ivar[arm] /= factor**2
        scaled = search(source, model)
        assert scaled["LAE_CLASS"].tolist() == usual["LAE_CLASS"].tolist()
        assert scaled["LYA_FLUX"] == pytest.approx(factor * usual["LYA_FLUX"], rel=1e-3)


def test_an_oii_emitter_is_named(model):
    blended = [(wave, 120, flux) for wave, _, flux in oii_galaxy(0.3)]
    (row,) = search(plain([blended]), model)
    assert (row["LAE_CLASS"], row["LINE_ID"]) == ("INTERLOPER", "OII")
    assert row["LINE_WAVE"] == pytest.approx(3728.6 * 1.3, abs=4)
    assert np.isnan(row["Z_LYA"]) and row["LYA_FLUX_IVAR"] == 0


@pytest.mark.parametrize(
    ("sigma_kms", "civ", "kind"),
    [(120, 0, "LAE"), (120, 0.05, "LAE"), (120, 0.35, "AGN"), (350, 0.35, "AGN"), (550, 0, "AGN")],
)
def test_strong_civ_or_a_wide_line_makes_an_agn(model, sigma_kms, civ, kind):
    doublet = [
        (1548.2 * 3.8, sigma_kms, 100 * civ * 2 / 3),
        (1550.78 * 3.8, sigma_kms, 100 * civ / 3),
    ]
    catalog = search(plain([lae(2.8, 100, sigma_kms) + doublet] * 5), model)
    assert set(catalog["LAE_CLASS"]) == {kind}
    assert catalog["GOOD_LAE"].all() == (kind == "LAE")


def test_a_noisy_civ_ratio_does_not_make_faint_laes_agn(model):
    catalog = search(plain([lae(2.8, 9, 100)] * 300), model)
    found = catalog[np.isfinite(catalog["Z_LYA"])]
    assert np.mean(found["CIV_LYA_RATIO"] > 0.15) > 0.1
    assert np.mean(found["LAE_CLASS"] == "AGN") < 0.03


def test_lines_at_even_steps_come_back_with_no_ripple(model):
    waves = 4400 + 0.1 * np.arange(3072)
    catalog = search(plain([[(wave, 120, 7)] for wave in waves]), model)
    found = np.isfinite(catalog["Z_LYA"])
    assert 0.3 < found.mean() < 0.9  # Where a ripple would show most.
    offsets = np.clip(catalog["LINE_WAVE"] - waves, -2, 2)[found]
    for stride in (1, 2, 4, 8, 16, 32):
        phase = np.exp(2j * np.pi * waves / (0.8 * stride))
        for values, where in ((found, phase), (offsets, phase[found])):
            amplitude = abs(np.mean((values - values.mean()) * where))
            assert amplitude < 3.2 * values.std() / np.sqrt(len(values)), stride


@pytest.mark.parametrize("wave", [3604.0, 4047.5, 4359.6, 5199.3, 5462.4, 5549.0])
def test_lines_at_the_edges_and_on_sky_lines_are_found(model, wave):
    catalog = search(plain([[(wave, 170, 40)]] * 10), model)
    assert np.mean(abs(catalog["Z_LYA"] - (wave / LYA - 1)) < 1e-3) >= 0.8


@pytest.mark.parametrize("flux", [60, 300, 3000])
def test_brilliant_lines_are_found(model, flux):
    catalog = search(plain([lae(z, flux, 110) for z in np.linspace(2, 3.5, 30)]), model)
    assert catalog["GOOD_LAE"].mean() > 0.9


@pytest.mark.parametrize("flux", [30, 300, 3000])
def test_a_line_narrower_than_a_pixel_is_found_but_a_spike_is_not(model, flux):
    redshifts = np.linspace(2, 3.5, 40)
    lines = search(plain([lae(z, flux, 10) for z in redshifts]), model)
    assert lines["GOOD_LAE"].mean() > 0.8
    assert np.median(lines["LYA_FLUX"][lines["GOOD_LAE"]]) == pytest.approx(flux, rel=0.05)
    spikes = plain([[]] * 40)
    spikes.flux["B"][np.arange(40), np.searchsorted(WAVES["B"], LYA * (1 + redshifts))] += flux
    assert not np.isfinite(search(spikes, model)["Z_LYA"]).any()


def test_lines_beyond_the_range_are_not_claimed(model):
    catalog = search(plain([[(wave, 130, 40)] for wave in (5556, 5570, 5700)]), model)
    assert not np.isfinite(catalog["Z_LYA"]).any()


def test_a_line_cut_by_a_mask_is_flagged(model):
    source = plain([[(4600, 250, 150)]] * 2)
    source.mask["B"][1, abs(WAVES["B"] - 4602.4) < 1.7] = 1
    whole, cut = search(source, model)
    assert whole["LAE_WARN"] & LaeWarn.LINE_CUT == 0 and cut["LAE_WARN"] & LaeWarn.LINE_CUT
    assert not cut["GOOD_LAE"]


def test_the_gate_reports_the_matched_filter_snr():
    source = plain([[(3600 + 0.8 * 1000, 60, 30)]], continuum=0, noiseless=True)
    flux, ivar = source.flux["B"], source.ivar["B"]
    gated = gate.find_peaks(read_span(source, np.arange(1), 0, 2751), SPEC, SPEC.waves, 5.0)
    (peak,) = gated.peaks
    taps = np.exp(-0.5 * ((np.arange(2751) - 1000) / 1.4) ** 2)
    assert (peak["pixel"], peak["level"], gated.cell_ivar[0, 0]) == (1000, 0, 32 * 4)
    assert peak["snr"] == pytest.approx(
        flux[0] @ (taps * ivar[0]) / np.sqrt(taps**2 @ ivar[0]), rel=2e-3
    )


def test_a_cutout_gives_back_the_snr_and_weight_of_faint_pixels():
    source = plain([[(3600 + 0.8 * 1000, 60, 30)]], continuum=0, noiseless=True)
    source.flux["B"][0, 1010:1012], source.ivar["B"][0, 1011:1013] = 0.2, (1, 0)
    block = read_span(source, np.arange(1), 0, 2751)
    peaks = gate.find_peaks(block, SPEC, SPEC.waves, 5.0).peaks
    zooms = cutouts.finder_zooms(block, np.arange(1), peaks, SPEC).views
    snr, weight = cutouts.snr_and_weight(torch.from_numpy(zooms[0, 0, 42:45]))
    assert snr.tolist() == pytest.approx([0.4, 0.2, 0], abs=0.01)
    assert weight.tolist() == pytest.approx([1, 0.5, 0], abs=0.01)


@given(st.integers(0, 10**6))
def test_the_continuum_is_a_running_median_of_cell_means(seed):
    flux = np.random.default_rng(seed).normal(3, 5, (1, 32 * 40)).astype("f4")
    expected = median_filter(flux.reshape(40, 32).mean(axis=1), 11)
    assert continuum_of(flux, np.ones_like(flux))[0, ::32][5:-5] == pytest.approx(
        expected[5:-5], abs=1e-4
    )


def test_overlapping_arms_are_averaged_by_weight():
    source = plain([[]], continuum=1, noiseless=True)
    source.flux["R"][:], source.ivar["R"][:] = 5, 12
    block = read_all(source, np.arange(1))
    assert block.flux[0, [2699, 2700, 2750, 2751]].tolist() == [1, 4, 4, 5]
    assert block.ivar[0, [2699, 2700, 2751]].tolist() == [4, 16, 12]


@given(st.integers(0, 10**6), st.floats(-30, 30), st.floats(-30, 30), st.floats(0, 1))
def test_no_spectrum_however_wild_gives_a_non_finite_flux(model, seed, log_flux, log_ivar, masked):
    source, rng = plain([lae(flux=80)] * 2, seed), np.random.default_rng(seed)
    for arm in source.arms:
        source.flux[arm][0] *= 10**log_flux
        source.ivar[arm][0] *= 10**log_ivar
        source.mask[arm][1] = rng.random(len(WAVES[arm])) < masked
    catalog = search(source, model)
    for name in catalog.dtype.names:
        if name.endswith(("FLUX", "_IVAR", "PROB", "_EW", "LIMIT")):
            assert np.isfinite(catalog[name]).all(), name


@pytest.mark.skipif(not torch.cuda.device_count(), reason="needs a GPU")
def test_a_gpu_gives_the_cpus_classes(rich, model):
    assert_same(
        search(rich.source, model), search(rich.source, load_model(device="cuda")), rtol=1e-2
    )
