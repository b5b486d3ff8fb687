"""Running a model, and a plain matched filter, on spectra whose answers are known."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.ndimage import maximum_filter1d

from ..datamodel.catalog import LYA_CLASSES
from ..datamodel.columns import copy_columns, dtype_of
from ..datamodel.truth import TRUTH
from ..inject.backgrounds import CHUNK_ROWS, Backgrounds
from ..inject.lines import filter_fwhm_kms, ordinary_lae
from ..lines import C_KMS, LYA
from ..measure.completeness import completeness, flux_limit
from ..model.model import Model
from ..pipeline import search_unnamed
from ..scope import Scope
from ..simulate.emitter import pixels_of
from ..simulate.mixes import draw_kinds, mix_for
from ..simulate.sample import simulate
from ..simulate.shapes import log_uniform
from .matched_filter import filter_cut, filtered_snr, highest_peaks

MODEL, FILTER = METHODS = ("model", "matched_filter")
#: Injected fluxes are log-uniform, and do not depend on the depth of their hosts.
FLUX_RANGE = (0.5, 128.0)
#: The kinds of spectra in which false lines are counted. Each is also given clear lines to find.
GROUPS = ("flipped", "sky", "bright", "labelled")

_CLEAR_SNRS = (10.0, 40.0)  # Of those lines: a miss is then the host's doing, not the noise's.
_MOST_ADDED = 40  # To each group in each chunk: a tenth of the spectra, for a tenth more time.
_OWN_LINE_SNR = 5.5  # A host with such a peak has a line of its own, which an LAE would not have.
_ERASED_SNR, _ERASED_REACH_PIX = 4.0, 10  # Noise reaches that S/N in one spectrum in ten.
_SAME_LINE_KMS, _SAME_QUASAR_KMS = 1000, 3000

#: What one method says of one spectrum. ``lya`` is any class with Lyman alpha.
_ANSWER = np.dtype(
    [("score", "f4"), ("lya", "?"), ("lae", "?"), ("good", "?"), ("z", "f8"), ("z_err", "f8")]
)
_RESULT = np.dtype(
    [
        ("TARGETID", "i8"),
        ("sky", "?"),
        ("bright", "?"),
        ("predicted", "f8"),  # For an injected line: what ``completeness`` says of it ...
        ("limit", "f8"),  # ... and its host's flux limit there.
        *dtype_of(TRUTH).descr,
        *((method, _ANSWER) for method in METHODS),
    ]
)


@dataclass
class Trials:
    """The truth and both methods' answers, for several versions of the spectra."""

    scope: Scope
    simulated: bool  #: If so, all of ``native``'s truth is known, and it has ``scope``'s own mix.
    native: np.ndarray  #: As they are.
    flipped: np.ndarray  #: The faint ones, less their continuum, with the sign changed.
    injected: np.ndarray  #: The faint ones, less their continuum and lines, plus an LAE.
    added: dict[str, np.ndarray]  #: Some of each of GROUPS as they are, plus a clear LAE.


def simulated_backgrounds(rng: Generator, size: int, scope: Scope) -> Iterator[Backgrounds]:
    """Spectra of the mix for which LAE_PROB is calibrated, with their truth."""
    for start in range(0, size, CHUNK_ROWS):
        rows = np.arange(min(CHUNK_ROWS, size - start))
        sample = simulate(rng, draw_kinds(rng, mix_for(scope), len(rows)), scope)
        fibermap = (start + rows).astype([("TARGETID", "i8")])
        yield Backgrounds.read(sample.source, rows, fibermap, sample.truth, scope)


def run_trials(
    rng: Generator,
    chunks: Iterable[Backgrounds],
    model: Model,
    scope: Scope,
    injections: int,
    simulated: bool,
) -> Trials:
    """Try both methods on each chunk, injecting ``injections`` lines in turn into each host."""
    parts: dict[str, list[np.ndarray]] = defaultdict(lambda: [np.zeros(0, _RESULT)])
    for chunk in chunks:
        for name, results in _versions(rng, chunk, model, scope, injections, simulated):
            parts[name].append(results)
    native, flipped, injected = (
        np.concatenate(parts[n]) for n in ("native", "flipped", "injected")
    )
    added = {group: np.concatenate(parts[f"added to {group}"]) for group in GROUPS}
    return Trials(scope, simulated, native, flipped, injected, added)


def z_offset(results: np.ndarray, method: str) -> np.ndarray:
    """Δz / (1 + z), from the truth to a method's answer."""
    return (results[method]["z"] - results["Z_LYA"]) / (1 + results["Z_LYA"])


def is_on_the_line(results: np.ndarray, method: str) -> np.ndarray:
    reach = np.where(results["KIND"] == "qso", _SAME_QUASAR_KMS, _SAME_LINE_KMS)
    return np.abs(z_offset(results, method)) * C_KMS < reach


