"""The pixels around a line, and what a peak of unit flux looks like in them.

Everything is in pixels of the common grid: a flux is the sum of a line's pixel values. A peak is a
Gaussian whose blue half has the width sigma (1 - skew), and whose red half has sigma (1 + skew).
``members`` lists the lines of a multiplet as (wavelength over the first one's, share of the flux).
"""

import math
from typing import NamedTuple

import numpy as np

from ..grid import NDIAG, STEP, WAVE_MIN, lsf_taps
from ..jit import kernel
from ..lines import C_KMS

SINGLE = np.array([[1.0, 1.0]])

_NOMINAL_LSF = lsf_taps()
_HALF = NDIAG // 2
_ORIGIN = WAVE_MIN / STEP
_EXTENT = 5.5  # In sigmas: all but 4e-8 of the flux.
# The normal distribution, tabulated: a Taylor step from here is good to 1e-7, and far quicker
# than erf and exp.
_NODES_PER_SIGMA = 64
_NODES = np.arange(_EXTENT * _NODES_PER_SIGMA + 1) / _NODES_PER_SIGMA
_AREA = np.array([math.erf(u / math.sqrt(2)) / 2 for u in _NODES])
_DENSITY = np.exp(-0.5 * _NODES**2) / math.sqrt(2 * math.pi)


class Window(NamedTuple):
    """A stretch of one spectrum. Beyond the grid's ends it has no weight."""

    flux: np.ndarray
    ivar: np.ndarray
    columns: np.ndarray  #: Of the resolution matrix, with a margin at each end; none if binned.
    first: int  #: The grid's pixel at which it starts.
    binning: int  #: The grid's pixels to one of its own.
    scratch: np.ndarray  #: Room for a peak and its slopes before the spectrograph blurs them.


@kernel
def pixel_at(wave: float) -> float:
    return (wave - WAVE_MIN) / STEP


@kernel
def wave_at(pixel: float) -> float:
    return WAVE_MIN + STEP * pixel


@kernel
def kms_per_pixel(pixel: float) -> float:
    return C_KMS / (pixel + _ORIGIN)


@kernel
def span(centre: float, reach: float) -> tuple[int, int]:
    """The pixels within ``reach`` of ``centre``, as the ends of a range."""
    return math.floor(centre - reach), math.floor(centre + reach) + 1


@kernel
def weighted_sums(flux: np.ndarray, ivar: np.ndarray, first: int, last: int) -> tuple[float, float]:
    """The sums of flux times ivar, and of ivar, over what the grid has of a range of pixels."""
    total, weight = 0.0, 0.0
    for i in range(max(first, 0), min(last, len(flux))):
        total += np.float64(flux[np.uint64(i)]) * ivar[np.uint64(i)]
        weight += ivar[np.uint64(i)]
    return total, weight


@kernel
def cut_window(
    flux: np.ndarray,
    ivar: np.ndarray,
    diagonals: np.ndarray,
    centre: float,
    reach: float,
    binning: int,
) -> Window:
    """The pixels within ``reach`` of ``centre``. Bin only for lines that no blurring changes."""
    first, last = span(centre, reach)
    size = (last - first) // binning
    mean, weight = np.zeros(size), np.zeros(size)
    if binning == 1:
        for i in range(max(-first, 0), min(size, len(flux) - first)):
            mean[i], weight[i] = flux[first + i], ivar[first + i]
    else:
        for i in range(size):
            start = first + i * binning
            total, weight[i] = weighted_sums(flux, ivar, start, start + binning)
            mean[i] = total / weight[i] if weight[i] > 0 else 0.0
    columns = _columns(diagonals, first - _HALF, size + 2 * _HALF if binning == 1 else 0)
    return Window(mean, weight, columns, first, binning, np.empty((4, size + 2 * _HALF)))


@kernel
def _columns(diagonals: np.ndarray, first: int, size: int) -> np.ndarray:
    """Column j of the matrix is diagonals[:, j], and spreads to pixels j - 5 ... j + 5.

    Coadds zero it where pixel j is masked, though light from there still spreads: a typical
    column stands in.
    """
    columns, total = np.zeros((NDIAG, size), np.float32), np.zeros(size, np.float32)
    low, high = max(-first, 0), min(size, diagonals.shape[1] - first)
    for k in range(NDIAG):
        for j in range(low, high):
            value = diagonals[k, np.uint64(first + j)]
            columns[k, np.uint64(j)] = value
            total[np.uint64(j)] += value
    for j in range(size):
        if not 0.01 < total[j] < 2:
            for k in range(NDIAG):
                columns[k, j] = _NOMINAL_LSF[k]
    return columns


@kernel
def unit_peak(
    window: Window, centre: float, sigma: float, skew: float, members: np.ndarray, out: np.ndarray
) -> None:
    """Fill the rows that ``out`` has: a peak as observed; its slopes in centre, sigma and skew."""
    line, size = window.scratch, out.shape[1]
    line[:], out[:] = 0, 0
    low, high = line.shape[1], 0
    for m in range(len(members)):
        if members[m, 1] > 0:
            start, stop = _integrate(window, centre, sigma, skew, members[m, 0], members[m, 1])
            low, high = min(low, start), max(high, stop)
    low, high, columns = max(low - 2 * _HALF, 0), min(high, size), window.columns
    for n in range(len(out)):
        if window.binning > 1:
            for i in range(low, high):
                out[n, i] = line[n, i + _HALF]
            continue
        for i in range(low, high):
            total = 0.0
            for k in range(NDIAG):
                j = np.uint64(i + NDIAG - 1 - k)  # Unsigned, the loop vectorises.
                total += columns[k, j] * line[n, j]
            out[n, np.uint64(i)] = total


@kernel
def _integrate(
    window: Window, centre: float, sigma: float, skew: float, ratio: float, share: float
) -> tuple[int, int]:
    """Add one member, averaged over each pixel, to the scratch rows; return where it lies."""
    line, step = window.scratch, window.binning
    mean, width = (centre + _ORIGIN) * ratio - _ORIGIN, sigma * ratio
    edge = window.first - 0.5 - _HALF * step - mean  # The first pixel's blue edge, from the top.
    start = max(int((-_EXTENT * width * (1 - skew) - edge) / step), 0)
    stop = min(int((_EXTENT * width * (1 + skew) - edge) / step) + 1, line.shape[1])
    per_blue, per_red = 1 / (width * (1 - skew)), 1 / (width * (1 + skew))
    height, slope = share / step, share / (step * sigma)
    before = (0.0, 0.0, 0.0, 0.0)
    for j in range(start, stop + 1):
        offset = edge + j * step
        side = 1.0 if offset > 0 else -1.0
        u = min(abs(offset) * (per_red if offset > 0 else per_blue), _EXTENT)
        area, density = _normal(u)
        moment = u * density
        here = (side + skew) * area, -density, -(side + skew) * moment, area - moment
        if j > start:
            i = np.uint64(j - 1)
            line[0, i] += height * (here[0] - before[0])
            line[1, i] += slope * (here[1] - before[1])
            line[2, i] += slope * (here[2] - before[2])
            line[3, i] += height * (here[3] - before[3])
        before = here
    return start, stop


@kernel
def _normal(u: float) -> tuple[float, float]:
    """The normal distribution's area from 0 to ``u``, and its density there."""
    node = np.uint64(u * _NODES_PER_SIGMA + 0.5)
    near, density = _NODES[node], _DENSITY[node]
    d = u - near
    return (
        _AREA[node] + density * d * (1 - near * d / 2),
        density * (1 - near * d + (near * near - 1) * d * d / 2),
    )
