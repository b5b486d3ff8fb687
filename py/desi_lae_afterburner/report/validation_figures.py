"""The figures and the table of a file from ``desi_lae_validate``."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.ticker import LogLocator

from ..io.candidates import Candidates
from ..io.catalog import scope_of_header
from ..io.report import Validation
from .names import counted
from .plotting import COLORS, Panel, new_figure
from .summary import Remark

_METHOD_NAMES = {"model": "Model", "matched_filter": "Matched filter"}
_LEAST_IN_BIN = 10
_CLEAR_SNR = 7  # As in the file's curve against redshift.
_OFFSET_REACH = 4.0  # Of the histogram of dz / (1 + z), in 1e-4.
_FLUX_LABEL = "Lyα flux (10⁻¹⁷ erg/s/cm²)"
_SPARSE = f"Bins with under {_LEAST_IN_BIN} lines are left as gaps."


def panels(validation: Validation | None) -> Iterator[Panel]:
    if validation is None:
        advice = "give the output of desi_lae_validate as --validation"
        yield Panel("validation", "Completeness, ROC and redshift errors", None, advice)
        return
    data = validation.header.get("DATA")
    yield completeness(validation.curves, f"Completeness, from {data}")
    yield prediction(validation, f"The catalog's predicted completeness, tested on {data}")
    yield redshift_errors(validation, f"Redshift errors, from {data}")
    labelled = "simulated spectra" if data == "simulated spectra" else "labelled spectra"
    yield roc(validation.curves, f"ROC curve, from {labelled}")


def mismatches(validation: Validation, found: Candidates) -> Iterator[Remark]:
    """Where the validation was not of the search that made the sample."""
    theirs, ours, name = validation.header, found.header, validation.path.name
    if "MODELSUM" not in ours:
        yield Remark(f"The sample names no model, so {name} may be of another.", caution=True)
    elif theirs.get("MODELSUM") != ours["MODELSUM"]:
        models = [f"{h.get('MODEL')} ({str(h.get('MODELSUM'))[:8]})" for h in (theirs, ours)]
        text = f"{name} is of another model: {models[0]}, where the sample is of {models[1]}."
        yield Remark(f"{text} Its figures do not describe this sample.", caution=True)
    scope = scope_of_header(theirs)
    if any(other != scope for other in found.scopes):
        text = "{} is for an LAE share of {:g} at z = {:g}–{:g}, unlike the sample's search."
        yield Remark(text.format(name, scope.lae_share, *scope.zrange), caution=True)


def table(validation: Validation) -> tuple[str, tuple[str, ...], list[tuple[str, ...]]]:
    """The title, headings and rows of the file's single figures."""
    cells: dict[str, dict[str, str]] = {}
    for name, method, value, low, high, count in validation.figures.tolist():
        if np.isfinite(value):
            text = f"{value:.3g} ({low:.3g} to {high:.3g}; N = {count:,})"
            cells.setdefault(name, {})[method] = text
    rows = [(name, *(by.get(method, "") for method in _METHOD_NAMES)) for name, by in cells.items()]
    headings = ("Figure (68% interval)", *_METHOD_NAMES.values())
    return f"Validation, from {validation.header.get('DATA')}", headings, rows


def _draw(ax: Any, curves: np.ndarray, name: str, least: int = _LEAST_IN_BIN) -> None:
    for method, label in _METHOD_NAMES.items():
        rows = curves[(curves["NAME"] == name) & (curves["METHOD"] == method)]
        if not len(rows):
            continue
        x = (rows["X_MIN"] + rows["X_MAX"]) / 2
        if name.endswith("snr"):
            x = np.minimum(x, 1.5 * rows["X_MIN"] + 1.5)  # The last bin is open-ended.
        value, low, high = (
            np.where(rows["N"] >= least, rows[column], np.nan)
            for column in ("VALUE", "LOW", "HIGH")
        )
        # A bin with no line at all may have no row.
        gaps = np.flatnonzero((rows["X_MIN"][1:] > rows["X_MAX"][:-1]) & (name != "roc")) + 1
        x, value, low, high = (np.insert(a, gaps, np.nan) for a in (x, value, low, high))
        ax.plot(x, value, "o-", ms=3, color=COLORS[method], label=label)
        ax.fill_between(x, low, high, color=COLORS[method], alpha=0.2, lw=0)
    if name.endswith(("snr", "flux")) and (curves["N"][curves["NAME"] == name] >= least).any():
        _log_x(ax)


