"""Starlight: the continua and absorption features of stars and of galaxies."""

import numpy as np
from numpy.random import Generator

from ..grid import NPIX
from ..lines import BALMER, CAII, MGII
from .shapes import WAVE, chance, field, log_uniform, power_law, scatter, troughs, uniform

# Wavelength and typical depth in a K star.
_METALS = np.array(
    [
        (3582, 0.9), (3736, 0.8), (3833, 1.0), (4047, 0.4), (4228, 0.7), (4305, 0.7),
        (4326, 0.3), (4385, 0.6), (4406, 0.3), (4532, 0.2), (4669, 0.2), (5169, 0.5),
        (5174, 0.5), (5185, 0.5), (5209, 0.3), (5271, 0.3), (5893, 0.6), (8544, 0.4),
    ]
)  # fmt: skip
ULTRAVIOLET = np.array([2344, 2374, 2383, 2587, 2600, *MGII, 2853])
_HELIUM = np.array([3820, 3890, 4027, 4389, 4473, 4714, 4923, 5017, 5877])
# Heads of molecular bands. TiO fades to the red; C2, CN and MgH fade to the blue.
_OXIDE_BANDS = (4424, 4586, 4627, 4763, 4806, 4956, 5168, 5450, 5600, 5850, 6160, 6660, 7056, 7670)
_CARBON_BANDS = (3884, 4217, 4315, 4383, 4738, 5166, 5212, 5637, 6192)
_SECOND_RADIATION_CONSTANT = 1.4388e8  # Å K


def star(rng: Generator, z: float) -> np.ndarray:
    """A star of any type, from M dwarfs and carbon stars to white dwarfs."""
    cool = chance(rng, 0.7)
    temperature = uniform(rng, 2400, 6500) if cool else log_uniform(rng, 6500, 40000)
    spectrum = _photosphere(rng, z, temperature, log_uniform(rng, 50, 250))
    if temperature < 4200:
        spectrum *= _bands(rng, _OXIDE_BANDS, 1, uniform(rng, 0.1, 1.2))
        spectrum *= troughs([4228, 5893], uniform(rng, 300, 1500), uniform(rng, 0.3, 2))
    if chance(rng, 0.12):
        spectrum *= _bands(rng, _CARBON_BANDS, -1, log_uniform(rng, 0.1, 2))
    if not cool and chance(rng, 0.5):  # A white dwarf.
        lines = np.array(BALMER[:6]) if chance(rng, 0.75) else _HELIUM
        spectrum *= troughs(lines, log_uniform(rng, 500, 3000), uniform(rng, 0.2, 0.9))
    if chance(rng, 0.05):  # A cool companion, or a blend.
        spectrum += log_uniform(rng, 0.1, 2) * star(rng, z)
    return spectrum / spectrum[:2400].mean()


def galaxy(rng: Generator, z: float, young: float, sigma_kms: float) -> np.ndarray:
    """A galaxy with a share ``young`` of its light at rest 4000 Å from young stars."""
    pivot = 4100 * (1 + z)
    old = _photosphere(rng, z, uniform(rng, 3800, 6000), sigma_kms)
    old /= old[min(np.searchsorted(WAVE, np.float32(pivot)), NPIX - 200) :][:200].mean()
    hot = power_law(uniform(rng, -2.2, 0.3), pivot) * _step(
        3750 * (1 + z), 60, uniform(rng, 0.5, 1)
    )
    hot *= troughs(np.array(BALMER) * (1 + z), uniform(rng, 300, 700), uniform(rng, 0.05, 0.6))
    hot *= troughs(ULTRAVIOLET * (1 + z), uniform(rng, 100, 300), uniform(rng, 0, 0.9))
    return young * hot + (1 - young) * old


def invented(rng: Generator) -> np.ndarray:
    """No object in particular: a slope with waves, steps and absorption lines anywhere."""
    shape = np.zeros(NPIX, np.float32)
    for length, most in ((1024, 1.0), (256, 0.5), (64, 0.25), (16, 0.1), (4, 0.05)):
        shape += chance(rng, 0.5) * most * rng.random() * field(rng, length)
    spectrum = power_law(uniform(rng, -4, 4)) * np.exp(shape)
    for _ in range(rng.poisson(1)):
        edge = log_uniform(rng, WAVE[0], WAVE[-1])
        spectrum *= _step(edge, log_uniform(rng, 1, 100), log_uniform(rng, 0.2, 3))
    count = int(log_uniform(rng, 1, 150))
    waves = WAVE[0] * (WAVE[-1] / WAVE[0]) ** rng.random(count)
    sigma_kms = log_uniform(rng, 40, min(20_000 / count, 2500))
    return spectrum * troughs(waves, sigma_kms, log_uniform(rng, 0.1, 2) * rng.random(count))


def _photosphere(rng: Generator, z: float, temperature: float, sigma_kms: float) -> np.ndarray:
    rest = WAVE / np.float32(1 + z)
    spectrum = (4500 / rest) ** 5 / np.expm1(_SECOND_RADIATION_CONSTANT / temperature / rest)
    metals = min(max((8500 - temperature) / 4000, 0.02), 1.2) * log_uniform(rng, 0.3, 1.6)
    # Thousands of weak lines, crowded in the blue, leave false peaks between them.
    blend = field(rng, 1 if sigma_kms < 100 else 2 if sigma_kms < 180 else 4)
    crowding = np.exp(0.8 * blend + 0.4 * field(rng, 16) - np.maximum(rest - 3800, 0) / 900)
    spectrum *= np.exp(-0.25 * metals * crowding)
    spectrum *= _step(3990 * (1 + z), 25, 1 / (1 + metals * uniform(rng, 0.1, 0.9)))
    depths = metals * _METALS[:, 1] * rng.uniform(0.4, 1.6, len(_METALS))
    spectrum *= troughs(_METALS[:, 0] * (1 + z), sigma_kms + uniform(rng, 40, 200), depths)
    spectrum *= troughs(np.array(CAII) * (1 + z), sigma_kms + 350 * metals, 0.2 + 1.2 * metals)
    hydrogen = float(np.exp(-((np.log(temperature / 9500) / 0.45) ** 2))) * scatter(rng, 0.12)
    spectrum *= troughs(
        np.array(BALMER) * (1 + z), sigma_kms + 600 * hydrogen, 0.25 + 0.8 * hydrogen
    )
    return spectrum * _step(3720 * (1 + z), 30, 1 / (1 + 1.5 * hydrogen))


def _step(wave: float, width: float, blue_level: float) -> np.ndarray:
    return blue_level + (1 - blue_level) * 0.5 * (1 + np.tanh((WAVE - float(wave)) / width))


def _bands(rng: Generator, heads: tuple[int, ...], direction: int, depth: float) -> np.ndarray:
    total = np.zeros(NPIX, np.float32)
    for head in heads:
        beyond = direction * (WAVE - head)
        fading = np.exp(np.minimum(np.abs(beyond) / uniform(rng, 40, 160), 30) * -1)
        total += depth * uniform(rng, 0.3, 1.3) * np.clip(beyond / 4, 0, 1) * fading
    return np.exp(-total)
