"""Mock samples: sources of chosen kinds, observed, with the truth about each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ..datamodel.columns import empty_table
from ..datamodel.truth import TRUTH
from ..grid import CAMERAS, NBLUE, NDIAG, STEP, WAVE_MIN
from ..lines import C_KMS, LYA
from ..spectra import ArraySource
from . import artefacts, instrument
from .lya import top_pixel
from .shapes import chance
from .sources import KINDS, Emitter

#: Shares of each kind. ``reference`` has 1% LAEs, and defines LAE_PROB; ``rich`` is for demos.
MIXES: dict[str, dict[str, float]] = {
    "reference": {
        "lae": 1, "agn": 0.5, "qso": 1, "agn_lowz": 0.3, "qso_lowz": 3, "qso_highz": 0.1,
        "oii": 2, "cosmic": 0.5, "artefact": 0.5, "star": 4, "galaxy": 6, "elg": 81.1,
    },
    "rich": {
        "lae": 20, "agn": 6, "qso": 5, "agn_lowz": 3, "qso_lowz": 4, "qso_highz": 1,
        "oii": 8, "cosmic": 4, "artefact": 3, "star": 8, "galaxy": 8, "elg": 30,
    },
}  # fmt: skip


@dataclass
class Sample:
    """Spectra, and a row of TRUTH for each."""

    source: ArraySource
    truth: np.ndarray


def draw_kinds(rng: Generator, mix: Mapping[str, float], size: int) -> list[str]:
    shares = np.array(list(mix.values()))
    return rng.choice(list(mix), size, p=shares / shares.sum()).tolist()


def simulate(
    rng: Generator,
    kinds: Sequence[str],
    flawless: bool = False,
    makers: Mapping[str, Callable[[Generator], Emitter]] = KINDS,
) -> Sample:
    """One spectrum for each of ``kinds``; if ``flawless``, with no masks or dead cameras."""
    size = len(kinds)

    def for_each_camera(dtype: type) -> dict[str, np.ndarray]:
        return {arm: np.zeros((size, camera.size), dtype) for arm, camera in CAMERAS.items()}

    flux, ivar, mask = (for_each_camera(dtype) for dtype in (np.float32, np.float32, np.uint32))
    lsf = {arm: np.zeros((size, NDIAG, 1), np.float32) for arm in CAMERAS}
    truth = empty_table(TRUTH, size)
    for row, kind in enumerate(kinds):
        emitter, exposure = makers[kind](rng), instrument.draw_exposure(rng)
        anchor = instrument.blur(emitter.anchor, exposure.lsf["B"], "B")
        scale = emitter.snr / optimal_snr(anchor, 1 / exposure.variance["B"])
        spectrum = emitter.spectrum * np.float32(scale)
        kept, dead = instrument.kept_weight(rng, int(anchor.argmax())), instrument.dead_cameras(rng)
        if flawless:
            kept[:], dead = 1, ""
        for arm, noise in instrument.noise(rng).items():
            seen = instrument.blur(spectrum, exposure.lsf[arm], arm)
            variance = exposure.variance[arm] * (1 + np.abs(seen) / exposure.sky_level)
            share = kept[CAMERAS[arm].span] * (arm not in dead)
            variance /= np.where(share > 0, np.maximum(share, 0.05), 1)
            flux[arm][row] = seen + noise * np.sqrt(variance)
            if arm == "B":
                artefacts.spoil(rng, kind, flux[arm][row], variance)
            elif chance(rng, 0.1):  # A step between the arms.
                flux[arm][row] += rng.normal(0, 0.3) * np.sqrt(variance[len(variance) // 4])
            mask[arm][row], ivar[arm][row] = share == 0, (share > 0) / variance
            lsf[arm][row, :, 0] = exposure.lsf[arm]
        truth[row] = describe(kind, emitter, scale, anchor, ivar["B"][row])
    diagonals = {a: np.broadcast_to(lsf[a], (size, NDIAG, c.size)) for a, c in CAMERAS.items()}
    return Sample(ArraySource(flux, ivar, mask, diagonals), truth)


def optimal_snr(line: np.ndarray, ivar: np.ndarray) -> float:
    """The S/N of a filter matched exactly to ``line``."""
    return float(np.sqrt(np.dot(line.astype(np.float64) ** 2, ivar)))


def describe(
    kind: str, emitter: Emitter, scale: float, seen: np.ndarray, ivar: np.ndarray
) -> tuple:
    """A row of TRUTH for an emitter whose anchor, through the spectrograph, is ``seen``."""
    if not emitter.has_lya:
        return kind, emitter.z, emitter.sigma_kms, np.nan, 0, 0, 0
    wave = WAVE_MIN + STEP * top_pixel(seen)
    line = emitter.anchor[:NBLUE]
    fwhm_kms = np.count_nonzero(line > line.max() / 2) * STEP / wave * C_KMS
    flux, snr = scale * STEP * line.sum(), scale * optimal_snr(seen, ivar)
    return kind, emitter.z, emitter.sigma_kms, wave / LYA - 1, flux, snr, fwhm_kms
