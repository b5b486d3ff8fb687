"""Training examples: the networks' inputs for each peak, with the right answers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator

from ..grid import NPIX
from ..model.model import Inputs, Plan, Submodel
from ..model.spec import BROAD_LEVEL
from ..search.detect import Scan, finder_odds, propose, read_proposals, scan
from ..simulate.sample import Sample
from .answers import ANSWER, answers_for, is_lya

_COMPLETE = 0.9
# Every spectrum has several noise peaks at S/N 3. Below the first S/N only some are kept, fewer
# by this power of their growing number, and the loss and the calibration allow for it.
_ALL_KEPT_SNR, _THINNING = 4.5, 0.8
_HARD_ODDS, _EASY_KEPT = -1.5, 0.05  # Every peak with these log odds from the finder is kept.


@dataclass
class Examples:
    """Inputs (float16, to halve the memory) and an ANSWER for each."""

    inputs: Inputs
    answers: np.ndarray

    def __len__(self) -> int:
        return len(self.answers)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Examples":
        inputs = {name: part[chosen] for name, part in self.inputs.items()}
        return Examples(inputs, self.answers[chosen])


#: Given a generator, a maker thins the faint peaks; without one, it keeps them all.
Maker = Callable[[Sample, Plan, Generator | None], Examples]


def join(parts: Iterable[Examples]) -> Examples:
    """All of ``parts`` as one."""
    parts = list(filter(len, parts))
    if not parts:
        return Examples({}, np.zeros(0, ANSWER))
    inputs = {name: np.concatenate([p.inputs[name] for p in parts]) for name in parts[0].inputs}
    return Examples(inputs, np.concatenate([part.answers for part in parts]))


def lenient_plan(submodel: Submodel, gate_snr: float, finder_margin: float) -> Plan:
    """A plan that lets through all that a search with any share of LAEs and this gate would."""
    logit = submodel.thresholds.finder_logit - finder_margin
    cuts = replace(submodel.thresholds, gate_snr=gate_snr, finder_logit=logit)
    return Plan(submodel, submodel.spec.waves, np.inf, cuts)


def finder_examples(sample: Sample, plan: Plan, rng: Generator | None) -> Examples:
    """One example for each peak that the gate finds."""
    found = _scan(sample, plan, rng)
    return _examples(found.inputs, found.peaks, sample, plan, thinned=rng is not None)


def identifier_examples(sample: Sample, plan: Plan, rng: Generator | None) -> Examples:
    """One example for each peak that the finder proposes."""
    found, parts = _scan(sample, plan, rng), []
    passed = propose(found, plan)
    if rng is not None and passed.any():
        # What the finder all but rules out is easy. Skipping it whatever its label biases nothing.
        odds = finder_odds(plan.submodel.run(plan.submodel.finder, found.inputs))
        ease = odds - _log_kept(found.peaks) - _HARD_ODDS
        passed &= rng.random(len(odds)) < np.exp(np.minimum(ease, 0)) + _EASY_KEPT
    for proposals in read_proposals(sample.source, [found.peaks[passed]]):
        (peaks,) = proposals.peaks
        parts.append(_examples(proposals.inputs(peaks, plan), peaks, sample, plan, rng is not None))
        covered = np.count_nonzero(proposals.block.ivar, axis=1) / NPIX
        parts[-1].answers["complete"] = covered[proposals.index(peaks["row"])] > _COMPLETE
    return join(parts)


def _scan(sample: Sample, plan: Plan, rng: Generator | None) -> Scan:
    def thin(peaks: np.ndarray) -> np.ndarray:
        if rng is None:
            return peaks
        lucky = np.log(rng.random(len(peaks)) + 1e-30) < _log_kept(peaks)
        return peaks[lucky | is_lya(peaks, sample.truth[peaks["row"]])]

    return scan(sample.source, np.arange(len(sample.truth)), plan, thin)


def _log_kept(peaks: np.ndarray) -> np.ndarray:
    snr = peaks["snr"] + 0.5 * (peaks["level"] >= BROAD_LEVEL)  # Broad noise peaks are fewer.
    return np.minimum(_THINNING * (snr**2 - _ALL_KEPT_SNR**2) / 2, 0)


def _examples(
    inputs: Inputs, peaks: np.ndarray, sample: Sample, plan: Plan, thinned: bool
) -> Examples:
    answers = answers_for(peaks, sample, plan.spec)
    answers["log_kept"] = _log_kept(peaks) * thinned
    halved = {name: torch.from_numpy(part).half().numpy() for name, part in inputs.items()}
    return Examples(halved, answers)
