"""The merge with its pile-up flags, against reading and writing as much with fitsio."""

from functools import partial
from pathlib import Path

import fitsio
import peers
import release
from searching import search
from timing import Bench, timed, usage_of
from workloads import Workloads, coadds

from desi_lae_afterburner.scripts import zcatalog

_PEER = "fitsio: read and write"


def options(inputs: Workloads, pixels: int, rows: int) -> tuple[Path, list[object]]:
    """A new release's shuffled zcatalog, and the options that merge it."""
    search(inputs.reference)()
    root = inputs.folder / f"release{pixels}"
    path = release.write(coadds(inputs.reference)[0], root, pixels, rows)
    return path, ["--zcatalog", path, "--specprod", root, "--output", root / "merged.fits"]


def large_pixels(bench: Bench, inputs: Workloads) -> None:
    pixels = inputs.size(500, 2)
    path, merging = options(inputs, pixels, 1000)
    peer = partial(peers.concatenate_catalogs, path, inputs.folder / "plain.fits")
    name = f"Merge, {pixels} pixels of 1,000 rows"
    bench.compare(name, partial(zcatalog.main, merging), {_PEER: peer}, 2)


def many_pixels(bench: Bench, inputs: Workloads) -> None:
    """A release has as many pixels as the larger merge, with ten times the rows in each."""
    few, rows = inputs.size(3000, 2), 100
    path, merging = options(inputs, few, rows)
    zcatalog.main(merging)
    seconds = timed(partial(zcatalog.main, merging))
    plain = timed(partial(peers.concatenate_catalogs, path, inputs.folder / "plain.fits"))
    bench.record(f"Merge, {few:,} pixels of {rows} rows", seconds, _PEER, plain)
    path, merging = options(inputs, 10 * few, rows)
    usage, name = usage_of("zcatalog", merging), f"{10 * few:,} pixels of {rows} rows"
    bench.record(f"Merge, {name}", usage.seconds, "ten times the row above", 10 * seconds)
    bench.note_memory(f"merging {name}", usage)
    flagged = fitsio.read(path.with_name("merged.fits"), "PILE_UPS")["FLAGGED"].sum()
    planted = len(range(0, 10 * few, release.STRAY_EVERY))
    bench.note("Pile-ups flagged in that merge", f"{flagged}, with {planted} planted")


CASES = [large_pixels, many_pixels]
