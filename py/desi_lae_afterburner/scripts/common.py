"""What the commands share. It imports nothing heavy, so that --help is instant."""

import argparse
import gc
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from .._version import __version__
from ..errors import LaeError
from ..scope import DEFAULT_SHARE, DEFAULT_ZRANGE, WIDEST_ZRANGE, Scope

Options = argparse.Namespace | Sequence[str] | None


def new_parser(command: str, description: str | None, example: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=command,
        description=description,
        epilog=f"example:\n  {command} {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    return parser


def add_specprod(
    parser: argparse.ArgumentParser, role: str = "", default: str = "$SPECPROD"
) -> None:
    note = "" if role else f" (default {default})"
    parser.add_argument(
        "--specprod", help=f"{role}a production, by name, or by path if it holds a /{note}"
    )


def add_candidates(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "candidates",
        type=Path,
        help="the output of desi_lae_zcatalog, a selection saved from it, one coadd's catalog, "
        "or a saved find_laes table",
    )
    parser.add_argument(
        "--coadd",
        type=Path,
        nargs="+",
        default=[],
        metavar="PATH",
        help="the coadd, or folders of coadds, if they are not where they were searched",
    )
    add_specprod(parser, default="the one that was merged, else $SPECPROD")


def add_labels(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--labels",
        type=Path,
        nargs="+",
        default=[],
        metavar="FILE",
        help="prospect's CSV, the report's export, or a table of TARGETID, CLASS and Z",
    )


def add_model(parser: argparse.ArgumentParser, role: str = "a model from desi_lae_train") -> None:
    parser.add_argument("--model", type=Path, help=f"{role} (default: the one in the package)")


def add_scope(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--lae-share",
        type=float,
        default=DEFAULT_SHARE,
        metavar="F",
        help="the share of searched targets expected to be LAEs within --zrange; "
        "LAE_PROB and the cuts follow it (default %(default)s)",
    )
    parser.add_argument(
        "--zrange",
        type=float,
        nargs=2,
        default=DEFAULT_ZRANGE,
        metavar=("ZMIN", "ZMAX"),
        help="where Lyman alpha is sought: any part of {}-{} (default {} {})".format(
            *WIDEST_ZRANGE, *DEFAULT_ZRANGE
        ),
    )


def scope_of(args: argparse.Namespace) -> Scope:
    """The scope that the options of :func:`add_scope` ask for."""
    return Scope(args.lae_share, args.zrange)


def at_least(least: int, most: int | None = None) -> Callable[[str], int]:
    """An argparse type for counts."""

    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        if most and int(text) > most:
            raise argparse.ArgumentTypeError(f"must be at most {most}")
        return int(text)

    return integer


def as_strings(options: Sequence[object] | None) -> list[str] | None:
    """Let Python callers pass paths and numbers."""
    return None if options is None else [str(option) for option in options]


def launch(main: Callable[[], int]) -> int:
    """Run a command as a program: bad input ends in one line and status 1, not a traceback."""
    # Importing torch makes a million lasting objects. Do not keep scanning them for garbage.
    gc.set_threshold(200_000)
    try:
        return main()
    except LaeError as error:
        if not error.echo:
            print(f"ERROR: {error}", file=sys.stderr)
        return 1
    except ModuleNotFoundError as error:
        if error.name != "torch":  # The one dependency that DESI's environments lack.
            raise
        print(
            "ERROR: this command needs PyTorch: pip install torch (at NERSC, see doc/chain.rst)",
            file=sys.stderr,
        )
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        gc.freeze()
