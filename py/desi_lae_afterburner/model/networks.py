"""The two networks. Their inputs are named as ``search.cutouts`` names them."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ..search.cutouts import snr_and_weight
from ..search.scalars import count_scalars
from .spec import NCHANNELS, Spec

Array = TypeVar("Array", Tensor, np.ndarray)
_POSITION_OUTPUTS = 2
_MAX_LOG_ERROR = 5.0
_FINDER_CHANNELS, _FINDER_HIDDEN, _CONTINUUM_HIDDEN = (16, 32), 64, 48

# The bank's filters: how many, how far they reach, and how far they slide, in pixels.
_NFILTERS, _FILTER_REACH, _SLIDE = 16, 12, 6
# The centre and sigma, in bins, of the filters that the search for each companion starts from.
_COMPANION_FILTERS = ((0, 0.6), (0, 1), (0, 2), (0, 3.5), (-1, 1), (1, 1), (-2, 1.5), (2, 1.5))
# The second and fourth differences, and how many pixels to either side their power is summed over.
_HIGH_PASSES, _ROUGH_REACHES = ((0.0, 1, -2, 1, 0), (1.0, -4, 6, -4, 1)), (2, 5, 10, 20)


@dataclass
class Output(Generic[Array]):
    """What either network says of each peak."""

    logits: Array  #: The finder's are of "no" and "could be Lyman alpha".
    offset: Array  #: To the line's top, in units of ``search.detect.offset_unit``.
    log_error: Array  #: Of that offset.

    @classmethod
    def split(cls, raw: Array) -> "Output[Array]":
        offset, log_error = raw[:, -_POSITION_OUTPUTS:].T
        return cls(
            raw[:, :-_POSITION_OUTPUTS], offset, log_error.clip(-_MAX_LOG_ERROR, _MAX_LOG_ERROR)
        )


def _gaussians(distance: Tensor) -> Tensor:
    """Filters of unit length, one to a row, from distances in sigmas."""
    return nn.functional.normalize(torch.exp(-0.5 * distance**2))


class Encoder(nn.Module):
    """Convolutions along cut-outs of shape (batch, bins, channels); the last spans them whole."""

    def __init__(self, bins: int, channels: list[int], strides: list[int], features: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for before, after, stride in zip(channels, channels[1:], strides):
            size, padding = (5, 2) if stride == 1 else (4, 1)
            layers += [
                nn.Conv2d(before, after, (1, size), (1, stride), (0, padding)),
                nn.ReLU(True),
            ]
            bins //= stride
        # On a CPU, channels-last Conv2d is several times faster than Conv1d.
        self.convolutions = nn.Sequential(*layers)
        self.summary = nn.Linear(bins * channels[-1], features)

    def forward(self, cutout: Tensor) -> Tensor:
        maps = self.convolutions(cutout.contiguous().unsqueeze(1).permute(0, 3, 1, 2))
        return self.summary(maps.permute(0, 2, 3, 1).flatten(1)).relu()


class FilterBank(nn.Module):
    """Matched filters that start as profiles from a spike to a wide, skewed line, and then learn.

    Their likelihoods tell a faint line from noise or a cosmic ray, and convolutions need far more
    examples to discover them.
    """

    def __init__(self) -> None:
        super().__init__()
        offset = torch.arange(-_FILTER_REACH, _FILTER_REACH + 1.0)
        sigma = torch.logspace(-0.5, 0.75, _NFILTERS)[:, None]
        skew = 0.5 * (torch.arange(_NFILTERS)[:, None] % 2)
        self.filters = nn.Parameter(_gaussians(offset / (sigma * (1 + skew * offset.sign()))))

    def forward(self, zoom: Tensor) -> Tensor:
        """Each filter's S/N near the peak, and then how much worse it fits than the best."""
        reach, size = _FILTER_REACH + _SLIDE, 2 * _FILTER_REACH + 1
        middle = zoom.shape[1] // 2
        snr, weight = snr_and_weight(zoom[:, middle - reach : middle + reach + 1])
        signal = (snr * weight).unfold(1, size, 1) @ self.filters.T
        variance = (weight**2).unfold(1, size, 1) @ self.filters.T**2
        evidence = (signal.relu() ** 2 / (variance + 1e-3) / 2).logsumexp(1)
        strength = ((2 * evidence).sqrt() / 2 - 3).clamp(max=3)
        return torch.cat([strength, (evidence.amax(1, keepdim=True) - evidence).asinh() - 1.5], 1)


