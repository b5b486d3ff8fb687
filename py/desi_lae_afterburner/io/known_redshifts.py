"""The table of ``--redshifts``: targets to measure at a redshift that is known from elsewhere."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from desiutil.log import get_logger

from ..errors import LaeError
from ..grid import WAVE
from ..lines import LYA
from .user_tables import read_user_table

_HEADINGS = {"z": ["z", "z_lya", "redshift"]}
_HIGHEST_Z = 20  # Beyond it, a number is a wavelength or has lost its decimal point.


@dataclass(frozen=True)
class KnownRedshifts:
    """One redshift of Lyman alpha for each of some targets, sorted by TARGETID."""

    path: Path
    targetids: np.ndarray
    z: np.ndarray
    checksum: str  #: Of the values, so the same however the table was saved.

    def of(self, targetids: np.ndarray) -> np.ndarray:
        """The redshift of each target, or NaN."""
        ids = targetids.astype(np.int64)
        at = np.minimum(np.searchsorted(self.targetids, ids), len(self.targetids) - 1)
        return np.where(self.targetids[at] == ids, self.z[at], np.nan)


def read_known_redshifts(path: Path, warn: bool = True) -> KnownRedshifts:
    """Read the rows at whose redshift Lyman alpha is on DESI's grid, and ``warn`` of the rest."""
    table = read_user_table(path, _HEADINGS, needed="z")
    ids, z = table.targetids(), table.numbers("z")
    for row in np.flatnonzero(z > _HIGHEST_Z)[:1]:
        raise LaeError(f"{table.place(row)}: {z[row]:g} is not a redshift")
    low, high = WAVE[[0, -1]] / LYA - 1
    usable, limits = (low <= z) & (z <= high), f"a redshift of {low:.3f}-{high:.3f}"
    if not usable.any():
        raise LaeError(f"{path}: no row has {limits}, at which DESI sees Lyman alpha")
    if warn and not usable.all():
        get_logger().warning(
            "%s: not measured, for want of %s; %d such rows in all",
            *(table.place(int(np.argmin(usable))), limits, np.sum(~usable)),
        )
    rows = np.flatnonzero(usable)
    _, first, target = np.unique(ids[rows], return_index=True, return_inverse=True)
    for row in rows[z[rows] != z[rows[first]][target]][:1]:
        raise LaeError(f"{table.place(row)}: TARGETID {ids[row]} is repeated with another redshift")
    ids, z = ids[rows[first]], z[rows[first]]
    return KnownRedshifts(
        path, ids, z, hashlib.sha256(ids.tobytes() + z.tobytes()).hexdigest()[:32]
    )
