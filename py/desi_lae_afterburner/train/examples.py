"""Training examples: the networks' inputs for each peak, labelled from the truth."""

import multiprocessing
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from ..grid import NPIX, pixel_of, wave_of
from ..lines import BALMER, C_KMS, CENTRE, LYA, NEIII, OIII
from ..model.model import Inputs, Model
from ..model.spec import LYA_LABELS, Spec
from ..scope import DEFAULT_SCOPE
from ..search.detect import offset_unit, propose, read_proposals, scan
from ..simulate.sample import Sample, draw_kinds, simulate
from ..simulate.sources import TRAINING_KINDS

_SPECTRA_PER_TASK = 1000
_MIN_VISIBLE_SNR = 2.5
_MAX_NOISE_SNR = 7.0
_COMPLETE = 0.9
_NAMED_LINES = [
    *[(CENTRE[name], name) for name in ("OII", "CIV", "CIII", "MGII")],
    *[(wave, "OIII") for wave in OIII],
    *[(wave, "BALMER") for wave in BALMER],
    *[(CENTRE[name], "OTHER") for name in ("NV", "SIIV", "HEII")],
    *[(wave, "OTHER") for wave in (1033.8, 2326.4, 2423.8, 3426.8, NEIII, 3934.8, 4687.0)],
]
_NAMED_WAVES = np.array([wave for wave, _ in _NAMED_LINES])

_ANSWER = np.dtype(
    [
        ("label", "i8"),  # An index of the specification's labels.
        ("is_lya", "?"),
        ("offset", "f4"),  # To the true top, in the networks' units; NaN if there is none.
        ("kind", "U9"),
        ("true_snr", "f4"),
        ("complete", "?"),  # For the identifier: nearly all the spectrum has data.
    ]
)


@dataclass
class Examples:
    """Inputs (float16, to halve the memory) and the right answer for each."""

    inputs: Inputs
    answers: np.ndarray

    def __len__(self) -> int:
        return len(self.answers)

    def __getitem__(self, chosen: np.ndarray) -> "Examples":
        return Examples(
            {name: part[chosen] for name, part in self.inputs.items()}, self.answers[chosen]
        )


Maker = Callable[[Sample, Model], Examples]


def join(parts: Iterable[Examples]) -> Examples:
    """All of ``parts`` as one. Each is copied as it comes, so the memory is not needed twice."""
    buffers, templates = defaultdict[str, bytearray](bytearray), {}
    for part in filter(len, parts):
        templates = {**part.inputs, "answers": part.answers}
        for n, array in templates.items():
            buffers[n] += array.tobytes()
    arrays = {
        n: np.frombuffer(buffers[n], like.dtype).reshape(-1, *like.shape[1:])
        for n, like in templates.items()
    }
    answers = arrays.pop("answers")
    return Examples(arrays, answers)


def finder_examples(sample: Sample, model: Model) -> Examples:
    """One example for each peak that the gate finds."""
    (plan,) = model.plans(DEFAULT_SCOPE)
    found = scan(sample.source, np.arange(len(sample.truth)), plan)
    return _labelled(found.inputs, found.peaks, sample.truth, plan.spec)


def identifier_examples(sample: Sample, model: Model) -> Examples:
    """One example for each peak that the model's finder proposes."""
    (plan,) = model.plans(DEFAULT_SCOPE)
    found = scan(sample.source, np.arange(len(sample.truth)), plan)
    parts = []
    passed = propose(found, plan)
    for proposals in read_proposals(sample.source, [found.peaks[passed]]):
        (peaks,) = proposals.peaks
        parts.append(_labelled(proposals.inputs(peaks, plan), peaks, sample.truth, plan.spec))
        covered = np.count_nonzero(proposals.block.ivar, axis=1) / NPIX
        parts[-1].answers["complete"] = covered[proposals.index(peaks["row"])] > _COMPLETE
    return join(parts) if parts else Examples({}, np.zeros(0, _ANSWER))


def simulated_examples(
    make: Maker, model: Model, mix: Mapping[str, float], size: int, seed: list[int], workers: int
) -> Examples:
    """Examples from ``size`` new spectra. The number of workers does not change them."""
    starts = range(0, size, _SPECTRA_PER_TASK)
    tasks = [([*seed, start], min(_SPECTRA_PER_TASK, size - start)) for start in starts]
    work = partial(_simulate_task, make, model, mix)
    if workers == 1 or len(tasks) == 1:
        return join(map(work, tasks))
    with multiprocessing.get_context("fork").Pool(workers, torch.set_num_threads, (1,)) as pool:
        return join(pool.imap(work, tasks, chunksize=max(min(len(tasks) // (4 * workers), 8), 1)))


def _simulate_task(
    make: Maker, model: Model, mix: Mapping[str, float], task: tuple[list[int], int]
) -> Examples:
    rng = np.random.default_rng(task[0])
    return make(simulate(rng, draw_kinds(rng, mix, task[1]), makers=TRAINING_KINDS), model)


def _labelled(inputs: Inputs, peaks: np.ndarray, truth: np.ndarray, spec: Spec) -> Examples:
    truth, wave = truth[peaks["row"]], wave_of(peaks["pixel"])
    kind = truth["KIND"]
    is_noise = np.isin(kind, ["elg", ""]) & (peaks["snr"] < _MAX_NOISE_SNR)
    labels = np.where(is_noise, spec.labels.index("NOISE"), spec.labels.index("FEATURE"))

    apart_kms = C_KMS * np.abs(wave[:, None] / (1 + truth["Z"][:, None]) / _NAMED_WAVES - 1)
    apart_kms[np.isnan(apart_kms)] = np.inf  # A real spectrum's redshift may be unknown.
    named = (kind != "elg") & (apart_kms.min(axis=1) < 300 + 1.5 * truth["SIGMA"])
    labels[named] = np.array([spec.labels.index(name) for _, name in _NAMED_LINES])[
        apart_kms.argmin(axis=1)
    ][named]

    top = LYA * (1 + truth["Z_LYA"])
    reach_kms = np.where(kind == "qso", 3000, np.maximum(1000, 2 * truth["SIGMA"]))
    # An inspected line has no true S/N (NaN): it is visible, but its exact top is unknown.
    is_lya = (C_KMS * np.abs(wave / top - 1) < reach_kms) & ~(truth["LYA_SNR"] < _MIN_VISIBLE_SNR)
    for name in ("LAE", "AGN", "QSO"):
        labels[is_lya & (kind == name.lower())] = spec.labels.index(name)

    answers = np.zeros(len(peaks), _ANSWER)
    answers["label"], answers["kind"] = labels, kind
    answers["is_lya"] = np.isin(labels, spec.columns(LYA_LABELS))
    answers["true_snr"] = truth["LYA_SNR"]
    offset = (pixel_of(top) - peaks["pixel"]) / offset_unit(peaks)
    answers["offset"] = np.where(is_lya & np.isfinite(truth["LYA_SNR"]), offset, np.nan)
    return Examples({name: part.astype(np.float16) for name, part in inputs.items()}, answers)
