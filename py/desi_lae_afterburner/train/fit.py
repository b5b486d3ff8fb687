"""Gradient descent, the same for both networks."""

import numpy as np
import torch
from desiutil.log import get_logger
from torch import Tensor, nn

from ..model.networks import LYA_LABELS
from .examples import Examples
from .recipe import Recipe

_BATCH = 256
_POSITION_WEIGHT = 0.3
#: Heavy tails: where two peaks vie for highest, the network picks one, not the dip between.
_STUDENT_DOF = 3


def is_lya(labels: np.ndarray) -> np.ndarray:
    """Which labels are Lyman alpha: the finder's two classes."""
    return (labels >= LYA_LABELS.start) & (labels < LYA_LABELS.stop)


def loss(output: Tensor, labels: Tensor, offsets: Tensor) -> Tensor:
    """Cross-entropy of the class, plus a Student-t likelihood of the top where there is one."""
    known = offsets.isfinite()
    log_error = output[known, -1].clamp(-5, 5)
    pull = (output[known, -2] - offsets[known]) / log_error.exp()
    position = log_error + (_STUDENT_DOF + 1) / 2 * torch.log1p(pull**2 / _STUDENT_DOF)
    classes = nn.functional.cross_entropy(output[:, :-2], labels)
    return classes + _POSITION_WEIGHT * position.sum() / len(labels)


def fit(network: nn.Module, examples: Examples, labels: np.ndarray, recipe: Recipe) -> None:
    """Train ``network`` in place to give the examples' offsets, and ``labels``.

    Each label is the index of a class, or a row of probabilities.
    """
    inputs = [torch.from_numpy(part) for part in examples.inputs]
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
            output = network(*(part.index_select(0, batch).float() for part in inputs))
            value = loss(output, classes[batch], offsets[batch])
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
