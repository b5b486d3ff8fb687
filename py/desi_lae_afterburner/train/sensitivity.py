"""Measuring a model's Sensitivity: search simulated LAEs at several priors, and fit the outcome."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize
from scipy.special import expit, logit

from ..grid import pixel_of
from ..inject.lines import filter_fwhm_kms, ordinary_lae
from ..lines import C_KMS, LYA
from ..measure.continuum import continuum_snr, continuum_warnings
from ..model.model import Model
from ..model.sensitivity import LOG_PRIORS, Sensitivity, Zone
from ..pipeline import search_unnamed
from ..scope import Scope
from ..simulate.conditions import FLAWLESS
from ..simulate.emitter import Emitter, Waves
from ..simulate.sample import simulate
from ..simulate.shapes import chance, log_uniform
from ..spectra import in_chunks, read_all

#: Lines for each submodel: they fix the S/N that a line needs to about 1%.
FULL_SIZE = 12000

_CHUNK_ROWS = 500
# Most lines lie where the chance rises, under any prior; the rest fix its ceiling.
_MARGINAL_SNRS, _CLEAR_SNRS, _MARGINAL_SHARE = (2.5, 11.0), (11.0, 60.0), 0.75
# In Å. DESI picks its targets by their continuum, so its faint lines have low equivalent widths.
_EWS = (5.0, 300.0)
_SAME_LINE_KMS = 1000.0
_INSIDE = 1e-6  # In redshift: so that rounding cannot take a range beyond its submodel's.
# How far each term is expected to lie from a usual model's. It matters only where few
# lines speak, and keeps the fit finite for a model that finds all, or none.
_PRIOR_WIDTHS = np.array([*[0.3] * 2 * len(LOG_PRIORS), 0.5, 0.5, 1.5, 0.2, 0.2, 0.2, 0.3, 1.0])
# Fine-tuning keeps the cuts and the calibration, and moves the terms by this share of that at most.
_TUNED_CHANGE, _TUNED_SIZE = 0.15, 500
_PLAIN_TERMS = ("tilt", "slope", "snr_if_seen", "steepness_if_seen", "loss_if_seen")
_SURPRISE = 1e-3  # No outcome counts as rarer than this, so that no single line steers the fit.
_LINE = np.dtype(
    [
        ("wave", "f8"),
        ("snr", "f8"),
        ("fwhm", "f8"),
        ("continuum_snr", "f8"),
        ("good", "?", len(LOG_PRIORS)),
    ]
)


def measure_sensitivity(model: Model, seed: int, size: int = FULL_SIZE) -> Sensitivity:
    """Fit a Zone to ``size`` ordinary LAEs, in sound spectra, for each of ``model``'s submodels."""
    starts = [Zone(waves=submodel.spec.waves) for submodel in model.submodels]
    return Sensitivity(tuple(_measure(model, zone, seed, size, _PRIOR_WIDTHS) for zone in starts))


def adjust_sensitivity(model: Model, before: Sensitivity, scope: Scope, seed: int) -> Sensitivity:
    """That of a model fine-tuned in ``scope``'s range. It is taken to lie near the former one."""
    (start, end), widths = scope.waves, _PRIOR_WIDTHS * _TUNED_CHANGE
    zones = [
        _measure(model, zone, seed, _TUNED_SIZE, widths)
        if max(start, zone.waves[0]) < min(end, zone.waves[1])
        else zone
        for zone in before.zones
    ]
    return Sensitivity(tuple(zones))


def _measure(model: Model, start: Zone, seed: int, size: int, widths: np.ndarray) -> Zone:
    rng, waves = (
        np.random.default_rng([seed, int(start.waves[0])]),
        (start.waves[0], start.waves[1]),
    )
    chunks = in_chunks(np.arange(max(size, 1)), _CHUNK_ROWS)
    lines = np.concatenate([_search(rng, model, waves, len(rows)) for rows in chunks])
    return fit_zone(lines, start, widths)


