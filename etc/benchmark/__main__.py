"""Time every user-facing path beside its peer, in one run, and print the table in the docs.

usage: python etc/benchmark [search] [merge] [science] [training]

It takes about 15 minutes, 16 GB of memory, and 20 GB in $TMPDIR. Linux only.
"""

import os
import sys

os.environ.update(OMP_NUM_THREADS="1", DESI_LOGLEVEL="error")  # Libraries read these on import.

import contextlib
import io
import shutil
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import fitsio
import numpy as np
import peers
import workloads
from astropy.table import Table
from desispec.io import read_spectra

from desi_lae_afterburner import find_laes
from desi_lae_afterburner.grid import lsf_taps
from desi_lae_afterburner.measure.gaussian import SINGLE, fit_line, profile
from desi_lae_afterburner.scripts import (
    afterburner,
    report,
    simulate,
    stack,
    train,
    validate,
    zcatalog,
)

BIN = Path(__file__).parents[2] / "bin"
TIMES, FIGURES = [], []


def compare(job, ours, peer_name, peer, repeats=3, before=lambda: None):
    """The two take turns, and the fastest run of each counts."""
    seconds = np.zeros((repeats, 2))
    for run, side in np.ndindex(seconds.shape):
        before()
        start = time.perf_counter()
        (ours, peer)[side]()
        seconds[run, side] = time.perf_counter() - start
    mine, theirs = seconds.min(axis=0)
    TIMES.append((job, f"{mine:.3g}", peer_name, f"{theirs:.3g}", f"{theirs / mine:.2f}"))
    print(*TIMES[-1], sep=" | ", file=sys.stderr)


def process(*arguments):
    return partial(
        subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True
    )


def note_memory(job, name, options):
    """A child's own high-water mark. getrusage would report this large parent's."""
    code = f"from desi_lae_afterburner.scripts.{name} import main; main()"
    code += "; print(open('/proc/self/status').read())"
    status = process("-c", code, *options)().stdout.decode()
    FIGURES.append(
        (f"Peak memory: {job}", f"{int(status.split('VmHWM:')[1].split()[0]) * 1024e-9:.2f} GB")
    )


def bytes_read(job):
    """What the job asked for, and what the disk delivered."""

    def counters():
        fields = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
        return np.array([int(fields["rchar"]), int(fields["read_bytes"])])

    start = counters()
    job()
    return counters() - start


def evict(root):
    os.sync()
    for path in root.rglob("*.fits"):
        with open(path) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def searching(root, *more):
    return ["--healpix", "all", "--specprod", root, "--overwrite", *more]


def time_search(folder):
    many = workloads.production(folder / "many", 8, 1000)
    coadds, imports = workloads.coadds(many), process("-c", "import torch, numba, desispec.io")
    run_many = partial(afterburner.main, searching(many))
    run_many()
    # First, while this process is small: forking a large one is slow.
    forty = workloads.linked(many, folder / "forty", 40)
    compare(
        "40 pixels, --mp 2",
        partial(afterburner.main, searching(forty, "--mp", 2)),
        "one process",
        partial(afterburner.main, searching(forty)),
    )
    one = process(
        BIN / "desi_lae_afterburner", "--healpix", 10000, "--specprod", many, "--overwrite"
    )
    compare(
        "--help",
        process(BIN / "desi_lae_afterburner", "--help"),
        "import torch, numba, desispec.io",
        imports,
    )
    compare("1,000 rows, as a whole process", one, "that import", imports, 5)
    compare(
        "8 pixels of 1,000 rows", run_many, "read_spectra", partial(peers.read_everything, coadds)
    )
    compare("The same", run_many, "fitsio: B arm alone", partial(peers.read_blue_arm, coadds))
    cold = partial(evict, many)
    compare(
        "The same, cold page cache",
        run_many,
        "read_spectra",
        partial(peers.read_everything, coadds),
        2,
        cold,
    )
    cold()
    asked, delivered = bytes_read(run_many) / sum(path.stat().st_size for path in coadds)
    FIGURES.extend(
        [
            ("Share of a coadd read", f"{asked:.1%}"),
            ("The same, with the kernel's read-ahead", f"{delivered:.1%}"),
        ]
    )
    for rows in (1, 1000):
        read = partial(
            read_spectra, str(coadds[0]), single=True, rows=np.arange(rows) if rows == 1 else None
        )
        compare(
            f"find_laes, {rows:,} row{'s' * (rows > 1)}",
            partial(find_laes, read()),
            "read_spectra",
            read,
        )
    for job, pixels, rows, mix in (
        ("50 files of 1 row", 50, 1, {}),
        ("1,000 rows, all LAEs", 1, 1000, {"mix": {"lae": 1}}),
        ("One file of 13,000 rows", 1, 13000, {}),
    ):
        root = workloads.production(folder / f"rows{rows}", pixels, rows, **mix)
        compare(
            job,
            partial(afterburner.main, searching(root)),
            "read_spectra",
            partial(peers.read_everything, workloads.coadds(root)),
            2,
        )
    note_memory("13,000 rows", "afterburner", searching(root))
    time_line_fit()


