"""The kinds of source, and the second objects that may share a fiber with any of them."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from ..lines import C_KMS, CIII, CIV, HEII, LYA
from . import active, continua, lowz, lya
from .emitter import BLUE, Emitter, Waves, by_continuum, line_snr, pixels_of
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

_INTERSTELLAR = np.array(
    [1260.4, 1302.2, 1304.4, 1334.5, 1393.8, 1402.8, 1526.7, *CIV, 1608.5, 1670.8]
)


def lae(rng: Generator, waves: Waves = BLUE) -> Emitter:
    """A star-forming galaxy with Lyman alpha in ``waves``."""
    wave = uniform(rng, *waves)
    # Unresolved. A faint one could not be told from a cosmic ray, nor a red one from H alpha.
    if chance(rng, 0.025) and wave < BLUE[1]:
        line, snr = gaussians([wave], uniform(rng, 3, 55), 1), log_uniform(rng, 10, 4000)
    else:
        line, snr = lya.galaxy_line(rng, wave), line_snr(rng)
    stretch = wave / LYA * (1 - uniform(rng, 50, 400) / C_KMS)
    ew = log_uniform(rng, 5, 3000) if chance(rng, 0.33) else 8 + rng.exponential(64)
    if chance(rng, 0.25):  # Targets are chosen by their continuum, so a faint line has a low EW.
        ew = snr * log_uniform(rng, 0.6, 6)
    continuum = power_law(uniform(rng, -2.9, 0.6), LYA * stretch) / (ew * stretch)
    if chance(rng, 0.88):  # Otherwise featureless, so that no one feature becomes essential.
        continuum *= lya.forest(rng, stretch - 1)
        outflow = _INTERSTELLAR * stretch * (1 - uniform(rng, 0, 300) / C_KMS)
        continuum *= troughs(outflow, uniform(rng, 100, 350), rng.random())
        damping = uniform(rng, 0, 5) * chance(rng, 0.5)
        continuum *= troughs([LYA * stretch * 0.998], uniform(rng, 500, 2500), damping)
    if chance(rng, 0.1):  # A lumpy continuum: stellar winds, or lines that we have not thought of.
        continuum *= 1 + uniform(rng, 0.1, 0.6) * field(rng, 2 ** int(uniform(rng, 1, 5)))
    if chance(rng, 0.2):  # Another faint galaxy in the fiber.
        other = lowz.faint_galaxy(rng).spectrum
        continuum += other / other[slice(*pixels_of(BLUE))].mean() / log_uniform(rng, 25, 600)
    civ, heii, ciii = (min(0.015 * scatter(rng, 0.45), 0.1) for _ in range(3))
    centres = np.array([*CIV, HEII, 1660.8, 1666.2, *CIII]) * stretch
    fluxes = [0.6 * civ, 0.4 * civ, heii, 0.15 * ciii, 0.35 * ciii, 0.6 * ciii, 0.4 * ciii]
    nebular = gaussians(centres, uniform(rng, 30, 150), fluxes) * chance(rng, 0.8)
    return Emitter(stretch - 1, continuum + line + nebular, line, snr, has_lya=True)


def _any_without_lya(rng: Generator, waves: Waves) -> Emitter:
    draw = rng.random()
    maker = lowz.faint_galaxy if draw < 0.55 else lowz.star if draw < 0.88 else lowz.bright_galaxy
    return maker(rng, waves)


def second_object(rng: Generator, waves: Waves) -> Emitter:
    """Something else in the fiber, or in the sky fibers, whose light is then taken away."""
    draw = rng.random()
    if draw < 0.35:
        other = lowz.star(rng, waves)
    elif draw < 0.7:
        other = lowz.bright_galaxy(rng, waves)
    elif draw < 0.76:
        other = active.quasar(rng, active.z_below(rng, BLUE), waves)
    else:
        other = Emitter(np.nan, continua.invented(rng), WAVE, 0)
    sign, pixel_snr = -1 if chance(rng, 0.1) else 1, log_uniform(rng, 0.2, 60)
    return by_continuum(other.z, sign * other.spectrum, pixel_snr, other.sigma_kms, waves)


Maker = Callable[[Generator, Waves], Emitter]
#: ``cosmic`` and ``artefact`` are ordinary sources to which the instrument adds a false line.
KINDS: dict[str, Maker] = {
    "lae": lae,
    "agn": lambda rng, waves: active.agn(rng, active.z_within(rng, waves), waves),
    "qso": lambda rng, waves: active.quasar(rng, active.z_within(rng, waves), waves),
    "agn_lowz": lambda rng, waves: active.agn(rng, active.z_below(rng, waves), waves),
    "qso_lowz": lambda rng, waves: active.quasar(rng, active.z_below(rng, waves), waves),
    "qso_highz": lambda rng, waves: active.quasar(rng, active.z_above(rng, waves), waves),
    "oii": lowz.oii_emitter,
    "elg": lowz.faint_galaxy,
    "galaxy": lowz.bright_galaxy,
    "star": lowz.star,
    "cosmic": _any_without_lya,
    "artefact": _any_without_lya,
}
