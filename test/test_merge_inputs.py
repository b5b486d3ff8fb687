"""What the merge is given: incomplete, copied, mixed or odd."""

import os
import shutil
import tarfile

import fitsio
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from desiutil.log import get_logger

from desi_lae_afterburner import LaeError, LaeWarn
from desi_lae_afterburner.io.production import CoaddKey
from desi_lae_afterburner.merge.loading import load_candidates
from desi_lae_afterburner.scope import Scope
from desi_lae_afterburner.scripts import afterburner
from helpers import LYA, ROOT, assert_same, lae, plain, write_plain
from made_up import FIRST, merge, petal, pixel, write_search, write_zcatalog


@pytest.fixture
def log(caplog):
    logger = get_logger()
    logger.addHandler(caplog.handler)
    yield caplog
    logger.removeHandler(caplog.handler)


@pytest.fixture
def root(tmp_path):
    """Two pixels of the dark program and one of the bright, with an LAE in each."""
    for key in (pixel(1), pixel(2), pixel(3, "bright")):
        write_search(tmp_path / "root", key, [4000 + 100 * key.number, 0])
    return tmp_path / "root"


@pytest.fixture
def format1(tmp_path):
    with tarfile.open(ROOT / "test/data/format1/files.tar.xz") as archive:
        archive.extractall(tmp_path / "format1", filter="data")
    return tmp_path / "format1"


def test_the_output_replaces_only_a_merge(root, tmp_path):
    zpix = write_zcatalog(tmp_path / "zpix-main-dark.fits", "TARGETID,HEALPIX", [(1, 1)])
    merge(root, output := tmp_path / "merged.fits")
    merge(root, output)
    Table.read(output, "LAE_CANDIDATES").write(selection := tmp_path / "selection.fits")
    for path in (zpix, selection, next(root.rglob("coadd-*")), next(root.rglob("lae-*"))):
        before = path.read_bytes()
        with pytest.raises(LaeError, match=f"{path.name}: exists and is not a merged file"):
            merge(root, path)
        assert path.read_bytes() == before


@pytest.mark.parametrize("folder", ["healpix/main/dark/0/2", "healpix/main/bright"])
@pytest.mark.parametrize("fault", ["dangling", "unreadable"])
def test_a_folder_that_cannot_be_reached_is_named(root, tmp_path, monkeypatch, log, folder, fault):
    if fault == "dangling":
        shutil.rmtree(root / folder)
        (root / folder).symlink_to(tmp_path / "gone")
    else:  # Root may read anything, whatever its mode.

        def listdir(path, real=os.listdir):
            if str(path) == str(root / folder):
                raise PermissionError(13, "Permission denied")
            return real(path)

        monkeypatch.setattr(os, "listdir", listdir)
    with pytest.raises(LaeError, match=f"{folder}: (a link to|cannot read)"):
        merge(root, tmp_path / "merged.fits")
    assert len(merge(root, tmp_path / "merged.fits", "--allow-missing")["LAE_CANDIDATES"]) == 2
    assert fitsio.read_header(tmp_path / "merged.fits")["NMISSING"] == 1 and folder in log.text


@pytest.mark.parametrize("zcatalog", [None, [(1, 1)], [(1, 99)]])
def test_allow_missing_with_nothing_left_keeps_the_old_file(root, tmp_path, zcatalog):
    merge(root, output := tmp_path / "merged.fits")
    before, options = output.read_bytes(), ["--allow-missing"]
    if zcatalog:
        zpix = write_zcatalog(tmp_path / "zpix-main-dark.fits", "TARGETID,HEALPIX", zcatalog)
        options += ["--zcatalog", zpix]
    else:
        for catalog in root.rglob("lae-*"):
            os.truncate(catalog, 4000)
    with pytest.raises(LaeError, match="nothing is left"):
        merge(root, output, *options)
    assert output.read_bytes() == before


def test_a_catalog_whose_data_are_zeroed_is_refused(root, tmp_path):
    catalog = next(root.rglob("lae-*-2.fits"))
    catalog.write_bytes(catalog.read_bytes()[:-2880] + bytes(2880))
    with pytest.raises(LaeError, match="2.fits: damaged"):
        merge(root, tmp_path / "merged.fits")


