"""How faint a line a model finds, as ``train.sensitivity`` measures it on simulated LAEs."""

import math
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np

from ..scope import Scope

#: The width, typical of galaxies, for which a depth is stated.
REFERENCE_FWHM_KMS = 300.0
#: The values of :func:`log_prior` at which a Zone is tabulated. The default search has -12.2;
#: a narrow band of which half the targets are LAEs, -4.6.
LOG_PRIORS = (-14.5, -12.2, -9.9, -7.6, -4.6)
# How sharply lines turn from galaxies' to active nuclei's with their width.
_BROAD_POWER = 4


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
            width = np.hypot(width, self.narrow_kms)  # Any narrower line looks the same.
            return np.log1p((self.narrow_kms / width) ** 2) + self.slope * np.log(width)

        def galaxy_share(width: np.ndarray | float) -> np.ndarray:
            return 1 / (1 + np.power(width / self.broad_kms, _BROAD_POWER))

        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            excess = np.log(np.maximum(margin, 0)) - needed(fwhm_kms) + needed(REFERENCE_FWHM_KMS)
            most = self.ceiling * galaxy_share(fwhm_kms) / galaxy_share(REFERENCE_FWHM_KMS)
            return np.minimum(most, 1) / (1 + np.exp(-self.steepness * excess))


@dataclass(frozen=True)
class Zone:
    """The sensitivity in one submodel's wavelengths. The defaults are those of format-1 models."""

    waves: tuple[float, ...] = (3600.0, 5550.0)
    half_snr: tuple[float, ...] = (6.6, 6.0, 5.5, 5.2, 5.0)  #: At LOG_PRIORS, mid-zone.
    steepness: tuple[float, ...] = (9.0, 9.0, 9.0, 8.0, 8.0)  #: At LOG_PRIORS.
    tilt: float = 0.0  #: The change in ln ``half_snr`` from the zone's blue end to its red.
    slope: float = 0.0
    narrow_kms: float = 80.0
    broad_kms: float = 1200.0
    ceiling: float = 0.98

    def __post_init__(self) -> None:
        for name, size in (
            ("waves", 2),
            *((n, len(LOG_PRIORS)) for n in ("half_snr", "steepness")),
        ):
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

    def half_snr_at(self, wave: np.ndarray, prior: float) -> np.ndarray:
        """The optimal S/N at which a line of the reference width has half its best chance."""
        place = np.interp(wave, self.waves, (-0.5, 0.5))
        return np.interp(prior, LOG_PRIORS, self.half_snr) * np.exp(self.tilt * place)

    def curve(self, prior: float) -> Curve:
        steepness = float(np.interp(prior, LOG_PRIORS, self.steepness))
        return Curve(steepness, self.slope, self.narrow_kms, self.broad_kms, self.ceiling)


@dataclass(frozen=True)
class Sensitivity:
    """A model's Zones, from blue to red. Mappings, as ``asdict`` makes, are accepted for them."""

    zones: tuple[Zone, ...] = (Zone(),)

    def __post_init__(self) -> None:
        zones = tuple(zone if isinstance(zone, Zone) else Zone(**zone) for zone in self.zones)
        if not zones:
            raise ValueError("the sensitivity has no zone")
        object.__setattr__(self, "zones", zones)

    def half_snr(self, wave: np.ndarray, scope: Scope) -> np.ndarray:
        """``Zone.half_snr_at`` each wavelength."""
        values = [zone.half_snr_at(wave, log_prior(scope)) for zone in self.zones]
        return np.choose(self._zone_of(wave), values)

    def curve(self, wave: np.ndarray, scope: Scope) -> Curve:
        """The Curve at each wavelength."""
        curves = np.array([zone.curve(log_prior(scope)) for zone in self.zones])
        return Curve(*curves[self._zone_of(wave)].T)

    def _zone_of(self, wave: np.ndarray) -> np.ndarray:
        return np.searchsorted([zone.waves[0] for zone in self.zones[1:]], wave)


def log_prior(scope: Scope) -> float:
    """ln of the odds of an LAE in each Å of the range: all of a scope that a search follows."""
    start, end = scope.waves
    return math.log(scope.lae_share / (1 - scope.lae_share) / max(end - start, 1))
