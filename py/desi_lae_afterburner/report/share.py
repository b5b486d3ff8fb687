"""The share of LAEs among the searched targets, as the search's own probabilities tell it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, pdtr

from ..io.candidates import Candidates
from ..scope import Scope
from .checks import FALSE_ALARM

#: A share that is wrong by less moves the odds of Lyman alpha too little to matter.
FAR_FACTOR = 3.0
_SUREST = 1e-7  # LAE_PROB is a float32, which rounds anything nearer to 1.
_ITERATIONS = 200


@dataclass(frozen=True)
class Share:
    """The estimate for the coadds that were searched with one scope."""

    scope: Scope
    searched: int
    estimate: float

    @property
    def is_far(self) -> bool:
        """Off the given share by FAR_FACTOR, and by more than a small sample's luck."""
        count, given = self.estimate * self.searched, self.scope.lae_share * self.searched
        if count > FAR_FACTOR * given:
            return bool(count >= 1 and 1 - pdtr(round(count) - 1, given) < FALSE_ALARM)
        return bool(FAR_FACTOR * count < given and pdtr(round(count), given) < FALSE_ALARM)


def estimate_share(listed: np.ndarray, total: float, searched: int, given: float) -> float:
    """The most likely share, by expectation-maximization.

    Of ``searched`` targets, whose LAE_PROB for the share ``given`` sum to ``total``, some have the
    ``listed`` values. The rest are taken to share what is left of that sum. As a few of them may
    hold it all, their part can fall with the share but cannot rise.
    """
    rest = max(searched - len(listed), 0)
    chances = np.append(listed.astype(float), (total - listed.sum(dtype=float)) / max(rest, 1))
    evidence = logit(np.clip(chances, 0, 1 - _SUREST)) - logit(given)
    share = given
    for _ in range(_ITERATIONS):
        revised = expit(evidence + logit(min(share, 1 - _SUREST)))
        share = (revised[:-1].sum() + rest * np.clip(chances[-1], 0, revised[-1])) / searched
    return float(share)


def shares(found: Candidates) -> list[Share]:
    """One for each scope; none for a selection or a format-1 file, which lack the counts."""
    coadds, rows, results = found.coadds, found.rows, []
    for scope in found.scopes if found.kind != "selection" else ():
        values = np.array([coadds[name] for name in ("LAE_SHARE", "ZMIN", "ZMAX")]).T
        same = np.isclose(values, (scope.lae_share, *scope.zrange)).all(axis=1)
        same &= (coadds["NSEARCHED"] > 0) & (coadds["NFORCED"] <= 0)  # Those were chosen by hand.
        if searched := int(coadds["NSEARCHED"][same].sum()):
            listed = same[rows["COADD_INDEX"]] & ~np.isin(rows["LAE_CLASS"], ("AGN", "QSO"))
            total = float(coadds["SUM_LAE_PROB"][same].sum())
            estimate = estimate_share(rows["LAE_PROB"][listed], total, searched, scope.lae_share)
            results.append(Share(scope, searched, estimate))
    return results
