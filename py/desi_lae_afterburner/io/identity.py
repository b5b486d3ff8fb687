"""Telling whether a file is still the one that was searched, even after it has been copied.

An identity is a string: the file's size, its modification time in ns and, if it has FITS
checksums, a fingerprint that holds them. Catalogs of format 1 recorded the first two alone.
"""

from pathlib import Path

from ..errors import blaming
from .fits import FitsFile

#: The steps, in ns, to which tar, rsync and network disks round times down.
_TIME_STEPS = (100, 10**3, 10**6, 10**9)
# Editing a file in place can leave its old checksums, so a copy with another time has these
# summed anew. All its HDUs would take several times as long as searching it again.
_SUMMED_HDUS = ("FIBERMAP", "B_FLUX", "BRZ_FLUX", "REDSHIFTS")


def identity(path: Path) -> str:
    """The identity of a FITS file."""
    with FitsFile(path) as file:
        return file.identity


def is_same_file(path: Path, recorded: str) -> bool:
    """Whether ``path`` is the file with the ``recorded`` identity, or a copy of it."""
    with blaming(path, "cannot read the file"):
        status = path.stat()
    size, time, fingerprint = (*recorded.split(), "", "", "")[:3]
    if size != str(status.st_size) or not time.lstrip("-").isdecimal():
        return False
    earlier, later = sorted((int(time), status.st_mtime_ns))
    if earlier == later:
        return True
    rounded = any(earlier == later - later % step for step in _TIME_STEPS)
    if not fingerprint:
        return rounded
    with FitsFile(path) as file:
        if file.fingerprint() != fingerprint:
            return False
        return rounded or all(file.sums_right(name) for name in _SUMMED_HDUS if name in file)
