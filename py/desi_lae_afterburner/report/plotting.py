"""What the figures share, and the plot of composites."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..io.stacks import Stack
from ..lines import CENTRE

COLORS = {"LAE": "#1f5fa8", "AGN": "#d1541f", "model": "#1f5fa8", "matched_filter": "#888888"}
LINE_NAMES = {
    "LYA": "Lyα", "NV": "NV", "SIIV": "SiIV", "CIV": "CIV", "HEII": "HeII", "CIII": "CIII]",
    "MGII": "MgII", "OII": "[OII]", "HBETA": "Hβ", "OIII": "[OIII]", "HALPHA": "Hα",
}  # fmt: skip
_NORM_LABELS = {
    "lya": "Share of Lyα's flux per Å",
    "continuum": "Flux over continuum",
    "none": "10⁻¹⁷ erg/s/cm²/Å",
}
_SMOOTHED_BINS = 8


def new_figure(columns: int = 1, height: float = 4.0) -> tuple[Figure, Any]:
    figure = Figure(figsize=(6.4 if columns == 1 else 11, height), layout="constrained")
    return figure, figure.subplots(1, columns)


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def plot_stacks(stacks: Sequence[Stack]) -> Figure:
    """Lyman alpha and CIV to HeII in detail, above the whole range."""
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    axes = figure.subplot_mosaic([["lya", "civ", "civ"], ["all", "all", "all"]])
    views = {"lya": (1206, 1226, 1), "civ": (1520, 1680, 3), "all": (950, 2900, _SMOOTHED_BINS)}
    for name, (low, high, binning) in views.items():
        ax, shown = axes[name], []
        for stack in stacks:
            rows = stack.table[(stack.table["WAVE"] > low) & (stack.table["WAVE"] < high)]
            rows = rows[rows["NSPEC"] >= max(stack.size / 10, 1)]
            rows = rows[: len(rows) // binning * binning].reshape(-1, binning)
            wave, flux = rows["WAVE"].mean(axis=1), rows["FLUX"].mean(axis=1)
            label = f"{stack.label} ({stack.size:,} targets)".replace("$", r"\$")
            (line,) = ax.plot(wave, flux, lw=1.2 if name == "lya" else 0.7, label=label)
            variance = np.divide(
                1, rows["FLUX_IVAR"], where=rows["FLUX_IVAR"] > 0, out=np.zeros(rows.shape)
            )
            error = np.sqrt(variance.mean(axis=1) / binning)
            ax.fill_between(
                wave, flux - error, flux + error, color=line.get_color(), alpha=0.25, lw=0
            )
            shown.append(flux[np.abs(wave - CENTRE["LYA"]) > 12])
        ax.axhline(0, color="0.7", lw=0.5)
        ax.set(xlim=(low, high), xlabel="Rest wavelength (Å)", ylabel=_NORM_LABELS[stacks[0].norm])
        if (
            name == "all" and len(values := np.concatenate(shown)) and values.max() > 0
        ):  # Lyα may run off.
            ax.set_ylim(min(np.percentile(values, 1), 0), 1.4 * values.max())
        for key, text in LINE_NAMES.items():
            if low < CENTRE[key] < high:
                ax.axvline(CENTRE[key], color="0.6", lw=0.5, ls=":", zorder=0)
                side = "right" if key == "LYA" and name == "all" else "left"
                ax.text(
                    CENTRE[key],
                    0.98,
                    f" {text} ",
                    transform=ax.get_xaxis_transform(),
                    va="top",
                    ha=side,
                    size=8,
                )
    figure.legend(
        *axes["all"].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )
    return figure
