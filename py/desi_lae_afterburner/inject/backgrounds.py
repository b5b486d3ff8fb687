"""Spectra as backgrounds, and the simulated lines that are injected into them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from .. import targets
from ..datamodel.catalog import LaeWarn
from ..datamodel.columns import empty_table
from ..datamodel.truth import TRUTH
from ..grid import CAMERAS, NDIAG, NPIX, lsf_taps
from ..scope import DEFAULT_SCOPE, Scope
from ..search.continuum import continuum_of
from ..simulate.emitter import Emitter, pixels_of, widened
from ..simulate.instrument import blur
from ..simulate.sample import Sample, describe, optimal_snr
from ..spectra import ArraySource, Block, Source, in_chunks, read_all, read_resolution

#: Rows in memory at a time.
CHUNK_ROWS = 400
#: A host is faint, as LAEs are: below this flux density (g of about 22.5), or S/N 1 in a pixel.
_FAINT_FLUX = 0.5
_LSF_SAMPLES = 13  # Columns of the resolution matrix whose median is a row's typical one.
_LSF_ROWS = 32  # Whose matrices are in memory at a time.
_LSF_SUM_TOLERANCE = 0.2  # A column that is further from summing to 1 has been masked.
_MOST_EXTRA_NOISE = 0.6  # Over the spectrum's own: a copy is at most a quarter less exposed.
_LEAST_WEIGHT = 0.02  # Of the mean: a masked line must not be made brilliant to reach its S/N.


@dataclass
class Backgrounds:
    """Some spectra in memory, on the common grid, and what is known of each."""

    block: Block
    lsf: np.ndarray  #: Each row's typical column of its resolution matrix, in the range searched.
    targetids: np.ndarray
    is_sky: np.ndarray
    truth: np.ndarray  #: TRUTH rows; KIND is empty where nothing is known.

    @classmethod
    def read(
        cls, source: Source, rows: np.ndarray, fibermap: np.ndarray, truth: np.ndarray, scope: Scope
    ) -> "Backgrounds":
        lsf = np.concatenate(
            [_typical_lsf(source, part, scope) for part in in_chunks(rows, _LSF_ROWS)]
        )
        is_sky = targets.fiber_warnings(fibermap[rows]) & LaeWarn.NOT_TARGET.value != 0
        return cls(
            read_all(source, rows), lsf, fibermap["TARGETID"][rows].astype(np.int64), is_sky, truth
        )

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, chosen: np.ndarray) -> "Backgrounds":
        block = Block(self.block.flux[chosen], self.block.ivar[chosen])
        return Backgrounds(
            block, *(a[chosen] for a in (self.lsf, self.targetids, self.is_sky, self.truth))
        )

    def sample(self) -> Sample:
        diagonals = np.broadcast_to(self.lsf[:, :, None], (len(self), NDIAG, NPIX))
        flux, ivar = {"BRZ": self.block.flux}, {"BRZ": self.block.ivar}
        return Sample(ArraySource(flux, ivar, diagonals={"BRZ": diagonals}), self.truth)

    def with_flux(self, flux: np.ndarray) -> "Backgrounds":
        return replace(self, block=Block(flux.astype(np.float32), self.block.ivar))

    def has_data(self, scope: Scope) -> np.ndarray:
        """Which rows have a good pixel in the range."""
        start, end = pixels_of(scope.waves)
        return self.block.ivar[:, start : end + 1].max(axis=1) > 0

    def has_every_camera(self) -> np.ndarray:
        """Which rows have data in most of each camera's pixels."""
        good = [np.mean(self.block.ivar[:, arm.span] > 0, axis=1) for arm in CAMERAS.values()]
        return np.min(good, axis=0) > 0.5

    def faint(self, scope: Scope = DEFAULT_SCOPE) -> np.ndarray:
        """Which rows have data in the range, and around it a continuum that an LAE might have."""
        around = slice(*pixels_of(widened(scope.waves)))
        flux, ivar = self.block.flux[:, around], self.block.ivar[:, around]
        weight = ivar.mean(axis=1)
        level = (flux * ivar).mean(axis=1) / np.maximum(weight, 1e-30)
        return self.has_data(scope) & (
            (np.abs(level) < _FAINT_FLUX) | (np.abs(level) * np.sqrt(weight) < 1)
        )

    def without_continuum(self) -> "Backgrounds":
        return self.with_flux(self.block.flux - continuum_of(self.block.flux, self.block.ivar))

    def noisier(self, rng: Generator) -> "Backgrounds":
        """The same sources in a somewhat shallower observation."""
        ivar, extra = (
            self.block.ivar,
            rng.uniform(0, _MOST_EXTRA_NOISE, (len(self), 1)).astype(np.float32),
        )
        noise = (
            extra
            * rng.standard_normal(ivar.shape, np.float32)
            / np.sqrt(np.where(ivar > 0, ivar, np.inf))
        )
        return replace(self, block=Block(self.block.flux + noise, ivar / (1 + extra**2)))

    def injected(
        self, emitters: Sequence[Emitter], kinds: Sequence[str], fluxes: np.ndarray | None = None
    ) -> "Backgrounds":
        """With an emitter added to each row: at the given line flux, or else at its own S/N."""
        flux, truth = self.block.flux.copy(), empty_table(TRUTH, len(self))
        for row, (emitter, kind) in enumerate(zip(emitters, kinds, strict=True)):
            lsf, ivar = self.lsf[row], self.block.ivar[row]
            line = blur(emitter.anchor, lsf, "BRZ")
            if fluxes is None:
                scale = emitter.snr / optimal_snr(
                    line, np.where(ivar > 0, ivar, _LEAST_WEIGHT * ivar.mean())
                )
            else:
                scale = fluxes[row]
            flux[row] += scale * blur(emitter.spectrum, lsf, "BRZ")
            truth[row] = describe(kind, emitter, scale, line, ivar)
        return replace(self.with_flux(flux), truth=truth)


def _typical_lsf(source: Source, rows: np.ndarray, scope: Scope) -> np.ndarray:
    start, end = pixels_of(scope.waves)
    places = np.linspace(0, end - start, _LSF_SAMPLES).astype(int)
    typical = np.median(read_resolution(source, rows, start, end + 1)[:, :, places], axis=2)
    usable = np.abs(typical.sum(axis=1, keepdims=True) - 1) < _LSF_SUM_TOLERANCE
    return np.where(usable, typical, lsf_taps())
