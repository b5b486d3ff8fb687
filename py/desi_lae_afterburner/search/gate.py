"""The gate: which of the matched filter's maxima the networks are shown."""

from dataclasses import dataclass

import numpy as np

from ..grid import STEP, pixel_of
from ..jit import kernel
from ..model.spec import BROAD_LEVEL, CELL_PIX, FILTER_SIGMA, NLEVELS, Gate, Spec
from ..spectra import Block
from .continuum import cell_continuum, count_cells
from .filters import REACH, bin_residuals, filter_level, height_at, scatter

#: The levels at which a line is as narrow as a galaxy's: a sigma of up to 5.6 pixels.
NARROW_LEVELS = 3
#: What the gate reports of each peak.
PEAK = np.dtype(
    [
        ("row", "i8"),
        ("pixel", "i8"),
        ("level", "i8"),
        ("snr", "f4"),
        ("height", "f4"),
        ("continuum", "f4"),
        ("level_snr", "f4", NLEVELS),  # The S/N there at each scale.
        ("scatter", "f4", NARROW_LEVELS),  # The row's own scatter at the finest scales; 1 if white.
        ("wiggle", "f4", NARROW_LEVELS),  # The same near the peak.
        ("prominence", "f4"),  # Its height over what is near, in units of the wiggles there.
        ("too_low", "?"),  # It failed the test of contrast, and is only a trace.
    ],
    align=True,
)
_MAXIMUM = np.dtype([("snr", "f8"), ("pixel", "i8"), ("level", "i8")], align=True)

_MARGIN_PIX = 8  # The filter may put a line on the range's edge this far beyond it.
_NEAR_BINS, _OWN_BINS = 48, 8  # A peak's surroundings, less the bins that its own line may fill.
_STRIDE = 16  # Bins tested at once for a maximum.


@dataclass
class Gated:
    """What the gate finds in a block."""

    peaks: np.ndarray  #: PEAKs, whose pixels are on the common grid.
    cell_ivar: np.ndarray  #: Each row's summed ivar in each cell of the span ...
    continuum: np.ndarray  #: ... and its continuum there.


def searched_pixels(spec: Spec, waves: tuple[float, float]) -> tuple[int, int]:
    """The first and last pixel of ``spec``'s span at which a peak may lie."""
    first, last = pixel_of(np.array(waves)).astype(int) - spec.span[0]
    return max(first - _MARGIN_PIX, 0), min(last + _MARGIN_PIX, spec.span[1] - spec.span[0] - 1)


def find_peaks(block: Block, spec: Spec, waves: tuple[float, float], min_snr: float) -> Gated:
    """The strongest peaks within ``waves`` of each row of ``block``, which holds the span."""
    nrows, npix = block.flux.shape
    peaks = np.zeros(nrows * spec.gate.max_peaks, PEAK)
    cells = np.empty((2, nrows, count_cells(npix)), np.float32)
    searched = searched_pixels(spec, waves)
    count = _find_peaks(block.flux, block.ivar, spec.gate, searched, min_snr, peaks, *cells)
    peaks["pixel"][:count] += spec.span[0]
    return Gated(peaks[:count], *cells)


@kernel
def _find_peaks(
    flux: np.ndarray,
    ivar: np.ndarray,
    gate: Gate,
    searched: tuple[int, int],
    min_snr: float,
    peaks: np.ndarray,
    cell_ivar: np.ndarray,
    continuum: np.ndarray,
) -> int:
    npix = cell_ivar.shape[1] * CELL_PIX
    signal = np.zeros((NLEVELS, npix + 2 * REACH), np.float32)
    weight, snr = np.zeros_like(signal), np.zeros((NLEVELS, npix + _STRIDE), np.float32)
    continua = np.zeros((2, cell_ivar.shape[1]), np.float32)
    found, low = np.empty(npix, _MAXIMUM), np.zeros(1, _MAXIMUM)
    count = 0
    for row in range(len(flux)):
        cell_continuum(flux[row], ivar[row], continuum[row], cell_ivar[row])
        for cell in range(continuum.shape[1]):
            continua[0, cell] = continuum[row, cell]
        bin_residuals(flux[row], ivar[row], continua, gate.flank_cells, signal, weight)
        nfound, low[0]["snr"] = 0, 0.0
        for level in range(NLEVELS):
            broad = int(level >= BROAD_LEVEL)
            least, s, w = min_snr - broad * gate.broad_discount, snr[level], weight[level]
            if filter_level(signal[level], w, s, npix >> level, np.float32(least)):
                nfound += _collect(
                    s, w, continua[broad], gate, searched, level, least, found[nfound:], low
                )
        if nfound:
            kept = _keep_best(found[:nfound], gate, peaks[count:])
            _describe(peaks[count : count + kept], row, snr, weight, continua)
            count += kept
        elif low[0]["snr"] > 0:
            _keep_best(low, gate, peaks[count:])
            peaks[count]["row"], peaks[count]["too_low"] = row, True
            count += 1
    return count


