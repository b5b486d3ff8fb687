"""The simulated LAEs by which completeness is measured."""

import math

import numpy as np
from numpy.random import Generator

from ..grid import STEP, WAVE
from ..lines import C_KMS, FWHM_PER_SIGMA, LYA
from ..simulate import lya
from ..simulate.emitter import Emitter, Waves, line_snr
from ..simulate.shapes import log_uniform, power_law, uniform

#: Rest-frame equivalent widths, in Å: from the usual definition of an LAE, to the most that
#: young stars can give.
LAE_EWS = (20.0, 300.0)
_SLOPES = (-2.5, -0.8)  # Of log flux density against log wavelength: from no dust to some.
_OFFSET_KMS = 205.0  # From the galaxy to the line's red peak.


def ordinary_lae(rng: Generator, waves: Waves, ews: tuple[float, float] = LAE_EWS) -> Emitter:
    """One of the simulator's lines, of unit flux, on a blue continuum behind the forest.

    The sources of training vary more widely than nature's, and would understate completeness.
    """
    wave = uniform(rng, *waves)
    line, stretch = lya.galaxy_line(rng, wave), wave / LYA * (1 - _OFFSET_KMS / C_KMS)
    continuum = power_law(uniform(rng, *_SLOPES), wave) * lya.forest(rng, stretch - 1)
    spectrum = line + continuum / np.float32(log_uniform(rng, *ews) * stretch)
    return Emitter(stretch - 1, spectrum, line, line_snr(rng), has_lya=True)


def filter_fwhm_kms(emitter: Emitter) -> float:
    """The FWHM of the Gaussian that would have the same S/N as an emitter's line, at equal flux."""
    line = emitter.anchor
    sigma_pix = float(line.sum()) ** 2 / (2 * math.sqrt(math.pi) * float(np.dot(line, line)))
    return FWHM_PER_SIGMA * sigma_pix * STEP / WAVE[line.argmax()] * C_KMS
