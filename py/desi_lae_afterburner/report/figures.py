"""The figures of a sample. Each says how many rows it cannot show, and why."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm
from matplotlib.ticker import MaxNLocator

from ..datamodel.catalog import LYA_CLASSES
from ..grid import WAVE
from ..io.candidates import Candidates
from ..lines import CENTRE, LYA, SKY_LINES
from .gathering import COLOR_EDGES, Gathered, SortedImage, color_counts, in_sample
from .names import LINE_NAMES, counted
from .plotting import COLORS, Panel, new_figure
from .summary import ELG_CUT, ELG_SLOPE, is_measured
from .views import is_forced, is_near_miss, line_waves

Range = tuple[float, float]
_Z_LABEL = "Lyα redshift"
_WAVE_BIN = 8.0  # Å: about a line's width.
_TRACKS = ("LYA", "CIV", "CIII", "MGII", "OII", "OIII", "HALPHA")
_LOG_SCALE_SPAN = 30  # Colors go by the logarithm where the values span more than this factor.
_LEAST_LOG_RATIO = 0.01
_LEAST_IMAGE_SNR = 5.0


def sample_panels(found: Candidates, gathered: Gathered) -> Iterator[Panel]:
    """The figures of the LAEs and AGN, each target once; then those of any other rows."""
    chosen, misses = in_sample(found.rows), found.rows[is_near_miss(found.rows)]
    rows = found.rows[chosen]
    z = np.concatenate([found.zrange, rows["Z_LYA"], line_waves(misses) / LYA - 1])
    zrange = np.nanmin(z), np.nanmax(z)
    if len(rows):
        yield redshifts(rows, zrange)
        yield luminosities(rows, zrange)
        yield redrock_tracks(rows, zrange)
        yield elg_quality(rows, gathered.oii_snr[chosen])
        yield profiles(rows[rows["LAE_CLASS"] == "LAE"])
        yield colors(rows[rows["LAE_CLASS"] == "LAE"], gathered.target_colors)
        yield observed_frame(gathered.image, len(rows))
    if len(rows) or len(misses):
        yield wavelengths(rows, misses, zrange)
    if is_forced(found.rows).any():
        yield forced(found.rows[is_forced(found.rows)])


def _left_out(shown: np.ndarray, noun: str, reason: str) -> str:
    missing = len(shown) - shown.sum()
    return f"Leaves out {missing:,} of {counted(len(shown), noun)}: {reason}." if missing else ""


def _by_class(rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The commoner class first, so that the rarer is drawn on top."""
    masks = {name: rows["LAE_CLASS"] == name for name in ("LAE", "AGN")}
    return iter(sorted((i for i in masks.items() if i[1].any()), key=lambda i: -i[1].sum()))


def _dots(count: int) -> dict[str, Any]:
    """Smaller as they crowd, but never so faint or small that a lone one is lost."""
    size = float(np.clip(4.5 * (300 / max(count, 1)) ** 0.25, 2.2, 4.5))
    return {"marker": "o", "ls": "", "ms": size, "mew": 0, "alpha": 0.7}


def _scatter(ax: Any, rows: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    for name, chosen in _by_class(rows):
        ax.plot(x[chosen], y[chosen], color=COLORS[name], label=name, **_dots(chosen.sum()))


def _legend(ax: Any) -> None:
    """Above the axes, where it hides no point."""
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, borderaxespad=0)


def _padded(zrange: Range) -> Range:
    margin = 0.015 * (zrange[1] - zrange[0])
    return zrange[0] - margin, zrange[1] + margin


def redshifts(rows: np.ndarray, zrange: Range) -> Panel:
    figure, ax = new_figure()
    edges = np.linspace(*zrange, int(np.clip(np.sqrt(len(rows)), 12, 80)) + 1)
    for name, chosen in _by_class(rows):
        counts, label = np.histogram(rows["Z_LYA"][chosen], edges)[0], f"{name} ({chosen.sum():,})"
        ax.stairs(counts, edges, lw=1.5, color=COLORS[name], label=label)
    ax.set(xlabel=_Z_LABEL, ylabel="Targets")
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(ax)
    return Panel("redshifts", "Redshift distribution", figure)


