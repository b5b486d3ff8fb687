"""Merge the afterburner's catalogs into one list of candidates, and match them to a zcatalog."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from .common import Options, add_specprod, as_strings, new_parser


def parse(options: Sequence[object] | None = None) -> argparse.Namespace:
    example = "--zcatalog zpix-main-dark.fits --indir $SCRATCH/lae --output lae-merged.fits"
    parser = new_parser("desi_lae_zcatalog", __doc__, example)
    parser.add_argument("--output", type=Path, required=True, help="the file to write")
    parser.add_argument("--zcatalog", type=Path, help="a zpix, ztile or zall file, v1 or v2")
    add_specprod(parser)
    parser.add_argument(
        "--indir",
        type=Path,
        help="the afterburner's --outdir, or a flat folder of catalogs (default: the production)",
    )
    parser.add_argument(
        "--coadd",
        type=Path,
        nargs="+",
        default=[],
        metavar="PATH",
        help="the coadds of --indir, or their folders, if they are not where they were searched",
    )
    parser.add_argument(
        "--join", action="store_true", help="copy the zcatalog, adding the LAE columns"
    )
    parser.add_argument(
        "--allow-missing",
        action="store_true",
        help="leave out missing or stale catalogs, and those of other models, and flag their rows",
    )
    parser.add_argument(
        "--near-misses",
        action="store_true",
        help="also keep rows with a strong or doubtful line that was turned down",
    )
    which = parser.add_argument_group("without --zcatalog (default: all that has been searched)")
    which.add_argument("--grouping", choices=["healpix", "uniqpix", "tile"])
    which.add_argument("--survey", type=str.lower, help="only this survey")
    which.add_argument("--program", type=str.lower, help="only this program")
    args = parser.parse_args(as_strings(options))
    if args.join and not args.zcatalog:
        parser.error("--join needs --zcatalog")
    if args.zcatalog and (args.grouping or args.survey or args.program):
        parser.error("a zcatalog names its own grouping, surveys and programs")
    if args.coadd and not args.indir:
        parser.error("--coadd needs --indir")
    return args


def main(args: Options = None) -> int:
    if not isinstance(args, argparse.Namespace):
        args = parse(args)
    from ..io.listing import ALL
    from ..merge.inventory import take_inventory
    from ..merge.merging import Settings, merge_searched, merge_zcatalog

    inventory = take_inventory(args.specprod, args.indir, args.coadd)
    settings = Settings(args.output, args.allow_missing, args.near_misses)
    if args.zcatalog:
        merge_zcatalog(inventory, settings, args.zcatalog, args.join)
    else:
        merge_searched(inventory, settings, args.grouping, args.survey or ALL, args.program or ALL)
    return 0
