import csv
import re
import shutil

import fitsio
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from desi_lae_afterburner import LaeError, load_model
from desi_lae_afterburner.io.labels import read_labels
from desi_lae_afterburner.report import quality, views
from desi_lae_afterburner.report.figures import good_elg_redshift
from desi_lae_afterburner.scripts import afterburner, report, train, zcatalog
from helpers import WAVES, beside, lae, plain, write_plain


def report_on(root):
    afterburner.main(["--healpix", "all", "--specprod", root])
    zcatalog.main(["--specprod", root, "--output", root / "c.fits"])
    report.main([root / "c.fits", "--outdir", root / "report"])
    return (root / "report/index.html").read_text()


@pytest.fixture(scope="module")
def folder(merged, composite, validation, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    named = shutil.copy(merged, folder / "<b>&.fits")
    report.main([named, "--outdir", folder, "--stack", composite, "--validation", validation])
    return folder


@pytest.fixture
def page():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, errors = browser.new_context(offline=True).new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        browser.close()
    assert not errors


def test_the_report_has_every_figure_and_no_alarm(folder):
    html = (folder / "index.html").read_text()
    images = re.findall(r'src="(.*?)"', html)
    assert len(images) == 11 and all((folder / image).stat().st_size > 5000 for image in images)
    assert "not shown" not in html and 'class="alarm"' not in html and "http" not in html
    assert "&lt;b&gt;&amp;.fits" in html and "<b>" not in html


def test_the_report_counts_the_laes_that_pass_as_elgs(folder, merged, searched):
    rows = fitsio.read(merged, "LAE_CANDIDATES")
    rows = rows[rows["LAE_CLASS"] == "LAE"]
    oii = {
        r["TARGETID"]: r["OII_FLUX"]
        for path in searched.rglob("emline-*")
        for r in fitsio.read(path)
    }
    snr = np.array([oii[targetid] for targetid in rows["TARGETID"]])
    passing = (np.log10(snr) > 0.9 - 0.2 * np.log10(rows["DELTACHI2_RR"])) & (rows["Z_RR"] < 1.7)
    assert (
        f"{passing.sum()} of the {len(rows)} LAEs" in (folder / "index.html").read_text()
        and passing.any()
    )
    assert not good_elg_redshift(np.array([-3.0, np.nan]), np.array([100.0, 100.0])).any()


def test_a_planted_fiber_and_a_planted_pile_up_are_named(tmp_path):
    spread = [lae(z) for z in np.random.default_rng(0).uniform(2.1, 3.5, 40)]
    coadd = write_plain(tmp_path, plain(spread + [[(4580, 130, 25)]] * 14 + [[]] * 246))
    with fitsio.FITS(coadd, "rw") as file:
        file["EXP_FIBERMAP"].write_column("FIBER", np.full(12, 1234, "i4"))
    alarms = re.findall(r'class="alarm">.*?<td>(.*?):', report_on(tmp_path))
    assert {"Wavelength 4580 Å", "Fiber 1234"} <= set(alarms)


def tally_of(rng, rate):
    """40 tiles of targets, each a candidate with chance ``rate(tile, fiber, beside a star)``."""
    tally, fiber = quality.Tally(), np.arange(5000)
    for tile in range(40):
        flux = np.where(rng.random(5000) < 0.01, 500, 1)
        found = rng.random(5000) < rate(tile, fiber, np.roll(flux, 1) > 1)
        tally.add(fiber, np.full(5000, tile), fiber, flux, np.ones(5000, bool), found)
    return tally


def alarms_of(waves, tally):
    return [
        alarm.split(":")[0] for check in quality.run_checks(waves, tally) for alarm in check.alarms
    ]


@pytest.mark.parametrize("size", [0, 3, 100, 3000, 100_000])
def test_clean_samples_raise_no_alarm(size):
    rng = np.random.default_rng(size)
    waves = 3600 + 1950 * rng.beta(1.5, 2.5, size)
    assert alarms_of(waves, tally_of(rng, lambda tile, fiber, star: 0.007 + 0.0002 * tile)) == []


@pytest.mark.parametrize(
    ("rate", "name"),
    [
        (lambda tile, fiber, star: 0.01 + 0.04 * (fiber // 500 == 3), "Petal 3"),
        (lambda tile, fiber, star: 0.01 + 0.04 * (tile == 17), "Tile 17"),
        (lambda tile, fiber, star: 0.01 + 0.1 * star, "Beside a bright neighbor"),
    ],
)
def test_other_pile_ups_are_named(rate, name):
    assert name in alarms_of(np.zeros(0), tally_of(np.random.default_rng(0), rate))


def test_a_ripple_is_named():
    rng = np.random.default_rng(0)
    waves = rng.uniform(3600, 5550, 20000)
    kept = rng.random(20000) < 0.8 + 0.2 * np.sin(2 * np.pi * waves / 12.8)
    assert alarms_of(waves[kept], quality.Tally()) == ["Period of 16 pixels"]


def test_no_candidates_give_a_clear_report(tmp_path, page):
    write_plain(tmp_path, plain([[]] * 3))
    assert "No candidates were found" in report_on(tmp_path)
    page.goto((tmp_path / "report/inspect.html").as_uri())
    expect(page.locator("#count")).to_have_text("There are no candidates.")


def test_someone_elses_index_page_is_not_replaced(merged, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(LaeError, match="will not be replaced"):
        report.main([merged, "--outdir", tmp_path])


def test_the_page_draws_the_line_its_fit_and_redrocks_model(tmp_path, page):
    coadd = write_plain(tmp_path, plain([[], lae(2.8, 200)]))
    with fitsio.FITS(beside(coadd, "rrmodel"), "rw") as file:
        file.write(
            fitsio.read(beside(coadd, "redrock"), "REDSHIFTS")[::-1].copy(), extname="REDSHIFTS"
        )
        for arm, wave in WAVES.items():
            file.write(
                np.array([[3.0], [7.0]], "f4") * np.ones_like(wave, "f4"), extname=f"{arm}_MODEL"
            )
    report_on(tmp_path)
    page.goto((tmp_path / "report/inspect.html").as_uri())
    page.wait_for_function("files.get(0)")
    drawn = page.evaluate(
        """() => {
            const all = [];
            plot = (_, layers, start) => all.push({...layers, start});
            go(0);
            return all;
        }"""
    )
    flux, fit = np.array(drawn[1]["flux"]), np.array(drawn[1]["fit"])
    assert len(drawn) == 1 + len(views.ZOOMS) and set(drawn[0]["model"]) == {3}
    assert drawn[1]["start"] + 0.8 * fit.argmax() == pytest.approx(1215.67 * 3.8, abs=0.5)
    assert np.std(flux - fit) == pytest.approx(0.5, abs=0.12)


def test_grades_survive_a_reload_and_training_reads_their_export(
    folder, merged, searched, page, tmp_path
):
    page.goto((folder / "index.html").as_uri())
    page.get_by_text("Inspect and grade").click()
    page.select_option("#class", "LAE")
    for _ in range(2):
        page.locator("th", has_text="S/N").click()
    rows = fitsio.read(merged, "LAE_CANDIDATES")
    rows = np.sort(rows[rows["LAE_CLASS"] == "LAE"], order="LYA_SNR")[::-1]
    comments = ['=1+1, "so"', "<img src=x onerror=alert(1)>", ""]
    for key, comment in zip("lna", comments):
        page.keyboard.press("c")
        page.keyboard.type(comment + "\n")
        page.keyboard.press(key)
    page.reload()
    page.select_option("#show", "graded")
    expect(page.locator("#rows tr")).to_have_count(3)
    expect(page.locator("#rows")).to_contain_text(comments[1])
    assert page.locator("#rows img").count() == 0
    with page.expect_download() as download:
        page.click("#export")
    download.value.save_as(export := tmp_path / "grades.csv")

    saved = {
        int(row["TARGETID"]): row["COMMENT"]
        for row in csv.DictReader(export.read_text().splitlines())
    }
    assert saved == dict(zip(rows["TARGETID"].tolist(), ["'" + comments[0], *comments[1:]]))
    labels = {targetid: (kind, z) for targetid, kind, z in read_labels([export]).tolist()}
    assert [labels[targetid][0] for targetid in rows["TARGETID"][:3]] == ["lae", "none", "agn"]
    assert labels[rows["TARGETID"][0]][1] == pytest.approx(rows["Z_LYA"][0], abs=1e-4)
    quick = ["--spectra", 1000, "--epochs", 1, "--max-backgrounds", 0]
    train.main(["--specprod", searched, "--labels", export, "--output", tmp_path / "m.npz", *quick])
    assert load_model(tmp_path / "m.npz").recipe["real_examples"] > 20
