"""The figures of a file from ``desi_lae_validate``."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .plotting import COLORS, new_figure

_METHOD_NAMES = {"model": "Model", "matched_filter": "Matched filter"}
_LEAST_IN_BIN = 10


def _draw(ax: Any, curves: np.ndarray, name: str) -> None:
    for method, label in _METHOD_NAMES.items():
        rows = curves[(curves["NAME"] == name) & (curves["METHOD"] == method)]
        rows = rows[rows["N"] >= (1 if name == "roc" else _LEAST_IN_BIN)]
        x = (rows["X_MIN"] + rows["X_MAX"]) / 2
        if name.endswith("snr"):
            x = np.minimum(x, 1.5 * rows["X_MIN"] + 1.5)  # The last bin is open-ended.
        ax.plot(x, rows["VALUE"], "o-", ms=3, color=COLORS[method], label=label)
        ax.fill_between(x, rows["LOW"], rows["HIGH"], color=COLORS[method], alpha=0.2, lw=0)
    if name.endswith(("snr", "flux")):
        ax.set_xscale("log")
        ax.set_xticks([1, 2, 5, 10, 20, 50, 100], ["1", "2", "5", "10", "20", "50", "100"])
        ax.minorticks_off()


def completeness(curves: np.ndarray) -> Figure:
    figure, axes = new_figure(3, 3.6)
    labels = {
        "snr": "Optimal S/N",
        "flux": "Lyα flux (10⁻¹⁷ erg/s/cm²)",
        "z": "Redshift (lines above S/N 7)",
    }
    for ax, (axis, label) in zip(axes, labels.items()):
        _draw(ax, curves, f"completeness_{axis}")
        ax.set(xlabel=label, ylim=(0, 1.03))
    axes[0].set_ylabel("Completeness")
    axes[0].legend(loc="lower right")
    return figure


def roc(curves: np.ndarray) -> Figure | None:
    if "roc" not in curves["NAME"]:
        return None
    figure, ax = new_figure()
    _draw(ax, curves, "roc")
    ax.set(
        xlabel="Share of spectra without Lyα that pass",
        ylabel="Share of LAEs found",
        xscale="log",
        ylim=(0, 1.03),
    )
    ax.legend(loc="lower right")
    return figure


def redshift_errors(curves: np.ndarray, injections: np.ndarray) -> Figure:
    figure, (left, right) = new_figure(2, 3.6)
    found = injections[injections["FOUND"] & (injections["TRUE_SNR"] > 7)]
    offsets = 1e4 * (found["Z_LYA"] - found["TRUE_Z"]) / (1 + found["TRUE_Z"])
    left.hist(offsets, bins=60, range=(-4, 4), color=COLORS["model"])
    left.set(xlabel="Δz / (1 + z), in 10⁻⁴", ylabel="Injected lines above S/N 7")
    _draw(right, curves, "z_nmad_snr")
    right.set(xlabel="Optimal S/N", ylabel="Scatter (NMAD) of Δz / (1 + z)", ylim=(0, None))
    right.ticklabel_format(axis="y", scilimits=(0, 0), useMathText=True)
    right.legend()
    return figure
