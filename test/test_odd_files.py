"""Odd but ordinary input: the run succeeds, and the other rows' results do not change."""

import gzip
import shutil

import fitsio
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from desispec.io import read_spectra
from desitarget.cmx.cmx_targetmask import cmx_mask
from numpy.lib.recfunctions import rename_fields, repack_fields

from desi_lae_afterburner import LaeError, LaeWarn, find_laes, targets
from desi_lae_afterburner.scripts import afterburner
from helpers import WAVES, assert_same, beside, rewrite, search_file

REDROCK = ("Z_RR", "ZWARN_RR", "SPECTYPE_RR", "DELTACHI2_RR")
LINE = int(np.argmin(abs(WAVES["B"] - 1215.67 * 3.8)))  # Of row 0.
LAES = [0, 2, 4]


@pytest.fixture
def changed(good, tmp_path):
    def search(change, *options):
        coadd = rewrite(good, tmp_path / "coadd-changed.fits", change)
        return search_file(
            coadd,
            tmp_path / "lae.fits",
            "--overwrite",
            "--redrock",
            beside(good, "redrock"),
            *options,
        )

    return search


def setting(*edits):
    def change(hdus):
        for name, where, value in edits:
            hdus[name][where] = value

    return change


def without(*prefixes):
    def change(hdus):
        for name in [name for name in hdus if name.startswith(prefixes) or name.endswith(prefixes)]:
            del hdus[name]

    return change


def fibermap(edit):
    return lambda hdus: hdus.update(FIBERMAP=repack_fields(edit(hdus["FIBERMAP"])))


def column(name, row, value):
    return lambda hdus: hdus["FIBERMAP"][name].__setitem__(row, value)


@pytest.mark.parametrize(
    ("change", "bit"),
    [
        (setting(("B_IVAR", 0, 0)), LaeWarn.NO_DATA),
        (setting(("B_MASK", 0, 1 << 31)), LaeWarn.NO_DATA),
        (setting(("B_FLUX", 0, np.nan)), LaeWarn.NO_DATA),
        (column("COADD_FIBERSTATUS", 0, 1 << 14), LaeWarn.BAD_FIBER),
        (column("COADD_FIBERSTATUS", 0, 1 << 3 | 1 << 2), LaeWarn.BAD_FIBER),
        (column("OBJTYPE", 0, "SKY"), LaeWarn.NOT_TARGET),
    ],
)
def test_a_bad_row_is_flagged_and_spares_the_rest(changed, expected, change, bit):
    catalog = changed(change)
    assert catalog["LAE_WARN"][0] == bit and not catalog["GOOD_LAE"][0]
    assert_same(catalog[1:], expected[1:], rtol=1e-4)


def test_fiber_status_bits_3_and_20_are_harmless(changed, expected):
    assert_same(changed(column("COADD_FIBERSTATUS", slice(None), 1 << 3 | 1 << 20)), expected)


@pytest.mark.parametrize("change", [setting(("B_IVAR", ..., 0)), without("B_")])
def test_without_blue_data_every_row_is_flagged(changed, change):
    catalog = changed(change)
    assert len(catalog) == 6 and (catalog["LAE_WARN"] == LaeWarn.NO_DATA).all()


