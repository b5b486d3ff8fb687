"""Stack candidates into rest-frame composites, plot them, and make a Redrock template."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

from .common import Options, add_candidates, as_strings, at_least, new_parser


def parse(options: Sequence[object] | None = None) -> argparse.Namespace:
    example = "lae-merged.fits --class LAE AGN --bin-by CIV_LYA_RATIO --output stack.fits"
    parser = new_parser("desi_lae_stack", __doc__, example)
    add_candidates(parser)
    parser.add_argument(
        "--output", type=Path, required=True, help="FITS; the plot goes beside it, as .png"
    )
    parser.add_argument(
        "--template", type=Path, help="also write a Redrock template of the whole sample"
    )
    parser.add_argument(
        "--class",
        dest="classes",
        nargs="+",
        choices=["LAE", "AGN", "FORCED"],
        type=str.upper,
        help="the classes to stack together (default LAE; FORCED for a table of forced rows)",
    )
    parser.add_argument(
        "--keep-warnings", action="store_true", help="also use rows with LAE_WARN set"
    )
    parser.add_argument(
        "--bin-by", type=str.upper, metavar="COLUMN", help="one composite for each bin"
    )
    parser.add_argument(
        "--edges", type=float, nargs="+", help="of those bins (default: the quartiles)"
    )
    parser.add_argument(
        "--norm",
        choices=["lya", "continuum", "none"],
        help="divide each spectrum by LYA_BOXFLUX, by LYA_CONT, or by nothing "
        "(default lya; none for forced rows)",
    )
    parser.add_argument(
        "--no-clip",
        dest="clip",
        action="store_false",
        help="keep lines that one spectrum alone has",
    )
    parser.add_argument("--redshift", choices=["Z_SYS", "Z_LYA"], default="Z_SYS", type=str.upper)
    parser.add_argument("--seed", type=at_least(0), default=0, help="of the bootstrap")
    args = parser.parse_args(as_strings(options))
    if args.edges and (not args.bin_by or len(set(args.edges)) < 2):
        parser.error("--edges needs --bin-by, and at least two values")
    if any(map(math.isnan, args.edges or [])):
        parser.error("--edges must be numbers")
    return args


def main(args: Options = None) -> int:
    if not isinstance(args, argparse.Namespace):
        args = parse(args)
    from ..merge.loading import load_candidates
    from ..stack.products import Request, make_products
    from ..stack.stacking import Method, default_classes, default_norm

    candidates = load_candidates(args.candidates, args.specprod, args.coadd)
    classes = args.classes or default_classes(candidates.rows)
    method = Method(args.norm or default_norm(classes), args.redshift, args.clip, args.seed)
    request = Request(classes, args.keep_warnings, args.bin_by, args.edges, method)
    make_products(candidates, request, args.output, args.template)
    return 0
