"""Every file that we write is valid FITS, and is what its data-model page says."""

import shutil

import numpy as np
import pytest
from astropy import units
from astropy.io import fits
from astropy.table import Table

from datamodel.descriptions import FILES
from datamodel.pages import FOLDER, page, without_examples
from datamodel.samples import write_samples
from desi_lae_afterburner import LaeWarn
from desi_lae_afterburner.datamodel.catalog import CATALOG, WARNING_MEANINGS
from helpers import run


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """One file of each type, by the name of its page."""
    return write_samples(tmp_path_factory.mktemp("written"))


@pytest.mark.skipif(not shutil.which("fitsverify"), reason="needs fitsverify")
def test_every_file_passes_fitsverify(written):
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


@pytest.mark.parametrize("name", sorted({*FILES, *(path.stem for path in FOLDER.glob("*.rst"))}))
def test_the_committed_page_is_current(written, name):
    committed = (FOLDER / f"{name}.rst").read_text()
    current = page(FILES[name], written[name], hidden=str(written["merged"].parent))
    assert without_examples(committed) == without_examples(current), "run make datamodel"


@pytest.mark.parametrize(
    ("old", "new"),
    [("float32", "float64"), ("Unique", "Any"), ("MINPROB", "MAXPROB"), ("deg", "rad")],
)
def test_a_stale_page_is_noticed(old, new):
    text = (FOLDER / "catalog.rst").read_text()
    assert without_examples(text.replace(old, new, 1)) != without_examples(text)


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
