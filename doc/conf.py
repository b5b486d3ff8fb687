"""Sphinx settings, and two directives that print tables straight from ``datamodel.py``."""

from docutils import nodes
from sphinx.util.docutils import SphinxDirective

from desi_lae_afterburner import __version__
from desi_lae_afterburner.datamodel import catalog, composite, merged, truth, validation

project = "desi_lae_afterburner"
release = __version__
project_copyright = "2027, the desi_lae_afterburner developers"
extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
autodoc_typehints = "none"
html_theme_options = {"page_width": "1100px"}

TABLES = vars(catalog) | vars(merged) | vars(composite) | vars(validation) | vars(truth)
TYPES = {
    "f4": "float32",
    "f8": "float64",
    "i2": "int16",
    "i4": "int32",
    "i8": "int64",
    "?": "logical",
}


def table(directive, headings, rows):
    lines = [".. list-table::", "    :header-rows: 1", ""]
    for row in (headings, *rows):
        lines += [f"    {'*' if n == 0 else ' '} - {cell}" for n, cell in enumerate(row)]
    return [nodes.container("", *directive.parse_text_to_nodes("\n".join(lines)))]


class Columns(SphinxDirective):
    required_arguments = 1

    def run(self):
        rows = [
            (
                c.name,
                TYPES.get(c.dtype, f"char[{c.dtype[1:]}]"),
                c.unit and f"``{c.unit}``",
                ". ".join(filter(None, (c.comment, c.detail))),
            )
            for c in TABLES[self.arguments[0]]
        ]
        return table(self, ("Name", "Type", "Units", "Description"), rows)


class Warnings(SphinxDirective):
    def run(self):
        rows = [(bit.value, bit.name, text) for bit, text in catalog.WARNING_MEANINGS.items()]
        return table(self, ("Value", "Name", "Meaning"), rows)


def setup(app):
    app.add_directive("lae-columns", Columns)
    app.add_directive("lae-warnings", Warnings)
