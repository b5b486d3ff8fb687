"""Write a mock DESI production, with the truth about each spectrum in truth.fits."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..scope import DEFAULT_SCOPE
from .common import Options, add_scope, as_strings, at_least, new_parser, scope_of


def parse(options: Sequence[object] | None = None) -> argparse.Namespace:
    parser = new_parser("desi_lae_simulate", __doc__, "./mock --pixels 4 --rows 500")
    parser.add_argument("outdir", type=Path, help="a new or empty folder; a row takes 450 kB")
    parser.add_argument("--pixels", type=at_least(1), default=2, help="coadds to write (default 2)")
    parser.add_argument(
        "--rows",
        type=at_least(1, 30_000),
        default=200,
        help="in each, to 30,000 (default 200)",
    )
    parser.add_argument(
        "--mix",
        choices=["rich", "reference"],
        help="rich: 20%% LAEs. reference: the sample for which LAE_PROB is calibrated, at "
        "--lae-share and --zrange (default: reference if either is given, else rich)",
    )
    add_scope(parser)
    parser.add_argument(
        "--exptime",
        type=at_least(1),
        metavar="SECONDS",
        help="of every spectrum (default: a wide spread around 1000)",
    )
    parser.add_argument("--grouping", choices=["healpix", "uniqpix", "tile"], default="healpix")
    parser.add_argument("--survey", default="main", type=str.lower)
    parser.add_argument("--program", default="dark", type=str.lower)
    parser.add_argument("--seed", type=at_least(0), default=0)
    return parser.parse_args(as_strings(options))


def main(args: Options = None) -> int:
    if not isinstance(args, argparse.Namespace):
        args = parse(args)
    from desiutil.log import get_logger

    from ..simulate.conditions import NATURAL
    from ..simulate.mixes import MIXES, mix_for
    from ..simulate.production import MockSky, mock_units, write_production

    units = mock_units(args.grouping, args.pixels, args.survey, args.program)
    scope = scope_of(args)
    rich = args.mix == "rich" or not args.mix and scope == DEFAULT_SCOPE
    conditions = replace(NATURAL, exposure_s=args.exptime)
    sky = MockSky(MIXES["rich"] if rich else mix_for(scope), scope, conditions)
    write_production(args.outdir, units, args.rows, sky, args.seed)
    get_logger().info("Wrote %d mock spectra to %s", args.pixels * args.rows, args.outdir)
    return 0
