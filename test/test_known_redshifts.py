"""``--redshifts``: targets are measured where a table says, and no row is lost in silence."""

import fitsio
import numpy as np
import pytest
from astropy.table import Table

from desi_lae_afterburner import LaeError
from helpers import assert_same, search_file


@pytest.fixture
def measured(good, expected, tmp_path):
    def search(text, *options):
        (tmp_path / "z.csv").write_text(text.format(*expected["TARGETID"]))
        return search_file(good, tmp_path / "lae.fits", "--redshifts", tmp_path / "z.csv", *options)

    return search


def test_listed_targets_are_measured_found_or_not_and_the_rest_searched(measured, expected, caplog):
    catalog = measured("TARGETID,Z\n{1},3.1\n{0},2.8\n{0},2.8\n77,2.5\n")
    assert catalog["LINE_STAGE"][:2].tolist() == ["FORCED"] * 2
    assert catalog["Z_LYA"][:2] == pytest.approx([2.8, 3.1])
    assert catalog["LYA_FLUX"][0] == pytest.approx(25, rel=0.2) and catalog["GOOD_LAE"][0]
    assert abs(catalog["LYA_SNR"][1]) < 3 and catalog["LYA_FLUX_IVAR"][1] > 0
    assert_same(catalog[2:], expected[2:])
    assert "z.csv: 2 of its 3 targets" in caplog.text


def test_a_catalog_is_current_for_the_same_values_however_saved(measured, good, tmp_path, caplog):
    def skipped(search, *arguments):
        caplog.clear()
        search(*arguments)
        return "1 already current" in caplog.text

    ids, output = measured("TARGETID,Z\n{1},3.1\n{0},2.8\n")["TARGETID"], tmp_path / "lae.fits"
    assert fitsio.read_header(output)["ZLIST"] == "z.csv"
    Table({"TARGETID": ids[:2], "Z": [2.8, 3.1]}).write(tmp_path / "z.fits")
    assert skipped(search_file, good, output, "--redshifts", tmp_path / "z.fits")
    assert skipped(measured, "TargetID;Redshift\r\n{0};2,8\r\n{1};3,1\r\n")
    assert not skipped(measured, "TARGETID,Z\n{1},3.2\n{0},2.8\n")
    assert not skipped(search_file, good, output)


def test_rows_without_a_usable_redshift_are_counted(measured, caplog):
    catalog = measured("TARGETID,Z\n{1},3.1\n{3},\n{5},1.9\n")
    assert np.flatnonzero(catalog["LINE_STAGE"] == "FORCED").tolist() == [1]
    assert "z.csv, line 3: not measured" in caplog.text and "2 such rows" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("TARGETID,Z\n{0},2.8\n{0},2.9\n", "line 3: TARGETID .* another redshift"),
        ("TARGETID,Z\n{0},4619.5\n", "line 2: 4619.5 is not a redshift"),
        ("TARGETID,Z\n{0},0.53\n", "no row has a redshift of 1.961-7.081"),
        ("TARGETID,Z\n", "no row"),
        ("TARGETID,Z\n3.96E+16,2.8\n", "rounded"),
    ],
)
def test_a_table_that_cannot_be_meant_is_refused(measured, tmp_path, text, cause):
    with pytest.raises(LaeError, match=f"z.csv.*{cause}"):
        measured(text)
    assert not (tmp_path / "lae.fits").exists()
