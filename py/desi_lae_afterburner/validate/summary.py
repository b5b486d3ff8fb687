"""A validation's tables, and the text that the command prints of them."""

from dataclasses import dataclass

import numpy as np

from .figures import curves_table, figures_table
from .selection import by_depth_table, injections_table, selection_table
from .trials import Trials

_PRINTED_CURVES = ("completeness_snr", "prediction", "calibration")
_BLIND_SPOTS = (
    "Sky fibers and flipped spectra hold no interlopers such as [OII] or CIV, so purity needs\n"
    "labels. Flipping also hides all that is only ever positive (cosmic rays, stray light), and\n"
    "turns absorption lines and negative artefacts into false lines that no search would meet.\n"
    "Without labels, false_rate_bright also counts real LAEs behind bright targets.\n"
    "If the catalog's completeness holds here, weighted_count_ratio is 1, and each prediction\n"
    "lies within its bin."
)


@dataclass
class Validation:
    """The tables of a validation file, each named as its HDU."""

    figures: np.ndarray
    curves: np.ndarray
    selection: np.ndarray
    injections: np.ndarray
    by_depth: np.ndarray

    @classmethod
    def of(cls, trials: Trials) -> "Validation":
        makers = (figures_table, curves_table, selection_table, injections_table, by_depth_table)
        return cls(*(make(trials) for make in makers))

    def summary(self) -> str:
        """The figures and the main curves, side by side for the two methods."""
        named = [(row["NAME"], row) for row in self.figures] + [
            (f"{name} {row['X_MIN']:g}-{row['X_MAX']:g}", row)
            for name in _PRINTED_CURVES
            for row in self.curves[self.curves["NAME"] == name]
        ]
        cells = {"": ["      N", "model (68% interval)", "matched filter"]}
        for name, row in named:
            if row["N"]:
                text = f"{row['VALUE']:.4g} ({row['LOW']:.4g} to {row['HIGH']:.4g})"
                cells.setdefault(name, [f"{row['N']:>7}"]).append(text)
        lines = [
            f"{name:28}{count}  " + "".join(f"{cell:38}" for cell in rest).rstrip()
            for name, (count, *rest) in cells.items()
        ]
        return "\n".join([*lines, "", _BLIND_SPOTS])
