"""From a row's pixels to the bins of a cut-out, through running sums: any bin costs the same.

A cut-out has three channels: compressed S/N, relative weight, and flux over the peak's height.
All are ratios, so neither the depth of a coadd nor the flux unit can predict a class.
"""

import numpy as np

from ..grid import STEP, WAVE_MIN
from ..jit import kernel
from ..model.spec import NCHANNELS

_SNR_LIMIT, _FLUX_LIMIT = np.float32(1e4), 1e12


@kernel
def accumulate(flux: np.ndarray, ivar: np.ndarray, sums: np.ndarray) -> None:
    """Fill ``sums`` with the weighted flux, and the weight, of all the pixels before each."""
    total, weight = 0.0, 0.0
    for i in range(len(flux)):
        total, weight = total + flux[i] * ivar[i], weight + ivar[i]
        sums[i + 1, 0], sums[i + 1, 1] = total, weight


@kernel
def pixel_edges(wave: float, ratios: np.ndarray, edges: np.ndarray) -> None:
    """Fill ``edges`` with the first pixel at or beyond each multiple of ``wave``."""
    for i in range(len(ratios)):
        edges[i] = np.ceil((wave * ratios[i] - WAVE_MIN) / STEP)


@kernel
def rebin(
    sums: np.ndarray,
    edges: np.ndarray,
    continuum: float,
    mean: np.ndarray,
    weight: np.ndarray,
    width: np.ndarray,
) -> None:
    """Weighted means above ``continuum`` between ``edges``, which may lie off the grid."""
    end = len(sums) - 1
    first = np.uint64(min(max(edges[0], 0), end))  # Unsigned indices need no wrap-around checks.
    for i in range(len(edges) - 1):
        last = np.uint64(min(max(edges[i + 1], 0), end))
        total, bottom = sums[last, 0] - sums[first, 0], sums[last, 1] - sums[first, 1]
        # After a wild pixel the sums have lost their last digits, and the ratio may be anything.
        level = min(max(total / bottom, -_FLUX_LIMIT), _FLUX_LIMIT) - continuum
        mean[i], weight[i] = level if bottom > 0 else 0.0, bottom
        width[i], first = edges[i + 1] - edges[i], last


@kernel
def channels(
    mean: np.ndarray,
    weight: np.ndarray,
    width: np.ndarray,
    noise: float,
    height: float,
    out: np.ndarray,
) -> None:
    """Fill ``out`` with the channels of each bin."""
    one, noise32, height32 = np.float32(1), np.float32(noise), np.float32(height)
    flat = out.reshape(-1)  # With a stride known when it is compiled, the loop vectorises.
    for i in range(len(out)):
        root = np.sqrt(weight[i])
        snr = min(max(mean[i] * root, -_SNR_LIMIT), _SNR_LIMIT)
        # Linear up to an S/N of about 4, and a fourth root beyond.
        squeeze = np.sqrt(np.sqrt(one + snr * snr * np.float32(1 / 16)))
        flat[NCHANNELS * i] = np.float32(0.5) * snr / (squeeze * np.sqrt(squeeze))
        relative = root * noise32 / np.sqrt(width[i])
        flat[NCHANNELS * i + 1] = np.float32(4) * relative / (one + relative) - np.float32(2)
        shape = np.float32(3) * snr / (height32 * root + np.float32(2))
        flat[NCHANNELS * i + 2] = min(max(shape, np.float32(-3)), np.float32(6))
