import os
import shutil
from dataclasses import replace

import fitsio
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from desispec.scripts import zcatalog as desi_zcatalog
from hypothesis import given
from hypothesis import strategies as st

from desi_lae_afterburner import LaeError, LaeWarn, load_model
from desi_lae_afterburner.io import spool
from desi_lae_afterburner.io.model import save_model
from desi_lae_afterburner.io.production import CoaddKey
from desi_lae_afterburner.merge.primary import highest_ranked
from desi_lae_afterburner.scripts import afterburner
from desi_lae_afterburner.simulate.production import FIRST_TARGETID
from helpers import assert_same, catalogs, lae, leftovers, plain, rewrite, touch, write_plain
from made_up import merge, write_zcatalog


@pytest.fixture(scope="module")
def zpix(searched, tmp_path_factory):
    """A v2 zcatalog, from desispec's own command."""
    stem = tmp_path_factory.mktemp("zcatalog") / "zpix-main-dark"
    where = ["-i", searched / "healpix", "-g", "healpix", "--survey", "main", "--program", "dark"]
    desi_zcatalog.main([*map(str, where), "-o", str(stem), "--do-not-add-units"])
    return stem.with_suffix(".fits")


@pytest.fixture(scope="module")
def answers(searched):
    rows = np.concatenate(list(catalogs(searched).values()))
    return lambda ids: rows[np.asarray(ids) - FIRST_TARGETID]


@pytest.mark.parametrize("shuffled", [False, True])
def test_each_lae_lands_on_its_own_row_of_desis_zcatalog(
    searched, zpix, answers, tmp_path, monkeypatch, shuffled
):
    monkeypatch.setattr(spool, "_PIECE_ROWS", 50)
    monkeypatch.setattr(spool, "_BUFFER_ROWS", 100)
    if shuffled:
        zpix = rewrite(
            zpix,
            tmp_path / zpix.name,
            lambda hdus: np.random.default_rng(0).shuffle(hdus["ZCATALOG"]),
        )
    before, ids = zpix.read_bytes(), fitsio.read(zpix, "ZCATALOG")["TARGETID"]
    hdus = merge(searched, tmp_path / "out.fits", "--zcatalog", zpix)
    assert_same(answers(ids), hdus["ZCATALOG_LAE"])
    truth = fitsio.read(searched / "truth.fits")[ids - FIRST_TARGETID]
    clear = (truth["KIND"] == "lae") & (truth["LYA_SNR"] > 12)
    assert (
        clear.sum() > 15
        and np.mean(abs(hdus["ZCATALOG_LAE"]["Z_LYA"] - truth["Z_LYA"])[clear] < 0.005) > 0.9
    )
    wanted = ids[np.isin(answers(ids)["LAE_CLASS"], ["LAE", "AGN"])]
    assert (
        sorted(hdus["LAE_CANDIDATES"]["TARGETID"]) == sorted(wanted) and zpix.read_bytes() == before
    )


