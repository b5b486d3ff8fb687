"""Model files: a NumPy ``.npz`` of weights and one JSON string.

It is read without pickle, so loading it runs no code from it.
"""

import hashlib
import io
import json
import zipfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import LaeError, blaming
from ..model import checks, format1
from ..model.model import Model, Submodel
from ..model.odds import Calibration, Thresholds
from ..model.sensitivity import Sensitivity
from ..model.spec import COMPILED, Spec, as_tuples
from .atomic import write_bytes

MODEL_FORMAT = 2
DEFAULT_MODEL = Path(__file__).parents[1] / "data" / "model.npz"
_MOST_BYTES = 100_000_000  # Packed or unpacked: thirty times the shipped model.


def save_model(path: Path, model: Model) -> None:
    """Write ``model``, whole or not at all."""
    submodels = [
        {
            "spec": submodel.spec.to_json(),
            "thresholds": asdict(submodel.thresholds),
            "calibration": asdict(submodel.calibration),
        }
        for submodel in model.submodels
    ]
    about = {
        "format": MODEL_FORMAT,
        "compiled": COMPILED,
        "submodels": submodels,
        "recipe": model.recipe,
        "sensitivity": asdict(model.sensitivity),
    }
    arrays: dict[str, Any] = {
        f"{n}.{name}": weights.cpu().numpy()
        for n, submodel in enumerate(model.submodels)
        for name, weights in submodel.networks.state_dict().items()
    }
    buffer = io.BytesIO()
    np.savez(buffer, about=np.bytes_(json.dumps(about)), **arrays)
    write_bytes(path, buffer.getvalue())


def load_model(path: str | Path | None = None, device: str = "cpu") -> Model:
    """Read a model from ``desi_lae_train``; by default, the one in the package."""
    path = Path(path or DEFAULT_MODEL)
    with blaming(path, "cannot read the model"), open(path, "rb") as file:
        content = file.read(min(path.stat().st_size, _MOST_BYTES))
    try:
        model = _parse(path, content)
    except LaeError:
        raise
    except Exception as error:  # Damage can surface in zipfile, NumPy, JSON or torch.
        raise LaeError(f"{path}: damaged, or not a model from desi_lae_train") from error
    model.name, model.checksum = path.name, hashlib.sha256(content).hexdigest()[:32]
    for submodel in model.submodels:
        submodel.device = device
    return model


def _parse(path: Path, content: bytes) -> Model:
    if (
        sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).filelist)
        > _MOST_BYTES
    ):
        raise LaeError(f"{path}: not a model from desi_lae_train: over {_MOST_BYTES:,} bytes")
    with np.load(io.BytesIO(content), allow_pickle=False) as file:
        arrays = dict(file)
    about = json.loads(arrays.pop("about").item())
    if about["format"] == 1:
        about, arrays = _from_format_1(about), {f"0.{name}": a for name, a in arrays.items()}
    elif about["format"] != MODEL_FORMAT:
        raise LaeError(f"{path}: model format {about['format']} needs a newer desi_lae_afterburner")
    if about["compiled"] != COMPILED:
        raise LaeError(f"{path}: the model was made for another wavelength grid or gate")
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise LaeError(f"{path}: damaged model: some weights are not finite")
    submodels = [
        _submodel(path, stored, f"{n}.", arrays) for n, stored in enumerate(about["submodels"])
    ]
    if not checks.are_contiguous([submodel.spec for submodel in submodels]):
        raise LaeError(f"{path}: damaged model: its ranges do not join up")
    return Model(submodels, about["recipe"], sensitivity=Sensitivity(**about["sensitivity"]))


def _from_format_1(about: dict[str, Any]) -> dict[str, Any]:
    submodel = {
        "spec": replace(format1.SPEC, **about["sizes"]).to_json(),
        "thresholds": about["thresholds"],
        "calibration": about["calibration"],
    }
    compiled = COMPILED if about["grid"] == format1.GRID else None
    return {
        "compiled": compiled,
        "submodels": [submodel],
        "recipe": about["recipe"],
        "sensitivity": {},
    }


def _submodel(
    path: Path, stored: dict[str, Any], prefix: str, arrays: dict[str, np.ndarray]
) -> Submodel:
    spec, thresholds = Spec.from_json(stored["spec"]), Thresholds(**stored["thresholds"])
    calibration = Calibration(**as_tuples(stored["calibration"]))
    for fault in checks.faults(spec, thresholds, calibration):
        raise LaeError(f"{path}: damaged model: {fault}")
    with torch.random.fork_rng(devices=[]):  # Leave the caller's random numbers alone.
        submodel = replace(Submodel.untrained(spec), thresholds=thresholds, calibration=calibration)
    submodel.networks.load_state_dict(
        {
            name.removeprefix(prefix): torch.from_numpy(weights)
            for name, weights in arrays.items()
            if name.startswith(prefix)
        }
    )
    return submodel
