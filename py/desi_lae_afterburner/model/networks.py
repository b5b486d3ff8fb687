"""The two networks. Each returns class logits, then the peak's offset and its log uncertainty."""

import torch
from torch import Tensor, nn

from ..search import cutouts
from ..search.cutouts import COMPANION_BINS, NBINS, NCHANNELS, NSCALARS

#: What the identifier can call a peak. NOISE is a fluctuation; FEATURE is anything else that is
#: no emission line: a cosmic ray, a calibration fault, a gap between absorption bands.
LABELS = (
    "NOISE", "FEATURE",
    "LAE", "AGN", "QSO",
    "OII", "OIII", "BALMER", "CIV", "CIII", "MGII", "OTHER",
)  # fmt: skip
LYA_LABELS = slice(2, 5)
INTERLOPER_LABELS = slice(5, None)

# The bank's filters: how many, how far they reach, and how far they slide, in pixels.
_NFILTERS, _FILTER_REACH, _SLIDE = 16, 12, 6
# The centre and sigma, in bins, of the filters that the search for each companion starts from.
_COMPANION_FILTERS = ((0, 0.6), (0, 1), (0, 2), (0, 3.5), (-1, 1), (1, 1), (-2, 1.5), (2, 1.5))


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
        snr, weight = cutouts.snr_and_weight(zoom[:, NBINS // 2 - reach : NBINS // 2 + reach + 1])
        signal = (snr * weight).unfold(1, size, 1) @ self.filters.T
        variance = (weight**2).unfold(1, size, 1) @ self.filters.T**2
        evidence = (signal.relu() ** 2 / (variance + 1e-3) / 2).logsumexp(1)
        strength = ((2 * evidence).sqrt() / 2 - 3).clamp(max=3)
        return torch.cat([strength, (evidence.amax(1, keepdim=True) - evidence).asinh() - 1.5], 1)


class Head(nn.Module):
    """Two hidden layers. The scalars also reach the outputs directly, since odds follow S/N."""

    def __init__(self, features: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(features + NSCALARS, hidden)
        self.second = nn.Linear(hidden, hidden)
        self.last = nn.Linear(hidden + NSCALARS, outputs)

    def forward(self, scalars: Tensor, *features: Tensor) -> Tensor:
        hidden = nn.functional.silu(self.first(torch.cat([scalars, *features], 1)))
        hidden = hidden + nn.functional.silu(self.second(hidden))
        return self.last(torch.cat([scalars, hidden], 1))


class Finder(nn.Module):
    """From the B arm alone: could this peak be Lyman alpha (class 1), and where is its top?"""

    def __init__(self) -> None:
        super().__init__()
        self.zooms = Encoder(NBINS, [len(cutouts.ZOOMS) * NCHANNELS, 16, 32], [2, 2], 64)
        self.head = Head(64, 64, 2 + 2)

    def forward(self, scalars: Tensor, zooms: Tensor) -> Tensor:
        return self.head(scalars, self.zooms(zooms.transpose(1, 2).flatten(2)))


class Identifier(nn.Module):
    """From all the arms: which of LABELS is this peak, and where exactly is its top?"""

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        half = hidden // 2
        self.close = Encoder(
            NBINS, [NCHANNELS, channels, 2 * channels, 2 * channels], [1, 2, 2], half
        )
        self.near = Encoder(NBINS, [NCHANNELS, channels, channels], [2, 2], half)
        self.whole = Encoder(cutouts.WHOLE_BINS, [NCHANNELS, *[channels] * 3], [2, 2, 2], half)
        self.bank = FilterBank()
        self.companion = _companion_filters()
        self.companions = nn.Linear(cutouts.NCOMPANIONS * len(_COMPANION_FILTERS), half)
        self.head = Head(4 * half + 2 * _NFILTERS, hidden, len(LABELS) + 2)

    def forward(self, scalars: Tensor, zooms: Tensor, whole: Tensor, companions: Tensor) -> Tensor:
        each = self.companion(companions.flatten(2)).relu()
        return self.head(
            scalars,
            self.close(zooms[:, 0]),
            self.near(zooms[:, 1]),
            self.whole(whole),
            self.companions(each.flatten(1)).relu(),
            self.bank(zooms[:, 0]),
        )


def _companion_filters() -> nn.Linear:
    """A layer that starts as matched filters on the S/N channel of a companion's cut-out."""
    centre, sigma = torch.tensor(_COMPANION_FILTERS).T[..., None]
    offset = torch.arange(COMPANION_BINS) - (COMPANION_BINS - 1) / 2
    layer = nn.Linear(COMPANION_BINS * NCHANNELS, len(centre))
    with torch.no_grad():
        layer.bias.zero_()
        layer.weight.zero_()[:, ::NCHANNELS] = _gaussians((offset - centre) / sigma)
    return layer
