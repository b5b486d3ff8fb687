"""The profile, the floor under it and its masked pixels, against scipy and known lines."""

import numpy as np
import pytest
from desispec.resolution import Resolution
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import least_squares
from scipy.special import ndtr

from desi_lae_afterburner import LaeWarn
from desi_lae_afterburner.measure.drawing import fitted_line
from desi_lae_afterburner.measure.fitting import SKEW_PRIOR_SIGMA
from desi_lae_afterburner.measure.profile import TOLERANCE, fit_peaks
from desi_lae_afterburner.measure.window import cut_window
from desi_lae_afterburner.pipeline import measure_at
from desi_lae_afterburner.spectra import read_resolution
from helpers import C_KMS, LSF, LYA, WAVES, plain

NPIX, Z = 120, 2.8
TOP = LYA * (1 + Z)
VELOCITY = (WAVES["B"] / TOP - 1) * C_KMS


def split_gaussian(edges, centre, sigma, skew):
    """The share of a skewed peak between each two edges."""
    side = np.where(edges > centre, 1 + skew, 1 - skew)
    return np.diff(side * (ndtr((edges - centre) / (sigma * side)) - 0.5))


def measure(source, model, z=Z):
    size = len(source.flux["B"])
    fibermap = np.arange(size).astype([("TARGETID", "i8")])
    return measure_at(source, fibermap, np.full(size, z), model)


def with_blue(spectrum, size, noise=0.5, hidden=None, seed=0):
    """``size`` observations of a B-arm spectrum, masked where ``hidden``."""
    source = plain([[]] * size, continuum=0, noise=noise, seed=seed)
    source.flux["B"] += np.convolve(spectrum, LSF, "same").astype("f4")
    if hidden is not None:
        source.mask["B"][:, hidden] = 1
    return source


def peak(flux, fwhm=250, skew=0.0, at=0):
    edges = np.log((np.append(WAVES["B"], 5800.8) - 0.4) / TOP) * C_KMS
    return flux / 0.8 * split_gaussian(edges, at, fwhm / 2.3548, skew)


def pulls(rows, name, truth):
    return (rows[name] - truth) * np.sqrt(rows[f"{name}_IVAR"])


@given(st.integers(0, 10**6), st.floats(1.2, 3), st.floats(-0.3, 0.6), st.booleans())
def test_the_profile_fit_agrees_with_scipy(seed, sigma, skew, double):
    rng, edges = np.random.default_rng(seed), np.arange(NPIX + 1) - 0.5
    diagonals = (LSF[:, None] * rng.uniform(0.8, 1.2, (11, NPIX))).astype("f4")
    diagonals[7] += 0.15  # A lopsided matrix shows any flip.
    matrix, ivar = Resolution(diagonals), rng.uniform(0.5, 2, NPIX).astype("f4")
    ivar[58] = 0

    def model(flux, centre, sigma, floor, skew, flux2=0, centre2=0, sigma2=1):
        peaks = flux * split_gaussian(edges, centre, sigma, skew)
        return floor + matrix.dot(peaks + flux2 * split_gaussian(edges, centre2, sigma2, -skew))

    def residuals(values):
        misfit = (flux - model(*values)) * np.sqrt(ivar)
        return np.append(misfit[20:101], values[4] / SKEW_PRIOR_SIGMA)

    truth = np.array([400, 60.3, sigma, 2, skew, 200, 47, 2][: 8 if double else 5])
    flux = (model(*truth) + rng.normal(0, ivar.clip(0.1) ** -0.5)).astype("f4")
    start = np.array([300, 60, 2, 0, 0, 100, 46, 1.5][: len(truth)])
    ours = fit_peaks(cut_window(flux, ivar, diagonals, 60.0, 40.0, 1), start, TOLERANCE)
    theirs = least_squares(residuals, truth, xtol=1e-12, ftol=1e-12)
    errors = np.sqrt(np.diag(np.linalg.inv(theirs.jac.T @ theirs.jac)))
    assert (abs(ours.values - theirs.x) < 0.05 * errors).all()
    assert np.sqrt(np.diag(ours.covariance)) == pytest.approx(errors, rel=0.03)
    assert ours.chi2 == pytest.approx(2 * theirs.cost, abs=0.01)


def test_width_and_skew_are_intrinsic_and_their_errors_are_true(model):
    rows = measure(with_blue(peak(80, 300, 0.4) + 0.1, 200), model)
    for name, truth in (("LYA_FWHM", 300), ("LYA_ASYM", 0.4), ("LYA_BOXFLUX", 80)):
        assert abs(np.median(pulls(rows, name, truth))) < 0.3
        assert pulls(rows, name, truth).std() == pytest.approx(1, abs=0.2)
    single = rows[rows["LYA_PEAKSEP_IVAR"] == 0]
    assert len(single) > 0.96 * len(rows) and not single["LYA_BLUERATIO_IVAR"].any()
    assert set(single["Z_SYS_FROM"]) == {"OFFSET"}


