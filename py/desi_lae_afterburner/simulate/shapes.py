"""Building blocks of mock spectra: random draws, random fields and Gaussian lines."""

import math
from functools import cache

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from .. import grid
from ..grid import NPIX, STEP, WAVE_MIN
from ..jit import kernel
from ..lines import C_KMS

WAVE = grid.WAVE.astype(np.float32)
LOG_WAVE = np.log(WAVE / 4500)
_BANK_SIZE = 1 << 19


def uniform(rng: Generator, low: float, high: float) -> float:
    """As ``rng.uniform``, at a third of its cost."""
    return low + (high - low) * rng.random()


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def scatter(rng: Generator, dex: float) -> float:
    """A log-normal factor with median 1."""
    return 10 ** (dex * rng.standard_normal())


def chance(rng: Generator, probability: float) -> bool:
    return rng.random() < probability


def field(rng: Generator, length_pix: int, size: int = NPIX) -> np.ndarray:
    """A smooth Gaussian random field of unit variance. Do not change it in place."""
    start = int(rng.random() * (_BANK_SIZE - size))
    return _bank(length_pix)[start : start + size]


@cache
def _bank(length_pix: int) -> np.ndarray:
    white = np.random.default_rng(length_pix).standard_normal(_BANK_SIZE)
    smoothing = np.exp(-2 * (np.pi * np.fft.rfftfreq(_BANK_SIZE) * length_pix) ** 2)
    smooth = np.fft.irfft(np.fft.rfft(white) * smoothing)
    return (smooth / smooth.std()).astype(np.float32)


def power_law(slope: float, pivot: float = 4500.0) -> np.ndarray:
    """A spectrum of 1 at wavelength ``pivot``."""
    return np.exp(np.float32(slope) * (LOG_WAVE - np.float32(math.log(pivot / 4500))))


def gaussians(waves: ArrayLike, sigma_kms: ArrayLike, fluxes: ArrayLike) -> np.ndarray:
    """A spectrum of lines at observed ``waves``. One width or flux may serve them all."""
    lines = np.empty((3, np.size(waves)))
    lines[0], lines[1], lines[2] = waves, sigma_kms, fluxes
    return _gaussians(lines)


def troughs(waves: ArrayLike, sigma_kms: float, depths: ArrayLike) -> np.ndarray:
    """The transmission of absorption lines with the given central optical depths."""
    areas = np.multiply(waves, depths) * (math.sqrt(2 * math.pi) * sigma_kms / C_KMS)
    return np.exp(-gaussians(waves, sigma_kms, areas))


@kernel
def _gaussians(lines: np.ndarray) -> np.ndarray:
    spectrum = np.zeros(NPIX, np.float32)
    for n in range(lines.shape[1]):
        centre = (lines[0, n] - WAVE_MIN) / STEP
        sigma = lines[0, n] * lines[1, n] / C_KMS / STEP
        first, last = max(int(centre - 4.5 * sigma), 0), min(int(centre + 4.5 * sigma) + 2, NPIX)
        below = math.erf((first - 0.5 - centre) / (sigma * math.sqrt(2)))
        for i in range(first, last):
            above = math.erf((i + 0.5 - centre) / (sigma * math.sqrt(2)))
            spectrum[i] += 0.5 * lines[2, n] * (above - below) / STEP
            below = above
    return spectrum
