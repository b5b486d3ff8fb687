"""The selection function: what became of the injected lines, in bins and one by one."""

from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np

from ..datamodel.columns import Column, dtype_of, empty_table
from ..datamodel.validation import BY_DEPTH, INJECTIONS, SELECTION
from ..lines import LYA
from ..scope import Scope
from .estimates import share
from .trials import FLUX_RANGE, MODEL, Trials, is_found

#: The column of the truth for each axis of the curves.
AXES = {"snr": "LYA_SNR", "flux": "LYA_FLUX", "z": "Z_LYA", "fwhm": "LYA_FWHM"}
_EDGES = {
    "snr": np.array([0, 3, 4, 5, 6, 7, 8, 10, 15, 25, 50, 1000]),
    "flux": np.geomspace(*FLUX_RANGE, 17),  # Half an octave each.
    "fwhm": np.array([0, 200, 300, 450, 2000]),
}
_REDSHIFT_BINS = 8


def edges_of(axis: str, scope: Scope) -> np.ndarray:
    """The edges of the bins along one of AXES."""
    if axis == "z":
        return np.linspace(*scope.waves, _REDSHIFT_BINS + 1) / LYA - 1
    return _EDGES[axis]


def selection_table(trials: Trials) -> np.ndarray:
    """HDU SELECTION: against redshift, flux and width, over all depths."""
    axes = [(AXES[axis], edges_of(axis, trials.scope)) for axis in ("z", "flux", "fwhm")]
    return _binned(trials.injected, axes, SELECTION)


def by_depth_table(trials: Trials) -> np.ndarray:
    """HDU BY_DEPTH: against the host's flux limit and the flux. Hosts with no data have none."""
    injected, edges = trials.injected, _EDGES["flux"]
    injected = injected[np.isfinite(injected["limit"])]
    return _binned(injected, [("limit", edges), ("LYA_FLUX", edges)], BY_DEPTH)


def injections_table(trials: Trials) -> np.ndarray:
    """HDU INJECTIONS."""
    injected = trials.injected
    table, answers = empty_table(INJECTIONS, len(injected)), injected[MODEL]
    table["TARGETID"], table["TRUE_Z"] = injected["TARGETID"], injected["Z_LYA"]
    for name in ("FLUX", "SNR", "FWHM"):
        table[f"TRUE_{name}"] = injected[f"LYA_{name}"]
    table["FOUND"], table["GOOD_LAE"] = is_found(injected, MODEL), answers["good"]
    table["LAE_PROB"] = answers["score"]
    table["Z_LYA"] = np.where(answers["lya"], answers["z"], np.nan)
    table["PREDICTED"], table["FLUX_LIMIT"] = injected["predicted"], injected["limit"]
    return table


def _binned(
    injected: np.ndarray, axes: Sequence[tuple[str, np.ndarray]], columns: tuple[Column, ...]
) -> np.ndarray:
    """A row for each cell of the axes. The outermost cells also hold whatever lies beyond them."""
    found = is_found(injected, MODEL)
    good, shape = found & injected[MODEL]["good"], [len(edges) - 1 for _, edges in axes]
    cells = np.ravel_multi_index([np.digitize(injected[c], e[1:-1]) for c, e in axes], shape)
    rows = []
    for cell, bounds in enumerate(product(*(pairwise(edges) for _, edges in axes))):
        inside = np.flatnonzero(cells == cell)
        value, low, high, size = share(found[inside])
        means = [a[inside].mean() if size else np.nan for a in (good, injected["predicted"])]
        rows.append((*np.ravel(bounds), size, value, low, high, *means))
    return np.array(rows, dtype_of(columns))
