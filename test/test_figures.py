"""What the report's figures and checks show, and plot_lae."""

import fitsio
import numpy as np
import pytest
from astropy.table import Table
from desispec.io import read_spectra
from desispec.validredshifts import actually_validate
from scipy.special import expit, logit

from desi_lae_afterburner import LaeError, find_laes, plot_lae
from desi_lae_afterburner.datamodel.columns import empty_table
from desi_lae_afterburner.datamodel.composite import COMPOSITE
from desi_lae_afterburner.datamodel.merged import CANDIDATES
from desi_lae_afterburner.datamodel.validation import CURVES
from desi_lae_afterburner.io.coadd import Coadd
from desi_lae_afterburner.io.redrock_models import read_models
from desi_lae_afterburner.io.stacks import Stack
from desi_lae_afterburner.report import figures, validation_figures
from desi_lae_afterburner.report.checks import ripples
from desi_lae_afterburner.report.gathering import color_counts
from desi_lae_afterburner.report.plotting import plot_stacks
from desi_lae_afterburner.report.share import Share, estimate_share
from desi_lae_afterburner.report.summary import good_elg_redshift
from desi_lae_afterburner.scope import Scope
from helpers import LYA, WAVES, beside, lae, plain, write_plain


def laes(size):
    rows = empty_table(CANDIDATES, size)
    rows["LAE_CLASS"], rows["Z_LYA"] = "LAE", np.linspace(1.97, 7, size)
    return rows


def curve(ax, label):
    return next((line.get_xydata().T for line in ax.lines if line.get_label() == label), None)


def test_our_copy_of_the_elg_cut_agrees_with_desispec():
    rng = np.random.default_rng(0)
    table = Table({"OII_FLUX": rng.normal(3, 4, 5000), "OII_FLUX_IVAR": rng.uniform(0, 2, 5000)})
    table["DELTACHI2"], table["ZWARN"], table["Z"] = 10 ** rng.uniform(-1, 4, 5000), 0, 1.0
    table["OII_FLUX_IVAR"][:50], table["DELTACHI2"][50:99], table["OII_FLUX"][99] = 0, 0, np.nan
    theirs = actually_validate(table, fiberstatus_cut=False, ignore_qso=True)["GOOD_Z_ELG"]
    ours = good_elg_redshift(table["OII_FLUX"] * table["OII_FLUX_IVAR"] ** 0.5, table["DELTACHI2"])
    assert ours.tolist() == theirs.tolist() and 0.2 < ours.mean() < 0.8


@pytest.mark.parametrize("size", [0, 3, 100, 3000, 100_000])
@pytest.mark.parametrize("width", [1950, 40])
def test_clean_samples_have_no_ripple_even_in_a_narrow_range(size, width):
    waves = 3600 + width * np.random.default_rng(size).beta(1.5, 2.5, size)
    check = ripples(waves, np.arange(size))
    assert not check.alarms and bool(check.why_not) == (size < 100)


def test_a_ripple_is_named_with_the_lines_on_its_crests():
    rng = np.random.default_rng(0)
    waves = rng.uniform(3600, 9700, 20000)
    waves = waves[rng.random(20000) < 0.8 + 0.2 * np.sin(2 * np.pi * waves / 12.8)]
    (alarm,) = ripples(waves, np.arange(len(waves))).alarms
    assert "16 pixels" in alarm.place and np.sin(2 * np.pi * waves[alarm.rows] / 12.8).mean() > 0.5


@pytest.mark.parametrize("given", [0.01, 0.55])
@pytest.mark.parametrize("true", [0.01, 0.55])
def test_the_share_is_recovered_whatever_was_given(given, true):
    rng = np.random.default_rng(0)
    snr = rng.standard_normal(20000) + 5 * (rng.random(20000) < true)
    chances = expit(5 * snr - 12.5 + logit(given))
    estimate = estimate_share(chances[chances > 0.9], chances.sum(), 20000, given)
    assert estimate == pytest.approx(true, rel=0.2)
    assert Share(Scope(given), 20000, estimate).is_far == (given != true)


