"""DESI's usual noise at 1,000 s: each camera's floor, and the sky lines that rise above it."""

from functools import cache

import numpy as np

from .grid import CAMERAS, NPIX, STEP, WAVE, lsf_taps, pixel_of
from .io.sky import read_sky_spectrum

USUAL_EXPOSURE_S = 1000
# Noise in a pixel, in 1e-17 erg/s/cm2/Å, between sky lines. It rises where a dichroic shares light.
_NOISE = {
    "B": {
        3600: 3.0, 3650: 2.4, 3800: 1.4, 4000: 0.87, 4500: 0.61, 5000: 0.42, 5650: 0.42, 5800: 1.5,
    },
    "R": {5760: 2.5, 5850: 0.55, 6100: 0.38, 7000: 0.28, 7500: 0.28, 7620: 2.0},
    "Z": {7520: 1.5, 7620: 0.3, 8500: 0.22, 9500: 0.26, 9824: 0.4},
}  # fmt: skip
CAMERA_VARIANCE = {
    arm: np.interp(WAVE[CAMERAS[arm].span], list(noise), list(noise.values())).astype("f4") ** 2
    for arm, noise in _NOISE.items()
}
#: Mercury from street lamps, which desispec's spectrum of a dark site lacks, and each line's flux.
_MERCURY = {4047.5: 1.0, 4359.6: 2.5, 5462.4: 2.5}
#: The sky continuum gives only a part of the floor's variance: the rest is read noise.
_SKY_SHARE = 0.4


@cache
def sky_lines() -> np.ndarray:
    """The variance that sky lines add to each pixel, over the floor's."""
    wave, flux = read_sky_spectrum()
    edges = np.append(WAVE, WAVE[-1] + STEP) - STEP / 2
    lines = np.diff(np.interp(edges, wave, np.cumsum(flux * np.gradient(wave)))) / STEP
    lines[np.rint(pixel_of(np.array(list(_MERCURY)))).astype(int)] += list(_MERCURY.values())
    return (_SKY_SHARE * np.convolve(lines, lsf_taps(), "same")).astype(np.float32)


@cache
def typical_ivar() -> np.ndarray:
    """The inverse variance of each pixel of the common grid, all cameras together."""
    ivar = np.zeros(NPIX, np.float32)
    for arm, variance in CAMERA_VARIANCE.items():
        ivar[CAMERAS[arm].span] += 1 / variance
    return ivar / (1 + sky_lines())
