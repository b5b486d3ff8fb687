"""Finding the coadds under a folder that need not be a production."""

import os
from fnmatch import fnmatch
from pathlib import Path

from ..errors import LaeError

_PATTERNS = ("coadd-*.fits", "coadd-*.fits.gz")


def coadds_in(paths: list[Path]) -> list[Path]:
    """The files among ``paths`` and the coadds under its folders, each once, by whatever link."""
    found: dict[str, Path] = {}
    for path in paths:
        inside = _coadds_under(path) if os.path.isdir(path) else [path]
        if not inside:
            raise LaeError(f"{path}: no coadd-*.fits in this folder")
        for coadd in inside:
            found.setdefault(os.path.realpath(coadd), coadd)
    return list(found.values())


def _coadds_under(top: Path) -> list[Path]:
    """Links are followed. What cannot be reached might hold coadds, and so is an error."""
    coadds, visited = [], set()
    for folder, folders, files in os.walk(top, onerror=_refuse, followlinks=True):
        if os.path.realpath(folder) in visited:  # Links may form a loop.
            folders.clear()
            continue
        visited.add(os.path.realpath(folder))
        folders.sort()
        for path in (Path(folder, name) for name in sorted(files)):
            is_coadd = any(fnmatch(path.name, pattern) for pattern in _PATTERNS)
            if (is_coadd or not path.suffix) and not os.path.exists(path):
                raise LaeError(f"{path}: a link that leads nowhere")
            if is_coadd:
                coadds.append(path)
    return coadds


def _refuse(error: OSError) -> None:
    raise LaeError(f"{error.filename}: cannot list the folder: {error.strerror}") from error