def test_a_copy_whose_times_lost_their_fractions_merges(root, tmp_path):
    for path in root.rglob("*.fits"):
        os.utime(path, (0, int(path.stat().st_mtime)))
    assert len(merge(root, tmp_path / "merged.fits")["LAE_CANDIDATES"]) == 3


def test_catalogs_merge_without_their_coadds(production, merged, tmp_path, log):
    expected, output = fitsio.read(merged, "LAE_CANDIDATES"), tmp_path / "merged.fits"
    for path in production.rglob("coadd-*"):
        path.unlink()
    assert_same(expected, merge(production, output)["LAE_CANDIDATES"])  # From the redrock files.
    assert "4 catalogs" in log.text and "without their coadds" in log.text
    for path in production.rglob("redrock-*"):
        path.unlink()
    for rows in (merge(production, output), merge(None, output, "--indir", production)):
        names = ["TARGETID", "HEALPIX", "GOOD_LAE", "LYA_FLUX"]
        assert_same(expected[names], rows["LAE_CANDIDATES"])
    assert "no targeting" in log.text


def test_a_consistent_set_from_the_first_release_merges(format1, tmp_path, log):
    options = format1 / "mock", tmp_path / "merged.fits", "--indir", format1 / "lae"
    hdus = merge(*options, "--zcatalog", format1 / "zpix-main-dark.fits", "--near-misses")
    for name in ("LAE_CANDIDATES", "ZCATALOG_LAE", "COADDS"):
        assert_same(fitsio.read(format1 / "merged.fits", name), hdus[name])
    assert "earlier release" in log.text and fitsio.read_header(options[1])["LAEALGO"] == 1
    afterburner.main(["--healpix", 10000, "--specprod", options[0], "--outdir", options[3]])
    with pytest.raises(LaeError, match="10001.fits: made by another version"):
        merge(*options)


def test_tiles_of_any_night_and_program_are_merged(tmp_path, log):
    older = [CoaddKey("tile", 1, night=20211231, petal=n) for n in (0, 1)]
    ids = [write_search(tmp_path, key, [4000 + key.petal])[0] for key in older]
    write_search(tmp_path, petal(1, 0), [4500])
    write_search(tmp_path, petal(2, 0), [5000])
    (tmp_path / "tiles-mock.csv").write_text("TILEID,SURVEY,PROGRAM\n1,sv3,dark\n2,main,bright\n")
    output, names = tmp_path / "merged.fits", ["SURVEY", "PROGRAM", "LASTNIGHT", "LINE_WAVE"]
    assert merge(tmp_path, output)["LAE_CANDIDATES"][names].tolist() == [
        ("sv3", "dark", 20220101, 4500),
        ("sv3", "dark", 20211231, 4001),
        ("main", "bright", 20220101, 5000),
    ]
    assert "earlier night" in log.text
    assert merge(tmp_path, output, "--survey", "main")["COADDS"]["TILEID"].tolist() == [2]
    rows = [(targetid, 1, 20211231) for targetid in ids]
    options = ["--zcatalog", write_zcatalog(tmp_path / "z.fits", "TARGETID,TILEID,LASTNIGHT", rows)]
    assert merge(tmp_path, output, *options)["ZCATALOG_LAE"]["LINE_WAVE"].tolist() == [4000, 4001]
    next(tmp_path.rglob("lae-0-1-thru20211231.fits")).unlink()
    with pytest.raises(LaeError, match="missing; search it with --tile 1 --night 20211231"):
        merge(tmp_path, output, *options)


@pytest.mark.parametrize(
    ("name", "program", "number", "message"),
    [
        ("zall.fits", np.nan, 1, "no PROGRAM: its column holds no text"),
        ("zall.fits", "nan", 1, "TARGETID .* has no PROGRAM"),
        ("zall.fits", "dark", np.nan, "TARGETID .* has no valid HEALPIX"),
        ("zpix-main-dark.fits", np.nan, 1, None),
    ],
)
def test_a_zcatalog_with_blank_keys_is_never_guessed_at(tmp_path, name, program, number, message):
    rows = [(write_search(tmp_path, pixel(1), [4000])[0], "main", program, number)]
    options = [
        "--zcatalog",
        write_zcatalog(tmp_path / name, "TARGETID,SURVEY,PROGRAM,HEALPIX", rows),
    ]
    if message:
        with pytest.raises(LaeError, match=f"{name}: {message}"):
            merge(tmp_path, tmp_path / "merged.fits", *options)
    else:
        assert merge(tmp_path, tmp_path / "merged.fits", *options)["ZCATALOG_LAE"]["GOOD_LAE"].all()