def wavelengths(rows: np.ndarray, misses: np.ndarray, zrange: Range) -> Panel:
    figure, ax = new_figure(height=3, wide=True)
    first, last = (LYA * (1 + z) for z in zrange)
    edges = np.arange(first - _WAVE_BIN / 2, last + 1.5 * _WAVE_BIN, _WAVE_BIN)
    below = np.zeros(len(edges) - 1)
    for part, label, color in ((rows, "Candidates", COLORS["LAE"]), (misses, "Near misses", "0.7")):
        if len(part):
            top = below + np.histogram(line_waves(part), edges)[0]
            ax.stairs(top, edges, baseline=below, fill=True, color=color, label=label)
            below = top
    if sky := [wave for wave in SKY_LINES if first < wave < last]:
        on_top = {"transform": ax.get_xaxis_transform(), "clip_on": False}
        ax.plot(sky, [1] * len(sky), "v", color="0.3", label="Sky lines of the B arm", **on_top)
    ax.set(xlabel="Observed wavelength of the line (Å)", ylabel=f"Lines in {_WAVE_BIN:g} Å")
    ax.set(xlim=edges[[0, -1]], ylim=(0, 1.1 * max(below.max(), 1)))
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(ax)
    note = _left_out(np.isfinite(line_waves(misses)), "other row", "no line")
    return Panel("wavelengths", "Where the lines lie", figure, note)


def luminosities(rows: np.ndarray, zrange: Range) -> Panel:
    name, caption = "luminosities", "Luminosity against redshift"
    if not (shown := np.isfinite(rows["LYA_LOGLUM"])).any():
        return Panel(name, caption, None, "no candidate has a luminosity")
    figure, ax = new_figure()
    _scatter(ax, rows, rows["Z_LYA"], rows["LYA_LOGLUM"])
    ax.set(xlabel=_Z_LABEL, ylabel="log₁₀ Lyα luminosity (erg/s)", xlim=_padded(zrange))
    _legend(ax)
    return Panel(name, caption, figure, _left_out(shown, "candidate", "no positive flux"))


def redrock_tracks(rows: np.ndarray, zrange: Range) -> Panel:
    name, caption = "redrock", "Redrock's redshift"
    if not (shown := np.isfinite(rows["Z_RR"])).any():
        return Panel(name, caption, None, "no candidate has a fit from Redrock")
    figure, ax = new_figure()
    z = np.array(_padded(zrange))
    for line in _TRACKS:
        track = LYA * (1 + z) / CENTRE[line] - 1
        if track[1] > 0:
            ax.plot(z, track, color="0.6", lw=0.7, ls="--", zorder=0)
            ax.text(z[1], track[1], f" {LINE_NAMES[line]}", va="center", size=8)
    _scatter(ax, rows, rows["Z_LYA"], rows["Z_RR"])
    ax.set(
        xlabel=_Z_LABEL,
        ylabel=caption,
        xlim=z,
        ylim=(rows["Z_RR"][shown].min(initial=0) - 0.1, None),
    )
    _legend(ax)
    note = "On each dashed track it took Lyα for that line. "
    return Panel(name, caption, figure, note + _left_out(shown, "candidate", "no fit from Redrock"))


def elg_quality(rows: np.ndarray, oii_snr: np.ndarray) -> Panel:
    name, caption = "elg_quality", "DESI's test of ELG redshifts"
    if not (shown := (oii_snr > 0) & (rows["DELTACHI2_RR"] > 0)).any():
        return Panel(name, caption, None, "no candidate has a positive [OII] flux and Δχ²")
    figure, ax = new_figure()
    _scatter(ax, rows[shown], np.log10(rows["DELTACHI2_RR"][shown]), np.log10(oii_snr[shown]))
    x = np.array(ax.get_xlim())
    ax.plot(x, ELG_CUT - ELG_SLOPE * x, "k--", lw=1, label="Good ELG redshift above")
    ax.set(xlabel="log₁₀ Δχ² from Redrock", ylabel="log₁₀ [OII] S/N", xlim=x)
    _legend(ax)
    return Panel(
        name, caption, figure, _left_out(shown, "candidate", "no positive [OII] flux or Δχ²")
    )


def profiles(laes: np.ndarray) -> Panel:
    name, caption = "profiles", "The profiles of Lyα"
    if not (fitted := is_measured(laes, "LYA_FWHM") & is_measured(laes, "LYA_ASYM")).any():
        return Panel(name, caption, None, "no LAE has a profile fit")
    figure, (left, right) = new_figure(2, 3.6)
    single, double = laes[fitted], laes[is_measured(laes, "LYA_PEAKSEP")]
    _scatter(left, single, single["LYA_FWHM"], single["LYA_ASYM"])
    left.set(xlabel="FWHM of the main peak (km/s)", ylabel="Skew")
    _scatter(right, double, double["LYA_PEAKSEP"], double["LYA_BLUERATIO"])
    right.set_yscale("symlog", linthresh=_LEAST_LOG_RATIO)
    right.yaxis.set_major_formatter("{x:g}")
    right.set(xlabel="Separation of two peaks (km/s)", ylabel="Blue peak's flux over red's")
    note = f"{counted(len(double), 'LAE')} with a significant second peak. "
    return Panel(name, caption, figure, note + _left_out(fitted, "LAE", "no width or no skew"))


