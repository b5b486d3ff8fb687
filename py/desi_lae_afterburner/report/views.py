"""What is drawn of one spectrum, on the inspection page and by ``plot_lae``."""

from dataclasses import dataclass

import numpy as np

from ..datamodel.catalog import LYA_CLASSES
from ..grid import NPIX, STEP, WAVE, pixel_of
from ..lines import CENTRE, LYA, OII
from ..measure.drawing import fitted_line
from ..spectra import Block
from .names import LINE_NAMES

OVERVIEW_BINNING = 8
OVERVIEW_BINS = NPIX // OVERVIEW_BINNING
OVERVIEW_WAVE = WAVE[0] + STEP * (OVERVIEW_BINNING * (np.arange(OVERVIEW_BINS) + 0.5) - 0.5)
ZOOM_PIX = 96
ZOOMS_SHOWN = 5
LAYERS = ("flux", "error", "model")


@dataclass(frozen=True)
class Zoom:
    """A close look at where another line would be. Wavelengths are in units of the line's."""

    title: str
    ratio: float
    marks: tuple[tuple[float, str], ...]


def _companion(name: str, line: str) -> Zoom:
    ratio = CENTRE[name] / CENTRE[line]
    return Zoom(f"{LINE_NAMES[name]}, if {LINE_NAMES[line]}", ratio, ((ratio, LINE_NAMES[name]),))


_DOUBLET = ((OII[0] / CENTRE["OII"], ""), (OII[1] / CENTRE["OII"], "doublet, if [OII]"))
#: Most telling first. A line gets the first that lie within the spectrum.
ZOOMS = (
    Zoom("The line", 1.0, _DOUBLET),
    _companion("CIV", "LYA"),
    *(_companion(name, "OII") for name in ("HBETA", "OIII", "HALPHA")),
    *(_companion(name, "OIII") for name in ("HALPHA", "OIII_4960", "OII")),
    *(_companion(name, "HALPHA") for name in ("OIII", "HBETA", "OII")),
)
_RATIOS = np.array([zoom.ratio for zoom in ZOOMS])


@dataclass
class Views:
    """Some rows' panels. NaN stands where there are no data."""

    overview: np.ndarray  #: (row, layer, bin), for LAYERS.
    zooms: np.ndarray  #: (row, zoom, layer, pixel)
    fit: np.ndarray  #: (row, pixel), in the first zoom.


def line_waves(rows: np.ndarray) -> np.ndarray:
    """Where each row's line lies, be it found, forced or turned down; NaN if it has none."""
    wave = np.where(np.isfinite(rows["Z_LYA"]), LYA * (1 + rows["Z_LYA"]), rows["LINE_WAVE"])
    return np.where(wave > 0, wave, np.nan)


def is_forced(rows: np.ndarray) -> np.ndarray:
    return rows["LINE_STAGE"] == "FORCED"


def is_near_miss(rows: np.ndarray) -> np.ndarray:
    return ~np.isin(rows["LAE_CLASS"], LYA_CLASSES) & ~is_forced(rows)


def chosen_zooms(waves: np.ndarray) -> np.ndarray:
    """For each line, the indices in ZOOMS of those shown."""
    places = waves[:, None] * _RATIOS
    outside = ~((places >= WAVE[0]) & (places <= WAVE[-1]))
    outside[:, 0] = False
    return np.argsort(outside, axis=1, kind="stable")[:, :ZOOMS_SHOWN]


def zoom_pixels(waves: np.ndarray) -> np.ndarray:
    """(line, zoom, pixel): indices on the grid, which may lie beyond its ends."""
    centres = np.nan_to_num(waves)[:, None] * _RATIOS[chosen_zooms(waves)]
    starts = np.floor(pixel_of(centres) + 0.5).astype(int) - ZOOM_PIX // 2
    return starts[:, :, None] + np.arange(ZOOM_PIX)


def views_of(block: Block, diagonals: np.ndarray, models: np.ndarray, rows: np.ndarray) -> Views:
    """The views of catalog ``rows``, given Redrock's ``models`` (NaN where there is none)."""
    weight = _binned(block.ivar)
    weight[weight == 0] = np.nan
    means = _binned(block.flux * block.ivar) / weight
    overview = np.stack([means, weight**-0.5, _binned(models) / OVERVIEW_BINNING], axis=1)

    pixels = zoom_pixels(line_waves(rows))
    inside = (pixels >= 0) & (pixels < NPIX)
    place = np.arange(len(rows))[:, None, None], pixels * inside
    ivar = np.where(inside & (block.ivar[place] > 0), block.ivar[place], np.nan)
    flux = np.where(ivar > 0, block.flux[place], np.nan)
    zooms = np.stack([flux, ivar**-0.5, np.where(inside, models[place], np.nan)], axis=2)
    fit = np.array([_fit(*row) for row in zip(rows, diagonals, pixels[:, 0])])
    return Views(overview, zooms, fit)


def _binned(array: np.ndarray) -> np.ndarray:
    """Sums in the overview's bins. einsum is several times as quick as sum on so short an axis."""
    whole = array[:, : OVERVIEW_BINS * OVERVIEW_BINNING]
    return np.einsum("rbp->rb", whole.reshape(len(array), OVERVIEW_BINS, OVERVIEW_BINNING))


def _fit(row: np.void, diagonals: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    wave, flux = fitted_line(row, diagonals)
    if not len(wave):
        return np.full(ZOOM_PIX, np.nan)
    return np.interp(pixels, pixel_of(wave).round(), flux, np.nan, np.nan)
