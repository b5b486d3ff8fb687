"""How faint a line a model finds, as ``train.sensitivity`` measures it on simulated LAEs."""

import math
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

import numpy as np

from ..scope import Scope

#: The width, typical of galaxies, for which a depth is stated.
REFERENCE_FWHM_KMS = 300.0
#: The values of :func:`log_prior` at which a Zone is tabulated. The default search has -12.2;
#: a narrow band of which half the targets are LAEs, -4.6.
LOG_PRIORS = (-14.5, -12.2, -9.9, -7.6, -4.6)
# How sharply, with their width, lines come to pass for cosmic rays, and for active nuclei's.
_NARROW_POWER, _BROAD_POWER = 3, 4
_UNRESOLVED_KMS = 50.0  # Any narrower line looks much the same.
# The S/N in a pixel at which a continuum, and its break at the line, are plain to see.
_SEEN_CONTINUUM_SNR = 0.8


class Curve(NamedTuple):
    """How the chance of GOOD_LAE goes with a line's S/N and width. Each term may be an array."""

    steepness: np.ndarray | float  #: The slope of the log odds against ln S/N.
    slope: np.ndarray | float  #: The power of the width in the S/N that a line needs.
    narrow_kms: np.ndarray | float  #: Below this FWHM, a line is hard to tell from a cosmic ray.
    broad_kms: np.ndarray | float  #: At this FWHM, half are taken for active nuclei.
    ceiling: np.ndarray | float  #: The chance for a bright line of the reference width.

    def chance(self, margin: np.ndarray, fwhm_kms: np.ndarray) -> np.ndarray:
        """``margin`` is the S/N, over that at which the reference line has half its chance."""

        def needed(width: np.ndarray | float) -> np.ndarray:
            width = np.hypot(width, _UNRESOLVED_KMS)
            return np.log1p((self.narrow_kms / width) ** _NARROW_POWER) + self.slope * np.log(width)

        def galaxy_share(width: np.ndarray | float) -> np.ndarray:
            return 1 / (1 + np.power(width / self.broad_kms, _BROAD_POWER))

        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            excess = np.log(np.maximum(margin, 0)) - needed(fwhm_kms) + needed(REFERENCE_FWHM_KMS)
            most = self.ceiling * galaxy_share(fwhm_kms) / galaxy_share(REFERENCE_FWHM_KMS)
            return np.minimum(most, 1) / (1 + np.exp(-self.steepness * excess))


class Response(NamedTuple):
    """A Zone's terms at some wavelengths, under one prior. See there for their meaning."""

    half_snr: np.ndarray
    steepness: np.ndarray
    slope: np.ndarray
    narrow_kms: np.ndarray
    broad_kms: np.ndarray
    ceiling: np.ndarray
    snr_if_seen: np.ndarray
    steepness_if_seen: np.ndarray
    loss_if_seen: np.ndarray

    def on(self, continuum_snr: np.ndarray) -> tuple[np.ndarray, Curve]:
        """The S/N for half the best chance, and the Curve, on a continuum of that S/N a pixel."""
        seen = np.tanh(np.maximum(continuum_snr, 0) / _SEEN_CONTINUUM_SNR)
        steepness = self.steepness * np.exp(self.steepness_if_seen * seen)
        ceiling = np.maximum(1 - (1 - self.ceiling) * np.exp(self.loss_if_seen * seen), 0)
        curve = Curve(steepness, self.slope, self.narrow_kms, self.broad_kms, ceiling)
        return self.half_snr * np.exp(self.snr_if_seen * seen), curve


@dataclass(frozen=True)
class Zone:
    """The sensitivity in one submodel's wavelengths. The defaults are those of format-1 models."""

    waves: tuple[float, ...] = (3600.0, 5550.0)
    #: The optimal S/N at which a line of the reference width, mid-zone and with no continuum, has
    #: half its best chance: one for each of LOG_PRIORS.
    half_snr: tuple[float, ...] = (7.3, 5.72, 4.87, 4.49, 4.32)
    steepness: tuple[float, ...] = (5.5, 7.1, 7.1, 6.9, 6.6)  #: Likewise. See Curve for the rest.
    tilt: float = -0.047  #: The change in ln ``half_snr`` from the zone's blue end to its red.
    slope: float = 0.102
    narrow_kms: float = 84.0
    broad_kms: float = 2332.0
    ceiling: float = 0.986
    #: A galaxy's continuum, once seen, is evidence for its line. These are the changes that it
    #: makes in ln ``half_snr``, in ln ``steepness`` and in ln (1 - ``ceiling``).
    snr_if_seen: float = -0.21
    steepness_if_seen: float = -0.059
    loss_if_seen: float = -1.452

    def __post_init__(self) -> None:
        sizes = {"waves": 2, "half_snr": len(LOG_PRIORS), "steepness": len(LOG_PRIORS)}
        for name, size in sizes.items():
            object.__setattr__(self, name, tuple(map(float, getattr(self, name))))
            if len(getattr(self, name)) != size:
                raise ValueError(f"the sensitivity's {name} must have {size} values")
        positive = (*self.half_snr, *self.steepness, self.narrow_kms, self.broad_kms)
        if not (
            np.isfinite(np.hstack(astuple(self))).all()
            and min(positive) > 0
            and 0 <= self.ceiling <= 1
            and self.waves[0] < self.waves[1]
        ):
            raise ValueError("the sensitivity has a value out of range")

    def response(self, wave: np.ndarray, prior: float) -> Response:
        """Its terms at each of ``wave``, under a :func:`log_prior`."""
        tilted = np.exp(self.tilt * np.interp(wave, self.waves, (-0.5, 0.5)))
        terms: dict[str, Any] = vars(self) | {
            "half_snr": np.interp(prior, LOG_PRIORS, self.half_snr) * tilted,
            "steepness": np.interp(prior, LOG_PRIORS, self.steepness),
        }
        return Response(*(terms[name] for name in Response._fields))


@dataclass(frozen=True)
class Sensitivity:
    """A model's Zones, from blue to red. Mappings, as ``asdict`` makes, are accepted for them."""

    zones: tuple[Zone, ...] = (Zone(),)

    def __post_init__(self) -> None:
        zones = tuple(zone if isinstance(zone, Zone) else Zone(**zone) for zone in self.zones)
        if not zones:
            raise ValueError("the sensitivity has no zone")
        object.__setattr__(self, "zones", zones)

    def response(self, wave: np.ndarray, scope: Scope) -> Response:
        """The terms of whichever zone holds each of ``wave``."""
        terms = np.empty((len(Response._fields), len(wave)))
        for n, zone in enumerate(self.zones):
            inside = wave >= zone.waves[0] if n else slice(None)
            for row, values in zip(terms, zone.response(wave[inside], log_prior(scope))):
                row[inside] = values
        return Response(*terms)


def log_prior(scope: Scope) -> float:
    """ln of the odds of an LAE in each Å of the range: all of a scope that a search follows."""
    start, end = scope.waves
    return math.log(scope.lae_share / (1 - scope.lae_share) / max(end - start, 1))
