"""Making reports, and driving their pages."""

import csv
import html
import re

from desi_lae_afterburner.scripts import afterburner, report, zcatalog


def report_on(root, *options, merging=(), searching=()):
    """Search, merge and report a production; return the report's folder."""
    afterburner.main(["--healpix", "all", "--specprod", root, *searching])
    zcatalog.main(["--specprod", root, "--output", root / "c.fits", *merging])
    report.main([root / "c.fits", "--outdir", root / "report", *options])
    return root / "report"


def words(folder):
    """The front page's text."""
    return html.unescape(re.sub(r"<[^>]*>", " ", (folder / "index.html").read_text()))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def inspect(page, folder):
    page.goto((folder / "inspect.html").as_uri())
    return page


def press(page, keys):
    for key in keys:
        page.keyboard.press(key)


def column(page, heading):
    headings = [text.rstrip(" ▲▼") for text in page.locator("#headings th").all_text_contents()]
    return page.locator(f"#rows td:nth-child({headings.index(heading) + 1})").all_text_contents()


def drawn(page):
    """The panels that the page draws for the current row: the overview, then the zooms."""
    page.wait_for_function("files.get(fileOf(current())) !== LOADING")
    return page.evaluate(
        """() => {
            const [panels, real] = [[], plot];
            plot = (_, panel) => panels.push(panel);
            showSpectrum();
            plot = real;
            return panels;
        }"""
    )


def export(page, path):
    with page.expect_download() as download:
        page.click("#export")
    download.value.save_as(path)
    with open(path, newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def load(page, *paths):
    """Import files of grades, and return what the page says."""
    page.evaluate("notify('')")
    page.set_input_files("#files", paths)
    page.wait_for_function("byId('message').textContent && !byId('files').value")
    return page.text_content("#message")


def sign(page, name):
    page.fill("#inspector", name)
    page.keyboard.press("Enter")
