"""A model: the two networks with their grid, calibration, thresholds and training recipe.

The file is a NumPy ``.npz`` of weights and one JSON string. It is read without pickle, so
loading it runs no code from it.
"""

import hashlib
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from .. import grid
from ..errors import LaeError, blaming
from .networks import LABELS, Finder, Identifier

MODEL_FORMAT = 1
DEFAULT_MODEL = Path(__file__).parents[1] / "data" / "model.npz"
_GRID = {"wave_min": grid.WAVE_MIN, "step": grid.STEP, "npix": grid.NPIX, "max": grid.SEARCH_MAX}
_BATCH = 512


@dataclass(frozen=True)
class Thresholds:
    """The cuts that turn a model's outputs into classes."""

    gate_snr: float = 5.0  #: Matched-filter S/N at which the finder sees a peak.
    finder_logit: float = -3.0  #: The finder's log odds at which the other arms are read.
    min_prob: float = 0.9  #: LAE_PROB at which a line is Lyman alpha.
    civ_ratio: float = 0.15  #: CIV/Lyman alpha above which a source is an AGN ...
    civ_sigmas: float = 2.5  #: ... by this many standard deviations.
    maybe_agn: float = 0.3  #: The chance of an active nucleus at which an LAE is flagged.


@dataclass(frozen=True)
class Calibration:
    """What takes the identifier from its training mix of sources to a sample with 1% LAEs."""

    scale: float = 1.0
    shifts: tuple[float, ...] = (0.0,) * len(LABELS)
    error_scale: float = 1.0


@dataclass
class Model:
    """Everything that a search needs besides the spectra."""

    finder: Finder
    identifier: Identifier
    sizes: dict[str, int]
    thresholds: Thresholds = Thresholds()
    calibration: Calibration = Calibration()
    recipe: dict[str, Any] = field(default_factory=dict)
    name: str = "unsaved"
    checksum: str = "none"
    device: str = "cpu"

    @classmethod
    def untrained(cls, channels: int, hidden: int) -> "Model":
        return cls(Finder(), Identifier(channels, hidden), {"channels": channels, "hidden": hidden})

    @property
    def networks(self) -> nn.ModuleDict:
        return nn.ModuleDict({"finder": self.finder, "identifier": self.identifier})

    def run(self, network: nn.Module, inputs: tuple[np.ndarray, ...]) -> np.ndarray:
        """One network's outputs for prepared inputs, in batches that fit in the cache."""
        if network.head.last.weight.device.type != self.device:  # type: ignore[union-attr]
            network.to(self.device)  # On first use: CUDA must not start before a fork.
        outputs = []
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            for start in range(0, max(len(inputs[0]), 1), _BATCH):
                batch = [torch.from_numpy(part[start : start + _BATCH]) for part in inputs]
                outputs.append(network(*(part.to(self.device).float() for part in batch)))
        return torch.cat(outputs).cpu().numpy()

    def to_bytes(self) -> bytes:
        """The model file's content."""
        about = {
            "format": MODEL_FORMAT,
            "grid": _GRID,
            "sizes": self.sizes,
            "thresholds": asdict(self.thresholds),
            "calibration": asdict(self.calibration),
            "recipe": self.recipe,
        }
        arrays: dict[str, Any] = {k: v.cpu().numpy() for k, v in self.networks.state_dict().items()}
        buffer = io.BytesIO()
        np.savez(buffer, about=np.bytes_(json.dumps(about)), **arrays)
        return buffer.getvalue()


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Set torch's number of threads, and then restore the caller's."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def load_model(path: str | Path | None = None, device: str = "cpu") -> Model:
    """Read a model from ``desi_lae_train``; by default, the one in the package."""
    path = Path(path or DEFAULT_MODEL)
    with blaming(path, "cannot read the model"):
        content = path.read_bytes()
    try:
        model = _parse(path, content)
    except LaeError:
        raise
    except Exception as error:  # Damage can surface in zipfile, NumPy, JSON or torch.
        raise LaeError(f"{path}: damaged, or not a model from desi_lae_train") from error
    model.name, model.checksum = path.name, hashlib.sha256(content).hexdigest()[:32]
    model.device = device
    return model


def _parse(path: Path, content: bytes) -> Model:
    with np.load(io.BytesIO(content), allow_pickle=False) as file:
        arrays = dict(file)
    about = json.loads(arrays.pop("about").item())
    if about["format"] != MODEL_FORMAT:
        raise LaeError(f"{path}: model format {about['format']} needs a newer desi_lae_afterburner")
    if about["grid"] != _GRID:
        raise LaeError(f"{path}: the model was made for another wavelength grid")
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise LaeError(f"{path}: damaged model: some weights are not finite")
    with torch.random.fork_rng(devices=[]):  # Leave the caller's random numbers alone.
        model = Model.untrained(**about["sizes"])
    model.networks.load_state_dict({key: torch.from_numpy(value) for key, value in arrays.items()})
    model.thresholds = Thresholds(**about["thresholds"])
    model.calibration = Calibration(**about["calibration"])
    model.recipe = about["recipe"]
    return model
