"""A model: one or more submodels, each with its networks for one range of wavelengths."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import nn

from ..errors import LaeError
from ..lines import LYA
from ..scope import Scope
from .networks import Finder, Identifier, Output
from .odds import Calibration, Thresholds, boost_of, boosted_thresholds
from .sensitivity import Sensitivity
from .spec import Spec

#: A network's inputs by name, with one row for each peak.
Inputs = Mapping[str, np.ndarray]
_BATCH = 512  # Peaks whose feature maps fit in the processor's cache.


@dataclass
class Submodel:
    """A specification, its two networks, and what makes classes of their outputs."""

    spec: Spec
    finder: Finder
    identifier: Identifier
    thresholds: Thresholds = Thresholds()
    calibration: Calibration = Calibration()
    device: str = "cpu"

    @classmethod
    def untrained(cls, spec: Spec) -> "Submodel":
        return cls(spec, Finder(spec), Identifier(spec))

    @property
    def networks(self) -> nn.ModuleDict:
        return nn.ModuleDict({"finder": self.finder, "identifier": self.identifier})

    def run(self, network: Finder | Identifier, inputs: Inputs) -> Output[np.ndarray]:
        """One network's outputs for prepared inputs."""
        if network.head.last.weight.device.type != self.device:
            network.to(self.device)  # On first use: CUDA must not start before a fork.
        outputs = []
        exact = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
        with torch.inference_mode(), nullcontext() if self.device == "cpu" else exact:
            for start in range(0, max(len(inputs["scalars"]), 1), _BATCH):
                batch = {
                    name: torch.from_numpy(part[start : start + _BATCH]).to(self.device).float()
                    for name, part in inputs.items()
                }
                outputs.append(network(**batch))
        return Output.split(torch.cat(outputs).cpu().numpy())


@dataclass(frozen=True)
class Plan:
    """How one submodel serves one search."""

    submodel: Submodel
    waves: tuple[float, float]  #: Its part of the range.
    boost: float  #: See ``odds.boost_of``.
    thresholds: Thresholds

    @property
    def spec(self) -> Spec:
        return self.submodel.spec


@dataclass
class Model:
    """Everything that a search needs besides the spectra."""

    submodels: list[Submodel]  #: From blue to red, each beginning where the last ends.
    recipe: dict[str, Any] = field(default_factory=dict)
    name: str = "unsaved"
    checksum: str = "none"
    sensitivity: Sensitivity = Sensitivity()

    @property
    def thresholds(self) -> Thresholds:
        """Those of the default search."""
        return self.submodels[0].thresholds

    def check(self, scope: Scope) -> None:
        """Refuse a range that goes beyond the model's."""
        start, end = self.submodels[0].spec.waves[0], self.submodels[-1].spec.waves[1]
        if scope.waves[0] < start or scope.waves[1] > end:
            raise LaeError(
                f"{self.name}: this model searches z = {start / LYA - 1:.2f}-{end / LYA - 1:.2f}, "
                f"and cannot serve {scope.zrange[0]:g}-{scope.zrange[1]:g}"
            )

    def plans(self, scope: Scope) -> list[Plan]:
        """A plan for each submodel that has a part of the range."""
        self.check(scope)
        plans = []
        for submodel in self.submodels:
            spec = submodel.spec
            start, end = max(spec.waves[0], scope.waves[0]), min(spec.waves[1], scope.waves[1])
            if start < end:
                boost = boost_of(spec, scope)
                cuts = boosted_thresholds(spec, submodel.thresholds, submodel.calibration, boost)
                plans.append(Plan(submodel, (start, end), boost, cuts))
        return plans


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Set torch's number of threads, and then restore the caller's."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
