"""What users stored with the first release opens in every command, and its manual still runs."""

import shutil
import subprocess

import fitsio
import numpy as np
import pytest
from astropy.table import Table

from desi_lae_afterburner.io.labels import read_labels
from desi_lae_afterburner.io.stacks import read_stacks
from desi_lae_afterburner.scripts import afterburner, report, stack, validate, zcatalog
from helpers import ROOT, assert_same, catalogs
from manual import examples, run_examples

FOLDER = ROOT / "test/data/format1"
COADD = "mock/healpix/main/dark/100/10000/coadd-main-dark-10000.fits"
CATALOG = COADD.replace("mock", "lae").replace("coadd", "lae")
#: Each file that lists candidates, where its spectra now are, and its LAEs' redshifts.
LISTS = [
    ("merged.fits", ["--specprod", "./mock"], [2.8, 2.3, 3.4, 3.1]),
    ("joined.fits", ["--specprod", "./mock"], [2.8, 2.3, 3.4, 3.1]),
    ("selection.fits", ["--specprod", "./mock"], [2.8, 2.3, 3.4]),
    (CATALOG, ["--coadd", COADD], [2.8, 2.3]),
    ("table.fits", ["--coadd", COADD], [2.8, 2.3]),
]


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """The current folder holds the files, with the modification times that they had."""
    monkeypatch.chdir(tmp_path)
    subprocess.run(["tar", "xJf", FOLDER / "files.tar.xz", "--no-same-owner"], check=True)
    return tmp_path


@pytest.mark.parametrize("coadds_at_hand", [True, False])
def test_catalogs_merge_whole_with_later_columns_unmeasured(stored, coadds_at_hand):
    if not coadds_at_hand:
        shutil.rmtree("mock")
    where = ["--specprod", "./mock"] * coadds_at_hand
    options = ["--indir", "lae", "--zcatalog", "zpix-main-dark.fits", "--output", "new.fits"]
    zcatalog.main([*where, *options])
    for hdu in ("LAE_CANDIDATES", "ZCATALOG_LAE"):
        old, new = fitsio.read("merged.fits", hdu), fitsio.read("new.fits", hdu)
        names = fitsio.read(CATALOG).dtype.names
        assert_same(old if coadds_at_hand else old[list(names)], new)
        assert not new["LYA_FWHM_IVAR"].any() and np.isnan(new["LYA_COMPLETENESS"]).all()


@pytest.mark.parametrize(("name", "where", "redshifts"), LISTS)
def test_every_list_of_candidates_is_stacked(stored, name, where, redshifts):
    stack.main([name, *where, "--output", "new.fits"])
    (result,) = read_stacks(stored / "new.fits")
    near = result.table[abs(result.table["WAVE"] - 1216.5) < 4]
    assert result.size == len(redshifts) and near["FLUX"].sum() / 4 == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("name", "where", "redshifts"), LISTS)
def test_every_list_of_candidates_is_reported_over_the_old_report(stored, name, where, redshifts):
    more = ["--stack", "stack.fits", "--validation", "validation.fits"] * (name == "merged.fits")
    report.main([name, *where, *more, "--outdir", "report"])
    rows = Table.read(name, "LAE" if "--coadd" in where else "LAE_CANDIDATES")
    rows = rows[rows["GOOD_LAE"]]
    assert rows["Z_LYA"].tolist() == pytest.approx(redshifts, abs=1e-3)
    page = "".join(path.read_text() for path in (stored / "report").rglob("*.js"))
    assert all(str(targetid) in page for targetid in rows["TARGETID"])
    assert f"{len(redshifts)} LAEs" in (stored / "report/index.html").read_text()


def test_a_composite_is_read_whole(stored):
    (result,) = read_stacks(stored / "stack.fits")
    assert_same(fitsio.read("stack.fits", "COMPOSITE"), result.table)
    assert result.size == 4 and not result.table["NCLIPPED"].any()


def test_grades_and_the_model_serve_a_validation_that_replaces_the_old_one(stored):
    assert read_labels([stored / "lae-grades.csv"])["KIND"].tolist().count("lae") == 4
    options = ["--coadd", "mock", "--labels", "lae-grades.csv", "--model", FOLDER / "model.npz"]
    validate.main([*options, "--output", "validation.fits"])
    assert "2 coadds" in fitsio.read_header("validation.fits")["DATA"]


def test_each_command_replaces_its_own_old_files(stored):
    old = catalogs(stored / "lae")
    afterburner.main(["--healpix", "all", "--specprod", "./mock", "--outdir", "lae"])
    for name, new in catalogs(stored / "lae").items():
        assert new["GOOD_LAE"].tolist() == old[name]["GOOD_LAE"].tolist()
        assert (new["LINE_SNR"][new["GOOD_LAE"]] > 10).all()
    merge = ["--specprod", "./mock", "--indir", "lae", "--zcatalog", "zpix-main-dark.fits"]
    zcatalog.main([*merge, "--output", "merged.fits"])
    zcatalog.main([*merge, "--output", "joined.fits", "--join"])
    stack.main(["merged.fits", "--output", "stack.fits"])
    for name in ("merged.fits", "joined.fits", "stack.fits"):
        assert fitsio.read_header(name)["LAEFMT"] > 1


def test_the_examples_of_its_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = examples((FOLDER / "manual.rst").read_text())
    assert len(blocks) == 12
    run_examples(blocks, monkeypatch)
    assert (tmp_path / "report/index.html").exists() and (tmp_path / "tuned.npz").exists()
