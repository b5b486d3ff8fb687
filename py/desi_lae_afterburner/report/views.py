"""The arrays that the inspection page draws for each candidate."""

import numpy as np

from ..grid import NPIX, STEP, pixel_of
from ..lines import C_KMS, CENTRE, LYA
from ..measure.gaussian import SINGLE, fit_line, profile
from ..measure.lya import fit_reach
from ..spectra import Block

OVERVIEW_BINNING = 8
OVERVIEW_BINS = NPIX // OVERVIEW_BINNING
ZOOM_PIX = 96
#: Each zoom's title, and its wavelength over the line's.
ZOOMS = {
    "Lyα, with the fit": 1.0,
    "CIV, if Lyα": CENTRE["CIV"] / LYA,
    "Hβ, if [OII]": CENTRE["HBETA"] / CENTRE["OII"],
    "[OIII], if [OII]": CENTRE["OIII"] / CENTRE["OII"],
    "Hα, if [OII]": CENTRE["HALPHA"] / CENTRE["OII"],
}
#: A candidate's values: overview flux, error and model; each zoom's flux, error and model; the fit.
NVALUES = 3 * OVERVIEW_BINS + (3 * len(ZOOMS) + 1) * ZOOM_PIX


def overview(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Weighted means in bins, and their errors; NaN where there are no data."""
    weight = _binned(block.ivar).sum(axis=2)
    weight[weight == 0] = np.nan
    return _binned(block.flux * block.ivar).sum(axis=2) / weight, weight**-0.5


def views(
    block: Block, diagonals: np.ndarray, model: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """NVALUES float16 for each row, given Redrock's ``model`` (NaN where there is none)."""
    error = np.where(block.ivar > 0, block.ivar, np.nan) ** -0.5
    layers = (np.where(block.ivar > 0, block.flux, np.nan), error, model)
    parts = [*overview(block), _binned(model).mean(axis=2)]
    for ratio in ZOOMS.values():
        pixels = zoom_start(candidates["LINE_WAVE"] * ratio)[:, None] + np.arange(ZOOM_PIX)
        inside = (pixels >= 0) & (pixels < NPIX)
        parts += [
            np.where(inside, np.take_along_axis(a, pixels * inside, 1), np.nan) for a in layers
        ]
    parts.append(
        np.array([_fitted(*row) for row in zip(block.flux, block.ivar, diagonals, candidates)])
    )
    return np.clip(np.hstack(parts), -6e4, 6e4).astype("<f2")


def zoom_start(wave: np.ndarray) -> np.ndarray:
    return np.floor(pixel_of(wave) + 0.5).astype(int) - ZOOM_PIX // 2


def _binned(array: np.ndarray) -> np.ndarray:
    return array[:, : OVERVIEW_BINS * OVERVIEW_BINNING].reshape(
        len(array), OVERVIEW_BINS, OVERVIEW_BINNING
    )


def _fitted(flux: np.ndarray, ivar: np.ndarray, diagonals: np.ndarray, row: np.void) -> np.ndarray:
    """The catalog has no column for the Gaussian's centre, so the fit is repeated."""
    if not row["LYA_FLUX_IVAR"] > 0:
        return np.full(ZOOM_PIX, np.nan)
    top, kms = float(pixel_of(row["LINE_WAVE"])), C_KMS * STEP / row["LINE_WAVE"]
    sigma = float(row["LYA_SIGMA"] / kms)
    (line, centre, sigma, continuum), _, _ = fit_line(
        flux, ivar, diagonals, top, sigma, fit_reach(sigma, kms), SINGLE
    )
    shape = np.zeros((3, ZOOM_PIX))
    profile(diagonals, int(zoom_start(row["LINE_WAVE"])), centre, sigma, SINGLE, shape)
    return line * shape[0] + continuum
