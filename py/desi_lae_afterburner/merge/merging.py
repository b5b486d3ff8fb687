"""Merging the coadds' catalogs: all the candidates, and one row for each row of a zcatalog."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from desiutil.log import get_logger

from ..datamodel.catalog import ALGORITHM_VERSION, CATALOG
from ..datamodel.columns import dtype_of
from ..datamodel.merged import ADDED, MATCHED
from ..errors import LaeError, blaming
from ..io.candidates import Tables
from ..io.catalog import MODEL_CARDS, RED_CARDS, SCOPE_CARDS
from ..io.fits import Cards, TableHdu, write_tables
from ..io.listing import ALL
from ..io.origins import path_to_text
from ..io.outputs import Kind, check_output
from ..io.searches import Search
from ..io.spool import Spool, scratch_beside
from ..io.zcatalog import HDU as ZCATALOG_HDU
from ..io.zcatalog import MATCHED_HDU, Zcatalog
from .gathering import Gatherer
from .inventory import Inventory
from .matching import Answers, Matcher, decide_rows
from .primary import has_candidate_class
from .vetting import refuse_or_warn, vet

_OWN_KINDS = Kind.MERGED | Kind.JOINED
_MOST_PILE_UPS_LOGGED = 20


@dataclass(frozen=True)
class Settings:
    """What every merge is told."""

    output: Path
    allow_missing: bool = False
    near_misses: bool = False


def merge_searched(
    inventory: Inventory,
    settings: Settings,
    grouping: str | None = None,
    survey: str = ALL,
    program: str = ALL,
) -> None:
    """Write the candidates of all that has been searched, or of one part of it."""
    check_output(settings.output, _OWN_KINDS)
    searches = inventory.searched(grouping, survey, program)
    if not searches:
        raise LaeError(
            f"{inventory.folder}: no LAE catalogs; give the afterburner's --outdir as --indir"
        )
    searches = vet(searches, settings.allow_missing)
    gatherer = Gatherer(searches, inventory.root, settings.near_misses)
    for search in searches:
        if not search.problem:
            gatherer.add(search)
    tables = gatherer.finish()
    cards = merged_cards(searches, inventory.root, gatherer)
    write_tables(settings.output, tables.hdus(), cards)
    _log_result(settings.output, tables)


def merge_zcatalog(inventory: Inventory, settings: Settings, path: Path, join: bool) -> None:
    """Write the candidates in a zcatalog, and a row for each of its rows."""
    output = settings.output
    check_output(output, _OWN_KINDS, [path])
    with Zcatalog(path) as zcatalog, scratch_beside(output) as scratch:
        if join and (clash := [c.name for c in ADDED if c.name in zcatalog.names]):
            raise LaeError(
                f"{path}: it already has a column {clash[0]}; join the original zcatalog"
            )
        if join:
            zcatalog.check_columns(ZCATALOG_HDU, zcatalog.names)
        spool = Spool(zcatalog.size, dtype_of(CATALOG), scratch)
        tables, answers, cards = _answer(inventory, settings, zcatalog, spool)
        if join:
            zcatalog.write_joined(output, ADDED, answers, tables.hdus(), cards)
        else:
            candidates, *others = tables.hdus()
            write_tables(
                output, [candidates, TableHdu(MATCHED_HDU, MATCHED, answers), *others], cards
            )
    _log_result(output, tables)


def merged_cards(searches: list[Search], root: Path | None, gatherer: Gatherer) -> Cards:
    """The header of a merge. A model's keyword on which the catalogs differ is left out."""
    usable = [search for search in searches if not search.problem]
    made, cards = [search.made for search in usable], {}
    for card, comment in (MODEL_CARDS | RED_CARDS).items():
        values = [search.cards[card] for search in usable if card in search.cards]
        if values and (card == "MODEL" or len(set(values)) == 1):  # A model may have two names.
            cards[card] = (values[0], comment)
    if made:
        cards["ZMIN"] = (min(each.scope.zrange[0] for each in made), SCOPE_CARDS["ZMIN"])
        cards["ZMAX"] = (max(each.scope.zrange[1] for each in made), SCOPE_CARDS["ZMAX"])
    if root:
        cards["PRODDIR"] = (path_to_text(root.resolve()), "")
    selections = {each.selection for each in made}
    return {
        **cards,
        "LAEALGO": (made[0].algorithm if made else ALGORITHM_VERSION, "Algorithm version"),
        "SELECT": (selections.pop() if len(selections) == 1 else "mixed", "Target selection"),
        "NMISSING": (len(searches) - len(usable), "Catalogs left out"),
        **gatherer.cards(),
    }


def _answer(
    inventory: Inventory, settings: Settings, zcatalog: Zcatalog, spool: Spool
) -> tuple[Tables, Answers, Cards]:
    keys = zcatalog.keys()
    by_group = [inventory.holding(group) for group in keys.groups]
    searches = vet([search for own in by_group for search in own], settings.allow_missing)
    vetted = iter(searches)
    gatherer = Gatherer(searches, inventory.root, settings.near_misses)
    matcher = Matcher(keys, gatherer, spool)
    with blaming(settings.output, "cannot write the output"):
        lacking = matcher.match([list(islice(vetted, len(own))) for own in by_group])
    refuse_or_warn(lacking, settings.allow_missing, matcher.unanswered == zcatalog.size)
    places, candidates = matcher.links()
    wanted, index = np.unique(candidates, return_inverse=True)
    tables = gatherer.finish(wanted)
    answers = Answers(zcatalog, spool, *decide_rows(keys, places, tables.rows, index))
    if not zcatalog.z_column:
        get_logger().warning("%s has no Z_BEST or Z: Z_WITH_LAE takes Z_RR instead", zcatalog.path)
    cards = {
        **merged_cards(searches, inventory.root, gatherer),
        "ZCATFILE": (zcatalog.path.name, ""),
        "ZCATID": (zcatalog.identity, "Bytes, mtime, hash"),
    }
    return tables, answers, cards


def _log_result(output: Path, tables: Tables) -> None:
    log, rows = get_logger(), tables.rows
    flagged = tables.pile_ups[tables.pile_ups["FLAGGED"]]
    for pile_up in flagged[np.argsort(-flagged["NFOUND"])[:_MOST_PILE_UPS_LOGGED]]:
        waves = f" at {pile_up['WAVE_MIN']:.1f}-{pile_up['WAVE_MAX']:.1f} A"
        log.warning(
            "PILE_UP, %s: %d candidates%s, where %.1f are expected",
            *(pile_up["PLACE"], pile_up["NFOUND"], waves * (pile_up["KIND"] == "WAVELENGTH")),
            pile_up["EXPECTED"],
        )
    found, piled_up = has_candidate_class(rows).sum(), np.count_nonzero(rows["PILE_UP_ID"] >= 0)
    log.info(
        "Wrote %s: %d candidates, %d of them GOOD_LAE%s%s, from %d catalogs",
        *(output, found, rows["GOOD_LAE"].sum()),
        f" and {piled_up} in pile-ups" if piled_up else "",
        f", and {len(rows) - found} forced rows or near misses" if len(rows) > found else "",
        tables.coadds["MERGED"].sum(),
    )
