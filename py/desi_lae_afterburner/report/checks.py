"""Checks for false lines that show only in the whole sample: the merge's pile-ups, and ripples."""

from dataclasses import dataclass, field

import numpy as np

from ..datamodel.catalog import LaeWarn
from ..grid import STEP
from ..io.candidates import Candidates
from .gathering import in_sample
from .names import counted

#: The chance that the ripple check raises an alarm on a clean sample.
FALSE_ALARM = 1e-3
_STRIDES_PIX = (1, 2, 4, 8, 16, 32)
_LEAST_RIPPLE = 0.05
#: With fewer lines, not even a ripple as deep as the counts would have a chance under FALSE_ALARM.
_LEAST_FOR_RIPPLE = int(4 * np.log(len(_STRIDES_PIX) / FALSE_ALARM)) + 1
#: Over fewer periods, the rise and fall of a narrow band would itself pass for a ripple.
_LEAST_PERIODS = 20
_PILE_UPS = {
    "WAVELENGTH": "Pile-up at one wavelength",
    "FIBER": "Pile-up in one fiber",
    "NEIGHBOR": "Pile-up beside bright neighbors",
    "PETAL": "Excess in one petal",
    "TILE": "Excess in one tile",
}


@dataclass(frozen=True)
class Alarm:
    place: str
    text: str
    rows: np.ndarray  #: The indices of its candidates.


@dataclass(frozen=True)
class Check:
    name: str
    alarms: list[Alarm] = field(default_factory=list)
    why_not: str = ""  #: Why it was not run, if it was not.


def run_checks(found: Candidates) -> list[Check]:
    """All the checks. Pile-ups are the merge's, which saw every target and no user's cut."""
    sample = np.flatnonzero(in_sample(found.rows))
    return [
        *(_pile_ups(found, kind, name) for kind, name in _PILE_UPS.items()),
        ripples(found.rows["LINE_WAVE"][sample], sample),
    ]


def _pile_ups(found: Candidates, kind: str, name: str) -> Check:
    if found.kind == "selection":
        flagged = (found.rows["LAE_WARN"] & LaeWarn.PILE_UP.value != 0) & (
            found.rows["PILE_UP_KIND"] == kind
        )
        text = f"the merge flagged {flagged.sum():,} of the selected rows"
        alarms = [Alarm(name, text, np.flatnonzero(flagged))] if flagged.any() else []
        return Check(name, alarms, "this is a selection; see the report of the whole merged file")
    if not found.checked(kind):
        if found.header.get("LAEFMT") == 1 and found.kind == "merged":
            return Check(name, why_not="an earlier release merged this file; merge again")
        needs = "fibers and photometry" if kind == "NEIGHBOR" else "fibers and tiles"
        return Check(name, why_not=f"the merge did not have the coadds' {needs}")
    pile_ups = found.pile_ups[found.pile_ups["KIND"] == kind]
    return Check(name, [_alarm(row, np.flatnonzero(found.members(row))) for row in pile_ups])


def _alarm(row: np.void, members: np.ndarray) -> Alarm:
    place = str(row["PLACE"])
    if row["KIND"] == "WAVELENGTH":
        place = f"{row['WAVE_MIN']:.0f}–{row['WAVE_MAX']:.0f} Å in {place}"
    effect = "flagged PILE_UP" if row["FLAGGED"] else "not flagged: depth or targeting may be why"
    among = f" among {counted(row['NTARGETS'], 'target')}" if row["NTARGETS"] >= 0 else ""
    text = (
        f"{counted(row['NFOUND'], 'candidate')}{among}, "
        f"where {row['EXPECTED']:.1f} are expected; {effect}"
    )
    return Alarm(place[:1].upper() + place[1:], text, members)


def ripples(waves: np.ndarray, indices: np.ndarray) -> Check:
    """Rayleigh's test at the period of each stride of the gate and the networks."""
    name, alarms, tested = "Ripple in wavelength", [], False
    for stride in _STRIDES_PIX if len(waves) >= _LEAST_FOR_RIPPLE else ():
        period = stride * STEP
        # A narrow range, or one pile-up, also gives strength: leave out the range's part periods,
        # and cap each period's weight at the usual.
        cycles = waves // period
        whole = (cycles > cycles.min()) & (cycles < cycles.max())
        _, cycle, counts = np.unique(cycles[whole], return_inverse=True, return_counts=True)
        if whole.sum() < _LEAST_FOR_RIPPLE or len(counts) < _LEAST_PERIODS:
            continue
        weights, tested = np.minimum(np.median(counts) / counts[cycle], 1), True
        phases = np.exp(2j * np.pi * waves / period)
        mean = np.average(phases[whole], weights=weights)
        chance = np.exp(-weights.sum() * abs(mean) ** 2) * len(_STRIDES_PIX)
        if chance < FALSE_ALARM and 2 * abs(mean) > _LEAST_RIPPLE:
            on_crests = indices[(phases / mean).real > 0]
            text = f"the counts ripple by {2 * abs(mean):.0%}"
            alarms.append(
                Alarm(f"Crests of a period of {counted(stride, 'pixel')}", text, on_crests)
            )
    return Check(
        name, alarms, "" if tested else "there are too few candidates, or wavelengths, to tell"
    )
