"""Measure a model's completeness, false rate and redshift error, beside a plain matched filter's.

It uses simulations, unless --specprod, --coadd or --labels names real spectra.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from ..errors import LaeError
from .common import Options, add_labels, add_model, add_specprod, as_strings, at_least, new_parser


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
    import numpy as np

    from ..inject.selection import find_coadds, read_backgrounds
    from ..io.atomic import check_writable
    from ..io.catalog import model_cards
    from ..io.fits import write_tables
    from ..io.model import load_model
    from ..model.model import torch_threads
    from ..validate.statistics import BLIND_SPOTS, summary, validation_tables
    from ..validate.trials import run_trials, simulated_backgrounds

    model = load_model(args.model)
    coadds = find_coadds(args.coadd or [], args.specprod, bool(args.labels))
    if args.output:
        check_writable(args.output, [args.model, *coadds, *args.labels])
    rng = np.random.default_rng([args.seed, 2**31])  # A stream that no training run uses.
    if coadds:
        chunks = read_backgrounds(rng, coadds, args.labels, args.spectra, args.target_selection)
    else:
        chunks = simulated_backgrounds(rng, args.spectra)
    with torch_threads(1):
        trials = run_trials(rng, chunks, model, args.injections)
    if not len(trials.native):
        raise LaeError(f"{coadds[0]}: no usable spectra here or in the other coadds")
    tables = validation_tables(trials, simulated=not coadds)
    origin = (
        f"simulated lines in the spectra of {len(coadds)} coadds" if coadds else "simulated spectra"
    )
    print(f"Model {model.name} on {origin}\n\n{summary(tables)}\n\n{BLIND_SPOTS}")
    if args.output:
        write_tables(
            args.output,
            tables,
            {**model_cards(model), "DATA": (origin, ""), "SEED": (args.seed, "")},
        )
    return 0
