"""Finding pixels and tiles: none is left out in silence."""

import errno
import gzip
import os
import shutil

import fitsio
import numpy as np
import pytest

from desi_lae_afterburner import LaeError
from desi_lae_afterburner.io.listing import list_pixels
from desi_lae_afterburner.io.production import CoaddKey, Production
from desi_lae_afterburner.scripts import afterburner
from helpers import beside, catalogs, lae, plain, search_file, write_plain

PIXELS = [("main", "dark", 1), ("main", "dark", 102), ("main", "bright", 1), ("sv3", "dark", 3)]
PETALS = [(80, 20210101, 0), (80, 20210101, 1), (80, 20220202, 1), (81, 20220303, 5)]
TILES = "TILEID,SURVEY,PROGRAM\n80,sv3,dark\n81,main,BRIGHT\n"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root, source = tmp_path_factory.mktemp("original"), plain([lae()])
    for survey, program, number in PIXELS:
        write_plain(root, source, CoaddKey("healpix", number, survey, program))
    for tile, night, petal in PETALS:
        write_plain(root, source, CoaddKey("tile", tile, night=night, petal=petal))
    (root / "healpix/tilepix.fits").touch()
    return root


@pytest.fixture
def root(original, tmp_path):
    return shutil.copytree(original, tmp_path / "loa")


def found(root, options=""):
    """Run with ``options``, if there are any, and give the names of the catalogs."""
    if options:
        shutil.rmtree(root / "out", ignore_errors=True)
        afterburner.main([*options.split(), "--specprod", root, "--outdir", root / "out"])
    return {name[4:-5] for name in catalogs(root / "out")}


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ("all", "main-dark-1 main-dark-102"),
        ("all --survey all", "main-dark-1 main-dark-102 sv3-dark-3"),
        ("all --survey ALL --program all", "main-dark-1 main-dark-102 main-bright-1 sv3-dark-3"),
        ("1 --program all", "main-dark-1 main-bright-1"),
    ],
)
def test_all_means_every_survey_or_program(root, options, names):
    assert found(root, f"--healpix {options}") == set(names.split())


def test_a_pixel_that_no_survey_has_is_an_error(root):
    with pytest.raises(LaeError, match="no healpix 7 of survey all"):
        found(root, "--healpix 7 --survey all")


@pytest.mark.parametrize("folder", ["main/dark/1/102", "main/dark/1", "main/bright", "sv3"])
@pytest.mark.parametrize("fault", ["dangling", "unreadable"])
def test_what_cannot_be_reached_is_named_and_the_rest_is_done(
    root, monkeypatch, caplog, folder, fault
):
    def listdir(path):  # Permissions would not stop root, who may be running the tests.
        if path == lost:
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_listdir(path)

    lost, real_listdir = root / "healpix" / folder, os.listdir
    if fault == "dangling":
        shutil.rmtree(lost)
        lost.symlink_to(root / "unmounted")
    else:
        monkeypatch.setattr(os, "listdir", listdir)
    with pytest.raises(LaeError, match="could not be searched"):
        found(root, "--healpix all --survey all --program all")
    assert caplog.text.count(f"{lost}: ") == 1 and len(found(root)) == 3


def test_catalogs_are_listed_without_their_coadds(root):
    found(root, "--healpix all")
    shutil.rmtree(root / "healpix")
    listing = list_pixels(Production(root, root / "out"), "healpix", with_catalogs=True)
    assert [key.number for key in listing.keys] == [1, 102] and not listing.unreachable


def test_a_gzipped_coadd_in_a_production_is_searched(root):
    for coadd in (next(root.rglob("coadd-main-dark-1.fits")), next(root.rglob("coadd-5-*"))):
        coadd.with_suffix(".fits.gz").write_bytes(gzip.compress(coadd.read_bytes(), 1))
        coadd.unlink()
    assert found(root, "--healpix all") == {"main-dark-1", "main-dark-102"}
    assert found(root, "--tile 81") == {"5-81-thru20220303"}


def test_each_petal_is_of_its_own_last_night_unless_nights_are_named(root, caplog):
    assert found(root, "--tile 80") == {"0-80-thru20210101", "1-80-thru20220202"}
    assert "night 20220202 lacks petals 0" in caplog.text
    assert found(root, "--tile 80 --night 20210101") == {"0-80-thru20210101", "1-80-thru20210101"}
    assert len(found(root, "--tile all --night all")) == 4
    with pytest.raises(LaeError, match="80: no coadds of night 20200101"):
        found(root, "--tile 80 --night 20200101")


@pytest.mark.parametrize("name", ["tiles-loa.csv", "tiles-loa.fits", "tiles-before-the-move.csv"])
def test_tiles_have_the_survey_and_program_of_the_tiles_file(root, tmp_path, name):
    if name.endswith("csv"):
        (root / name).write_text(TILES)
    else:
        table = np.genfromtxt(TILES.splitlines(), "i4,U6,U6", delimiter=",", names=True)
        fitsio.write(root / name, table, extname="TILE_COMPLETENESS")
    assert len(found(root, "--tile all")) == 3
    assert found(root, "--tile all --program bright") == {"5-81-thru20220303"}
    search_file(next(root.rglob("coadd-5-*")), tmp_path / "one.fits")
    for path in (next(root.rglob("lae-5-*")), tmp_path / "one.fits"):
        header = fitsio.read_header(path)
        assert (header["SURVEY"], header["PROGRAM"]) == ("main", "bright")
    with pytest.raises(LaeError, match="tile 80 is of survey sv3, program dark"):
        found(root, "--tile 80 --survey main")


def test_without_a_tiles_file_the_survey_is_the_coadds_or_cannot_be_chosen(root, caplog):
    with fitsio.FITS(next(root.rglob("coadd-5-*")), "rw") as file:
        file["FIBERMAP"].write_keys({"SURVEY": "main", "FAPRGRM": "dark"})
    with pytest.raises(LaeError, match="could not be searched"):
        found(root, "--tile all --survey main")
    assert found(root) == {"5-81-thru20220303"} and "program of tile 80" in caplog.text


def test_a_dangling_link_for_the_redrock_file_is_not_taken_for_none(root, tmp_path):
    coadd = next(root.rglob("coadd-5-*"))
    beside(coadd, "redrock").unlink()
    beside(coadd, "redrock").symlink_to(root / "unmounted")
    with pytest.raises(LaeError, match="redrock-5.*cannot read"):
        search_file(coadd, tmp_path / "lae.fits")
