"""Composites and reports, against reading the same rows."""

import shutil
from functools import partial
from pathlib import Path

import fitsio
import peers
import workloads
from searching import search
from timing import Bench, timed, usage_of
from workloads import Workloads, coadds

from desi_lae_afterburner.scripts import report, stack, zcatalog

_PEER = "fitsio: those rows"


def stack_and_report(bench: Bench, root: Path, folder: Path, turns: int) -> list[object]:
    """Returns the options of the stack."""
    search(root)()
    zcatalog.main(["--specprod", root, "--output", merged := folder / "merged.fits"])
    ids = fitsio.read(merged, "LAE_CANDIDATES")["TARGETID"]
    peer = {_PEER: partial(peers.read_rows, coadds(root), ids)}
    stacking = [
        merged,
        "--output",
        folder / "stack.fits",
        "--keep-warnings",
        "--class",
        "LAE",
        "AGN",
    ]
    reporting = partial(report.main, [merged, "--outdir", folder / "report"])
    bench.compare(
        f"Stack and plot, {len(ids):,} candidates", partial(stack.main, stacking), peer, 2
    )
    bench.compare(f"Report, {len(ids):,} candidates", reporting, peer, turns)
    return stacking


def few_candidates(bench: Bench, inputs: Workloads) -> None:
    stack_and_report(bench, inputs.reference, inputs.folder, 2)


def many_candidates(bench: Bench, inputs: Workloads) -> None:
    root = workloads.repeated(inputs.laes, inputs.folder / "laes", 10, 1)
    bench.note_memory(
        "that stack", usage_of("stack", stack_and_report(bench, root, inputs.folder, 1))
    )
    if chromium := shutil.which("chromium"):
        seconds = _time_to_load(chromium, inputs.folder / "report/inspect.html")
        bench.note("That report's inspection page, to load", f"{seconds:.2f} s")


def _time_to_load(chromium: str, page_file: Path) -> float:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        return timed(partial(page.goto, page_file.as_uri()))


CASES = [few_candidates, many_candidates]
