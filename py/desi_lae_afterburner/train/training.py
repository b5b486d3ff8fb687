"""Making a model: from nothing, or by fine-tuning another on a user's spectra."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import asdict, replace

import numpy as np
import torch
from desiutil.log import get_logger

from .._version import __version__
from ..errors import LaeError
from ..inject.backgrounds import Backgrounds
from ..io.model import load_model
from ..model.format1 import SPEC
from ..model.model import Model, Submodel
from ..model.networks import Identifier
from ..model.odds import Calibration, probabilities
from .calibrate import calibrate_finder, calibrate_identifier
from .examples import (
    Examples,
    Maker,
    finder_examples,
    identifier_examples,
    join,
    simulated_examples,
)
from .fit import fit
from .recipe import CLEAR_SNR, TRAINING_MIX, Recipe
from .tune import tune
from .user_examples import RealExamples, held_out_figures, real_examples

# In training, both thresholds are this much lower than in a search. The networks then meet
# enough noise, and enough near misses, to learn how the odds fall.
_GATE_MARGIN, _FINDER_MARGIN = 0.5, 2.0
_LEAST_SPECTRA = 1000


def train(
    recipe: Recipe,
    base: Model | None,
    backgrounds: Iterable[Backgrounds] | None,
    trials: int,
    workers: int,
) -> Model:
    """Train from nothing, or fine-tune ``base``'s identifier and keep the rest of it."""
    log = get_logger()

    def simulated(make: Maker, model: Model, share: float, stream: int) -> Examples:
        size = max(round(recipe.spectra * share), _LEAST_SPECTRA)
        log.info("Simulating %d spectra", size)
        return simulated_examples(make, model, TRAINING_MIX, size, [recipe.seed, stream], workers)

    torch.manual_seed(recipe.seed)
    start = base.submodels[0] if base else Submodel.untrained(SPEC)
    if base is None:
        examples = simulated(finder_examples, _lenient(start), 1 / 6, 0)
        fit(start.finder, examples, examples.answers["is_lya"], recipe)
        calibrate_finder(start, simulated(finder_examples, _lenient(start), 1 / 40, 1))

    real = RealExamples([], [])
    if backgrounds is not None:
        rng = np.random.default_rng([recipe.seed, 4])
        real = real_examples(rng, backgrounds, _lenient(start), base or load_model())
        if not real.training:
            raise LaeError("the backgrounds gave no training examples: too few usable spectra")
        log.info("%d examples from the backgrounds", sum(map(len, real.training)))
    examples = simulated(identifier_examples, _lenient(start), 1, 2)
    nsimulated = len(examples)
    examples = join([examples, *real.training]) if real.training else examples
    labels = _anchored_labels(start, examples, nsimulated) if base else examples.answers["label"]
    unseen = (
        [simulated(identifier_examples, Model([start]), 1 / 8, 3)] if base is None or trials else []
    )

    def fitted(settings: Recipe) -> Submodel:
        torch.manual_seed(settings.seed)
        model = deepcopy(start)
        if base is None:
            model.spec = replace(model.spec, channels=settings.channels, hidden=settings.hidden)
            model.identifier = Identifier(model.spec)
        fit(model.identifier, examples, labels, settings)
        return model

    if trials:
        recipe = tune(fitted, join([*unseen, *real.held_out]), recipe, trials, resize=base is None)
    model = Model([fitted(recipe)])
    if base is None:
        calibrate_identifier(model.submodels[0], unseen[0], recipe.purity)
    model.recipe = {**asdict(recipe), "version": __version__, "mix": TRAINING_MIX}
    model.recipe |= {"real_examples": sum(map(len, real.training)), "tuning_trials": trials}
    if base:
        model.recipe["base"] = {"checksum": base.checksum, "recipe": base.recipe}
    if real.held_out:
        model.recipe["held_out"] = held_out_figures(model.submodels[0], real.held_out)
        before = held_out_figures(start, real.held_out) if base else {}
        for name, value in model.recipe["held_out"].items():
            log.info(
                "Held out, %s: %s%s", name, value, f" (before: {before[name]})" if base else ""
            )
    return model


def _anchored_labels(base: Submodel, examples: Examples, nsimulated: int) -> np.ndarray:
    """The truth for the user's spectra, but ``base``'s own odds for simulated and marginal lines.

    A small sample would otherwise undo what ``base`` learned from millions, and its calibration.
    """
    labels = probabilities(base.run(base.identifier, examples.inputs).logits, Calibration())
    answers = examples.answers
    marginal = answers["is_lya"] & (answers["true_snr"] < CLEAR_SNR)
    certain = (np.arange(len(labels)) >= nsimulated) & ~marginal
    labels[certain] = np.eye(labels.shape[1])[answers["label"][certain]]
    return labels


def _lenient(model: Submodel) -> Model:
    cuts = model.thresholds
    lower = replace(
        cuts, gate_snr=cuts.gate_snr - _GATE_MARGIN, finder_logit=cuts.finder_logit - _FINDER_MARGIN
    )
    return Model([replace(model, thresholds=lower)])
