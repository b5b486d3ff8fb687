"""What ``desi_lae_validate`` does: choose spectra, run the trials, and write their tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import LaeError
from ..inject.selection import find_coadds, read_backgrounds
from ..io.catalog import model_cards
from ..io.model import load_model
from ..io.outputs import Kind, check_output
from ..io.validation import write_validation
from ..model.model import torch_threads
from ..scope import Scope
from .summary import Validation
from .trials import run_trials, simulated_backgrounds

_STREAM = 2**31  # Of random numbers: one that no training run uses.


@dataclass(frozen=True)
class Request:
    """The command's options. With no production, coadds or labels, it uses simulations."""

    output: Path | None
    specprod: str | None
    coadds: Sequence[Path]  #: Files or folders.
    labels: Sequence[Path]
    model: Path | None
    scope: Scope
    selection: str
    spectra: int
    injections: int  #: For each host.
    seed: int


def validate(request: Request) -> str:
    """Write the validation file, if one is asked for, and return a summary for the user."""
    model, scope = load_model(request.model), request.scope
    model.check(scope)
    coadds = find_coadds(request.coadds, request.specprod, bool(request.labels))
    if request.output:
        check_output(request.output, Kind.VALIDATION, [request.model, *coadds, *request.labels])
    rng = np.random.default_rng([request.seed, _STREAM])
    if coadds:
        chunks = read_backgrounds(
            rng, coadds, request.labels, request.spectra, scope, request.selection
        )
        origin = f"simulated lines in the spectra of {len(coadds)} coadd{'s' * (len(coadds) > 1)}"
    else:
        chunks, origin = simulated_backgrounds(rng, request.spectra, scope), "simulated spectra"
    with torch_threads(1):
        trials = run_trials(rng, chunks, model, scope, request.injections, simulated=not coadds)
    if not len(trials.native):
        raise LaeError(f"{coadds[0]}: no usable spectra here or in the other coadds")
    validation = Validation.of(trials)
    if request.output:
        cards = {"DATA": (origin, "What was used"), "SEED": (request.seed, "Of the random numbers")}
        write_validation(request.output, vars(validation), {**model_cards(model, scope), **cards})
    asked = "at z = {:g}-{:g}, for a share of {:g} LAEs".format(*scope.zrange, scope.lae_share)
    return f"Model {model.name} on {origin}, {asked}\n\n{validation.summary()}"
