"""From an identifier's logits to chances, for the share of LAEs and the range that were asked."""

from dataclasses import dataclass, replace

import numpy as np

from ..scope import Scope
from .spec import Spec

#: The boosts at which a calibration states how the cut on LAE_PROB moves.
CUT_BOOSTS = (-2.3, 0.0, 2.3, 4.6, 6.9)
#: However rich the sample, a line needs odds of nearly two to one; a sure one is always accepted.
CUT_LIMITS = (0.63, 0.99)


@dataclass(frozen=True)
class Thresholds:
    """The cuts that turn the networks' outputs into classes."""

    gate_snr: float = 5.0  #: Matched-filter S/N at which the finder sees a peak.
    finder_logit: float = -3.0  #: The finder's log odds at which the other arms are read.
    min_prob: float = 0.9  #: LAE_PROB at which a line is Lyman alpha.
    civ_ratio: float = 0.15  #: CIV/Lyman alpha above which a source is an AGN ...
    civ_sigmas: float = 2.5  #: ... by this many standard deviations.
    maybe_agn: float = 0.3  #: The chance of an active nucleus at which an LAE is flagged.
    maybe_cosmic: float = 1.0  #: The same for the chance that a resolved line is a cosmic ray.
    #: Taken from the log odds of a narrow line that does not stand out from a rough continuum.
    rough_penalty: float = 0.0


@dataclass(frozen=True)
class Calibration:
    """What takes an identifier from its training mix of sources to its specification's."""

    scale: float = 1.0
    shifts: tuple[float, ...] = ()  #: One for each label; none means zeros.
    error_scale: float = 1.0
    cut_steps: tuple[float, ...] = (0.0,) * len(CUT_BOOSTS)  #: Added to ``min_prob`` at each.


def boost_of(spec: Spec, scope: Scope) -> float:
    """ln of how much likelier an LAE is, at any one wavelength, than in ``spec``'s own mix."""
    others = sum(spec.mix.values()) - spec.mix["lae"]
    own = spec.mix["lae"] / others / np.ptp(spec.waves)
    asked = scope.lae_share / (1 - scope.lae_share) / np.ptp(scope.waves)
    return round(float(np.log(asked / own)), 9)  # Exactly 0 for the mix itself.


def label_boosts(spec: Spec, boost: float) -> np.ndarray:
    """What a boost of the LAEs adds to each label's logit."""
    enriched = np.array([spec.enriched.get(label, 0.0) for label in spec.labels])
    boosts = np.log1p(enriched * np.expm1(max(boost, 0)))
    boosts[spec.labels.index("LAE")] = boost
    return boosts


def boosted_thresholds(
    spec: Spec, thresholds: Thresholds, calibration: Calibration, boost: float
) -> Thresholds:
    """The gate and the cut where LAEs are ``boost`` likelier. A peak's log odds are S/N² / 2."""
    deeper = np.sqrt(max(thresholds.gate_snr**2 - 2 * max(boost, 0), spec.gate.lowest_snr**2))
    step = float(np.interp(boost, CUT_BOOSTS, calibration.cut_steps))
    cut = thresholds.min_prob
    return replace(
        thresholds,
        gate_snr=min(float(deeper), thresholds.gate_snr),
        min_prob=float(np.clip(cut + step, *CUT_LIMITS)) if step else cut,
    )


def probabilities(
    logits: np.ndarray, calibration: Calibration, boosts: np.ndarray | float = 0.0
) -> np.ndarray:
    """The chance of each label."""
    logits = calibration.scale * logits.astype(np.float64) + np.add(calibration.shifts or 0, boosts)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
