"""One job: a coadd in, its catalog out, unless that is current."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from threading import Thread

import numpy as np
from desiutil.log import get_logger

from .. import targets
from ..errors import LaeError
from ..io.atomic import sweep
from ..io.catalog import NO_FILE, Provenance, model_cards, sound_provenance, write_catalog
from ..io.coadd import Coadd, fetch_span, is_worth_reading_ahead, read_ahead
from ..io.fits import Cards
from ..io.known_redshifts import KnownRedshifts
from ..io.outputs import Kind, check_output
from ..io.redrock import read_redrock
from ..model.model import Model
from ..pipeline import measure_at, search
from ..scope import Scope


@dataclass(frozen=True)
class Job:
    """The files of one search."""

    coadd: Path
    redrock: Path | None
    output: Path
    survey: str = ""  #: With ``program``, where the production gives them.
    program: str = ""
    named_by_us: bool = False  #: Then what is at ``output`` and is not FITS is a ruined catalog.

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
    scope: Scope
    selection: str
    redshifts: KnownRedshifts | None
    overwrite: bool

    @cached_property
    def scanned(self) -> tuple[int, int]:
        """The pixels of the grid that are read for every row."""
        plans = self.model.plans(self.scope)
        return plans[0].spec.span[0], plans[-1].spec.span[1]

    @cached_property
    def cards(self) -> Cards:
        table = self.redshifts.path.name if self.redshifts else NO_FILE
        return {**model_cards(self.model, self.scope), "ZLIST": (table, "Table of --redshifts")}

    def provenance(self, coadd: str, redrock: str) -> Provenance:
        """That of a catalog made now, from files with these identities."""
        redshifts = self.redshifts.checksum if self.redshifts else NO_FILE
        made_by = self.model.checksum, self.selection
        return Provenance(coadd, redrock, *made_by, scope=self.scope, redshifts=redshifts)


@dataclass(frozen=True)
class Outcome:
    """How a job ended: failed if it has an error, else skipped or written."""

    error: str = ""
    skipped: bool = False
    classes: Counter[str] = field(default_factory=Counter)
    forced: tuple[int, ...] = ()  #: The targets of ``--redshifts`` that it had.


def run_job(job: Job, upcoming: Job | None, settings: Settings) -> Outcome:
    """Do one job, and fetch the next one's spectra. No failure escapes to stop the other jobs."""
    try:
        if not settings.overwrite and _is_current(job, settings):
            sweep(job.output)
            return Outcome(skipped=True)
        inputs = [job.coadd, job.redrock, settings.redshifts.path if settings.redshifts else None]
        check_output(
            job.output, Kind.CATALOG | Kind.OTHER if job.named_by_us else Kind.CATALOG, inputs
        )
        with _reading_ahead(upcoming, settings):
            return _make_catalog(job, settings)
    except LaeError as error:
        return Outcome(str(error))
    except Exception as error:
        get_logger().debug("Traceback for %s", job.coadd, exc_info=True)
        return Outcome(f"{job.coadd}: unexpected {error!r}")


def _is_current(job: Job, settings: Settings) -> bool:
    made = sound_provenance(job.output)
    if not made or made != settings.provenance(
        made.coadd, made.redrock if job.redrock else NO_FILE
    ):
        return False
    return not made.changed_input(job.coadd, job.redrock)


@contextmanager
def _reading_ahead(job: Job | None, settings: Settings) -> Iterator[None]:
    """Wait for the disk in a thread, while this one computes."""
    if not job or not is_worth_reading_ahead(job.coadd):
        yield
        return
    thread = Thread(target=read_ahead, args=(job.coadd, *settings.scanned))
    thread.start()
    try:
        yield
    finally:
        thread.join()


def _make_catalog(job: Job, settings: Settings) -> Outcome:
    with Coadd(job.coadd) as coadd:
        fetch_span(coadd, *settings.scanned)
        if absent := coadd.absent():
            get_logger().warning("%s: going on without %s", job.coadd, ", ".join(absent))
        redrock, redrock_identity = read_redrock(job.redrock) if job.redrock else (None, NO_FILE)
        catalog, forced = _search(coadd, settings)
        if redrock is not None:
            targets.fill_redrock(job.redrock, catalog, redrock)
        cards = {
            **coadd.origin_cards(job.redrock, job.survey, job.program),
            **settings.cards,
            **settings.provenance(coadd.identity, redrock_identity).cards(),
        }
    write_catalog(job.output, catalog, cards)
    return Outcome(classes=Counter(catalog["LAE_CLASS"].tolist()), forced=tuple(forced.tolist()))


def _search(coadd: Coadd, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """The catalog, and the TARGETIDs in it that were measured at a given redshift."""
    fibermap, ids = coadd.fibermap, coadd.fibermap["TARGETID"]
    selected = targets.selected(coadd.path, fibermap, settings.selection)
    if not settings.redshifts:
        return search(coadd, fibermap, settings.model, settings.scope, selected), ids[:0]
    z = settings.redshifts.of(ids)
    catalog = measure_at(coadd, fibermap, z, settings.model, settings.scope, selected)
    return catalog, ids[np.isfinite(z)]