def colors(laes: np.ndarray, target_colors: np.ndarray) -> Panel:
    name, caption = "colors", "Colors, not corrected for dust"
    if not (counts := color_counts(laes)).any():
        return Panel(name, caption, None, "no LAE has positive flux in g, r and z")
    figure, axes = new_figure(2)
    shares = counts / np.maximum(target_colors, np.maximum(counts, 1))
    labels = ("LAEs in a cell", "LAEs as a share of these coadds' targets")
    x, y = (COLOR_EDGES[np.flatnonzero(counts.any(axis=axis))] for axis in (1, 0))
    for ax, values, label in zip(axes, (counts, shares), labels):
        shown = np.ma.masked_equal(values.T, 0)
        scale = {"norm": LogNorm()} if shown.max() > _LOG_SCALE_SPAN * shown.min() else {"vmin": 0}
        figure.colorbar(ax.pcolormesh(COLOR_EDGES, COLOR_EDGES, shown, **scale), label=label)
        ax.set(xlabel="r − z", ylabel="g − r")
        ax.set(xlim=(x[0] - 0.3, x[-1] + 0.4), ylim=(y[0] - 0.3, y[-1] + 0.4))
    note = _left_out(np.arange(len(laes)) < counts.sum(), "LAE", "no positive flux in g, r or z")
    if counts.sum() > counts[1:-1, 1:-1].sum():
        note += f" Colors beyond {COLOR_EDGES[0]:g} to {COLOR_EDGES[-1]:g} are drawn at the edge."
    return Panel(name, caption, figure, note)


def observed_frame(image: SortedImage, count: int) -> Panel:
    figure, ax = new_figure(height=5, wide=True)
    snr, size = image.snr(), len(image.z)
    top = max(_LEAST_IMAGE_SNR, 1.5 * np.percentile(np.nan_to_num(snr), 95))
    palette, extent = (
        colormaps["magma"].with_extremes(bad="0.6"),
        (*WAVE[[0, -1]], -0.5, size - 0.5),
    )
    shown = ax.imshow(snr, palette, origin="lower", aspect="auto", extent=extent, vmin=0, vmax=top)
    shown.set_interpolation("nearest")
    ticks = np.unique(np.linspace(0, size - 1, 7).round().astype(int))
    ax.set_yticks(ticks, [f"{z:.2f}" for z in image.z[ticks]])
    ax.set(xlabel="Observed wavelength (Å)", ylabel=f"{_Z_LABEL} (candidates in order)")
    figure.colorbar(shown, label="S/N in 6.4 Å", extend="both")
    note = "Bright spectra are scaled down, and gray is no data."
    if count > size:
        note += f" {count:,} spectra are combined into {size} rows."
    return Panel("image", "The spectra in the observed frame, sorted by redshift", figure, note)


def forced(rows: np.ndarray) -> Panel:
    name, caption = "forced", "Forced measurements"
    if not (shown := is_measured(rows, "LYA_FLUX")).any():
        return Panel(name, caption, None, "none has data at its line")
    figure, ax = new_figure()
    found = np.isin(rows["LAE_CLASS"], LYA_CLASSES)
    for chosen, label, color in ((~found, "Not found", "0.5"), (found, "Found", COLORS["LAE"])):
        if len(part := rows[chosen & shown]):
            points = part["Z_LYA"], part["LYA_FLUX"], part["LYA_FLUX_IVAR"] ** -0.5
            style = {"elinewidth": 0.5, "color": color, **_dots(len(part))}
            ax.errorbar(*points, label=f"{label} by the search ({len(part):,})", **style)
    ax.axhline(0, color="0.7", lw=0.5)
    typical_error = np.median(rows["LYA_FLUX_IVAR"][shown] ** -0.5)
    ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(3 * typical_error)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.set(xlabel="Given redshift", ylabel="Lyα flux (10⁻¹⁷ erg/s/cm²)")
    _legend(ax)
    note = "The scale is linear near zero, and logarithmic beyond. "
    return Panel(name, caption, figure, note + _left_out(shown, "row", "no data at the line"))
