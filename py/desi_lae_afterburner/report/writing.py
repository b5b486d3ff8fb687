"""The report: one static folder of figures, quality checks and the inspection page."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from desiutil.log import get_logger

from ..io.candidates import Candidates
from ..io.report import INDEX, Draft, new_report, read_validation
from ..io.stacks import read_stacks
from . import summary, validation_figures
from .checks import run_checks
from .figures import sample_panels
from .front_page import figure_path, front_page, panel_html, table_html
from .gathering import gather
from .inspection import InspectionWriter
from .plotting import Panel, plot_stacks, png


def write_report(
    found: Candidates, folder: Path, stacks: Sequence[Path], validation_path: Path | None
) -> None:
    """Write ``folder/index.html`` and all that it needs, or leave the folder as it was."""
    validation = read_validation(validation_path) if validation_path else None
    extras = [*_stack_panels(stacks), *validation_figures.panels(validation)]
    checks = run_checks(found)
    alarms = [alarm for check in checks for alarm in check.alarms]
    with new_report(folder) as draft:
        writer = InspectionWriter(draft)
        gathered = gather(found, writer.add)
        writer.finish(found.rows, gathered, alarms)
        remarks = [*summary.remarks(found, gathered.oii_snr)]
        remarks += validation_figures.mismatches(validation, found) if validation else []
        panels = chain(sample_panels(found, gathered), extras)
        parts = {
            "statistics": table_html(
                "Medians and ranges", summary.STATISTICS, summary.statistics(found.rows)
            ),
            "figures": "\n".join(_add(draft, panel) for panel in panels),
            "validation": table_html(*validation_figures.table(validation)) if validation else "",
        }
        draft.add(INDEX, front_page(found.path.name, remarks, checks, **parts))
    for alarm in alarms:
        get_logger().warning("%s: %s", alarm.place, alarm.text)
    for remark in remarks:
        if remark.caution:
            get_logger().warning("%s", remark.text)


def _add(draft: Draft, panel: Panel) -> str:
    if panel.figure:
        draft.add(figure_path(panel), png(panel.figure))
    return panel_html(panel)


def _stack_panels(paths: Sequence[Path]) -> Iterator[Panel]:
    for n, path in enumerate(paths, 1):
        caption = f"Composites in {path.name}, with bootstrap errors"
        yield Panel(f"composite_{n}", caption, plot_stacks(read_stacks(path)))
    if not paths:
        yield Panel("composite", "Composites", None, "give the output of desi_lae_stack as --stack")