@pytest.mark.parametrize(
    "edits",
    [
        [("FLUX", np.nan)],
        [("FLUX", np.inf)],
        [("FLUX", -np.inf)],
        [("IVAR", np.nan)],
        [("IVAR", np.inf)],
        [("IVAR", -4), ("FLUX", 1e4)],
        [("MASK", 2), ("FLUX", 1e9)],
    ],
)
def test_unusable_pixels_carry_no_weight(changed, edits):
    where = (slice(None), [LINE + 3, 700, 701, 702, 150])
    zeroed = changed(setting(*((f"{arm}_IVAR", where, 0) for arm in "BRZ")))
    assert_same(
        changed(
            setting(*((f"{arm}_{part}", where, value) for arm in "BRZ" for part, value in edits))
        ),
        zeroed,
    )
    assert zeroed["GOOD_LAE"][LAES].all()


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_partly_masked_line_is_measured_from_the_rest(changed, expected, value):
    hole = slice(LINE + 2, LINE + 4)
    row = changed(
        setting(("B_MASK", (0, hole), 1), ("B_RESOLUTION", (0, slice(None), hole), value))
    )[0]
    assert row["LAE_CLASS"] == "LAE"
    for name in ("LYA_FLUX", "LYA_BOXFLUX"):
        assert row[name] == pytest.approx(expected[name][0], rel=0.1)
        assert 0 < row[f"{name}_IVAR"] < expected[f"{name}_IVAR"][0]


@pytest.mark.parametrize(
    "change", [without("R_", "Z_"), setting(("R_IVAR", ..., 0), ("Z_MASK", ..., 1))]
)
def test_without_the_red_cameras_lines_there_are_unmeasured(changed, expected, change):
    catalog = changed(change)
    assert set(catalog["LAE_CLASS"][LAES]) == {"LAE"}
    assert catalog["LYA_FLUX"][LAES] == pytest.approx(expected["LYA_FLUX"][LAES], rel=0.02)
    assert not catalog["CIII_FLUX_IVAR"].any() and np.isnan(catalog["CIV_LYA_RATIO"][0])
    assert catalog["LAE_WARN"][0] == LaeWarn.UNCHECKED and not catalog["GOOD_LAE"][3]


def test_a_file_with_no_rows_gives_a_catalog_with_none(changed, expected):
    catalog = changed(
        lambda hdus: hdus.update({k: v[:0] for k, v in hdus.items() if "WAVE" not in k})
    )
    assert len(catalog) == 0 and catalog.dtype.names == expected.dtype.names


def test_without_masks_or_resolution_the_answers_hold_and_the_log_says_so(
    changed, expected, caplog
):
    assert_same(changed(without("_MASK")), expected)
    assert "B_MASK" in caplog.text
    catalog = changed(without("_RESOLUTION"))
    assert catalog["LYA_FLUX"] == pytest.approx(expected["LYA_FLUX"], rel=0.01)
    assert "B_RESOLUTION" in caplog.text


def test_a_fibermap_of_targetid_alone_is_enough(changed, expected, caplog):
    catalog = changed(fibermap(lambda table: table[["TARGETID"]]))
    assert_same(catalog, expected, but=("TARGET_RA", "TARGET_DEC", "LYA_LOGLUM"))
    assert np.isnan(catalog["TARGET_RA"]).all() and "EBV" in caplog.text


def test_the_order_and_case_of_columns_do_not_matter(changed, expected):
    def scramble(table):
        return np.rec.fromarrays(
            [table[n] for n in table.dtype.names[::-1]],
            names=[n.lower() for n in table.dtype.names[::-1]],
        )

    assert_same(changed(fibermap(scramble)), expected)


@pytest.mark.parametrize(
    ("name", "bit"),
    [("DESI_TARGET", 2), ("SV3_DESI_TARGET", 2), ("CMX_TARGET", cmx_mask.SV0_ELG.mask)],
)
def test_elgs_are_selected_in_any_survey(changed, expected, name, bit):
    def edit(table):
        table["DESI_TARGET"], table["SCND_TARGET"] = 0, [bit, bit, 1, 4, bit | 1, 0]
        table = table[[n for n in table.dtype.names if n != name]]
        return rename_fields(repack_fields(table), {"SCND_TARGET": name})

    catalog = changed(fibermap(edit), "--target_selection", "elg")
    assert (catalog["LAE_WARN"] == LaeWarn.NOT_SEARCHED).tolist() == [0, 0, 1, 1, 0, 1]
    assert catalog["GOOD_LAE"].tolist() == [1, 0, 0, 0, 1, 0]


