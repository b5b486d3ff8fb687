"""A report's folder, which is replaced all at once or not at all, and the files that go in it."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np

from ..datamodel.columns import empty_table
from ..datamodel.validation import BY_DEPTH, HDUS
from ..errors import blaming
from .catalog import check_sums, read_header, read_table
from .fits import FitsFile
from .outputs import Kind, check_output, kind_of

_ASSETS = Path(__file__).parents[1] / "data" / "report"
INDEX, PAGE, SCRIPT, STYLE = "index.html", "inspect.html", "inspect.js", "style.css"
CANDIDATES = "data/candidates.js"
_DRAFT = ".desi_lae_report."
#: The names that an earlier report may have left. A copy under any other name is the user's.
_LEFTOVER = re.compile(
    r"data/spectra-[0-9a-f]+\.js|figures/(redshifts|luminosities|redrock|elg_quality|wavelengths"
    r"|colors|image|profiles|forced|composite_\d+|completeness|prediction|redshift_errors|roc)\.png"
)
_CANNOT = "cannot write the report"


@dataclass(frozen=True)
class Validation:
    """What the report shows of a file from ``desi_lae_validate``."""

    path: Path
    header: dict[str, Any]
    figures: np.ndarray
    curves: np.ndarray
    injections: np.ndarray
    by_depth: np.ndarray  #: Empty in format 1.


def read_validation(path: Path) -> Validation:
    what = "a file from desi_lae_validate"
    with FitsFile(path) as file:
        header = read_header(file, "CURVES", what)
        for name in filter(file.__contains__, HDUS):
            check_sums(file, name)
        tables = [read_table(file, n, HDUS[n], what) for n in ("FIGURES", "CURVES", "INJECTIONS")]
        by_depth = empty_table(BY_DEPTH, 0)
        if "BY_DEPTH" in file:
            by_depth = read_table(file, "BY_DEPTH", BY_DEPTH, what)
    figures, curves, injections = tables
    return Validation(path, header, figures, curves, injections, by_depth)


def read_asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


class Draft:
    """A report's files, held aside until all of them have been made."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder, self._scratch = folder, scratch
        self._files: dict[str, Path] = {}

    def add(self, name: str, content: bytes | str) -> None:
        """``name`` is the file's path within the report."""
        if os.path.lexists(self._folder / name):
            check_output(self._folder / name, _kind_for(name))
        path = self._files.setdefault(name, self._scratch / f"new-{len(self._files)}")
        if isinstance(content, str):
            content = content.encode(errors="replace")  # A file's name need not be UTF-8.
        with blaming(self._folder / name, _CANNOT):
            path.write_bytes(content)

    def publish(self) -> None:
        """Move the new files in and the old ones out. If a move fails, all are moved back."""
        moves = []
        for n, name in enumerate([*self._files, *self._leftovers()]):
            if os.path.lexists(self._folder / name):
                moves.append((self._folder / name, self._scratch / f"old-{n}"))
            if name in self._files:
                moves.append((self._files[name], self._folder / name))
        done = []
        try:
            for source, target in moves:
                target.parent.mkdir(exist_ok=True)
                os.replace(source, target)
                done.append((source, target))
        except BaseException:
            for source, target in reversed(done):
                os.replace(target, source)
            raise

    def _leftovers(self) -> Iterator[str]:
        for path in (*self._folder.glob("data/*.js"), *self._folder.glob("figures/*.png")):
            name = path.relative_to(self._folder).as_posix()
            if name in self._files or not _LEFTOVER.fullmatch(name):
                continue
            if kind_of(path) == _kind_for(name):
                yield name


@contextmanager
def new_report(folder: Path) -> Iterator[Draft]:
    """A draft that replaces the report in ``folder`` if the block ends well."""
    for name in (INDEX, PAGE, SCRIPT, STYLE, CANDIDATES):
        if name == INDEX or os.path.lexists(folder / name):
            check_output(folder / name, Kind.REPORT)
    with blaming(folder, _CANNOT):
        for abandoned in folder.glob(f"{_DRAFT}*.part"):  # A live twin then fails, and says so.
            shutil.rmtree(abandoned, ignore_errors=True)
        scratch = Path(mkdtemp(".part", _DRAFT, folder))
    try:
        draft = Draft(folder, scratch)
        yield draft
        with blaming(folder, _CANNOT):
            draft.publish()
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _kind_for(name: str) -> Kind:
    return Kind.FIGURE if name.endswith(".png") else Kind.REPORT
