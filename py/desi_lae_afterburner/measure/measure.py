"""Measuring Lyman alpha at given redshifts. It needs spectra and a redshift, and no class."""

import numpy as np

from ..lines import C_KMS, LYA
from ..spectra import Block, Source, in_chunks, read_resolution
from .lya import MEASUREMENT, measure_lines

#: What is known of a line before it is measured.
EXPECTED = np.dtype(
    [
        ("row", "i8"),  # Of the source.
        ("wave", "f8"),  # Of its highest peak.
        ("wave_err", "f8"),
        ("sigma_pix", "f8"),  # The width from which the fit starts.
        ("offset_kms", "f8"),  # How far the peak usually lies redward of the systemic redshift ...
        ("offset_scatter_kms", "f8"),  # ... and by how much that varies.
    ]
)
_RESOLUTION_ROWS = 8  # A row's matrices take 340 kB.


def measure(source: Source, block: Block, index: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """A MEASUREMENT for each EXPECTED line, whose spectrum is row ``index`` of ``block``."""
    measured, z_sys = np.zeros(len(expected), MEASUREMENT), systemic_guess(expected)
    for part in in_chunks(np.arange(len(expected)), _RESOLUTION_ROWS):
        lines, rows = expected[part], index[part]
        spectra = block.flux[rows], block.ivar[rows], read_resolution(source, lines["row"])
        guesses = lines["wave"].copy(), lines["sigma_pix"].copy(), z_sys[part]
        measured[part] = measure_lines(*spectra, *guesses)
    return measured


def redshift(expected: np.ndarray) -> np.ndarray:
    """Of the line's highest peak."""
    return expected["wave"] / LYA - 1


def systemic_guess(expected: np.ndarray) -> np.ndarray:
    """The systemic redshift to expect from Lyman alpha's alone."""
    return (1 + redshift(expected)) / (1 + expected["offset_kms"] / C_KMS) - 1
