"""Inspection labels: prospect's CSV, the report's export, or any table of TARGETID, class and z."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
from desiutil.log import get_logger

from ..errors import LaeError
from ..lines import LYA
from ..scope import DEFAULT_SCOPE, Scope
from .user_tables import UserTable, read_user_table

#: A target's agreed label. KIND is lae, agn or qso if it shows Lyman alpha, else "none".
#: OUTSIDE marks Lyman alpha beyond the searched range: no line to find, and no negative either.
LABEL = np.dtype([("TARGETID", "i8"), ("KIND", "U9"), ("Z", "f8"), ("OUTSIDE", "?")])

_HEADINGS = {
    "class": ["best_spectype", "vi_spectype", "class", "label", "lae_class", "spectype"],
    "z": ["best_z", "vi_z", "z", "redshift", "z_lya"],
    "quality": ["best_quality", "vi_quality", "quality"],
    "redrock_class": ["redrock_spectype"],
    "redrock_z": ["redrock_z"],
    "inspector": ["inspector", "vi_scanner"],
    "time": ["time"],
    "coadd": ["coadd"],
    "comment": ["comment"],
}
_FORMAT_1_EXPORT = {"targetid": "targetid", "class": "class", "z": "z", "comment": "comment"}
_LYA_KINDS = {
    "lae": "lae", "lya": "lae", "galaxy": "lae", "agn": "agn", "qso": "qso", "quasar": "qso",
}  # fmt: skip
_OTHER_CLASSES = {
    "none", "star", "interloper", "oii", "elg", "noise", "artefact", "artifact", "cosmic",
}  # fmt: skip
# On DESI's scale of quality, 0 is "nothing there", and 2.5 or more is secure.
_DESI_QUALITIES, _SECURE_QUALITY = ("best_quality", "vi_quality"), 2.5
_LOWEST_LYA_Z = 1.9  # Below it, not even a broad line's wing is in the spectrum.
_HIGHEST_Z = 10
_SAME_REDSHIFT = 0.01  # In dz / (1 + z).
_EDGE_ANGSTROM = 2.0  # A line found at the range's end may be measured this far past it.
_IDS_TO_A_LINE = 50
_LONG_AGO = datetime.min.replace(tzinfo=timezone.utc)


@dataclass(frozen=True)
class _Vote:
    kind: str
    z: float

    def agrees(self, other: "_Vote") -> bool:
        near = abs(self.z - other.z) < _SAME_REDSHIFT * (1 + self.z)
        return self.kind == other.kind and (near or self.kind == "none")


@dataclass(frozen=True)
class _Grade:
    """One row of a file."""

    table: UserTable
    row: int
    vote: _Vote | None  #: None if it is unsure, or was cleared.

    @property
    def time(self) -> datetime:
        text = self.table.text("time", self.row)
        try:
            time = datetime.fromisoformat(text.replace("Z", "+00:00")) if text else _LONG_AGO
        except ValueError:
            raise LaeError(
                f"{self.table.place(self.row)}: TIME {text!r} is not like 2027-01-31T17:05:00Z, "
                "so the newest grade cannot be told: export it again"
            ) from None
        return time if time.tzinfo else time.replace(tzinfo=timezone.utc)

    @property
    def coadd(self) -> str:
        return self.table.text("coadd", self.row)


def read_labels(
    paths: Sequence[Path], known: np.ndarray | None = None, scope: Scope = DEFAULT_SCOPE
) -> np.ndarray:
    """One LABEL for each target on which most inspectors agree, sorted by TARGETID.

    If ``known`` lists the TARGETIDs that have spectra, only those are returned.
    """
    votes, names = _read_votes(paths, known), ", ".join(map(str, paths))
    agreed = {targetid: _majority(votes[targetid]) for targetid in sorted(votes)}
    disputed = [targetid for targetid, vote in agreed.items() if not vote]
    labels = np.array([(t, vote.kind, vote.z, False) for t, vote in agreed.items() if vote], LABEL)
    if known is not None:
        labels = labels[np.isin(labels["TARGETID"], known)]
    (start, end), wave = scope.waves, LYA * (1 + labels["Z"])
    beyond = (wave < start - _EDGE_ANGSTROM) | (wave > end + _EDGE_ANGSTROM)
    labels["OUTSIDE"] = beyond & (labels["KIND"] != "none")

    unseen = len(votes) - len(disputed) - len(labels)
    counts = f"{len(disputed)} disputed and {unseen} not in the coadds"
    for first in range(0, len(disputed), _IDS_TO_A_LINE):
        listed = " ".join(map(str, disputed[first : first + _IDS_TO_A_LINE]))
        get_logger().warning("Inspectors disagree on TARGETID %s", listed)
    if not len(labels):
        raise LaeError(f"{names}: no usable label: of {len(votes)} secure ones, {counts}")
    get_logger().info(
        "%s: %d labelled targets, %d of them with Lyman alpha outside z = %g-%g; left out %s",
        *(names, len(labels), labels["OUTSIDE"].sum(), *scope.zrange, counts),
    )
    return labels


def _read_votes(paths: Sequence[Path], known: np.ndarray | None) -> dict[int, list[_Vote]]:
    """The votes on each target that has any."""
    grades: dict[tuple[int, object], list[_Grade]] = defaultdict(list)
    for path in dict.fromkeys(paths):
        table = read_user_table(path, _HEADINGS, "class")
        for row, targetid in enumerate(table.targetids(known).tolist()):
            grades[targetid, _inspector(table, row)].append(_Grade(table, row, _vote(table, row)))
    # The page takes over the grades of format 1, so its later exports repeat or correct them.
    regraded = {
        targetid for (targetid, _), own in grades.items() if "time" in own[0].table.headings
    }
    votes: dict[int, list[_Vote]] = defaultdict(list)
    for (targetid, _), own in grades.items():
        if targetid in regraded and own[0].table.headings == _FORMAT_1_EXPORT:
            get_logger().info("%s: a later export replaces this", own[0].table.place(own[0].row))
            continue
        for vote in _opinions(own):
            votes[targetid].append(vote)
    return votes


def _inspector(table: UserTable, row: int) -> object:
    """Who graded a row. The report's unnamed rows are one person's; other such rows, anyone's."""
    name = table.text("inspector", row).casefold()
    return name if name or {"inspector", "time"} <= table.headings.keys() else (table.path, row)


