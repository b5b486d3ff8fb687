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
from ..model.spec import LYA_LABELS
from .designs import Design
from .examples import Examples
from .optimizer import Optimizer
from .recipe import Recipe

_BATCH = 512
_MOST_HELD = 5  # Lessons in memory at a time.
_POSITION_WEIGHT = 0.3
#: Heavy tails: where two peaks vie for highest, the network picks one, not the dip between.
_STUDENT_DOF = 3
_TEMPERING = 0.6  # A power of the weights: rare rivals are still learned, and no few examples rule.
# Training has ten times the second objects that nature has: their own peaks count for less.
_OTHERS_WEIGHT = 0.35
_WARM_UP = 0.05  # The share of the training over which the learning rate rises.


@dataclass
class Lesson:
    """Examples, and what the network should make of each."""

    examples: Examples
    labels: np.ndarray  #: The index of a class, or a row of probabilities.
    #: Added to the logits, so that the network learns the odds that held before the thinning.
    handicaps: np.ndarray
    weights: np.ndarray | float = 1.0  #: Of each example's class in the loss.

    @classmethod
    def for_finder(cls, examples: Examples) -> "Lesson":
        answers = examples.answers
        return cls(examples, answers["is_lya"], np.outer(answers["log_kept"], [1, 0]))

    @classmethod
    def for_identifier(cls, examples: Examples, design: Design) -> "Lesson":
        spec = design.spec
        answers, thinned = examples.answers, ~np.isin(spec.labels, LYA_LABELS)
        return cls(
            examples,
            answers["label"],
            np.outer(answers["log_kept"], thinned),
            _weights(answers, design),
        )

    @cached_property
    def targets(self) -> list[Tensor]:
        """The arguments of :func:`loss` that follow the output."""
        labels = self.labels.astype(np.int64 if self.labels.ndim == 1 else np.float32)
        others = (
            self.handicaps,
            np.ones(len(labels)) * self.weights,
            self.examples.answers["offset"],
        )
        return [*map(torch.from_numpy, (labels, *(part.astype(np.float32) for part in others)))]


def _weights(answers: np.ndarray, design: Design) -> np.ndarray:
    """Within each label, the kinds of source more as in nature. A label's mean is about 1.

    Calibration can only shift a whole label: it could not tell CIII] of a rare, narrow-lined
    nucleus, which looks like Lyman alpha, from that of a common quasar, which does not.
    """
    natural = {
        kind: design.natural_mix[kind] / share for kind, share in design.training_mix.items()
    }
    weights = np.array([natural.get(kind, np.nan) for kind in answers["kind"].tolist()])
    weights = weights**_TEMPERING * np.where(answers["of_other"], _OTHERS_WEIGHT, 1)
    simulated, labels = np.isfinite(weights), answers["label"]  # Users' spectra have no such kind.
    counts = np.bincount(labels[simulated], minlength=len(design.spec.labels))
    means = np.bincount(labels[simulated], weights[simulated], len(counts)) / np.maximum(counts, 1)
    weights[simulated] /= means[labels[simulated]]
    return np.where(simulated, weights, 1)


def loss(
    output: Output[Tensor], labels: Tensor, handicaps: Tensor, weights: Tensor, offsets: Tensor
) -> Tensor:
    """Cross-entropy of the class, plus a Student-t likelihood of the top where there is one."""
    pull = (output.offset - offsets.nan_to_num()) / output.log_error.exp()
    position = output.log_error + (_STUDENT_DOF + 1) / 2 * torch.log1p(pull**2 / _STUDENT_DOF)
    classes = nn.functional.cross_entropy(output.logits + handicaps, labels, reduction="none")
    return (classes * weights + _POSITION_WEIGHT * position * offsets.isfinite()).mean()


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
