"""Measure a model's completeness, false rate and redshift error, beside a plain matched filter's.

It uses simulations, unless --specprod, --coadd or --labels names real spectra.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from .common import (
    Options,
    add_labels,
    add_model,
    add_scope,
    add_specprod,
    as_strings,
    at_least,
    new_parser,
    scope_of,
)


def parse(options: Sequence[object] | None = None) -> argparse.Namespace:
    parser = new_parser(
        "desi_lae_validate", __doc__, "--specprod loa --target_selection elg --output valid.fits"
    )
    parser.add_argument(
        "--output", type=Path, help="write the figures and the selection function here"
    )
    add_specprod(parser, "all the coadds of ")
    parser.add_argument(
        "--coadd", type=Path, nargs="+", metavar="PATH", help="or these files or folders"
    )
    add_labels(parser)
    add_model(parser)
    add_scope(parser)
    parser.add_argument("--target_selection", choices=["all", "elg"], default="all", type=str.lower)
    parser.add_argument(
        "--spectra",
        type=at_least(1),
        default=20_000,
        help="to simulate, or to draw (default %(default)s)",
    )
    parser.add_argument(
        "--injections", type=at_least(1), default=1, help="lines for each host (default 1)"
    )
    parser.add_argument("--seed", type=at_least(0), default=0)
    return parser.parse_args(as_strings(options))


def main(args: Options = None) -> int:
    if not isinstance(args, argparse.Namespace):
        args = parse(args)
    from ..validate.command import Request, validate

    request = Request(
        output=args.output,
        specprod=args.specprod,
        coadds=args.coadd or [],
        labels=args.labels,
        model=args.model,
        scope=scope_of(args),
        selection=args.target_selection,
        spectra=args.spectra,
        injections=args.injections,
        seed=args.seed,
    )
    print(validate(request))
    return 0
