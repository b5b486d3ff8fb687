"""Measuring Lyman alpha at given redshifts. It needs spectra and a redshift, and no class."""

import numpy as np

from ..grid import NDIAG, NPIX, pixel_of
from ..lines import C_KMS, CIII, LYA
from ..spectra import Block, Source, in_chunks, read_resolution
from .lya import GUESS, MEASUREMENT, measure_lines

#: What is known of a line before it is measured.
EXPECTED = np.dtype(
    [
        ("row", "i8"),  # Of the source.
        ("wave", "f8"),  # Of its highest peak.
        ("wave_err", "f8"),
        ("sigma_pix", "f8"),  # The width from which the fit starts.
        ("broad", "?"),  # A quasar's: it needs no resolution matrix, and has no profile.
        ("forced", "?"),  # There need be no line.
        ("offset_kms", "f8"),  # How far the peak usually lies redward of the systemic redshift ...
        ("offset_scatter_kms", "f8"),  # ... and by how much that varies.
    ]
)
_RESOLUTION_ROWS = 8  # A row's matrices take 340 kB.
_REDDEST_RATIO = (
    1.045 * CIII[1] / LYA
)  # The last companion, and the 13,000 km/s that a fit may reach.


def measure(source: Source, block: Block, index: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """A MEASUREMENT for each EXPECTED line, whose spectrum is row ``index`` of ``block``."""
    measured, guesses = np.zeros(len(expected), MEASUREMENT), np.zeros(len(expected), GUESS)
    guesses["index"], guesses["z_sys"] = index, systemic_guess(expected)
    for name in ("wave", "sigma_pix", "broad", "forced"):
        guesses[name] = expected[name]
    narrow = np.flatnonzero(~expected["broad"])
    source.prefetch(expected["row"][narrow], resolution=True)
    # Taken in order of wavelength, the nearer lines need nothing of the Z arm.
    for part in map(
        np.sort, in_chunks(narrow[expected["wave"][narrow].argsort()], _RESOLUTION_ROWS)
    ):
        stop = min(int(pixel_of(_REDDEST_RATIO * expected["wave"][part].max())), NPIX)
        diagonals = read_resolution(source, expected["row"][part], 0, stop)
        measure_lines(block.flux, block.ivar, diagonals, guesses, part, measured)
    broad = np.flatnonzero(expected["broad"])
    typical = np.zeros((len(broad), NDIAG, 0), np.float32)
    measure_lines(block.flux, block.ivar, typical, guesses, broad, measured)
    return measured


def redshift(expected: np.ndarray) -> np.ndarray:
    """Of the line's highest peak."""
    return expected["wave"] / LYA - 1


def systemic_guess(expected: np.ndarray) -> np.ndarray:
    """The systemic redshift to expect from Lyman alpha's alone."""
    return (1 + redshift(expected)) / (1 + expected["offset_kms"] / C_KMS) - 1
