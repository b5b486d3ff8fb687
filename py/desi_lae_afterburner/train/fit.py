"""Gradient descent, the same for both networks."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from desiutil.log import get_logger
from torch import Tensor, nn

from ..model.networks import Output
from ..model.spec import LYA_LABELS, Spec
from .examples import Examples
from .recipe import Recipe

_BATCH = 256
_POSITION_WEIGHT = 0.3
#: Heavy tails: where two peaks vie for highest, the network picks one, not the dip between.
_STUDENT_DOF = 3
_WARM_UP = 0.05  # The share of the training over which the learning rate rises.


@dataclass
class Lesson:
    """Examples, and what the network should make of each."""

    examples: Examples
    labels: np.ndarray  #: The index of a class, or a row of probabilities.
    #: Added to the logits, so that the network learns the odds that held before the thinning.
    handicaps: np.ndarray

    @classmethod
    def for_finder(cls, examples: Examples) -> "Lesson":
        answers = examples.answers
        return cls(examples, answers["is_lya"], np.outer(answers["log_kept"], [1, 0]))

    @classmethod
    def for_identifier(cls, examples: Examples, spec: Spec) -> "Lesson":
        answers, thinned = examples.answers, ~np.isin(spec.labels, LYA_LABELS)
        return cls(examples, answers["label"], np.outer(answers["log_kept"], thinned))

    def targets(self) -> list[Tensor]:
        """The arguments of :func:`loss` that follow the output."""
        labels = self.labels.astype(np.int64 if self.labels.ndim == 1 else np.float32)
        offsets = self.examples.answers["offset"].copy()
        return [*map(torch.from_numpy, (labels, self.handicaps.astype(np.float32), offsets))]


def loss(output: Output[Tensor], labels: Tensor, handicaps: Tensor, offsets: Tensor) -> Tensor:
    """Cross-entropy of the class, plus a Student-t likelihood of the top where there is one."""
    pull = (output.offset - offsets.nan_to_num()) / output.log_error.exp()
    position = output.log_error + (_STUDENT_DOF + 1) / 2 * torch.log1p(pull**2 / _STUDENT_DOF)
    classes = nn.functional.cross_entropy(output.logits + handicaps, labels)
    return classes + _POSITION_WEIGHT * (position * offsets.isfinite()).mean()


def fit(network: nn.Module, lessons: Iterable[Lesson], count: int, recipe: Recipe) -> None:
    """Train ``network`` in place on each of ``count`` lessons in turn."""
    parameters = list(network.parameters())
    optimizer = torch.optim.AdamW(parameters, weight_decay=recipe.weight_decay, fused=True)
    generator = torch.Generator().manual_seed(recipe.seed)
    for done, lesson in enumerate(lessons):
        inputs = {name: torch.from_numpy(part) for name, part in lesson.examples.inputs.items()}
        targets, losses = lesson.targets(), []
        orders = [
            torch.randperm(len(lesson.labels), generator=generator) for _ in range(recipe.epochs)
        ]
        batches = torch.cat(orders).split(_BATCH)
        for step, batch in enumerate(batches):
            progress = (done + (step + 0.5) / len(batches)) / count
            rate = min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))
            optimizer.param_groups[0]["lr"] = recipe.learning_rate * rate
            output = network(
                **{k: part.index_select(0, batch).float() for k, part in inputs.items()}
            )
            value = loss(Output.split(output), *(target[batch] for target in targets))
            optimizer.zero_grad()
            value.backward()
            nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
            optimizer.step()
            losses.append(value.item())
        each = max(len(losses) // recipe.epochs, 1)
        first, last = np.mean(losses[:each]), np.mean(losses[-each:])
        get_logger().info(
            "%s, part %d of %d: %d examples, loss %.4f in the first pass and %.4f in the last",
            *(type(network).__name__, done + 1, count, len(lesson.labels), first, last),
        )
        del lesson, inputs  # Before the next is joined.
