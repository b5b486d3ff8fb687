"""Choosing candidates, and stacking their spectra."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from desiutil.log import get_logger

from ..datamodel.catalog import LaeWarn
from ..errors import LaeError
from ..io.candidates import Candidates
from ..io.stacks import Stack
from ..spectra import Block, in_chunks, read_all
from .bins import Bins
from .composite import NORMS, Composite, normalisation

#: The LINE_STAGE of rows measured at a given redshift, which are chosen as if it were a class.
FORCED = "FORCED"
# These only doubt what a line is, and a forced row's is known.
_OF_IDENTITY = LaeWarn.MAYBE_AGN | LaeWarn.MAYBE_COSMIC | LaeWarn.UNCHECKED
_CHUNK_ROWS = 32


@dataclass(frozen=True)
class Method:
    """How spectra are put together."""

    norm: str  #: A key of NORMS.
    redshift: str  #: The column that defines the rest frame.
    clip: bool
    seed: int


def default_classes(rows: np.ndarray) -> list[str]:
    """LAE, unless the rows are a list of forced measurements."""
    forced = rows["LINE_STAGE"] == FORCED
    if forced.any() and not (rows["LAE_CLASS"][~forced] == "LAE").any():
        return [FORCED]
    if forced.any():
        get_logger().info("Stacking class LAE: for the forced rows, give --class %s", FORCED)
    return ["LAE"]


def default_norm(classes: Sequence[str]) -> str:
    """Dividing forced rows by their flux would leave out those that are too faint to detect."""
    return "none" if FORCED in classes else "lya"


def choose(rows: np.ndarray, classes: Sequence[str], keep_warnings: bool) -> np.ndarray:
    """Each target once: by its primary row, or if it was forced, by its deepest."""
    forced = (rows["LINE_STAGE"] == FORCED) & (FORCED in classes)
    warned = rows["LAE_WARN"] & ~np.where(forced, _OF_IDENTITY.value, 0) != 0
    # The primary row has the highest S/N, so among faint forced rows it is the luckiest.
    order = np.lexsort(
        (~rows["LAE_PRIMARY"], -rows["LYA_BOXFLUX_IVAR"] * forced, warned & forced, ~forced)
    )
    best = order[np.unique(rows["TARGETID"][order], return_index=True)[1]]
    best = np.sort(best[forced[best] | np.isin(rows["LAE_CLASS"][best], classes)])
    if not keep_warnings and (count := warned[best].sum()):
        get_logger().info("Left out %d targets with warnings (see --keep-warnings)", count)
    return rows[best[keep_warnings | ~warned[best]]]


def stack(candidates: Candidates, rows: np.ndarray, bins: Bins, method: Method) -> list[Stack]:
    """One composite for each bin that has spectra. Bins may overlap: each row is read once."""
    z, rng = rows[method.redshift], np.random.default_rng(method.seed)
    scale, weight = normalisation(rows, method.norm, z)
    bins = _usable(bins, (weight > 0) & np.isfinite(z), method)
    if not bins:
        raise LaeError(f"{candidates.path}: no candidates to stack")
    composites = {label: Composite(inside.sum(), rng) for label, inside in bins.items()}
    needed = np.flatnonzero(np.any(list(bins.values()), axis=0))
    for coadd, indices, places in candidates.each_coadd(rows[needed]):
        for part in in_chunks(np.argsort(places), _CHUNK_ROWS):
            block, chunk = read_all(coadd, places[part]), needed[indices[part]]
            for label, composite in composites.items():
                if len(n := chunk[inside := bins[label][chunk]]):
                    own = Block(block.flux[inside], block.ivar[inside])
                    composite.add(own, z[n], rows["EBV"][n], scale[n], weight[n])
    return [
        Stack(label, composite.size, method.norm, composite.table(method.clip))
        for label, composite in composites.items()
    ]


def _usable(bins: Bins, usable: np.ndarray, method: Method) -> Bins:
    """The bins that are left once the rows that cannot be scaled are out."""
    wanted = np.any([np.zeros_like(usable), *bins.values()], axis=0)
    if count := np.sum(wanted & ~usable):
        lacking = " or ".join(filter(None, (NORMS[method.norm][0], method.redshift)))
        get_logger().warning("Left out %d targets with no usable %s", count, lacking)
    bins = {label: inside & usable for label, inside in bins.items()}
    for label in (label for label, inside in bins.items() if not inside.any()):
        get_logger().warning("No spectra in the bin %s", label)
    return {label: inside for label, inside in bins.items() if inside.any()}
