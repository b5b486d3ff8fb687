"""Muon for the hidden layers, whose steps it makes orthogonal, and AdamW for all the rest.

torch has its own Muon only from 2.9, and none for convolutions.
"""

import torch
from torch import Tensor, nn

from ..model.networks import Encoder, Head

_MOMENTUM = 0.95
# Five Newton-Schulz steps with these coefficients bring every singular value near 1.
_STEPS, _COEFFICIENTS = 5, (3.4445, -4.775, 2.0315)
_ADAM_SIZE = 0.2  # The rms of an AdamW step, over its rate: so that one rate serves both.


class Optimizer:
    """Steps of a given rate, with decoupled weight decay."""

    def __init__(self, network: nn.Module, weight_decay: float) -> None:
        self._all, self._decay = list(network.parameters()), weight_decay
        layers = [m for part in network.modules() for m in _hidden_layers(part)]
        self._momenta = {layer.weight: torch.zeros_like(layer.weight) for layer in layers}
        others = [weights for weights in self._all if weights not in self._momenta]
        self._adam = torch.optim.AdamW(others, weight_decay=weight_decay, fused=True)

    def descend(self, loss: Tensor, rate: float) -> None:
        """One step down ``loss``."""
        loss.backward()
        nn.utils.clip_grad_norm_(self._all, 1.0, foreach=True)
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        with torch.no_grad():
            for weights, momentum in self._momenta.items():
                if (slope := weights.grad) is not None:
                    ahead = slope.lerp(momentum.lerp_(slope, 1 - _MOMENTUM), _MOMENTUM)
                    step = _orthogonal(ahead.flatten(1))
                    size = rate * _ADAM_SIZE * max(step.shape) ** 0.5
                    weights.mul_(1 - rate * self._decay).sub_(step.view_as(weights), alpha=size)
        for weights in self._all:
            weights.grad = None


def _hidden_layers(part: nn.Module) -> list[nn.Linear | nn.Conv2d]:
    if isinstance(part, Encoder):
        return [layer for layer in part.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    return [part.first, part.second] if isinstance(part, Head) else []


def _orthogonal(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T.contiguous()
    a, b, c = _COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_STEPS):
        square = matrix @ matrix.T
        matrix = a * matrix + (b * square + c * square @ square) @ matrix
    return matrix
