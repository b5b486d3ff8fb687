"""Rest-frame composites, with bootstrap errors, in memory that does not grow with the sample."""

import numpy as np
from numpy.random import Generator

from ..datamodel.columns import DENSITY_UNIT, empty_table
from ..datamodel.composite import COMPOSITE
from ..grid import STEP, WAVE, WAVE_MIN
from ..jit import kernel
from ..lines import C_KMS, LYA
from ..measure.derived import log_dust_transmission, usable_ebv
from ..spectra import Block
from .outliers import clip_lone_lines

# In Å: the whole grid, wherever on it Lyman alpha lies, in bins of about one pixel at z = 2.
REST_MIN, REST_MAX, REST_STEP = 440.0, 3330.0, 0.25
REST_WAVE = np.arange(REST_MIN, REST_MAX, REST_STEP)
RESAMPLES = 500
#: Each way to normalise: the column to divide by, and the unit of the result.
NORMS = {
    "lya": ("LYA_BOXFLUX", "Angstrom-1"),
    "continuum": ("LYA_CONT", ""),
    "none": ("", DENSITY_UNIT),
}

# Beyond this many spectra, the bootstrap draws random groups of them: the variance is the same.
_MOST_GROUPS = 1000
_LEAST_NORM_SNR, _EQUAL_WEIGHT_SNR = 2.0, 10.0
_CONTINUUM_WAVE = 1322.0  # The middle of LYA_CONT's band, in rest-frame Å.
# A pixel counts in full down to this share of its spectrum's mean ivar: twice the usual noise.
_FULL_WEIGHT_SHARE = 0.25
_TINY = 1e-30
# The line for which the spectra were chosen is never clipped, however few of them have it.
_AT_LYA = np.abs(REST_WAVE / LYA - 1) * C_KMS < 1500
_DEPTH_PER_EBV = (-np.log(10) * log_dust_transmission(WAVE, np.ones(1))).astype(np.float32)