@kernel
def _collect(
    snr: np.ndarray,
    weight: np.ndarray,
    cells: np.ndarray,
    gate: Gate,
    searched: tuple[int, int],
    level: int,
    min_snr: float,
    found: np.ndarray,
    low: np.ndarray,
) -> int:
    """Put this level's maxima in ``found``, and the best narrow one that is too low in ``low``."""
    scale, count = 1 << level, 0
    area = np.sqrt(2 * np.pi) * FILTER_SIGMA * scale * STEP
    contrast = max(gate.min_contrast, gate.min_ew / area)
    contrast = gate.min_broad_contrast if level >= BROAD_LEVEL else contrast
    may_stand_out = gate.min_prominence > 0 and level < NARROW_LEVELS
    stop = searched[1] // scale + 1
    for start in range(searched[0] // scale, stop, _STRIDE):
        if not _any_above(snr, start, np.float32(min_snr)):
            continue
        for i in range(start, min(start + _STRIDE, stop)):
            if snr[i] <= min_snr or snr[i] < snr[i + 1] or (i > 0 and snr[i] <= snr[i - 1]):
                continue
            pixel, height = i * scale + scale // 2, height_at(snr, weight, i)
            continuum = cells[pixel // CELL_PIX]
            if height > contrast * continuum or (
                may_stand_out
                and height > gate.least_contrast * continuum
                and _stands_out(snr, i, gate.min_prominence)
            ):
                entry, count = found[count], count + 1
            elif level < NARROW_LEVELS and snr[i] > low[0]["snr"]:
                entry = low[0]
            else:
                continue
            entry["snr"], entry["pixel"], entry["level"] = snr[i], pixel, level
    return count


@kernel
def _any_above(snr: np.ndarray, start: int, least: np.float32) -> bool:
    above = False
    for j in range(_STRIDE):
        above |= snr[np.uint64(start + j)] >= least
    return above


@kernel
def _stands_out(snr: np.ndarray, i: int, prominence: float) -> bool:
    for apart in range(1, _NEAR_BINS // 2):  # Most wiggles have a higher neighbor: that is quick.
        if max(snr[max(i - apart, 0)], snr[min(i + apart, len(snr) - 1)]) > snr[i]:
            return False
    mean, wiggle = _surroundings(snr, i)
    return snr[i] - mean > prominence * wiggle


@kernel
def _surroundings(snr: np.ndarray, i: int) -> tuple[float, float]:
    """The mean and the rms of the filtered spectrum on either side of bin ``i``."""
    total, squares, count = 0.0, 0.0, 0
    for j in range(max(i - _NEAR_BINS, 0), min(i + _NEAR_BINS + 1, len(snr))):
        value = snr[np.uint64(j)] if abs(j - i) > _OWN_BINS else 0.0
        total, squares, count = total + value, squares + value * value, count + (value != 0)
    mean = total / max(count, 1)
    # One more bin of white noise keeps the rms above 0 where there are no data.
    return mean, np.sqrt(max(squares - total * mean + 1, 1) / (count + 1))


@kernel
def _keep_best(found: np.ndarray, gate: Gate, peaks: np.ndarray) -> int:
    """Move the strongest of ``found`` to ``peaks``, one for each feature of the spectrum."""
    for count in range(gate.max_peaks):
        best = found[0]
        for entry in found:
            best = entry if entry["snr"] > best["snr"] else best
        if best["snr"] <= 0:
            return count
        peak, pixel, level = peaks[count], best["pixel"], best["level"]
        peak["snr"], peak["pixel"], peak["level"] = best["snr"], pixel, level
        for entry in found:
            other = entry["level"]
            apart = max(gate.min_separation_pix, 2 * FILTER_SIGMA * (1 << max(level, other)))
            # A narrow line on a broad bump is a feature of its own.
            on_bump = level >= BROAD_LEVEL and other < NARROW_LEVELS
            if abs(entry["pixel"] - pixel) <= apart and not on_bump:
                entry["snr"] = 0
    return gate.max_peaks


@kernel
def _describe(
    peaks: np.ndarray, row: int, snr: np.ndarray, weight: np.ndarray, continua: np.ndarray
) -> None:
    """Fill in all that the networks are told of one row's peaks."""
    npix = snr.shape[1] - _STRIDE
    for other in range(NARROW_LEVELS):
        value = scatter(snr[other, : npix >> other])
        for peak in peaks:
            peak["scatter"][other] = value
            peak["wiggle"][other] = _surroundings(snr[other], peak["pixel"] >> other)[1]
    for peak in peaks:
        pixel, level = peak["pixel"], peak["level"]
        peak["row"], peak["height"] = row, height_at(snr[level], weight[level], pixel >> level)
        peak["continuum"] = continua[int(level >= BROAD_LEVEL), pixel // CELL_PIX]
        mean, wiggle = _surroundings(snr[level], pixel >> level)
        peak["prominence"] = (peak["snr"] - mean) / wiggle
        for other in range(NLEVELS):
            centre, reach = pixel >> other, max(1, (1 << level) >> other)
            peak["level_snr"][other] = snr[other, max(centre - reach, 0) : centre + reach + 1].max()
