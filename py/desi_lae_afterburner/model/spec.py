"""A specification: all that a pair of networks' weights depend on. Model files carry their own."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from .. import grid

#: The gate runs one filter, of FILTER_SIGMA bins, on the spectrum binned by 1, 2, 4 ... pixels.
NLEVELS, FILTER_SIGMA = 6, 1.4
#: From this level on, a line is as wide as a quasar's.
BROAD_LEVEL = 4
#: The continuum is a running median of MEDIAN_CELLS means of CELL_PIX pixels.
CELL_PIX, MEDIAN_CELLS = 32, 11
#: A cut-out's channels: compressed S/N, relative weight, and flux over the peak's height.
NCHANNELS = 3
#: What the kernels unroll their loops for. A file records these, and is refused if they differ.
COMPILED = {
    "wave_min": grid.WAVE_MIN,
    "step": grid.STEP,
    "npix": grid.NPIX,
    "levels": NLEVELS,
    "filter_sigma": FILTER_SIGMA,
    "broad_level": BROAD_LEVEL,
    "cell_pix": CELL_PIX,
    "median_cells": MEDIAN_CELLS,
    "channels": NCHANNELS,
}

#: The labels that mean Lyman alpha, and those that mean no emission line at all.
LYA_LABELS = ("LAE", "AGN", "QSO")
NO_LINE_LABELS = ("NOISE", "FEATURE", "COSMIC", "FLAW")


class Gate(NamedTuple):
    """Which peaks the networks are shown. It is a tuple so that Numba kernels can take it."""

    max_peaks: int  #: For each spectrum.
    min_separation_pix: float  #: Closer peaks are one feature.
    #: A bright continuum is full of significant wiggles. A peak must have this observed
    #: equivalent width in Å, and this height over the continuum ...
    min_ew: float
    min_contrast: float
    min_broad_contrast: float
    #: ... or else stand this many times above the wiggles around it (0: no such way through),
    min_prominence: float
    least_contrast: float  #: and be higher than an error of the flat field.
    #: A quasar's line would lift the running median, so broad levels take their continuum from
    #: this many cells to either side. They have few independent bins, and so a lower threshold.
    flank_cells: int
    broad_discount: float
    lowest_snr: float  #: The networks have seen no fainter peak.


@dataclass(frozen=True)
class Cutouts:
    """What the networks see of a peak."""

    scalars: tuple[str, ...]  #: Names from ``search.scalars``, in order.
    #: One more scalar for each: how near the peak is, for a width in Å, to any of some wavelengths.
    landmarks: tuple[tuple[float, tuple[float, ...]], ...]
    zooms: tuple[int, ...]  #: Pixels to a bin in the close, near and wide views of the peak.
    zoom_bins: int
    whole_range: tuple[float, float]  #: Of ln(wavelength / the peak's), for the whole spectrum.
    whole_bins: int
    #: Lines that would show elsewhere: each one's name, and its wavelength over the peak's.
    companions: tuple[tuple[str, float], ...]
    companion_bins: int
    companion_bin_kms: float
    sideband_pix: int  #: On either side of a companion, for its continuum.
    #: If not 0, the wide and whole views lose their continuum, and the identifier sees it apart,
    #: in this many bins.
    continuum_bins: int


@dataclass(frozen=True)
class Spec:
    """The range, inputs, sizes, labels and prior of one finder and one identifier."""

    waves: tuple[float, float]  #: Where they seek Lyman alpha, in Å.
    span: tuple[int, int]  #: The pixels that the gate and the finder read; it starts on a cell.
    gate: Gate
    cutouts: Cutouts
    labels: tuple[str, ...]
    channels: int
    hidden: int
    roughness: bool  #: Whether the identifier weighs structure that is too fine for the optics.
    continuum_say: float  #: The most that the continuum can add to or take from a label's logit.
    mix: dict[str, float]  #: The share of each kind of source for which the odds are calibrated.
    #: Picking targets for a line in a band picks other emitters too. For each label, the part of
    #: it that grows commoner along with the LAEs.
    enriched: dict[str, float]

    def columns(self, labels: tuple[str, ...]) -> list[int]:
        """The places of some labels among the identifier's logits."""
        return [self.labels.index(label) for label in labels]

    @property
    def interlopers(self) -> tuple[str, ...]:
        """The labels of emission lines other than Lyman alpha."""
        return tuple(name for name in self.labels if name not in (*LYA_LABELS, *NO_LINE_LABELS))

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "gate": self.gate._asdict()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Spec":
        values = as_tuples(stored)
        gate = Gate(**{k: Gate.__annotations__[k](v) for k, v in values["gate"].items()})
        return cls(**{**values, "gate": gate, "cutouts": Cutouts(**values["cutouts"])})


def as_tuples(stored: Any) -> Any:
    """What JSON gave, with its lists as tuples again."""
    if isinstance(stored, dict):
        return {name: as_tuples(value) for name, value in stored.items()}
    return tuple(map(as_tuples, stored)) if isinstance(stored, list) else stored
