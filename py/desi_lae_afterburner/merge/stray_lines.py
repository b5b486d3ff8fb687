"""Finding false lines that many spectra share at one wavelength.

Galaxies crowd in redshift too, so an excess over the nearby wavelengths is not enough. It must also
be something that no structure can be: too narrow, too far flung on the sky, or all in one fiber.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc, erf, pdtrc

from ..lines import C_KMS, LYA
from .significance import FALSE_ALARM, LEAST_EXCESS

#: Half-widths of the windows in which lines are counted, from a centroid's error upward.
_WINDOWS_KMS = (15.0, 25.0, 40.0, 65.0, 100.0, 150.0, 200.0, 300.0, 600.0)
#: A wider window holds nearly all of a real group too, and so cannot tell it from a stray line.
_WIDEST_TELLING_KMS = 200.0
#: The least spread of a real group's Lyman-alpha peaks: their offsets from the galaxies alone
#: scatter by 100 km/s, and the galaxies of a poor group move as fast.
_TIGHTEST_STRUCTURE_KMS = 150.0
#: Nearly all of such a group lies this close to its middle.
_STRUCTURE_REACH_KMS = 500.0
#: The near flank fits inside a narrow-band filter; the far one gives a sparse sample a density.
_NEAR_FLANK_KMS, _FAR_FLANK_KMS = 1500.0, 10_000.0
#: What is left of a flank at the end of the searched range says nothing if it is shorter.
_SHORTEST_FLANK_KMS = 300.0
_FEWEST_LINES = 4
#: A field is larger than a tile, which is far larger than a protocluster: either touches at most 4.
_FIELD_DEG, _FIELDS_OF_A_STRUCTURE = 4.0, 4
#: The flagged stretch reaches this many standard deviations, and no less than this far.
_FLAGGED_SIGMAS, _LEAST_FLAGGED_KMS = 4.0, 60.0
_SIGMA_PER_MAD = 1.4826
#: Once a wavelength is known to be bad, less evidence will do for the lines that remain there.
_KNOWN_WAVELENGTH_CHANCE = 0.01
#: Groups lie this far apart on one axis, so that a single sorted array serves them all.
_GROUP_SPACING_KMS = 1e6
_NOWHERE = -1


@dataclass(frozen=True)
class Lines:
    """The candidates' lines. Wavelengths are given as velocities: see :func:`velocity`."""

    targetid: np.ndarray
    kms: np.ndarray
    first_kms: np.ndarray  #: The range that was searched for each.
    last_kms: np.ndarray
    field: np.ndarray  #: From :func:`sky_field`.


@dataclass(frozen=True)
class StrayLine:
    """Too many of a group's lines at one wavelength."""

    group: int
    wave_min: float
    wave_max: float
    members: np.ndarray  #: Indices of the lines.
    entries: np.ndarray  #: Their places in the ``index`` and ``group`` that were given.
    expected: float

    def needs_more_than(self, explained: np.ndarray) -> bool:
        """Is there still an excess without the lines that ``explained`` marks?"""
        left = np.count_nonzero(~explained[self.members])
        return bool(left and pdtrc(left - 1, self.expected) < _KNOWN_WAVELENGTH_CHANCE)


@dataclass(frozen=True)
class _Window:
    """A window, centred on a line, that holds far more than its flanks suggest."""

    chance: float
    half_kms: float
    centre: int
    density: float  #: Expected lines to a km/s.
    impossible: bool  #: For a structure, by its width or its fiber alone.


def velocity(wave: np.ndarray) -> np.ndarray:
    """Wavelengths on a scale whose differences are km/s."""
    return C_KMS * np.log(wave / LYA)