def test_join_keeps_the_primary_header(tmp_path):
    table = fits.table_to_hdu(Table({"TARGETID": write_search(tmp_path, pixel(1), [4000])}))
    table.name = "ZCATALOG"
    cards = {
        "SPECPROD": "loa",
        "DEPNAM00": "desispec",
        "DEPVER00": "0.67.0",
        "NOTE": "long " * 30 + ".",
    }
    primary = fits.PrimaryHDU(header=fits.Header({**cards, "HISTORY": "made"}))
    fits.HDUList([primary, table]).writeto(zpix := tmp_path / "zpix-main-dark.fits", checksum=True)
    merge(tmp_path, tmp_path / "joined.fits", "--zcatalog", zpix, "--join")
    with fits.open(tmp_path / "joined.fits", checksum=True) as joined:
        header = joined[0].header
        assert {name: header[name] for name in cards} == cards and joined[0].verify_checksum() == 1
        assert list(header["HISTORY"]) == ["made"] and "MODELSUM" not in cards and header["LAEFMT"]


@pytest.mark.parametrize("z_columns", ["Z,OTHER", "Z_BEST,Z"])
@pytest.mark.parametrize("join", [[], ["--join"]])
def test_each_target_gets_one_row_and_a_usable_redshift(tmp_path, join, z_columns):
    """Targets: an LAE that ZCAT_PRIMARY misses; none; one with a warning; none, never primary."""
    ids = write_search(tmp_path, pixel(1), [0, 0, 0, 0], first=0)
    doubtful = {"LAE_WARN": [0, 0, LaeWarn.LINE_CUT, 0], "GOOD_LAE": [1, 0, 0, 0]}
    write_search(tmp_path, pixel(1, "bright"), [5000, 0, 4000, 0], first=0, **doubtful)
    rows = [(i, "main", "bright", 1, 0.5, 9.0, False) for i in ids]
    rows += [(i, "main", "dark", 1, 0.7, 9.0, i != ids[3]) for i in ids]
    names = f"TARGETID,SURVEY,PROGRAM,HEALPIX,{z_columns},ZCAT_PRIMARY"
    options = ["--zcatalog", write_zcatalog(tmp_path / "zall.fits", names, rows), *join]
    answers = merge(tmp_path, tmp_path / "out.fits", *options)[
        "ZCATALOG" if join else "ZCATALOG_LAE"
    ]
    assert answers["LAE_PRIMARY"].tolist() == [1, 0, 1, 1, 0, 1, 0, 0]
    assert answers["Z_WITH_LAE"] == pytest.approx([5000 / LYA - 1, *[0.5] * 3, *[0.7] * 4])


def test_one_merge_records_each_coadds_options(tmp_path):
    write_search(tmp_path, pixel(1), [4000, 0, 0], LAE_WARN=[0, 0, LaeWarn.NO_DATA])
    stages = ["FOUND", "FORCED", "NO_PEAK"]
    write_search(tmp_path, pixel(2), [6700, 0, 0], scope=Scope(0.55, (4.4, 4.6)), LINE_STAGE=stages)
    hdus = merge(tmp_path, output := tmp_path / "merged.fits")
    names, expected = ["LAE_SHARE", "ZMIN", "ZMAX"], [(0.01, 1.96, 3.57), (0.55, 4.4, 4.6)]
    assert hdus["COADDS"][names].tolist() == expected
    assert hdus["COADDS"][["NSEARCHED", "NFORCED"]].tolist() == [(2, 0), (3, 1)]
    assert hdus["LAE_CANDIDATES"][names].tolist() == [*expected, expected[1]]
    assert hdus["LAE_CANDIDATES"]["LINE_STAGE"][1:].tolist() == stages[:2]
    assert "LAEPRIOR" not in fitsio.read_header(output)
    assert load_candidates(output).zrange == (1.96, 4.6)


