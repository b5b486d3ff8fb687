"""What a model's settings must satisfy, since a wrong one would find nothing in silence."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import pairwise

import numpy as np

from ..grid import NPIX, WAVE
from ..search.scalars import SCALARS
from .odds import CUT_BOOSTS, Calibration, Thresholds
from .spec import CELL_PIX, LYA_LABELS, Spec

#: The least and the most of each setting, far beyond any that is of use.
_LIMITS = {
    "gate_snr": (2, 100), "finder_logit": (-50, 50), "min_prob": (0.001, 1), "civ_ratio": (0, 100),
    "civ_sigmas": (0, 100), "maybe_agn": (0, 1), "maybe_cosmic": (0, 1), "rough_penalty": (0, 50),
    "scale": (0.01, 100), "shifts": (-100, 100), "error_scale": (0.01, 100), "cut_steps": (-1, 1),
    "channels": (1, 64), "hidden": (2, 1024), "continuum_say": (0, 100),
    "waves": (WAVE[0], WAVE[-1]), "span": (0, NPIX),
    "max_peaks": (1, 64), "min_separation_pix": (0, 1000), "min_ew": (0, 1000),
    "min_contrast": (0, 100), "min_broad_contrast": (0, 100), "min_prominence": (0, 100),
    "least_contrast": (0, 100), "flank_cells": (1, 64), "broad_discount": (0, 1.5),
    "lowest_snr": (2, 100),
    "zooms": (1, 64), "zoom_bins": (40, 256), "whole_range": (-2, 2), "whole_bins": (16, 1024),
    "companion_bins": (2, 64), "companion_bin_kms": (10, 2000), "sideband_pix": (1, 1000),
    "continuum_bins": (0, 256),
}  # fmt: skip
_MOST_NAMES = 128


def faults(spec: Spec, thresholds: Thresholds, calibration: Calibration) -> Iterator[str]:
    """What is wrong with one submodel's settings."""
    cutouts = spec.cutouts
    settings = vars(spec) | vars(cutouts) | spec.gate._asdict()
    settings |= asdict(thresholds) | asdict(calibration)
    for name, (least, most) in _LIMITS.items():
        values = np.asarray(settings[name], float)
        if not np.all((values >= least) & (values <= most)):
            yield f"{name} is {settings[name]}, not within {least:g} to {most:g}"
    first, last = spec.span
    ratios = [ratio for _, ratio in cutouts.companions]
    counts = map(len, (ratios, spec.labels, cutouts.scalars, cutouts.landmarks))
    agreements = {
        "the span and the range": first % CELL_PIX == 0
        and WAVE[first] <= spec.waves[0] < spec.waves[1] <= WAVE[last - 1],
        "the labels": {*LYA_LABELS} < {*spec.labels} and bool(spec.interlopers),
        "the shifts": len(calibration.shifts) in (0, len(spec.labels)),
        "the cut's steps": len(calibration.cut_steps) == len(CUT_BOOSTS),
        "the inputs": {*cutouts.scalars} <= {*SCALARS}
        and len(cutouts.zooms) == 3
        and max(counts) <= _MOST_NAMES
        and all(0.01 < ratio < 100 for ratio in ratios),
        "the mix": 0 < spec.mix["lae"] < sum(spec.mix.values()) < np.inf
        and all(0 <= share <= 1 for share in spec.enriched.values()),
    }
    yield from (f"impossible values for {what}" for what, holds in agreements.items() if not holds)


def are_contiguous(specs: list[Spec]) -> bool:
    """Whether each submodel's range begins where the one before ends."""
    return bool(specs) and all(a.waves[1] == b.waves[0] for a, b in pairwise(specs))
