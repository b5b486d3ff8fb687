"""The inspection page, in Chromium: no grade is lost or misplaced."""

import json
import shutil
from dataclasses import replace

import fitsio
import numpy as np
import pytest
from astropy.table import Table
from playwright.sync_api import expect

from desi_lae_afterburner import LaeError
from desi_lae_afterburner.io.labels import read_labels
from desi_lae_afterburner.report import writing
from desi_lae_afterburner.scripts import report
from helpers import LYA, PIXEL, lae, plain, write_plain
from pages import column, contents, drawn, export, inspect, load, press, report_on, sign

pytest_plugins = ["chromium"]
REDSHIFTS = [2.3, 2.8, 3.1, 3.4, 2.802]
FIRST = 39627000000000001


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Four LAEs in one coadd, and the first target again, with another line, in a second."""
    root = tmp_path_factory.mktemp("graded") / "production"
    write_plain(root, plain([lae(z, 60 + 10 * n) for n, z in enumerate(REDSHIFTS[:4])]))
    write_plain(root, plain([lae(REDSHIFTS[4], 50)], seed=1), replace(PIXEL, number=10001))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writing, "png", lambda figure: b"")
        return report_on(root)


@pytest.fixture
def page(computer, folder):
    return computer(folder)


@pytest.fixture
def copy(folder, tmp_path, undrawn):
    return shutil.copytree(folder.parent, tmp_path / "moved")


def remake(root, rows=slice(None)):
    Table.read(root / "c.fits", "LAE_CANDIDATES")[rows].write(root / "cut.fits", overwrite=True)
    report.main([root / "cut.fits", "--specprod", root, "--outdir", root / "report"])
    return root / "report"


def peak_z(page):
    whole = drawn(page)[0]
    return (whole["start"] + whole["step"] * np.nanargmax(whole["layers"]["flux"])) / LYA - 1


def test_an_open_page_shows_no_other_targets_spectrum_after_a_remake(computer, copy):
    page = computer(copy / "report")
    assert peak_z(page) == pytest.approx(2.3, abs=0.005)
    remake(copy, [3, 2, 1])
    page.evaluate("files.clear()")  # As for any candidate whose file it has not loaded yet.
    press(page, "j")
    expect(page.locator("#notice")).to_contain_text("reload")
    press(page, "l")
    assert drawn(page) == [] and not any(column(page, "Grade"))
    page.reload()
    assert str(FIRST + 1) in page.text_content("#heading")
    assert peak_z(page) == pytest.approx(2.8, abs=0.005)


def test_a_remake_that_fails_changes_nothing(copy):
    before = contents(copy / "report")
    next(copy.rglob("coadd-*10001.fits")).unlink()
    with pytest.raises(LaeError, match="10001"):
        remake(copy, [3, 2, 4])
    assert contents(copy / "report") == before


def test_grades_follow_the_spectra_and_not_the_path(page, copy, tmp_path):
    press(page, "lna")
    inspect(page, remake(copy, [2, 1]))
    assert column(page, "Grade") == ["AGN", "NONE"]
    assert len(export(page, tmp_path / "grades.csv")) == 3  # Also that of the row that was cut.
    shutil.rmtree(copy)
    write_plain(copy, plain([lae(z, 80) for z in REDSHIFTS[:4]], seed=2), seed=2)
    inspect(page, report_on(copy))
    expect(page.locator("#count")).to_have_text("4 of 4 shown, 0 graded")
    assert export(page, tmp_path / "grades.csv") == []


def test_grades_stored_by_the_released_page_are_found(page, tmp_path):
    def item(store, row, grade, z):
        return [
            f"desi-lae-{store}-{FIRST + row}",
            json.dumps({"grade": grade, "comment": "old", "z": z}),
        ]

    ours = [
        item("a" * 12, 0, "LAE", 2.8021),
        item("a" * 12, 1, "NONE", 2.8),
        item("a" * 12, 9, "AGN", 3),
    ]
    another_mock = [item("b" * 12, 2, "LAE", 2.1), item("b" * 12, 3, "LAE", 2.2)]
    page.evaluate("all => all.forEach(item => localStorage.setItem(...item))", ours + another_mock)
    page.reload()
    assert column(page, "Grade") == ["", "NONE", "", "", "LAE"]
    sign(page, "Ana")
    press(page, "jx")
    page.reload()
    rows = export(page, tmp_path / "grades.csv")
    assert {int(row["TARGETID"]) - FIRST: row["CLASS"] for row in rows} == {
        0: "LAE",
        1: "",
        9: "AGN",
    }
    assert {(row["COMMENT"], row["INSPECTOR"]) for row in rows} == {("old", "Ana")}


def test_grades_move_between_computers_and_a_correction_wins(page, computer, folder, tmp_path):
    old, new, comment = tmp_path / "old.csv", tmp_path / "new.csv", '=1+1, "so" <img src=x> é'
    press(page, "nlc")
    page.keyboard.insert_text(comment)
    sign(page, "Ana")
    export(page, old)
    press(page, "kkl")
    rows = export(page, new)
    assert [row["COMMENT"] for row in rows if row["COMMENT"]] == ["'" + comment]
    labels = read_labels([old, new])
    assert labels["KIND"].tolist() == ["lae", "lae"]
    assert labels["Z"] == pytest.approx(REDSHIFTS[:2], abs=1e-3)

    laptop = computer(folder)
    sign(laptop, "Ana")
    assert "old.csv: 0 of 3 imported" in load(laptop, new, old)
    assert column(laptop, "Grade")[:2] == ["LAE", "LAE"] and column(laptop, "Comment")[2] == comment
    assert not laptop.locator("img").count()
    assert sorted(map(str, export(laptop, old))) == sorted(map(str, rows))


def test_a_colleagues_grades_stand_beside_ours_and_disputes_are_named(page, tmp_path):
    sign(page, "Ana")
    press(page, "lno")
    released = tmp_path / "lae-grades.csv"
    lines = [f'{FIRST + 1},LAE,2.8,"sure"', f'{FIRST + 2},NONE,,""', f'{FIRST + 8},NONE,,""']
    released.write_text("\n".join(["TARGETID,CLASS,Z,COMMENT", *lines, ""]))
    page.once("dialog", lambda dialog: dialog.accept("Ben"))
    said = load(page, released)
    assert f"Not in this report: {FIRST + 8}. Disputed: {FIRST + 1}." in said
    page.select_option("#show", "disputed")
    assert (column(page, "Grade"), column(page, "Colleagues")) == (["NONE"], ["Ben: LAE"])
    expect(page.locator("#notes")).to_contain_text("sure")


def test_two_undated_exports_of_one_person_are_one_inspectors(page, tmp_path):
    names = iter(["Ben", "ben"])
    page.on("dialog", lambda box: box.accept(next(names) if box.type == "prompt" else None))
    for grade in ("NONE,", "LAE,2.8"):
        (tmp_path / "grades.csv").write_text(f"TARGETID,CLASS,Z,COMMENT\n{FIRST + 1},{grade},\n")
        assert load(page, tmp_path / "grades.csv") == "grades.csv: 1 of 1 imported."
    assert column(page, "Colleagues")[1] == "ben: LAE"


def test_a_spreadsheets_file_is_read_or_refused_whole(page, tmp_path):
    path, head = tmp_path / "sheet.csv", "My grades\r\nTargetID;Class;Z;Inspector;Time\r\n"
    good = f"{FIRST + 1};lae;2,8;Ben;\r\n"
    for rows, cause in [
        (good + "3,9627E+16;NONE;;Ben;", "round"),
        (f"{FIRST - 1};NONE;;Ben;\r\n{FIRST + 99};NONE;;Ben;", "rounded"),
        (good + f"{FIRST};LAE;;Ben;", "row 2: class LAE needs a redshift"),
        (good + f"{FIRST};NONE;;Ben;04/01/2027 13:00", "TIME"),
        (good + f'{FIRST};NONE;;"Ben;', "quote"),
    ]:
        path.write_text(head + rows, "utf-8-sig")
        assert cause in load(page, path) and not any(column(page, "Colleagues"))
    path.write_text(head + good + ";;;;\r\n", "utf-8-sig")
    assert "1 of 1 imported" in load(page, path) and column(page, "Colleagues")[1] == "Ben: LAE"


def test_a_second_tab_sees_the_firsts_comment_before_it_types(page, folder):
    second = inspect(page.context.new_page(), folder)
    page.fill("#comment", "first")
    expect(second.locator("#comment")).to_have_value("first")
    second.keyboard.type("c, second\n")
    expect(page.locator("#comment")).to_have_value("first, second")
    second.evaluate("write(0, {comment: 'unseen'})")  # As if the other tab's event were late.
    second.fill("#comment", "typed")
    expect(page.locator("#comment")).to_have_value("unseen | typed")


def test_each_coadd_of_a_target_has_its_own_grade_and_redshift(page, tmp_path):
    press(page, "l")
    page.click("td:text('main-dark-10001')")
    assert column(page, "Grade") == ["LAE", "", "", "", ""]
    page.keyboard.type("cshallow\n")
    rows = {row["COADD"]: row for row in export(page, tmp_path / "grades.csv")}
    assert float(rows["main-dark-10000"]["Z"]) == pytest.approx(2.3, abs=1e-3)
    assert [rows["main-dark-10001"][name] for name in ("CLASS", "COMMENT")] == ["", "shallow"]


def test_no_stray_key_or_click_gives_a_grade_and_each_can_be_undone(page):
    page.focus("#class")
    page.keyboard.type("lae")
    assert page.input_value("#class") == "LAE" and not any(column(page, "Grade"))
    page.dblclick("button[value=NONE]")
    press(page, ["Space", "Enter"])
    assert column(page, "Grade") == ["NONE", "", "", "", ""]
    press(page, "lllua")
    assert column(page, "Grade") == ["NONE", "LAE", "LAE", "LAE", "UNSURE"]
    expect(page.locator("#heading")).to_contain_text("end of the list")
    press(page, "kkn")
    press(page, ["z", "Control+z"])
    page.reload()
    assert column(page, "Grade") == ["NONE", "LAE", "LAE", "LAE", ""]


def test_the_list_filters_by_wavelength_probability_fiber_and_warning(computer, copy):
    with fitsio.FITS(copy / "c.fits", "rw") as file:
        table = file["LAE_CANDIDATES"]
        table.write_column("LAE_PROB", np.array([0.99993, 0.99991, 0.6, 0.99992, 0.9], "f4"))
        table.write_column("LAE_WARN", np.array([0, 16, 0, 128, 0], "i4"))
        table.write_column("FIBER", np.array([7, 7, 70, 8, 0], table.read()["FIBER"].dtype))
    page = computer(remake(copy))

    def rows(**controls):
        page.goto(page.url.partition("#")[0] + "#at=")
        for name, text in controls.items():
            (page.select_option if name == "warning" else page.fill)(f"#{name}", text)
        return [np.abs(np.array(REDSHIFTS) - float(z)).argmin() for z in column(page, "z")]

    assert rows(**{"wave": "4500", "wave-max": "5000"}) == [1, 2, 4]
    assert rows(**{"prob": "0.7", "prob-max": "0.999925"}) == [1, 3, 4]
    assert rows(fiber="7") == [0, 1] and rows(fiber="0") == [4]
    assert rows(warning="some") == [1, 3] and rows(warning="none") == [0, 2, 4]
    assert rows(warning="LINE_CUT") == [1]
    expect(page.locator("#notes")).to_contain_text("masked")
    rows(prob="0.95")
    page.click("th:text('Prob.')")
    assert column(page, "Prob.") == ["1.000"] * 3 and column(page, "Fiber") == ["7", "8", "7"]
    assert column(page, "TARGETID") == [str(FIRST + n) for n in (1, 3, 0)]


def test_back_and_reload_keep_the_filters_the_order_and_the_place(page):
    page.fill("#wave", "4500")
    page.click("th:text('λ')")
    page.click("th:text('λ')")
    press(page, "j")

    def state():
        return page.input_value("#wave"), column(page, "z"), page.text_content("#heading")

    before = state()
    assert len(before[1]) == 4 and str(FIRST + 2) in before[2]
    page.click("text=← Report")
    page.go_back()
    assert state() == before
    page.reload()
    assert state() == before


def test_the_viewer_says_where_the_line_is_and_keys_only_what_it_draws(page, folder):
    row = fitsio.read(folder.parent / "c.fits", "LAE_CANDIDATES")[0]
    facts = page.text_content("#facts")
    assert f"{row['LINE_WAVE']:.1f} Å" in facts and f"RA {row['TARGET_RA']:.5f}" in facts
    assert "if [OII], z = 0.07" in facts
    line = drawn(page)[1]
    fit, flux = (np.array(line["layers"][name], float) for name in ("fit", "flux"))
    assert 0.8 * np.nansum(fit - row["LYA_FIT_FLOOR"]) == pytest.approx(
        row["LYA_FIT_FLUX"], rel=0.01
    )
    assert np.nanstd(flux - fit) == pytest.approx(0.5, abs=0.15)
    assert np.diff([wave for wave, _ in line["marks"]]) == pytest.approx(2.79 * 1.076, abs=0.01)
    expect(page.locator("[data-layer=model]")).to_be_hidden()
    expect(page.locator("[data-layer=fit]")).to_be_visible()
    assert page.evaluate("everyone.every(n => ticks(4001 + 9 * n, 4077 + 9 * n, 3.1).length > 1)")
    press(page, "jjjj")
    expect(page.locator("#heading")).to_be_in_viewport(ratio=1)
    expect(page.locator(".current")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollHeight") <= 625
