"""Whether the continuum under a line can be a galaxy's own at the line's redshift.

The continuum never vetoes a line: it only sets FOREGROUND and BAD_CONTINUUM.
"""

import math

import numpy as np

from ..datamodel.catalog import LaeWarn
from ..jit import kernel
from ..lines import LYA, forest_depth
from ..spectra import Block
from .window import pixel_at, weighted_sums

#: Rest-frame windows, in Å: beyond the Lyman limit, in the forest, beside the line, and then
#: from just redward of it out to where a foreground galaxy's or star's light takes over.
_WINDOWS = np.array(
    [
        (600, 900),
        (1050, 1185),
        (1165, 1200),
        (1255, 1385),
        (1420, 1700),
        (1700, 2100),
        (2100, 2700),
    ],
    float,
)
_LYMAN, _FOREST, _BLUE_SIDE, _OWN, _FIRST_RED = range(5)
#: How far a flux density may be off, in 1e-17 erg/s/cm2/Å, from errors of sky subtraction.
SKY_ERROR = 0.05
#: A continuum is wrong only if it is so by this many standard deviations.
SIGMAS = 3.5
# No unlensed galaxy is this bright at rest 1300 Å: the flux density of AB = 20.7 at 5000 Å.
_BRIGHTEST, _BRIGHTEST_WAVE = 2.3, 5000.0
_REDDEST_SLOPE = 0.3  # Of log flux density against log wavelength. Dusty LAEs reach 0.
_MOST_ESCAPING = 0.5  # Of the flux density at rest 1300 Å, beyond the Lyman limit.
_CLEAREST_FOREST = 3.0  # Times the mean transmission: this bites only beyond z = 4.
_BESIDE_PIX = (25, 200)  # Clear of a galaxy's line, and as far as the gate's continuum looks.


def continuum_warnings(block: Block, index: np.ndarray, wave: np.ndarray) -> np.ndarray:
    """FOREGROUND and BAD_CONTINUUM, for Lyman alpha at ``wave`` in rows ``index`` of ``block``."""
    sums = np.zeros((2, len(_WINDOWS), len(wave)))
    _sum_windows(block.flux, block.ivar, index, wave / LYA, sums)
    weight = sums[1] + 1e-30
    level, error = sums[0] / weight, np.hypot(weight**-0.5, SKY_ERROR)

    # The most that each window could hold, over what lies just redward of the line.
    middles = _WINDOWS.mean(axis=1)
    most = np.tile((middles / middles[_OWN])[:, None] ** _REDDEST_SLOPE, len(wave))
    most[_LYMAN] = _MOST_ESCAPING
    most[_FOREST] = np.minimum(_CLEAREST_FOREST * np.exp(-forest_depth(0.92 * wave)), 2)
    excess = (level - most * np.maximum(level[_OWN], 0)) / np.hypot(error, most * error[_OWN])
    wrong_color = (excess[np.r_[_LYMAN, _FOREST, _FIRST_RED : len(_WINDOWS)]] > SIGMAS).any(axis=0)
    too_bright = level[_OWN] - SIGMAS * error[_OWN] > brightest(wave)
    negative = (level < -SIGMAS * error)[[_BLUE_SIDE, _OWN]].any(axis=0)
    foreground = (wrong_color | too_bright) & ~negative
    return foreground * LaeWarn.FOREGROUND.value | negative * LaeWarn.BAD_CONTINUUM.value


def brightest(wave: np.ndarray) -> np.ndarray:
    """The most that a galaxy's own continuum can be, with Lyman alpha at ``wave``."""
    return _BRIGHTEST * (_BRIGHTEST_WAVE / wave) ** 2


@kernel
def continuum_snr(flux: np.ndarray, ivar: np.ndarray, top: float) -> float:
    """The S/N in a pixel of the continuum on both sides of a line at pixel ``top``."""
    near, far = _BESIDE_PIX
    blue = weighted_sums(flux, ivar, int(top) - far, int(top) - near)
    red = weighted_sums(flux, ivar, int(top) + near, int(top) + far)
    weight = blue[1] + red[1]
    return (blue[0] + red[0]) / math.sqrt(weight * 2 * (far - near)) if weight > 0 else 0.0


@kernel
def _sum_windows(
    flux: np.ndarray, ivar: np.ndarray, index: np.ndarray, stretch: np.ndarray, sums: np.ndarray
) -> None:
    """Fill ``sums`` with each window's weighted flux, and its weight."""
    for n in range(len(index)):
        f, w = flux[index[n]], ivar[index[n]]
        for k in range(len(_WINDOWS)):
            first = int(pixel_at(_WINDOWS[k, 0] * stretch[n]))
            last = int(pixel_at(_WINDOWS[k, 1] * stretch[n]))
            sums[0, k, n], sums[1, k, n] = weighted_sums(f, w, first, last)
