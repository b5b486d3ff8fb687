"""Narrow-line active nuclei and quasars, at any redshift."""

import numpy as np
from numpy.random import Generator

from ..grid import NPIX
from ..lines import (
    BALMER,
    C_KMS,
    CENTRE,
    CIII,
    CIV,
    FWHM_PER_SIGMA,
    HEII,
    LYA,
    MGII,
    NEIII,
    NV,
    OII,
    OIII,
)
from . import continua, lya
from .emitter import (
    BLUE,
    RED_AGN_RARITY,
    Emitter,
    Waves,
    by_continuum,
    by_strongest_line,
    draw_wave,
    line_snr,
    widened,
)
from .shapes import chance, field, gaussians, log_uniform, power_law, scatter, troughs, uniform

# Wavelength, then the flux beside CIV's in a narrow-line nucleus and in a quasar.
_ACTIVE_LINES = np.array(
    [
        (1025.7, 0.08, 0.15), (1031.9, 0.2, 0.15), (1037.6, 0.12, 0.1),
        (NV[0], 0.22, 0.45), (NV[1], 0.14, 0.35), (1262.6, 0.01, 0.07), (1304.4, 0.02, 0.1),
        (1335.3, 0.02, 0.04), (1393.8, 0.07, 0.15), (1402.8, 0.1, 0.17), (1486.5, 0.04, 0.01),
        (CIV[0], 0.58, 0.55), (CIV[1], 0.42, 0.45), (HEII, 0.35, 0.12), (1664.0, 0.07, 0.1),
        (1859.0, 0.01, 0.06), (1892.0, 0.04, 0.1), (CIII[0], 0.15, 0.1), (CIII[1], 0.2, 0.35),
        (2326.4, 0.1, 0.03), (2423.8, 0.12, 0.02), (MGII[0], 0.12, 0.3), (MGII[1], 0.08, 0.25),
        (BALMER[3], 0.03, 0.05), (BALMER[2], 0.06, 0.12), (4687.0, 0.04, 0.02),
        (BALMER[1], 0.14, 0.35), (BALMER[0], 0.55, 1.2),
    ]
)  # fmt: skip
_FORBIDDEN_LINES = np.array(
    [
        (3346.8, 0.04), (3426.8, 0.12), (OII[0], 0.2), (OII[1], 0.2), (NEIII, 0.13),
        (OIII[0], 0.45), (OIII[1], 1.35), (6585.3, 0.4), (6718.3, 0.12), (6732.7, 0.12),
    ]
)  # fmt: skip
_IS_CIV = np.isin(_ACTIVE_LINES[:, 0], CIV)


def _active_lines(rng: Generator, z: float, sigma_kms: float, broad: bool) -> np.ndarray:
    """An active nucleus's lines other than Lyman alpha, with CIV of unit flux."""
    spread = 10 ** (0.22 * rng.standard_normal(len(_ACTIVE_LINES)) * ~_IS_CIV)
    fluxes = _ACTIVE_LINES[:, 1 + broad] * spread * np.where(_IS_CIV, 1, scatter(rng, 0.15))
    waves = _ACTIVE_LINES[:, 0] * (1 + z + (1 + z) * rng.normal(0, 0.15 * sigma_kms) / C_KMS)
    lines = gaussians(waves, sigma_kms * uniform(rng, 0.7, 1.25), fluxes)
    if broad:
        wings = gaussians(waves, sigma_kms * uniform(rng, 2, 3), fluxes)
        lines += uniform(rng, 0.1, 0.7) * (wings - lines)
    waves, fluxes = _FORBIDDEN_LINES.T
    strength = scatter(rng, 0.3) * (0.08 if broad else 1)
    return lines + gaussians(
        waves * (1 + z), min(sigma_kms, uniform(rng, 120, 400)), strength * fluxes
    )


def _active_lya(rng: Generator, z: float, sigma_kms: float, wings: float) -> np.ndarray:
    wave = LYA * (1 + z)
    shift = rng.normal(0, 0.3 * sigma_kms) / C_KMS
    widths = [sigma_kms, sigma_kms * uniform(rng, 1.8, 3.2)]
    return gaussians([wave, wave * (1 + shift)], widths, [1 - wings, wings])


def _emitter(
    rng: Generator, z: float, parts: tuple[np.ndarray, ...], sigma_kms: float, waves: Waves
) -> Emitter:
    """``parts`` are the continuum, Lyman alpha and the other lines."""
    continuum, line, others = parts
    if waves[0] <= LYA * (1 + z) <= waves[1]:
        return Emitter(z, continuum + line + others, line, line_snr(rng), sigma_kms, has_lya=True)
    return by_strongest_line(rng, z, (continuum, line + others), sigma_kms, widened(waves))


