"""What the networks see of a peak. Training and searching both prepare their inputs here."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ..grid import wave_of
from ..jit import kernel
from ..lines import C_KMS
from ..model.spec import NCHANNELS, Cutouts, Spec
from ..spectra import Block
from .binning import accumulate, channels, pixel_edges, rebin
from .continuum import running_median
from .scalars import scalars_of

_NEAR, _WIDE = 1, 2  # The second and third zooms.
_NOISE_REACH_PIX = 128  # The noise of a pixel is the mean over this many to either side.
_TOP_REACH = 6  # The bins to either side of a zoom's middle in which the peak's top is sought.
_NO_DATA_NOISE = 1e10
_BIN_GAIN = 5.0  # A bin of the whole view has about this many times the S/N of a pixel.


class Zooms(NamedTuple):
    """Views centred on some peaks."""

    views: np.ndarray
    noise: np.ndarray  #: Of a pixel near the peak.
    height: np.ndarray  #: Of the peak, in each view.


class _Context(NamedTuple):
    """The identifier's further views, and the wavelengths of their bins over the peak's."""

    whole: np.ndarray
    continuum: np.ndarray  #: Over a bin's noise. With no bins, it stays in ``whole``.
    companions: np.ndarray
    whole_edges: np.ndarray
    ratios: np.ndarray
    companion_edges: np.ndarray
    sideband_pix: int


def finder_zooms(block: Block, index: np.ndarray, peaks: np.ndarray, spec: Spec) -> Zooms:
    """All three views of peaks in rows ``index`` of ``block``, which holds the span."""
    zooms, scales = _empty_zooms(len(peaks), spec.cutouts, _WIDE)
    where = index, peaks["pixel"] - spec.span[0], peaks["continuum"].copy()
    _fill_zooms(block.flux, block.ivar, *where, scales, spec.cutouts.continuum_bins > 0, zooms)
    return zooms


def finder_inputs(parts: Sequence[Zooms], peaks: np.ndarray, spec: Spec) -> dict[str, np.ndarray]:
    """The finder's inputs for ``peaks``, whose views were made a block at a time."""
    noise = np.concatenate([part.noise for part in parts])
    views = np.concatenate([part.views for part in parts])
    return {"scalars": scalars_of(peaks, noise, spec), "zooms": views}


def identifier_inputs(
    block: Block, index: np.ndarray, peaks: np.ndarray, spec: Spec
) -> dict[str, np.ndarray]:
    """The identifier's inputs for peaks in rows ``index`` of ``block``, which holds every arm."""
    cutouts, size, bins = spec.cutouts, len(peaks), spec.cutouts.companion_bins
    # The whole view is scaled to the last zoom's peak: the wide one, if both have a continuum.
    zooms, scales = _empty_zooms(size, cutouts, _NEAR if cutouts.continuum_bins else _WIDE)
    context = _Context(
        whole=np.empty((size, cutouts.whole_bins, NCHANNELS), np.float32),
        continuum=np.empty((size, cutouts.continuum_bins), np.float32),
        companions=np.empty((size, len(cutouts.companions), bins, NCHANNELS), np.float32),
        whole_edges=np.exp(np.linspace(*cutouts.whole_range, cutouts.whole_bins + 1)),
        ratios=np.array([ratio for _, ratio in cutouts.companions]),
        companion_edges=1 + cutouts.companion_bin_kms / C_KMS * (np.arange(bins + 1) - bins / 2),
        sideband_pix=cutouts.sideband_pix,
    )
    where = index, peaks["pixel"].copy(), peaks["continuum"].copy(), wave_of(peaks["pixel"])
    _fill_all(block.flux, block.ivar, *where, scales, zooms, context)
    inputs = {
        "scalars": scalars_of(peaks, zooms.noise, spec),
        "zooms": zooms.views[:, :_WIDE],
        "whole": context.whole,
        "companions": context.companions,
    }
    if cutouts.continuum_bins:
        inputs["continuum"] = np.arcsinh(context.continuum) / 2
    return inputs


def snr_and_weight(cutout: Tensor) -> tuple[Tensor, Tensor]:
    """Each bin's S/N, still compressed above 4, and the root of its relative weight."""
    return 2 * cutout[..., 0], (2 + cutout[..., 1]) / (2 - cutout[..., 1]).clamp(min=0.2)


def _empty_zooms(size: int, cutouts: Cutouts, last: int) -> tuple[Zooms, np.ndarray]:
    scales = np.array(cutouts.zooms[: last + 1])
    views = np.empty((size, len(scales), cutouts.zoom_bins, NCHANNELS), np.float32)
    return Zooms(views, np.empty(size), np.empty((len(scales), size))), scales


