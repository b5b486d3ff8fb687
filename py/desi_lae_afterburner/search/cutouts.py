"""What the networks see of a peak. Training and searching both prepare their inputs here.

A cut-out has three channels: compressed S/N, relative weight, and flux over the peak's height.
All are ratios, so neither the depth of a coadd nor the flux unit can predict a class.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ..grid import STEP, WAVE_MIN, wave_of
from ..jit import kernel
from ..lines import C_KMS
from ..model.spec import NCHANNELS, Cutouts, Spec
from ..spectra import Block
from .continuum import running_median
from .scalars import scalars_of

_NEAR, _WIDE = 1, 2  # The second and third zooms.
_NOISE_REACH_PIX = 128  # The noise of a pixel is the mean over this many to either side.
_TOP_REACH = 6  # The bins to either side of a zoom's middle in which the peak's top is sought.
_ONE, _TWO, _FOUR = np.array([1, 2, 4], np.uint64)
_NO_DATA_NOISE = 1e10
_BIN_GAIN = 5.0  # A bin of the whole view has about this many times the S/N of a pixel.


@dataclass
class Zooms:
    """Views centred on some peaks."""

    views: np.ndarray
    noise: np.ndarray  #: Of a pixel near the peak.
    height: np.ndarray  #: Of the peak, in each view.


def finder_zooms(block: Block, index: np.ndarray, peaks: np.ndarray, spec: Spec) -> Zooms:
    """All three views of peaks in rows ``index`` of ``block``, which holds the span."""
    return _zooms(block, index, peaks["pixel"] - spec.span[0], peaks, spec.cutouts, _WIDE)


def finder_inputs(parts: Sequence[Zooms], peaks: np.ndarray, spec: Spec) -> dict[str, np.ndarray]:
    """The finder's inputs for ``peaks``, whose views were made a block at a time."""
    noise = np.concatenate([part.noise for part in parts])
    views = np.concatenate([part.views for part in parts])
    return {"scalars": scalars_of(peaks, noise, spec), "zooms": views}


def identifier_inputs(
    block: Block, index: np.ndarray, peaks: np.ndarray, spec: Spec
) -> dict[str, np.ndarray]:
    """The identifier's inputs for peaks in rows ``index`` of ``block``, which holds every arm."""
    cutouts, wave = spec.cutouts, wave_of(peaks["pixel"])
    # The whole view is scaled to the wide one's peak if both have a continuum.
    last = _NEAR if cutouts.continuum_bins else _WIDE
    zooms = _zooms(block, index, peaks["pixel"].copy(), peaks, cutouts, last)
    rows = (block.flux, block.ivar, index, wave, zooms.noise)

    whole = np.empty((len(peaks), cutouts.whole_bins, NCHANNELS), np.float32)
    continuum = np.empty((len(peaks), cutouts.continuum_bins), np.float32)
    edges = np.exp(np.linspace(*cutouts.whole_range, cutouts.whole_bins + 1))
    _fill_whole(*rows, zooms.height[last], edges, whole, continuum)

    bins, ratios = cutouts.companion_bins, np.array([ratio for _, ratio in cutouts.companions])
    companions = np.empty((len(peaks), len(ratios), bins, NCHANNELS), np.float32)
    edges = 1 + cutouts.companion_bin_kms / C_KMS * (np.arange(bins + 1) - bins / 2)
    _fill_companions(*rows, zooms.height[_NEAR], ratios, edges, cutouts.sideband_pix, companions)

    inputs = {
        "scalars": scalars_of(peaks, zooms.noise, spec),
        "zooms": zooms.views[:, :_WIDE],
        "whole": whole,
        "companions": companions,
    }
    return inputs | ({"continuum": np.arcsinh(continuum) / 2} if cutouts.continuum_bins else {})


def snr_and_weight(cutout: Tensor) -> tuple[Tensor, Tensor]:
    """Each bin's S/N, still compressed above 4, and the root of its relative weight."""
    return 2 * cutout[..., 0], (2 + cutout[..., 1]) / (2 - cutout[..., 1]).clamp(min=0.2)


def _zooms(
    block: Block,
    index: np.ndarray,
    pixels: np.ndarray,
    peaks: np.ndarray,
    cutouts: Cutouts,
    last: int,
) -> Zooms:
    scales, size = np.array(cutouts.zooms[: last + 1]), len(peaks)
    views = np.empty((size, len(scales), cutouts.zoom_bins, NCHANNELS), np.float32)
    zooms = Zooms(views, np.empty(size), np.empty((len(scales), size)))
    rows = (block.flux, block.ivar, index, pixels, peaks["continuum"].copy())
    _fill_zooms(*rows, scales, cutouts.continuum_bins > 0, views, zooms.noise, zooms.height)
    return zooms


@kernel
def _fill_zooms(
    flux: np.ndarray,
    ivar: np.ndarray,
    index: np.ndarray,
    pixels: np.ndarray,
    continuum: np.ndarray,
    scales: np.ndarray,
    flatten: bool,
    views: np.ndarray,
    noise: np.ndarray,
    height: np.ndarray,
) -> None:
    bins = views.shape[2]
    edges, middle = np.zeros(bins + 1, np.int64), bins // 2
    work = np.zeros((3, bins), np.float32)
    mean, weight, floor = work[0], work[1], work[2]
    for n in range(len(pixels)):
        f, w, pixel = flux[index[n]], ivar[index[n]], pixels[n]
        around = w[max(pixel - _NOISE_REACH_PIX, 0) : pixel + _NOISE_REACH_PIX]
        total = around.sum()
        noise[n] = np.sqrt(np.count_nonzero(around) / total) if total > 0 else _NO_DATA_NOISE
        for z, scale in enumerate(scales):
            for i in range(bins + 1):
                edges[i] = pixel + (i - middle) * scale - scale // 2
            _rebin(f, w, edges, continuum[n] if z < _WIDE else 0.0, mean, weight)
            if z == _WIDE and flatten:
                _flatten(mean, weight, floor)
            best = middle
            for i in range(middle - _TOP_REACH, middle + _TOP_REACH + 1):
                if mean[i] * np.sqrt(weight[i]) > mean[best] * np.sqrt(weight[best]):
                    best = i
            height[z, n] = max(mean[best], 0)
            _channels(mean, weight, edges, noise[n], height[z, n], views[n, z])


