"""Running a model, and a plain matched filter, on spectra whose answers are known."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.ndimage import correlate1d

from ..datamodel.catalog import LYA_CLASSES
from ..datamodel.columns import copy_columns, dtype_of
from ..datamodel.truth import TRUTH
from ..grid import NBLUE, SEARCH_MAX, WAVE, wave_of
from ..inject.backgrounds import CHUNK_ROWS, Backgrounds
from ..lines import LYA
from ..model.model import Model
from ..pipeline import search_unnamed
from ..search.continuum import continuum_of
from ..simulate import sources
from ..simulate.mixes import MIXES, draw_kinds
from ..simulate.sample import simulate
from ..simulate.shapes import log_uniform
from ..spectra import Block

METHODS = ("model", "matched_filter")
#: Injected fluxes are log-uniform, and do not depend on the depth of their hosts.
FLUX_RANGE = (0.5, 128.0)
#: The plain filter: one Gaussian (FWHM 370 km/s at 4550 Å), cut where noise gives 1 in 30,000.
FILTER_SIGMA_PIX, FILTER_SNR = 3.0, 5.5

#: What one method says of one spectrum. ``lya`` is any class with Lyman alpha.
_ANSWER = np.dtype(
    [("score", "f4"), ("lya", "?"), ("lae", "?"), ("good", "?"), ("z", "f8"), ("z_err", "f8")]
)
_RESULT = np.dtype(
    [
        ("TARGETID", "i8"),
        ("sky", "?"),
        *dtype_of(TRUTH).descr,
        *((method, _ANSWER) for method in METHODS),
    ]
)


@dataclass
class Trials:
    """The truth and both methods' answers for three versions of the spectra."""

    native: np.ndarray  #: As they are.
    flipped: np.ndarray  #: The faint ones, less their continuum, with the sign changed.
    injected: np.ndarray  #: The faint ones, less their continuum, plus a simulated LAE.


def simulated_backgrounds(rng: Generator, size: int) -> Iterator[Backgrounds]:
    """Spectra of the reference mix, with their truth."""
    for start in range(0, size, CHUNK_ROWS):
        rows = np.arange(min(CHUNK_ROWS, size - start))
        sample = simulate(rng, draw_kinds(rng, MIXES["reference"], len(rows)))
        yield Backgrounds.read(
            sample.source, rows, (start + rows).astype([("TARGETID", "i8")]), sample.truth
        )


def run_trials(
    rng: Generator, chunks: Iterable[Backgrounds], model: Model, injections: int
) -> Trials:
    """Try both methods on each chunk, injecting ``injections`` lines in turn into each host."""
    native, flipped, injected = ([np.zeros(0, _RESULT)] for _ in range(3))
    for chunk in chunks:
        native.append(_try(chunk, model))
        faint = chunk.faint()
        blank = chunk[faint].without_continuum()
        flipped.append(_try(blank.with_flux(-blank.block.flux), model))
        hosts = blank[~(native[-1]["model"]["lya"] | np.isfinite(chunk.truth["Z_LYA"]))[faint]]
        for _ in range(injections):
            fluxes = np.array([log_uniform(rng, *FLUX_RANGE) for _ in range(len(hosts))])
            emitters = [sources.lae(rng) for _ in fluxes]
            injected.append(_try(hosts.injected(emitters, ["lae"] * len(hosts), fluxes), model))
    return Trials(*map(np.concatenate, (native, flipped, injected)))


def matched_filter(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """The S/N and wavelength of each row's highest peak under one Gaussian filter."""
    flux, ivar = (np.ascontiguousarray(array[:, :NBLUE]) for array in (block.flux, block.ivar))
    taps = np.exp(-0.5 * (np.arange(-10, 11) / FILTER_SIGMA_PIX) ** 2)
    signal = correlate1d((flux - continuum_of(flux, ivar)) * ivar, taps, mode="constant")
    snr = signal / np.sqrt(correlate1d(ivar, taps**2, mode="constant") + 1e-30)
    top = snr[:, 1 : np.searchsorted(WAVE, SEARCH_MAX)].argmax(axis=1) + 1
    left, middle, right = (snr[np.arange(len(snr)), top + step] for step in (-1, 0, 1))
    shift = 0.5 * (right - left) / np.maximum(2 * middle - left - right, 1e-9)
    return middle, wave_of(top + np.clip(shift, -1, 1))


def _try(chunk: Backgrounds, model: Model) -> np.ndarray:
    results = np.zeros(len(chunk), _RESULT)
    results["TARGETID"], results["sky"] = chunk.targetids, chunk.is_sky
    copy_columns(results, slice(None), chunk.truth)
    catalog, ours = search_unnamed(chunk.sample().source, len(chunk), model), results["model"]
    ours["score"], ours["good"] = catalog["LAE_PROB"], catalog["GOOD_LAE"]
    ours["lya"], ours["lae"] = (
        np.isin(catalog["LAE_CLASS"], LYA_CLASSES),
        catalog["LAE_CLASS"] == "LAE",
    )
    ours["z"] = np.where(catalog["LINE_ID"] == "LYA", catalog["LINE_WAVE"] / LYA - 1, np.nan)
    ours["z_err"] = catalog["Z_LYA_ERR"]
    (snr, wave), plain = matched_filter(chunk.block), results["matched_filter"]
    plain["score"], plain["z"], plain["z_err"] = snr, wave / LYA - 1, np.nan
    plain["lya"] = plain["lae"] = plain["good"] = snr > FILTER_SNR
    return results
