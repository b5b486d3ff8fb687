"""How common each kind of source is."""

from collections.abc import Mapping

import numpy as np
from numpy.random import Generator

from ..scope import DEFAULT_SCOPE, Scope
from .emitter import BLUE, RED_AGN_RARITY

#: Beside each LAE of an ELG sample at the default range, these 99 others.
_OTHERS = {
    "agn": 0.5, "qso": 1, "agn_lowz": 0.3, "qso_lowz": 3, "qso_highz": 0.1,
    "oii": 2, "cosmic": 0.5, "artefact": 0.5, "star": 4, "galaxy": 6, "elg": 81.1,
}  # fmt: skip
#: Picking targets for a line in a band picks these too: so many for each LAE that it gains.
PICKED_TOO = {"oii": 0.25, "agn": 0.04}
_LEAST_ELG = 8.0


def mix_for(scope: Scope) -> dict[str, float]:
    """The sample for which LAE_PROB is calibrated, at ``scope``'s share and range."""
    (start, end), total = scope.waves, sum(_OTHERS.values())
    blue = max(min(end, BLUE[1]) - start, 0) / np.ptp(BLUE)
    red = (end - start) / np.ptp(BLUE) - blue
    # These kinds put a line in the range: there are as many for each Å, however wide it is.
    widths = dict.fromkeys(("oii", "cosmic", "artefact"), blue + red)
    widths |= dict.fromkeys(("agn", "qso"), blue + red * RED_AGN_RARITY)
    mix = {kind: share * widths.get(kind, 1) for kind, share in _OTHERS.items() if kind != "elg"}
    laes = total * scope.lae_share / (1 - scope.lae_share)
    room = (total - sum(mix.values()) - _LEAST_ELG) / sum(PICKED_TOO.values())
    for kind, each in PICKED_TOO.items():
        mix[kind] += each * np.clip(laes - min(blue + red, 1), 0, room)
    mix = {"lae": laes, **mix, "elg": total - sum(mix.values())}
    return {kind: round(float(share), 9) for kind, share in mix.items()}


#: ``reference`` has 1% LAEs; ``rich`` is for demos.
MIXES: dict[str, dict[str, float]] = {
    "reference": mix_for(DEFAULT_SCOPE),
    "rich": {
        "lae": 20, "agn": 6, "qso": 5, "agn_lowz": 3, "qso_lowz": 4, "qso_highz": 1,
        "oii": 8, "cosmic": 4, "artefact": 3, "star": 8, "galaxy": 8, "elg": 30,
    },
}  # fmt: skip


def draw_kinds(rng: Generator, mix: Mapping[str, float], size: int) -> list[str]:
    shares = np.array(list(mix.values()))
    return rng.choice(list(mix), size, p=shares / shares.sum()).tolist()
