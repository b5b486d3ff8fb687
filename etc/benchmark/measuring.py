"""Forced measurement, completeness and the line fit."""

from functools import partial

import fitsio
import numpy as np
import peers
from desispec.io import read_spectra
from searching import reads, search
from timing import Bench
from workloads import Workloads, coadds

import desi_lae_afterburner as lae
from desi_lae_afterburner.grid import lsf_taps
from desi_lae_afterburner.measure.gaussian import fit_gaussian
from desi_lae_afterburner.measure.window import SINGLE


def forced(bench: Bench, inputs: Workloads) -> None:
    root, table = inputs.laes, inputs.folder / "redshifts.fits"
    truth = fitsio.read(root / "truth.fits")
    fitsio.write(table, {"TARGETID": truth["TARGETID"], "Z": truth["Z_LYA"]})
    ours = search(root, "--redshifts", table, "--outdir", inputs.folder)
    bench.compare(f"``--redshifts`` for all of {inputs.rows:,} LAEs", ours, reads(root), 2)
    for name, rows in (("1 row", np.arange(1)), (f"{inputs.rows:,} rows", np.arange(inputs.rows))):
        read = partial(
            read_spectra,
            str(coadds(root)[0]),
            single=True,
            rows=rows[:1] if len(rows) == 1 else None,
        )
        ours = partial(lae.measure_lya, read(), truth["Z_LYA"][rows])
        bench.compare(f"``measure_lya``, {name}", ours, {"full read": read}, 2)


def completeness(bench: Bench, inputs: Workloads) -> None:
    rng, size = np.random.default_rng(0), inputs.size(3_000_000)
    catalog = lae.find_laes(coadds(inputs.reference)[0]).as_array()
    rows = catalog.take(rng.integers(0, len(catalog), size))
    line = rng.uniform(2, 3.5, size), rng.uniform(3, 30, size), rng.uniform(150, 500, size)
    for name, part in (("1 row", slice(1)), (f"{size:,} rows", slice(size))):
        ours = partial(lae.completeness, rows[part], *(values[part] for values in line))
        peer = partial(peers.read_off_a_curve, *(values[part] for values in line))
        bench.compare(f"``completeness``, {name}", ours, {"NumPy: one curve for all": peer}, 2)


def line_fit(bench: Bench, inputs: Workloads) -> None:
    rng, pixels, count = np.random.default_rng(0), 200, inputs.size(500, 5)
    diagonals, windows = np.repeat(lsf_taps()[:, None], pixels, axis=1), []
    for _ in range(count):
        line = rng.uniform(50, 200), rng.uniform(99, 101), rng.uniform(1.5, 5)
        flux = peers.blurred_gaussian(diagonals, 0)(None, *line, 0) + rng.standard_normal(pixels)
        windows.append((flux.astype("f4"), np.ones(pixels, "f4"), diagonals, 100.0, 2.8, 40.0))

    def ours() -> list:
        return [fit_gaussian(*window, SINGLE) for window in windows]

    def theirs() -> list[np.ndarray]:
        return [peers.fit_with_scipy(*window) for window in windows]

    bench.compare(f"{count} Gaussian fits", ours, {"``curve_fit``": theirs})
    gaps = [
        abs(fit.values - other) / np.sqrt(np.diag(fit.covariance))
        for fit, other in zip(ours(), theirs())
    ]
    bench.note("Largest gap from ``curve_fit``'s answers", f"{np.max(gaps):.3f}σ")


CASES = [forced, completeness, line_fit]