@pytest.mark.parametrize(("apart", "ratio"), [(400, 0.4), (700, 1.6), (1250, 0.7)])
def test_two_peaks_give_their_separation_their_ratio_and_the_systemic_redshift(model, apart, ratio):
    red = 0 if ratio < 1 else apart  # The higher peak is at Z.
    line = peak(50, 180, at=red) + peak(50 * ratio, 180, at=red - apart)
    rows = measure(with_blue(line, 100), model)
    assert np.mean(rows["LYA_PEAKSEP_IVAR"] > 0) > 0.97
    rows = rows[rows["LYA_PEAKSEP_IVAR"] > 0]
    truths = {"PEAKSEP": apart, "BLUERATIO": ratio, "FWHM": 180, "BOXFLUX": 50 * (1 + ratio)}
    for name, truth in truths.items():
        assert abs(np.median(pulls(rows, f"LYA_{name}", truth))) < 0.4
        assert pulls(rows, f"LYA_{name}", truth).std() == pytest.approx(1, abs=0.3)
    assert set(rows["Z_SYS_FROM"]) == {"PEAKS"}
    assert ((1 + rows["Z_SYS"]) / (1 + Z) - 1) * C_KMS == pytest.approx(red - apart / 2, abs=40)


def test_a_long_tail_is_no_second_peak_however_bright(model):
    line = np.exp(-np.where(VELOCITY > 0, abs(VELOCITY) / 250, (VELOCITY / 100) ** 2))
    assert not measure(with_blue(300 * line, 20), model)["LYA_PEAKSEP_IVAR"].any()


@pytest.mark.parametrize(
    "depth",
    [5 * np.exp(-0.5 * ((VELOCITY + 200) / 900) ** 2), (1200 / (VELOCITY + 150)) ** 2],
    ids=["outflow", "damped"],
)
def test_a_line_in_a_trough_keeps_its_flux(model, depth):
    continuum = 2 * np.where(VELOCITY < 0, 0.7, 1) * np.exp(-depth)
    rows = measure(with_blue(peak(50, skew=0.3) + continuum, 60), model)
    assert np.median(rows["LYA_BOXFLUX"]) == pytest.approx(50, rel=0.08)
    assert np.mean(abs(pulls(rows, "LYA_BOXFLUX", 50)) > 3) < 0.05
    assert np.median(rows["LYA_FWHM"]) == pytest.approx(250, rel=0.08)


def test_a_stars_own_features_count_in_the_error_and_make_few_second_peaks(model):
    rng, source = np.random.default_rng(0), with_blue(peak(60) + 10, 100)
    for flux in source.flux["B"]:
        flux += np.convolve(rng.normal(size=len(flux)), np.full(5, 0.4), "same")
    rows = measure(source, model)
    assert pulls(rows, "LYA_BOXFLUX", 60).std() == pytest.approx(1, abs=0.35)
    assert np.mean(rows["LYA_PEAKSEP_IVAR"] > 0) < 0.2


@pytest.mark.parametrize("start", [30, 100, 170, 300])
def test_with_its_tail_masked_a_lines_flux_is_right_or_flagged(model, start):
    line = 10 * np.exp(-np.where(VELOCITY > 0, abs(VELOCITY) / 220, (VELOCITY / 110) ** 2))
    hidden = (start < VELOCITY) & (VELOCITY < 900)
    rows = measure(with_blue(line, 60, hidden=hidden), model)
    cut = rows["LAE_WARN"] & LaeWarn.LINE_CUT != 0
    assert np.mean(~cut & (abs(pulls(rows, "LYA_BOXFLUX", 0.8 * line.sum())) > 3)) < 0.05
    if start in (30, 300):
        assert np.mean(cut) == pytest.approx(float(line[hidden].sum() > 0.3 * line.sum()), abs=0.1)


def test_a_masked_pixel_is_filled_and_costs_little(model):
    hidden = abs(VELOCITY - 100) < 26
    whole, rows = (
        measure(with_blue(peak(100, 300, 0.4), 60, hidden=mask), model) for mask in (None, hidden)
    )
    assert hidden.sum() == 1 and not (rows["LAE_WARN"] & LaeWarn.LINE_CUT).any()
    assert rows["LYA_BOXFLUX"] == pytest.approx(whole["LYA_BOXFLUX"], abs=2.5)
    ratio = np.median(whole["LYA_BOXFLUX_IVAR"] / rows["LYA_BOXFLUX_IVAR"])
    assert 1 < ratio < 1.8


@pytest.mark.parametrize(
    "line",
    [
        peak(90, 300, 0.5),
        peak(90, 200, 0.3) + peak(40, 260, -0.3, -600),
        peak(90, 200, -0.3) + peak(40, 160, 0.3, 600),
        peak(900, 4000),
    ],
    ids=["skewed", "blue peak lower", "blue peak higher", "quasar"],
)
def test_a_rows_columns_draw_its_fit(model, line):
    source = with_blue(line + 0.4, 1, noise=0.02)
    (row,) = measure(source, model)
    wave, drawn = fitted_line(row, read_resolution(source, np.arange(1))[0])
    assert drawn == pytest.approx(np.interp(wave, WAVES["B"], source.flux["B"][0]), abs=0.09)
    assert 0.8 * np.sum(drawn - row["LYA_FIT_FLOOR"]) == pytest.approx(0.8 * line.sum(), rel=0.01)
    assert fitted_line(row)[1] == pytest.approx(drawn, abs=0.05 * drawn.max())


def test_a_row_of_format_1_draws_its_gaussian_and_an_unmeasured_one_nothing(model):
    rows = measure(with_blue(peak(90), 2, noise=0.02), model, [Z, np.nan])
    for name in rows.dtype.names:
        if name.startswith(("LYA_FIT_", "LYA_FWHM", "LYA_ASYM")):
            rows[name] = 0
    wave, drawn = fitted_line(rows[0])
    assert 0.8 * drawn.sum() == pytest.approx(90, rel=0.01) and abs(wave[drawn.argmax()] - TOP) < 1
    assert not len(fitted_line(measure(with_blue(peak(0), 1), model, np.nan)[0])[0])
