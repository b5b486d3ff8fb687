"""The spectrograph: depth, sky, resolution, noise and masks. None depends on the kind of source."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.random import Generator

from ..grid import ARMS, CAMERAS, NDIAG, NPIX, lsf_taps
from ..jit import kernel
from ..noise import CAMERA_VARIANCE, USUAL_EXPOSURE_S, sky_lines
from .conditions import Conditions
from .shapes import WAVE, chance, field, log_uniform, uniform

_HALF = NDIAG // 2
_NOISE_BANK = 1 << 22
_LEAST_KEPT = np.float32(
    0.05
)  # A pixel that is not masked keeps at least this share of its weight.
# Moonlight makes the noise bluer or redder than usual, up to the B arm's end.
_TILT = np.minimum(WAVE, 5800) - np.float32(4500)


@dataclass
class Exposure:
    """How one fiber was observed. Each mapping holds a value for each camera."""

    variance: dict[str, np.ndarray]
    lsf: dict[str, np.ndarray]
    sky_lines: np.ndarray  #: The variance that they add on the common grid, over the floor's.
    sky_level: float  #: The flux at which a source doubles the variance.
    noise_scale: float  #: The true noise over the stated.
    correlation: float  #: Of the noise of neighboring pixels, roughly.

    @cached_property
    def ivar(self) -> np.ndarray:
        """On the common grid, with no source and no mask."""
        return on_grid({arm: 1 / variance for arm, variance in self.variance.items()})


def on_grid(parts: dict[str, np.ndarray]) -> np.ndarray:
    """The sum of some cameras' values."""
    total = np.zeros(NPIX, np.float32)
    for arm, part in parts.items():
        total[CAMERAS[arm].span] += part
    return total


def camera_at(pixel: int) -> str:
    """The camera that sees a pixel of the common grid best."""
    return "B" if pixel < 2725 else "R" if pixel < 4960 else "Z"


def draw_exposure(rng: Generator, conditions: Conditions) -> Exposure:
    """Anything from a short exposure under the Moon to a deep field."""
    depth = log_uniform(rng, 0.15, 5) if chance(rng, 0.4) else log_uniform(rng, 0.6, 1.5)
    depth = (USUAL_EXPOSURE_S / conditions.exposure_s) ** 0.5 if conditions.exposure_s else depth
    # Bands of airglow vary apart, and the barycentric correction moves them all.
    lines = _shifted_sky(int(uniform(rng, -1.4, 1.4) + 1.5) - 1) * np.exp(0.3 * field(rng, 256))
    lines *= log_uniform(rng, 0.3, 3)
    ripple = uniform(rng, 0, 0.25) * field(rng, 256) + uniform(rng, 0, 0.08) * field(rng, 1)
    ripple += uniform(rng, 0, 0.08) * field(rng, 8) + uniform(rng, -3e-4, 6e-4) * _TILT
    sky = (1 + lines) * np.exp(ripple)
    variance = {
        arm: floor * sky[CAMERAS[arm].span] * (depth * log_uniform(rng, 0.7, 1.45)) ** 2
        for arm, floor in CAMERA_VARIANCE.items()
    }
    sigma = uniform(rng, 0.7, 1.2) if chance(rng, 0.3) else uniform(rng, 0.8, 0.93)
    lsf = {
        arm: lsf_taps(sigma * uniform(rng, 0.95, 1.05 if arm == "B" else 1.25)) for arm in CAMERAS
    }
    level = log_uniform(rng, 10, 100) if chance(rng, 0.7) else np.inf
    scale = uniform(rng, 0.8, 1.25) if chance(rng, 0.12) else rng.normal(1, 0.015)
    correlation = uniform(rng, -0.1, 0.2) if chance(rng, 0.12) else 0.0
    return Exposure(
        variance, lsf, lines, level, *((scale, correlation) if conditions.flaws else (1.0, 0.0))
    )


@cache
def _shifted_sky(pixels: int) -> np.ndarray:
    return np.roll(sky_lines(), pixels)


def blur(spectrum: np.ndarray, lsf: np.ndarray, arm: str) -> np.ndarray:
    """One arm's part of a spectrum, through a column of the resolution matrix."""
    return _blur(
        np.ascontiguousarray(spectrum[ARMS[arm].span], np.float32),
        lsf.astype(np.float32, copy=False),
    )


