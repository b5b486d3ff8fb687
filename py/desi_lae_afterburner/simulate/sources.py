"""The kinds of source, each varied more widely than nature varies it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ..grid import NPIX, SEARCH_MAX, WAVE_MIN, Z_MAX, Z_MIN
from ..lines import (
    BALMER,
    C_KMS,
    CAII,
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
    SKY_LINES,
)
from . import continua, lya
from .shapes import (
    WAVE,
    chance,
    field,
    gaussians,
    log_uniform,
    power_law,
    scatter,
    troughs,
    uniform,
)

_SEARCHED = WAVE < SEARCH_MAX
_INTERSTELLAR = np.array(
    [1260.4, 1302.2, 1304.4, 1334.5, 1393.8, 1402.8, 1526.7, *CIV, 1608.5, 1670.8]
)


@dataclass
class Emitter:
    """A source's spectrum in arbitrary units, and how bright to make it."""

    z: float
    spectrum: np.ndarray
    anchor: np.ndarray  #: The part of the spectrum ...
    snr: float  #: ... that is to have this matched-filter S/N in the B arm.
    sigma_kms: float = 100.0  #: The width of its emission lines.
    has_lya: bool = False  #: If so, the anchor is the Lyman-alpha line.


def line_snr(rng: Generator) -> float:
    """Lines run from undetectable to brilliant."""
    if chance(rng, 0.88):
        return log_uniform(rng, 3.8, 40)
    return log_uniform(rng, 40, 200 if chance(rng, 0.5) else 4000)


def _by_continuum(z: float, spectrum: np.ndarray, pixel_snr: float, sigma_kms: float) -> Emitter:
    anchor = spectrum * _SEARCHED
    return Emitter(z, spectrum, anchor, pixel_snr * np.sqrt(_SEARCHED.sum()), sigma_kms)


def _by_strongest_line(
    rng: Generator, z: float, continuum: np.ndarray, lines: np.ndarray, sigma_kms: float
) -> Emitter:
    top = WAVE[(lines * _SEARCHED).argmax()]
    anchor = lines * (np.abs(WAVE - top) < 4 + 3 * top * sigma_kms / C_KMS)
    if anchor.sum() < 1e-3 * lines.sum():  # No line to speak of falls in the searched range.
        return _by_continuum(z, continuum + lines, log_uniform(rng, 0.1, 5), sigma_kms)
    return Emitter(z, continuum + lines, anchor, line_snr(rng), sigma_kms)


def lae(rng: Generator, on_sky_line: float = 0.0) -> Emitter:
    """A star-forming galaxy with Lyman alpha in the searched range."""
    wave = uniform(rng, WAVE_MIN, SEARCH_MAX)
    if chance(rng, on_sky_line):
        wave = SKY_LINES[int(rng.random() * 4)] + uniform(rng, -3, 3)
    if chance(rng, 0.025):  # Unresolved. A faint one could not be told from a cosmic ray.
        line, snr = gaussians([wave], uniform(rng, 3, 55), 1), log_uniform(rng, 10, 4000)
    else:
        line, snr = lya.galaxy_line(rng, wave), line_snr(rng)
    stretch = wave / LYA * (1 - uniform(rng, 50, 400) / C_KMS)
    ew = log_uniform(rng, 5, 3000) if chance(rng, 0.33) else 8 + rng.exponential(64)
    if chance(rng, 0.25):  # Targets are chosen by their continuum, so a faint line has a low EW.
        ew = snr * log_uniform(rng, 0.6, 6)
    continuum = power_law(uniform(rng, -2.7, 0.3), LYA * stretch) / (ew * stretch)
    if chance(rng, 0.88):  # Otherwise featureless, so that no one feature becomes essential.
        continuum *= lya.forest(rng, stretch - 1)
        outflow = _INTERSTELLAR * stretch * (1 - uniform(rng, 0, 300) / C_KMS)
        continuum *= troughs(outflow, uniform(rng, 100, 350), rng.random())
        damping = uniform(rng, 0, 3) * chance(rng, 0.5)
        continuum *= troughs([LYA * stretch * 0.998], uniform(rng, 500, 2500), damping)
    if chance(rng, 0.2):  # Another faint galaxy in the fiber.
        other = faint_galaxy(rng).spectrum
        continuum += other / other[_SEARCHED].mean() / log_uniform(rng, 25, 600)
    civ, heii, ciii = (min(0.015 * scatter(rng, 0.45), 0.1) for _ in range(3))
    waves = np.array([*CIV, HEII, 1660.8, 1666.2, *CIII]) * stretch
    fluxes = [0.6 * civ, 0.4 * civ, heii, 0.15 * ciii, 0.35 * ciii, 0.6 * ciii, 0.4 * ciii]
    nebular = gaussians(waves, uniform(rng, 30, 150), fluxes) * chance(rng, 0.8)
    return Emitter(stretch - 1, continuum + line + nebular, line, snr, has_lya=True)


