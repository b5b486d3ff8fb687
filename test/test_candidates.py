"""From any file of candidates back to the right spectra."""

import shutil
import tarfile

import fitsio
import numpy as np
import pytest
from astropy.table import Table, vstack
from desispec.io import read_spectra

from desi_lae_afterburner import LaeError, find_laes
from desi_lae_afterburner.io.fits import FitsFile
from desi_lae_afterburner.io.stacks import read_stacks
from desi_lae_afterburner.merge.loading import load_candidates
from desi_lae_afterburner.scripts import afterburner, stack
from helpers import ROOT, assert_same, lae, plain, search_file, write_plain
from made_up import merge, pixel


def searched_production(root, z, seed=0):
    """Its TARGETIDs, and with one seed its positions too, are those of any other."""
    for n in range(2):
        write_plain(root, plain([lae(z, 40), [], lae(z + 0.2, 60)]), pixel(n), 3 * n, seed)
    afterburner.main(["--healpix", "all", "--specprod", root])
    merge(root, root / "merged.fits")
    rows = Table.read(root / "merged.fits", "LAE_CANDIDATES")
    rows[1:].write(root / "selection.fits")
    return root


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return searched_production(tmp_path_factory.mktemp("other"), 2.2)


@pytest.fixture
def own(tmp_path):
    return searched_production(tmp_path / "Léa's 100%41 mock", 2.8)


def coadds_of(path, *options, **named):
    return [coadd.path for coadd, _, _ in load_candidates(path, *options, **named).each_coadd()]


def test_a_selection_keeps_its_production_model_and_caveats(own, other, tmp_path, monkeypatch):
    path = shutil.move(own / "selection.fits", tmp_path / "selection.fits")
    selection, whole = load_candidates(path), load_candidates(own / "merged.fits")
    for card in ("MODEL", "MODELSUM", "MINPROB", "SELECT", "NMISSING", "PILEFIB"):
        assert selection.header[card] == whole.header[card]
    assert_same(whole.rows[1:], selection.rows)
    assert (selection.kind, whole.kind, selection.scopes) == ("selection", "merged", whole.scopes)
    assert coadds_of(path) == sorted(own.rglob("coadd-*"))
    monkeypatch.setenv("SPECPROD", str(other))
    assert coadds_of(path) == sorted(own.rglob("coadd-*"))
    stack.main([path, "--output", tmp_path / "stack.fits"])
    composite = fitsio.read(tmp_path / "stack.fits")
    assert composite["WAVE"][composite["FLUX"].argmax()] == pytest.approx(1216.5, abs=1.5)


@pytest.mark.parametrize("name", ["merged.fits", "selection.fits"])
def test_a_moved_production_must_be_named_and_no_other_will_do(own, other, monkeypatch, name):
    moved = own.rename(own.with_name("moved"))
    assert coadds_of(moved / name) == sorted(moved.rglob("coadd-*"))  # It lies inside.
    path = (moved / name).rename(moved.parent / name)
    with pytest.raises(LaeError, match="no such file.*--specprod"):
        coadds_of(path)
    monkeypatch.setenv("SPECPROD", str(other))
    for specprod in (None, str(other)):
        with pytest.raises(LaeError, match="not the coadd that was searched"):
            coadds_of(path, specprod)
    assert coadds_of(path, str(moved)) == sorted(moved.rglob("coadd-*"))
    monkeypatch.setenv("SPECPROD", str(moved))
    assert coadds_of(path) == sorted(moved.rglob("coadd-*"))


def test_a_coadd_that_changed_since_the_search_is_refused(own):
    write_plain(own, plain([[], [], []]), pixel(1), 3)
    for path in (own / "merged.fits", own / "selection.fits", next(own.rglob("lae-*-1.fits"))):
        with pytest.raises(LaeError, match="coadd-main-dark-1.fits.* not .* searched"):
            stack.main([path, "--output", own / "stack.fits"])


def test_selections_of_two_productions_are_not_read_from_one(own, other, tmp_path):
    parts = [Table.read(root / "selection.fits") for root in (own, other)]
    vstack(parts, metadata_conflicts="silent").write(tmp_path / "both.fits")
    with pytest.raises(LaeError, match="not the coadd that was searched"):
        coadds_of(tmp_path / "both.fits")


def test_a_selection_without_best_rows_still_has_one_for_each_target(other, tmp_path):
    rows = Table.read(other / "selection.fits")[[0, 1, 1]]
    rows["LAE_PRIMARY"] = False
    rows.write(tmp_path / "selection.fits")
    assert load_candidates(tmp_path / "selection.fits").rows["LAE_PRIMARY"].tolist() == [1, 1, 0]


