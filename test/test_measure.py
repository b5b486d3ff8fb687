"""The line fit against scipy and desispec, and the derived columns against physics."""

import numpy as np
import pytest
from astropy.cosmology import Planck18
from desispec.resolution import Resolution
from desiutil.dust import dust_transmission
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import curve_fit
from scipy.special import ndtr

from desi_lae_afterburner.measure.derived import measured_columns
from desi_lae_afterburner.measure.gaussian import fit_gaussian
from desi_lae_afterburner.measure.lya import MEASUREMENT
from desi_lae_afterburner.measure.measure import EXPECTED
from desi_lae_afterburner.measure.window import SINGLE, cut_window, unit_peak
from desi_lae_afterburner.pipeline import search, search_unnamed
from desi_lae_afterburner.simulate.conditions import FLAWLESS
from desi_lae_afterburner.simulate.sample import simulate
from helpers import C_KMS, LSF, LYA, WAVES, gaussian, lae, plain

NPIX = 120


def lopsided_diagonals(rng):
    """A matrix that is not symmetric and changes from column to column, to show any flip."""
    diagonals = LSF[:, None] * rng.uniform(0.8, 1.2, (11, NPIX))
    diagonals[7] += 0.15
    return (diagonals / diagonals.sum(axis=0)).astype("f4")


def fit_line(*arguments):
    """The parameters, their ivars (0 if the fit failed), and the reduced chi-squared."""
    fit = fit_gaussian(*arguments)
    variances = np.diag(fit.covariance)
    return fit.values, 1 / np.where(variances > 0, variances, np.inf), fit.chi2 / fit.freedom


def reference(diagonals):
    matrix, edges = Resolution(diagonals), np.arange(NPIX + 1) - 0.5
    return lambda flux, centre, sigma, level: (
        level + matrix.dot(flux * np.diff(ndtr((edges - centre) / sigma)))
    )


@given(st.integers(0, 10**6), st.floats(1.0, 6), st.floats(55, 65))
def test_the_fit_agrees_with_scipy(seed, sigma, centre):
    rng = np.random.default_rng(seed)
    diagonals, ivar = lopsided_diagonals(rng), rng.uniform(0.5, 2, NPIX).astype("f4")
    model, used = reference(diagonals), np.arange(20, 101)
    flux = (model(150, centre, sigma, 2) + rng.normal(0, ivar**-0.5)).astype("f4")
    ours, ivars, chi2 = fit_line(flux, ivar, diagonals, 60.0, 3.0, 40.0, SINGLE)
    theirs, covariance = curve_fit(
        lambda _, *p: model(*p)[used],
        used,
        flux[used],
        (100, 60, 3, 0),
        ivar[used] ** -0.5,
        absolute_sigma=True,
    )
    errors = np.sqrt(np.diag(covariance))
    assert (abs(ours - theirs) < 0.01 * errors).all()
    assert ivars**-0.5 == pytest.approx(errors, rel=0.01)
    assert chi2 == pytest.approx(np.sum((ivar * (flux - model(*theirs)) ** 2)[used]) / 77, rel=1e-3)


@given(st.floats(0.25, 8), st.floats(55, 65), st.floats(-0.2, 0.2))
def test_a_peak_conserves_flux_however_narrow_or_skewed(sigma, centre, skew):
    diagonals, blank = lopsided_diagonals(np.random.default_rng(0)), np.zeros(NPIX, "f4")
    window, shape = cut_window(blank, blank, diagonals, 59.5, 59.5, 1), np.zeros((4, NPIX))
    unit_peak(window, centre, sigma, skew, SINGLE, shape)
    assert shape.sum(axis=1) == pytest.approx([1, 0, 0, 0], abs=1e-5)


def test_a_broad_line_is_fitted_in_bins_as_scipy_fits_it_in_pixels():
    rng, pixels = np.random.default_rng(0), np.arange(600)
    ivar = rng.uniform(0.8, 1.2, 600).astype("f4")

    def model(pixels, flux, centre, sigma, level):
        return level + flux * (
            ndtr((pixels + 0.5 - centre) / sigma) - ndtr((pixels - 0.5 - centre) / sigma)
        )

    flux = (model(pixels, 900, 305, 35, 2) + rng.normal(0, ivar**-0.5)).astype("f4")
    ours, ivars, chi2 = fit_line(flux, ivar, np.zeros((11, 0), "f4"), 300.0, 30.0, 200.0, SINGLE)
    used = pixels[100:501]
    theirs, covariance = curve_fit(model, used, flux[used], ours, ivar[used] ** -0.5, True)
    assert (abs(ours - theirs) < 0.4 * ivars**-0.5).all()
    assert ivars * np.diag(covariance) == pytest.approx(1, abs=0.03)
    assert chi2 == pytest.approx(
        np.sum((ivar * (flux - model(pixels, *theirs)) ** 2)[used]) / 397, rel=0.01
    )


