"""Gradient descent, the same for both networks."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import torch
from desiutil.log import get_logger
from torch import Tensor, nn

from ..model.networks import Output
from ..model.spec import LYA_LABELS, Spec
from .examples import Examples
from .optimizer import Optimizer
from .recipe import Recipe

_BATCH = 512
_MOST_HELD = 5  # Lessons in memory at a time.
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

    @cached_property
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
    """Train ``network`` in place, with ``recipe.epochs`` passes over each of ``count`` lessons."""
    optimizer, done = Optimizer(network, recipe.weight_decay), 0.0
    generator = torch.Generator().manual_seed(recipe.seed)
    for passes in _mixed_passes(lessons, recipe.epochs):
        batches, losses = _batches(passes, generator), []
        for lesson, batch in batches:
            done += len(batch) / len(lesson.labels) / (count * recipe.epochs)
            rate = recipe.learning_rate * max(min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)), 0)
            inputs = {
                name: torch.from_numpy(part).index_select(0, batch).float()
                for name, part in lesson.examples.inputs.items()
            }
            value = loss(Output.split(network(**inputs)), *(t[batch] for t in lesson.targets))
            optimizer.descend(value, rate)
            losses.append(value.item())
        name = type(network).__name__
        get_logger().info("%s: %.0f%% done, loss %.4f", name, 100 * done, np.mean(losses))


def _mixed_passes(lessons: Iterable[Lesson], epochs: int) -> Iterator[list[Lesson]]:
    """Each lesson ``epochs`` times, mixed with its neighbors, lest it be learned by heart."""
    repeats = [len(part) for part in np.array_split(range(epochs), min(epochs, _MOST_HELD))]
    held: deque[Lesson | None] = deque(maxlen=len(repeats))
    for newest in chain(lessons, [None] * (len(repeats) - 1)):
        held.appendleft(newest)
        yield [lesson for lesson, times in zip(held, repeats) if lesson for _ in range(times)]


def _batches(passes: list[Lesson], generator: torch.Generator) -> list[tuple[Lesson, Tensor]]:
    batches = [
        (lesson, batch)
        for lesson in passes
        for batch in torch.randperm(len(lesson.labels), generator=generator).tensor_split(
            -(-len(lesson.labels) // _BATCH)
        )
    ]
    return [batches[n] for n in torch.randperm(len(batches), generator=generator).tolist()]
