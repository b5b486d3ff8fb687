"""Stars and galaxies with no Lyman alpha, each varied more widely than nature varies it."""

import numpy as np
from numpy.random import Generator

from ..lines import BALMER, C_KMS, CAII, CENTRE, CIII, HALPHA, MGII, NEIII, OII, OIII
from . import continua
from .emitter import BLUE, Emitter, Waves, by_continuum, by_strongest_line
from .shapes import WAVE, chance, gaussians, log_uniform, power_law, scatter, troughs, uniform


def _nebular_lines(rng: Generator, z: float, sigma_kms: float, excited: float = 1.0) -> np.ndarray:
    """A star-forming galaxy's lines, with [OII] of unit flux."""
    halpha, oiii = 1.25 * scatter(rng, 0.25), 0.6 * excited * scatter(rng, 0.42)
    halpha = max(halpha, 0.45 * oiii)
    nitrogen, blue = min(0.15 * scatter(rng, 0.35), 0.8), uniform(rng, 0.4, 0.55)
    dust = uniform(rng, 0.55, 1)
    mgii = log_uniform(rng, 0.02, 0.3) if chance(rng, 0.3) else 0
    ciii = log_uniform(rng, 0.005, 0.08) * excited  # An equivalent width of 1 Å or so.
    decrement = np.array([1 / dust, 0.35, 0.164, 0.09, 0.055, 0.06, 0.025, 0.018, 0.014]) * dust
    lines = [
        *zip(BALMER, halpha * decrement),
        *zip(OII, (blue, 1 - blue)),
        *zip((*OIII, NEIII, 3968.6, 4364.4), oiii * np.array([0.335, 1, 0.08, 0.025, 0.015])),
        *zip((6549.9, 6585.3), (halpha * nitrogen / 3, halpha * nitrogen)),
        *zip((6718.3, 6732.7, 5877.2, 4472.7), halpha * np.array([0.15, 0.11, 0.04, 0.012])),
        *zip((*MGII, *CIII), (0.6 * mgii, 0.4 * mgii, 0.6 * ciii, 0.4 * ciii)),
    ]
    waves, fluxes = np.array(lines).T
    if chance(rng, 0.15):  # A rotating disc or a merger: every line is double.
        shift, share = uniform(rng, 40, 150) / C_KMS, uniform(rng, 0.3, 0.7)
        waves = np.concatenate([waves * (1 - shift), waves * (1 + shift)])
        fluxes = np.concatenate([fluxes * share, fluxes * (1 - share)])
    return gaussians(waves * (1 + z), sigma_kms, fluxes)


def faint_galaxy(rng: Generator, waves: Waves = BLUE) -> Emitter:
    """An ELG target as most are: little but noise in the B arm."""
    z, sigma_kms = uniform(rng, 0.55, 1.7), log_uniform(rng, 30, 140)
    spectrum = power_law(uniform(rng, -2.3, 0.8), OII[0] * (1 + z))
    spectrum *= troughs(continua.ULTRAVIOLET * (1 + z), uniform(rng, 100, 300), rng.random())
    spectrum += 55 * scatter(rng, 0.3) * (1 + z) * _nebular_lines(rng, z, sigma_kms)
    return by_continuum(z, spectrum, log_uniform(rng, 0.01, 1.2), sigma_kms, waves)