def test_a_line_narrower_than_a_pixel_keeps_its_flux():
    diagonals = np.repeat(LSF[:, None], NPIX, axis=1)
    flux = reference(diagonals)(50, 60.3, 0.2, 0).astype("f4")
    fit, ivars, _ = fit_line(flux, np.ones(NPIX, "f4"), diagonals, 60.0, 1.4, 40.0, SINGLE)
    assert fit[0] == pytest.approx(50, rel=0.02) and ivars[0] > 0


def test_a_window_without_data_fails_cleanly():
    zeros = np.zeros(NPIX, "f4")
    assert not fit_line(zeros, zeros, np.zeros((11, NPIX), "f4"), 60.0, 2.0, 40.0, SINGLE)[1].any()


@pytest.fixture(scope="module")
def repeated(model):
    """One LAE with no other lines, observed 400 times."""
    return search_unnamed(plain([lae(2.8, 40, 150)] * 400, continuum=0.2), 400, model)


@pytest.mark.parametrize(
    ("column", "truth"),
    [
        *[
            ("LYA_FLUX", 40),
            ("LYA_BOXFLUX", 40),
            ("LYA_SIGMA", 150),
            ("LYA_CONT", 0.2),
            ("LYA_EW", 40 / 0.2 / 3.8),
        ],
        *[(f"{line}_FLUX", 0) for line in ("NV", "CIV", "HEII", "CIII")],
    ],
)
def test_measurements_are_unbiased_and_their_errors_are_true(repeated, column, truth):
    pulls = (repeated[column] - truth) * np.sqrt(repeated[f"{column}_IVAR"])
    assert abs(np.median(pulls)) < 0.2
    assert pulls.std() == pytest.approx(1, abs=0.15)


def test_without_other_lines_the_systemic_redshift_is_the_published_offset(repeated):
    assert np.mean(repeated["Z_SYS_FROM"] == "OFFSET") > 0.97
    repeated = repeated[(repeated["LAE_CLASS"] == "LAE") & (repeated["Z_SYS_FROM"] == "OFFSET")]
    offsets = C_KMS * (repeated["Z_LYA"] - repeated["Z_SYS"]) / (1 + repeated["Z_SYS"])
    assert ((offsets > 175) & (offsets < 235)).all()


def test_companions_give_the_systemic_redshift_and_their_own_fluxes(model):
    stretch = 3.8 * (1 - 330 / C_KMS)
    rests = {1548.2: 8, 1550.78: 4, 1640.42: 20, 1906.68: 9, 1908.73: 6, 1238.82: 4, 1242.8: 2}
    lines = lae(2.8, 300) + [(rest * stretch, 70, flux) for rest, flux in rests.items()]
    (row,) = search_unnamed(plain([lines], noise=0.1), 1, model)
    assert (
        row["Z_SYS"] == pytest.approx(stretch - 1, abs=4 * row["Z_SYS_ERR"])
        and row["Z_SYS_ERR"] < 1e-4
    )
    assert row["Z_SYS_FROM"] == "HEII"
    fluxes = [row[f"{line}_FLUX"] for line in ("NV", "CIV", "HEII", "CIII")]
    assert fluxes == pytest.approx([6, 12, 20, 15], abs=1)
    assert row["CIV_LYA_RATIO"] == pytest.approx(0.04, abs=0.004)


def test_a_double_line_has_its_highest_peak_and_all_its_flux(model):
    red, blue = (4600, 80, 60), (4600 * (1 - 550 / C_KMS), 80, 20)
    (row,) = search_unnamed(plain([[red, blue]], noise=0.2), 1, model)
    assert row["Z_LYA"] == pytest.approx(4600 / LYA - 1, abs=2e-4)
    assert row["LYA_BOXFLUX"] == pytest.approx(80, rel=0.04) and row["LYA_FLUX"] < 70


