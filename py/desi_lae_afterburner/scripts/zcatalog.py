"""Merge the afterburner's catalogs into one list of candidates, and match them to a zcatalog."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from ..errors import LaeError
from .common import Options, add_specprod, as_strings, new_parser


def parse(options: Sequence[object] | None = None) -> argparse.Namespace:
    example = "--zcatalog zpix-main-dark.fits --indir $SCRATCH/lae --output lae-merged.fits"
    parser = new_parser("desi_lae_zcatalog", __doc__, example)
    parser.add_argument("--output", type=Path, required=True, help="the file to write")
    parser.add_argument("--zcatalog", type=Path, help="a zpix, ztile or zall file, v1 or v2")
    add_specprod(parser)
    parser.add_argument(
        "--indir", type=Path, help="the afterburner's --outdir (default: the production)"
    )
    parser.add_argument(
        "--join", action="store_true", help="copy the zcatalog, adding the LAE columns"
    )
    parser.add_argument(
        "--allow-missing",
        action="store_true",
        help="leave out missing or stale catalogs, and those of other models, and flag their rows",
    )
    which = parser.add_argument_group("without --zcatalog (default: all that has been searched)")
    which.add_argument("--grouping", choices=["healpix", "uniqpix", "tile"])
    which.add_argument("--survey", type=str.lower, help="only the pixels of this survey")
    which.add_argument("--program", type=str.lower, help="only the pixels of this program")
    args = parser.parse_args(as_strings(options))
    if args.join and not args.zcatalog:
        parser.error("--join needs --zcatalog")
    if args.zcatalog and (args.grouping or args.survey or args.program):
        parser.error("a zcatalog names its own grouping, surveys and programs")
    if args.grouping == "tile" and (args.survey or args.program):
        parser.error(
            "to merge the tiles of one survey or program, give its ztile file as --zcatalog"
        )
    return args


def main(args: Options = None) -> int:
    if not isinstance(args, argparse.Namespace):
        args = parse(args)
    from ..io.production import Production
    from ..merge.inventory import units_searched
    from ..merge.merging import merge_units, merge_zcatalog

    production = Production.named(args.specprod, args.indir)
    if not production.outdir.is_dir():
        raise LaeError(f"{production.outdir}: no such folder")
    if args.zcatalog:
        merge_zcatalog(production, args.zcatalog, args.output, args.allow_missing, args.join)
        return 0
    units = units_searched(production, args.survey or "*", args.program or "*", args.grouping)
    if not units:
        raise LaeError(
            f"{production.outdir}: no LAE catalogs; give the afterburner's --outdir as --indir"
        )
    merge_units(production, units, args.output, args.allow_missing)
    return 0
