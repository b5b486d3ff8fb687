"""A whole run of ``desi_lae_train``: find the user's data, train, and write the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from desiutil.log import get_logger

from ..errors import LaeError
from ..inject.selection import find_coadds, read_backgrounds
from ..io.model import DEFAULT_MODEL, load_model, save_model
from ..io.outputs import Kind, check_output
from ..model.model import Model, Plan, torch_threads
from ..scope import Scope
from .fine_tuning import fine_tune
from .recipe import FINE_TUNING, Recipe
from .sensitivity import FULL_SIZE, adjust_sensitivity, measure_sensitivity
from .training import train
from .tune import require_optuna
from .user_examples import UserExamples, user_examples

_SPECTRA_PER_LINE = 25  # So that measuring the sensitivity stays a small part of a short training.


@dataclass(frozen=True)
class Request:
    """What the user asked for."""

    output: Path
    backgrounds: Sequence[Path]
    labels: Sequence[Path]
    specprod: str | None
    model: Path | None
    from_scratch: bool
    max_backgrounds: int
    scope: Scope  #: Of the user's spectra: they teach only the submodels in its range.
    settings: dict[str, Any]  #: Fields of the Recipe; None keeps the default.
    trials: int
    workers: int


@torch_threads(1)  # More are no faster on networks this small.
def make_model(request: Request) -> None:
    """Train from nothing, or fine-tune if given spectra or a model."""
    if request.trials:
        require_optuna()
    coadds = find_coadds(request.backgrounds, request.specprod, bool(request.labels))
    check_output(
        request.output,
        Kind.MODEL,
        [request.model or (DEFAULT_MODEL if coadds else None), *coadds, *request.labels],
    )
    base = load_model(request.model) if request.model or coadds else None
    chosen = {name: value for name, value in request.settings.items() if value is not None}

    def own(plan: Plan) -> UserExamples:
        return _own_examples(request, coadds, plan, base) if base and coadds else UserExamples()

    if base and not request.from_scratch:
        recipe = replace(FINE_TUNING, **chosen)
        model = fine_tune(base, request.scope, recipe, own, request.trials, request.workers)
        model.sensitivity = adjust_sensitivity(model, base.sensitivity, request.scope, recipe.seed)
    else:
        recipe = Recipe(**chosen)
        model = train(recipe, own, request.trials, request.workers)
        lines = min(recipe.spectra // _SPECTRA_PER_LINE, FULL_SIZE)
        model.sensitivity = measure_sensitivity(model, recipe.seed, lines)
    save_model(request.output, model)
    get_logger().info("Wrote %s", request.output)


def _own_examples(
    request: Request, coadds: Sequence[Path], plan: Plan, screen: Model
) -> UserExamples:
    """The examples in the part of ``plan``'s range that the user's scope covers."""
    scope = request.scope
    start, end = max(plan.waves[0], scope.waves[0]), min(plan.waves[1], scope.waves[1])
    if start >= end:
        return UserExamples()
    rng = np.random.default_rng(request.settings["seed"])
    chunks = read_backgrounds(rng, coadds, request.labels, request.max_backgrounds, scope)
    examples = user_examples(rng, chunks, replace(plan, waves=(start, end)), screen, scope)
    if not len(examples.training):
        raise LaeError(f"{coadds[0]}: too few usable spectra, here and in the other backgrounds")
    get_logger().info("%d examples from the backgrounds", len(examples.training))
    return examples
