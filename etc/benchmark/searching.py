"""The afterburner and ``find_laes``, against reading the same coadds."""

from functools import partial
from pathlib import Path

import numpy as np
import peers
import workloads
from desispec.io import read_spectra
from timing import Bench, Job, bytes_read, command, python, usage_of
from workloads import Workloads, coadds, searching

from desi_lae_afterburner import find_laes
from desi_lae_afterburner.scope import WIDEST_ZRANGE
from desi_lae_afterburner.scripts import afterburner

_WHOLE_RANGE = ("--zrange", *WIDEST_ZRANGE)
_RICH_TILE = ("--lae-share", 0.55, "--zrange", 3.07, 3.17)


def search(root: Path, *options: object) -> Job:
    return partial(afterburner.main, searching(root, *options))


def reads(root: Path) -> dict[str, Job]:
    return {
        "lean read": partial(peers.read_lean, coadds(root)),
        "full read": partial(peers.read_everything, coadds(root)),
    }


def two_processes(bench: Bench, inputs: Workloads) -> None:
    search(inputs.reference)()  # Compiles the kernels, if need be.
    pixels = inputs.size(40, 2)
    root = workloads.linked(inputs.reference, inputs.folder, pixels)
    bench.compare(
        f"{pixels} pixels, ``--mp 2``", search(root, "--mp", 2), {"one process": search(root)}, 2
    )


def start_up(bench: Bench, inputs: Workloads) -> None:
    imports = {
        "importing torch, numba, desispec.io": python("-c", "import torch, numba, desispec.io")
    }
    one = command(
        "afterburner",
        "--coadd",
        coadds(inputs.reference)[0],
        "--output",
        inputs.folder / "lae.fits",
        "--overwrite",
    )
    bench.compare(f"{inputs.rows:,} rows, as a whole process", one, imports, 2)
    bench.compare(
        "``--help``", command("afterburner", "--help"), {"starting Python": python("-c", "")}
    )


def warm(bench: Bench, inputs: Workloads) -> None:
    root = inputs.reference
    others = {**reads(root), "fitsio: B arm alone": partial(peers.read_blue_arm, coadds(root))}
    bench.compare(f"4 pixels of {inputs.rows:,} rows", search(root), others)


def cold(bench: Bench, inputs: Workloads) -> None:
    root = inputs.reference
    evict = partial(workloads.evict, root)
    bench.compare("Those pixels, cold page cache", search(root), reads(root), 2, evict)
    evict()
    asked, delivered = bytes_read(search(root)) / sum(path.stat().st_size for path in coadds(root))
    bench.note("Share of a coadd asked for", f"{asked:.1%}")
    bench.note("Share that the disk delivers, with read-ahead", f"{delivered:.1%}")


def whole_range(bench: Bench, inputs: Workloads) -> None:
    root = inputs.reference
    bench.compare("Those pixels, z = 1.96–7", search(root, *_WHOLE_RANGE), reads(root), 2)


def only_laes(bench: Bench, inputs: Workloads) -> None:
    bench.compare(f"{inputs.rows:,} rows, all LAEs", search(inputs.laes), reads(inputs.laes))


def rich_tile(bench: Bench, inputs: Workloads) -> None:
    root, rows = inputs.folder / "tile", inputs.size(500, 20)
    workloads.simulated(root, 2, rows, "--grouping", "tile", *_RICH_TILE)
    ours = partial(
        afterburner.main, ["--tile", "all", "--specprod", root, "--overwrite", *_RICH_TILE]
    )
    bench.compare(f"2 petals of {rows} rows, 55% LAEs, z = 3.07–3.17", ours, reads(root))


def one_row_files(bench: Bench, inputs: Workloads) -> None:
    files = inputs.size(50, 2)
    root = workloads.simulated(inputs.folder / "small", files, 1, "--mix", "reference")
    bench.compare(f"{files} files of 1 row", search(root), reads(root))


def largest_pixel(bench: Bench, inputs: Workloads) -> None:
    root = workloads.repeated(inputs.reference, inputs.folder, 1, 13)
    rows = f"{13 * inputs.rows:,} rows"
    bench.compare(f"One file of {rows}", search(root), {"lean read": reads(root)["lean read"]}, 1)
    bench.note_memory(rows, usage_of("afterburner", searching(root)))
    usage = usage_of("afterburner", searching(root, *_WHOLE_RANGE))
    bench.note_memory(f"{rows}, z = 1.96–7", usage)


def in_python(bench: Bench, inputs: Workloads) -> None:
    path = str(coadds(inputs.reference)[0])
    for name, rows in (("1 row", np.arange(1)), (f"{inputs.rows:,} rows", None)):
        read = partial(read_spectra, path, single=True, rows=rows)
        bench.compare(f"``find_laes``, {name}", partial(find_laes, read()), {"full read": read})


CASES = [
    two_processes, start_up, warm, cold, whole_range,
    only_laes, rich_tile, one_row_files, largest_pixel, in_python,
]  # fmt: skip
