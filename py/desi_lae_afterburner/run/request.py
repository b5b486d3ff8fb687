"""What a run of the afterburner is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..scope import DEFAULT_SCOPE, Scope


@dataclass(frozen=True)
class OneFile:
    """A coadd anywhere, and its catalog."""

    coadd: Path
    output: Path
    redrock: Path | None = None  #: By default, the one beside the coadd, if there is one.


@dataclass(frozen=True)
class PartOfProduction:
    """Some pixels or tiles of a production."""

    grouping: str
    numbers: Sequence[int] | None  #: None for all that there are.
    survey: str  #: Or "all", as ``program`` and ``nights`` may be.
    program: str
    nights: Sequence[int] | str | None = None  #: Of tiles. None for each petal's last.
    specprod: str | None = None
    outdir: Path | None = None


@dataclass(frozen=True)
class Request:
    """The files to search, and how."""

    files: OneFile | PartOfProduction
    model: Path | None = None
    scope: Scope = DEFAULT_SCOPE
    selection: str = "all"
    redshifts: Path | None = None  #: A table of targets to measure, found or not.
    overwrite: bool = False
    processes: int = 1
    device: str = "cpu"
