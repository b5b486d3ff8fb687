"""One spectrum as a Matplotlib figure, with the inspection page's panels."""

import textwrap
from typing import Any

import numpy as np
from astropy.table import Row
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..datamodel.catalog import CATALOG, LYA_CLASSES, WARNING_MEANINGS
from ..datamodel.columns import column_names, empty_table
from ..errors import LaeError
from ..grid import NPIX, WAVE, wave_of
from ..inputs import open_spectra
from ..io.coadd import Coadd
from ..io.redrock_models import read_models
from ..lines import CENTRE, LYA
from ..spectra import read_all, read_resolution
from . import views
from .names import verdict
from .plotting import WIDE, mark_lines, png

#: The color and label of each of ``views.LAYERS``, as on the inspection page.
_STYLES = (("#222222", "Flux"), ("#e69f00", "Error"), ("#cc3311", "Redrock's model"))
_FIT_COLOR = "#0077bb"
_TITLE_LETTERS = 140


def plot_lae(spectra: Any, row: Any) -> Figure:
    """Draw one spectrum, with zooms on its best line and on those that would give it away.

    Parameters
    ----------
    spectra : path, desispec.spectra.Spectra, or anything else that :func:`find_laes` takes
        With a coadd's path, Redrock's model is drawn too where it can be had.
    row : astropy.table.Row or numpy record
        A row of a catalog of those spectra, whether or not a line was found in it.

    Returns
    -------
    matplotlib.figure.Figure
        Save it with ``savefig``; a notebook shows it as it is.

    Raises
    ------
    LaeError
        If ``row`` is not one row of a catalog, or its target is not among the spectra.
    """
    record = _record(row)
    rows = _as_catalog(record)
    with open_spectra(spectra) as (source, fibermap):
        index = np.array([_index(record, fibermap["TARGETID"])])
        models = np.full((1, NPIX), np.nan)
        if isinstance(source, Coadd):
            models = read_models(source, index)
        drawn = views.views_of(
            read_all(source, index), read_resolution(source, index), models, rows
        )
    return _figure(drawn, rows)


def _record(row: Any) -> Any:
    """An astropy Row, a record, or the only row of a table."""
    if getattr(getattr(row, "dtype", None), "names", None):
        if not isinstance(row, Row) and np.ndim(row):
            if len(row) != 1:
                raise LaeError(f"row: give one row, such as table[0], not {len(row)}")
            row = row[0]
        if {"TARGETID", "LAE_CLASS", "LINE_WAVE"} <= set(column_names(row)):
            return row
    raise LaeError("row: not a row of a catalog, with TARGETID, LAE_CLASS and LINE_WAVE")


def _as_catalog(record: Any) -> np.ndarray:
    """Columns that are absent or masked count as unmeasured."""
    rows = empty_table(CATALOG, 1)
    for name in set(column_names(rows)) & set(column_names(record)):
        if not np.ma.is_masked(record[name]):
            value = record[name]
            rows[name] = value.strip() if isinstance(value, str | bytes) else value
    return rows


def _index(record: Any, targetids: np.ndarray) -> int:
    targetid = int(record["TARGETID"])
    matches = np.flatnonzero(targetids == targetid).tolist()
    if not matches:
        raise LaeError(f"spectra: no TARGETID {targetid}: the row is of other spectra")
    if len(matches) == 1:
        return matches[0]
    if "SPECTRUM_ROW" in column_names(record) and record["SPECTRUM_ROW"] in matches:
        return int(record["SPECTRUM_ROW"])
    raise LaeError(
        f"spectra: TARGETID {targetid} is repeated, and the row has no SPECTRUM_ROW of it"
    )


