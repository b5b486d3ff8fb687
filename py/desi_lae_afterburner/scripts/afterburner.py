"""Find Lyman-alpha emitters in DESI coadds, and write one catalog for each coadd."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..run.launcher import join_mpi, launched_tasks
from ..run.request import OneFile, PartOfProduction, Request
from .common import (
    Options,
    add_model,
    add_scope,
    add_specprod,
    as_strings,
    at_least,
    new_parser,
    scope_of,
)


def number_or_all(text: str) -> int | str:
    return "all" if text.lower() == "all" else at_least(0)(text)


def parse(options: Sequence[object] | None = None) -> argparse.Namespace:
    parser = new_parser(
        "desi_lae_afterburner", __doc__, "--healpix all --outdir $SCRATCH/lae --mp 32"
    )
    what = parser.add_mutually_exclusive_group(required=True)
    many: dict[str, Any] = {"nargs": "+", "type": number_or_all, "metavar": "N"}
    what.add_argument("--healpix", **many, help="healpix numbers, or 'all'")
    what.add_argument("--uniqpix", **many, help="uniqpix numbers, or 'all'")
    what.add_argument("--tile", **many, help="tiles, or 'all': each petal's last cumulative night")
    what.add_argument("--coadd", type=Path, help="one coadd file; needs --output")
    parser.add_argument(
        "--redrock", type=Path, help="with --coadd (default: the one beside it, if any)"
    )
    parser.add_argument("--output", type=Path, help="with --coadd: the catalog to write")
    parser.add_argument(
        "--survey", type=str.lower, help="or 'all' (default main for pixels, all for tiles)"
    )
    parser.add_argument(
        "--program", type=str.lower, help="or 'all' (default dark for pixels, all for tiles)"
    )
    parser.add_argument("--night", **many, help="with --tile: these cumulative nights, or 'all'")
    add_specprod(parser)
    parser.add_argument(
        "--outdir", type=Path, help="mirror the tree here (default: beside the coadds)"
    )
    parser.add_argument(
        "--target_selection",
        choices=["all", "elg"],
        default="all",
        type=str.lower,
        help="the rows to search; others are kept and flagged (default all)",
    )
    add_scope(parser)
    parser.add_argument(
        "--redshifts",
        type=Path,
        metavar="FILE",
        help="a table of TARGETID and Z: measure Lyman alpha there, found or not",
    )
    add_model(parser)
    how = parser.add_mutually_exclusive_group()
    how.add_argument(
        "--mp", type=at_least(1), default=1, metavar="N", help="processes on this node"
    )
    how.add_argument("--mpi", action="store_true", help="share the files among MPI ranks")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="for the networks")
    parser.add_argument(
        "--overwrite", action="store_true", help="redo outputs that are current too"
    )
    args = parser.parse_args(as_strings(options))
    if args.coadd and (args.outdir or not args.output):
        parser.error("--coadd needs --output, and takes no --outdir")
    if not args.coadd and (args.output or args.redrock):
        parser.error("--output and --redrock go with --coadd; for a production, use --outdir")
    if args.night and not args.tile:
        parser.error("--night goes with --tile")
    return args


def request_of(args: argparse.Namespace) -> Request:
    how = args.target_selection, args.redshifts, args.overwrite, args.mp, args.device
    return Request(_files_of(args), args.model, scope_of(args), *how)


def _files_of(args: argparse.Namespace) -> OneFile | PartOfProduction:
    if args.coadd:
        return OneFile(args.coadd, args.output, args.redrock)
    grouping = "tile" if args.tile else "uniqpix" if args.uniqpix else "healpix"
    numbers = getattr(args, grouping)
    return PartOfProduction(
        grouping,
        None if "all" in numbers else numbers,
        args.survey or ("all" if args.tile else "main"),
        args.program or ("all" if args.tile else "dark"),
        "all" if "all" in (args.night or ()) else args.night,
        args.specprod,
        args.outdir,
    )


def main(args: Options = None, comm: Any = None) -> int:
    """Return 0, or raise LaeError. Given ``comm``, share the files among its ranks."""
    if not isinstance(args, argparse.Namespace):
        args = parse(args)
    request = request_of(args)
    if args.mpi and comm is None:
        comm = join_mpi()
    from desiutil.log import get_logger

    from ..run.afterburner import run

    everything = isinstance(request.files, PartOfProduction) and request.files.numbers is None
    if everything and comm is None and launched_tasks() > 1:
        get_logger().warning(
            "Without --mpi, each of the %d tasks does all the work", launched_tasks()
        )
    run(request, comm)
    return 0
