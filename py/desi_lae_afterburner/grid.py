"""DESI's wavelength grid: one lattice of vacuum wavelengths that all the arms share."""

from dataclasses import dataclass

import numpy as np

from .errors import LaeError

WAVE_MIN = 3600.0
STEP = 0.8
NPIX = 7781
NBLUE = 2751
NDIAG = 11
WAVE = WAVE_MIN + STEP * np.arange(NPIX)
#: A typical B-arm line-spread function (FWHM 1.65 Å), for where a file gives none.
NOMINAL_LSF_SIGMA_PIX = 0.87


@dataclass(frozen=True)
class Arm:
    """A camera's place on the grid."""

    start: int
    size: int

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.size)


CAMERAS = {"B": Arm(0, NBLUE), "R": Arm(2700, 2326), "Z": Arm(4900, 2881)}
#: The others are what ``desispec.coaddition.coadd_cameras`` makes of two or three cameras.
ARMS = {**CAMERAS, "BR": Arm(0, 5026), "RZ": Arm(2700, 5081), "BRZ": Arm(0, NPIX)}


def pixel_of(wave: np.ndarray) -> np.ndarray:
    """The fractional index on the grid of wavelengths in Å."""
    return (wave - WAVE_MIN) / STEP


def wave_of(pixel: np.ndarray) -> np.ndarray:
    """The wavelengths in Å of fractional indices on the grid."""
    return WAVE_MIN + STEP * pixel.astype(np.float64)


def lsf_taps(sigma_pix: float = NOMINAL_LSF_SIGMA_PIX) -> np.ndarray:
    """A Gaussian line-spread function, as one column of a resolution matrix."""
    taps = np.exp(-0.5 * ((np.arange(NDIAG) - NDIAG // 2) / sigma_pix) ** 2)
    return (taps / taps.sum()).astype(np.float32)


def check_grid(origin: object, arm: str, wave: np.ndarray) -> None:
    """Refuse wavelengths other than those that the models are made for."""
    if arm not in ARMS:
        raise LaeError(f"{origin}: unknown arm {arm}; expected {', '.join(ARMS)}")
    expected = WAVE[ARMS[arm].span]
    if wave.shape != expected.shape or not np.abs(wave - expected).max() < 0.01:
        raise LaeError(
            f"{origin}: the {arm} wavelength grid is not the one that the model was made for "
            f"({expected[0]:.0f}-{expected[-1]:.0f} A in steps of {STEP} A)"
        )
