"""Find Lyman-alpha emitters in DESI coadds, and write one catalog for each coadd."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import LaeError
from .common import Options, add_model, add_specprod, as_strings, at_least, new_parser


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
    what.add_argument(
        "--tile", **many, help="tiles, or 'all': every petal of the last cumulative night"
    )
    what.add_argument("--coadd", type=Path, help="one coadd file; needs --output")
    parser.add_argument(
        "--redrock", type=Path, help="with --coadd (default: the one beside it, if any)"
    )
    parser.add_argument("--output", type=Path, help="with --coadd: the catalog to write")
    parser.add_argument(
        "--survey", default="main", type=str.lower, help="of the pixels (default main)"
    )
    parser.add_argument(
        "--program", default="dark", type=str.lower, help="of the pixels (default dark)"
    )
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
    return args


def main(args: Options = None, comm: Any = None) -> int:
    """Return 0, or raise LaeError. Given ``comm``, share the files among its ranks."""
    if not isinstance(args, argparse.Namespace):
        args = parse(args)
    if args.mpi and comm is None:
        try:
            from mpi4py.MPI import COMM_WORLD
        except (ImportError, RuntimeError) as error:
            raise LaeError(
                "--mpi needs mpi4py and MPI: pip install 'desi_lae_afterburner[mpi]'"
            ) from error
        comm = COMM_WORLD
    from ..run.afterburner import run

    run(args, comm)
    return 0
