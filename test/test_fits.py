"""Our quick FITS reader and writer agree with Astropy and CFITSIO."""

import resource
import signal

import fitsio
import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from desi_lae_afterburner import LaeError
from desi_lae_afterburner.datamodel.columns import Column, dtype_of
from desi_lae_afterburner.io.fits import FitsFile, TableHdu, create, new_fits

NUMBERS = ["?", "u1", "i1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", ">f8", "(3,)f4", "(2,3)i2"]
words = st.text("abcXYZ09'/ ", max_size=5).map(str.rstrip)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fits") / "table.fits"


@st.composite
def tables(draw):
    kinds = draw(st.lists(st.sampled_from([*NUMBERS, "U5", "(2,)U5"]), min_size=1, max_size=6))
    columns = tuple(Column(f"C{n}", kind, "A column", "km/s") for n, kind in enumerate(kinds))
    table = np.zeros(draw(st.integers(0, 7)), dtype_of(columns))
    for name in table.dtype.names:
        cells = table[name]
        elements = words if cells.dtype.kind == "U" else None
        cells[...] = draw(arrays(cells.dtype, cells.shape, elements=elements))
    return columns, table


@given(tables(), st.integers(1, 4))
def test_any_table_written_in_any_pieces_is_read_back_by_cfitsio_and_by_us(path, drawn, pieces):
    columns, table = drawn
    create(path, [TableHdu("T", columns, np.array_split(table, pieces))], {})
    with fitsio.FITS(path) as theirs, FitsFile(path) as ours:
        for hdu in theirs:
            hdu.verify_checksum()
        assert ours.sums_right(0, with_header=True) and ours.sums_right("T", with_header=True)
        for name in table.dtype.names:
            np.testing.assert_array_equal(ours.table("T", "", [name])[name], table[name])
            np.testing.assert_array_equal(theirs["T"].read(trim_strings=True)[name], table[name])


@given(
    st.one_of(
        st.booleans(),
        st.integers(-(2**63), 2**63 - 1),
        st.floats(allow_nan=False, allow_infinity=False),
        st.text("ab'/=&", max_size=200).filter(lambda text: not text.endswith("&")),
    )
)
def test_any_header_value_is_read_back_exactly(path, value):
    create(path, [], {"VALUE": (value, "A comment that is long enough to be cut short, at times")})
    with FitsFile(path) as ours:
        assert ours.header()["VALUE"] == value and type(ours.header()["VALUE"]) is type(value)
    assert fitsio.read_header(path)["VALUE"] == value


def test_real_files_are_read_as_cfitsio_reads_them(real):
    for path in real.glob("*-special-dark-27247.fits"):
        with fitsio.FITS(path) as theirs, FitsFile(path) as ours:
            assert len(ours.layout) == len(theirs)
            for n, hdu in enumerate(theirs):
                header = hdu.read_header()
                for name, value in ours.header(n).items():
                    assert value == header[name] or (value, header[name]) == ("", None)
                assert ours.sums_right(n, with_header=True)
                if hdu.get_exttype() == "BINARY_TBL":
                    table = hdu.read(upper=True, trim_strings=True)
                    for name in table.dtype.names:
                        column = ours.table(hdu.get_extname(), "", [name])[name]
                        np.testing.assert_array_equal(column, table[name])


def test_columns_after_odd_ones_and_hdus_after_a_heap_are_found(tmp_path):
    columns = [
        fits.Column("BITS", "11X", array=np.ones((2, 11), bool)),
        fits.Column("RAGGED", "PJ()", array=[[1], [2, 3, 4]]),
        fits.Column("SCALED", "E", bscale=2, array=[4.0, 6.0]),
        fits.Column("name", "4A", array=["ab  ", "c"]),
    ]
    first = fits.BinTableHDU.from_columns(columns, name="T")
    first.header["COMMENT"] = "EXTNAME = 'TRAP' and END".ljust(70)
    fits.HDUList([fits.PrimaryHDU(), first, fits.ImageHDU([1.0], name="I")]).writeto(
        tmp_path / "odd.fits"
    )
    with FitsFile(tmp_path / "odd.fits") as file:
        assert file.table("T", "", ["NAME"])["NAME"].tolist() == ["ab", "c"]
        assert file.table("T", "", ["SCALED"])["SCALED"].tolist() == [4, 6]
        assert "I" in file and "TRAP" not in file
        with pytest.raises(LaeError, match="no I table"):
            file.table("I", "")


def test_inherited_cards_stay_but_for_the_layout_and_those_we_set(tmp_path):
    header = fits.Header({"SPECPROD": "loa", "LONG": "x" * 150, "NOTE": "theirs"})
    header["HISTORY"] = "Made by desi_zcatalog"
    fits.PrimaryHDU(np.zeros(3), header).writeto(tmp_path / "theirs.fits", checksum=True)
    with FitsFile(tmp_path / "theirs.fits") as file:
        create(tmp_path / "ours.fits", [], {"NOTE": ("ours", "")}, file.hdu(0).records())
    with fits.open(tmp_path / "ours.fits", checksum=True) as hdus:
        kept = hdus[0].header
    assert [kept[k] for k in ("SPECPROD", "LONG", "NOTE", "NAXIS")] == ["loa", "x" * 150, "ours", 0]
    assert list(kept["HISTORY"]) == ["Made by desi_zcatalog"] and kept.count("NOTE") == 1


def test_fitsio_writes_in_any_folder_and_never_in_silence_to_a_full_disk(tmp_path):
    def write():
        with new_fits(path) as file:
            file.write(np.ones(1000), extname="I")

    path = tmp_path / "image [1] (new).fits"
    write()
    with FitsFile(path) as file:
        assert file.hdus["I"].read().sum() == 1000
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    try:
        for room in range(0, path.stat().st_size, 1440):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
            with pytest.raises(OSError):
                write()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_long_hierarch_string_spares_the_card_before_it_and_is_inherited_whole(tmp_path):
    header = fits.Header({"PRODDIR": "/mock", "HIERARCH a long name": "it's " * 40 + "."})
    fits.PrimaryHDU(header=header).writeto(tmp_path / "theirs.fits")
    with FitsFile(tmp_path / "theirs.fits") as file:
        assert file.header()["PRODDIR"] == "/mock"
        create(tmp_path / "ours.fits", [], {}, file.hdu(0).records())
    assert fits.getval(tmp_path / "ours.fits", "a long name") == header["a long name"]


def test_a_string_ends_at_its_first_nul(path):
    create(
        path,
        [TableHdu("T", (Column("A", "U5", ""),), [np.array([("ab\0cd",)], [("A", "U5")])])],
        {},
    )
    with FitsFile(path) as file:
        assert file.table("T", "")["A"].tolist() == ["ab"]


@pytest.mark.parametrize("keyword", ["TSCAL1", "TZERO1"])
def test_scaled_integers_are_refused_and_not_misread(path, keyword):
    columns = (Column("EBV", "i2", ""), Column("OTHER", "u2", ""))
    create(
        path, [TableHdu("T", columns, [np.ones(2, dtype_of(columns))], {keyword: (0.5, "")})], {}
    )
    with FitsFile(path) as file:
        assert file.table("T", "", ["OTHER"])["OTHER"].tolist() == [1, 1]
        with pytest.raises(LaeError, match="EBV holds integers scaled"):
            file.table("T", "")
