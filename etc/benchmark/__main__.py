"""Time every user-facing path beside a peer, and print the tables of doc/performance.rst.

It needs Linux, two idle cores, 8 GB of memory and 15 GB in $TMPDIR.
"""

import argparse
import os
import sys
import tempfile
import time
import traceback
from importlib import import_module
from pathlib import Path

#: Each is a module with a list of CASES. Searching comes first: forking a large process is slow.
GROUPS = ("searching", "measuring", "merging", "flagging", "products", "training")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python etc/benchmark", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"groups ({', '.join(GROUPS)}) or their cases (default: all)"
    )
    parser.add_argument("--scale", type=float, default=1, help="shrink the inputs, to try it out")
    parser.add_argument("--list", action="store_true", help="name the cases, and run none")
    return parser.parse_args()


def main() -> int:
    args = parse()
    os.environ.update(OMP_NUM_THREADS="1", DESI_LOGLEVEL="error")  # Libraries read these on import.
    from timing import Bench
    from workloads import Workloads

    cases = [(group, case) for group in GROUPS for case in import_module(group).CASES]
    if unknown := set(args.names) - {*GROUPS, *(case.__name__ for _, case in cases)}:
        sys.exit(f"no group or case {unknown.pop()}: see --list")
    cases = [(g, case) for g, case in cases if not args.names or {g, case.__name__} & {*args.names}]
    if args.list:
        print(*(f"{group:10} {case.__name__}" for group, case in cases), sep="\n")
        return 0
    bench, failed = Bench(), []
    with tempfile.TemporaryDirectory() as folder:
        inputs = Workloads(Path(folder), args.scale)
        for _, case in cases:
            start = time.perf_counter()
            try:
                with inputs.scratch():
                    case(bench, inputs)
            except Exception:  # One failure should not cost the other figures.
                traceback.print_exc()
                failed.append(case.__name__)
            print(f"-- {case.__name__}: {time.perf_counter() - start:.0f} s", file=sys.stderr)
    bench.print_tables()
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