def time_line_fit():
    rng, diagonals = np.random.default_rng(0), np.repeat(lsf_taps()[:, None], 200, axis=1)
    windows, shape = [], np.zeros((3, 200))
    for _ in range(500):
        profile(diagonals, 0, rng.uniform(99, 101), rng.uniform(1.5, 5), SINGLE, shape)
        flux = rng.uniform(50, 200) * shape[0] + rng.standard_normal(200)
        windows.append((flux.astype("f4"), np.ones(200, "f4"), diagonals, 100.0, 2.8, 40.0))
    ours, theirs = (
        (lambda: [fit_line(*w, SINGLE) for w in windows]),
        (lambda: [peers.fit_with_scipy(*w) for w in windows]),
    )
    compare("500 line fits", ours, "curve_fit", theirs)
    gaps = [abs(fit - other) * np.sqrt(ivars) for (fit, ivars, _), other in zip(ours(), theirs())]
    FIGURES.append(("Largest gap from curve_fit's answers", f"{np.max(gaps):.3f} sigma"))


def time_merge(folder):
    (coadd,) = workloads.coadds(source := workloads.production(folder / "source", 1, 1000))
    afterburner.main(searching(source))
    for pixels in (500, 5000):
        root = folder / f"pixels{pixels}"
        path = workloads.searched(coadd, next(source.rglob("lae-*")), root, pixels)
        options = ["--zcatalog", path, "--specprod", root, "--output", folder / "merged.fits"]
        peer = partial(peers.concatenate_catalogs, path, folder / "plain.fits")
        compare(
            f"Merge, {1000 * pixels:,} shuffled rows",
            partial(zcatalog.main, options),
            "fitsio: read and write",
            peer,
            2,
        )
    note_memory("that merge of 5,000,000 rows", "zcatalog", options)


def time_science(folder):
    for pixels, rows in ((1, 250), (26, 1000)):
        root = workloads.production(
            folder / f"laes{pixels}", pixels, rows, {"lae": 1}, distinct=False
        )
        afterburner.main(searching(root))
        zcatalog.main(["--specprod", root, "--output", merged := root / "merged.fits"])
        ids = fitsio.read(merged)["TARGETID"]
        peer = partial(peers.read_rows, workloads.coadds(root), ids)
        stacking = [
            merged,
            "--output",
            root / "stack.fits",
            "--keep-warnings",
            "--class",
            "LAE",
            "AGN",
        ]
        compare(
            f"Stack and plot, {len(ids):,} candidates",
            partial(stack.main, stacking),
            "fitsio: those rows",
            peer,
            2,
        )
        reporting = partial(report.main, [merged, "--outdir", root / "report"])
        compare(f"Report, {len(ids):,} candidates", reporting, "fitsio: those rows", peer, 1)
    note_memory("that stack", "stack", stacking)
    if shutil.which("chromium"):
        from playwright.sync_api import sync_playwright

        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            start = time.perf_counter()
            page.goto((root / "report/inspect.html").as_uri())
            page.wait_for_function("files.get(0)")
            FIGURES.append(
                (
                    "That inspection page, to its first spectrum",
                    f"{time.perf_counter() - start:.2f} s",
                )
            )


def time_training(folder):
    rng, root = np.random.default_rng(0), folder / "mock"
    for rows in (20, 2000):
        making = partial(simulate.main, [root, "--pixels", 1, "--rows", rows, "--mix", "reference"])
        noise = partial(rng.standard_normal, (rows, 14 * 7958), "f4")
        compare(
            f"Simulate and write {rows:,} rows",
            making,
            "as many random numbers",
            noise,
            2,
            partial(shutil.rmtree, root, True),
        )
    making()
    reading = partial(peers.read_everything, workloads.coadds(root))
    with contextlib.redirect_stdout(io.StringIO()):
        compare(
            "Validate on 2,000 rows",
            partial(validate.main, ["--specprod", root]),
            "read_spectra",
            reading,
            2,
        )
    output = ["--output", folder / "model.npz", "--mp", 1]
    compare(
        "Fine-tune on 2,000 rows",
        partial(train.main, [*output, "--specprod", root]),
        "read_spectra",
        reading,
        1,
    )
    for size in (2000, 40_000):
        noise = partial(
            lambda size: [rng.standard_normal(7958, "f4") for _ in range(size)] and None, size
        )
        compare(
            f"Train anew on {size:,} spectra",
            partial(train.main, [*output, "--spectra", size]),
            "drawing their noise",
            noise,
            1,
        )


def main():
    parts = {
        "search": time_search,
        "merge": time_merge,
        "science": time_science,
        "training": time_training,
    }
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
    for rows, names in (
        (TIMES, ("Job", "Seconds", "Peer", "Its seconds", "Speed ratio")),
        (FIGURES, ("Measure", "Value")),
    ):
        if rows:
            table = Table(rows=rows, names=names)
            table.write(sys.stdout, format="ascii.rst", formats=dict.fromkeys(names, "<"))
            print()


main()
