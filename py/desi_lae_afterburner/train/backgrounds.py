"""Users' own spectra as backgrounds: choosing them, and injecting simulated lines into them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from .. import targets
from ..datamodel import TRUTH, LaeWarn, empty_table
from ..errors import LaeError
from ..grid import NBLUE, NDIAG, NPIX, lsf_taps
from ..io.coadd import Coadd
from ..io.labels import read_labels
from ..search.gate import continuum_of
from ..simulate.instrument import blur
from ..simulate.sample import Sample, describe, optimal_snr
from ..simulate.sources import Emitter
from ..spectra import ArraySource, Block, Source, in_chunks, read_all

_CHUNK_ROWS = 400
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


def find_coadds(paths: Sequence[Path]) -> list[Path]:
    """The files in ``paths``, and the coadds at any depth in its folders."""
    found = []
    for path in paths:
        inside = (
            sorted([*path.rglob("coadd-*.fits"), *path.rglob("coadd-*.fits.gz")])
            if path.is_dir()
            else [path]
        )
        if not inside:
            raise LaeError(f"{path}: no coadd-*.fits in this folder")
        found += inside
    return list(dict.fromkeys(found))


def read_backgrounds(
    rng: Generator,
    coadds: Sequence[Path],
    label_files: Sequence[Path],
    most: int,
    selection: str = "all",
) -> Iterator[Backgrounds]:
    """Every labelled row, and about ``most`` others from good fibers, chosen evenly at random."""
    ids, eligible = [], []
    for path in coadds:
        with Coadd(path) as coadd:
            warnings = targets.fiber_warnings(coadd.fibermap)
            wanted = targets.selected(path, coadd.fibermap, selection) | (
                warnings == LaeWarn.NOT_TARGET
            )
            ids.append(coadd.fibermap["TARGETID"].astype(np.int64))
            eligible.append(wanted & (warnings & LaeWarn.BAD_FIBER.value == 0))
    labels = read_labels(label_files, np.concatenate(ids)) if label_files else None
    share = most / max(sum(map(np.count_nonzero, eligible)), 1)
    for path, targetids, allowed in zip(coadds, ids, eligible):
        truth = _truth_from_labels(targetids, labels)
        chosen = np.flatnonzero(
            allowed & (rng.random(len(allowed)) < share) | (truth["KIND"] != "")
        )
        if len(chosen):
            with Coadd(path) as coadd:
                for rows in in_chunks(chosen, _CHUNK_ROWS):
                    yield Backgrounds.read(coadd, rows, coadd.fibermap, truth[rows])


def _truth_from_labels(targetids: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    truth = empty_table(TRUTH, len(targetids))
    truth["KIND"], truth["Z"], truth["LYA_SNR"], truth["SIGMA"] = "", np.nan, np.nan, 150
    if labels is not None:
        index = targets.locate(targetids, labels["TARGETID"])
        rows, found = index >= 0, labels[index[index >= 0]]
        truth["KIND"][rows], truth["Z"][rows] = found["KIND"], found["Z"]
        truth["Z_LYA"][rows] = np.where(found["KIND"] == "none", np.nan, found["Z"])
    return truth
