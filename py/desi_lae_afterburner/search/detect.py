"""The three steps of detection: scan the B arm, propose peaks, and identify them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..grid import NBLUE, wave_of
from ..model.model import Calibration, Model
from ..spectra import Block, Source, in_chunks, read_all, read_blue
from .cutouts import Inputs, finder_inputs, identifier_inputs
from .gate import find_peaks, width_pix

# Rows read at a time: few enough to stay in the processor's cache.
_BLUE_ROWS = 96
_FULL_ROWS = 128


@dataclass
class Scan:
    """The gate's peaks, the finder's inputs for them, and which rows had any data."""

    peaks: np.ndarray
    inputs: Inputs
    has_data: np.ndarray


@dataclass
class Proposals:
    """Peaks that could be Lyman alpha, with all the arms of their rows."""

    peaks: np.ndarray
    block: Block
    index: np.ndarray  #: Each peak's row of ``block``.

    def inputs(self) -> Inputs:
        return identifier_inputs(self.block, self.index, self.peaks)


@dataclass
class Lines:
    """The identifier's calibrated answer for each proposal."""

    probabilities: np.ndarray  #: Of each of ``networks.LABELS``.
    wave: np.ndarray
    wave_err: np.ndarray


def scan(source: Source, rows: np.ndarray, gate_snr: float) -> Scan:
    """Run the gate over the B arm of ``rows``, which must not be empty."""
    parts = []
    for chunk in in_chunks(rows, _BLUE_ROWS):
        block = read_blue(source, chunk)
        peaks, has_data = find_peaks(block.flux, block.ivar, gate_snr)
        index = peaks["row"].copy()
        peaks["row"] = chunk[index]
        parts.append((peaks, has_data, *finder_inputs(block, index, peaks)))
    peaks, has_data, *inputs = (
        np.concatenate(column, dtype=column[0].dtype) for column in zip(*parts)
    )
    return Scan(peaks, tuple(inputs), has_data)


def propose(source: Source, found: Scan, model: Model) -> Iterator[Proposals]:
    """Centre on their tops the peaks that the finder passes, and read the rest of their rows."""
    output = model.run(model.finder, found.inputs)
    passed = output[:, 1] - output[:, 0] > model.thresholds.finder_logit
    peaks = found.peaks[passed]
    top, _ = position(peaks, output[passed])
    peaks["pixel"] = np.clip(np.rint(top), 0, NBLUE - 1)
    for rows in in_chunks(np.unique(peaks["row"]), _FULL_ROWS):
        part = peaks[(peaks["row"] >= rows[0]) & (peaks["row"] <= rows[-1])]
        yield Proposals(part, read_all(source, rows), np.searchsorted(rows, part["row"]))


def identify(proposals: Proposals, model: Model) -> Lines:
    """Say what each proposal is, and where its top lies."""
    output = model.run(model.identifier, proposals.inputs())
    top, error = position(proposals.peaks, output)
    wave = wave_of(top)
    wave_err = wave_of(top + error * model.calibration.error_scale) - wave
    return Lines(probabilities(output, model.calibration), wave, wave_err)


def offset_unit(peaks: np.ndarray) -> np.ndarray:
    """The pixels to one unit of a network's offset: more for a broader peak."""
    return np.maximum(width_pix(peaks["level"]) / 2, 1)


def position(peaks: np.ndarray, output: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pixel of each line's top, and its uncertainty, from either network's output."""
    unit = offset_unit(peaks)
    return peaks["pixel"] + unit * output[:, -2], unit * np.exp(np.clip(output[:, -1], -5, 5))


def probabilities(output: np.ndarray, calibration: Calibration) -> np.ndarray:
    """The chance of each label, from the identifier's output."""
    logits = calibration.scale * output[:, :-2].astype(np.float64) + calibration.shifts
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