def _nebular_lines(rng: Generator, z: float, sigma_kms: float) -> np.ndarray:
    """A star-forming galaxy's lines, with [OII] of unit flux."""
    halpha, oiii = 1.25 * scatter(rng, 0.25), 0.6 * scatter(rng, 0.42)
    halpha = max(halpha, 0.45 * oiii)
    nitrogen, blue = min(0.15 * scatter(rng, 0.35), 0.8), uniform(rng, 0.4, 0.55)
    dust = uniform(rng, 0.55, 1)
    mgii = log_uniform(rng, 0.02, 0.5) if chance(rng, 0.4) else 0
    ciii = log_uniform(rng, 0.01, 0.3)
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


def faint_galaxy(rng: Generator) -> Emitter:
    """An ELG target as most are: little but noise in the B arm."""
    z, sigma_kms = uniform(rng, 0.55, 1.7), log_uniform(rng, 30, 140)
    spectrum = power_law(uniform(rng, -2.3, 0.8), OII[0] * (1 + z))
    spectrum *= troughs(continua.ULTRAVIOLET * (1 + z), uniform(rng, 100, 300), rng.random())
    spectrum += 55 * scatter(rng, 0.3) * (1 + z) * _nebular_lines(rng, z, sigma_kms)
    return _by_continuum(z, spectrum, log_uniform(rng, 0.02, 1.2), sigma_kms)


def oii_emitter(rng: Generator) -> Emitter:
    """A faint nearby galaxy whose [OII], [OIII] or Balmer lines fall in the searched range."""
    z = uniform(rng, 0, 0.12) if chance(rng, 0.1) else uniform(rng, 0, 0.49)
    sigma_kms = min(max(50 * scatter(rng, 0.22), 12), 180)
    continuum = continua.galaxy(rng, z, uniform(rng, 0.4, 1), 100)
    lines = min(28 * scatter(rng, 0.3), 250) * (1 + z) * _nebular_lines(rng, z, sigma_kms)
    return _by_strongest_line(rng, z, continuum, lines, sigma_kms)


def bright_galaxy(rng: Generator) -> Emitter:
    """A bright galaxy, passive or star-forming."""
    z = uniform(rng, 0.5, 1.1) if chance(rng, 0.15) else uniform(rng, 0, 0.55)
    passive, sigma_kms = chance(rng, 0.4), log_uniform(rng, 30, 220)
    young = uniform(rng, 0, 0.15) if passive else uniform(rng, 0.15, 1)
    spectrum = continua.galaxy(rng, z, young, uniform(rng, 70, 320))
    ew = log_uniform(rng, 0.1, 4) if passive else 15 * scatter(rng, 0.4)
    spectrum += ew * (1 + z) * _nebular_lines(rng, z, sigma_kms)
    return _by_continuum(z, spectrum, log_uniform(rng, 0.4, 40), sigma_kms)


