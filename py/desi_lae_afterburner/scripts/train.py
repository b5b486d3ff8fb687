"""Train a model. With --output alone, this remakes the one in the package from simulations.

With --backgrounds, --labels or --model, it fine-tunes instead, which takes minutes.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from ..train.recipe import FINE_TUNING, Recipe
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
    add_scope(parser)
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
        help=f"to simulate {defaults(Recipe.spectra, FINE_TUNING.spectra)}",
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
    from ..train.command import Request, make_model

    make_model(
        Request(
            output=args.output,
            backgrounds=args.backgrounds or [],
            labels=args.labels,
            specprod=args.specprod,
            model=args.model,
            from_scratch=args.from_scratch,
            max_backgrounds=args.max_backgrounds,
            scope=scope_of(args),
            settings={name: getattr(args, name) for name in ("seed", "spectra", "epochs")},
            trials=args.tune,
            workers=args.mp,
        )
    )
    return 0
