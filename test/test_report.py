"""The report's folder and front page: it says nothing false, and replaces nothing but itself."""

import os
import re
import shutil

import fitsio
import numpy as np
import pytest
from astropy.table import Table
from desispec.io import read_spectra
from playwright.sync_api import expect

from desi_lae_afterburner import LaeError, find_laes
from desi_lae_afterburner.scripts import afterburner, report
from helpers import REAL_LAE, lae, oii_galaxy, plain, write_plain
from pages import column, contents, drawn, export, press, report_on, words

pytest_plugins = ["chromium"]


@pytest.fixture(scope="module")
def folder(merged, composite, validation, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    named = shutil.copy(merged, folder / "<b>&.fits")
    stacks = ["--stack", composite] * 2
    report.main([named, "--outdir", folder, *stacks, "--validation", validation])
    return folder


@pytest.fixture
def selection(merged, tmp_path, undrawn):
    """Reports the rows of the merged file that a function picks; gives the page's text."""

    def make(pick, *options):
        pick(Table.read(merged, "LAE_CANDIDATES")).write(tmp_path / "cut.fits", overwrite=True)
        report.main([tmp_path / "cut.fits", "--outdir", tmp_path / "report", *options])
        return words(tmp_path / "report")

    return make


def test_the_report_has_every_figure_of_each_stack_and_no_alarm(folder):
    html = (folder / "index.html").read_text()
    images = re.findall(r'src="(.*?)"', html)
    assert {f"figures/{path.name}" for path in folder.glob("figures/*")} == set(images)
    assert all((folder / image).stat().st_size > 5000 for image in images)
    assert html.count("<figcaption>Composites in stack.fits") == 2
    assert "not shown" not in html and 'class="alarm"' not in html and "http" not in html
    assert "&lt;b&gt;&amp;.fits" in html and "<b>" not in html and "another model" not in html


def test_the_report_counts_the_laes_that_pass_as_elgs_and_gives_medians(folder, merged, searched):
    rows = fitsio.read(merged, "LAE_CANDIDATES")
    rows = rows[rows["LAE_CLASS"] == "LAE"]
    fits = np.concatenate([fitsio.read(path) for path in searched.rglob("emline-*")])
    oii = dict(fits[["TARGETID", "OII_FLUX"]].tolist())
    snr = np.array([oii[targetid] for targetid in rows["TARGETID"]])
    passing = (np.log10(snr) > 0.9 - 0.2 * np.log10(rows["DELTACHI2_RR"])) & (rows["Z_RR"] < 1.7)
    clustered = passing & (np.abs(rows["Z_RR"] - 1.2) < 0.4) & (rows["DESI_TARGET"] & 2 > 0)
    text, z = words(folder), rows["Z_LYA"]
    assert passing.any() and f"passes {passing.sum()} of the {len(rows)} LAEs" in text
    assert re.search(rf"puts {clustered.sum()} ELG targets? in .* at z = 0.8–1.6", text)
    assert re.search(
        rf"Redshift +{len(z)} +{np.median(z):.3f} .* {z.min():.3f} to {z.max():.3f}", text
    )


def test_the_front_page_fits_a_phone_and_a_click_opens_a_figure(folder, computer):
    page = computer()
    page.set_viewport_size({"width": 360, "height": 640})
    for name in ("inspect.html", "index.html"):
        page.goto((folder / name).as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.locator("figure img").first.click()
    assert page.url.endswith("figures/redshifts.png")


def test_a_selection_of_rows_that_are_not_primary_is_counted(selection):
    def pick(table):
        table["LAE_PRIMARY"] = False
        return table[table["LAE_CLASS"] == "LAE"][:1]

    text = selection(pick)
    assert "1 LAE (" in text and "a selection from 1 coadd," in text
    assert not re.search(r"\b1 (LAEs|coadds|targets)", text)


def test_agn_alone_do_not_blame_the_emline_files(selection):
    text = selection(lambda table: table[table["LAE_CLASS"] == "AGN"])
    assert re.search(r"0 LAEs .* and [1-9]\d* AGN", text) and "emline" not in text


def test_an_empty_selection_is_called_that(selection, tmp_path, computer):
    text = selection(lambda table: table[:0])
    assert "This selection has no rows" in text
    assert not re.search("0 coadds|fibers and|None found", text)
    expect(computer(tmp_path / "report").locator("#count")).to_have_text("There are no candidates.")


def test_a_cut_in_redshift_raises_no_alarm_and_claims_no_check(selection, tmp_path):
    def pick(table):
        table["Z_LYA"], table["LINE_WAVE"] = 3.1, 1215.67 * 4.1
        return table

    text = selection(pick)
    assert 'class="alarm"' not in (tmp_path / "report/index.html").read_text()
    assert "None found" not in text and "Not checked: this is a selection" in text


def test_another_models_validation_is_remarked(selection, validation, tmp_path):
    with fitsio.FITS(other := shutil.copy(validation, tmp_path), "rw") as file:
        file[0].write_keys({"MODELSUM": "0" * 32, "LAEPRIOR": 0.5})
        file[0].write_checksum()
    text = selection(lambda table: table[:1], "--validation", other)
    assert "validation.fits is of another model" in text and "for an LAE share of 0.5" in text


def test_an_alarm_links_to_its_candidates(tmp_path, computer, undrawn):
    spread = [lae(z, 60) for z in np.linspace(2.1, 3.5, 12)]
    write_plain(tmp_path, plain(spread + [[(4580, 130, 40)]] * 25 + [[]] * 43))
    page = computer()
    page.goto((report_on(tmp_path) / "index.html").as_uri())
    expect(page.locator(".caution")).to_contain_text("LAE_PROB is too low")
    page.locator(".alarm", has_text="one wavelength").locator("a").click()
    assert [round(float(wave), -1) for wave in column(page, "λ (Å)")] == [4580] * 25
    assert all("PILE_UP" in cell for cell in column(page, "Warnings"))


def test_a_check_that_cannot_run_does_not_say_none_found(tmp_path, undrawn):
    coadd = write_plain(tmp_path, plain([lae(flux=60), []]))
    with fitsio.FITS(coadd, "rw") as file:
        file["EXP_FIBERMAP"].write_key("EXTNAME", "OTHER")
    text = words(report_on(tmp_path))
    for check in ("Pile-up in one fiber", "beside bright neighbors", "Ripple in wavelength"):
        assert re.search(rf"{check} +Not checked", text)


def test_near_misses_and_forced_rows_are_listed_and_graded(tmp_path, computer, undrawn):
    coadd = write_plain(tmp_path, plain([lae(flux=60), oii_galaxy(flux=60), [], []]))
    ids = fitsio.read(coadd, "FIBERMAP")["TARGETID"]
    Table({"TARGETID": ids[3:], "Z": [6.6]}).write(tmp_path / "z.fits")
    folder = report_on(
        tmp_path, merging=["--near-misses"], searching=["--redshifts", tmp_path / "z.fits"]
    )
    assert re.search("1 LAE .* with 1 near miss, 1 forced measurement", words(folder), re.S)
    page = computer(folder)
    assert column(page, "Class") == ["LAE", "near miss", "forced"]
    press(page, "j")
    expect(page.locator("#facts")).to_contain_text("if [OII], z = 0.30")
    expect(page.locator("#facts")).to_contain_text("Turned down")
    press(page, "l")
    assert all(np.isfinite(panel["layers"]["flux"]).any() for panel in drawn(page))
    press(page, "l")
    z = [float(row["Z"]) for row in export(page, tmp_path / "grades.csv")]
    assert sorted(z) == pytest.approx([3728.6 * 1.3 / 1215.67 - 1, 6.6], abs=0.003)


def test_two_commands_take_the_real_laes_coadd_to_its_page(real, tmp_path, computer, undrawn):
    coadd = shutil.copy(real / "coadd-special-dark-27247.fits", tmp_path)
    afterburner.main(["--coadd", coadd, "--output", tmp_path / "lae.fits"])
    report.main([tmp_path / "lae.fits", "--outdir", tmp_path / "report"])
    page = computer(tmp_path / "report")
    expect(page.locator("#heading")).to_contain_text(f"{REAL_LAE}: LAE at z = ")
    assert np.nanmax(np.array(drawn(page)[1]["layers"]["fit"], float)) > 1


def test_a_saved_table_of_find_laes_is_reported_with_its_coadd(good, tmp_path, undrawn):
    find_laes(read_spectra(str(good))).write(tmp_path / "table.fits")
    report.main([tmp_path / "table.fits", "--coadd", good, "--near-misses", "--outdir", tmp_path])
    assert re.search(r"3 LAEs .* in 1 coadd.* with \d near miss", words(tmp_path), re.S)


@pytest.mark.parametrize(
    "name", ["index.html", "style.css", "inspect.js", "data/candidates.js", "figures/redshifts.png"]
)
def test_a_strangers_file_is_not_replaced(merged, tmp_path, name, undrawn):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(LaeError, match=f"{name}: .* will not be replaced"):
        report.main([merged, "--outdir", tmp_path])
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_a_remake_leaves_nothing_of_the_old_report_and_all_of_the_users(
    folder, selection, tmp_path
):
    copy = shutil.copytree(folder, tmp_path / "report")
    shutil.copy(copy / "figures/roc.png", copy / "figures/for-the-talk.png")
    (copy / "data/spectra-1.js").write_text("mine")
    selection(lambda table: table[:0])
    left = {path.name for path in contents(copy)} - {"<b>&.fits", "candidates.js", "style.css"}
    assert left == {"for-the-talk.png", "spectra-1.js", "index.html", "inspect.html", "inspect.js"}


def test_a_failure_while_files_are_moved_in_puts_the_old_ones_back(
    folder, selection, tmp_path, monkeypatch
):
    before, moves, move = contents(shutil.copytree(folder, tmp_path / "report")), [], os.replace

    def failing(source, target):
        moves.append(target)
        if len(moves) == 12:
            raise OSError("the disk is gone")
        move(source, target)

    monkeypatch.setattr(os, "replace", failing)
    with pytest.raises(LaeError, match="the disk is gone"):
        selection(lambda table: table[:0])
    assert contents(tmp_path / "report") == before