def test_forced_rows_are_merged(tmp_path):
    write_plain(tmp_path, plain([lae(2.8, 2), [], lae(3.2, 2)]))
    (table := tmp_path / "known.csv").write_text(f"TARGETID,Z\n{FIRST},2.8\n{FIRST + 2},3.2\n")
    afterburner.main(["--healpix", "all", "--specprod", tmp_path, "--redshifts", table])
    hdus = merge(tmp_path, tmp_path / "merged.fits")
    assert hdus["LAE_CANDIDATES"][["LINE_STAGE", "Z_LYA"]].tolist() == [
        ("FORCED", 2.8),
        ("FORCED", 3.2),
    ]
    header = fitsio.read_header(next(tmp_path.rglob("lae-*")))
    assert hdus["COADDS"]["ZLISTSUM"][0] == header["ZLISTSUM"] != "none"


def test_near_misses_are_kept_only_if_asked_and_never_outrank_a_candidate(tmp_path):
    classes = ["NONE", "NONE", "INTERLOPER", "NONE", "QSO"]
    lines = {"LINE_SNR": [30, 4.5, 12, 4.5, 50], "LAE_PROB": [0, 0.4, 0, 0.01, 1]}
    ids = write_search(tmp_path, pixel(1), np.zeros(5), first=0, LAE_CLASS=classes, **lines)
    write_search(tmp_path, pixel(1, "bright"), [4000], first=0, LAE_WARN=LaeWarn.LINE_CUT)
    assert len(merge(tmp_path, tmp_path / "merged.fits")["LAE_CANDIDATES"]) == 1
    rows = merge(tmp_path, tmp_path / "merged.fits", "--near-misses")["LAE_CANDIDATES"]
    assert rows["TARGETID"].tolist() == [ids[0], *ids[:3]]
    assert rows["LAE_PRIMARY"].tolist() == [True, False, True, True]


def test_a_flat_folder_is_merged(tmp_path):
    folder, keys = tmp_path / "flat", [pixel(5), petal(7, 3)]
    for n, key in enumerate(keys):
        coadd = write_plain(tmp_path / f"download {n}é", plain([lae(2.5 + n / 2), []]), key, 2 * n)
        afterburner.main(["--coadd", coadd, "--output", folder / f"mine{n}.fits"])
    for _ in range(2):  # The second time, the merged file lies among the catalogs.
        rows = merge(None, folder / "all.fits", "--indir", folder)["LAE_CANDIDATES"]
    assert rows[["HEALPIX", "TILEID", "PETAL_LOC"]].tolist() == [(5, -1, -1), (-1, 7, 3)]
    assert (rows["FLUX_G"] != 0).all() and rows["FIBER"][1] == 1500
    assert len(list(load_candidates(folder / "all.fits").each_coadd())) == 2
    zpix = write_zcatalog(tmp_path / "zpix-main-dark.fits", "TARGETID,HEALPIX", [(rows[0][0], 5)])
    hdus = merge(None, tmp_path / "out.fits", "--indir", folder, "--zcatalog", zpix)
    assert hdus["ZCATALOG_LAE"]["GOOD_LAE"].all()
    os.truncate(folder / "mine1.fits", 9000)
    with pytest.raises(LaeError, match="mine1.fits: truncated"):
        merge(None, folder / "all.fits", "--indir", folder)


def test_join_keeps_a_null_and_refuses_a_column_that_it_would_change(tmp_path):
    def join(column):
        columns = [fits.Column("TARGETID", "K", array=ids), column]
        fits.BinTableHDU.from_columns(columns, name="ZCATALOG").writeto(zpix, overwrite=True)
        merge(tmp_path, tmp_path / "joined.fits", "--zcatalog", zpix, "--join")

    ids, zpix = write_search(tmp_path, pixel(1), [4000, 0]), tmp_path / "zpix-main-dark.fits"
    join(fits.Column("NIGHTS", "J", null=-9, array=[-9, 3]))
    assert Table.read(tmp_path / "joined.fits", 1)["NIGHTS"].tolist() == [None, 3]
    with pytest.raises(LaeError, match="NIGHTS holds arrays of varying length"):
        join(fits.Column("NIGHTS", "PJ()", array=[[1], [2, 3]]))
