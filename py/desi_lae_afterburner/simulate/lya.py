"""Lyman-alpha profiles, and the intergalactic absorption blueward of them."""

import numpy as np
from numpy.random import Generator

from ..grid import NPIX, STEP, WAVE_MIN
from ..lines import C_KMS, LYA, forest_depth
from .emitter import BLUE
from .shapes import WAVE, chance, field, log_uniform, scatter, troughs, uniform

_VELOCITY_STEP = 15.0
_VELOCITY = np.arange(-2400, 2401, _VELOCITY_STEP)
_LYB, _LYMAN_LIMIT = 1025.72, 911.75
_REIONISED = 7900.0  # Å, or z = 5.5: beyond it, the forest darkens faster than its usual law.
_MEAN_DEPTH = (forest_depth(WAVE) * np.maximum(WAVE / _REIONISED, 1) ** 6).astype(np.float32)


def galaxy_line(rng: Generator, wave: float) -> np.ndarray:
    """A galaxy's line of unit flux with its red peak at ``wave``: single, skewed or double."""
    fwhm = min(max(270 * scatter(rng, 0.2), 80), 750)
    draw = rng.random()
    if draw < 0.07:
        profile = np.exp2(-((2 * _VELOCITY / fwhm) ** 2))
    else:
        profile = _any_peaks(rng) if draw < 0.2 else _outflow(rng, fwhm)
    return _onto_grid(profile * _transmission(rng, wave, fwhm), wave)


def _any_peaks(rng: Generator) -> np.ndarray:
    """Two or three peaks that follow no rule: as close as a leaker's, or far apart."""
    apart = log_uniform(rng, 170, 1400)
    widest = min(max(0.7 * apart, 130), 500)
    fwhm, blue = log_uniform(rng, max(widest / 3, 70), widest), log_uniform(rng, 0.2, 2)
    profile = _peak(rng, _VELOCITY, fwhm, uniform(rng, -0.1, 0.4))
    other = fwhm * log_uniform(rng, 0.6, 1.6)
    profile += blue * _peak(rng, -_VELOCITY - apart, other, uniform(rng, -0.1, 0.4))
    if chance(rng, 0.15):
        profile += uniform(rng, 0.2, 1) * _peak(rng, _VELOCITY + apart / 2, fwhm * 0.7, 0)
    return profile


def _transmission(rng: Generator, wave: float, fwhm: float) -> np.ndarray | float:
    """What the intergalactic gas takes from the blue side, beyond its usual toll in BLUE."""
    if wave < BLUE[1]:
        return 1.0
    depth = (_MEAN_DEPTH[int((wave - WAVE_MIN) / STEP)] - 0.3) * log_uniform(rng, 0.5, 3)
    edge = (_VELOCITY + fwhm * uniform(rng, 0.15, 0.9)) / uniform(rng, 20, 70)
    return np.exp(-depth * (1 - np.tanh(edge)) / 2)


def _outflow(rng: Generator, fwhm: float) -> np.ndarray:
    """The usual line: a red tail, and often a weaker blue peak."""
    skew = uniform(rng, -0.15, 0.1) if chance(rng, 0.12) else uniform(rng, 0.05, 0.65)
    profile = _peak(rng, _VELOCITY, fwhm, skew)
    if chance(rng, 0.55):
        apart = min(max(uniform(rng, 0.9, 2.4) * fwhm, 150), 900)
        strength = uniform(rng, 0.5, 1.3) if chance(rng, 0.12) else log_uniform(rng, 0.05, 0.6)
        blue = _peak(rng, -_VELOCITY - apart, fwhm * uniform(rng, 0.6, 1.4), uniform(rng, 0, 0.6))
        profile += strength * blue
    if chance(rng, 0.2):  # A shoulder or a third peak.
        shifted = _VELOCITY - uniform(rng, -400, 600)
        profile += uniform(rng, 0.05, 0.4) * _peak(rng, shifted, uniform(rng, 100, 400), 0)
    if chance(rng, 0.3):  # Scattering wings.
        wings = _peak(rng, _VELOCITY + uniform(rng, -100, 250), uniform(rng, 600, 1300), 0)
        profile += uniform(rng, 0.01, 0.1) * wings
    if chance(rng, 0.35):  # Clumpy gas.
        depth = uniform(rng, 0.2, 0.8) if chance(rng, 0.2) else uniform(rng, 0.03, 0.2)
        profile *= np.exp(depth * field(rng, 4, len(profile)))
    return profile


def _peak(rng: Generator, velocity: np.ndarray, fwhm: float, skew: float) -> np.ndarray:
    """A peak of height 1 whose red side is the wider, and anything from Gaussian to exponential."""
    red = velocity > 0
    distance = np.abs(velocity) / np.where(red, fwhm / 2 * (1 + skew), fwhm / 2 * (1 - skew))
    power = np.where(red, uniform(rng, 1.1, 2.2), uniform(rng, 1.5, 2.4))
    return np.exp2(-(distance**power))


def _onto_grid(profile: np.ndarray, wave: float) -> np.ndarray:
    edges = (wave * (1 + (_VELOCITY + _VELOCITY_STEP / 2) / C_KMS) - WAVE_MIN) / STEP
    first, last = max(int(edges[0]), 0), max(int(edges[-1]) + 1, 0)
    below = np.interp(np.arange(first, last + 1) - 0.5, edges, np.cumsum(profile) / profile.sum())
    spectrum = np.zeros(NPIX, np.float32)
    spectrum[first:last] = np.diff(below) / STEP
    return spectrum


def forest(rng: Generator, z: float) -> np.ndarray:
    """The transmission along one random sight line to redshift ``z``."""
    transmission = np.ones(NPIX, np.float32)
    lumpiness = uniform(rng, 0.8, 1.9) if chance(rng, 0.8) else 0.0
    strength = uniform(rng, 0 if chance(rng, 0.15) else 0.6, 1.4) * (1 + 0.15 * lumpiness**2)
    for rest, share in ((LYA, 1.0), (_LYB, 0.4)):
        size = int(np.searchsorted(WAVE, np.float32(rest * (1 + z))))
        density = 0.8 * field(rng, 1, size) + 0.6 * field(rng, 4, size)
        depth = _MEAN_DEPTH[:size] * np.exp(lumpiness * density - 0.25 * lumpiness**2)
        transmission[:size] *= np.exp(-share * strength * depth)
    transmission[_LYMAN_LIMIT * (1 + z) > WAVE] *= rng.random() ** 2
    if chance(rng, 0.15):  # A damped absorber.
        transmission *= troughs([LYA * (1 + z) * uniform(rng, 0.8, 1)], uniform(rng, 200, 1200), 6)
    return transmission


def top_pixel(line: np.ndarray) -> float:
    """The fractional pixel of a smooth line's highest peak."""
    i = min(max(int(line.argmax()), 1), len(line) - 2)
    left, middle, right = (float(value) for value in line[i - 1 : i + 2])
    curvature = 2 * middle - left - right
    return i + (min(max(0.5 * (right - left) / curvature, -1), 1) if curvature > 0 else -1)
