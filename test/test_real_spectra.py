"""Public DESI spectra, none of which the model was trained on."""

import numpy as np
import pytest
from desispec.coaddition import coadd_cameras
from desispec.io import read_spectra

from desi_lae_afterburner import LaeError, LaeWarn, find_laes
from desi_lae_afterburner.pipeline import search_unnamed
from desi_lae_afterburner.scripts import afterburner
from desi_lae_afterburner.spectra import ArraySource
from helpers import REAL_LAE, assert_same, catalogs, search_file


def test_the_real_lae_is_found(real_production, tmp_path):
    where = ["--survey", "special", "--program", "dark", "--specprod", real_production]
    afterburner.main(["--healpix", 27247, *where, "--outdir", tmp_path])
    (row,) = catalogs(tmp_path)["lae-special-dark-27247.fits"]
    assert (row["TARGETID"], row["LAE_CLASS"], row["GOOD_LAE"]) == (REAL_LAE, "LAE", True)
    assert row["Z_LYA"] == pytest.approx(3.149, abs=0.001)
    assert row["LYA_FLUX"] == pytest.approx(13.2, rel=0.15)
    assert row["Z_RR"] == pytest.approx(0.007, abs=0.001)


def test_a_galaxy_with_oii_in_the_blue_arm_is_no_lae(real, tmp_path):
    (row,) = search_file(real / "coadd-4-80613-thru20210324.fits", tmp_path / "lae.fits")
    assert row["LAE_CLASS"] in ("NONE", "INTERLOPER")


def test_quasars_are_not_laes_and_most_get_their_redshift(real, tmp_path):
    catalog = search_file(real / "coadd-1-80693-thru20210204.fits", tmp_path / "lae.fits")
    assert "LAE" not in catalog["LAE_CLASS"]
    assert np.sum(abs(catalog["Z_LYA"] - [2.117, 2.225, 2.229, 3.01, 2.999]) < 0.05) >= 3


@pytest.mark.parametrize("name", ["5-169-thru20210419", "sv3-dark-26065", "main-dark-9144"])
def test_odd_real_files_give_catalogs_without_laes(real, tmp_path, name):
    catalog = search_file(real / f"coadd-{name}.fits", tmp_path / "lae.fits")
    assert len(catalog) and "LAE" not in catalog["LAE_CLASS"]
    if name != "main-dark-9144":
        assert (catalog["LAE_WARN"] & (LaeWarn.NO_DATA | LaeWarn.BAD_FIBER)).any()


@pytest.mark.parametrize(
    ("name", "cause"),
    [("spectra-sv3-dark-26065", "uncoadded"), ("coadd-0-80605-thru20210205", "FIBERMAP")],
)
def test_real_files_that_are_no_coadds_are_refused(real, tmp_path, name, cause):
    with pytest.raises(LaeError, match=f"{name}.*{cause}"):
        search_file(real / f"{name}.fits", tmp_path / "lae.fits")


def test_spectra_objects_give_what_the_file_gives(real, tmp_path):
    path = real / "coadd-special-dark-27247.fits"
    spectra, catalog = read_spectra(str(path)), search_file(path, tmp_path / "lae.fits")
    redrock = [name for name in catalog.dtype.names if name.endswith("_RR")]
    assert_same(catalog, find_laes(spectra), but=redrock, rtol=1e-5)
    assert find_laes(coadd_cameras(spectra))["Z_LYA"] == pytest.approx(catalog["Z_LYA"], abs=1e-4)


def test_real_stars_give_next_to_no_laes(real, model):
    with np.load(real.parent / "desi_stars.npz") as stars:
        wave, flux, ivar = stars["wave"], stars["flux"], stars["ivar"]
    start = round((wave[0] - 3600) / 0.8)
    padding = ((0, 0), (start, 2751 - start - len(wave)))
    source = ArraySource({"B": np.pad(flux, padding)}, {"B": np.pad(ivar, padding)})
    classes = search_unnamed(source, len(flux), model)["LAE_CLASS"]
    assert np.isin(classes, ["LAE", "AGN"]).mean() < 0.003