def _log_x(ax: Any) -> None:
    ax.set_xscale("log")
    ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
    ax.minorticks_off()


def completeness(curves: np.ndarray, caption: str) -> Panel:
    figure, axes = new_figure(3, 3.6)
    labels = {
        "snr": "Optimal S/N",
        "flux": _FLUX_LABEL,
        "z": f"Redshift (lines above S/N {_CLEAR_SNR})",
    }
    for ax, (axis, label) in zip(axes, labels.items()):
        _draw(ax, curves, f"completeness_{axis}")
        ax.set(xlabel=label, ylim=(-0.03, 1.03))
    axes[0].set_ylabel("Completeness")
    figure.legend(
        *axes[2].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
    )
    return Panel("completeness", caption, figure, _SPARSE)


def prediction(validation: Validation, caption: str) -> Panel:
    if "prediction" not in validation.curves["NAME"]:
        return Panel("prediction", caption, None, "the validation file has no such test")
    figure, (left, right) = new_figure(2)
    left.plot([0, 1], [0, 1], "k--", lw=0.8, label="A true prediction")
    _draw(left, validation.curves, "prediction")
    left.set(xlabel="Predicted chance of GOOD_LAE", ylabel="Share that came out GOOD_LAE")
    left.legend(loc="lower right")
    if (validation.by_depth["N"] >= _LEAST_IN_BIN).any():
        _draw_depths(right, validation.by_depth)
    else:
        right.text(0.5, 0.5, "Too few lines: validate on more spectra", ha="center")
    right.set(xlabel=_FLUX_LABEL, ylim=(-0.03, 1.03))
    note = f"On the right, points are measured and dashes predicted, in bins of depth. {_SPARSE}"
    return Panel("prediction", caption, figure, note)


def _draw_depths(ax: Any, table: np.ndarray) -> None:
    depths = np.unique(table[table["N"] >= _LEAST_IN_BIN][["LIMIT_MIN", "LIMIT_MAX"]])
    for (low, high), color in zip(depths, colormaps["turbo"](np.linspace(0, 1, len(depths)))):
        rows = table[table["LIMIT_MIN"] == low]
        middles = (rows["FLUX_MIN"] + rows["FLUX_MAX"]) / 2
        flux, label = (
            np.where(rows["N"] >= _LEAST_IN_BIN, middles, np.nan),
            f"{low:.3g} to {high:.3g}",
        )
        ax.plot(flux, rows["GOOD_LAE_SHARE"], "o", ms=4, color=color, label=label)
        ax.plot(flux, rows["PREDICTED"], "--", lw=1, color=color)
    _log_x(ax)
    ax.legend(title="Flux limit", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def roc(curves: np.ndarray, caption: str) -> Panel:
    rates = curves["X_MIN"][curves["NAME"] == "roc"]
    if not len(rates):
        return Panel("roc", caption, None, "it needs --labels")
    figure, ax = new_figure()
    _draw(ax, curves, "roc", least=1)
    ax.set_xscale("symlog", linthresh=rates[rates > 0].min(initial=1))  # So that 0 has a place.
    ax.set(xlabel="Share of spectra without Lyα that pass", ylabel="Share of LAEs found")
    ax.set_ylim(-0.03, 1.03)
    ax.legend()
    return Panel("roc", caption, figure)


def redshift_errors(validation: Validation, caption: str) -> Panel:
    figure, (left, right) = new_figure(2, 3.6)
    lines = validation.injections
    found = lines[lines["FOUND"] & (lines["TRUE_SNR"] > _CLEAR_SNR)]
    offsets = 1e4 * (found["Z_LYA"] - found["TRUE_Z"]) / (1 + found["TRUE_Z"])
    counts, edges = np.histogram(offsets, bins=60, range=(-_OFFSET_REACH, _OFFSET_REACH))
    left.stairs(counts, edges, fill=True, color=COLORS["model"])
    left.set(xlabel="Δz / (1 + z), in 10⁻⁴", ylabel=f"Injected lines above S/N {_CLEAR_SNR}")
    _draw(right, validation.curves, "z_nmad_snr")
    right.set(xlabel="Optimal S/N", ylabel="Scatter (NMAD) of Δz / (1 + z)", ylim=(0, None))
    right.ticklabel_format(axis="y", scilimits=(0, 0), useMathText=True)
    right.legend()
    beyond = len(offsets) - counts.sum()
    note = f"The histogram's range leaves out {beyond:,} of {counted(len(offsets), 'line')}. "
    return Panel("redshift_errors", caption, figure, note * bool(beyond) + _SPARSE)
