"""Sharing candidates out among the bins of one column."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from desiutil.log import get_logger

from ..datamodel.catalog import DEPTH, DEPTH_BANDS
from ..datamodel.columns import column_names
from ..datamodel.merged import CANDIDATES, SCOPE
from ..errors import LaeError

#: Each bin holds up to 90 MB of sums.
MOST_BINS = 16
_QUARTILES = (0, 0.25, 0.5, 0.75, 1)
_EMPTY = {column.name: column.empty for column in CANDIDATES}
_DEPTH = {column.name for column in DEPTH}  # Integers, yet measurements.
# Where the value that an empty row has is also an answer.
_ALWAYS_KNOWN = {"LAE_CLASS", "LAE_PROB", "LINE_ID", "PILE_UP_KIND", *(c.name for c in SCOPE)}

Bins = dict[str, np.ndarray]  #: A label and a mask for each.


def bins_of(rows: np.ndarray, column: str, edges: Sequence[float] | None) -> Bins:
    """Between ``edges``; else one bin for each of a few names or integers, or the quartiles."""
    if column not in column_names(rows):
        raise LaeError(f"no column {column} to bin by; there are {', '.join(column_names(rows))}")
    values, known = rows[column], is_measured(rows, column)
    if len(rows) and not known.any():
        raise LaeError(f"{column} was measured for none of the {len(rows)} targets")
    kind, distinct = values.dtype.kind, np.unique(values[known])
    if kind in "Ub" and edges:
        raise LaeError(f"{column} is not a number, so it takes no --edges")
    if kind in "Ub":
        bins = {f"{column} = {value}": values == value for value in distinct[::-1]}
    elif not edges and len(distinct) <= (1 if kind == "f" else MOST_BINS):
        bins = {f"{column} = {value}": values == value for value in distinct}
    else:
        how = "linear" if kind == "f" else "nearest"  # A float would round a TARGETID.
        cuts = edges or np.quantile(values[known], _QUARTILES, method=how)  # type: ignore[call-overload]
        bins = _between(column, values, np.unique(cuts))
    if len(bins) > MOST_BINS:
        raise LaeError(f"{len(bins)} bins of {column}: at most {MOST_BINS} can be stacked at once")
    bins = {label: inside & known for label, inside in bins.items()}
    beyond = known.sum() - sum(inside.sum() for inside in bins.values())
    if beyond or not known.all():
        get_logger().warning(
            "In no bin: %d targets with no measured %s, and %d beyond the edges",
            *(np.sum(~known), column, beyond),
        )
    return bins


def is_measured(rows: np.ndarray, column: str) -> np.ndarray:
    """Which rows have a value in ``column``, and not only its placeholder."""
    values, empty = rows[column], _EMPTY.get(column, np.nan)
    if f"{column}_IVAR" in column_names(rows):
        return (rows[f"{column}_IVAR"] > 0) & np.isfinite(values)
    if column in DEPTH_BANDS:
        return values != 0
    if column in _DEPTH:
        return np.isfinite(rows["DEPTH_ZMIN"])
    counts_or_bits = values.dtype.kind in "biu" and empty == 0
    if column in _ALWAYS_KNOWN or counts_or_bits:
        return np.ones(len(rows), bool)
    return (values != empty) & (np.isfinite(values) if values.dtype.kind == "f" else True)


def _between(column: str, values: np.ndarray, cuts: np.ndarray) -> Bins:
    """Each bin holds its lower edge, and the last one its upper edge too."""
    if values.dtype.kind == "f":  # Or an edge of 0.1 would miss a stored 0.1.
        cuts = np.unique(cuts.astype(values.dtype))
    names = [str(cut).removesuffix(".0") for cut in cuts]
    for digits in range(4, 17) if values.dtype.kind == "f" else ():
        if len(set(short := [f"{cut:.{digits}g}" for cut in cuts])) == len(cuts):
            names = short
            break
    return {
        f"{column} {names[n]} to {names[n + 1]}": (values >= low)
        & (values <= high if high == cuts[-1] else values < high)
        for n, (low, high) in enumerate(pairwise(cuts))
    }
