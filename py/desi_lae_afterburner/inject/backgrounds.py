"""Spectra as backgrounds, and the simulated lines that are injected into them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from .. import targets
from ..datamodel.catalog import LaeWarn
from ..datamodel.columns import empty_table
from ..datamodel.truth import TRUTH
from ..grid import NBLUE, NDIAG, NPIX, lsf_taps
from ..search.continuum import continuum_of
from ..simulate.instrument import blur
from ..simulate.sample import Sample, describe, optimal_snr
from ..simulate.sources import Emitter
from ..spectra import ArraySource, Block, Source, read_all

#: Rows in memory at a time.
CHUNK_ROWS = 400
#: A host is faint, as LAEs are: below this flux density (g of about 22.5), or S/N 1 in a pixel.
_FAINT_FLUX = 0.5


@dataclass
class Backgrounds:
    """Some spectra in memory, on the common grid, and what is known of each."""

    block: Block
    lsf: np.ndarray  #: Each row's typical column of its B-arm resolution matrix.
    targetids: np.ndarray
    is_sky: np.ndarray
    truth: np.ndarray  #: TRUTH rows; KIND is empty where nothing is known.

    @classmethod
    def read(
        cls, source: Source, rows: np.ndarray, fibermap: np.ndarray, truth: np.ndarray
    ) -> "Backgrounds":
        lsf = np.tile(lsf_taps(), (len(rows), 1))
        diagonals = source.resolution(source.arms[0], rows)
        if diagonals is not None and diagonals.shape[1] == NDIAG:
            typical = np.median(diagonals[:, :, 100:NBLUE:200], axis=2)
            usable = np.abs(typical.sum(axis=1) - 1) < 0.2
            lsf[usable] = typical[usable]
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

    def faint(self) -> np.ndarray:
        """Which rows have B-arm data, and a continuum that an LAE might have."""
        flux, ivar = self.block.flux[:, :NBLUE], self.block.ivar[:, :NBLUE]
        weight = ivar.mean(axis=1)
        level = (flux * ivar).mean(axis=1) / np.maximum(weight, 1e-30)
        return (weight > 0) & (
            (np.abs(level) < _FAINT_FLUX) | (np.abs(level) * np.sqrt(weight) < 1)
        )

    def without_continuum(self) -> "Backgrounds":
        return self.with_flux(self.block.flux - continuum_of(self.block.flux, self.block.ivar))

    def noisier(self, rng: Generator) -> "Backgrounds":
        """The same sources in a somewhat shallower observation."""
        ivar, extra = self.block.ivar, rng.uniform(0, 0.6, (len(self), 1)).astype(np.float32)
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
            lsf, ivar = self.lsf[row], self.block.ivar[row, :NBLUE]
            line = blur(emitter.anchor, lsf, "B")
            if fluxes is None:  # A masked line must not be made brilliant to reach its S/N.
                scale = emitter.snr / optimal_snr(line, np.maximum(ivar, 0.02 * ivar.mean()))
            else:
                scale = fluxes[row]
            flux[row] += scale * blur(emitter.spectrum, lsf, "BRZ")
            truth[row] = describe(kind, emitter, scale, line, ivar)
        return replace(self.with_flux(flux), truth=truth)
