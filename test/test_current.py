"""What a restart takes as current: sound catalogs, of these inputs or copies, asked the same."""

import os
import shutil
import subprocess
from types import SimpleNamespace

import fitsio
import pytest
from astropy.io import fits

from desi_lae_afterburner.io.identity import is_same_file
from desi_lae_afterburner.run import progress
from desi_lae_afterburner.run.job import Outcome
from desi_lae_afterburner.scripts import afterburner
from helpers import assert_same, beside, lae, plain, search_file, write_plain


def is_redone(root, *options):
    (catalog,) = root.rglob("lae-*.fits")
    before = catalog.stat().st_ino
    afterburner.main(["--healpix", "all", "--specprod", root, *options])
    return catalog.stat().st_ino != before


def searched_pixel(root, checksums=False):
    coadd = write_plain(root, plain([lae(), []]))
    for path in (coadd, beside(coadd, "redrock")):
        if checksums:
            add_checksums(path)
        os.utime(path, ns=(0, 1_700_000_000_123_456_789))
    afterburner.main(["--healpix", "all", "--specprod", root])
    return coadd


def add_checksums(path):
    with fitsio.FITS(path, "rw") as file:
        for hdu in file:
            hdu.write_checksum()


def data_zeroed(whole):
    start = whole.index(b"END".ljust(80), whole.index(b"XTENSION")) // 2880 * 2880 + 2880
    return whole[:start].ljust(len(whole), b"\0")


@pytest.mark.parametrize(
    "damage",
    [
        data_zeroed,
        lambda whole: bytes(len(whole)),
        lambda whole: bytes(4096) + whole[4096:],
        lambda whole: whole.replace(b"TTYPE2  = 'T", b"TTYPE2  = 'X"),
        lambda whole: b"",
        lambda whole: whole[:1000],
        lambda whole: whole[:2880],
        lambda whole: whole[:-100],
    ],
)
def test_a_damaged_catalog_is_redone(good, expected, tmp_path, damage):
    search_file(good, path := tmp_path / "lae.fits")
    path.write_bytes(damage(path.read_bytes()))
    assert_same(expected, search_file(good, path))


def test_in_a_production_even_a_catalog_ruined_past_recognition_is_redone(tmp_path):
    beside(searched_pixel(tmp_path), "lae").write_bytes(b"\xff\x01" * 9000)
    assert is_redone(tmp_path)


@pytest.mark.parametrize(
    ("copy", "checksums", "stale"),
    [
        ("tar cf - -C one . | tar xf - -C two", False, False),
        ("cp -R one/. two", True, False),
        ("cp -R one/. two", False, True),
    ],
)
def test_a_copy_is_current_if_it_has_its_times_or_checksums(tmp_path, copy, checksums, stale):
    searched_pixel(tmp_path / "one", checksums)
    subprocess.run(f"mkdir two && {copy}", shell=True, cwd=tmp_path, check=True)
    assert is_redone(tmp_path / "two") == stale


@pytest.mark.parametrize(
    ("prefix", "hdu", "new_sums"),
    [("coadd", "Z_IVAR", True), ("coadd", "B_FLUX", False), ("redrock", "REDSHIFTS", False)],
)
def test_an_edited_input_is_no_copy_even_if_its_checksums_stay(tmp_path, prefix, hdu, new_sums):
    path = beside(searched_pixel(tmp_path, checksums=True), prefix)
    with fitsio.FITS(path, "rw") as file:
        data = file[hdu].read()
        (data["Z"] if data.dtype.names else data)[-1] += 1
        file[hdu].write(data)
    if new_sums:
        add_checksums(path)
    assert is_redone(tmp_path)


def test_a_file_remade_within_the_second_is_not_the_same(good, tmp_path):
    path = shutil.copy(good, tmp_path / "coadd.fits")
    recorded = f"{path.stat().st_size} 1700000000123456789"
    for nanoseconds, same in ((123456789, True), (0, True), (123456000, True), (923456789, False)):
        os.utime(path, ns=(0, 1_700_000_000 * 10**9 + nanoseconds))
        assert is_same_file(path, recorded) == same


def test_the_share_and_range_are_recorded_and_others_make_a_catalog_stale(tmp_path):
    catalog = beside(searched_pixel(tmp_path), "lae")
    assert not is_redone(tmp_path, "--lae-share", 0.01, "--zrange", 1.96, 3.57)
    for options in (["--lae-share", 1 / 3], ["--lae-share", 1 / 3, "--zrange", 3.07, 3.17]):
        assert is_redone(tmp_path, *options) and not is_redone(tmp_path, *options)
    header = fits.getheader(catalog)
    assert [header[card] for card in ("LAEPRIOR", "ZMIN", "ZMAX")] == [1 / 3, 3.07, 3.17]
    assert not fitsio.read(catalog)["GOOD_LAE"].any()  # Its LAE is at z = 2.8.
    assert is_redone(tmp_path) and fitsio.read(catalog)["GOOD_LAE"][0]


def test_a_restart_over_current_files_expects_to_end_soon(monkeypatch, caplog):
    ticks = iter(range(10**6))  # 500 files a second, so 30,000 take a minute.
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(ticks) / 500))
    progress.follow([Outcome(skipped=True)] * 30_000, 30_000, True)
    assert "15000 of 30000 files, 0 spectra/s, about 0:00:30 left" in caplog.text
