"""Kinds of spectra that the simulator never draws, and must not: they stand for the unseen."""

import numpy as np
import pytest
from scipy.signal import sawtooth, square

from desi_lae_afterburner.pipeline import search_unnamed
from helpers import C_KMS, LSF, LYA, NOISE, WAVES, plain

ROWS = 150


def phase(rng, wave, shortest, longest):
    return 2 * np.pi * (wave / rng.uniform(shortest, longest) + rng.random())


def pulse(rng, wave, narrowest, widest):
    return abs(wave - rng.uniform(3700, 5500)) < rng.uniform(narrowest, widest) / 2


#: In units of the noise. ``at`` is where the line is, or would be.
CONTINUA = {
    "fringes": lambda r, w, at: r.uniform(0.3, 1.2) * np.sin(phase(r, w, 40, 150)),
    "sawtooth": lambda r, w, at: r.uniform(0.5, 2) * (1 + sawtooth(phase(r, w, 150, 500))),
    "battlements": lambda r, w, at: r.uniform(0.3, 1.5) * square(phase(r, w, 200, 900)),
    "cliff_at_the_line": lambda r, w, at: r.uniform(-2, 2) * np.sign(w - at - r.uniform(-25, 25)),
    "brilliant_and_smooth": lambda r, w, at: r.uniform(20, 60) * (w / 4500) ** r.uniform(-4, 2),
    "sunk_and_tilted": lambda r, w, at: r.uniform(-12, -3) + r.uniform(-8, 8) * (w - at) / 1000,
    "red_arms_blazing": lambda r, w, at: r.uniform(30, 300) * (w > 5900),
}
#: Of the velocity in km/s.
SHAPES = {
    "gaussian": lambda r, v: np.exp(-0.5 * (v / r.uniform(80, 170)) ** 2),
    "lorentzian": lambda r, v: 1 / (1 + (v / r.uniform(70, 160)) ** 2),
    "triangle": lambda r, v: np.maximum(1 - abs(v) / r.uniform(200, 450), 0),
    "blue_tail": lambda r, v: np.exp(np.where(v < 0, v / r.uniform(120, 250), -((v / 70) ** 2))),
    "four_peaks": lambda r, v: sum(
        r.uniform(0.4, 1) * np.exp(-0.5 * ((v - at) / 60) ** 2) for at in (-500, -220, 0, 290)
    ),
}
#: No line at all, in units of the noise.
FALSE = {
    **CONTINUA,
    "plateau": lambda r, w, at: r.uniform(1, 4) * pulse(r, w, 30, 120),
    "comb_of_spikes": lambda r, w, at: (
        r.uniform(4, 12) * (np.arange(len(w)) % r.integers(50, 400) == 0)
    ),
    "ringing": lambda r, w, at: r.uniform(3, 12) * np.sinc((w - at) / 8) * np.cos((w - at) * 2.5),
    "gap_between_troughs": lambda r, w, at: r.uniform(3, 12) * (abs(abs(w - at) - 16) > 11),
}


def observed(seed, continuum=None, shape=None):
    """Spectra with a continuum and a line of S/N 15-30, and the lines' wavelengths."""
    rng, source = np.random.default_rng(seed), plain([[]] * ROWS, seed)
    centres = rng.uniform(3750, 5450, ROWS)
    grid = 3600 + 0.8 * np.arange(7781)
    for row, at in enumerate(centres):
        added = continuum(rng, grid, at) * NOISE if continuum else 0 * grid
        if shape:
            line = np.convolve(shape(rng, (grid / at - 1) * C_KMS), LSF, "same")
            added = added + line * rng.uniform(15, 30) * NOISE / np.linalg.norm(line)
        for arm, wave in WAVES.items():
            source.flux[arm][row] += added[np.searchsorted(grid, wave[0] - 0.1) :][: len(wave)]
    return source, centres


def share_found(model, continuum, shape):
    source, centres = observed(1, continuum, shape)
    catalog = search_unnamed(source, ROWS, model)
    close = abs(LYA * (1 + catalog["Z_LYA"]) / centres - 1) * C_KMS < 1000
    return np.mean(close & np.isin(catalog["LAE_CLASS"], ["LAE", "AGN"]))


def share_false(model, continuum):
    return search_unnamed(observed(2, continuum)[0], ROWS, model)["GOOD_LAE"].mean()


@pytest.mark.parametrize("name", CONTINUA)
def test_a_clear_line_is_found_on_a_continuum_never_seen(model, name):
    assert share_found(model, CONTINUA[name], SHAPES["gaussian"]) >= 0.8


@pytest.mark.parametrize("name", SHAPES)
def test_a_clear_line_is_found_in_a_shape_never_seen(model, name):
    # Many narrow peaks pass for a cosmic ray's ragged track: a limit that the model card states.
    assert share_found(model, None, SHAPES[name]) >= (0.45 if name == "four_peaks" else 0.95)


@pytest.mark.parametrize("name", CONTINUA)
def test_a_clear_line_that_is_not_found_still_shows_in_its_row(model, name):
    source, centres = observed(1, CONTINUA[name], SHAPES["gaussian"])
    catalog = search_unnamed(source, ROWS, model)
    assert np.mean(abs(catalog["LINE_WAVE"] - centres) < 10) >= 0.9 and catalog["LINE_SNR"].all()


@pytest.mark.parametrize("name", FALSE)
def test_a_strange_spectrum_with_no_line_stays_out_of_the_clean_sample(model, name):
    assert share_false(model, FALSE[name]) <= 0.02
