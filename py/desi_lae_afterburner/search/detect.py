"""The three steps of detection: scan for peaks, propose some, and identify those."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..grid import WAVE_MIN, wave_of
from ..model.model import Inputs, Plan
from ..model.networks import Output
from ..model.odds import label_boosts, probabilities
from ..model.spec import LYA_LABELS
from ..spectra import Block, Source, in_chunks, read_all, read_span
from .cutouts import finder_inputs, finder_zooms, identifier_inputs
from .filters import width_pix
from .gate import find_peaks

#: What the search makes of one peak. The chances are 0 unless it reached the identifier.
DETECTION = np.dtype(
    [
        ("row", "i8"),
        ("wave", "f8"),
        ("wave_err", "f8"),
        ("snr", "f4"),
        ("width_pix", "f8"),
        ("stage", "U10"),  # The last step that it reached.
        ("lya", "f8"),  # The chance of Lyman alpha within the range ...
        *((label, "f8") for label in LYA_LABELS),  # ... of each kind of it, anywhere ...
        ("interloper", "f8"),  # ... and of another line.
        ("interloper_label", "U7"),  # The likeliest of those.
        ("cosmic", "f8"),  # The chance of a cosmic ray.
        ("label", "U7"),  # The likeliest of all.
        ("min_prob", "f8"),  # The cut that applies to it.
    ]
)

# Pixels read at a time: few enough to stay in the processor's cache.
_SCAN_PIXELS = 96 * 2751
_FULL_ROWS = 128
_RANGE_MARGIN = 2.0  # Å. A line on the range's very edge may be placed just beyond it.
# Up to this S/N, it may be noise that keeps a peak's odds low, and a richer sample makes up for it.
_MARGINAL_SNR = 5.5
_ROUGH_SCATTER = 1.5  # Of the filtered spectrum, over its noise: more than a misstated ivar gives.
_SIGNIFICANT = 4.7  # Standard deviations that chance seldom reaches in a whole spectrum.
_HIGHEST_FEATURE = 3.0  # Over the continuum: no gap between absorption lines rises further.


@dataclass
class Scan:
    """What one submodel's gate found."""

    peaks: np.ndarray  #: Those for the finder ...
    inputs: Inputs  #: ... and its inputs for them, if there are any.
    too_low: np.ndarray  #: The best peak of each row whose peaks all failed the test of contrast.
    cell_ivar: np.ndarray
    continuum: np.ndarray


@dataclass
class Proposals:
    """All the arms of some rows, and each plan's peaks in them that could be Lyman alpha."""

    rows: np.ndarray
    block: Block
    peaks: list[np.ndarray]

    def index(self, rows: np.ndarray) -> np.ndarray:
        """The places in ``block`` of some of the rows."""
        return np.searchsorted(self.rows, rows)

    def inputs(self, peaks: np.ndarray, plan: Plan) -> Inputs:
        return identifier_inputs(self.block, self.index(peaks["row"]), peaks, plan.spec)


