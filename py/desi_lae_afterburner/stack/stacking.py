"""Choosing candidates, and stacking their spectra."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from desiutil.log import get_logger

from ..datamodel.columns import column_names
from ..errors import LaeError
from ..io.candidates import Merged, each_coadd
from ..io.stacks import Stack
from ..spectra import in_chunks, read_all
from .composite import Composite, normalisation

#: Each bin holds 80 MB of sums.
MOST_BINS = 16
_CHUNK_ROWS = 32


def choose(merged: Merged, classes: Sequence[str], keep_warnings: bool) -> np.ndarray:
    """The candidates to stack: each target once, by its primary row if that is among them."""
    rows = merged.candidates[np.argsort(~merged.candidates["LAE_PRIMARY"], kind="stable")]
    rows = rows[np.sort(np.unique(rows["TARGETID"], return_index=True)[1])]
    return rows[np.isin(rows["LAE_CLASS"], classes) & (keep_warnings | (rows["LAE_WARN"] == 0))]


def bins_of(rows: np.ndarray, column: str, edges: Sequence[float] | None) -> dict[str, np.ndarray]:
    """A label and a mask for each bin of ``column``: between ``edges``, or else its quartiles."""
    if column not in column_names(rows):
        raise LaeError(f"no column {column} to bin by; there are {', '.join(column_names(rows))}")
    values = rows[column]
    if values.dtype.kind in "Ub":
        bins = {f"{column} = {value}": values == value for value in np.unique(values)[::-1]}
    else:
        finite = values[np.isfinite(values)]
        cuts = np.unique(
            edges or (np.quantile(finite, [0, 0.25, 0.5, 0.75, 1]) if len(finite) else [])
        )
        bins = {
            f"{column} {low:.4g} to {high:.4g}": (values >= low)
            & ((values < high) | (values == high) & (high == cuts[-1]))
            for low, high in (pairwise(cuts) if len(cuts) != 1 else [(cuts[0], cuts[0])])
        }
    if len(bins) > MOST_BINS:
        raise LaeError(f"{len(bins)} bins of {column}: at most {MOST_BINS} can be stacked at once")
    return bins


def stack(
    merged: Merged,
    rows: np.ndarray,
    bins: dict[str, np.ndarray],
    norm: str,
    redshift: str,
    seed: int,
) -> list[Stack]:
    """One composite for each bin that has spectra. Only their rows are read, once each."""
    z, rng = rows[redshift], np.random.default_rng(seed)
    scale, weight = normalisation(rows, norm, z)
    bins = {label: inside & (weight > 0) for label, inside in bins.items()}
    composites = {
        label: Composite(inside.sum(), rng) for label, inside in bins.items() if inside.any()
    }
    if not composites:
        raise LaeError(f"{merged.path}: no candidates to stack")
    for label in bins.keys() - composites.keys():
        get_logger().warning("No spectra in the bin %s", label)
    needed = np.flatnonzero(np.any(list(bins.values()), axis=0))
    for coadd, indices, places in each_coadd(merged.production, rows[needed]):
        for label, composite in composites.items():
            for part in in_chunks(np.flatnonzero(bins[label][needed[indices]]), _CHUNK_ROWS):
                n = needed[indices[part]]
                composite.add(
                    read_all(coadd, places[part]), z[n], rows["EBV"][n], scale[n], weight[n]
                )
    return [
        Stack(label, composite.size, norm, composite.table())
        for label, composite in composites.items()
    ]
