"""What the figures share, and the plot of composites."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..io.outputs import FIGURE_METADATA
from ..io.stacks import Stack
from ..lines import CENTRE
from .names import LINE_NAMES, counted

COLORS = {"LAE": "#1f5fa8", "AGN": "#d1541f", "model": "#1f5fa8", "matched_filter": "#888888"}
NARROW, WIDE = 6.4, 11.0  # Inches.
_DPI = 110
_NORM_LABELS = {
    "lya": "Share of Lyα's flux per Å",
    "continuum": "Flux over continuum",
    "none": "10⁻¹⁷ erg/s/cm²/Å",
}
#: Each panel's rest wavelengths, and how many bins it averages.
_PANELS = {"lya": (1206, 1226, 1), "civ": (1520, 1680, 3), "all": (0, np.inf, 8)}
_LYA_REACH = 12.0  # Å. Lyman alpha may run off the top of the whole range.
_THIN_SHARE = 0.1  # Where fewer of the targets have data, the noise does not set the scale.


@dataclass(frozen=True)
class Panel:
    """A figure of the front page."""

    name: str
    caption: str
    figure: Figure | None
    note: str = ""  #: What the figure leaves out, or why there is none.


def new_figure(columns: int = 1, height: float = 4.0, wide: bool = False) -> tuple[Figure, Any]:
    figure = Figure(figsize=(WIDE if wide or columns > 1 else NARROW, height), layout="constrained")
    return figure, figure.subplots(1, columns)


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=_DPI, metadata=FIGURE_METADATA)
    return buffer.getvalue()


def mark_lines(ax: Any, marks: Sequence[tuple[float, str]], levels: int = 2) -> None:
    """A labelled vertical line at each wavelength in view. Neighbors' labels are staggered."""
    low, high = ax.get_xlim()
    for n, (wave, text) in enumerate(sorted(mark for mark in marks if low < mark[0] < high)):
        ax.axvline(wave, color="0.6", lw=0.6, ls=":", zorder=0)
        label = ax.text(wave, 0.98 - 0.08 * (n % levels), f" {text}", va="top", size=8)
        label.set(transform=ax.get_xaxis_transform(), in_layout=False)


def plot_stacks(stacks: Sequence[Stack]) -> Figure:
    """Lyman alpha and CIV to HeII in detail, above the whole range."""
    figure = Figure(figsize=(WIDE, 6.5), layout="constrained")
    axes = figure.subplot_mosaic([["lya", "civ", "civ"], ["all", "all", "all"]])
    for name, (low, high, binning) in _PANELS.items():
        ax = axes[name]
        curves = [_draw_stack(ax, stack, low, high, binning) for stack in stacks]
        wave, flux, well_covered = (np.concatenate(part) for part in zip(*curves))
        seen = wave[np.isfinite(flux)]
        if name == "all" and len(seen) > 1:
            low, high = seen.min(), seen.max()
            _scale_to(ax, flux, well_covered & (np.abs(wave - CENTRE["LYA"]) > _LYA_REACH))
        elif not len(seen):
            ax.text(0.5, 0.5, "No data", transform=ax.transAxes, ha="center")
        if np.isfinite(high):
            ax.set_xlim(low, high)
        ax.axhline(0, color="0.7", lw=0.5)
        ax.set(xlabel="Rest wavelength (Å)", ylabel=_NORM_LABELS[stacks[0].norm])
        if binning > 1:
            title = f"Means of {binning} bins; the band is the file's error of one bin"
            ax.set_title(title, loc="left", size=9)
        mark_lines(ax, [(CENTRE[key], text) for key, text in LINE_NAMES.items()])
    handles = axes["all"].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=3, frameon=False)
    return figure


def _draw_stack(ax: Any, stack: Stack, low: float, high: float, binning: int) -> tuple:
    """Gaps stay gaps. Neighboring bins are correlated, so their mean's error is not scaled down."""
    rows = stack.table[(stack.table["WAVE"] > low) & (stack.table["WAVE"] < high)]
    starts = np.arange(0, len(rows), binning)

    def mean(values: np.ndarray, where: np.ndarray) -> np.ndarray:
        counts = np.add.reduceat(where.astype(float), starts)
        sums = np.add.reduceat(np.where(where, values, 0), starts)
        return sums / np.where(counts > 0, counts, np.nan)

    has_error = rows["FLUX_IVAR"] > 0
    wave, flux = mean(rows["WAVE"], rows["WAVE"] > 0), mean(rows["FLUX"], rows["NSPEC"] > 0)
    error = np.sqrt(mean(1 / np.where(has_error, rows["FLUX_IVAR"], 1), has_error))
    label = f"{stack.label} ({counted(stack.size, 'target')})".replace("$", r"\$")
    (line,) = ax.plot(wave, flux, lw=1.2 if binning == 1 else 0.7, label=label)
    ax.fill_between(wave, flux - error, flux + error, color=line.get_color(), alpha=0.25, lw=0)
    return wave, flux, mean(rows["NSPEC"], rows["WAVE"] > 0) >= max(_THIN_SHARE * stack.size, 1)


def _scale_to(ax: Any, flux: np.ndarray, chosen: np.ndarray) -> None:
    values = flux[chosen & np.isfinite(flux)]
    if len(values) and values.max() > 0:
        low, high = 1.1 * min(values.min(), 0), 1.4 * values.max()
        ax.set_ylim(low, high)
        if np.nanmax(flux) > high or np.nanmin(flux) < low:
            ax.set_title("Lyα, or the noise of a few spectra, runs off", loc="right", size=9)