def test_a_single_catalog_finds_its_coadd(good, expected, tmp_path):
    coadd = shutil.copy2(good, tmp_path / "download.fits")
    search_file(coadd, catalog := tmp_path / "out" / "lae.fits")
    found = load_candidates(catalog)
    assert found.rows["TARGETID"].tolist() == expected["TARGETID"][::2].tolist()
    assert found.kind == "catalog" and found.header["MODELSUM"] and (found.rows["EBV"] > 0).all()
    assert coadds_of(catalog) == [coadd]
    renamed = coadd.rename(tmp_path / "renamed.fits")
    with pytest.raises(LaeError, match="download.fits: no such file.*--coadd"):
        coadds_of(catalog)
    assert coadds_of(catalog, coadds=[renamed]) == [renamed]


def test_a_saved_table_needs_its_own_coadd(good, tmp_path):
    find_laes(read_spectra(str(good)))[::-1][1:4].write(table := tmp_path / "table.fits")
    with pytest.raises(LaeError, match="table.fits: it does not name its coadd.*--coadd"):
        coadds_of(table)
    (_, indices, rows), *others = load_candidates(table, coadds=[good]).each_coadd()
    assert (indices.tolist(), rows.tolist(), others) == ([0, 1], [4, 2], [])
    for first, message in ((0, "not the coadd that was searched"), (50, "no TARGETID")):
        wrong = write_plain(tmp_path / str(first), plain([[]] * 6), first=first, seed=1)
        with pytest.raises(LaeError, match=message):
            coadds_of(table, coadds=[wrong])


def test_files_of_the_first_release_lead_to_their_own_spectra_alone(tmp_path, monkeypatch):
    with tarfile.open(ROOT / "test/data/format1/files.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    mock, coadds = tmp_path / "mock", sorted(tmp_path.rglob("coadd-*"))
    for name in ("merged.fits", "joined.fits", "selection.fits"):
        found = load_candidates(tmp_path / name, str(mock))
        assert_same(fitsio.read(tmp_path / name, "LAE_CANDIDATES"), found.rows)
        assert found.header["MODELSUM"] and not found.checked("FIBER")
        assert coadds_of(tmp_path / name, str(mock)) == coadds
    assert coadds_of(min(tmp_path.rglob("lae-main*")), str(mock)) == coadds[:1]
    assert coadds_of(tmp_path / "table.fits", coadds=coadds[:1]) == coadds[:1]
    monkeypatch.setenv("SPECPROD", str(shutil.copytree(mock, tmp_path / "rerun")))
    with pytest.raises(LaeError, match="no such file.*--specprod"):
        coadds_of(tmp_path / "selection.fits")
    with fitsio.FITS(coadds[0], "rw") as file:
        file["FIBERMAP"].write_column("FLUX_G", np.ones(4, "f4"))
    with pytest.raises(LaeError, match="not the coadd that was searched"):
        coadds_of(tmp_path / "merged.fits", str(mock))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("TARGETID", lambda column: column.astype(float)),
        ("Z_LYA", lambda column: ["high"] * len(column)),
        ("Z_LYA", lambda column: np.c_[column, column]),
    ],
)
def test_a_selections_column_of_another_type_is_refused(other, tmp_path, name, change):
    rows = Table.read(other / "selection.fits")
    rows[name] = change(rows[name])
    rows.write(path := tmp_path / "changed.fits")
    with pytest.raises(LaeError, match=f"changed.fits: {name} was saved as"):
        load_candidates(path)


def test_a_zeroed_row_of_a_merged_file_or_a_composite_is_refused(other, tmp_path):
    stack.main([other / "merged.fits", "--keep-warnings", "--output", tmp_path / "stack.fits"])
    for path, read in (
        (other / "merged.fits", load_candidates),
        (tmp_path / "stack.fits", read_stacks),
    ):
        content = bytearray(path.read_bytes())
        with FitsFile(path) as file:
            start, width = file.hdu(1).data_start, file.hdu(1).shape[1]
        content[start : start + width] = bytes(width)
        (tmp_path / "zeroed.fits").write_bytes(content)
        with pytest.raises(LaeError, match=r"zeroed\.fits: damaged"):
            read(tmp_path / "zeroed.fits")


@pytest.mark.parametrize("keyword", [b"LAEFMT  ", b"GCOUNT  "])
def test_a_damaged_header_is_one_line(other, tmp_path, keyword):
    content = (other / "merged.fits").read_bytes()
    at = content.rindex(keyword) if keyword == b"GCOUNT  " else content.index(keyword)
    damaged = content[:at] + (keyword + b"= 'x'").ljust(80) + content[at + 80 :]
    (path := tmp_path / "merged.fits").write_bytes(damaged)
    with pytest.raises(LaeError, match=r"merged\.fits: damaged"):
        load_candidates(path)
