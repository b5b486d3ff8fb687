"""The figures of merit and the curves, from the trials of a model."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ..datamodel.columns import dtype_of
from ..datamodel.validation import CURVES, FIGURES
from ..lines import C_KMS
from ..simulate.emitter import FAINTEST_SNR
from ..stats import nmad
from ..train.recipe import CLEAR_SNR
from .estimates import Estimate, bootstrap, share
from .selection import AXES, edges_of
from .trials import METHODS, MODEL, Trials, is_found, is_on_the_line, z_offset

Point = tuple[str, float, float, Estimate]  # A curve's name, a bin's edges, and the value there.

_OUTLIER_KMS = 300  # About a line's width.
_LEAST_WEIGHED = 0.3  # Nobody should weigh a line by the inverse of a lower completeness.
_PROB_EDGES = (0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1)
_PREDICTED_EDGES = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)
_ROC_CUTS = dict(
    zip(METHODS, (1 / (1 + np.exp(-np.arange(-6, 8.1, 0.5))), np.geomspace(3.5, 40, 29)))
)


def figures_table(trials: Trials) -> np.ndarray:
    """HDU FIGURES."""
    rows = [(name, how, *value) for how in METHODS for name, value in _figures(trials, how)]
    return np.array(rows, dtype_of(FIGURES))


def curves_table(trials: Trials) -> np.ndarray:
    """HDU CURVES."""
    points = {how: [*_completeness(trials, how), *_roc(trials, how)] for how in METHODS}
    points[MODEL] += [*_calibration(trials), *_prediction(trials.injected)]
    rows = [(name, how, a, b, *value) for how in METHODS for name, a, b, value in points[how]]
    return np.array(rows, dtype_of(CURVES))


def _labelled(trials: Trials) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows with a known answer; the LAEs among them that should be found; those with no Lya."""
    rows = trials.native[trials.native["KIND"] != ""]
    laes = rows[(rows["KIND"] == "lae") & ~(rows["LYA_SNR"] < CLEAR_SNR)]
    return rows, laes, rows[np.isnan(rows["Z_LYA"])]


def _figures(trials: Trials, method: str) -> Iterator[tuple[str, Estimate]]:
    clear = trials.injected[trials.injected["LYA_SNR"] > CLEAR_SNR]
    found = is_found(clear, method)
    yield "completeness_above_7", share(found)
    yield "good_lae_above_7", share(found & clear[method]["good"])
    if method == MODEL:
        weighed = trials.injected[trials.injected["predicted"] > _LEAST_WEIGHED]
        good = is_found(weighed, MODEL) & weighed[MODEL]["good"]
        yield "weighted_count_ratio", bootstrap(np.mean, good / weighed["predicted"])
    yield from _false_rates(trials, method)
    offsets = z_offset(clear, method)
    yield "z_bias", bootstrap(np.median, offsets[found])
    yield "z_nmad", bootstrap(nmad, offsets[found])
    yield "z_outliers", share(np.abs(offsets[clear[method]["lya"]]) * C_KMS > _OUTLIER_KMS)
    pulls = (offsets * (1 + clear["Z_LYA"]) / clear[method]["z_err"])[found]
    yield "z_pull_nmad", bootstrap(nmad, pulls[np.isfinite(pulls)])
    rows, laes, others = _labelled(trials)
    called = rows[rows[method]["lae"]]
    yield "labelled_purity", share(is_found(called, method) & (called["KIND"] != "qso"))
    yield "labelled_completeness", share(is_found(laes, method))
    yield "labelled_false_rate", share(others[method]["lya"])
    yield "added_found_labelled", _added_found(trials.added["labelled"], method)


def _false_rates(trials: Trials, method: str) -> Iterator[tuple[str, Estimate]]:
    """Each with the share of clear lines found in the same spectra: a blind search has no false."""
    native = trials.native
    bright = native[native["bright"] & np.isnan(native["Z_LYA"])]
    claims = {
        "flipped": trials.flipped[method]["lya"],
        "sky": native[native["sky"]][method]["lya"],
        "bright": bright[method]["lae"],  # Unlabelled quasars are rightly found to have Lya.
    }
    for hosts, claimed in claims.items():
        yield f"false_rate_{hosts}", share(claimed)
        yield f"added_found_{hosts}", _added_found(trials.added[hosts], method)


def _added_found(added: np.ndarray, method: str) -> Estimate:
    """A line that fell where its host has no data is not a clear one."""
    return share(is_found(added[added["LYA_SNR"] > CLEAR_SNR], method))


def _completeness(trials: Trials, method: str) -> Iterator[Point]:
    injected = trials.injected
    found, offsets = is_found(injected, method), z_offset(injected, method)
    for axis, column in AXES.items():
        # Against redshift and width, faint lines would only dilute the trend.
        counted = injected["LYA_SNR"] > CLEAR_SNR if axis in ("z", "fwhm") else True
        for low, high in pairwise(edges_of(axis, trials.scope)):
            inside = (injected[column] >= low) & (injected[column] < high) & counted
            yield f"completeness_{axis}", low, high, share(found[inside])
            if axis == "snr":
                yield "z_nmad_snr", low, high, bootstrap(nmad, offsets[inside & found])


def _roc(trials: Trials, method: str) -> Iterator[Point]:
    _, laes, others = _labelled(trials)
    for cut in _ROC_CUTS[method] if len(laes) and len(others) else ():
        false = share(others[method]["score"] >= cut)
        found = share((laes[method]["score"] >= cut) & is_on_the_line(laes, method))
        yield "roc", false.low, false.high, found


def _calibration(trials: Trials) -> Iterator[Point]:
    """The share of spectra that hold Lyman alpha, in bins of LAE_PROB."""
    if trials.simulated:  # The mix is the one that LAE_PROB assumes.
        has_lya = trials.native["LYA_SNR"] > 0
        with_lya, without, weight = trials.native[has_lya], trials.native[~has_lya], 1.0
    else:  # Weigh injected lines against flipped spectra so as to make the share that was given.
        with_lya = trials.injected[trials.injected["LYA_SNR"] > FAINTEST_SNR]
        without, prior = trials.flipped, trials.scope.lae_share
        weight = prior / (1 - prior) * len(without) / max(len(with_lya), 1)
    scores = np.concatenate([with_lya[MODEL]["score"], without[MODEL]["score"]])
    for low, high, counted in _shares(np.arange(len(scores)) < len(with_lya), scores, _PROB_EDGES):
        value, least, most = (weight * s / (weight * s + 1 - s) for s in counted[:3])
        yield "calibration", low, high, Estimate(value, least, most, counted.size)


def _prediction(injected: np.ndarray) -> Iterator[Point]:
    """The share of lines that are GOOD_LAE, in bins of the chance that ``completeness`` gave."""
    good = is_found(injected, MODEL) & injected[MODEL]["good"]
    for low, high, counted in _shares(good, injected["predicted"], _PREDICTED_EDGES):
        yield "prediction", low, high, counted


def _shares(
    hits: np.ndarray, chances: np.ndarray, edges: tuple[float, ...]
) -> Iterator[tuple[float, float, Estimate]]:
    bins = np.digitize(chances, edges[1:-1])
    for n, (low, high) in enumerate(pairwise(edges)):
        yield low, high, share(hits[bins == n])
