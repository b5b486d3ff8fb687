"""Mock samples: sources of chosen kinds, observed, with the truth about each."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.random import Generator

from ..datamodel.columns import empty_table
from ..datamodel.truth import TRUTH
from ..grid import CAMERAS, NDIAG, NPIX, STEP, WAVE_MIN
from ..lines import C_KMS, LYA, SKY_LINES
from ..scope import DEFAULT_SCOPE, Scope
from ..spectra import ArraySource
from . import artefacts, instrument
from .conditions import NATURAL, Conditions
from .emitter import Emitter, Waves, pixels_of, widened
from .lya import top_pixel
from .shapes import chance, uniform
from .sources import KINDS, Maker, second_object

#: What else training must know to label a spectrum's peaks. NaN where there is no such thing.
EXTRAS = np.dtype([("other_z", "f8"), ("other_sigma_kms", "f4"), ("hit_pixel", "f4")])
Made = TypeVar("Made")
_ON_LINE = 3.0  # Å to either side of a sky line.


@dataclass
class Sample:
    """Spectra, and a row of TRUTH for each."""

    source: ArraySource
    truth: np.ndarray
    extras: np.ndarray | None = None


def simulate(
    rng: Generator,
    kinds: Sequence[str],
    scope: Scope = DEFAULT_SCOPE,
    conditions: Conditions = NATURAL,
    makers: Mapping[str, Maker] = KINDS,
) -> Sample:
    """One spectrum for each of ``kinds``, with its line, if it has one, in ``scope``'s range."""
    size, waves = len(kinds), scope.waves

    def for_each_camera(dtype: type) -> dict[str, np.ndarray]:
        return {arm: np.empty((size, camera.size), dtype) for arm, camera in CAMERAS.items()}

    flux, ivar, mask = (for_each_camera(dtype) for dtype in (np.float32, np.float32, np.uint32))
    lsf = {arm: np.zeros((size, NDIAG, 1), np.float32) for arm in CAMERAS}
    truth, extras = empty_table(TRUTH, size), np.full(size, np.nan, EXTRAS)

    def new_emitter(kind: str) -> Emitter:
        on_line = kind == "lae" and chance(rng, conditions.on_sky_line)
        return makers[kind](rng, _on_sky_line(rng, waves) if on_line else waves)

    emitters = {kind: _reused(partial(new_emitter, kind), conditions.reuse) for kind in set(kinds)}
    exposures = _reused(partial(instrument.draw_exposure, rng, conditions), conditions.reuse**2)
    others = _reused(partial(second_object, rng, waves), conditions.reuse)
    for row, kind in enumerate(kinds):
        emitter, exposure = next(emitters[kind]), next(exposures)
        full_ivar, top = exposure.ivar, int(emitter.anchor.argmax())
        anchor = instrument.blur(emitter.anchor, exposure.lsf[instrument.camera_at(top)], "BRZ")
        scale = emitter.snr / optimal_snr(anchor, full_ivar)
        spectrum = emitter.spectrum * np.float32(scale)
        if chance(rng, conditions.blends):
            other = next(others)
            spectrum += other.spectrum * (other.snr / optimal_snr(other.anchor, full_ivar))
            extras[row] = other.z, other.sigma_kms, np.nan
        spot = int(uniform(rng, *pixels_of(waves)))
        extras["hit_pixel"][row] = spot if kind == "cosmic" else np.nan
        fiber = _Fiber(kind, spectrum, exposure, top, spot)
        for arm, (seen, weight) in _observe(rng, fiber, waves, conditions).items():
            flux[arm][row], ivar[arm][row], mask[arm][row] = seen, weight, weight == 0
            lsf[arm][row, :, 0] = exposure.lsf[arm]
        if emitter.has_lya:
            full_ivar = instrument.on_grid({arm: part[row] for arm, part in ivar.items()})
        truth[row] = describe(kind, emitter, scale, anchor, full_ivar)
    diagonals = {a: np.broadcast_to(lsf[a], (size, NDIAG, c.size)) for a, c in CAMERAS.items()}
    return Sample(ArraySource(flux, ivar, mask, diagonals), truth, extras)


def _reused(make: Callable[[], Made], times: int) -> Iterator[Made]:
    while True:
        yield from [make()] * times


@dataclass
class _Fiber:
    kind: str
    spectrum: np.ndarray
    exposure: instrument.Exposure
    top: int  #: The pixel of its anchor's top.
    spot: int  #: The pixel in the range at which a promised artefact strikes.


def _observe(
    rng: Generator, fiber: _Fiber, waves: Waves, conditions: Conditions
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each camera's flux and ivar."""
    kept, dead, exposure, arms = np.ones(NPIX, np.float32), "", fiber.exposure, {}
    if conditions.flaws:
        kept = instrument.kept_weight(rng, fiber.top, pixels_of(widened(waves)))
        dead = instrument.dead_cameras(rng)
    offset = chance(rng, conditions.offsets)
    for arm, camera in CAMERAS.items():
        struck = arm == instrument.camera_at(fiber.spot)
        spot = fiber.spot - camera.start if struck else int(rng.random() * camera.size)
        seen = instrument.observe(rng, fiber.spectrum, exposure, kept, arm)
        frame = artefacts.Frame(arm, *seen, exposure.sky_lines[camera.span], spot)
        if offset and chance(rng, 0.7):
            artefacts.smooth_error(rng, frame)
        flaws = artefacts.by_chance(rng, arm) if conditions.flaws else []
        artefacts.spoil(rng, frame, flaws + (artefacts.promised(rng, fiber.kind, arm) * struck))
        arms[arm] = frame.flux, ((kept[camera.span] > 0) & (arm not in dead)) / frame.variance
    return arms


def _on_sky_line(rng: Generator, waves: Waves) -> Waves:
    """A narrow range around one of the B arm's sky lines, if ``waves`` holds any."""
    inside = [line for line in SKY_LINES if waves[0] + _ON_LINE < line < waves[1] - _ON_LINE]
    if len(inside) < 2:
        return waves
    line = inside[int(rng.random() * len(inside))]
    return line - _ON_LINE, line + _ON_LINE


def optimal_snr(line: np.ndarray, ivar: np.ndarray) -> float:
    """The S/N of a filter matched exactly to ``line``."""
    return float(np.sqrt(np.dot(line * ivar, line)))


def describe(
    kind: str, emitter: Emitter, scale: float, seen: np.ndarray, ivar: np.ndarray
) -> tuple:
    """A row of TRUTH for an emitter whose anchor, through the spectrograph, is ``seen``."""
    if not emitter.has_lya:
        return kind, emitter.z, emitter.sigma_kms, np.nan, 0, 0, 0
    wave, line = WAVE_MIN + STEP * top_pixel(seen), emitter.anchor
    fwhm_kms = np.count_nonzero(line > line.max() / 2) * STEP / wave * C_KMS
    flux, snr = scale * STEP * line.sum(), scale * optimal_snr(seen, ivar)
    return kind, emitter.z, emitter.sigma_kms, wave / LYA - 1, flux, snr, fwhm_kms
