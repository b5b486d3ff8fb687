"""The figures of a sample. Each function returns None where there is nothing to draw."""

from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from ..datamodel.catalog import CANDIDATE_CLASSES
from ..grid import SEARCH_MAX, STEP, WAVE_MIN, Z_MAX, Z_MIN
from ..lines import CENTRE, LYA, SKY_LINES
from .plotting import COLORS, LINE_NAMES, new_figure
from .survey import COLOR_EDGES, Survey, color_counts
from .views import OVERVIEW_BINNING, OVERVIEW_BINS

_Z_RANGE = (Z_MIN, Z_MAX)
_Z_LABEL = "Lyα redshift"


def good_elg_redshift(oii_snr: np.ndarray, deltachi2: np.ndarray) -> np.ndarray:
    """DESI's test of an ELG's redshift: log10([OII] S/N) > 0.9 - 0.2 log10(delta chi-squared)."""
    return oii_snr * np.maximum(deltachi2, 0) ** 0.2 > 10**0.9


def _scatter(ax: Any, rows: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    size, alpha = (4, 0.8) if len(rows) < 1000 else (1.5, 0.35)
    for name in CANDIDATE_CLASSES:
        chosen = rows["LAE_CLASS"] == name
        ax.plot(
            x[chosen], y[chosen], "o", ms=size, mew=0, alpha=alpha, color=COLORS[name], label=name
        )


def redshifts(rows: np.ndarray) -> Figure:
    figure, ax = new_figure()
    for name in CANDIDATE_CLASSES:
        z = rows["Z_LYA"][rows["LAE_CLASS"] == name]
        bins = int(np.clip(np.sqrt(len(rows)), 12, 80))
        ax.hist(
            z,
            bins=bins,
            range=_Z_RANGE,
            histtype="step",
            lw=1.5,
            color=COLORS[name],
            label=f"{name} ({len(z):,})",
        )
    ax.set(xlabel=_Z_LABEL, ylabel="Targets")
    ax.legend()
    return figure


def wavelengths(rows: np.ndarray) -> Figure:
    figure, ax = new_figure(height=3)
    figure.set_figwidth(11)
    ax.hist(
        rows["LINE_WAVE"],
        np.arange(WAVE_MIN, SEARCH_MAX + 8, 8),
        histtype="stepfilled",
        color=COLORS["LAE"],
    )
    ax.plot(
        SKY_LINES[:-1],
        [1] * 4,
        "v",
        color="0.3",
        transform=ax.get_xaxis_transform(),
        clip_on=False,
        label="Sky lines",
    )
    ax.set(xlabel="Observed wavelength of the line (Å)", ylabel="Targets in 8 Å")
    ax.legend()
    return figure


def luminosities(rows: np.ndarray) -> Figure:
    figure, ax = new_figure()
    _scatter(ax, rows, rows["Z_LYA"], rows["LYA_LOGLUM"])
    ax.set(xlabel=_Z_LABEL, ylabel="log₁₀ Lyα luminosity (erg/s)", xlim=_Z_RANGE)
    ax.legend(markerscale=2)
    return figure


def redrock_tracks(rows: np.ndarray) -> Figure | None:
    if not np.isfinite(rows["Z_RR"]).any():
        return None
    figure, ax = new_figure()
    z = np.array(_Z_RANGE)
    for name in ("LYA", "CIV", "CIII", "MGII", "OII", "OIII"):
        track = LYA * (1 + z) / CENTRE[name] - 1
        ax.plot(z, track, color="0.6", lw=0.7, ls="--", zorder=0)
        ax.text(z[1], track[1], f" {LINE_NAMES[name]}", va="center", size=9)
    _scatter(ax, rows, rows["Z_LYA"], rows["Z_RR"])
    ax.set(xlabel=_Z_LABEL, ylabel="Redrock's redshift", xlim=_Z_RANGE, ylim=(-0.1, 4))
    ax.legend(markerscale=2, loc="upper left")
    return figure


def colors(rows: np.ndarray, survey: Survey) -> Figure | None:
    counts = color_counts(rows[rows["LAE_CLASS"] == "LAE"])
    if not counts.any():
        return None
    figure, axes = new_figure(2)
    shares = counts / np.maximum(survey.target_colors, np.maximum(counts, 1))
    for ax, values, label in zip(
        axes, (counts, shares), ("LAEs", "LAEs as a share of all targets")
    ):
        shown = np.ma.masked_equal(values.T, 0)
        mesh = ax.pcolormesh(
            *COLOR_EDGES, shown, norm=LogNorm() if shown.max() > 30 * shown.min() else None
        )
        figure.colorbar(mesh, label=label)
        ax.set(xlabel="r − z", ylabel="g − r")
    return figure


def elg_quality(rows: np.ndarray, oii_snr: np.ndarray) -> Figure | None:
    shown = (oii_snr > 0) & (rows["DELTACHI2_RR"] > 0)
    if not shown.any():
        return None
    figure, ax = new_figure()
    _scatter(ax, rows[shown], np.log10(rows["DELTACHI2_RR"][shown]), np.log10(oii_snr[shown]))
    x = np.array(ax.get_xlim())
    ax.plot(x, 0.9 - 0.2 * x, "k--", lw=1, label="Good ELG redshift above")
    ax.set(xlabel="log₁₀ Δχ² from Redrock", ylabel="log₁₀ [OII] S/N", xlim=x)
    ax.legend(markerscale=2)
    return figure


def observed_frame(survey: Survey) -> Figure:
    figure, ax = new_figure(height=5)
    figure.set_figwidth(11)
    size = len(survey.image)
    extent = (WAVE_MIN, WAVE_MIN + STEP * OVERVIEW_BINNING * OVERVIEW_BINS, -0.5, size - 0.5)
    top = max(5, 1.5 * np.percentile(survey.image, 95))
    shown = ax.imshow(
        survey.image, "magma", origin="lower", aspect="auto", extent=extent, vmin=0, vmax=top
    )
    ticks = np.unique(np.linspace(0, size - 1, 7).round().astype(int))
    ax.set_yticks(ticks, [f"{z:.2f}" for z in survey.image_z[ticks]])
    ax.set(xlabel="Observed wavelength (Å)", ylabel=f"{_Z_LABEL} (candidates in order)")
    figure.colorbar(shown, label="S/N in 6.4 Å (bright spectra scaled down)")
    return figure
