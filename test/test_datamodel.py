"""Every file that we write is valid FITS, and is what its data-model page says."""

import re
import shutil

import fitsio
import numpy as np
import pytest
from astropy import units
from astropy.io import fits
from astropy.table import Table

from desi_lae_afterburner import LaeWarn
from desi_lae_afterburner.datamodel import catalog, composite, merged, truth, validation
from desi_lae_afterburner.datamodel.catalog import CATALOG, WARNING_MEANINGS
from desi_lae_afterburner.datamodel.columns import dtype_of
from desi_lae_afterburner.scripts import zcatalog
from desi_lae_afterburner.simulate.production import FIRST_TARGETID
from helpers import ROOT, run

TABLES = vars(catalog) | vars(merged) | vars(composite) | vars(validation) | vars(truth)
PAGES = ROOT / "doc" / "datamodel"


@pytest.fixture(scope="module")
def written(searched, composite, validation, tmp_path_factory):
    """One file of each type, by the name of its page."""
    folder = tmp_path_factory.mktemp("written")
    rows = Table(
        {"TARGETID": FIRST_TARGETID + np.arange(9), "HEALPIX": [10000] * 9, "Z": np.ones(9)},
        meta={"EXTNAME": "ZCATALOG"},
    )
    rows.write(source := folder / "zpix-main-dark.fits")
    for name, options in (("merged", []), ("joined", ["--join"])):
        zcatalog.main(
            [
                "--specprod",
                searched,
                "--zcatalog",
                source,
                "--output",
                folder / f"{name}.fits",
                *options,
            ]
        )
    return {
        "catalog": next(searched.rglob("lae-*.fits")),
        "merged": folder / "merged.fits",
        "joined": folder / "joined.fits",
        "composite": composite,
        "template": composite.with_name("template.fits"),
        "validation": validation,
        "truth": searched / "truth.fits",
    }


@pytest.mark.skipif(not shutil.which("fitsverify"), reason="needs fitsverify")
def test_every_file_passes_fitsverify(written, searched):
    for path in [*written.values(), *written["catalog"].parent.iterdir()]:
        assert "0 warning(s) and 0 error(s)" in (report := run(["fitsverify", path]).stdout), report


def test_every_table_opens_in_astropy_without_a_warning(written):
    for path in written.values():
        with fits.open(path, checksum=True) as hdus:
            assert all(hdu.verify_checksum() == 1 for hdu in hdus)
            names = [hdu.name for hdu in hdus if isinstance(hdu, fits.BinTableHDU)]
        for name in names:
            for column in Table.read(path, name).itercols():
                assert column.dtype != np.int8 and not isinstance(
                    column.unit, units.UnrecognizedUnit
                )
                assert column.dtype.kind != "S" or not np.ma.is_masked(column)


@pytest.mark.parametrize("page", sorted(PAGES.glob("*.rst")), ids=lambda page: page.stem)
def test_a_page_lists_the_files_hdus_columns_and_keywords(written, page):
    text = page.read_text()
    sections = dict(re.findall(r"^EXTNAME = (\w+)\n(.*?)(?=^EXTNAME = |\Z)", text, re.M | re.S))
    with fits.open(written[page.stem]) as hdus:
        assert list(sections) == [hdu.name for hdu in hdus[1:]]
        for hdu in hdus[1:]:
            if isinstance(hdu, fits.BinTableHDU):
                (table,) = re.findall(r"lae-columns:: (\w+)", sections[hdu.name])
                columns, data = TABLES[table], fitsio.read(written[page.stem], hdu.name)
                inherited = 3 if hdu.name == "ZCATALOG" else 0
                written_types = data.dtype.newbyteorder("=").descr[inherited:]
                assert written_types == dtype_of(columns).descr
                for n, column in enumerate(columns, 1 + inherited):
                    assert hdu.header.comments[f"TTYPE{n}"] == column.comment
                    assert (
                        hdu.header.get(f"TUNIT{n}", "") == column.unit or page.stem == "composite"
                    )
        plumbing = r"SIMPLE|EXTEND|XTENSION|BITPIX|NAXIS|[PG]COUNT|T[A-Z]+\d+$|TFIELDS"
        plumbing += "|EXTNAME|DEP|LONGSTRN|CHECKSUM|DATASUM|LAEFMT"
        keywords = {
            key for hdu in hdus for key in hdu.header if key and not re.match(plumbing, key)
        }
    documented = set(
        re.findall(r"``([A-Z0-9]+)``", text + (PAGES.parent / "datamodel.rst").read_text())
    )
    assert keywords <= documented


def test_an_ivar_has_the_inverse_square_of_its_columns_unit():
    by_name = {column.name: column for column in CATALOG}
    for name in [name for name in by_name if name.endswith("_IVAR")]:
        assert (
            units.Unit(by_name[name].unit, format="fits")
            == units.Unit(by_name[name[:-5]].unit, format="fits") ** -2
        )


def test_released_warning_bits_keep_their_values():
    names = "NO_DATA BAD_FIBER NOT_SEARCHED NOT_TARGET LINE_CUT FIT_FAILED"
    names += " UNCHECKED MAYBE_AGN NO_CATALOG"
    assert [LaeWarn[name] for name in names.split()] == [1 << n for n in range(9)]
    assert set(WARNING_MEANINGS) == set(LaeWarn)
