"""The plain ways to do each job, or merely to read its input, against which ours are timed."""

from pathlib import Path

import fitsio
import numpy as np
from desispec.io import read_spectra
from desispec.resolution import Resolution
from scipy.optimize import curve_fit
from scipy.special import ndtr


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


def fit_with_scipy(flux, ivar, diagonals, centre, sigma, reach):
    """The same model as ``measure.gaussian.fit_line``, in the same window."""
    first, last = int(centre - reach), int(centre + reach) + 1
    matrix = Resolution(diagonals[:, first - 5 : last + 5])
    edges = np.arange(first - 5, last + 6) - 0.5

    def model(_, line, mean, width, level):
        return matrix.dot(line * np.diff(ndtr((edges - mean) / width)))[5:-5] + level

    flux, error = flux[first:last], ivar[first:last] ** -0.5
    start = (flux.max() * sigma * 2.5, centre, sigma, 0)
    return curve_fit(model, None, flux, start, error, absolute_sigma=True)[0]
