"""Write a mock DESI production, with the truth about each spectrum in truth.fits."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from .common import Options, as_strings, at_least, new_parser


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
        default="rich",
        help="20%% LAEs (the default), or the 1%% for which LAE_PROB is calibrated",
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

    from ..simulate.production import mock_units, write_production
    from ..simulate.sample import MIXES

    units = mock_units(args.grouping, args.pixels, args.survey, args.program)
    write_production(args.outdir, units, args.rows, MIXES[args.mix], args.seed)
    get_logger().info("Wrote %d mock spectra to %s", args.pixels * args.rows, args.outdir)
    return 0
