"""What the instrument and the pipeline add to the B arm that could pass for a line.

Each function changes ``flux``, and perhaps ``variance``, in place.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from ..grid import NBLUE, SEARCHED_PIX
from ..lines import BALMER, CAII, SKY_LINES
from .shapes import WAVE, chance, field, gaussians, log_uniform, uniform

_BLUE = WAVE[:NBLUE]


def cosmic_ray(rng: Generator, flux: np.ndarray, variance: np.ndarray) -> None:
    """An unmasked hit. It never passed through the optics, so its edges are too sharp."""
    draw = rng.random()
    size = 1 if draw < 0.35 else 2 if draw < 0.72 else int(log_uniform(rng, 3, 12))
    shape = np.pad(rng.uniform(0.25 if chance(rng, 0.6) else 0.85, 1, size), 3)
    if size > 2:  # A track along the dispersion direction is ragged.
        shape *= np.exp(uniform(rng, 0.2, 0.7) * rng.standard_normal(len(shape)))
    if chance(rng, 0.5 if size < 3 else 0.75):  # Extraction deconvolves, so a hit rings.
        ring = uniform(rng, 0.05, 0.45)
        shape = np.convolve(shape, [ring**2 / 2, -ring, 1 + ring, -ring, ring**2 / 2], "same")
    elif size == 1:
        shape = np.convolve(shape, [uniform(rng, 0, 0.35), 1, uniform(rng, 0, 0.35)], "same")
    start = int(rng.random() * SEARCHED_PIX)
    hit = slice(start, start + len(shape))
    snr = log_uniform(rng, 4, 60) if size < 3 else log_uniform(rng, 6, 120)
    snr *= log_uniform(rng, 1, 50) if chance(rng, 0.08) else 1
    added = shape * snr / np.sqrt(np.sum(shape**2 / variance[hit]))
    flux[hit] += added
    if chance(rng, 0.5):  # The hit's own electrons count toward the stated error.
        variance[hit] += np.abs(added) * np.sqrt(variance[hit]) * log_uniform(rng, 0.01, 0.3)
    if chance(rng, 0.08):  # The mask caught only a part of it.
        edge = start + 3 + (size if chance(rng, 0.5) else -int(uniform(rng, 1, 4)))
        variance[edge : edge + int(uniform(rng, 1, 6))] = np.inf


def sky_residual(rng: Generator, flux: np.ndarray, variance: np.ndarray) -> None:
    """Sky lines subtracted with the wrong strength, or at slightly the wrong wavelength."""
    waves = np.array(SKY_LINES)
    noise = np.sqrt(variance[np.searchsorted(_BLUE, waves)])
    fluxes = noise * log_uniform(rng, 3, 20) * rng.standard_normal(len(waves))
    sigma_kms = uniform(rng, 40, 70)
    flux += gaussians(waves + rng.normal(0, 0.3), sigma_kms, fluxes)[:NBLUE]
    if chance(rng, 0.4):
        flux -= gaussians(waves + rng.normal(0, 1), sigma_kms, fluxes * rng.random())[:NBLUE]


def amplifier_step(rng: Generator, flux: np.ndarray, variance: np.ndarray) -> None:
    """A bias offset on one side of an amplifier's edge, or of any other wavelength."""
    edge = uniform(rng, 4600, 4850) if chance(rng, 0.6) else uniform(rng, 3650, 5600)
    beyond = (_BLUE - edge) * (1 if chance(rng, 0.5) else -1)
    size = rng.normal(0, 1.2) * float(np.sqrt(variance[1400]))
    flux += size * (beyond > 0) * np.exp(-np.abs(beyond) / log_uniform(rng, 60, 5000))


def calibration_residual(rng: Generator, flux: np.ndarray, variance: np.ndarray) -> None:
    """Errors in the standard stars' Balmer and calcium lines, and the collimator's dip."""
    waves = np.array(BALMER[1:] + CAII)
    residual = gaussians(waves, uniform(rng, 80, 600), rng.normal(0, 1.5, len(waves)))
    residual += gaussians([uniform(rng, 4340, 4460)], uniform(rng, 1000, 3000), rng.normal(0, 15))
    flux *= 1 + residual[:NBLUE]


def stray_light(rng: Generator, flux: np.ndarray, variance: np.ndarray) -> None:
    """A smooth glow: near 4580 Å, in the collimator's dip, or anywhere."""
    draw = rng.random()
    wave = (
        rng.normal(4580, 15)
        if draw < 0.4
        else uniform(rng, *((4300, 4500) if draw < 0.7 else (3600, 5550)))
    )
    glow = gaussians([wave], log_uniform(rng, 900, 5000), 1)[:NBLUE]
    flux += glow * log_uniform(rng, 3, 20) / np.sqrt(np.sum(glow**2 / variance))


def ripples(rng: Generator, flux: np.ndarray, variance: np.ndarray) -> None:
    """Cross-talk from a bright neighbor, or a badly subtracted sky continuum."""
    pattern = rng.normal(0, 1.5) + field(rng, 4 ** int(uniform(rng, 1, 5)), NBLUE)
    flux += log_uniform(rng, 0.08, 0.7) * pattern * np.sqrt(variance)


def sky_offset(rng: Generator, flux: np.ndarray, variance: np.ndarray) -> None:
    """Slightly too much or too little sky continuum taken off."""
    level = rng.normal(0, 0.12) + uniform(rng, 0, 0.06) * field(rng, 256, NBLUE)
    flux += level * np.sqrt(variance)


def dropout(rng: Generator, flux: np.ndarray, variance: np.ndarray) -> None:
    """A few pixels far too low, as where a cosmic ray hit a sky fiber."""
    start = int(rng.random() * NBLUE)
    hit = slice(start, start + int(log_uniform(rng, 1, 5)))
    flux[hit] -= log_uniform(rng, 3, 30) * np.sqrt(variance[hit])


#: Each artefact, and the share of ordinary spectra that have it.
ARTEFACTS: dict[Callable[[Generator, np.ndarray, np.ndarray], None], float] = {
    sky_residual: 0.001,
    amplifier_step: 0.003,
    calibration_residual: 0.1,
    stray_light: 0.0005,
    ripples: 0.002,
    sky_offset: 0.2,
    dropout: 0.01,
    cosmic_ray: 0.001,  # Last, because it may mask pixels.
}


def spoil(rng: Generator, kind: str, flux: np.ndarray, variance: np.ndarray) -> None:
    """Add the artefacts that any spectrum may have, and the one that ``kind`` promises."""
    rates = ARTEFACTS
    if kind == "cosmic":
        rates = {**rates, cosmic_ray: 1}
    elif kind == "artefact":
        common = (sky_residual, sky_residual, amplifier_step, stray_light, ripples)
        rates = {**rates, common[int(rng.random() * len(common))]: 1}
    for artefact, rate in rates.items():
        if chance(rng, rate):
            artefact(rng, flux, variance)
