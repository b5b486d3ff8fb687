"""A whole run of the stack: composites, their plot, and a template."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from desiutil.log import get_logger

from ..errors import LaeError
from ..io.atomic import write_bytes
from ..io.candidates import Candidates
from ..io.catalog import MODEL_CARDS
from ..io.fits import Cards
from ..io.outputs import Kind, check_outputs
from ..io.stacks import Stack, Template, write_stacks, write_template
from ..report.plotting import plot_stacks, png
from .bins import bins_of
from .composite import NORMS, RESAMPLES
from .stacking import Method, choose, stack
from .template import make_template


@dataclass(frozen=True)
class Request:
    """What to stack, and how."""

    classes: Sequence[str]
    keep_warnings: bool
    bin_by: str | None
    edges: Sequence[float] | None
    method: Method


def make_products(
    candidates: Candidates, request: Request, output: Path, template_path: Path | None
) -> None:
    """Nothing is written until all of it has been made."""
    plot = output.parent / f"{Path(output.name.removesuffix('.gz')).stem}.png"
    outputs = [(output, Kind.COMPOSITE), (plot, Kind.FIGURE)]
    outputs += [(template_path, Kind.TEMPLATE)] if template_path else []
    check_outputs(outputs, [candidates.path])

    rows = choose(candidates.rows, request.classes, request.keep_warnings)
    name = "+".join(dict.fromkeys(request.classes))
    whole = {name: np.ones(len(rows), bool)}
    bins = bins_of(rows, request.bin_by, request.edges) if request.bin_by else whole
    made = stack(candidates, rows, bins | whole if template_path else bins, request.method)
    stacks = [one for one in made if one.label in bins]
    if not stacks:
        raise LaeError(f"{candidates.path}: no candidates in any bin")
    template = _template(candidates, rows, made, name) if template_path else None
    picture = png(plot_stacks(stacks))

    write_stacks(output, stacks, NORMS[request.method.norm][1], _cards(candidates, request.method))
    write_bytes(plot, picture)
    if template and template_path:
        write_template(template_path, template, "AGN" if request.classes[0] == "AGN" else "LAE")
    clipped, data = (sum(one.table[name].sum() for one in stacks) for name in ("NCLIPPED", "NSPEC"))
    get_logger().info(
        "Stacked %d targets, and clipped %.2f%% of their data as lone lines; wrote %s",
        sum(one.size for one in stacks),
        100 * clipped / max(data, 1),
        ", ".join(str(path) for path, _ in outputs),
    )


def _template(candidates: Candidates, rows: np.ndarray, made: list[Stack], name: str) -> Template:
    """For the range that was searched, and for any forced rows beyond it."""
    (everything,) = (one for one in made if one.label == name)
    ends = [*candidates.zrange, *rows["Z_LYA"]]
    return make_template(everything.table, (np.nanmin(ends), np.nanmax(ends)))


def _cards(candidates: Candidates, method: Method) -> Cards:
    named = [card for card in ("MODEL", "MODELSUM") if card in candidates.header]
    return {
        **{card: (candidates.header[card], MODEL_CARDS[card]) for card in named},
        "ZCOLUMN": (method.redshift, "Defines the rest frame"),
        "NBOOT": (RESAMPLES, "Bootstrap resamples"),
        "CLIPPED": (method.clip, "Lines of a single spectrum were taken out"),
    }
