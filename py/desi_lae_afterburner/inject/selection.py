"""Choosing backgrounds from a user's coadds, and attaching the labels to them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator

from .. import targets
from ..datamodel.catalog import LaeWarn
from ..datamodel.columns import empty_table
from ..datamodel.truth import TRUTH
from ..io.coadd import Coadd
from ..io.folders import coadds_in
from ..io.labels import read_labels
from ..io.listing import all_coadds
from ..io.production import Production
from ..scope import Scope
from ..spectra import in_chunks
from .backgrounds import CHUNK_ROWS, Backgrounds

_SIGMA_KMS = 150.0  # A label gives no width: this is a typical galaxy's.


def find_coadds(paths: Sequence[Path], specprod: str | None, labelled: bool) -> list[Path]:
    """The files in ``paths`` or under its folders; else a production's, if one is meant."""
    if not paths and (specprod or labelled):
        return all_coadds(Production.named(specprod))
    return coadds_in(list(paths))


def read_backgrounds(
    rng: Generator,
    coadds: Sequence[Path],
    label_files: Sequence[Path],
    most: int,
    scope: Scope,
    selection: str = "all",
) -> Iterator[Backgrounds]:
    """Every labelled row, and about ``most`` others from good fibers, chosen evenly at random.

    A target whose labelled Lyman alpha lies outside the range is left out: it is neither.
    """
    ids, eligible = [], []
    for path in coadds:
        with Coadd(path) as coadd:
            warnings = targets.fiber_warnings(coadd.fibermap)
            wanted = targets.selected(path, coadd.fibermap, selection) | (
                warnings == LaeWarn.NOT_TARGET
            )
            ids.append(coadd.fibermap["TARGETID"].astype(np.int64))
            eligible.append(wanted & (warnings & LaeWarn.BAD_FIBER.value == 0))
    labels = read_labels(label_files, np.concatenate(ids), scope) if label_files else None
    share = most / max(sum(map(np.count_nonzero, eligible)), 1)
    for path, targetids, allowed in zip(coadds, ids, eligible):
        truth = _truth_from_labels(targetids, labels)
        wanted = allowed & (rng.random(len(allowed)) < share) | (truth["KIND"] != "")
        if labels is not None:
            wanted &= ~np.isin(targetids, labels["TARGETID"][labels["OUTSIDE"]])
        chosen = np.flatnonzero(wanted)
        if len(chosen):
            with Coadd(path) as coadd:
                for rows in in_chunks(chosen, CHUNK_ROWS):
                    yield Backgrounds.read(coadd, rows, coadd.fibermap, truth[rows], scope)


def _truth_from_labels(targetids: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    truth = empty_table(TRUTH, len(targetids))
    truth["KIND"], truth["Z"], truth["LYA_SNR"], truth["SIGMA"] = "", np.nan, np.nan, _SIGMA_KMS
    if labels is not None:
        index = targets.locate(targetids, labels["TARGETID"])
        rows, found = index >= 0, labels[index[index >= 0]]
        truth["KIND"][rows], truth["Z"][rows] = found["KIND"], found["Z"]
        truth["Z_LYA"][rows] = np.where(found["KIND"] == "none", np.nan, found["Z"])
    return truth