def test_a_few_spectra_cannot_show_the_share_to_be_wrong():
    assert not Share(Scope(), 1, 1.0).is_far and not Share(Scope(), 200, 0.0).is_far


def test_the_colors_figure_draws_every_color_and_counts_the_laes_without_one():
    rows = laes(10)
    rows["FLUX_R"] = rows["FLUX_Z"] = 1
    rows["FLUX_G"] = [0, -1, np.nan, 1e-3, 0.1, 1, 1, 1, 10, 30]
    panel = figures.colors(rows, color_counts(rows))
    ax = panel.figure.axes[0]
    assert ax.collections[0].get_array().sum() == 7 and "Leaves out 3 of 10 LAEs" in panel.note
    assert ax.get_ylim()[0] < -3.7 and ax.get_ylim()[1] > 5 and "at the edge" in panel.note


def test_figures_reach_z_7_clip_no_point_and_count_what_they_lack():
    rows, zrange = laes(5000), (1.96, 7.0)
    rows["Z_RR"][1:], rows["LYA_LOGLUM"][2:] = np.linspace(-0.005, 6.5, 4999), 43
    rows["LINE_WAVE"] = LYA * (1 + rows["Z_LYA"])
    for draw, lacking in ((figures.redrock_tracks, 1), (figures.luminosities, 2)):
        panel = draw(rows, zrange)
        (ax,) = panel.figure.axes
        for values, (low, high) in zip(curve(ax, "LAE"), (ax.get_xlim(), ax.get_ylim())):
            assert low < np.nanmin(values) and np.nanmax(values) < high
        assert f"Leaves out {lacking} of 5,000" in panel.note
        assert ax.lines[-1].get_markersize() >= 2 and ax.lines[-1].get_alpha() > 0.5
    for panel in (figures.redshifts(rows, zrange), figures.wavelengths(rows, rows[:0], zrange)):
        assert panel.figure.axes[0].patches[0].get_data().values.sum() == 5000


def test_a_composite_is_drawn_whole_with_its_gaps_and_the_files_error():
    table = empty_table(COMPOSITE, 10000)
    table["WAVE"] = 700 + 0.25 * np.arange(10000)
    table["FLUX"], table["FLUX_IVAR"], table["NSPEC"] = 1, 0.2**-2, 30
    table[["FLUX", "FLUX_IVAR", "NSPEC"]][np.abs(table["WAVE"] - 1600) < 10] = (0, 0, 0)
    axes = plot_stacks([Stack("all", 30, "lya", table)]).axes
    for ax in axes:
        band = np.concatenate([path.vertices[:, 1] for path in ax.collections[0].get_paths()])
        assert np.abs(band - 1) == pytest.approx(0.2, rel=1e-4)
    wave, flux = axes[2].lines[0].get_xydata().T
    assert np.isnan(flux[np.abs(wave - 1600) < 8]).all()
    assert axes[2].get_xlim() == pytest.approx((700, 3200), abs=2)


def test_a_validation_curve_does_not_bridge_an_empty_bin():
    curves = empty_table(CURVES, 4)
    curves["NAME"], curves["METHOD"], curves["VALUE"] = "completeness_z", "model", 0.9
    curves["X_MIN"], curves["X_MAX"], curves["N"] = [2, 3, 4, 6], [3, 4, 5, 7], [50, 2, 50, 50]
    panel = validation_figures.completeness(curves, "")
    assert np.isnan(curve(panel.figure.axes[2], "Model")[1]).tolist() == [0, 1, 0, 1, 0]


