"""From a request to its jobs."""

import os
from dataclasses import dataclass, field
from itertools import islice

from desiutil.log import get_logger

from ..errors import LaeError
from ..io.atomic import check_writable
from ..io.listing import list_pixels, list_tiles
from ..io.production import Production, beside, plain_or_gzipped
from ..io.tiles import tile_program_by_place
from .job import Job
from .request import OneFile, PartOfProduction


@dataclass
class Plan:
    """The jobs, and a message on each thing asked for that could not be reached."""

    jobs: list[Job] = field(default_factory=list)
    unreachable: list[str] = field(default_factory=list)


def make_plan(files: OneFile | PartOfProduction) -> Plan:
    return Plan([_single_job(files)]) if isinstance(files, OneFile) else _production_plan(files)


def _single_job(files: OneFile) -> Job:
    coadd = plain_or_gzipped(files.coadd)
    if os.path.isdir(coadd):
        raise LaeError(f"{coadd}: a folder, not a coadd; for a production, use --specprod")
    redrock = plain_or_gzipped(files.redrock) if files.redrock else beside(coadd, "redrock")
    wanted = bool(files.redrock) or os.path.lexists(redrock)
    if not wanted and os.path.exists(coadd):
        get_logger().info("No redrock file beside the coadd: the _RR columns stay empty")
    return Job(coadd, redrock if wanted else None, files.output, *tile_program_by_place(coadd))


def _production_plan(part: PartOfProduction) -> Plan:
    production = Production.named(part.specprod, part.outdir)
    if part.grouping == "tile":
        found = list_tiles(production, part.numbers, part.survey, part.program, nights=part.nights)
    else:
        found = list_pixels(production, part.grouping, part.numbers, part.survey, part.program)
    if not found.keys and not found.unreachable:
        raise LaeError(
            f"{production.root}: no {part.grouping} coadds of survey {part.survey}, "
            f"program {part.program}" + (", on those nights" if part.nights else "")
        )
    jobs = []
    for key in found.keys:
        coadd = production.coadd(key)
        files = coadd, beside(coadd, "redrock"), production.catalog(coadd)
        jobs.append(Job(*files, key.survey, key.program, named_by_us=True))
    _check_tree(production, jobs)
    return Plan(jobs, found.unreachable)


def _check_tree(production: Production, jobs: list[Job]) -> None:
    """Fail once, not once for each pixel, if no catalog could be written."""
    new = (job for job in jobs if os.path.exists(job.coadd) and not os.path.exists(job.output))
    for job in islice(new, 1):
        try:
            check_writable(job.output)
        except LaeError as error:
            if not (os.path.isdir(production.outdir) and os.access(production.outdir, os.W_OK)):
                raise LaeError(f"{error}: choose a writable --outdir") from error
