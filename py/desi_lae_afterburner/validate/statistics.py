"""Figures with intervals, curves and the selection function, from the trials of a model."""

from collections.abc import Callable, Iterator
from itertools import pairwise, product

import numpy as np
from astropy.stats import binom_conf_interval

from ..datamodel.catalog import LAE_PRIOR
from ..datamodel.columns import dtype_of, empty_table
from ..datamodel.validation import CURVES, FIGURES, INJECTIONS, SELECTION
from ..grid import Z_MAX, Z_MIN
from ..io.fits import TableHdu
from ..lines import C_KMS
from ..stats import nmad
from ..train.recipe import CLEAR_SNR
from .trials import FLUX_RANGE, METHODS, Trials

Estimate = tuple[float, float, float, int]  # A value, its 68% interval, and the count behind it.

_FAINTEST_SNR = 3.8  # The faintest lines of the sample for which LAE_PROB is calibrated.
_OUTLIER_KMS = 300
_RESAMPLES = 200
_AXES = {
    "snr": ("LYA_SNR", np.array([0, 3, 4, 5, 6, 7, 8, 10, 15, 25, 50, 1000])),
    "flux": ("LYA_FLUX", np.geomspace(*FLUX_RANGE, 17)),
    "z": ("Z_LYA", np.linspace(Z_MIN, Z_MAX, 9)),
    "fwhm": ("LYA_FWHM", np.array([0, 200, 300, 450, 2000])),
}
_PROB_EDGES = np.array([0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1.001])
_ROC_CUTS = {
    "model": 1 / (1 + np.exp(-np.arange(-6, 8.1, 0.5))),
    "matched_filter": np.geomspace(3.5, 40, 29),
}

BLIND_SPOTS = (
    "Sky fibers and flipped spectra hold no interlopers such as [OII] or CIV, so purity needs\n"
    "labels. Flipping also hides all that is only ever positive (cosmic rays, stray light), and\n"
    "turns absorption lines and negative artefacts into false lines that no search would meet."
)


def validation_tables(trials: Trials, simulated: bool) -> list[TableHdu]:
    """The tables of a validation file. Simulated truth has the mix that LAE_PROB assumes."""
    figures = [
        (name, method, *value) for method in METHODS for name, value in _figures(trials, method)
    ]
    curves = [
        (name, method, *rest) for method in METHODS for name, *rest in _curves(trials, method)
    ]
    curves += [("calibration", "model", *rest) for rest in _calibration(trials, simulated)]
    return [
        TableHdu("FIGURES", FIGURES, [np.array(figures, dtype_of(FIGURES))]),
        TableHdu("CURVES", CURVES, [np.array(curves, dtype_of(CURVES))]),
        TableHdu("SELECTION", SELECTION, [_selection(trials.injected)]),
        TableHdu("INJECTIONS", INJECTIONS, [_injections(trials.injected)]),
    ]


def summary(tables: list[TableHdu]) -> str:
    """The figures, and completeness against S/N, side by side for the two methods."""
    (figures,), (curves,) = tables[0].pieces, tables[1].pieces
    cells: dict[str, list[str]] = {}
    named = [(row["NAME"], row) for row in figures] + [
        (f"{row['NAME']} {row['X_MIN']:g}-{row['X_MAX']:g}", row)
        for row in curves[np.isin(curves["NAME"], ["completeness_snr", "calibration"])]
    ]
    for name, row in named:
        if row["N"]:
            text = f"{row['VALUE']:.4g} ({row['LOW']:.4g} to {row['HIGH']:.4g})"
            cells.setdefault(name, [f"{row['N']:>7}"]).append(text)
    lines = [
        ["", "      N", "model (68% interval)", "matched filter"],
        *([k, *v] for k, v in cells.items()),
    ]
    return "\n".join(
        f"{a:28}{b}  " + "".join(f"{c:38}" for c in rest).rstrip() for a, b, *rest in lines
    )


def share(hits: np.ndarray) -> Estimate:
    """The share of ``hits`` that are true, with Wilson's interval."""
    if not len(hits):
        return np.nan, np.nan, np.nan, 0
    low, high = binom_conf_interval(int(hits.sum()), len(hits), interval="wilson")
    return hits.mean(), min(low, hits.mean()), max(high, hits.mean()), len(hits)


def _bootstrap(statistic: Callable[[np.ndarray], float], values: np.ndarray) -> Estimate:
    if not len(values):
        return np.nan, np.nan, np.nan, 0
    rng = np.random.default_rng(0)
    low, high = np.percentile(
        [statistic(rng.choice(values, len(values))) for _ in range(_RESAMPLES)], [16, 84]
    )
    return statistic(values), low, high, len(values)


def _offset(results: np.ndarray, method: str) -> np.ndarray:
    return (results[method]["z"] - results["Z_LYA"]) / (1 + results["Z_LYA"])


def _on_the_line(results: np.ndarray, method: str) -> np.ndarray:
    return np.abs(_offset(results, method)) * C_KMS < np.where(results["KIND"] == "qso", 3000, 1000)


def _found(results: np.ndarray, method: str) -> np.ndarray:
    return results[method]["lya"] & _on_the_line(results, method)


