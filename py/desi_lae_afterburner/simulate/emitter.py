"""A mock source before it is observed, and the ways to say how bright it is."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ..grid import pixel_of
from ..lines import C_KMS
from ..scope import DEFAULT_SCOPE, WIDEST_ZRANGE, Scope
from .shapes import WAVE, chance, log_uniform, uniform

#: The ends, in Å, of the range in which a source is to have its line.
Waves = tuple[float, float]
BLUE = DEFAULT_SCOPE.waves
RED = (BLUE[1], Scope(zrange=WIDEST_ZRANGE).waves[1])
#: How much rarer, for each Å, an active nucleus's Lyman alpha is in RED than in BLUE.
RED_AGN_RARITY = 0.05
#: The faintest line that counts toward a sample's share of LAEs.
FAINTEST_SNR = 3.0


@dataclass
class Emitter:
    """A source's spectrum in arbitrary units, and how bright to make it."""

    z: float
    spectrum: np.ndarray
    anchor: np.ndarray  #: The part of the spectrum ...
    snr: float  #: ... that is to have this matched-filter S/N.
    sigma_kms: float = 100.0  #: The width of its emission lines.
    has_lya: bool = False  #: If so, the anchor is the Lyman-alpha line.


def widened(waves: Waves) -> Waves:
    """All of BLUE, of RED, or of both: whichever ``waves`` touches."""
    return BLUE[0] if waves[0] < BLUE[1] else RED[0], RED[1] if waves[1] > BLUE[1] else BLUE[1]


def pixels_of(waves: Waves) -> tuple[int, int]:
    return int(pixel_of(np.array(waves[0]))), int(pixel_of(np.array(waves[1])))


def draw_wave(rng: Generator, waves: Waves, red_weight: float = 1.0) -> float:
    """A wavelength in ``waves``, where each Å of RED counts as ``red_weight`` of BLUE."""
    split = min(max(BLUE[1], waves[0]), waves[1])
    blue, red = split - waves[0], (waves[1] - split) * red_weight
    ends = (waves[0], split) if chance(rng, blue / (blue + red)) else (split, waves[1])
    return uniform(rng, *ends)


def line_snr(rng: Generator) -> float:
    """Lines run from undetectable to brilliant."""
    if chance(rng, 0.89):
        return log_uniform(rng, FAINTEST_SNR, 40)
    return log_uniform(rng, 40, 200 if chance(rng, 0.5) else 4000)


def _within(spectrum: np.ndarray, start: int, stop: int) -> np.ndarray:
    part = np.zeros_like(spectrum)
    part[max(start, 0) : stop] = spectrum[max(start, 0) : stop]
    return part


def by_continuum(
    z: float, spectrum: np.ndarray, pixel_snr: float, sigma_kms: float, waves: Waves
) -> Emitter:
    """A source with an rms S/N of ``pixel_snr`` in a pixel, in and around ``waves``."""
    start, stop = pixels_of(widened(waves))
    anchor = _within(spectrum, start, stop)
    return Emitter(z, spectrum, anchor, pixel_snr * np.sqrt(stop - start), sigma_kms)


def by_strongest_line(
    rng: Generator, z: float, parts: tuple[np.ndarray, np.ndarray], sigma_kms: float, waves: Waves
) -> Emitter:
    """A source whose strongest line in ``waves`` has any S/N. ``parts``: continuum, and lines."""
    (continuum, lines), (start, stop) = parts, pixels_of(waves)
    top = start + int(lines[start : stop + 1].argmax())
    reach = int(5 + 4 * WAVE[top] * sigma_kms / C_KMS)
    anchor = _within(lines, top - reach, top + reach + 1)
    if anchor.sum() < 1e-3 * lines.sum():  # No line to speak of falls there.
        return by_continuum(z, continuum + lines, log_uniform(rng, 0.1, 5), sigma_kms, waves)
    return Emitter(z, continuum + lines, anchor, line_snr(rng), sigma_kms)