@kernel
def _blur(spectrum: np.ndarray, lsf: np.ndarray) -> np.ndarray:
    size = len(spectrum)
    padded, blurred = np.empty(size + 2 * _HALF, np.float32), np.empty(size, np.float32)
    padded[:_HALF], padded[-_HALF:] = spectrum[0], spectrum[-1]  # The sky goes on past the camera.
    for i in range(size):
        padded[np.uint64(i + _HALF)] = spectrum[i]
    for i in range(size):
        total = np.float32(0)
        for k in range(NDIAG):
            total += lsf[NDIAG - 1 - k] * padded[np.uint64(i + k)]
        blurred[i] = total
    return blurred


def observe(
    rng: Generator, spectrum: np.ndarray, exposure: Exposure, kept: np.ndarray, arm: str
) -> tuple[np.ndarray, np.ndarray]:
    """One camera's flux and stated variance, where ``kept`` of each pixel's weight survives."""
    flux, variance = blur(spectrum, exposure.lsf[arm], arm), exposure.variance[arm].copy()
    # Three stretches of stored noise, summed, never repeat, and cost a tenth of fresh numbers.
    a, b, c = (_noise_bank()[int(rng.random() * (_NOISE_BANK - NPIX)) :] for _ in range(3))
    scale = exposure.noise_scale / (3 * (1 + exposure.correlation**2)) ** 0.5
    settings = np.array([scale, exposure.correlation, 1 / exposure.sky_level], np.float32)
    size = len(flux) + 1
    _add_noise(flux, variance, kept[CAMERAS[arm].span], a[:size] + b[:size] + c[:size], settings)
    return flux, variance


@cache
def _noise_bank() -> np.ndarray:
    return np.random.default_rng(0).standard_normal(_NOISE_BANK, np.float32)


@kernel
def _add_noise(
    flux: np.ndarray,
    variance: np.ndarray,
    kept: np.ndarray,
    white: np.ndarray,
    settings: np.ndarray,
) -> None:
    (scale, correlation, per_flux), one = settings, np.float32(1)
    for i in range(len(flux)):
        share = max(kept[i], _LEAST_KEPT) if kept[i] > 0 else one
        variance[i] *= (one + abs(flux[i]) * per_flux) / share
        flux[i] += scale * (white[i + 1] + correlation * white[i]) * np.sqrt(variance[i])


def kept_weight(rng: Generator, brightest: int, searched: tuple[int, int]) -> np.ndarray:
    """The share of each pixel's weight that survives masking, on the common grid."""
    kept = np.ones(NPIX, np.float32)
    if chance(rng, 0.08):  # Cosmic-ray rejection bites into real lines too.
        start = max(brightest + int(uniform(rng, -8, 7)), 0)
        kept[start : start + int(log_uniform(rng, 1, 7))] = 0 if chance(rng, 0.75) else rng.random()
    if chance(rng, 0.04):
        kept[rng.random(NPIX) < log_uniform(rng, 0.01, 0.15)] = 0
    _mask_specks(kept, rng.random((rng.poisson(log_uniform(rng, 0.3, 40)), 3)))
    if chance(rng, 0.08):  # A bad column or a dead amplifier.
        start = int(rng.random() * NPIX) - 500
        stop = start + int(log_uniform(rng, 20, 1500))
        kept[max(start, 0) : max(stop, 0)] *= chance(rng, 0.3) * 0.4
    if chance(rng, 0.14):  # Only a part of the spectrum has data.
        start, size = searched[0], searched[1] - searched[0]
        first = max(start + int(size * uniform(rng, -0.16, 0.45)), 0)
        kept[:first] = 0
        kept[first + int(size * uniform(rng, 0.29, 1)) :] = 0
    return kept


@kernel
def _mask_specks(kept: np.ndarray, draws: np.ndarray) -> None:
    """Cosmic rays and bad pixels, up to 12 wide: half lose all their weight, and half a part."""
    for place, size, share in draws:
        start = int(place * NPIX)
        kept[start : start + int(12**size)] *= max(2 * share - 1, 0)


def dead_cameras(rng: Generator) -> str:
    """The names of the cameras that gave nothing."""
    draw = rng.random()
    return "RZ" if draw < 0.04 else "R" if draw < 0.06 else "Z" if draw < 0.08 else ""
