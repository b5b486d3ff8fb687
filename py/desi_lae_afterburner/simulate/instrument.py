"""The spectrograph: depth, sky, resolution, noise and masks. None depends on the kind of source."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ..grid import ARMS, CAMERAS, NBLUE, NDIAG, NPIX, SEARCHED_PIX, lsf_taps
from ..lines import SKY_LINES
from .shapes import WAVE, chance, field, gaussians, log_uniform, uniform

# Noise in a pixel at 1,000 s, in 1e-17 erg/s/cm2/Å. It rises where a dichroic shares the light.
_NOISE = {
    "B": {
        3600: 3.0,
        3650: 2.4,
        3800: 1.4,
        4000: 0.87,
        4500: 0.61,
        5000: 0.42,
        5650: 0.42,
        5800: 1.5,
    },
    "R": {5760: 2.5, 5850: 0.55, 6100: 0.38, 7000: 0.28, 7500: 0.28, 7620: 2.0},
    "Z": {7520: 1.5, 7620: 0.3, 8500: 0.22, 9500: 0.26, 9824: 0.4},
}
_VARIANCE = {
    arm: np.interp(WAVE[CAMERAS[arm].span], list(noise), list(noise.values())).astype("f4") ** 2
    for arm, noise in _NOISE.items()
}
_SKY = gaussians([*SKY_LINES, 5891.6, 5897.6, 6302.0, 6365.5], 45, [1, 2, 1, 2, 70, 8, 5, 25, 8])
_AIRGLOW_BANDS = np.interp(WAVE, [6100, 7200, 7700, 9824], [0, 0.15, 0.6, 1]).astype(np.float32)


@dataclass
class Exposure:
    """How one fiber was observed. Each mapping holds an array for each camera."""

    variance: dict[str, np.ndarray]
    lsf: dict[str, np.ndarray]
    sky_level: float  #: The flux at which a source doubles the variance.


def draw_exposure(rng: Generator) -> Exposure:
    """Anything from a short exposure under the Moon to a deep field."""
    depth = log_uniform(rng, 0.15, 5) if chance(rng, 0.4) else log_uniform(rng, 0.6, 1.5)
    airglow = _AIRGLOW_BANDS * np.maximum(field(rng, 1) - 1, 0) ** 2
    sky = 1 + log_uniform(rng, 0.3, 3) * _SKY + log_uniform(rng, 3, 40) * airglow
    ripple = uniform(rng, 0, 0.25) * field(rng, 256) + uniform(rng, 0, 0.08) * field(rng, 1)
    sky *= np.exp(ripple + uniform(rng, 0, 0.08) * field(rng, 8))
    sky[:NBLUE] *= np.exp((WAVE[:NBLUE] - 4500) * np.float32(uniform(rng, -3e-4, 6e-4)))
    variance = {
        arm: base * sky[CAMERAS[arm].span] * (depth * log_uniform(rng, 0.7, 1.45)) ** 2
        for arm, base in _VARIANCE.items()
    }
    sigma = uniform(rng, 0.7, 1.2) if chance(rng, 0.3) else uniform(rng, 0.8, 0.93)
    lsf = {arm: lsf_taps(sigma * uniform(rng, 0.95, 1.05)) for arm in CAMERAS}
    return Exposure(variance, lsf, log_uniform(rng, 10, 100) if chance(rng, 0.7) else np.inf)


def blur(spectrum: np.ndarray, lsf: np.ndarray, arm: str) -> np.ndarray:
    """One camera's part of a spectrum, through a column of the resolution matrix."""
    blurred = np.convolve(spectrum[ARMS[arm].span], lsf, "same")
    edge = NDIAG // 2
    coverage = np.cumsum(lsf)[edge:-1]  # The sky does not end where the camera does.
    blurred[:edge] /= coverage
    blurred[-edge:] /= coverage[::-1]
    return blurred


def noise(rng: Generator) -> dict[str, np.ndarray]:
    """Each camera's noise in units of its stated error, which is sometimes wrong."""
    scale = uniform(rng, 0.8, 1.25) if chance(rng, 0.12) else rng.normal(1, 0.015)
    correlation = uniform(rng, -0.1, 0.2) if chance(rng, 0.12) else 0.0
    draws = {}
    for arm, camera in CAMERAS.items():
        white = rng.standard_normal(camera.size + 1, np.float32)
        draws[arm] = (white[1:] + correlation * white[:-1]) * (
            scale / np.hypot(1, correlation)
        ).item()
    return draws


def kept_weight(rng: Generator, brightest: int) -> np.ndarray:
    """The share of each pixel's weight that survives masking, on the common grid."""
    kept = np.ones(NPIX, np.float32)
    if chance(rng, 0.08):  # Cosmic-ray rejection bites into real lines too.
        start = max(brightest + int(uniform(rng, -8, 7)), 0)
        kept[start : start + int(log_uniform(rng, 1, 7))] = 0 if chance(rng, 0.75) else rng.random()
    if chance(rng, 0.04):
        kept[rng.random(NPIX) < log_uniform(rng, 0.01, 0.15)] = 0
    for _ in range(rng.poisson(log_uniform(rng, 0.3, 40))):  # Cosmic rays and bad pixels.
        start = int(rng.random() * NPIX)
        kept[start : start + int(log_uniform(rng, 1, 12))] *= (
            0 if chance(rng, 0.5) else rng.random()
        )
    if chance(rng, 0.08):  # A bad column or a dead amplifier.
        start = int(rng.random() * NPIX) - 500
        kept[max(start, 0) : max(start + int(log_uniform(rng, 20, 1500)), 0)] *= (
            chance(rng, 0.3) * 0.4
        )
    if chance(rng, 0.12):  # Only a part of the B arm has data.
        first = max(int(uniform(rng, -400, 1100)), 0)
        kept[:first] = 0
        kept[first + int(uniform(rng, 700, SEARCHED_PIX)) :] = 0
    return kept


def dead_cameras(rng: Generator) -> str:
    """The names of the cameras that gave nothing."""
    draw = rng.random()
    return "RZ" if draw < 0.04 else "R" if draw < 0.06 else "Z" if draw < 0.08 else ""
