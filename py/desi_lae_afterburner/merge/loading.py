"""Candidates from any file that holds some, for the commands that go on to their spectra."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import LaeError
from ..io.candidates import Candidates, is_single_catalog, read_candidates
from ..io.origins import CoaddFinder
from ..io.searches import examine_file
from .gathering import Gatherer
from .merging import merged_cards
from .primary import elect_primary


def load_candidates(
    path: Path, specprod: str | None = None, coadds: Sequence[Path] = (), near_misses: bool = False
) -> Candidates:
    """Read a merged file or a selection from it; or merge one catalog, with its ``near_misses``.

    ``specprod`` and ``coadds``, which are files or folders, say where the spectra now are.
    """
    if not is_single_catalog(path):
        candidates = read_candidates(path, specprod, coadds)
        elect_primary(candidates.rows)  # A selection may lack a target's best row.
        return candidates
    finder = CoaddFinder(specprod, coadds)
    search = examine_file(path, finder, alone=True)
    if search.problem:
        raise LaeError(search.problem)
    gatherer = Gatherer([search], None, near_misses)
    gatherer.add(search)
    tables = gatherer.finish()
    header = {card: value for card, (value, _) in merged_cards([search], None, gatherer).items()}
    header["LAEFMT"] = search.cards.get("LAEFMT", 1)
    return Candidates(tables.rows, tables.coadds, tables.pile_ups, path, "catalog", header, finder)
