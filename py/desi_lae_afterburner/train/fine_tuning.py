"""Teaching a model's identifiers a user's spectra, while they forget as little as they can."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
from desiutil.log import get_logger

from ..model.model import Model, Submodel
from ..model.odds import Calibration, probabilities
from ..model.spec import LYA_LABELS
from ..scope import Scope
from ..simulate.conditions import HARSH
from .designs import design_for
from .examples import Examples, identifier_examples, join, lenient_plan
from .fit import Lesson, fit
from .recipe import CLEAR_SNR, Recipe
from .supply import Supply
from .training import FINDER_MARGIN, UserSupply, record
from .tune import tune
from .user_examples import UserExamples

_JUDGING_SHARE = 1 / 8  # Of the recipe's spectra, simulated afresh to judge a tuning trial.


def fine_tune(
    base: Model, scope: Scope, recipe: Recipe, user: UserSupply, trials: int, workers: int
) -> Model:
    """``base``, with new identifiers for ``scope``'s range, and all the rest as it was."""
    in_range = [plan.submodel for plan in base.plans(scope)]
    submodels, real_examples = [], 0
    held_out: dict[str, str] = {}
    for n, start in enumerate(base.submodels):
        if not any(start is submodel for submodel in in_range):
            submodels.append(start)
            continue
        plan = lenient_plan(start, start.spec.gate.lowest_snr, FINDER_MARGIN)
        own = user(plan)
        mix = design_for(start.spec).training_mix
        supply = Supply(
            identifier_examples, plan, mix, HARSH, recipe.spectra, (recipe.seed, n, 0), workers
        )
        tuned, recipe = _tune_one(supply, own, recipe, trials)
        submodels.append(tuned)
        real_examples += len(own.training)
        held_out |= _compare(start, tuned, own.held_out)
    about = record(recipe, real_examples, trials) | {"held_out": held_out}
    about["base"] = {"checksum": base.checksum, "recipe": base.recipe}
    return Model(submodels, about, sensitivity=base.sensitivity)


def _tune_one(
    supply: Supply, own: UserExamples, recipe: Recipe, trials: int
) -> tuple[Submodel, Recipe]:
    start, lesson = supply.plan.submodel, _anchored(supply, own.training)

    def fitted(settings: Recipe) -> Submodel:
        submodel = replace(start, identifier=deepcopy(start.identifier))
        fit(submodel.identifier, [lesson], 1, settings)
        return submodel

    if trials:
        unseen = replace(supply, size=round(supply.size * _JUDGING_SHARE), seed=(*supply.seed, 1))
        design = replace(design_for(start.spec), spec=start.spec)
        judge = Lesson.for_identifier(join([*unseen, own.held_out]), design)
        recipe = tune(fitted, judge, recipe, trials, resize=False)
    return fitted(recipe), recipe


def _anchored(supply: Supply, real: Examples) -> Lesson:
    """The truth for the user's spectra, but the model's own odds for simulated and marginal lines.

    A small sample would otherwise undo what it learned from millions, and its calibration.
    """
    start, examples = supply.plan.submodel, join([*supply, real])
    labels = probabilities(start.run(start.identifier, examples.inputs).logits, Calibration())
    answers = examples.answers
    marginal = np.where(answers["is_lya"], answers["true_snr"] < CLEAR_SNR, answers["log_kept"] < 0)
    certain = (np.arange(len(labels)) >= len(labels) - len(real)) & ~marginal
    labels[certain] = np.eye(labels.shape[1])[answers["label"][certain]]
    return Lesson(examples, labels, np.zeros_like(labels))


def _compare(start: Submodel, tuned: Submodel, held_out: Examples) -> dict[str, str]:
    """Counts of held-out peaks that the new identifier takes for Lyman alpha, out of each sort."""
    if not len(held_out):
        return {}
    answers, figures = held_out.answers, {}
    lya, snr = answers["is_lya"], answers["true_snr"]
    sorts = {
        "labelled Lya found": lya & np.isnan(snr),
        "labelled false lines accepted": (answers["kind"] == "none") & (answers["log_kept"] == 0),
        f"injected lines above S/N {CLEAR_SNR} found": lya & (snr > CLEAR_SNR),
    }
    before, after = _accepted(start, held_out), _accepted(tuned, held_out)
    for sort, rows in sorts.items():
        name = "{} at {:.0f}-{:.0f} A".format(sort, *start.spec.waves)
        figures[name] = f"{np.sum(after & rows)} of {np.sum(rows)}"
        get_logger().info(
            "Held out, %s: %s (before: %d)", name, figures[name], np.sum(before & rows)
        )
    return figures


def _accepted(submodel: Submodel, examples: Examples) -> np.ndarray:
    logits = submodel.run(submodel.identifier, examples.inputs).logits
    chances = probabilities(logits, submodel.calibration)[:, submodel.spec.columns(LYA_LABELS)]
    return chances.sum(axis=1) >= submodel.thresholds.min_prob
