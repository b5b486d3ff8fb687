"""The report: one static folder of figures, quality checks and the inspection page."""

from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from string import Template

import numpy as np
from desiutil.log import get_logger
from matplotlib.figure import Figure

from ..datamodel.validation import CURVES, INJECTIONS
from ..errors import LaeError
from ..io.atomic import check_writable, write_bytes
from ..io.candidates import Merged
from ..io.catalog import read_header, read_table
from ..io.fits import FitsFile
from ..io.stacks import read_stacks
from . import figures, validation_figures
from .inspection import InspectionWriter
from .plotting import plot_stacks, png
from .quality import Check, run_checks
from .survey import Survey, visit

_ASSETS = Path(__file__).parents[1] / "data" / "report"
_SIGNATURE = b'<meta name="generator" content="desi_lae_report">'

Panel = tuple[str, str, Figure | str]  # A file name, a caption, and a figure or why there is none.


def write_report(
    merged: Merged, folder: Path, stacks: Sequence[Path], validation: Path | None
) -> list[Check]:
    """Write ``folder/index.html`` and all that it needs; return the quality checks."""
    index = folder / "index.html"
    check_writable(index)
    if index.exists() and _SIGNATURE not in index.read_bytes():
        raise LaeError(f"{index}: not from desi_lae_report, so it will not be replaced")
    extras = [*_stack_panels(stacks), *_validation_panels(validation)]  # Refuse bad files early.

    writer = InspectionWriter(folder / "data")
    survey = visit(merged, writer.add)
    writer.finish(merged)
    primary = merged.candidates["LAE_PRIMARY"]
    rows, oii_snr = merged.candidates[primary], survey.oii_snr[primary]
    checks = run_checks(rows["LINE_WAVE"], survey.tally)
    panels = [*(_sample_panels(rows, oii_snr, survey) if len(rows) else ()), *extras]

    page = Template((_ASSETS / "index.html").read_text(encoding="utf-8")).substitute(
        title=escape(merged.path.name),
        summary="\n".join(f"<p>{escape(line)}</p>" for line in _summary(merged, survey)),
        checks="\n".join(map(_check_html, checks)),
        figures="\n".join(_panel_html(folder, *panel) for panel in panels),
    )
    for name in ("inspect.html", "inspect.js", "style.css"):
        write_bytes(folder / name, (_ASSETS / name).read_bytes())
    write_bytes(index, page.encode(errors="replace"))
    for alarm in (alarm for check in checks for alarm in check.alarms):
        get_logger().warning(alarm)
    return checks


def _summary(merged: Merged, survey: Survey) -> Iterator[str]:
    rows, header = merged.candidates, merged.header
    primary = rows["LAE_PRIMARY"]
    source = f"{len(merged.origins):,} coadds of {merged.production.root.resolve().name}"
    if header.get("NMISSING"):
        yield f"{header['NMISSING']:,} catalogs were missing or stale, and are left out."
    if not len(rows):
        yield f"No candidates were found in {source}."
        return
    lae = primary & (rows["LAE_CLASS"] == "LAE")
    yield (
        f"{lae.sum():,} LAEs ({np.sum(lae & rows['GOOD_LAE']):,} with no warning) "
        f"and {np.sum(primary & ~lae):,} AGN in {source}, "
        f"by model {header.get('MODEL', 'unknown')}. Each target is counted once."
    )
    tested = lae & np.isfinite(survey.oii_snr)
    if not tested.any():
        yield "No emline files were found, so it is not known how many LAEs pass as good ELGs."
        return
    passing = (
        tested
        & figures.good_elg_redshift(survey.oii_snr, rows["DELTACHI2_RR"])
        & (rows["Z_RR"] < 1.7)
    )
    yield (
        f"{passing.sum():,} of the {tested.sum():,} LAEs with an [OII] fit "
        "pass as good low-redshift ELGs. "
        f"{np.sum(passing & survey.is_elg & (rows['Z_RR'] > 0.6)):,} of those are ELG targets "
        "placed at z = 0.6–1.7, where they contaminate clustering samples."
    )


def _sample_panels(rows: np.ndarray, oii_snr: np.ndarray, survey: Survey) -> Iterator[Panel]:
    yield "redshifts", "Redshift distribution", figures.redshifts(rows)
    yield "luminosities", "Luminosity against redshift", figures.luminosities(rows)
    tracks, quality = figures.redrock_tracks(rows), figures.elg_quality(rows, oii_snr)
    yield (
        "redrock",
        "Redrock's redshift. On each dashed track it took Lyα for that line",
        tracks or "no redrock files",
    )
    yield (
        "elg_quality",
        "DESI's test of ELG redshifts",
        quality or "no positive [OII] fluxes in emline files",
    )
    yield "wavelengths", "Where the lines lie. Look for pile-ups", figures.wavelengths(rows)
    yield (
        "colors",
        "Colors, not corrected for dust",
        figures.colors(rows, survey) or "no LAE has photometry",
    )
    yield (
        "image",
        "The spectra in the observed frame, sorted by redshift",
        figures.observed_frame(survey),
    )


def _stack_panels(paths: Sequence[Path]) -> Iterator[Panel]:
    for n, path in enumerate(paths, 1):
        yield (
            f"composite_{n}",
            f"Composites in {path.name}, with bootstrap errors",
            plot_stacks(read_stacks(path)),
        )
    if not paths:
        yield "composite", "Composites", "give the output of desi_lae_stack as --stack"


def _validation_panels(path: Path | None) -> Iterator[Panel]:
    if path is None:
        yield (
            "validation",
            "Completeness, ROC and redshift errors",
            "give the output of desi_lae_validate as --validation",
        )
        return
    what = "a file from desi_lae_validate"
    with FitsFile(path) as file:
        data = read_header(file, "CURVES", what).get("DATA")
        curves, injections = (
            read_table(file, "CURVES", CURVES, what),
            read_table(file, "INJECTIONS", INJECTIONS, what),
        )
    yield "completeness", f"Completeness, from {data}", validation_figures.completeness(curves)
    yield (
        "redshift_errors",
        f"Redshift errors, from {data}",
        validation_figures.redshift_errors(curves, injections),
    )
    labelled = "simulated spectra" if data == "simulated spectra" else "labelled spectra"
    yield (
        "roc",
        f"ROC curve, from {labelled}",
        validation_figures.roc(curves) or "it needs --labels",
    )


def _panel_html(folder: Path, name: str, caption: str, figure: Figure | str) -> str:
    if isinstance(figure, str):
        subject = escape(caption.partition(".")[0])
        return f'<p class="wide absent">{subject}: not shown ({escape(figure)}).</p>'
    write_bytes(folder / "figures" / f"{name}.png", png(figure))
    wide = ' class="wide"' if figure.get_figwidth() > 8 else ""
    image = f'<img src="figures/{name}.png" alt="{escape(caption)}">'
    return f"<figure{wide}><figcaption>{escape(caption)}</figcaption>{image}</figure>"


def _check_html(check: Check) -> str:
    state = "alarm" if check.alarms else "fine" if check.run else "absent"
    text = "<br>".join(map(escape, check.alarms)) or (
        "None found" if check.run else "Not checked: no FIBER and TILEID in the coadds"
    )
    return f'<tr class="{state}"><th>{escape(check.name)}</th><td>{text}</td></tr>'