def normalisation(
    candidates: np.ndarray, norm: str, z: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What to multiply each dereddened spectrum by, and its weight: 0 if it cannot be scaled.

    Weights rise with the S/N of the normalising flux and level off, so no one spectrum rules.
    """
    column = NORMS[norm][0]
    if not column:
        return 1 + z, np.ones(len(z))
    snr = candidates[column] * np.sqrt(candidates[f"{column}_IVAR"])
    usable = snr > _LEAST_NORM_SNR
    wave = (1 + z) * (LYA if norm == "lya" else _CONTINUUM_WAVE)
    transmission = 10 ** log_dust_transmission(wave, candidates["EBV"])
    level = np.where(usable, candidates[column], 1) / transmission
    # A rest-frame Å spans 1 + z observed ones; a ratio of two flux densities needs no such factor.
    scale = (1 + z if norm == "lya" else 1) / level
    return scale, usable * snr**2 / (snr**2 + _EQUAL_WEIGHT_SNR**2)


class Composite:
    """A running sum of ``size`` spectra."""

    def __init__(self, size: int, rng: Generator) -> None:
        self._rng = rng
        self._groups = rng.permutation(size) % _MOST_GROUPS
        # Each group's sums of weighted flux, and of weights.
        self._sums = np.zeros((2, min(size, _MOST_GROUPS), len(REST_WAVE)), np.float32)
        self._counts = np.zeros(len(REST_WAVE), np.int32)
        self.size = 0

    def add(
        self, block: Block, z: np.ndarray, ebv: np.ndarray, scale: np.ndarray, weight: np.ndarray
    ) -> None:
        """Add the rows of ``block``: dereddened, times ``scale``, and moved to the rest frame."""
        factor = np.exp(np.outer(usable_ebv(ebv).astype(np.float32), _DEPTH_PER_EBV))
        factor *= scale[:, None].astype(np.float32)
        groups = self._groups[self.size : self.size + len(z)]
        flux, weight = block.flux * factor, weight.astype(float)
        _accumulate(flux, block.ivar, z, weight, groups, self._sums, self._counts)
        self.size += len(z)

    def table(self, clip: bool = True) -> np.ndarray:
        """The mean and its error, where any spectrum has data. Call it once: it clips in place."""
        covered = np.flatnonzero(self._counts)
        span = slice(covered[0], covered[-1] + 1) if len(covered) else slice(0)
        flux, weight = self._sums[:, :, span]
        table = empty_table(COMPOSITE, flux.shape[1])
        if clip and self.size > 1 and len(table):
            table["NCLIPPED"] = clip_lone_lines(flux, weight, _AT_LYA[span])
        mean = flux.sum(axis=0) / np.maximum(weight.sum(axis=0), _TINY)
        table["WAVE"], table["FLUX"], table["NSPEC"] = REST_WAVE[span], mean, self._counts[span]
        variance = _bootstrap_variance(self._rng, flux, weight, mean)
        # A bootstrap of n items finds (n - 1) / n of the variance, and so none at all of one.
        known = (table["NSPEC"] > 1) & (variance > 0)
        table["FLUX_IVAR"][known] = (1 - 1 / table["NSPEC"][known]) / variance[known]
        return table


def _bootstrap_variance(
    rng: Generator, flux: np.ndarray, weight: np.ndarray, mean: np.ndarray
) -> np.ndarray:
    groups = len(flux)
    draws = rng.multinomial(groups, np.full(groups, 1 / groups), RESAMPLES).astype(np.float32)
    tops, bottoms = draws @ flux, draws @ weight
    deviations = np.where(bottoms > 0, tops / np.maximum(bottoms, _TINY) - mean, 0).astype(float)
    return (deviations**2).sum(axis=0) / np.maximum((bottoms > 0).sum(axis=0), 1)


@kernel
def _accumulate(
    flux: np.ndarray,
    ivar: np.ndarray,
    z: np.ndarray,
    weight: np.ndarray,
    groups: np.ndarray,
    sums: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Rebin by differences of running sums, which conserves each spectrum's flux exactly."""
    npix = flux.shape[1]
    running = np.zeros((npix + 2, 3))  # Of flux, of good pixels, and of their weights.
    for row in range(len(z)):
        f, w = flux[row], ivar[row]
        # Pixels count equally unless they are noisier than usual: weighting by ivar itself would
        # eat into bright lines, whose own photons raise their variance.
        usual = _FULL_WEIGHT_SHARE * w.sum() / max(np.count_nonzero(w), 1)
        a, b, c = 0.0, 0.0, 0.0
        for i in range(npix):
            a, b, c = a + f[i], b + (w[i] > 0), c + min(w[i], usual)
            running[i + 1, 0], running[i + 1, 1], running[i + 1, 2] = a, b, c
        running[npix + 1] = running[npix]
        width = REST_STEP * (1 + z[row]) / STEP
        origin = ((REST_MIN - REST_STEP / 2) * (1 + z[row]) - WAVE_MIN) / STEP + 0.5
        first = max(int(np.ceil(-origin / width)), 0)
        last = min(int((npix - origin) / width), len(counts))
        totals, weights = sums[0, groups[row]], sums[1, groups[row]]
        for k in range(first, last + 1):
            edge = min(max(origin + k * width, 0.0), npix)
            i = int(edge)
            part = edge - i
            a2 = running[i, 0] + part * (running[i + 1, 0] - running[i, 0])
            b2 = running[i, 1] + part * (running[i + 1, 1] - running[i, 1])
            c2 = running[i, 2] + part * (running[i + 1, 2] - running[i, 2])
            if k > first and b2 - b > 0.5 * width:
                share = weight[row] * (c2 - c) / (usual * width)
                totals[k - 1] += share * (a2 - a) / (b2 - b)
                weights[k - 1] += share
                counts[k - 1] += 1
            a, b, c = a2, b2, c2
