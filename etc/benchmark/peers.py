"""The plain ways to do each job, or merely to read its input, against which ours are timed."""

from collections.abc import Callable
from pathlib import Path

import fitsio
import numpy as np
from desispec.io import read_spectra
from desispec.resolution import Resolution
from scipy.optimize import curve_fit
from scipy.special import ndtr

#: The pixels of a spectrum's three arms.
_PIXELS = 2751 + 2326 + 2881
#: A resolution matrix reaches this far to either side.
_MARGIN = 5


def read_lean(coadds: list[Path]) -> None:
    """The least that DESI's own reader can be asked for, and still give spectra."""
    for path in coadds:
        read_spectra(str(path), single=True, skip_hdus=("RESOLUTION", "EXP_FIBERMAP", "SCORES"))


def read_everything(coadds: list[Path]) -> None:
    for path in coadds:
        read_spectra(str(path), single=True)


def read_blue_arm(coadds: list[Path]) -> None:
    for path in coadds:
        with fitsio.FITS(path) as file:
            for name in ("FIBERMAP", "B_FLUX", "B_IVAR", "B_MASK"):
                file[name].read()


def read_rows(coadds: list[Path], targetids: np.ndarray) -> None:
    """The flux, ivar and mask of some targets, a row at a time."""
    for path in coadds:
        with fitsio.FITS(path) as file:
            rows = np.flatnonzero(np.isin(file["FIBERMAP"].read_column("TARGETID"), targetids))
            for hdu in (
                file[f"{arm}_{part}"] for arm in "BRZ" for part in ("FLUX", "IVAR", "MASK")
            ):
                for row in rows.tolist():
                    hdu[row : row + 1, :]


def concatenate_catalogs(zcatalog: Path, output: Path) -> None:
    """Read a merge's inputs and write as much as it does, with no matching or checking."""
    fitsio.read(zcatalog)
    rows = np.concatenate(
        [fitsio.read(path, "LAE") for path in sorted(zcatalog.parent.rglob("lae-*"))]
    )
    fitsio.write(output, rows, clobber=True)


def draw_noise(spectra: int) -> None:
    rng = np.random.default_rng(0)
    for _ in range(spectra):
        rng.standard_normal(_PIXELS, "f4")


def read_off_a_curve(z: np.ndarray, flux: np.ndarray, fwhm: np.ndarray) -> np.ndarray:
    """The simplest completeness: one curve in S/N, and one depth for every spectrum."""
    depth = np.interp(z, np.linspace(2, 3.5, 20), np.linspace(2, 1, 20))
    return ndtr(np.log(flux / (depth * np.sqrt(fwhm))))


def blurred_gaussian(diagonals: np.ndarray, first: int) -> Callable[..., np.ndarray]:
    """The model of ``measure.gaussian.fit_gaussian``, on the pixels from ``first`` on."""
    matrix, edges = Resolution(diagonals), first + np.arange(diagonals.shape[1] + 1) - 0.5

    def model(_: object, flux: float, mean: float, width: float, level: float) -> np.ndarray:
        return matrix.dot(flux * np.diff(ndtr((edges - mean) / width))) + level

    return model


def fit_with_scipy(
    flux: np.ndarray,
    ivar: np.ndarray,
    diagonals: np.ndarray,
    centre: float,
    sigma: float,
    reach: float,
) -> np.ndarray:
    """As ``fit_gaussian``, in the same window."""
    first, last = int(centre - reach), int(centre + reach) + 1
    wider = blurred_gaussian(diagonals[:, first - _MARGIN : last + _MARGIN], first - _MARGIN)
    flux, error = flux[first:last], ivar[first:last] ** -0.5
    start = (flux.max() * sigma * np.sqrt(2 * np.pi), centre, sigma, 0)
    return curve_fit(lambda *values: wider(*values)[_MARGIN:-_MARGIN], None, flux, start, error)[0]
