"""Merging the coadds' catalogs: all the candidates, and one row for each row of a zcatalog."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from desiutil.log import get_logger

from ..datamodel.catalog import ALGORITHM_VERSION, CANDIDATE_CLASSES, CATALOG, JOINED, LaeWarn
from ..datamodel.columns import copy_columns, dtype_of, empty_table
from ..datamodel.merged import CANDIDATES, COADDS, TARGETING
from ..errors import LaeError, blaming
from ..io import catalog as catalog_io
from ..io.atomic import check_writable, write_atomically
from ..io.candidates import CANDIDATES_HDU, COADDS_HDU, set_origin
from ..io.fits import Cards, FitsFile, TableHdu, create
from ..io.production import Production, Unit
from ..io.spool import Spool
from ..io.zcatalog import Keys, Zcatalog
from ..spectra import in_chunks
from ..targets import locate
from .inventory import Entry, examine, reject_minority_models, units_of

_MOST_LISTED = 100


@dataclass
class _Harvest:
    """What has been gathered from the catalogs so far."""

    candidates: list[np.ndarray] = field(default_factory=list)
    sizes: dict[Unit, int] = field(default_factory=dict)

    def read(self, entry: Entry) -> np.ndarray:
        with FitsFile(entry.catalog) as file:
            catalog = catalog_io.read_table(file, catalog_io.HDU, CATALOG, "an LAE catalog")
        self.sizes[entry.unit] = len(catalog)
        return catalog

    def keep_candidates(self, entry: Entry, catalog: np.ndarray, rows: np.ndarray) -> None:
        """Keep the LAEs and AGN among ``rows``, with their targeting from the coadd."""
        rows = np.unique(rows[np.isin(catalog["LAE_CLASS"][rows], CANDIDATE_CLASSES)])
        if not len(rows):
            return
        found = empty_table(CANDIDATES, len(rows))
        with FitsFile(entry.coadd) as coadd:
            wanted = ["TARGETID", *(column.name for column in TARGETING)]
            copy_columns(found, slice(None), coadd.table("FIBERMAP", "a coadd", wanted, rows=rows))
            if not entry.unit.survey:  # A tile's are in one header or another, if anywhere.
                cards = {**coadd.header("FIBERMAP"), **entry.header}
                survey, program = cards.get("SURVEY"), cards.get("PROGRAM") or cards.get("FAPRGRM")
                named = replace(
                    entry.unit, survey=str(survey or "").lower(), program=str(program or "").lower()
                )
                entry = replace(entry, unit=named)
        copy_columns(found, slice(None), catalog.take(rows))
        set_origin(found, entry.unit)
        self.candidates.append(found)


def merge_units(
    production: Production, units: list[Unit], output: Path, allow_missing: bool
) -> None:
    """Write the candidates of ``units``."""
    entries = [examine(production, unit) for unit in units]
    _check(entries, output, allow_missing)
    harvest = _Harvest()
    for entry in entries:
        if not entry.problem:
            catalog = harvest.read(entry)
            harvest.keep_candidates(entry, catalog, np.arange(len(catalog)))
    tables, cards = _summary(entries, harvest), _cards(production, entries)
    write_atomically(output, lambda path: create(path, tables, cards))
    _log_result(output, tables)


def merge_zcatalog(
    production: Production, path: Path, output: Path, allow_missing: bool, join: bool
) -> None:
    """Write the candidates in a zcatalog, and a row for each of its rows."""
    check_writable(output, [path])
    with ExitStack() as stack:
        zcatalog = stack.enter_context(Zcatalog(path))
        if join and (clash := [c.name for c in JOINED if c.name in zcatalog.names]):
            raise LaeError(
                f"{path}: it already has a column {clash[0]}; join the original zcatalog"
            )
        keys = zcatalog.keys()
        groups = [
            [examine(production, u) for u in units_of(production, group)] for group in keys.units
        ]
        entries = [entry for group in groups for entry in group]
        _check(entries, output, allow_missing)

        with blaming(output, "cannot write the output"):
            scratch = stack.enter_context(TemporaryFile(dir=output.parent))  # A kill leaves none.
            spool, harvest = Spool(zcatalog.size, dtype_of(CATALOG), scratch), _Harvest()
            _refuse_or_warn(_match(keys, groups, harvest, spool), allow_missing)
        candidates, coadds = summary = _summary(entries, harvest)
        cards = dict(_cards(production, entries))
        cards |= {"ZCATFILE": (path.name, ""), "ZCATID": (zcatalog.identity, "Its bytes and mtime")}

        def write(temporary: Path) -> None:
            if join:
                create(temporary, [zcatalog.extended(JOINED, spool), *summary], cards)
                zcatalog.append_other_hdus(temporary)
            else:
                matched = TableHdu("ZCATALOG_LAE", CATALOG, spool)
                create(temporary, [candidates, matched, coadds], cards)

        write_atomically(output, write)
    _log_result(output, summary)


def _match(keys: Keys, groups: list[list[Entry]], harvest: _Harvest, spool: Spool) -> list[str]:
    """Spool an answer for every row of a zcatalog; describe those that sound catalogs lack."""
    order, problems = np.argsort(keys.groups, kind="stable"), []
    places_of = np.split(order, np.cumsum(np.bincount(keys.groups))[:-1])
    for unit, group, places in zip(keys.units, groups, places_of):
        left = _spool_group(group, places, keys.targetids, harvest, spool)
        if len(left) and not any(entry.problem for entry in group):
            name = (
                f"Tile {unit.number}"
                if unit.grouping == "tile"
                else f"{unit.survey}/{unit.program}"
            )
            where, first = group[0].catalog if len(group) == 1 else name, keys.targetids[left[0]]
            problems.append(
                f"{where}: lacks {len(left)} of the zcatalog's targets, such as {first}"
            )
    return problems


def _spool_group(
    group: list[Entry], places: np.ndarray, targetids: np.ndarray, harvest: _Harvest, spool: Spool
) -> np.ndarray:
    """Give the zcatalog's rows ``places`` their answers; flag and return those that have none."""
    places = places[np.argsort(targetids[places])]
    wanted, matched = targetids[places], np.zeros(len(places), bool)
    for entry in group:
        if entry.problem:
            continue
        catalog = harvest.read(entry)
        # Look only at the stretches of ``wanted`` that this catalog's targets occupy.
        starts, stops = (
            np.searchsorted(wanted, catalog["TARGETID"], side) for side in ("left", "right")
        )
        counts = stops - starts
        rows = np.repeat(np.arange(len(catalog)), counts)
        hits = np.arange(len(rows)) + np.repeat(starts - (np.cumsum(counts) - counts), counts)
        rows, hits = rows[~matched[hits]], hits[~matched[hits]]
        matched[hits] = True
        spool.put(places[hits], catalog.take(rows))
        harvest.keep_candidates(entry, catalog, rows)
    for part in in_chunks(places[~matched], 100_000):
        blank = empty_table(CATALOG, len(part))
        blank["TARGETID"], blank["LAE_WARN"] = targetids[part], LaeWarn.NO_CATALOG
        spool.put(part, blank)
    return places[~matched]


