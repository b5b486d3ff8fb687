"""Stack candidates into rest-frame composites, plot them, and make a Redrock template."""

import argparse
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
        choices=["LAE", "AGN"],
        default=["LAE"],
        type=str.upper,
        help="the classes to stack together (default LAE)",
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
        default="lya",
        help="divide each spectrum by LYA_BOXFLUX (the default), by LYA_CONT, or by nothing",
    )
    parser.add_argument("--redshift", choices=["Z_SYS", "Z_LYA"], default="Z_SYS", type=str.upper)
    parser.add_argument("--seed", type=at_least(0), default=0, help="of the bootstrap")
    args = parser.parse_args(as_strings(options))
    if args.edges and (not args.bin_by or len(set(args.edges)) < 2):
        parser.error("--edges needs --bin-by, and at least two values")
    if args.output.suffix == ".png" or args.template in (
        args.output,
        args.output.with_suffix(".png"),
    ):
        parser.error("the composite, its plot and the template need three different names")
    return args


def main(args: Options = None) -> int:
    if not isinstance(args, argparse.Namespace):
        args = parse(args)
    import numpy as np
    from desiutil.log import get_logger

    from ..io.atomic import check_writable, write_bytes
    from ..io.candidates import read_merged
    from ..io.stacks import write_stacks, write_template
    from ..report.plotting import plot_stacks, png
    from ..stack.composite import NORMS, RESAMPLES
    from ..stack.stacking import bins_of, choose, stack

    merged, plot = read_merged(args.candidates, args.specprod), args.output.with_suffix(".png")
    outputs = [path for path in (args.output, plot, args.template) if path]
    for path in outputs:
        check_writable(path, [args.candidates])
    rows = choose(merged, args.classes, args.keep_warnings)
    whole = {"+".join(args.classes): np.ones(len(rows), bool)}
    bins = bins_of(rows, args.bin_by, args.edges) if args.bin_by else whole
    stacks = stack(merged, rows, bins, args.norm, args.redshift, args.seed)
    cards = {
        "ZCOLUMN": (args.redshift, "Defines the rest frame"),
        "NBOOT": (RESAMPLES, "Bootstrap resamples"),
    }
    write_stacks(args.output, stacks, NORMS[args.norm][1], cards)
    write_bytes(plot, png(plot_stacks(stacks)))
    if args.template:
        from ..stack.template import make_template

        (everything,) = (
            stack(merged, rows, whole, args.norm, args.redshift, args.seed)
            if args.bin_by
            else stacks
        )
        template = make_template(everything.table)
        write_template(
            args.template, template.wave, template.basis, template.redshifts, args.classes[0]
        )
    get_logger().info(
        "Stacked %d targets; wrote %s", sum(s.size for s in stacks), ", ".join(map(str, outputs))
    )
    return 0