def _figure(drawn: views.Views, rows: np.ndarray) -> Figure:
    waves = views.line_waves(rows)
    zooms = [views.ZOOMS[n] for n in views.chosen_zooms(waves)[0] if np.isfinite(waves[0])]
    figure = _ShownInNotebooks(figsize=(WIDE, 6 if zooms else 3.6), layout="constrained")
    grid = figure.add_gridspec(1 + bool(zooms), views.ZOOMS_SHOWN, width_ratios=[1.7, 1, 1, 1, 1])
    whole = figure.add_subplot(grid[0, :])
    _draw(whole, views.OVERVIEW_WAVE, drawn.overview[0])
    whole.set(xlim=WAVE[[0, -1]], xlabel="Observed wavelength (Å)", ylabel="10⁻¹⁷ erg/s/cm²/Å")
    marks = [(waves[0] * zoom.ratio, zoom.title) for zoom in zooms]
    mark_lines(whole, marks, levels=4)
    handles = list(whole.get_legend_handles_labels()[0])
    for n, (zoom, pixels) in enumerate(zip(zooms, views.zoom_pixels(waves)[0])):
        ax = figure.add_subplot(grid[1, n])
        _draw(ax, wave_of(pixels), drawn.zooms[0, n])
        if n == 0 and np.isfinite(drawn.fit).any():
            handles += ax.plot(
                wave_of(pixels), drawn.fit[0], color=_FIT_COLOR, label="The catalog's fit"
            )
        ax.set_title(zoom.title, size=9, loc="left")
        ax.xaxis.set_major_locator(MaxNLocator(4 if n == 0 else 3))
        mark_lines(ax, [(waves[0] * ratio, label) for ratio, label in zoom.marks], levels=1)
    figure.legend(handles=handles, loc="outside lower center", ncols=4, frameon=False)
    figure.suptitle(_title(rows[0], waves[0]), size=10)
    return figure


class _ShownInNotebooks(Figure):
    """Jupyter draws a plain Figure only once pyplot is in use, which would keep it alive."""

    def _repr_png_(self) -> bytes:
        return png(self)


def _draw(ax: Any, wave: np.ndarray, layers: np.ndarray) -> None:
    for values, (color, label) in zip(layers, _STYLES):
        if np.isfinite(values).any():
            ax.plot(wave, values, color=color, lw=0.7, label=label)
    ax.set_xlim(wave[0], wave[-1])
    ax.tick_params(labelsize=8)
    flux, error = layers[:2]
    if not np.isfinite(error).any():
        ax.text(0.5, 0.5, "No data", transform=ax.transAxes, ha="center")
        return
    # Scale to the signal, not to the noise spikes at the ends of the arms.
    noise, signal = np.nanmedian(error), flux[np.abs(flux) > 3 * error]
    ax.set_ylim(1.1 * signal.min(initial=-2.5 * noise), 1.25 * signal.max(initial=4 * noise))


def _title(row: np.void, wave: float) -> str:
    facts = [f"{row['TARGETID']}: {row['LAE_CLASS']}"]
    if np.isfinite(wave):
        at = " at" if row["LAE_CLASS"] in LYA_CLASSES else ", if Lyα at"
        facts[0] += f"{at} z = {wave / LYA - 1:.4f}"
        snr = row["LYA_SNR"] if row["LYA_FLUX_IVAR"] > 0 else row["LINE_SNR"]
        facts.append(f"{wave:.1f} Å" + f", S/N {snr:.1f}" * bool(np.nan_to_num(snr)))
    if wave >= CENTRE["OII"]:
        facts.append(f"if [OII], z = {wave / CENTRE['OII'] - 1:.4f}")
    context = []
    if np.isfinite(row["Z_RR"]):
        context.append(f"Redrock: {row['SPECTYPE_RR']} at z = {row['Z_RR']:.4f}")
    if np.isfinite(row["TARGET_RA"]):
        context.append(f"RA {row['TARGET_RA']:.5f}°, Dec {row['TARGET_DEC']:.5f}°")
    notes = [
        " · ".join(context),
        verdict(row["LINE_STAGE"], row["LINE_LABEL"]),
        *(f"{b.name}: {text}" for b, text in WARNING_MEANINGS.items() if row["LAE_WARN"] & b.value),
    ]
    lines = (" · ".join(facts), *filter(None, notes))
    return "\n".join(textwrap.fill(line, _TITLE_LETTERS) for line in lines)
