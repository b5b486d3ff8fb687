"""The front page, as HTML."""

from collections.abc import Iterable, Sequence
from html import escape
from itertools import count
from string import Template

from ..io.report import INDEX, PAGE, read_asset
from .checks import Check
from .plotting import NARROW, Panel
from .summary import Remark

_MOST_ALARMS = 30  # Listed for each check; the inspection page has them all.


def front_page(title: str, remarks: Iterable[Remark], checks: Sequence[Check], **parts: str) -> str:
    """``parts`` are the template's other parts, as HTML."""
    numbers = count(1)
    return Template(read_asset(INDEX)).substitute(
        title=escape(title),
        summary="\n".join(map(_remark_html, remarks)),
        checks="\n".join(_check_html(c, [next(numbers) for _ in c.alarms]) for c in checks),
        **parts,
    )


def figure_path(panel: Panel) -> str:
    return f"figures/{panel.name}.png"


def panel_html(panel: Panel) -> str:
    caption, note, path = escape(panel.caption), escape(panel.note.strip()), figure_path(panel)
    if panel.figure is None:
        return f'<p class="wide absent">{caption}: not shown ({note}).</p>'
    wide = ' class="wide"' if panel.figure.get_figwidth() > NARROW else ""
    image = f'<a href="{path}"><img src="{path}" alt="{caption}"></a>'
    return f"<figure{wide}><figcaption>{caption}<small>{note}</small></figcaption>{image}</figure>"


def table_html(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A titled table, or nothing if it has no rows."""
    body = "\n".join(f"<tr>{_cells('th', row[:1])}{_cells('td', row[1:])}</tr>" for row in rows)
    table = f"<table><thead><tr>{_cells('th', headings)}</tr></thead>\n{body}</table>"
    return body and f'<section><h2>{escape(title)}</h2><div class="scrolls">{table}</div></section>'


def _cells(tag: str, texts: Sequence[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _remark_html(remark: Remark) -> str:
    opening = '<p class="caution">' if remark.caution else "<p>"
    return f"{opening}{escape(remark.text, quote=False)}</p>"


def _check_html(check: Check, numbers: list[int]) -> str:
    lines = [
        f'<a href="{PAGE}#alarm={number}">{escape(alarm.place)}</a>: {escape(alarm.text)}'
        for number, alarm in zip(numbers, check.alarms[:_MOST_ALARMS])
    ]
    if len(check.alarms) > _MOST_ALARMS:
        lines.append(f"{len(check.alarms) - _MOST_ALARMS:,} more: see the inspection page's menu")
    state = "alarm" if lines else "absent" if check.why_not else "fine"
    quiet = f"Not checked: {escape(check.why_not)}" if check.why_not else "None found"
    text = "<br>".join(lines) or quiet
    return f'<tr class="{state}"><th>{escape(check.name)}</th><td>{text}</td></tr>'
