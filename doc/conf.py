"""Sphinx settings, and a directive that lists the warning bits."""

from docutils import nodes
from sphinx.util.docutils import SphinxDirective

from desi_lae_afterburner import __version__
from desi_lae_afterburner.datamodel import catalog

project = "desi_lae_afterburner"
release = __version__
project_copyright = "2027, the desi_lae_afterburner developers"
extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
autodoc_typehints = "none"
html_theme_options = {"page_width": "1100px"}


class Warnings(SphinxDirective):
    def run(self):
        rows = [(bit.value, bit.name, text) for bit, text in catalog.WARNING_MEANINGS.items()]
        lines = [".. list-table::", "    :header-rows: 1", ""]
        for row in (("Value", "Name", "Meaning"), *rows):
            lines += [f"    {'*' if n == 0 else ' '} - {cell}" for n, cell in enumerate(row)]
        return [nodes.container("", *self.parse_text_to_nodes("\n".join(lines)))]


def setup(app):
    app.add_directive("lae-warnings", Warnings)
