"""Thresholds and calibration, from simulated examples that the networks were not trained on."""

from dataclasses import replace

import numpy as np
import torch

from ..model.model import Submodel
from ..model.odds import Calibration, probabilities
from ..model.spec import LYA_LABELS
from ..search.detect import finder_odds
from ..stats import nmad
from .examples import Examples
from .recipe import CLEAR_SNR, TRAINING_MIX

_FINDER_LOSS = 0.002  # The share of clear lines that the finder may drop.
_PRIOR_PULL = 0.3  # Holds a rare label's shift near its prior, in units of examples.


def calibrate_finder(model: Submodel, examples: Examples) -> None:
    """Pass as few peaks as will keep nearly every clear, narrow Lyman-alpha line."""
    answers = examples.answers
    clear = answers["is_lya"] & (answers["true_snr"] > CLEAR_SNR) & (answers["kind"] != "qso")
    output = model.run(model.finder, examples[clear].inputs)
    logit = np.quantile(finder_odds(output), _FINDER_LOSS)
    model.thresholds = replace(model.thresholds, finder_logit=float(logit))


def calibrate_identifier(model: Submodel, examples: Examples, purity: float) -> None:
    """Correct the odds from TRAINING_MIX to the reference mix, and cut them to give ``purity``."""
    answers, output = examples.answers, model.run(model.identifier, examples.inputs)
    weights = np.array([model.spec.mix[kind] / TRAINING_MIX[kind] for kind in answers["kind"]])
    weights /= weights.mean()
    scale, shifts = _fit_odds(output.logits, answers["label"], weights)
    clear = (answers["label"] == model.spec.labels.index("LAE")) & (answers["true_snr"] > CLEAR_SNR)
    pulls = ((output.offset - answers["offset"]) / np.exp(output.log_error))[clear]
    model.calibration = Calibration(scale, shifts, nmad(pulls))

    chances = probabilities(output.logits, model.calibration)[:, model.spec.columns(LYA_LABELS)]
    # The cut is set for whole spectra, as nearly all DESI's are; one simulated in five is not.
    galaxies = (chances.argmax(axis=1) == 0) & answers["complete"]
    order = np.argsort(-chances[galaxies].sum(axis=1))
    chance, weight = chances[galaxies].sum(axis=1)[order], weights[galaxies][order]
    pure_enough = np.cumsum(answers["is_lya"][galaxies][order] * weight) >= purity * np.cumsum(
        weight
    )
    cut = chance[pure_enough].min(initial=0.99)
    model.thresholds = replace(model.thresholds, min_prob=float(np.clip(cut, 0.5, 0.99)))


def _fit_odds(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> tuple[float, tuple]:
    """The scale and the shift for each label that fit the weighted labels best."""
    counts = np.bincount(labels, minlength=logits.shape[1])
    prior = torch.tensor(np.log((np.bincount(labels, weights, logits.shape[1]) + 1) / (counts + 1)))
    shifts, log_scale = prior.clone().requires_grad_(), torch.zeros((), requires_grad=True)
    x, y, w = torch.tensor(logits).double(), torch.tensor(labels.copy()), torch.tensor(weights)
    optimizer = torch.optim.LBFGS([shifts, log_scale], max_iter=60, line_search_fn="strong_wolfe")

    def closure() -> torch.Tensor:
        optimizer.zero_grad()
        each = torch.nn.functional.cross_entropy(log_scale.exp() * x + shifts, y, reduction="none")
        value = (each @ w + _PRIOR_PULL * ((shifts - prior) ** 2).sum()) / len(y)
        value.backward()
        return value

    optimizer.step(closure)
    return log_scale.exp().item(), tuple(shifts.tolist())