def z_within(rng: Generator, waves: Waves) -> float:
    """A redshift that puts Lyman alpha in ``waves``."""
    return draw_wave(rng, waves, RED_AGN_RARITY) / LYA - 1


def z_below(rng: Generator, waves: Waves) -> float:
    return (widened(waves)[0] / LYA - 1) * rng.random() ** 0.6


def z_above(rng: Generator, waves: Waves) -> float:
    return widened(waves)[1] / LYA - 1 + uniform(rng, 0.03, 1.7 if waves[1] <= BLUE[1] else 0.05)


def agn(rng: Generator, z: float, waves: Waves) -> Emitter:
    """A narrow-line active nucleus."""
    fwhm, civ = log_uniform(rng, 450, 1700), log_uniform(rng, 0.13, 0.75)
    if chance(rng, 0.05):  # Told from a galaxy by CIV alone ...
        fwhm, civ = uniform(rng, 250, 450), uniform(rng, 0.2, 0.75)
    elif fwhm > 950 and chance(rng, 0.15):  # ... or by width alone.
        civ = uniform(rng, 0, 0.13)
    sigma_kms = fwhm / FWHM_PER_SIGMA
    line = _active_lya(rng, z, sigma_kms, uniform(rng, 0.05, 0.45) if chance(rng, 0.4) else 0)
    if chance(rng, 0.25):  # Neutral gas in front of the nucleus.
        wave = LYA * (1 + z) * (1 + rng.normal(-0.5, 0.7) * sigma_kms / C_KMS)
        line *= troughs([wave], uniform(rng, 40, 180), uniform(rng, 0.3, 2.5))
    others = civ * _active_lines(rng, z, sigma_kms, broad=False)
    continuum = power_law(uniform(rng, -2, 1), LYA * (1 + z)) / (
        log_uniform(rng, 30, 900) * (1 + z)
    )
    if LYA * (1 + z) > BLUE[0]:
        seen = lya.forest(rng, z)
        continuum *= seen
        line *= seen if LYA * (1 + z) > BLUE[1] else 1
    elif z < 1:
        host = continua.galaxy(rng, z, rng.random(), 150)
        continuum += host / (log_uniform(rng, 50, 2000) * (1 + z))
    return _emitter(rng, z, (continuum, line, others), sigma_kms, waves)


def quasar(rng: Generator, z: float, waves: Waves) -> Emitter:
    """A broad-line quasar; some have broad absorption troughs or a bright host."""
    sigma_kms = log_uniform(rng, 1600, 7500) / FWHM_PER_SIGMA
    line = _active_lya(rng, z, sigma_kms, uniform(rng, 0.25, 0.75))
    others = min(0.42 * scatter(rng, 0.17), 1.2) * _active_lines(rng, z, sigma_kms, broad=True)
    slope = uniform(rng, -1, 1.5) if chance(rng, 0.15) else rng.normal(-1.5, 0.45)
    continuum = power_law(slope, LYA * (1 + z)) / (70 * scatter(rng, 0.27) * (1 + z))
    continuum *= 1 + uniform(rng, 0, 0.07) * field(rng, 64)  # Blends of iron lines.
    if z < 0.9:
        host = continua.galaxy(rng, z, rng.random(), 180)
        continuum += host * continuum[2000] * log_uniform(rng, 0.05, 3)
    seen = (
        lya.forest(rng, z * uniform(rng, 0.996, 1.001))
        if LYA * (1 + z) > BLUE[0]
        else np.ones(NPIX, np.float32)
    )
    absorbed = np.array([LYA, CENTRE["NV"], CENTRE["SIIV"], CENTRE["CIV"]]) * (1 + z)
    if chance(rng, 0.15):
        centres = absorbed * (1 - uniform(rng, 1000, 15000) / C_KMS)
        seen *= troughs(
            centres, uniform(rng, 400, 3000), uniform(rng, 0.5, 3) * np.array([0.5, 1, 0.5, 1])
        )
    if chance(rng, 0.3):
        centres = (
            np.array([LYA, *NV, *CIV, *MGII]) * (1 + z) * (1 - uniform(rng, -500, 2500) / C_KMS)
        )
        seen *= troughs(centres, uniform(rng, 40, 250), rng.uniform(0.3, 3, len(centres)))
    emitter = _emitter(rng, z, (continuum * seen, line * seen, others * seen), sigma_kms, waves)
    emitter.snr *= log_uniform(rng, 1, 6) if chance(rng, 0.4) else 1
    if emitter.has_lya:
        emitter.anchor = line  # The forest chops the line, but does not move the quasar.
    elif LYA * (1 + z) > waves[1]:
        return by_continuum(z, emitter.spectrum, log_uniform(rng, 0.2, 15), sigma_kms, waves)
    return emitter