def sky_field(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """A number for each square of the sky. Unknown positions share one."""
    band = np.floor(dec / _FIELD_DEG)
    along = np.floor(ra * np.cos(np.radians((band + 0.5) * _FIELD_DEG)) / _FIELD_DEG)
    return np.nan_to_num(360 * (band + 90) + along, nan=_NOWHERE).astype(np.int64)


def find_stray_lines(
    lines: Lines, index: np.ndarray, group: np.ndarray, one_fiber: bool = False
) -> Iterator[StrayLine]:
    """Seek stray lines in each group apart. Line ``index[n]`` belongs to ``group[n]``."""
    # In a range no wider than a structure, every line is at "one wavelength".
    wide = (lines.last_kms - lines.first_kms)[index] > 2 * _STRUCTURE_REACH_KMS
    if np.count_nonzero(wide) < _FEWEST_LINES:
        return
    axis = _Axis(lines, index, group, np.flatnonzero(wide))
    limit = FALSE_ALARM / (len(axis.at) * len(_WINDOWS_KMS))
    windows = [w for half in _WINDOWS_KMS for w in _crowded(axis, half, limit, one_fiber)]
    claimed = np.zeros(len(axis.at), bool)
    cleared = {half: claimed.copy() for half in _WINDOWS_KMS}
    for window in sorted(windows, key=lambda w: (w.chance, w.half_kms)):
        if claimed[window.centre]:
            continue
        if not window.impossible:
            if cleared[window.half_kms][window.centre]:
                continue
            if not _far_flung(axis, window, limit):
                # Its neighbors' windows hold much the same lines.
                cleared[window.half_kms][axis.near(window.centre, window.half_kms / 4)] = True
                continue
        low, high = _extent(axis, window)
        claimed[slice(*np.searchsorted(axis.at, (low, high)))] = True
        yield axis.stray_line(window.centre, low, high, window.density)


class _Axis:
    """Every group's lines in order of wavelength, with each target once in a group."""

    def __init__(
        self, lines: Lines, index: np.ndarray, group: np.ndarray, entries: np.ndarray
    ) -> None:
        self.lines, index, group = lines, index[entries], group[entries]
        self._groups, rank = np.unique(group, return_inverse=True)
        at = rank * _GROUP_SPACING_KMS + lines.kms[index]
        order = np.argsort(at, kind="stable")
        self._every_at, self._every_index, self._entries = at[order], index[order], entries[order]
        _, target = np.unique(lines.targetid[index[order]], return_inverse=True)
        once = order[np.sort(np.unique(rank[order] * len(index) + target, return_index=True)[1])]
        self.at, self.index, self._rank = at[once], index[once], rank[once]
        self._share = np.bincount(self._rank) / len(once)
        self._pooled = np.sort(lines.kms[self.index])

    def near(self, centre: int, half_kms: float) -> slice:
        return slice(*np.searchsorted(self.at, self.at[centre] + np.array([-half_kms, half_kms])))

    def others_within(self, centres: np.ndarray, half_kms: float) -> np.ndarray:
        return _between(self.at, self.at[centres] - half_kms, self.at[centres] + half_kms) - 1

    def room(self, centres: np.ndarray) -> np.ndarray:
        """How far the searched range goes on, blueward and redward of each centre."""
        lines, index = self.lines, self.index[centres]
        kms = lines.kms[index]
        return np.array([kms - lines.first_kms[index], lines.last_kms[index] - kms])

    def flanks(
        self, centres: np.ndarray, gap: float, length: float, extra: int = 0, pooled: bool = False
    ) -> np.ndarray:
        """The density on either side of each centre, or NaN past the searched range.

        It is the group's own, with ``extra`` lines added; or the group's share of all groups'.
        """
        among = self._pooled if pooled else self.at
        at = self.lines.kms[self.index[centres]] if pooled else self.at[centres]
        blue, red = spans = np.clip(self.room(centres) - gap, 0, length)
        counts = np.array(
            [_between(among, at - gap - blue, at - gap), _between(among, at + gap, at + gap + red)]
        )
        density = (counts + extra) / np.where(spans < _SHORTEST_FLANK_KMS, np.nan, spans)
        return density * self._share[self._rank[centres]] if pooled else density

    def stray_line(self, centre: int, low: float, high: float, density: float) -> StrayLine:
        """All the lines of ``centre``'s group between two places on this axis."""
        rank = self._rank[centre]
        ends = LYA * np.exp((np.array([low, high]) - rank * _GROUP_SPACING_KMS) / C_KMS)
        inside = slice(*np.searchsorted(self._every_at, (low, high)))
        members, entries = np.unique(self._every_index[inside]), self._entries[inside]
        expected = density * (high - low)
        return StrayLine(int(self._groups[rank]), ends[0], ends[1], members, entries, expected)


def _between(ordered: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.searchsorted(ordered, high) - np.searchsorted(ordered, low)


def _crowded(axis: _Axis, half_kms: float, limit: float, one_fiber: bool) -> list[_Window]:
    """The windows of one width that chance cannot have filled, judged by their densest flank."""
    others = axis.others_within(np.arange(len(axis.at)), half_kms)
    centres = np.flatnonzero(others >= _FEWEST_LINES - 1)
    estimates = (
        axis.flanks(centres, half_kms, _NEAR_FLANK_KMS),
        axis.flanks(centres, half_kms, _NEAR_FLANK_KMS, pooled=True),
        axis.flanks(centres, half_kms, _FAR_FLANK_KMS, extra=1),  # An empty flank is not zero.
    )
    density = np.fmax.reduce(np.concatenate(estimates))
    excess = others[centres] > LEAST_EXCESS * 2 * half_kms * density
    centres, density = centres[excess], density[excess]
    chance = pdtrc(others[centres] - 1, 2 * half_kms * density)
    centres, density, chance = (part[chance < limit] for part in (centres, density, chance))
    impossible = np.zeros(len(centres), bool)
    if half_kms <= _WIDEST_TELLING_KMS:
        impossible = one_fiber | _too_narrow(axis, centres, half_kms)
    return [
        _Window(p, half_kms, centre, rate, sure)
        for p, centre, rate, sure in zip(chance, centres, density, impossible)
    ]


def _too_narrow(axis: _Axis, centres: np.ndarray, half_kms: float) -> np.ndarray:
    """Is the core fuller than that of the tightest real structure, over the same background?"""
    reach = _STRUCTURE_REACH_KMS
    core, total = axis.others_within(centres, half_kms), axis.others_within(centres, reach)
    sparser = np.nan_to_num(axis.flanks(centres, reach, _NEAR_FLANK_KMS)).min(axis=0)
    background = np.minimum(sparser * 2 * reach / total, 1)
    # The end of the searched range may cut a structure in half, which makes it look narrower.
    covered = half_kms * np.where(axis.room(centres).min(axis=0) < reach, 2, 1)
    of_structure = erf(covered / (_TIGHTEST_STRUCTURE_KMS * np.sqrt(2)))
    share = background * half_kms / reach + (1 - background) * of_structure
    return bdtrc(core - 1, total, share) < FALSE_ALARM


def _far_flung(axis: _Axis, window: _Window, limit: float) -> bool:
    """Does the excess remain without the fields that one structure could cover?"""
    lines, inside = axis.lines, axis.index[axis.near(window.centre, window.half_kms)]
    # A search of a narrow range crowds its lines together on any field.
    inside = inside[lines.last_kms[inside] - lines.first_kms[inside] > 2 * _NEAR_FLANK_KMS]
    by_field = np.sort(np.unique(lines.field[inside], return_counts=True)[1])
    left, expected = by_field[:-_FIELDS_OF_A_STRUCTURE].sum(), 2 * window.half_kms * window.density
    return bool(left > LEAST_EXCESS * expected and pdtrc(left - 1, expected) < limit)


def _extent(axis: _Axis, window: _Window) -> tuple[float, float]:
    """The stretch of the axis that holds the stray line with its wings."""
    at = axis.at[axis.near(window.centre, 1.5 * window.half_kms)]
    middle = np.median(at)
    reach = _FLAGGED_SIGMAS * _SIGMA_PER_MAD * np.median(np.abs(at - middle))
    reach = max(np.clip(reach, window.half_kms, 2 * window.half_kms), _LEAST_FLAGGED_KMS)
    return middle - reach, middle + reach