def test_the_rows_own_resolution_is_taken_out_of_the_width(model):
    wide = gaussian(np.arange(11) * 0.8 + 4596, 4600, 65, 0.8).astype("f4")
    (row,) = search_unnamed(plain([lae(2.8, 100, 90)], noise=0.1, lsf=wide), 1, model)
    assert row["LYA_SIGMA"] == pytest.approx(90, abs=2)


def test_without_a_continuum_the_equivalent_width_is_a_lower_limit(model):
    (row,) = search_unnamed(plain([lae()], continuum=0), 1, model)
    error = 0.5 / np.sqrt(np.sum(abs(WAVES["B"] / 3.8 - 1322.5) < 57.5))
    assert row["LYA_EW"] == row["LYA_EW_IVAR"] == 0
    assert row["LYA_EW_LIMIT"] == pytest.approx(
        row["LYA_BOXFLUX"] / (max(row["LYA_CONT"], 0) + 2 * error) / 3.8, rel=0.01
    )


def test_luminosity_is_for_planck18_and_corrected_for_dust(model):
    ebv = np.array([0, 0.1, 3, np.nan, -99, 1e30], "f4")
    fibermap = np.rec.fromarrays([np.arange(6), ebv], names="TARGETID,EBV")
    catalog = search(plain([lae(z) for z in np.linspace(2, 3.5, 6)]), fibermap, model)
    z, transmission = (
        catalog["Z_LYA"],
        dust_transmission(catalog["LINE_WAVE"], np.array([0, 0.1, 3, 0, 0, 0])),
    )
    area = 4 * np.pi * Planck18.luminosity_distance(z).to_value("cm") ** 2
    expected = np.log10(area * 1e-17 * catalog["LYA_BOXFLUX"] / transmission)
    assert catalog["LYA_LOGLUM"][:5] == pytest.approx(expected[:5], abs=1e-3)
    assert np.isfinite(catalog["LYA_LOGLUM"][5])
    relative = 1 / (catalog["LYA_BOXFLUX"] * np.sqrt(catalog["LYA_BOXFLUX_IVAR"]))
    assert catalog["LYA_LOGLUM_ERR"] == pytest.approx(0.4343 * relative, rel=1e-3)


def test_a_line_has_a_luminosity_though_a_trough_cancels_its_box_flux():
    expected, measured = np.zeros(2, EXPECTED), np.zeros(2, MEASUREMENT)
    expected["wave"] = 4 * LYA
    measured["flux"], measured["box"] = (10, 1), [(100, 1), (-0.5, 1)]
    rows = measured_columns(expected, measured, np.zeros(2))
    assert rows["LYA_BOXFLUX"].tolist() == [100, -0.5]
    assert np.diff(rows["LYA_LOGLUM"]) == pytest.approx([-1], abs=1e-4)
    assert rows["LYA_LOGLUM_ERR"] == pytest.approx([0.004343, 0.04343], rel=1e-3)


def test_a_quasars_fit_follows_its_broad_line_and_not_an_absorber(model):
    sample = simulate(np.random.default_rng(1), ["qso"] * 500, conditions=FLAWLESS)
    catalog = search_unnamed(sample.source, 500, model)
    quasars = catalog[catalog["LAE_CLASS"] == "QSO"]
    assert len(quasars) > 350 and np.mean(quasars["LYA_SIGMA"] > 400) > 0.97


def test_the_redshift_error_is_true(repeated):
    assert np.isfinite(repeated["Z_LYA"]).all()
    assert np.std((repeated["Z_LYA"] - 2.8) / repeated["Z_LYA_ERR"]) == pytest.approx(1, abs=0.35)


def test_each_arm_is_measured_through_its_own_resolution(model):
    lines = lae(2.8, 100) + [(1640.42 * 3.8 * (1 - 205 / C_KMS), 60, 8)]
    source, shifted = plain([lines], noise=0.1), plain([lines], noise=0.1, lsf=np.roll(LSF, 2))
    (usual,) = search_unnamed(source, 1, model)
    source.flux["R"], source.diagonals["R"] = shifted.flux["R"], shifted.diagonals["R"]
    (row,) = search_unnamed(source, 1, model)
    assert row["Z_SYS"] == pytest.approx(usual["Z_SYS"], abs=2e-4) and row["Z_SYS_ERR"] < 1e-4