def _check(entries: list[Entry], output: Path, allow_missing: bool) -> None:
    check_writable(output, (path for entry in entries for path in (entry.coadd, entry.catalog)))
    reject_minority_models(entries)
    _refuse_or_warn([entry.problem for entry in entries if entry.problem], allow_missing)


def _refuse_or_warn(problems: list[str], allow_missing: bool) -> None:
    if allow_missing:
        for problem in problems:
            get_logger().warning("Left out: %s", problem)
    elif problems:
        advice = "rerun desi_lae_afterburner, or pass --allow-missing"
        if len(problems) == 1:
            raise LaeError(f"{problems[0]} ({advice})")
        more = [f"... and {len(problems) - _MOST_LISTED} more"] * (len(problems) > _MOST_LISTED)
        heading = f"{len(problems)} catalogs cannot be merged ({advice}):"
        raise LaeError("\n".join([heading, *problems[:_MOST_LISTED], *more]))


def _summary(entries: list[Entry], harvest: _Harvest) -> list[TableHdu]:
    dtype = dtype_of(CANDIDATES)
    parts: Iterable[np.ndarray] = [np.zeros(0, dtype), *harvest.candidates]
    candidates = np.concatenate([part.view(f"V{dtype.itemsize}") for part in parts]).view(dtype)
    best_first = np.lexsort((-candidates["LYA_SNR"], candidates["LAE_WARN"] != 0))
    ids = candidates["TARGETID"][best_first]
    candidates["LAE_PRIMARY"][best_first[locate(ids, ids)]] = True
    coadds = empty_table(COADDS, len(entries))
    for n, entry in enumerate(entries):
        set_origin(coadds[n : n + 1], entry.unit)
        coadds["NROWS"][n], coadds["MERGED"][n] = (
            harvest.sizes.get(entry.unit, 0),
            not entry.problem,
        )
    return [
        TableHdu(CANDIDATES_HDU, CANDIDATES, [candidates]),
        TableHdu(COADDS_HDU, COADDS, [coadds]),
    ]


def _cards(production: Production, entries: list[Entry]) -> Cards:
    headers = [entry.header for entry in entries if not entry.problem]
    selections = {header["SELECT"] for header in headers}
    return {
        **{
            card: (h[card], note)
            for h in headers[:1]
            for card, note in catalog_io.MODEL_CARDS.items()
        },
        "LAEALGO": (ALGORITHM_VERSION, "Algorithm version"),
        "SELECT": (selections.pop() if len(selections) == 1 else "mixed", "Target selection"),
        "PRODDIR": (str(production.root.resolve()), ""),
        "NMISSING": (len(entries) - len(headers), "Catalogs left out"),
    }


def _log_result(output: Path, summary: list[TableHdu]) -> None:
    (candidates,), (coadds,) = (table.pieces for table in summary)
    counts = len(candidates), candidates["GOOD_LAE"].sum(), coadds["MERGED"].sum()
    get_logger().info(
        "Wrote %s: %d candidates, %d of them GOOD_LAE, from %d catalogs", output, *counts
    )