def fit_zone(lines: np.ndarray, start: Zone, widths: np.ndarray = _PRIOR_WIDTHS) -> Zone:
    """The Zone, within about ``widths`` of ``start``, that best tells which lines were GOOD_LAE."""
    first = _terms(start)

    def cost(steps: np.ndarray) -> float:
        zone, total = _zone(first + steps * widths, start), np.dot(steps, steps) / 2
        for prior, good in zip(LOG_PRIORS, lines["good"].T):
            half_snr, curve = zone.response(lines["wave"], prior).on(lines["continuum_snr"])
            predicted = curve.chance(lines["snr"] / half_snr, lines["fwhm"])
            total -= np.log(_SURPRISE + np.where(good, predicted, 1 - predicted)).sum()
        return total / (len(lines) + 1)

    best = minimize(cost, 0 * first, method="L-BFGS-B", bounds=[(-10, 10)] * len(first))
    return _zone(first + best.x * widths, start)


def _terms(zone: Zone) -> np.ndarray:
    """A Zone as numbers that may take any value, in the order of _PRIOR_WIDTHS."""
    positive = np.log([*zone.half_snr, *zone.steepness, zone.narrow_kms, zone.broad_kms])
    ceiling = logit(np.clip(zone.ceiling, 0.01, 0.999))
    return np.array([*positive, ceiling, *(getattr(zone, name) for name in _PLAIN_TERMS)])


def _zone(terms: np.ndarray, start: Zone) -> Zone:
    *logs, ceiling = terms[: -len(_PLAIN_TERMS)]
    *tables, narrow, broad = np.exp(logs).tolist()
    return replace(
        start,
        half_snr=tuple(tables[: len(LOG_PRIORS)]),
        steepness=tuple(tables[len(LOG_PRIORS) :]),
        narrow_kms=narrow,
        broad_kms=broad,
        ceiling=float(expit(ceiling)),
        **dict(zip(_PLAIN_TERMS, terms[-len(_PLAIN_TERMS) :].tolist())),
    )


def _search(rng: Generator, model: Model, waves: Waves, size: int) -> np.ndarray:
    """Simulate lines in ``waves``, and search them under each of LOG_PRIORS."""
    zrange, widths = (waves[0] / LYA - 1 + _INSIDE, waves[1] / LYA - 1 - _INSIDE), []

    def draw(rng: Generator, waves: Waves) -> Emitter:
        snrs = _MARGINAL_SNRS if chance(rng, _MARGINAL_SHARE) else _CLEAR_SNRS
        emitter = replace(ordinary_lae(rng, waves, _EWS), snr=log_uniform(rng, *snrs))
        widths.append(filter_fwhm_kms(emitter))
        return emitter

    sample = simulate(rng, ["lae"] * size, Scope(zrange=zrange), FLAWLESS, {"lae": draw})
    lines, z = np.zeros(size, _LINE), sample.truth["Z_LYA"]
    lines["wave"], lines["snr"], lines["fwhm"] = LYA * (1 + z), sample.truth["LYA_SNR"], widths
    block, tops = read_all(sample.source, np.arange(size)), pixel_of(lines["wave"])
    lines["continuum_snr"] = [continuum_snr(*row) for row in zip(block.flux, block.ivar, tops)]
    for n, prior in enumerate(LOG_PRIORS):
        scope = Scope(expit(prior + np.log(np.ptp(waves))), zrange)
        catalog = search_unnamed(sample.source, size, model, scope)
        apart = np.abs(catalog["Z_LYA"] - z) / (1 + z) * C_KMS
        lines["good"][:, n] = catalog["GOOD_LAE"] & (apart < _SAME_LINE_KMS)
    # Such a warning is the row's, whatever the model: ``completeness`` allows for it apart.
    return lines[continuum_warnings(block, np.arange(size), lines["wave"]) == 0]