@kernel
def _fill_zooms(
    flux: np.ndarray,
    ivar: np.ndarray,
    index: np.ndarray,
    pixels: np.ndarray,
    continuum: np.ndarray,
    scales: np.ndarray,
    flatten: bool,
    zooms: Zooms,
) -> None:
    sums = np.zeros((flux.shape[1] + 1, 2))
    for n in range(len(pixels)):
        if n == 0 or index[n] != index[n - 1]:
            accumulate(flux[index[n]], ivar[index[n]], sums)
        _zoom_in(sums, ivar[index[n]], pixels[n], continuum[n], scales, flatten, zooms, n)


@kernel
def _fill_all(
    flux: np.ndarray,
    ivar: np.ndarray,
    index: np.ndarray,
    pixels: np.ndarray,
    continuum: np.ndarray,
    wave: np.ndarray,
    scales: np.ndarray,
    zooms: Zooms,
    context: _Context,
) -> None:
    sums = np.zeros((flux.shape[1] + 1, 2))
    for n in range(len(pixels)):
        if n == 0 or index[n] != index[n - 1]:
            accumulate(flux[index[n]], ivar[index[n]], sums)
        _zoom_in(sums, ivar[index[n]], pixels[n], continuum[n], scales, False, zooms, n)
        _view_whole(sums, wave[n], zooms.noise[n], zooms.height[-1, n], context, n)
        _view_companions(sums, wave[n], zooms.noise[n], zooms.height[_NEAR, n], context, n)


@kernel
def _zoom_in(
    sums: np.ndarray,
    ivar: np.ndarray,
    pixel: int,
    continuum: float,
    scales: np.ndarray,
    flatten: bool,
    zooms: Zooms,
    n: int,
) -> None:
    bins = zooms.views.shape[2]
    edges, middle, work = np.empty(bins + 1, np.int64), bins // 2, np.empty((4, bins), np.float32)
    mean, weight, width = work[0], work[1], work[2]
    first, last = max(pixel - _NOISE_REACH_PIX, 0), min(pixel + _NOISE_REACH_PIX, len(ivar))
    total, count = sums[last, 1] - sums[first, 1], 0
    for i in range(np.uint64(first), np.uint64(last)):
        count += ivar[i] > 0
    zooms.noise[n] = np.sqrt(count / total) if total > 0 else _NO_DATA_NOISE
    for z, scale in enumerate(scales):
        for i in range(bins + 1):
            edges[i] = pixel + (i - middle) * scale - scale // 2
        rebin(sums, edges, continuum if z < _WIDE else 0.0, mean, weight, width)
        if z == _WIDE and flatten:
            _flatten(mean, weight, work[3])
        best = middle
        for i in range(middle - _TOP_REACH, middle + _TOP_REACH + 1):
            if mean[i] * np.sqrt(weight[i]) > mean[best] * np.sqrt(weight[best]):
                best = i
        zooms.height[z, n] = max(mean[best], 0)
        channels(mean, weight, width, zooms.noise[n], zooms.height[z, n], zooms.views[n, z])


@kernel
def _flatten(mean: np.ndarray, weight: np.ndarray, floor: np.ndarray) -> None:
    """Take from ``mean`` its running median, which is left in ``floor``."""
    running_median(mean, weight, floor)
    for i in range(len(mean)):
        mean[i] -= floor[i]


@kernel
def _view_whole(
    sums: np.ndarray, wave: float, noise: float, height: float, context: _Context, n: int
) -> None:
    bins, coarse = context.whole.shape[1], context.continuum.shape[1]
    edges, work = np.empty(bins + 1, np.int64), np.empty((4, bins), np.float32)
    mean, weight, width, floor = work[0], work[1], work[2], work[3]
    pixel_edges(wave, context.whole_edges, edges)
    rebin(sums, edges, 0.0, mean, weight, width)
    if coarse:
        _flatten(mean, weight, floor)
    for i in range(coarse):
        context.continuum[n, i] = floor[(2 * i + 1) * bins // (2 * coarse)] * _BIN_GAIN / noise
    channels(mean, weight, width, noise, height, context.whole[n])


@kernel
def _view_companions(
    sums: np.ndarray, wave: float, noise: float, height: float, context: _Context, n: int
) -> None:
    _, count, bins, _ = context.companions.shape
    edges, work = np.empty(bins + 1, np.int64), np.empty((3, count, bins), np.float32)
    side, end = context.sideband_pix, len(sums) - 1
    for c in range(count):
        pixel_edges(wave * context.ratios[c], context.companion_edges, edges)
        total, weight = 0.0, 1e-30
        for start in (edges[0] - side, edges[bins]):
            first, last = min(max(start, 0), end), min(max(start + side, 0), end)
            total += sums[last, 0] - sums[first, 0]
            weight += sums[last, 1] - sums[first, 1]
        rebin(sums, edges, total / weight, work[0, c], work[1, c], work[2, c])
    flat, out = work.reshape(3, -1), context.companions[n].reshape(-1, NCHANNELS)
    channels(flat[0], flat[1], flat[2], noise, height, out)