def _labelled(trials: Trials) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows with a known answer; the LAEs among them that should be found; those with no Lya."""
    rows = trials.native[trials.native["KIND"] != ""]
    return (
        rows,
        rows[(rows["KIND"] == "lae") & ~(rows["LYA_SNR"] < CLEAR_SNR)],
        rows[np.isnan(rows["Z_LYA"])],
    )


def _figures(trials: Trials, method: str) -> Iterator[tuple[str, Estimate]]:
    clear = trials.injected[trials.injected["LYA_SNR"] > CLEAR_SNR]
    found = _found(clear, method)
    yield "completeness_above_7", share(found)
    yield "good_lae_above_7", share(found & clear[method]["good"])
    yield "false_rate_flipped", share(trials.flipped[method]["lya"])
    yield "false_rate_sky", share(trials.native[method]["lya"][trials.native["sky"]])
    offsets = _offset(clear, method)
    yield "z_bias", _bootstrap(np.median, offsets[found])
    yield "z_nmad", _bootstrap(nmad, offsets[found])
    yield "z_outliers", share(np.abs(offsets[clear[method]["lya"]]) * C_KMS > _OUTLIER_KMS)
    pulls = (offsets * (1 + clear["Z_LYA"]) / clear[method]["z_err"])[found]
    yield "z_pull_nmad", _bootstrap(nmad, pulls[np.isfinite(pulls)])
    rows, laes, others = _labelled(trials)
    called = rows[rows[method]["lae"]]
    yield "labelled_purity", share(_found(called, method) & (called["KIND"] != "qso"))
    yield "labelled_completeness", share(_found(laes, method))
    yield "labelled_false_rate", share(others[method]["lya"])


def _curves(trials: Trials, method: str) -> Iterator[tuple]:
    injected = trials.injected
    found, offsets = _found(injected, method), _offset(injected, method)
    for axis, (column, edges) in _AXES.items():
        # Against redshift and width, faint lines would only dilute the trend.
        counted = injected["LYA_SNR"] > CLEAR_SNR if axis in ("z", "fwhm") else True
        for low, high in pairwise(edges):
            inside = (injected[column] >= low) & (injected[column] < high) & counted
            yield f"completeness_{axis}", low, high, *share(found[inside])
            if axis == "snr":
                yield "z_nmad_snr", low, high, *_bootstrap(nmad, offsets[inside & found])
    _, laes, others = _labelled(trials)
    for cut in _ROC_CUTS[method] if len(laes) and len(others) else ():
        _, low, high, _ = share(others[method]["score"] >= cut)
        yield "roc", low, high, *share((laes[method]["score"] >= cut) & _on_the_line(laes, method))


def _calibration(trials: Trials, simulated: bool) -> Iterator[tuple]:
    """The share of spectra that hold Lyman alpha, in bins of LAE_PROB."""
    if simulated:
        has_lya = trials.native["LYA_SNR"] > 0
        with_lya, without, weight = trials.native[has_lya], trials.native[~has_lya], 1.0
    else:  # Weigh injected lines against flipped spectra so as to make 1% LAEs.
        with_lya, without = (
            trials.injected[trials.injected["LYA_SNR"] > _FAINTEST_SNR],
            trials.flipped,
        )
        weight = LAE_PRIOR / (1 - LAE_PRIOR) * len(without) / max(len(with_lya), 1)
    scores = np.concatenate([with_lya["model"]["score"], without["model"]["score"]])
    is_lya = np.arange(len(scores)) < len(with_lya)
    for low, high in pairwise(_PROB_EDGES):
        *shares, count = share(is_lya[(scores >= low) & (scores < high)])
        yield low, min(high, 1), *(weight * s / (weight * s + 1 - s) for s in shares), count


def _selection(injected: np.ndarray) -> np.ndarray:
    found = _found(injected, "model")
    axes = [_AXES[name] for name in ("z", "flux", "fwhm")]
    cells = [np.clip(np.digitize(injected[c], edges) - 1, 0, len(edges) - 2) for c, edges in axes]
    rows = []
    for cell in product(*(range(len(edges) - 1) for _, edges in axes)):
        inside = np.logical_and.reduce([where == n for where, n in zip(cells, cell)])
        bounds = [edges[n + side] for (_, edges), n in zip(axes, cell) for side in (0, 1)]
        *completeness, count = share(found[inside])
        rows.append(
            (*bounds, count, *completeness, share((found & injected["model"]["good"])[inside])[0])
        )
    return np.array(rows, dtype_of(SELECTION))


def _injections(injected: np.ndarray) -> np.ndarray:
    table, answers = empty_table(INJECTIONS, len(injected)), injected["model"]
    table["TARGETID"], table["TRUE_Z"] = injected["TARGETID"], injected["Z_LYA"]
    for name in ("FLUX", "SNR", "FWHM"):
        table[f"TRUE_{name}"] = injected[f"LYA_{name}"]
    table["FOUND"], table["GOOD_LAE"] = _found(injected, "model"), answers["good"]
    table["LAE_PROB"], table["Z_LYA"] = (
        answers["score"],
        np.where(answers["lya"], answers["z"], np.nan),
    )
    return table
