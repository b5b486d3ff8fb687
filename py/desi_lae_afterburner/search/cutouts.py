"""What the networks see of a peak. Training and searching both prepare their inputs here.

A cut-out has three channels: compressed S/N, relative weight, and flux over the peak's height.
All are ratios, so neither the depth of a coadd nor the flux unit can predict a class.
"""

import numpy as np
from torch import Tensor

from ..grid import SEARCH_MAX, STEP, WAVE_MIN, wave_of
from ..jit import kernel
from ..lines import BALMER, C_KMS, CAII, CENTRE, SKY_LINES
from ..spectra import Block
from .gate import NLEVELS

NCHANNELS = 3
NBINS = 64
#: Pixels to a bin in the three views centred on the peak.
ZOOMS = (1, 4, 24)
#: The whole spectrum, in bins of ln(wavelength / the peak's wavelength).
WHOLE_BINS = 256
_WHOLE_EDGES = np.exp(np.linspace(-0.42, 1.0, WHOLE_BINS + 1))

#: For each thing that the peak might be, the lines that would then show elsewhere.
COMPANIONS = {
    "LYA": ("NV", "CIV", "HEII", "CIII"),
    "OII": ("HBETA", "OIII_4960", "OIII", "HALPHA"),
    "CIV": ("LYA", "HEII", "CIII", "MGII"),
    "CIII": ("CIV", "MGII", "OII"),
    "MGII": ("OII", "OIII"),
    "OIII": ("OIII_4960", "HALPHA"),
    "HEII": ("CIV",),
    "HBETA": ("HGAMMA", "HALPHA"),
    "HGAMMA": ("HDELTA", "HBETA"),
}
_RATIOS = np.array([CENTRE[b] / CENTRE[a] for a, others in COMPANIONS.items() for b in others])
NCOMPANIONS = len(_RATIOS)
COMPANION_BINS = 16
_COMPANION_EDGES = 1 + 160 / C_KMS * (np.arange(COMPANION_BINS + 1) - COMPANION_BINS / 2)
_SIDEBAND_PIX = 48

NSCALARS = NLEVELS + 11
_STELLAR_LINES = np.array(BALMER[1:] + CAII)

Inputs = tuple[np.ndarray, ...]


def finder_inputs(block: Block, index: np.ndarray, peaks: np.ndarray) -> Inputs:
    """Scalars, and the three zooms, for peaks in rows ``index`` of ``block``."""
    zooms, noise, _ = _zooms(block, index, peaks)
    return _scalars(peaks, noise), zooms


def identifier_inputs(block: Block, index: np.ndarray, peaks: np.ndarray) -> Inputs:
    """Scalars, the two closest zooms, the whole spectrum and the companions' cut-outs."""
    zooms, noise, height = _zooms(block, index, peaks)
    whole = np.zeros((len(peaks), WHOLE_BINS, NCHANNELS), np.float32)
    companions = np.zeros((len(peaks), NCOMPANIONS, COMPANION_BINS, NCHANNELS), np.float32)
    wave = wave_of(peaks["pixel"])
    _fill_context(block.flux, block.ivar, index, wave, noise, height, whole, companions)
    return _scalars(peaks, noise), zooms[:, :2], whole, companions


def snr_and_weight(cutout: Tensor) -> tuple[Tensor, Tensor]:
    """Each bin's S/N, still compressed above 4, and the root of its relative weight."""
    return 2 * cutout[..., 0], (2 + cutout[..., 1]) / (2 - cutout[..., 1]).clamp(min=0.2)


def _zooms(block: Block, index: np.ndarray, peaks: np.ndarray) -> Inputs:
    zooms = np.zeros((len(peaks), len(ZOOMS), NBINS, NCHANNELS), np.float32)
    noise, height = np.zeros(len(peaks)), np.zeros((len(peaks), len(ZOOMS)))
    _fill_zooms(block.flux, block.ivar, index, peaks, zooms, noise, height)
    return zooms, noise, height


