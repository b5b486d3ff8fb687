"""Gradient descent, the same for both networks."""

import numpy as np
import torch
from desiutil.log import get_logger
from torch import Tensor, nn

from ..model.networks import Output
from .examples import Examples
from .recipe import Recipe

_BATCH = 256
_POSITION_WEIGHT = 0.3
#: Heavy tails: where two peaks vie for highest, the network picks one, not the dip between.
_STUDENT_DOF = 3


def loss(output: Output[Tensor], labels: Tensor, offsets: Tensor) -> Tensor:
    """Cross-entropy of the class, plus a Student-t likelihood of the top where there is one."""
    known = offsets.isfinite()
    log_error = output.log_error[known]
    pull = (output.offset[known] - offsets[known]) / log_error.exp()
    position = log_error + (_STUDENT_DOF + 1) / 2 * torch.log1p(pull**2 / _STUDENT_DOF)
    classes = nn.functional.cross_entropy(output.logits, labels)
    return classes + _POSITION_WEIGHT * position.sum() / len(labels)


def fit(network: nn.Module, examples: Examples, labels: np.ndarray, recipe: Recipe) -> None:
    """Train ``network`` in place to give the examples' offsets, and ``labels``.

    Each label is the index of a class, or a row of probabilities.
    """
    inputs = {name: torch.from_numpy(part) for name, part in examples.inputs.items()}
    classes = torch.from_numpy(labels.astype(np.int64 if labels.ndim == 1 else np.float32))
    offsets = torch.from_numpy(examples.answers["offset"].copy())
    optimizer = torch.optim.AdamW(
        network.parameters(), weight_decay=recipe.weight_decay, fused=True
    )
    steps = -(-len(examples) // _BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, recipe.learning_rate, total_steps=recipe.epochs * steps + 30, pct_start=0.1
    )
    generator = torch.Generator().manual_seed(recipe.seed)
    for epoch in range(recipe.epochs):
        total = 0.0
        for batch in torch.randperm(len(examples), generator=generator).split(_BATCH):
            output = network(
                **{k: part.index_select(0, batch).float() for k, part in inputs.items()}
            )
            value = loss(Output.split(output), classes[batch], offsets[batch])
            optimizer.zero_grad()
            value.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
            optimizer.step()
            schedule.step()
            total += value.item()
        name = type(network).__name__
        get_logger().info(
            "%s epoch %d of %d: loss %.4f", name, epoch + 1, recipe.epochs, total / steps
        )
