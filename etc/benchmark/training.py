"""Simulating, validating and training."""

import io
import shutil
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import peers
import workloads
from searching import reads
from timing import Bench
from workloads import Workloads

from desi_lae_afterburner.scripts import simulate, train, validate

#: Flux, ivar, mask and eleven diagonals: the values that a coadd holds for each pixel.
_PLANES = 14


def two_pixels(inputs: Workloads) -> Path:
    return workloads.linked(inputs.reference, inputs.folder / "two", 2)


def simulating(bench: Bench, inputs: Workloads) -> None:
    root = inputs.folder / "mock"
    for rows in (inputs.size(20), inputs.rows):
        ours = partial(simulate.main, [root, "--pixels", 1, "--rows", rows, "--mix", "reference"])
        peer = {"as many random numbers": partial(peers.draw_noise, _PLANES * rows)}
        clear = partial(shutil.rmtree, root, ignore_errors=True)
        bench.compare(f"Simulate and write {rows:,} rows", ours, peer, 2, clear)


def validating(bench: Bench, inputs: Workloads) -> None:
    root = two_pixels(inputs)
    ours, peer = (
        partial(validate.main, ["--specprod", root]),
        {"full read": reads(root)["full read"]},
    )
    with redirect_stdout(io.StringIO()):
        bench.compare(f"Validate on {2 * inputs.rows:,} rows", ours, peer, 2)


def fine_tuning(bench: Bench, inputs: Workloads) -> None:
    root = two_pixels(inputs)
    ours = partial(
        train.main, ["--output", inputs.folder / "model.npz", "--mp", 1, "--specprod", root]
    )
    peer = {"full read": reads(root)["full read"]}
    bench.compare(f"Fine-tune on {2 * inputs.rows:,} rows", ours, peer, 1)


def training_anew(bench: Bench, inputs: Workloads) -> None:
    size = 2000
    ours = partial(
        train.main, ["--output", inputs.folder / "model.npz", "--mp", 1, "--spectra", size]
    )
    peer = {"drawing their noise": partial(peers.draw_noise, size)}
    bench.compare(f"Train anew on {size:,} spectra", ours, peer, 1)


CASES = [simulating, validating, fine_tuning, training_anew]