def star(rng: Generator) -> Emitter:
    """A star; some are active, flaring or accreting."""
    z, sigma_kms = rng.normal(0, 100) / C_KMS, 100.0
    spectrum = continua.star(rng, z)
    if chance(rng, 0.35):
        accreting = chance(rng, 0.25)
        sigma_kms = uniform(rng, 200, 1200) if accreting else log_uniform(rng, 10, 200)
        waves = np.array([*BALMER, *CAII, 4472.7, 4687.0, 5017.1, 5877.2]) * (1 + z)
        hydrogen = uniform(rng, 0.5, 1) ** np.arange(-1, len(BALMER) - 1)
        calcium = log_uniform(rng, 0.05, 3) * np.array([1, 0.8])
        helium = log_uniform(rng, 0.01, 0.4) * rng.uniform(0.2, 1.5, 4)
        fluxes = np.concatenate([hydrogen, calcium, helium]) * rng.uniform(0.7, 1.3, len(waves))
        fluxes *= log_uniform(rng, 1, 120) * spectrum[1200:1600].mean()
        split = uniform(rng, 0, 1.5) * sigma_kms / C_KMS if accreting else 0
        for side in (-1, 1):
            spectrum += gaussians(waves * (1 + side * split), sigma_kms, fluxes / 2)
    return _by_continuum(z, spectrum, log_uniform(rng, 0.25, 150), sigma_kms)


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


def _active(
    rng: Generator,
    z: float,
    continuum: np.ndarray,
    line: np.ndarray,
    others: np.ndarray,
    sigma: float,
) -> Emitter:
    if Z_MIN < z < Z_MAX:
        return Emitter(z, continuum + line + others, line, line_snr(rng), sigma, has_lya=True)
    return _by_strongest_line(rng, z, continuum, line + others, sigma)


def agn(rng: Generator, z: float) -> Emitter:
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
    if z > Z_MIN:
        continuum *= lya.forest(rng, z)
    elif z < 1:
        host = continua.galaxy(rng, z, rng.random(), 150)
        continuum += host / (log_uniform(rng, 50, 2000) * (1 + z))
    return _active(rng, z, continuum, line, others, sigma_kms)


def quasar(rng: Generator, z: float) -> Emitter:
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
        lya.forest(rng, z * uniform(rng, 0.996, 1.001)) if z > Z_MIN else np.ones(NPIX, np.float32)
    )
    absorbed = np.array([LYA, CENTRE["NV"], CENTRE["SIIV"], CENTRE["CIV"]]) * (1 + z)
    if chance(rng, 0.15):
        waves = absorbed * (1 - uniform(rng, 1000, 15000) / C_KMS)
        seen *= troughs(
            waves, uniform(rng, 400, 3000), uniform(rng, 0.5, 3) * np.array([0.5, 1, 0.5, 1])
        )
    if chance(rng, 0.3):
        waves = np.array([LYA, *NV, *CIV, *MGII]) * (1 + z) * (1 - uniform(rng, -500, 2500) / C_KMS)
        seen *= troughs(waves, uniform(rng, 40, 250), rng.uniform(0.3, 3, len(waves)))
    emitter = _active(rng, z, continuum * seen, line * seen, others * seen, sigma_kms)
    emitter.snr *= log_uniform(rng, 1, 6) if chance(rng, 0.4) else 1
    if emitter.has_lya:
        emitter.anchor = line  # The forest chops the line, but does not move the quasar.
    elif z > Z_MAX:
        return _by_continuum(z, emitter.spectrum, log_uniform(rng, 0.2, 15), sigma_kms)
    return emitter


def _any_without_lya(rng: Generator) -> Emitter:
    draw = rng.random()
    return (faint_galaxy if draw < 0.55 else star if draw < 0.88 else bright_galaxy)(rng)


#: ``cosmic`` and ``artefact`` are ordinary sources to which the instrument adds a false line.
KINDS: dict[str, Callable[[Generator], Emitter]] = {
    "lae": lae,
    "agn": lambda rng: agn(rng, uniform(rng, Z_MIN, Z_MAX)),
    "qso": lambda rng: quasar(rng, uniform(rng, Z_MIN, Z_MAX)),
    "agn_lowz": lambda rng: agn(rng, Z_MIN * rng.random() ** 0.6),
    "qso_lowz": lambda rng: quasar(rng, Z_MIN * rng.random() ** 0.6),
    "qso_highz": lambda rng: quasar(rng, uniform(rng, Z_MAX + 0.03, 5.3)),
    "oii": oii_emitter,
    "elg": faint_galaxy,
    "galaxy": bright_galaxy,
    "star": star,
    "cosmic": _any_without_lya,
    "artefact": _any_without_lya,
}
#: Training needs more LAEs on sky lines than chance gives, to tell them from the residuals there.
TRAINING_KINDS = {**KINDS, "lae": lambda rng: lae(rng, on_sky_line=0.03)}