def test_plot_lae_draws_any_row_from_a_path_or_from_spectra(good, expected):
    line = plot_lae(good, expected[0]).axes[1]
    wave, fit = curve(line, "The catalog's fit")
    assert wave[np.nanargmax(fit)] == pytest.approx(LYA * 3.8, abs=1.3)
    assert curve(line, "Redrock's model") is None
    table, spectra = Table(expected), read_spectra(str(good))[::-1]
    turned_down = plot_lae(spectra, table[3])
    assert "Turned down" in turned_down.get_suptitle()
    (oiii,) = (ax for ax in turned_down.axes if ax.get_title("left") == "[OIII], if [OII]")
    wave, flux = curve(oiii, "Flux")
    assert wave[flux.argmax()] == pytest.approx(5008.2 * 1.3, abs=1.7)
    table["LINE_WAVE"][1] = 0
    blank = plot_lae(spectra, table[1:2])
    assert len(blank.axes) == 1 and blank._repr_png_().startswith(b"\x89PNG")
    for row, cause in ((table, "one row"), (3, "not a row"), (table[0], "no TARGETID")):
        with pytest.raises(LaeError, match=cause):
            plot_lae(spectra[:2], row)


def test_plot_lae_tells_two_spectra_of_one_target_apart(good):
    spectra = read_spectra(str(good))[[0, 4]]
    spectra.fibermap["TARGETID"][1] = spectra.fibermap["TARGETID"][0]
    for row in find_laes(spectra)[::-1]:
        wave, flux = curve(plot_lae(spectra, row).axes[0], "Flux")
        assert wave[flux.argmax()] == pytest.approx(row["LINE_WAVE"], abs=7)


def test_redrocks_model_is_read_by_targetid(tmp_path):
    coadd = write_plain(tmp_path, plain([[], lae()]))
    with fitsio.FITS(beside(coadd, "rrmodel"), "rw") as file:
        redshifts = fitsio.read(beside(coadd, "redrock"), "REDSHIFTS")
        file.write(redshifts[::-1].copy(), extname="REDSHIFTS")
        for arm, wave in WAVES.items():
            file.write(np.outer([3, 7], np.ones_like(wave)).astype("f4"), extname=f"{arm}_MODEL")
    for ax in plot_lae(coadd, find_laes(coadd)[1]).axes:
        assert set(curve(ax, "Redrock's model")[1]) == {3}


def test_without_an_rrmodel_file_the_model_comes_from_the_templates_used(tmp_path, monkeypatch):
    coadd, rest = write_plain(tmp_path, plain([[], [], []])), 500 + 0.1 * np.arange(50000)
    basis = np.array([np.ones_like(rest), np.exp(-0.5 * ((rest - 1549) / 0.2) ** 2)])
    cards = {"CRVAL1": 500.0, "CDELT1": 0.1, "RRTYPE": "QSO", "RRIGM": "Kamble20", "VERSION": "7"}
    fitsio.write(tmp_path / "rrtemplate-qso.fits", basis, extname="BASIS_VECTORS", header=cards)
    monkeypatch.setenv("RR_TEMPLATE_DIR", str(tmp_path))

    def models(version):
        with fitsio.FITS(beside(coadd, "redrock"), "rw") as file:
            file[0].write_keys({"TEMNAM00": "QSO", "TEMVER00": version})
            fits = file["REDSHIFTS"].read()
            fits["Z"], fits["SPECTYPE"], fits["COEFF"][1, :2] = 3, ["QSO", "QSO", "STAR"], (2, 10)
            file["REDSHIFTS"].write(fits)
        with Coadd(coadd) as opened:
            return read_models(opened, np.array([1, 2]))

    (model, star), wave = models("7"), 3600 + 0.8 * np.arange(7781)
    near = np.abs(wave - 4 * 1549) < 20
    assert 0.8 * np.sum(model[near] - 2) == pytest.approx(10 * 0.8 * np.sqrt(2 * np.pi), rel=0.01)
    assert 7 < model.max() < 10  # The resolution has lowered the peak from 12.
    assert model[np.abs(wave - 4700) < 20] == pytest.approx(2 * 0.68, rel=0.08)  # The forest.
    assert np.isnan(star).all() and np.isnan(models("8")).all()