def _opinions(grades: list[_Grade]) -> list[_Vote]:
    """What one person now says of a target: one vote, unless their newest grades conflict."""
    if len(grades) > 1:
        newest: dict[str, datetime] = defaultdict(lambda: _LONG_AGO)
        for grade in grades:
            newest[grade.coadd] = max(newest[grade.coadd], grade.time)
        # A grade that names no coadd is of them all.
        newest_of_all, newest_unplaced = max(newest.values()), newest[""]
        grades = [
            grade
            for grade in grades
            if grade.time
            == (max(newest[grade.coadd], newest_unplaced) if grade.coadd else newest_of_all)
        ]
    opinions: list[_Vote] = []
    for grade in grades:
        if grade.vote and not any(map(grade.vote.agrees, opinions)):
            opinions.append(grade.vote)
    return opinions


def _vote(table: UserTable, row: int) -> _Vote | None:
    """What one inspection says, or None if it is not secure."""
    name = table.text(_or_redrocks(table, "class", row), row).lower()
    quality = table.number("quality", row) if "quality" in table.headings else math.inf
    if quality == 0 and table.headings["quality"] in _DESI_QUALITIES:
        return _Vote("none", math.nan)
    if name in ("", "unsure") or not quality >= _SECURE_QUALITY:
        return None
    z, place = table.number(_or_redrocks(table, "z", row), row), table.place(row)
    if not -1 <= z < _HIGHEST_Z and not math.isnan(z):  # -1 is a common way to say "none".
        raise LaeError(f"{place}: {z} is not a redshift")
    if name in _OTHER_CLASSES:
        return _Vote("none", z if name in ("oii", "star") and z > -1 else math.nan)
    if name not in _LYA_KINDS:
        known = ", ".join(sorted([*_LYA_KINDS, *_OTHER_CLASSES, "unsure"])).upper()
        raise LaeError(f"{place}: unknown class {name.upper()!r}; use one of {known}")
    if not z > -1:
        raise LaeError(f"{place}: class {name.upper()} needs a redshift")
    if name in ("lae", "lya") and z < _LOWEST_LYA_Z:
        raise LaeError(f"{place}: an LAE cannot be seen at z = {z}: is that Redrock's redshift?")
    return _Vote(_LYA_KINDS[name] if z >= _LOWEST_LYA_Z else "none", z)


def _or_redrocks(table: UserTable, name: str, row: int) -> str:
    """The field to read: in prospect, a blank means that the inspector agreed with Redrock."""
    agreed = table.headings.get(name, "").startswith("vi_") and not table.text(name, row)
    return f"redrock_{name}" if agreed else name


def _majority(votes: list[_Vote]) -> _Vote | None:
    party = max(([other for other in votes if vote.agrees(other)] for vote in votes), key=len)
    if 2 * len(party) <= len(votes):
        return None
    redshifts = sorted(vote.z for vote in party if not math.isnan(vote.z)) or [math.nan]
    return _Vote(party[0].kind, redshifts[len(redshifts) // 2])
