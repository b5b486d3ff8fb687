"""What the PILE_UP bit catches and what it costs: the figures of doc/merging.rst."""

from pathlib import Path

import fitsio
import numpy as np
import workloads
from timing import Bench
from workloads import Workloads, coadds

from desi_lae_afterburner.lines import C_KMS, LYA
from desi_lae_afterburner.merge.stray_lines import Lines, find_stray_lines, velocity
from desi_lae_afterburner.scope import DEFAULT_SCOPE
from desi_lae_afterburner.scripts import afterburner, zcatalog

_STRAY_WAVE, _NARROW_BAND = 4800.0, (3.09, 3.15)
_ADDED_SNR, _ADDED_SIGMA_KMS = (8, 25), 140
_COUNTS, _SPREADS_KMS = (6, 10, 20, 60), (20, 40, 90, 150, 250)
_OTHER_CANDIDATES = 8  # One file of 800 rows with 1% LAEs.


def candidates(root: Path, grouping: str = "healpix", *scope: object) -> np.ndarray:
    afterburner.main([f"--{grouping}", "all", "--specprod", root, "--overwrite", *scope])
    zcatalog.main(["--specprod", root, "--output", root / "merged.fits"])
    return fitsio.read(root / "merged.fits", "LAE_CANDIDATES")


def flagged(*tables: np.ndarray) -> str:
    numbers = np.concatenate([rows["PILE_UP_ID"] for rows in tables])
    return f"{np.count_nonzero(numbers >= 0)} of {len(numbers)} candidates flagged"


def added_lines(bench: Bench, inputs: Workloads) -> None:
    rng, size = np.random.default_rng(0), inputs.size(800, 100)
    root = workloads.simulated(inputs.folder / "mock", 1, size, "--mix", "reference")
    truth, (coadd,) = fitsio.read(root / "truth.fits"), coadds(root)
    wave, flux, ivar = (fitsio.read(coadd, f"B_{part}") for part in ("WAVELENGTH", "FLUX", "IVAR"))
    hosts = rng.choice(np.flatnonzero(truth["KIND"] == "elg"), 60, replace=False)
    for name, centres in (
        ("A stray line in 60 rows", np.full((60, 1), _STRAY_WAVE)),
        ("60 lines at z = 3.09–3.15", LYA * (1 + rng.uniform(*_NARROW_BAND, (60, 1)))),
    ):
        lines = np.exp(-0.5 * ((wave / centres - 1) * C_KMS / _ADDED_SIGMA_KMS) ** 2)
        snr = np.sqrt((lines**2 * ivar[hosts]).sum(axis=1))
        changed = flux.copy()
        changed[hosts] += lines * (rng.uniform(*_ADDED_SNR, 60) / np.maximum(snr, 1e-3))[:, None]
        with fitsio.FITS(coadd, "rw") as file:
            file["B_FLUX"].write(changed)
        rows = candidates(root)
        rows = rows[np.isin(rows["TARGETID"], truth["TARGETID"][hosts])]
        bench.note(f"{name} of {size}", f"{flagged(rows)}; {rows['GOOD_LAE'].sum()} GOOD_LAE")


def clean_mocks(bench: Bench, inputs: Workloads) -> None:
    band, rows = ("--lae-share", 0.55, "--zrange", *_NARROW_BAND), inputs.size(250, 20)
    rich = workloads.simulated(inputs.folder / "rich", 4, rows, "--mix", "rich")
    tile = workloads.simulated(inputs.folder / "tile", 4, rows, "--grouping", "tile", *band)
    found = [
        *map(candidates, (inputs.reference, inputs.laes, rich)),
        candidates(tile, "tile", *band),
    ]
    bench.note("Clean mocks", flagged(*found))


def drawn_wavelengths(bench: Bench, inputs: Workloads) -> None:
    """Lists of wavelengths alone: a Gaussian crowd among a few others, many times over."""
    rng, draws = np.random.default_rng(0), inputs.size(200, 2)
    for count in _COUNTS:
        shares = [np.mean([_share(rng, count, s) for _ in range(draws)]) for s in _SPREADS_KMS]
        name = f"Flagged, of {count} lines spread by {', '.join(map(str, _SPREADS_KMS))} km/s"
        bench.note(name, ", ".join(f"{share:.1%}" for share in shares))


def _share(rng: np.random.Generator, count: int, spread_kms: float) -> float:
    crowd = velocity(np.full(count, _STRAY_WAVE)) + rng.normal(0, spread_kms, count)
    kms = np.r_[crowd, velocity(rng.uniform(*DEFAULT_SCOPE.waves, _OTHER_CANDIDATES))]
    index, together = np.arange(len(kms)), np.zeros(len(kms), int)
    first, last = (velocity(np.full(len(kms), end)) for end in DEFAULT_SCOPE.waves)
    strays = find_stray_lines(Lines(index, kms, first, last, together), index, together)
    return len({n for stray in strays for n in stray.members if n < count}) / count


CASES = [added_lines, clean_mocks, drawn_wavelengths]