def _roughness(zoom: Tensor) -> Tensor:
    """Excess power near a pixel's scale, which the optics cannot pass, but a cosmic ray leaves."""
    middle, reach = zoom.shape[1] // 2, _ROUGH_REACHES[-1] + 2
    snr = snr_and_weight(zoom[:, middle - reach : middle + reach + 1])[0]
    features = []
    for taps in _HIGH_PASSES:
        kernel = nn.functional.normalize(zoom.new_tensor(taps), dim=0)
        power, centre = (snr.unfold(1, len(taps), 1) @ kernel) ** 2 - 1, _ROUGH_REACHES[-1]
        features += [power[:, centre - r : centre + r + 1].sum(1) / r**0.5 for r in _ROUGH_REACHES]
    return (torch.stack(features, 1) / 3).asinh()


class Head(nn.Module):
    """Two hidden layers. The scalars also reach the outputs directly, since odds follow S/N."""

    def __init__(self, scalars: int, features: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.first = nn.Linear(features + scalars, hidden)
        self.second = nn.Linear(hidden, hidden)
        self.last = nn.Linear(hidden + scalars, classes + _POSITION_OUTPUTS)

    def forward(self, scalars: Tensor, *features: Tensor) -> Tensor:
        hidden = nn.functional.silu(self.first(torch.cat([scalars, *features], 1)))
        hidden = hidden + nn.functional.silu(self.second(hidden))
        return self.last(torch.cat([scalars, hidden], 1))


class Finder(nn.Module):
    """From the peak's surroundings alone: could it be Lyman alpha, and where is its top?"""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        cutouts = spec.cutouts
        channels = [len(cutouts.zooms) * NCHANNELS, *_FINDER_CHANNELS]
        self.zooms = Encoder(cutouts.zoom_bins, channels, [2, 2], _FINDER_HIDDEN)
        self.head = Head(count_scalars(cutouts), _FINDER_HIDDEN, _FINDER_HIDDEN, 2)

    def forward(self, scalars: Tensor, zooms: Tensor) -> Tensor:
        return self.head(scalars, self.zooms(zooms.transpose(1, 2).flatten(2)))


class Identifier(nn.Module):
    """From all the arms: which of the labels is this peak, and where exactly is its top?"""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        cutouts, width, half = spec.cutouts, spec.channels, spec.hidden // 2
        bins, scalars = cutouts.zoom_bins, count_scalars(cutouts)
        self.close = Encoder(bins, [NCHANNELS, width, 2 * width, 2 * width], [1, 2, 2], half)
        self.near = Encoder(bins, [NCHANNELS, width, width], [2, 2], half)
        self.whole = Encoder(cutouts.whole_bins, [NCHANNELS, *[width] * 3], [2, 2, 2], half)
        self.bank = FilterBank()
        self.companion = _companion_filters(cutouts.companion_bins)
        self.companions = nn.Linear(len(cutouts.companions) * len(_COMPANION_FILTERS), half)
        self.rough = spec.roughness
        fixed = 2 * _NFILTERS + self.rough * len(_HIGH_PASSES) * len(_ROUGH_REACHES)
        self.head = Head(scalars, 4 * half + fixed, spec.hidden, len(spec.labels))
        self.continuum_say = spec.continuum_say
        if cutouts.continuum_bins:
            self.continuum = nn.Sequential(
                nn.Linear(scalars + cutouts.continuum_bins, _CONTINUUM_HIDDEN),
                nn.SiLU(),
                nn.Linear(_CONTINUUM_HIDDEN, len(spec.labels)),
            )

    def forward(
        self,
        scalars: Tensor,
        zooms: Tensor,
        whole: Tensor,
        companions: Tensor,
        continuum: Tensor | None = None,
    ) -> Tensor:
        each = self.companion(companions.flatten(2)).relu()
        output = self.head(
            scalars,
            self.close(zooms[:, 0]),
            self.near(zooms[:, 1]),
            self.whole(whole),
            self.companions(each.flatten(1)).relu(),
            self.bank(zooms[:, 0]),
            *([_roughness(zooms[:, 0])] if self.rough else []),
        )
        if continuum is None:
            return output
        # Bounded, so that no continuum, however strange, can outweigh a clear line.
        say = self.continuum_say * self.continuum(torch.cat([scalars, continuum], 1)).tanh()
        return output + nn.functional.pad(say, (0, _POSITION_OUTPUTS))


def _companion_filters(bins: int) -> nn.Linear:
    """A layer that starts as matched filters on the S/N channel of a companion's cut-out."""
    centre, sigma = torch.tensor(_COMPANION_FILTERS).T[..., None]
    offset = torch.arange(bins) - (bins - 1) / 2
    layer = nn.Linear(bins * NCHANNELS, len(centre))
    with torch.no_grad():
        layer.bias.zero_()
        layer.weight.zero_()[:, ::NCHANNELS] = _gaussians((offset - centre) / sigma)
    return layer