def oii_emitter(rng: Generator, waves: Waves = BLUE) -> Emitter:
    """A faint galaxy whose [OII], [OIII] or H alpha falls in ``waves``."""
    wave, draw = uniform(rng, *waves), rng.random()
    if chance(rng, 0.04) and waves[0] < OII[0] < waves[1]:
        return _milky_way_gas(rng, waves)
    rest = HALPHA if draw < 0.12 and wave > HALPHA else CENTRE["OII"]
    rest = OIII[1] if draw > 0.75 and wave > OIII[1] else rest
    z = wave / rest - 1 if wave > rest else uniform(rng, 0, 0.12)
    sigma_kms = min(max(50 * (1 + z / 4) * scatter(rng, 0.22), 12), 180)
    ew, excited = min(28 * (1 + z) * scatter(rng, 0.3), 300), 1.0
    if chance(rng, 0.15 if rest == CENTRE["OII"] else 0.5):  # A young dwarf: lines, and no stars.
        ew, excited = log_uniform(rng, 50, 1000), log_uniform(rng, 1, 12)
    continuum = continua.galaxy(rng, z, uniform(rng, 0.4, 1), 100)
    lines = ew * (1 + z) * _nebular_lines(rng, z, sigma_kms, excited)
    # In the red, H alpha is out of range, and a metal-rich galaxy's other lines may be very weak.
    if wave > BLUE[1] and rest == CENTRE["OII"] and chance(rng, 0.15):
        lines *= np.where(np.abs(WAVE - wave) < 30, 1, np.float32(log_uniform(rng, 0.03, 0.5)))
    near = (max(wave - 20, waves[0]), min(wave + 20, waves[1]))
    return by_strongest_line(rng, z, (continuum, lines), sigma_kms, near if wave > rest else waves)


def _milky_way_gas(rng: Generator, waves: Waves) -> Emitter:
    """Our own Galaxy's glow. The sky fibers see it too, so any line may be lost or negative."""
    z, sigma_kms, blue = (
        rng.normal(0, 200) / C_KMS,
        log_uniform(rng, 8, 60),
        uniform(rng, 0.35, 0.5),
    )
    others = np.array([BALMER[1], OIII[1], HALPHA, 6585.3, 6718.3, 6732.7])
    fluxes = [blue, 1 - blue, *(rng.normal(0, 0.4, len(others)) * rng.random())]
    lines = gaussians(np.append(OII, others) * (1 + z), sigma_kms, fluxes)
    continuum = power_law(uniform(rng, -2, 1)) / log_uniform(rng, 20, 2000)
    return by_strongest_line(rng, z, (continuum, lines), sigma_kms, (waves[0], OII[1] + 10))


def bright_galaxy(rng: Generator, waves: Waves = BLUE) -> Emitter:
    """A bright galaxy, passive or star-forming."""
    z = uniform(rng, 0.5, 1.1) if chance(rng, 0.15) else uniform(rng, 0, 0.55)
    passive, sigma_kms = chance(rng, 0.4), log_uniform(rng, 30, 220)
    young = uniform(rng, 0, 0.15) if passive else uniform(rng, 0.15, 1)
    spectrum = continua.galaxy(rng, z, young, uniform(rng, 70, 320))
    ew = log_uniform(rng, 0.1, 4) if passive else 15 * scatter(rng, 0.4)
    spectrum += ew * (1 + z) * _nebular_lines(rng, z, sigma_kms)
    return by_continuum(z, spectrum, log_uniform(rng, 0.4, 60), sigma_kms, waves)


def star(rng: Generator, waves: Waves = BLUE) -> Emitter:
    """A star; some are active, flaring or accreting."""
    z, sigma_kms = rng.normal(0, 100) / C_KMS, 100.0
    spectrum = continua.star(rng, z)
    if chance(rng, 0.35):
        accreting = chance(rng, 0.25)
        sigma_kms = uniform(rng, 200, 1200) if accreting else log_uniform(rng, 10, 200)
        lines = np.array([*BALMER, *CAII, 4472.7, 4687.0, 5017.1, 5877.2]) * (1 + z)
        hydrogen = uniform(rng, 0.5, 1) ** np.arange(-1, len(BALMER) - 1)
        calcium = log_uniform(rng, 0.05, 3) * np.array([1, 0.8])
        helium = log_uniform(rng, 0.01, 0.4) * rng.uniform(0.2, 1.5, 4)
        fluxes = np.concatenate([hydrogen, calcium, helium]) * rng.uniform(0.7, 1.3, len(lines))
        fluxes *= log_uniform(rng, 1, 120) * spectrum[1200:1600].mean()
        split = uniform(rng, 0, 1.5) * sigma_kms / C_KMS if accreting else 0
        for side in (-1, 1):
            spectrum += gaussians(lines * (1 + side * split), sigma_kms, fluxes / 2)
    return by_continuum(z, spectrum, log_uniform(rng, 0.25, 150), sigma_kms, waves)