def _scalars(peaks: np.ndarray, noise: np.ndarray) -> np.ndarray:
    wave = wave_of(peaks["pixel"])

    def near(lines: np.ndarray, width: float) -> np.ndarray:
        return 1 / (1 + (np.abs(wave[:, None] - lines).min(axis=1) / width) ** 2)

    columns = [
        np.arcsinh(peaks["level_snr"] / 3) - 1,
        5 * (np.minimum(peaks["scatter"], 1.6) - 1),
        np.minimum(peaks["snr"], 9) - 6,  # Noise ends within this range: keep it linear.
        np.log(peaks["snr"] / 8),
        peaks["level"] / 2 - 1,
        np.arcsinh(2 * peaks["continuum"] / noise) / 2,
        2 * (wave - WAVE_MIN) / (SEARCH_MAX - WAVE_MIN) - 1,
        near(np.array(SKY_LINES), 2.5),
        near(_STELLAR_LINES, 4.0),
        near(_STELLAR_LINES, 20.0),
    ]
    return np.column_stack(columns).astype(np.float32)


@kernel
def _fill_zooms(
    flux: np.ndarray,
    ivar: np.ndarray,
    index: np.ndarray,
    peaks: np.ndarray,
    zooms: np.ndarray,
    noise: np.ndarray,
    height: np.ndarray,
) -> None:
    edges = np.zeros(NBINS + 1, np.int64)
    mean, weight = np.zeros(NBINS, np.float32), np.zeros(NBINS, np.float32)
    for n in range(len(peaks)):
        f, w, pixel = flux[index[n]], ivar[index[n]], peaks[n]["pixel"]
        around = w[max(pixel - 128, 0) : pixel + 128]
        noise[n] = np.sqrt(np.count_nonzero(around) / around.sum()) if around.any() else 1e10
        for z, zoom in enumerate(ZOOMS):
            for i in range(NBINS + 1):
                edges[i] = pixel + (i - NBINS // 2) * zoom - zoom // 2
            # The widest view keeps its continuum, whose shape tells a star from a galaxy.
            _rebin(f, w, edges, peaks[n]["continuum"] if z < 2 else 0.0, mean, weight)
            best = NBINS // 2
            for i in range(NBINS // 2 - 6, NBINS // 2 + 7):
                if mean[i] * np.sqrt(weight[i]) > mean[best] * np.sqrt(weight[best]):
                    best = i
            height[n, z] = max(mean[best], 0)
            _channels(mean, weight, edges, noise[n], height[n, z], zooms[n, z])


@kernel
def _fill_context(
    flux: np.ndarray,
    ivar: np.ndarray,
    index: np.ndarray,
    wave: np.ndarray,
    noise: np.ndarray,
    height: np.ndarray,
    whole: np.ndarray,
    companions: np.ndarray,
) -> None:
    mean, weight = np.zeros(WHOLE_BINS, np.float32), np.zeros(WHOLE_BINS, np.float32)
    sides = np.zeros(4, np.int64)
    for n in range(len(wave)):
        f, w = flux[index[n]], ivar[index[n]]
        edges = _pixel_edges(wave[n], _WHOLE_EDGES)
        _rebin(f, w, edges, 0.0, mean, weight)
        _channels(mean, weight, edges, noise[n], height[n, 2], whole[n])
        for c in range(NCOMPANIONS):
            edges = _pixel_edges(wave[n] * _RATIOS[c], _COMPANION_EDGES)
            sides[0], sides[1] = edges[0] - _SIDEBAND_PIX, edges[0]
            sides[2], sides[3] = edges[-1], edges[-1] + _SIDEBAND_PIX
            _rebin(f, w, sides, 0.0, mean, weight)
            continuum = (mean[0] * weight[0] + mean[2] * weight[2]) / (
                weight[0] + weight[2] + 1e-30
            )
            _rebin(f, w, edges, continuum, mean, weight)
            _channels(mean, weight, edges, noise[n], height[n, 1], companions[n, c])


@kernel
def _pixel_edges(wave: float, ratios: np.ndarray) -> np.ndarray:
    edges = np.empty(len(ratios), np.int64)
    for i in range(len(ratios)):
        edges[i] = np.ceil((wave * ratios[i] - WAVE_MIN) / STEP)
    return edges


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
        first, last = max(edges[i], 0), max(min(edges[i + 1], len(flux)), 0)
        for j in range(np.uint64(first), np.uint64(last)):  # Unsigned: no wrap-around checks.
            total += flux[j] * ivar[j]
            bottom += ivar[j]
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
