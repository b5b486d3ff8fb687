"""Write a folder of figures, quality checks and an inspection page. It opens offline."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from .common import Options, add_candidates, as_strings, new_parser


def parse(options: Sequence[object] | None = None) -> argparse.Namespace:
    parser = new_parser(
        "desi_lae_report", __doc__, "lae-merged.fits --stack stack.fits --outdir report"
    )
    add_candidates(parser)
    parser.add_argument(
        "--outdir", type=Path, required=True, help="the folder; open index.html in it"
    )
    parser.add_argument(
        "--stack",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="from desi_lae_stack",
    )
    parser.add_argument(
        "--validation", type=Path, action="append", metavar="FILE", help="from desi_lae_validate"
    )
    parser.add_argument(
        "--near-misses",
        action="store_true",
        help="of a single catalog, also list the lines that were turned down",
    )
    args = parser.parse_args(as_strings(options))
    args.validation, *others = args.validation or [None]
    if others:
        parser.error("a report shows one --validation")
    return args


def main(args: Options = None) -> int:
    if not isinstance(args, argparse.Namespace):
        args = parse(args)
    from desiutil.log import get_logger

    from ..merge.loading import load_candidates
    from ..report.writing import write_report

    found = load_candidates(args.candidates, args.specprod, args.coadd, args.near_misses)
    write_report(found, args.outdir, args.stack, args.validation)
    get_logger().info("Open %s", args.outdir / "index.html")
    return 0