def test_candidates_carry_their_origin_and_targeting(searched, merged, answers):
    rows = fitsio.read(merged, "LAE_CANDIDATES")
    assert_same(answers(rows["TARGETID"]), rows)
    assert (rows["HEALPIX"] == 10000 + (rows["TARGETID"] - FIRST_TARGETID) // 60).all()
    assert set(zip(rows["SURVEY"], rows["PROGRAM"], rows["TILEID"], rows["LAE_PRIMARY"])) == {
        ("main", "dark", -1, True)
    }
    fibermap = np.concatenate(
        [fitsio.read(path, "FIBERMAP") for path in sorted(searched.rglob("coadd-*"))]
    )
    for name in ("FLUX_G", "EBV", "DESI_TARGET"):
        assert (rows[name] == fibermap[name][rows["TARGETID"] - FIRST_TARGETID]).all()


def test_join_keeps_all_of_a_v1_zcatalog(searched, answers, tmp_path):
    ids = FIRST_TARGETID + np.arange(240)[::-2]
    table = Table(
        {
            "TARGETID": ids,
            "HEALPIX": 10000 + (ids - FIRST_TARGETID) // 60,
            "Z": ids % 7 / 7,
            "ZWARN": ids % 5,
        }
    )
    table["COEFF"], table["SUBTYPE"], table["RA"] = np.arange(360.0).reshape(120, 3), "", 1.5
    table["FLAGS"], table["ZCAT_PRIMARY"] = (ids % 9).astype("u4"), ids % 3 == 0
    table["RA"].unit, table.meta = (
        "deg",
        {"EXTNAME": "ZCATALOG", "SURVEY": "main", "PROGRAM": "dark", "COMMENT": ["kept"]},
    )
    source, output = tmp_path / "v1.fits", tmp_path / "joined.fits"
    table.write(source)
    fitsio.write(source, np.rec.fromarrays([ids], names="TARGETID"), extname="EXP_FIBERMAP")
    hdus = merge(searched, output, "--zcatalog", source, "--join")
    assert_same(fitsio.read(source, "ZCATALOG"), hdus["ZCATALOG"])
    assert_same(answers(ids), hdus["ZCATALOG"], but=("TARGET_RA", "TARGET_DEC"))
    assert (hdus["EXP_FIBERMAP"]["TARGETID"] == ids).all()
    header = fits.getheader(output, 1)
    assert (header["SURVEY"], header["TUNIT7"], list(header["COMMENT"])) == (
        "main",
        "deg",
        ["kept"],
    )
    with pytest.raises(LaeError, match="already has a column"):
        merge(searched, tmp_path / "again.fits", "--zcatalog", output, "--join")
    with pytest.raises(LaeError, match="would replace an input"):
        merge(searched, source, "--zcatalog", source, "--join")


@pytest.mark.parametrize("pixel", ["HEALPIX", "UNIQPIX", None])
def test_a_target_in_several_surveys_keeps_each_answer(tmp_path, pixel):
    grouping = (pixel or "healpix").lower()
    for survey, program, lines in (
        ("main", "dark", lae(flux=20)),
        ("sv3", "dark", lae(flux=60)),
        ("main", "bright", []),
    ):
        write_plain(tmp_path, plain([lines]), CoaddKey(grouping, 5, survey, program))
        afterburner.main(
            [f"--{grouping}", 5, "--specprod", tmp_path, "--survey", survey, "--program", program]
        )
    rows = [
        (FIRST_TARGETID, s, p, 5)
        for s, p in (("sv3", "dark"), ("main", "bright"), ("main", "dark"), ("sv3", "dark"))
    ]
    zall = write_zcatalog(
        tmp_path / "zall-pix-mock.fits", f"TARGETID,SURVEY,PROGRAM,{pixel or 'OTHER'}", rows
    )
    hdus = merge(tmp_path, tmp_path / "out.fits", "--zcatalog", zall)
    assert hdus["ZCATALOG_LAE"]["LYA_FLUX"] == pytest.approx([60, 0, 20, 60], abs=5)
    assert sorted(hdus["LAE_CANDIDATES"][["SURVEY", "LAE_PRIMARY"]].tolist()) == [
        ("main", False),
        ("sv3", True),
    ]


def test_a_target_on_several_tiles_keeps_each_answer(tmp_path):
    for tile, petal, first, flux in ((1, 0, 0, 20), (1, 3, 1, 40), (2, 7, 0, 60)):
        write_plain(
            tmp_path,
            plain([lae(flux=flux)]),
            CoaddKey("tile", tile, night=20220100 + tile, petal=petal),
            first,
        )
    afterburner.main(["--tile", "all", "--specprod", tmp_path, "--outdir", tmp_path / "lae"])
    rows = [(FIRST_TARGETID + n, tile, 20220100 + tile) for n, tile in ((0, 2), (1, 1), (0, 1))]
    ztile = write_zcatalog(
        tmp_path / "ztile-main-dark-cumulative.fits", "TARGETID,TILEID,LASTNIGHT", rows
    )
    hdus = merge(tmp_path, tmp_path / "out.fits", "--zcatalog", ztile, "--indir", tmp_path / "lae")
    assert hdus["ZCATALOG_LAE"]["LYA_FLUX"] == pytest.approx([60, 40, 20], abs=5)
    found = hdus["LAE_CANDIDATES"][["SURVEY", "TILEID", "PETAL_LOC", "LAE_PRIMARY"]].tolist()
    assert sorted(found) == [("main", 1, 0, False), ("main", 1, 3, True), ("main", 2, 7, True)]
    assert (
        len(merge(tmp_path, tmp_path / "all.fits", "--indir", tmp_path / "lae")["LAE_CANDIDATES"])
        == 3
    )


def test_missing_stale_and_foreign_catalogs_are_listed_or_flagged(production, zpix, tmp_path):
    model, output = load_model(), tmp_path / "out" / "merged.fits"
    model.submodels[0].thresholds = replace(model.thresholds, min_prob=0.95)
    save_model(tmp_path / "other.npz", model)
    afterburner.main(
        ["--healpix", 10003, "--specprod", production, "--model", tmp_path / "other.npz"]
    )
    with pytest.raises(LaeError, match="10003.fits: made by model"):
        merge(production, output)
    afterburner.main(["--healpix", 10003, "--specprod", production])
    next(production.rglob("lae-*0.fits")).unlink()
    touch(next(production.rglob("redrock-*1.fits")))
    os.truncate(next(production.rglob("lae-*2.fits")), 9000)
    for options in ([], ["--zcatalog", zpix]):
        with pytest.raises(
            LaeError, match="(?s)10000.fits: missing.*10001.fits: stale.*10002.fits: truncated"
        ):
            merge(production, output, *options)
    assert not output.exists() and not leftovers(tmp_path)
    hdus, rows = (
        merge(production, output, "--zcatalog", zpix, "--allow-missing"),
        fitsio.read(zpix, "ZCATALOG"),
    )
    assert (
        (hdus["ZCATALOG_LAE"]["LAE_WARN"] == LaeWarn.NO_CATALOG) == (rows["HEALPIX"] != 10003)
    ).all()
    assert (hdus["ZCATALOG_LAE"]["TARGETID"] == rows["TARGETID"]).all()
    assert set(hdus["LAE_CANDIDATES"]["HEALPIX"]) == {10003} and hdus["COADDS"]["MERGED"].sum() == 1


def test_a_row_that_no_catalog_has_is_an_error(searched, tmp_path):
    rows = [(FIRST_TARGETID, 10000), (12345, 10000)]
    source = write_zcatalog(tmp_path / "zpix-main-dark.fits", "TARGETID,HEALPIX", rows)
    with pytest.raises(LaeError, match="lacks 1 .* 12345"):
        merge(searched, tmp_path / "out.fits", "--zcatalog", source)


def test_an_empty_zcatalog_gives_empty_tables(searched, zpix, tmp_path):
    empty = rewrite(
        zpix, tmp_path / zpix.name, lambda hdus: hdus.update(ZCATALOG=hdus["ZCATALOG"][:0])
    )
    for options in ([], ["--join"]):
        assert {
            len(table)
            for table in merge(
                searched, tmp_path / "out.fits", "--zcatalog", empty, *options
            ).values()
        } == {0}


def test_what_is_no_zcatalog_or_has_no_catalogs_is_refused(searched, zpix, tmp_path):
    with pytest.raises(LaeError, match="not a zcatalog"):
        merge(
            searched,
            tmp_path / "out.fits",
            "--zcatalog",
            zpix.with_name("zpix-main-dark-extra.fits"),
        )
    bare = shutil.copytree(
        searched, tmp_path / "bare", ignore=shutil.ignore_patterns("lae-*"), copy_function=os.link
    )
    with pytest.raises(LaeError, match="no LAE catalogs.*--indir"):
        merge(bare, tmp_path / "out.fits")


@given(st.permutations(range(23)), st.integers(1, 9))
def test_a_spool_returns_its_rows_in_order(tmp_path_factory, places, batch):
    dtype, places = np.dtype([("N", "i8"), ("S", "U3")]), np.array(places)
    with (
        pytest.MonkeyPatch.context() as patch,
        open(tmp_path_factory.mktemp("spool") / "x", "w+b") as scratch,
    ):
        patch.setattr(spool, "_PIECE_ROWS", 5)
        patch.setattr(spool, "_BUFFER_ROWS", 7)
        table = spool.Spool(23, dtype, scratch)
        for part in np.array_split(places, batch):
            table.put(part, np.array([(n, str(n)) for n in part], dtype))
        assert np.concatenate(list(table)).tolist() == [(n, str(n)) for n in range(23)]


def test_a_clean_row_is_primary_over_a_brighter_one_with_a_warning(tmp_path):
    for program, flux, status in (("dark", 25, 0), ("bright", 80, 4)):
        coadd = write_plain(
            tmp_path, plain([lae(flux=flux)]), CoaddKey("healpix", 5, "main", program)
        )
        with fitsio.FITS(coadd, "rw") as file:
            file["FIBERMAP"].write_column("COADD_FIBERSTATUS", np.array([status], "i4"))
        afterburner.main(["--healpix", 5, "--specprod", tmp_path, "--program", program])
    rows = merge(tmp_path, tmp_path / "out.fits")["LAE_CANDIDATES"]
    assert sorted(rows[["PROGRAM", "LAE_PRIMARY"]].tolist()) == [("bright", False), ("dark", True)]


@given(st.lists(st.tuples(st.sampled_from([-17, -1, 0, 16, 2**62 + 1]), st.integers(0, 2))))
def test_every_target_has_one_primary_row_the_first_of_its_best(rows):
    best = {}
    for n, (targetid, rank) in enumerate(rows):
        if targetid not in best or rank > rows[best[targetid]][1]:
            best[targetid] = n
    ids, ranks = np.array(rows, np.int64).reshape(-1, 2).T
    chosen = highest_ranked(ids, ranks.astype(np.uint8))
    assert np.flatnonzero(chosen).tolist() == sorted(best.values())
