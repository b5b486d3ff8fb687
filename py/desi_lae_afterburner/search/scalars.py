"""The single numbers that the networks are given with a peak, each scaled to be of order 1."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..grid import wave_of
from ..model.spec import Cutouts, Spec
from .gate import PEAK

_NOISE_ENDS_SNR = 9  # No noise peak is higher, so beyond it the odds need not keep rising.


@dataclass
class _Given:
    peaks: np.ndarray
    noise: np.ndarray  #: Of a pixel near the peak.
    place: np.ndarray  #: From 0 at the blue end of the submodel's range to 1 at the red end.


def _evidence(snr: np.ndarray) -> np.ndarray:
    """Linear in a line's log odds against noise, which are S/N² / 2."""
    return np.minimum(snr, _NOISE_ENDS_SNR) ** 2 / 8 - 3


def _own_scatter(peaks: np.ndarray) -> np.ndarray:
    levels = np.minimum(peaks["level"], peaks["scatter"].shape[1] - 1)
    return np.clip(peaks["scatter"][np.arange(len(peaks)), levels], 0.7, 1.6)


#: Model files name these, so a formula never changes: add a new name instead.
SCALARS: dict[str, Callable[[_Given], np.ndarray]] = {
    "level_snr": lambda g: np.arcsinh(g.peaks["level_snr"] / 3) - 1,
    "scatter": lambda g: 5 * (np.minimum(g.peaks["scatter"], 1.6) - 1),
    "faint_snr": lambda g: np.minimum(g.peaks["snr"], _NOISE_ENDS_SNR) - 6,
    "log_snr": lambda g: np.log(g.peaks["snr"] / 8),
    "level": lambda g: g.peaks["level"] / 2 - 1,
    "continuum": lambda g: np.arcsinh(2 * g.peaks["continuum"] / g.noise) / 2,
    "wave": lambda g: 2 * g.place - 1,
    "evidence": lambda g: _evidence(g.peaks["snr"] / _own_scatter(g.peaks)),
    "wiggle": lambda g: np.log(np.clip(g.peaks["wiggle"], 0.3, 100)),
    "prominence": lambda g: np.arcsinh(g.peaks["prominence"] / 2) * 2 - 3,
    "brightness": lambda g: np.log1p(np.abs(g.peaks["continuum"]) / g.noise).clip(max=5) - 0.5,
    "dilution": lambda g: np.log1p(np.abs(g.peaks["continuum"] / g.peaks["height"]).clip(max=50)),
}


def scalars_of(peaks: np.ndarray, noise: np.ndarray, spec: Spec) -> np.ndarray:
    """The scalars that ``spec`` names, and then its landmarks, in one row for each peak."""
    wave, (start, end) = wave_of(peaks["pixel"]), spec.waves
    given = _Given(peaks, noise, (wave - start) / (end - start))
    columns = [SCALARS[name](given) for name in spec.cutouts.scalars]
    for width, waves in spec.cutouts.landmarks:
        columns.append(1 / (1 + (np.abs(wave[:, None] - waves).min(axis=1) / width) ** 2))
    return np.column_stack(columns).astype(np.float32)


def count_scalars(cutouts: Cutouts) -> int:
    nothing = _Given(np.zeros(0, PEAK), np.zeros(0), np.zeros(0))
    named = np.column_stack([SCALARS[name](nothing) for name in cutouts.scalars])
    return named.shape[1] + len(cutouts.landmarks)