def scan(
    source: Source,
    rows: np.ndarray,
    plan: Plan,
    thin: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Scan:
    """Run the gate over ``rows``, which must not be empty. Training may ``thin`` the peaks."""
    spec, (start, stop) = plan.spec, plan.spec.span
    peaks, zooms, too_low, cells = [], [], [], []
    for chunk in in_chunks(rows, _SCAN_PIXELS // (stop - start)):
        block = read_span(source, chunk, start, stop)
        gated = find_peaks(block, spec, plan.waves, plan.thresholds.gate_snr)
        found, low = gated.peaks, gated.peaks["too_low"]
        found["row"] = chunk[found["row"]]
        peaks.append(thin(found[~low]) if thin else found[~low])
        if len(peaks[-1]):
            zooms.append(
                finder_zooms(block, np.searchsorted(chunk, peaks[-1]["row"]), peaks[-1], spec)
            )
        too_low.append(found[low])
        cells.append((gated.cell_ivar, gated.continuum))
    every = _joined(peaks)
    inputs = finder_inputs(zooms, every, spec) if zooms else {}
    return Scan(every, inputs, _joined(too_low), *map(np.concatenate, zip(*cells)))


def propose(found: Scan, plan: Plan) -> np.ndarray:
    """Which peaks the finder passes. Those are moved, in place, to their tops."""
    if not len(found.peaks):
        return np.zeros(0, bool)
    peaks, output = found.peaks, plan.submodel.run(plan.submodel.finder, found.inputs)
    allowance = np.clip((_MARGINAL_SNR**2 - peaks["snr"] ** 2) / 2, 0, max(plan.boost, 0))
    passed = finder_odds(output) + allowance > plan.thresholds.finder_logit
    top, (start, stop) = _position(peaks, output)[0], plan.spec.span
    peaks["pixel"][passed] = np.clip(np.rint(top[passed]), start, stop - 1)
    return passed


def read_proposals(source: Source, peaks: Sequence[np.ndarray]) -> Iterator[Proposals]:
    """The rows of each plan's proposed ``peaks``, a few at a time."""
    proposed = np.unique(np.concatenate([part["row"] for part in peaks]))
    if len(proposed):
        source.prefetch(proposed)
    for rows in in_chunks(proposed, _FULL_ROWS):
        inside = [part[(part["row"] >= rows[0]) & (part["row"] <= rows[-1])] for part in peaks]
        yield Proposals(rows, read_all(source, rows), inside)


def identify(proposals: Proposals, plans: Sequence[Plan]) -> np.ndarray:
    """A DETECTION for each proposal: what it is, and where its top lies."""
    pairs = zip(proposals.peaks, plans)
    return _joined([_identify(proposals, peaks, plan) for peaks, plan in pairs if len(peaks)])


def as_detections(peaks: np.ndarray, stage: str) -> np.ndarray:
    """What the gate alone knows of ``peaks``."""
    lines = np.zeros(len(peaks), DETECTION)
    lines["row"], lines["snr"], lines["wave"] = peaks["row"], peaks["snr"], wave_of(peaks["pixel"])
    lines["width_pix"], lines["min_prob"] = width_pix(peaks["level"]), 1
    lines["stage"], lines["label"] = stage, "NONE"
    return lines


def finder_odds(output: Output[np.ndarray]) -> np.ndarray:
    """The finder's log odds that each peak is Lyman alpha."""
    no, yes = output.logits.T
    return yes - no


def offset_unit(peaks: np.ndarray) -> np.ndarray:
    """The pixels to one unit of a network's offset: more for a broader peak."""
    return np.maximum(width_pix(peaks["level"]) / 2, 1)


def _identify(proposals: Proposals, peaks: np.ndarray, plan: Plan) -> np.ndarray:
    submodel, spec, lines = plan.submodel, plan.spec, as_detections(peaks, "IDENTIFIER")
    output = submodel.run(submodel.identifier, proposals.inputs(peaks, plan))
    top, error = _position(peaks, output)
    lines["wave"] = wave = wave_of(top)
    lines["wave_err"] = wave_of(top + error * submodel.calibration.error_scale) - wave

    penalty = np.outer(_lost_in_structure(peaks), np.isin(spec.labels, ("LAE", "AGN")))
    boosts = label_boosts(spec, plan.boost) - submodel.thresholds.rough_penalty * penalty
    chances = probabilities(output.logits, submodel.calibration, boosts)
    lines["cosmic"] = chances[:, [label == "COSMIC" for label in spec.labels]].sum(axis=1)
    kinds, others = chances[:, spec.columns(LYA_LABELS)], chances[:, spec.columns(spec.interlopers)]
    start, end = plan.waves
    inside = (wave < end + _RANGE_MARGIN) & ((wave > start - _RANGE_MARGIN) | (start == WAVE_MIN))
    lines["lya"], lines["interloper"] = kinds.sum(axis=1) * inside, others.sum(axis=1)
    for label, chance in zip(LYA_LABELS, kinds.T):
        lines[label] = chance
    lines["interloper_label"] = np.array(spec.interlopers)[others.argmax(axis=1)]
    lines["label"] = np.array(spec.labels)[chances.argmax(axis=1)]
    lines["min_prob"] = plan.thresholds.min_prob
    return lines


def _lost_in_structure(peaks: np.ndarray) -> np.ndarray:
    """Which peaks are no more significant than noise, if the continuum's features are the noise.

    Real stars have features that no simulator draws, so such a peak needs better evidence.
    """
    scatter = peaks["scatter"][
        :, 1
    ]  # Of the whole spectrum; the prominence is against what is near.
    weak = (peaks["prominence"] < _SIGNIFICANT) | (peaks["snr"] < _SIGNIFICANT * scatter)
    rough = (scatter > _ROUGH_SCATTER) & weak
    return rough & (peaks["height"] < _HIGHEST_FEATURE * np.abs(peaks["continuum"]))


def _position(peaks: np.ndarray, output: Output[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The pixel of each line's top, and its uncertainty, from either network's output."""
    unit = offset_unit(peaks)
    return peaks["pixel"] + unit * output.offset, unit * np.exp(output.log_error)


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    """Naming the dtype keeps its alignment, and spares NumPy comparing the fields."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts, dtype=parts[0].dtype)
