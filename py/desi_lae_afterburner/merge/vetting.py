"""Refusing a merge whose catalogs are missing, stale, or do not belong together."""

from collections import Counter
from dataclasses import replace

from desiutil.log import get_logger

from ..datamodel.catalog import ALGORITHM_VERSION, FORMAT_VERSION
from ..errors import LaeError
from ..io.searches import Search

_MOST_LISTED = 100


def vet(searches: list[Search], allow_missing: bool) -> list[Search]:
    """``searches``, with a problem noted on each that another model or version made."""
    makers = Counter((s.made.algorithm, s.made.model) for s in searches if not s.problem)
    if makers:  # Of equally common ones, the latest version wins.
        algorithm, model = max(makers, key=lambda maker: (makers[maker], maker[0]))
        searches = [_unless_made_by(search, algorithm, model) for search in searches]
    problems = [search.problem for search in searches if search.problem]
    refuse_or_warn(problems, allow_missing, nothing_left=not makers)
    _note_limits([search for search in searches if not search.problem])
    return searches


def refuse_or_warn(problems: list[str], allow_missing: bool, nothing_left: bool = False) -> None:
    """Even ``allow_missing`` does not let an empty merge pass for a result."""
    if allow_missing and not nothing_left:
        for problem in problems:
            get_logger().warning("Left out: %s", problem)
    elif problems:
        advice = "rerun desi_lae_afterburner, or pass --allow-missing"
        if nothing_left:
            advice = "nothing is left to merge: rerun desi_lae_afterburner"
        if len(problems) == 1:
            raise LaeError(f"{problems[0]} ({advice})")
        more = [f"... and {len(problems) - _MOST_LISTED} more"] * (len(problems) > _MOST_LISTED)
        heading = f"{len(problems)} catalogs cannot be merged ({advice}):"
        raise LaeError("\n".join([heading, *problems[:_MOST_LISTED], *more]))


def _unless_made_by(search: Search, algorithm: int, model: str) -> Search:
    made = search.made
    if search.problem or (made.algorithm, made.model) == (algorithm, model):
        return search
    cause = f"made by model {made.model[:8]}, but the rest by {model[:8]}"
    if made.algorithm != algorithm:
        cause = f"made by another version: algorithm {made.algorithm}, but the rest by {algorithm}"
    return replace(search, problem=f"{search.catalog}: {cause}")


def _note_limits(usable: list[Search]) -> None:
    log = get_logger()
    if usable and (
        usable[0].made.algorithm < ALGORITHM_VERSION
        or usable[0].cards.get("LAEFMT", 1) < FORMAT_VERSION
    ):
        log.warning(
            "The catalogs are from an earlier release, and columns added since are unmeasured; "
            "rerun desi_lae_afterburner to fill them"
        )
    if alone := [search for search in usable if search.lacks_coadd]:
        bare = sum(not search.fibermap_file for search in alone)
        log.warning(
            "%d catalogs, such as %s, are merged without their coadds, and may be stale%s",
            *(len(alone), alone[0].catalog),
            f"; {bare} get no targeting, no fibers and no check of their fibers" * (bare > 0),
        )