def test_the_commissioning_bits_are_desitargets():
    assert {
        name: cmx_mask[name].mask for name in cmx_mask.names() if "ELG" in name
    } == targets.CMX_ELG_BITS


def test_elgs_cannot_be_selected_without_target_bits(changed):
    with pytest.raises(LaeError, match="no target bits"):
        changed(fibermap(lambda table: table[["TARGETID"]]), "--target_selection", "elg")


def test_negative_targetids_are_kept(good, expected, tmp_path):
    coadd = rewrite(good, tmp_path / "coadd.fits", column("TARGETID", 1, -12345))
    catalog = search_file(coadd, tmp_path / "lae.fits")
    assert catalog["TARGETID"][1] == -12345
    assert_same(catalog, expected, but=("TARGETID", *REDROCK))
    assert np.isnan(catalog["Z_RR"]).all() and set(catalog["SPECTYPE_RR"]) == {"NONE"}


def test_redrock_rows_are_matched_by_targetid(good, expected, tmp_path):
    def shuffle(hdus):
        hdus["REDSHIFTS"]["Z"] = np.arange(6) / 10
        hdus["REDSHIFTS"] = hdus["REDSHIFTS"][[4, 0, 5, 1]]

    redrock = rewrite(beside(good, "redrock"), tmp_path / "redrock.fits", shuffle)
    catalog = search_file(good, tmp_path / "lae.fits", "--redrock", redrock)
    np.testing.assert_equal(catalog["Z_RR"], [0, 0.1, np.nan, np.nan, 0.4, 0.5])
    assert_same(catalog, expected, but=REDROCK)


def test_a_gzipped_coadd_in_an_awkward_folder_works(good, expected, tmp_path):
    folder = tmp_path / "run [2] (né)"
    folder.mkdir()
    packed = folder / f"{good.name}.gz"
    packed.write_bytes(gzip.compress(good.read_bytes(), 1))
    shutil.copy(beside(good, "redrock"), folder)
    afterburner.main(["--coadd", packed, "--output", folder / "lae.fits"])
    assert_same(fitsio.read(shutil.copy(folder / "lae.fits", tmp_path)), expected)


@pytest.mark.parametrize("storage", ["double", "signed", "compressed"])
def test_other_ways_to_store_the_images_give_the_same(changed, good, tmp_path, storage):
    expected = changed(setting(("B_MASK", (0, slice(LINE, LINE + 1)), 4)))
    with fits.open(tmp_path / "coadd-changed.fits", memmap=False) as hdus:
        for n, hdu in enumerate(hdus):
            if storage == "double" and hdu.name.endswith(("FLUX", "IVAR", "RESOLUTION")):
                hdus[n] = fits.ImageHDU(hdu.data.astype("f8"), name=hdu.name)
            elif storage != "double" and hdu.name.endswith("MASK"):
                kind = fits.CompImageHDU if storage == "compressed" else fits.ImageHDU
                hdus[n] = kind(hdu.data.astype("i4"), name=hdu.name)
        hdus.writeto(tmp_path / "coadd-other.fits")
    assert_same(
        search_file(tmp_path / "coadd-other.fits", tmp_path / "other.fits"), expected, but=REDROCK
    )


def test_find_laes_gives_the_files_table_and_changes_nothing(good, expected):
    spectra = read_spectra(str(good))
    spectra.mask["b"][5, 100], before = 1, spectra.ivar["b"].copy()
    table = find_laes(spectra, Table.read(beside(good, "redrock"), "REDSHIFTS")[::-1])
    assert_same(expected[:5], table[:5], rtol=1e-5)  # The masked pixel changes the last's depth.
    assert table["LYA_SIGMA"].unit == "km/s" and (spectra.ivar["b"] == before).all()
    assert find_laes(spectra.select(bands=["b"]))["LAE_CLASS"][0] == "LAE"
