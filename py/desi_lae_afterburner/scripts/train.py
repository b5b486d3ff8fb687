"""Train a model. With --output alone, this remakes the one in the package from simulations.

With --backgrounds, --labels or --model, it fine-tunes instead, which takes minutes.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..train.recipe import FINE_TUNING, Recipe
from .common import Options, add_labels, add_model, add_specprod, as_strings, at_least, new_parser


def parse(options: Sequence[object] | None = None) -> argparse.Namespace:
    example = "--backgrounds $PROD/healpix/main/dark/272 --labels grades.csv --output tuned.npz"
    parser = new_parser("desi_lae_train", __doc__, example)
    parser.add_argument("--output", type=Path, required=True, help="the model file to write")
    parser.add_argument(
        "--backgrounds",
        type=Path,
        nargs="+",
        metavar="PATH",
        help="coadd files, or folders of them",
    )
    add_labels(parser)
    add_specprod(parser, "in place of --backgrounds: ")
    add_model(parser, "the model to fine-tune")
    parser.add_argument(
        "--from-scratch", action="store_true", help="train anew, even with backgrounds"
    )
    parser.add_argument(
        "--max-backgrounds",
        type=at_least(0),
        default=40_000,
        metavar="N",
        help="unlabelled spectra to draw from them (default %(default)s)",
    )
    defaults = "(default {:,}, or {:,} to fine-tune)".format
    parser.add_argument(
        "--spectra",
        type=at_least(1000),
        help=f"to simulate, at 5 kB each {defaults(Recipe.spectra, FINE_TUNING.spectra)}",
    )
    parser.add_argument(
        "--epochs", type=at_least(1), help=defaults(Recipe.epochs, FINE_TUNING.epochs)
    )
    parser.add_argument(
        "--seed", type=at_least(0), default=Recipe.seed, help="(default %(default)s)"
    )
    parser.add_argument(
        "--tune",
        type=at_least(1),
        nargs="?",
        const=20,
        default=0,
        metavar="TRIALS",
        help="choose sizes and learning settings with Optuna (20 trials if no number is given)",
    )
    parser.add_argument(
        "--mp", type=at_least(1), default=2, metavar="N", help="processes that simulate (default 2)"
    )
    args = parser.parse_args(as_strings(options))
    if args.model and args.from_scratch:
        parser.error("--from-scratch takes no --model")
    return args


def main(args: Options = None) -> int:
    if not isinstance(args, argparse.Namespace):
        args = parse(args)
    import numpy as np
    from desiutil.log import get_logger

    from ..inject.selection import find_coadds, read_backgrounds
    from ..io.model import load_model, save_model
    from ..io.outputs import Kind, check_output
    from ..model.model import torch_threads
    from ..train.training import train
    from ..train.tune import require_optuna

    if args.tune:
        require_optuna()
    coadds = find_coadds(args.backgrounds or [], args.specprod, bool(args.labels))
    check_output(args.output, Kind.MODEL, [args.model, *coadds, *args.labels])
    rng = np.random.default_rng(args.seed)
    backgrounds = (
        read_backgrounds(rng, coadds, args.labels, args.max_backgrounds) if coadds else None
    )
    base = load_model(args.model) if (args.model or coadds) and not args.from_scratch else None
    chosen = {name: getattr(args, name) for name in ("seed", "spectra", "epochs")}
    recipe = replace(
        FINE_TUNING if base else Recipe(), **{k: v for k, v in chosen.items() if v is not None}
    )
    with torch_threads(1):  # More are no faster on networks this small.
        model = train(recipe, base, backgrounds, args.tune, args.mp)
    save_model(args.output, model)
    get_logger().info("Wrote %s", args.output)
    return 0
