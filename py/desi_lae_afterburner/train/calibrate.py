"""Thresholds and calibration, from simulated examples that the networks were not trained on."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from ..model.model import Submodel
from ..model.networks import Output
from ..model.odds import (
    CUT_BOOSTS,
    CUT_LIMITS,
    Calibration,
    boosted_thresholds,
    label_boosts,
    probabilities,
)
from ..model.spec import LYA_LABELS
from ..search.detect import finder_odds
from ..stats import nmad
from .examples import Examples
from .recipe import CLEAR_SNR

_FINDER_LOSS = 0.002  # The share of clear lines that the finder may drop.
_PRIOR_PULL = 0.3  # Holds a rare label's shift near its prior, in units of examples.
_CONTENDER, _CONTENDERS_PULL = 0.2, 1.5  # A chance of Lya; the pull towards the fit to all peaks.


class _Seen(NamedTuple):
    """The identifier's logits for some examples, and what is known of those."""

    logits: np.ndarray
    handicaps: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


def calibrate_finder(submodel: Submodel, examples: Examples) -> None:
    """Pass as few peaks as will keep nearly every clear, narrow Lyman-alpha line."""
    answers = examples.answers
    clear = answers["is_lya"] & (answers["true_snr"] > CLEAR_SNR) & (answers["kind"] != "qso")
    # A line's lesser peaks, and those that the gate would not pass, may be lost at no cost.
    clear &= answers["snr"] > np.maximum(submodel.thresholds.gate_snr, 0.6 * answers["true_snr"])
    odds = finder_odds(submodel.run(submodel.finder, examples[clear].inputs))
    logit = float(np.quantile(odds, _FINDER_LOSS))
    submodel.thresholds = replace(submodel.thresholds, finder_logit=logit)


def calibrate_identifier(
    submodel: Submodel, shards: Iterable[Examples], mix: Mapping[str, float], purity: float
) -> None:
    """Correct the odds from ``mix`` to the specification's, and cut them to give ``purity``."""
    spec = submodel.spec
    parts = [
        (s.answers, *vars(submodel.run(submodel.identifier, s.inputs)).values()) for s in shards
    ]
    answers, *outputs = map(np.concatenate, zip(*parts))
    output = Output(*outputs)
    weights = np.array([spec.mix[kind] / mix[kind] for kind in answers["kind"].tolist()])
    weights /= weights.mean()
    handicaps = np.outer(answers["log_kept"], ~np.isin(spec.labels, LYA_LABELS))
    seen = _Seen(output.logits, handicaps, answers["label"], weights)
    scale, shifts = _fit_odds(seen, _prior_shifts(seen), _PRIOR_PULL)
    # Most peaks of a label look nothing like Lyman alpha. Fit again to the few that do.
    lya = probabilities(output.logits, Calibration(scale, shifts))[:, spec.columns(LYA_LABELS)]
    near = (lya.sum(axis=1) > _CONTENDER) & (answers["snr"] > submodel.thresholds.gate_snr)
    if near.any():
        contenders = _Seen(*(part[near] for part in seen))
        _, shifts = _fit_odds(contenders, np.array(shifts), _CONTENDERS_PULL, scale)
    clear = (answers["label"] == spec.labels.index("LAE")) & (answers["true_snr"] > CLEAR_SNR)
    pulls = ((output.offset - answers["offset"]) / np.exp(output.log_error))[clear]
    submodel.calibration = Calibration(scale, shifts, nmad(pulls))

    weights *= np.exp(-answers["log_kept"] * ~answers["is_lya"])
    cuts = np.array([_cut(submodel, output, answers, weights, b, purity) for b in CUT_BOOSTS])
    usual = float(cuts[CUT_BOOSTS.index(0)])
    submodel.thresholds = replace(submodel.thresholds, min_prob=usual)
    submodel.calibration = replace(submodel.calibration, cut_steps=tuple((cuts - usual).tolist()))


def _cut(
    submodel: Submodel,
    output: Output[np.ndarray],
    answers: np.ndarray,
    weights: np.ndarray,
    boost: float,
    purity: float,
) -> float:
    """The lowest chance above which class LAE has ``purity``, where LAEs have a ``boost``."""
    spec, calibration = submodel.spec, submodel.calibration
    boosts = label_boosts(spec, boost)
    kinds = probabilities(output.logits, calibration, boosts)[:, spec.columns(LYA_LABELS)]
    gate_snr = boosted_thresholds(spec, submodel.thresholds, calibration, boost).gate_snr
    # The cut is set for whole spectra, as nearly all DESI's are; one simulated in five is not.
    counted = (kinds.argmax(axis=1) == 0) & answers["complete"] & (answers["snr"] > gate_snr)
    chance, weight = (
        kinds[counted].sum(axis=1),
        (weights * np.exp(boosts[answers["label"]]))[counted],
    )
    order = np.argsort(-chance)
    # The chances are calibrated, and their sum is far less noisy than a count of false lines.
    pure_enough = np.cumsum((chance * weight)[order]) >= purity * np.cumsum(weight[order])
    return float(np.clip(chance[order][pure_enough].min(initial=1), *CUT_LIMITS))


def _prior_shifts(seen: _Seen) -> np.ndarray:
    """How much commoner each label is with the weights than without."""
    size = seen.logits.shape[1]
    weighted, counts = (np.bincount(seen.labels, w, size) for w in (seen.weights, None))
    return np.log((weighted + 1) / (counts + 1))


def _fit_odds(
    seen: _Seen, start: np.ndarray, pull: float, scale: float | None = None
) -> tuple[float, tuple[float, ...]]:
    """The scale, unless given, and the shifts near ``start`` that fit the weighted labels best."""
    prior, y = torch.tensor(start), torch.tensor(seen.labels.copy())
    x, h, w = (torch.tensor(part).double() for part in (seen.logits, seen.handicaps, seen.weights))
    shifts = prior.clone().requires_grad_()
    log_scale = torch.tensor(np.log(scale or 1), requires_grad=scale is None)
    optimizer = torch.optim.LBFGS([shifts, log_scale], max_iter=60, line_search_fn="strong_wolfe")

    def closure() -> torch.Tensor:
        optimizer.zero_grad()
        odds = log_scale.exp() * x + shifts + h
        each = torch.nn.functional.cross_entropy(odds, y, reduction="none")
        value = (each @ w + pull * ((shifts - prior) ** 2).sum()) / len(y)
        value.backward()
        return value

    optimizer.step(closure)
    return log_scale.exp().item(), tuple(shifts.tolist())
