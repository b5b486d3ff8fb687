"""What the instrument and the pipeline add that could pass for a line.

Each function changes a frame's ``flux``, and perhaps its ``variance``, in place.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ..grid import CAMERAS, WAVE_MIN
from ..lines import BALMER, CAII, NI_SKY, SKY_LINES, TELLURIC_BANDS
from .shapes import WAVE, chance, field, gaussians, log_uniform, uniform

_MARGIN_PIX = 48  # Room for the longest cosmic ray.
_COLLIMATOR_DIP = (4300, 4500)
_GHOST_WAVE = 4580
_BLUE_SKY = np.array([*SKY_LINES, NI_SKY[1]])


@dataclass
class Frame:
    """One camera's spectrum of one fiber."""

    arm: str
    flux: np.ndarray
    variance: np.ndarray
    sky_lines: np.ndarray  #: The variance that they add, over the floor's.
    spot: int  #: The pixel at which something that may strike anywhere strikes.

    @property
    def span(self) -> slice:
        return CAMERAS[self.arm].span

    @property
    def wave(self) -> np.ndarray:
        return WAVE[self.span]

    @property
    def noise(self) -> float:
        """Of a typical pixel."""
        return float(np.sqrt(np.sort(self.variance[400:-400:150])[5]))

    def add(self, shape: np.ndarray, snr: float, where: slice = slice(None)) -> np.ndarray:
        """Add ``shape`` at a matched-filter S/N, and return what was added."""
        added = shape * snr / np.sqrt(np.sum(shape**2 / self.variance[where]) + 1e-30)
        self.flux[where] += added
        return added

    def around_spot(self, size: int) -> slice:
        start = min(max(self.spot - size // 2, 0), len(self.flux) - _MARGIN_PIX)
        return slice(start, start + size)


def cosmic_ray(rng: Generator, frame: Frame) -> None:
    """An unmasked hit. It never passed through the optics, so its edges are too sharp."""
    draw = rng.random()
    size = 1 if draw < 0.3 else 2 if draw < 0.6 else int(log_uniform(rng, 3, 28))
    shape = np.pad(rng.uniform(0.25 if chance(rng, 0.5) else 0.85, 1, size), 3)
    if size > 2:  # A track along the dispersion direction is ragged, and may leave the trace.
        shape *= np.exp(uniform(rng, 0.15, 0.7) * rng.standard_normal(len(shape)))
        shape *= 1 + chance(rng, 0.3) * uniform(rng, -0.7, 0.7) * np.linspace(-1, 1, len(shape))
    if chance(rng, 0.5):  # Extraction deconvolves, so a hit rings.
        ring = uniform(rng, 0.05, 0.45)
        shape = np.convolve(shape, [ring**2 / 2, -ring, 1 + ring, -ring, ring**2 / 2], "same")
    elif size == 1:
        shape = np.convolve(shape, [uniform(rng, 0, 0.35), 1, uniform(rng, 0, 0.35)], "same")
    hit = frame.around_spot(len(shape))
    snr = log_uniform(rng, 4, 60) if size < 3 else log_uniform(rng, 7, 120)
    added = frame.add(shape, snr * (log_uniform(rng, 1, 50) if chance(rng, 0.08) else 1), hit)
    variance = frame.variance
    if chance(rng, 0.5):  # The hit's own electrons count toward the stated error.
        variance[hit] += np.abs(added) * np.sqrt(variance[hit]) * log_uniform(rng, 0.01, 0.3)
    if chance(rng, 0.08):  # The mask caught only a part of it.
        edge = hit.start + 3 + (size if chance(rng, 0.5) else -int(uniform(rng, 1, 4)))
        variance[edge : edge + int(uniform(rng, 1, 6))] = np.inf


def charge_trail(rng: Generator, frame: Frame) -> None:
    """Charge that a hit or a hot pixel left behind in the readout: a sharp edge, then a tail."""
    shape = np.exp(-np.arange(_MARGIN_PIX - 8) / log_uniform(rng, 1.5, 25))
    masked = chance(rng, 0.4)  # The hit itself was caught, but not its trail.
    shape[0] *= 1 if masked else log_uniform(rng, 1.5, 10)
    way, trail = (1 if chance(rng, 0.5) else -1), frame.around_spot(len(shape))
    frame.add(shape[::way], log_uniform(rng, 6, 60), trail)
    if masked:
        frame.variance[trail][::way][: int(uniform(rng, 1, 4))] = np.inf


def sky_residual(rng: Generator, frame: Frame) -> None:
    """Sky lines subtracted with the wrong strength, width or wavelength."""
    if frame.arm != "B":
        _airglow_error(rng, frame, log_uniform(rng, 1, 6))
        return
    noise = np.sqrt(frame.variance[np.searchsorted(frame.wave, _BLUE_SKY.astype(np.float32))])
    fluxes = noise * log_uniform(rng, 3, 25) * rng.standard_normal(len(noise))
    fluxes[-1] = fluxes[SKY_LINES.index(NI_SKY[0])] * uniform(rng, 0.4, 1)
    sigma_kms = uniform(rng, 36, 70)
    frame.flux += gaussians(_BLUE_SKY + rng.normal(0, 0.3), sigma_kms, fluxes)[frame.span]
    if chance(rng, 0.3):
        moved = gaussians(_BLUE_SKY + rng.normal(0, 1), sigma_kms, fluxes * rng.random())
        frame.flux -= moved[frame.span]


def airglow(rng: Generator, frame: Frame) -> None:
    """The usual, milder residuals of the sky lines."""
    _airglow_error(rng, frame, log_uniform(rng, 0.2, 3))


def _airglow_error(rng: Generator, frame: Frame, sigmas: float) -> None:
    """An error of about ``sigmas`` times the noise on a strong sky line."""
    lines, size = frame.sky_lines, len(frame.flux)
    strength = (lines / (lines + log_uniform(rng, 0.5, 10))) ** uniform(rng, 0.5, 1)
    pattern = strength * field(rng, 2 ** int(uniform(rng, 0, 4)), size)  # Each line has its own.
    if chance(rng, 0.4):  # The whole sky was scaled wrongly, or moved.
        pattern += rng.normal(0, 0.7) * strength + rng.normal(0, 1) * np.gradient(strength)
    frame.flux += sigmas * pattern * np.sqrt(frame.variance)


def amplifier_step(rng: Generator, frame: Frame) -> None:
    """A bias offset on one side of an amplifier's edge, or of any other wavelength."""
    middle = len(frame.flux) / 2 + uniform(rng, -150, 190)
    beyond = (np.arange(len(frame.flux)) - (middle if chance(rng, 0.6) else frame.spot)) * 0.8
    beyond *= 1 if chance(rng, 0.5) else -1
    fading = np.exp(-np.abs(beyond) / log_uniform(rng, 60, 5000))
    frame.flux += rng.normal(0, 1.2) * frame.noise * (beyond > 0) * fading


def arm_join(rng: Generator, frame: Frame) -> None:
    """A calibration that fails where a dichroic cuts a camera's light off."""
    way = -1 if frame.arm == "B" else 1 if frame.arm == "Z" or chance(rng, 0.5) else -1
    inward = np.arange(len(frame.flux))[::way] - chance(rng, 0.5) * uniform(rng, 0, 60)
    frame.add(np.exp(-np.abs(inward) / log_uniform(rng, 4, 80)), rng.normal(0, 12))


def calibration_residual(rng: Generator, frame: Frame) -> None:
    """Errors in the standard stars' lines, the collimator's dip, and the air's absorption bands."""
    waves = np.array(BALMER + CAII)
    residual = gaussians(waves, uniform(rng, 80, 600), rng.normal(0, 1.5, len(waves)))
    residual += gaussians([uniform(rng, 4340, 4460)], uniform(rng, 1000, 3000), rng.normal(0, 15))
    if frame.arm != "B":
        bands = gaussians(TELLURIC_BANDS, 900, rng.normal(0, 6, len(TELLURIC_BANDS)))
        residual += bands * (1 + field(rng, 2))
    frame.flux *= 1 + residual[frame.span]


def stray_light(rng: Generator, frame: Frame) -> None:
    """A smooth glow or a flat field's error: at the ghost, in the collimator's dip, or anywhere."""
    draw = rng.random() if frame.arm == "B" else 1
    wave, sigma_kms = frame.wave[frame.spot], log_uniform(rng, 900, 5000)
    if draw < 0.25:
        wave = rng.normal(_GHOST_WAVE, 15)
    elif draw < 0.7:
        wave, sigma_kms = uniform(rng, *_COLLIMATOR_DIP), log_uniform(rng, 400, 4000)
    glow = gaussians([wave], sigma_kms, 1)
    if chance(rng, 0.5):  # A feature that has moved since the flat was taken leaves a dip too.
        dip = max(wave + rng.normal(0, 35), WAVE_MIN)
        glow -= gaussians([dip], sigma_kms * log_uniform(rng, 0.7, 3), log_uniform(rng, 0.2, 2.5))
    frame.add(glow[frame.span], log_uniform(rng, 3, 50))


def ripples(rng: Generator, frame: Frame) -> None:
    """Cross-talk from a bright neighbor, or a badly subtracted sky continuum."""
    pattern = rng.normal(0, 1.5) + field(rng, 4 ** int(uniform(rng, 1, 5)), len(frame.flux))
    frame.flux += log_uniform(rng, 0.08, 0.7) * pattern * np.sqrt(frame.variance)


def sky_offset(rng: Generator, frame: Frame) -> None:
    """Slightly too much or too little sky continuum taken off."""
    level = rng.normal(0, 0.12) + uniform(rng, 0, 0.06) * field(rng, 256, len(frame.flux))
    frame.flux += level * (np.sqrt(frame.variance) if chance(rng, 0.5) else frame.noise)


def smooth_error(rng: Generator, frame: Frame) -> None:
    """Far too much or too little, and a gain that differs from the other arms'."""
    wander = rng.random() * field(rng, 256 if chance(rng, 0.6) else 1024, len(frame.flux))
    noise = np.sqrt(frame.variance / (1 + frame.sky_lines)) if chance(rng, 0.3) else frame.noise
    frame.flux += log_uniform(rng, 0.1, 4) * (rng.standard_normal() + wander) * noise
    gain = log_uniform(rng, 0.75, 1.33)
    frame.flux *= gain
    frame.variance *= gain**2


def dropout(rng: Generator, frame: Frame) -> None:
    """A few pixels far too low, as where a cosmic ray hit a sky fiber."""
    start = int(rng.random() * len(frame.flux))
    hit = slice(start, start + int(log_uniform(rng, 1, 5)))
    frame.flux[hit] -= log_uniform(rng, 3, 30) * np.sqrt(frame.variance[hit])


Artefact = Callable[[Generator, Frame], None]
#: Each artefact, and the share of ordinary B frames and of R or Z frames that have it.
#: Those that may mask pixels come last.
_RATES: dict[Artefact, tuple[float, float]] = {
    sky_residual: (0.001, 0.003),
    airglow: (0.02, 0.4),
    amplifier_step: (0.003, 0.003),
    arm_join: (0.005, 0.005),
    calibration_residual: (0.1, 0.05),
    stray_light: (0.0005, 0.0005),
    ripples: (0.002, 0.002),
    sky_offset: (0.2, 0.2),
    dropout: (0.01, 0.01),
    charge_trail: (0.0, 0.0005),
    cosmic_ray: (0.001, 0.002),
}
_ARTEFACTS, (_BLUE_RATES, _RED_RATES) = list(_RATES), np.array(list(_RATES.values())).T
_IN_BLUE = (sky_residual, sky_residual, amplifier_step, stray_light, stray_light, ripples)
_IN_RED = (sky_residual, sky_residual, amplifier_step, stray_light, arm_join, charge_trail)


def promised(rng: Generator, kind: str, arm: str) -> list[Artefact]:
    """The false line that a source of ``kind`` must have."""
    if kind == "artefact":
        common = _IN_BLUE if arm == "B" else _IN_RED
        return [common[int(rng.random() * len(common))]]
    return [cosmic_ray] if kind == "cosmic" else []


def by_chance(rng: Generator, arm: str) -> list[Artefact]:
    """The artefacts that one ordinary frame happens to have."""
    rates = _BLUE_RATES if arm == "B" else _RED_RATES
    return [_ARTEFACTS[n] for n in np.flatnonzero(rng.random(len(rates)) < rates)]


def spoil(rng: Generator, frame: Frame, artefacts: list[Artefact]) -> None:
    """Apply each artefact once, in the order of their table."""
    for artefact in sorted(set(artefacts), key=_ARTEFACTS.index):
        artefact(rng, frame)