@kernel
def _flatten(mean: np.ndarray, weight: np.ndarray, floor: np.ndarray) -> None:
    """Take from ``mean`` its running median, which is left in ``floor``."""
    running_median(mean, weight, floor)
    for i in range(len(mean)):
        mean[i] -= floor[i]


@kernel
def _fill_whole(
    flux: np.ndarray,
    ivar: np.ndarray,
    index: np.ndarray,
    wave: np.ndarray,
    noise: np.ndarray,
    height: np.ndarray,
    ratios: np.ndarray,
    whole: np.ndarray,
    continuum: np.ndarray,
) -> None:
    """Fill ``whole``; if ``continuum`` has bins, move the continuum to it, over a bin's noise."""
    bins, coarse = whole.shape[1], continuum.shape[1]
    work = np.zeros((3, bins), np.float32)
    mean, weight, floor = work[0], work[1], work[2]
    edges = np.empty(bins + 1, np.int64)
    for n in range(len(wave)):
        _pixel_edges(wave[n], ratios, edges)
        _rebin(flux[index[n]], ivar[index[n]], edges, 0.0, mean, weight)
        if coarse:
            _flatten(mean, weight, floor)
        for i in range(coarse):
            continuum[n, i] = floor[(2 * i + 1) * bins // (2 * coarse)] * _BIN_GAIN / noise[n]
        _channels(mean, weight, edges, noise[n], height[n], whole[n])


@kernel
def _fill_companions(
    flux: np.ndarray,
    ivar: np.ndarray,
    index: np.ndarray,
    wave: np.ndarray,
    noise: np.ndarray,
    height: np.ndarray,
    ratios: np.ndarray,
    bin_ratios: np.ndarray,
    sideband_pix: int,
    companions: np.ndarray,
) -> None:
    work = np.zeros((2, len(bin_ratios)), np.float32)
    mean, weight = work[0], work[1]
    edges, sides = np.empty(len(bin_ratios), np.int64), np.zeros(4, np.int64)
    for n in range(len(wave)):
        f, w = flux[index[n]], ivar[index[n]]
        for c in range(len(ratios)):
            _pixel_edges(wave[n] * ratios[c], bin_ratios, edges)
            sides[0], sides[1] = edges[0] - sideband_pix, edges[0]
            sides[2], sides[3] = edges[-1], edges[-1] + sideband_pix
            _rebin(f, w, sides, 0.0, mean, weight)
            total = mean[0] * weight[0] + mean[2] * weight[2]
            _rebin(f, w, edges, total / (weight[0] + weight[2] + 1e-30), mean, weight)
            _channels(mean, weight, edges, noise[n], height[n], companions[n, c])


@kernel
def _pixel_edges(wave: float, ratios: np.ndarray, edges: np.ndarray) -> None:
    for i in range(len(ratios)):
        edges[i] = np.ceil((wave * ratios[i] - WAVE_MIN) / STEP)


@kernel
def _rebin(
    flux: np.ndarray,
    ivar: np.ndarray,
    edges: np.ndarray,
    continuum: float,
    mean: np.ndarray,
    weight: np.ndarray,
) -> None:
    """Weighted means above ``continuum`` between ``edges``, which may lie off the grid."""
    for i in range(len(edges) - 1):
        total, bottom = np.float32(0), np.float32(0)
        # Unsigned indices need no wrap-around checks.
        j, last = np.uint64(max(edges[i], 0)), np.uint64(max(min(edges[i + 1], len(flux)), 0))
        while j + _FOUR <= last:  # Four at a time, so that few additions wait for the one before.
            k, m, n = j + _ONE, j + _TWO, j + _TWO + _ONE
            total += (flux[j] * ivar[j] + flux[k] * ivar[k]) + (
                flux[m] * ivar[m] + flux[n] * ivar[n]
            )
            bottom += (ivar[j] + ivar[k]) + (ivar[m] + ivar[n])
            j += _FOUR
        while j < last:
            total, bottom, j = total + flux[j] * ivar[j], bottom + ivar[j], j + _ONE
        mean[i] = total / bottom - continuum if bottom > 0 else 0.0
        weight[i] = bottom


@kernel
def _channels(
    mean: np.ndarray,
    weight: np.ndarray,
    edges: np.ndarray,
    noise: float,
    height: float,
    out: np.ndarray,
) -> None:
    one, noise32, height32 = np.float32(1), np.float32(noise), np.float32(height)
    for i in range(len(out)):
        root = np.sqrt(weight[i])
        snr = min(max(mean[i] * root, np.float32(-1e4)), np.float32(1e4))
        # Linear up to an S/N of about 4, and a fourth root beyond.
        squeeze = np.sqrt(np.sqrt(one + snr * snr * np.float32(1 / 16)))
        out[i, 0] = np.float32(0.5) * snr / (squeeze * np.sqrt(squeeze))
        relative = root * noise32 / np.sqrt(np.float32(edges[i + 1] - edges[i]))
        out[i, 1] = np.float32(4) * relative / (one + relative) - np.float32(2)
        shape = np.float32(3) * snr / (height32 * root + np.float32(2))
        out[i, 2] = min(max(shape, np.float32(-3)), np.float32(6))
