"""Choosing the identifier's sizes and learning settings with Optuna."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from desiutil.log import get_logger

from ..errors import LaeError
from ..model.model import Submodel
from ..model.networks import Output
from .fit import Lesson, loss
from .recipe import Recipe


def require_optuna() -> Any:
    try:
        import optuna
    except ImportError as error:
        raise LaeError("--tune needs Optuna: pip install 'desi_lae_afterburner[tune]'") from error
    return optuna


def tune(
    train: Callable[[Recipe], Submodel], judge: Lesson, recipe: Recipe, trials: int, resize: bool
) -> Recipe:
    """The recipe whose model does best on ``judge``. The first trial is ``recipe`` itself."""
    optuna = require_optuna()

    def objective(trial: Any) -> float:
        rate = recipe.learning_rate
        trial.suggest_float("learning_rate", rate / 8, rate * 4, log=True)
        trial.suggest_float("weight_decay", 1e-3, 0.5, log=True)
        if resize:  # The largest still makes a file under 5 MB.
            trial.suggest_int("channels", 8, 16, step=4)
            trial.suggest_int("hidden", 96, 224, step=32)
        model = train(replace(recipe, **trial.params))
        output = vars(model.run(model.identifier, judge.examples.inputs)).values()
        value = loss(Output(*map(torch.from_numpy, output)), *judge.targets).item()
        get_logger().info(
            "Trial %d of %d: loss %.4f with %s", trial.number + 1, trials, value, trial.params
        )
        return value

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=recipe.seed))
    names = ("learning_rate", "weight_decay", *(("channels", "hidden") if resize else ()))
    study.enqueue_trial({name: getattr(recipe, name) for name in names})
    study.optimize(objective, trials)
    return replace(recipe, **study.best_params)
