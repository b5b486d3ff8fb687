"""The night sky's emission lines, from the spectrum that desispec ships."""

from importlib.resources import files

import numpy as np


def read_sky_spectrum() -> tuple[np.ndarray, np.ndarray]:
    """Vacuum wavelengths in Å, and the lines' flux density in units of about the sky continuum."""
    with (files("desispec") / "data" / "spec-sky.dat").open() as file:
        wave, flux = np.loadtxt(file).T
    return wave, flux