def is_found(results: np.ndarray, method: str) -> np.ndarray:
    return results[method]["lya"] & is_on_the_line(results, method)


def _versions(
    rng: Generator, chunk: Backgrounds, model: Model, scope: Scope, injections: int, simulated: bool
) -> Iterator[tuple[str, np.ndarray]]:
    """The results for each version of one chunk's spectra."""
    native, catalog = _answers(chunk, model, scope)
    faint, has_data = chunk.faint(scope), chunk.has_data(scope)
    native["bright"] = has_data & ~faint & ~chunk.is_sky
    yield "native", native
    blank = chunk[faint].without_continuum()
    flipped = blank.with_flux(-blank.block.flux)
    results, _ = _answers(flipped, model, scope)
    yield "flipped", results

    without_lya = has_data & ~native[MODEL]["lya"] & np.isnan(chunk.truth["Z_LYA"])
    empty = without_lya & (catalog["LINE_SNR"] < _OWN_LINE_SNR)
    if simulated:  # A real fiber that has lost a camera has a status to say so, and is left out.
        empty &= chunk.has_every_camera()
    bare = _without_other_lines(rng, blank[empty[faint]], scope)
    for _ in range(injections):
        yield "injected", _inject(rng, bare, model, scope)

    members = (chunk.is_sky, native["bright"], chunk.truth["KIND"] != "")
    groups = [(flipped, ~results[MODEL]["lya"]), *((chunk, m & without_lya) for m in members)]
    for name, (spectra, allowed) in zip(GROUPS, groups, strict=True):
        hosts = spectra[rng.permutation(np.flatnonzero(allowed))[:_MOST_ADDED]]
        snrs = [log_uniform(rng, *_CLEAR_SNRS) for _ in range(len(hosts))]
        lines = [replace(ordinary_lae(rng, scope.waves), snr=snr) for snr in snrs]
        yield (
            f"added to {name}",
            _answers(hosts.injected(lines, ["lae"] * len(lines)), model, scope)[0],
        )


def _without_other_lines(rng: Generator, blank: Backgrounds, scope: Scope) -> Backgrounds:
    """With noise in place of the lines beyond the range, such as an ELG's [OII].

    They would tell the model that the spectrum is another galaxy's, and no LAE has them.
    """
    flux, ivar = blank.block.flux.copy(), blank.block.ivar
    peaks = filtered_snr(flux, ivar) > _ERASED_SNR
    start, end = pixels_of(scope.waves)
    erased = maximum_filter1d(peaks, 2 * _ERASED_REACH_PIX + 1) & (ivar > 0)
    erased[:, start : end + 1] = False
    flux[erased] = rng.standard_normal(np.count_nonzero(erased)) / np.sqrt(ivar[erased])
    return blank.with_flux(flux)


def _inject(rng: Generator, hosts: Backgrounds, model: Model, scope: Scope) -> np.ndarray:
    """Add an LAE of any flux to each host; predict its fate from its row's depth."""
    fluxes = np.array([log_uniform(rng, *FLUX_RANGE) for _ in range(len(hosts))])
    lines = [ordinary_lae(rng, scope.waves) for _ in fluxes]
    results, catalog = _answers(hosts.injected(lines, ["lae"] * len(lines), fluxes), model, scope)
    catalog["LAE_WARN"] = 0  # They would give away some of the outcome.
    z = results["Z_LYA"].clip(catalog["DEPTH_ZMIN"], catalog["DEPTH_ZMAX"])
    widths = [filter_fwhm_kms(line) for line in lines]
    results["predicted"] = completeness(catalog, z, results["LYA_FLUX"], widths)
    results["limit"] = flux_limit(catalog, z)
    return results


def _answers(chunk: Backgrounds, model: Model, scope: Scope) -> tuple[np.ndarray, np.ndarray]:
    """Both methods' results, and the model's catalog."""
    results = np.zeros(len(chunk), _RESULT)
    results["TARGETID"], results["sky"] = chunk.targetids, chunk.is_sky
    copy_columns(results, slice(None), chunk.truth)
    catalog, ours = search_unnamed(chunk.sample().source, len(chunk), model, scope), results[MODEL]
    ours["score"], ours["good"] = catalog["LAE_PROB"], catalog["GOOD_LAE"]
    ours["lya"] = np.isin(catalog["LAE_CLASS"], LYA_CLASSES)
    ours["lae"] = catalog["LAE_CLASS"] == "LAE"
    ours["z"] = np.where(catalog["LINE_ID"] == "LYA", catalog["LINE_WAVE"] / LYA - 1, np.nan)
    ours["z_err"] = catalog["Z_LYA_ERR"]
    (snr, wave), plain = highest_peaks(chunk.block, scope), results[FILTER]
    plain["score"], plain["z"], plain["z_err"] = snr, wave / LYA - 1, np.nan
    plain["lya"] = plain["lae"] = plain["good"] = snr > filter_cut(scope)
    return results, catalog
