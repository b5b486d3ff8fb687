"""One job: a coadd in, its catalog out, unless that is current."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from desiutil.log import get_logger

from .. import targets
from ..errors import LaeError
from ..io.atomic import check_writable, sweep
from ..io.catalog import Provenance, model_cards, read_header, write_catalog
from ..io.coadd import Coadd
from ..io.fits import FitsFile
from ..io.redrock import read_redshifts
from ..model.model import Model
from ..pipeline import search


@dataclass(frozen=True)
class Job:
    """The files of one search."""

    coadd: Path
    redrock: Path | None
    output: Path

    @property
    def size(self) -> int:
        """A measure of the work: the coadd's bytes."""
        try:
            return self.coadd.stat().st_size
        except OSError:
            return 0


@dataclass(frozen=True)
class Settings:
    """What all the jobs of a run share."""

    model: Model
    selection: str = "all"
    overwrite: bool = False


@dataclass(frozen=True)
class Outcome:
    """How a job ended: failed if it has an error, else skipped or written."""

    error: str = ""
    skipped: bool = False
    classes: Counter[str] = field(default_factory=Counter)


def run_job(job: Job, settings: Settings) -> Outcome:
    """Do one job. No failure escapes, so that none can stop the other jobs."""
    try:
        checksum = settings.model.checksum
        wanted = Provenance.of_files(job.coadd, job.redrock, checksum, settings.selection)
        if not settings.overwrite and _provenance(job.output) == wanted:
            sweep(job.output)
            return Outcome(skipped=True)
        check_writable(job.output, [job.coadd, job.redrock])
        catalog = _make_catalog(job, settings, wanted)
        return Outcome(classes=Counter(catalog["LAE_CLASS"].tolist()))
    except LaeError as error:
        return Outcome(str(error))
    except Exception as error:
        get_logger().debug("Traceback for %s", job.coadd, exc_info=True)
        return Outcome(f"{job.coadd}: unexpected {error!r}")


def _provenance(output: Path) -> Provenance | None:
    try:
        with FitsFile(output) as file:
            return Provenance.of_header(read_header(file))
    except LaeError:
        return None


def _make_catalog(job: Job, settings: Settings, provenance: Provenance) -> np.ndarray:
    with Coadd(job.coadd) as coadd:
        if absent := coadd.absent():
            get_logger().warning("%s: going on without %s", job.coadd, ", ".join(absent))
        selected = targets.selected(job.coadd, coadd.fibermap, settings.selection)
        catalog = search(coadd, coadd.fibermap, settings.model, selected=selected)
        if job.redrock:
            targets.fill_redrock(job.redrock, catalog, read_redshifts(job.redrock))
        cards = {name: (value, "") for name, value in coadd.grouping().items()}
    cards["COADDFIL"] = (job.coadd.name, "")
    cards["RRFILE"] = (job.redrock.name if job.redrock else "none", "")
    write_catalog(
        job.output, catalog, {**cards, **model_cards(settings.model), **provenance.cards()}
    )
    return catalog
