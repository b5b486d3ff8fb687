"""A command replaces only a file of its own kind."""

import gzip
import os
import shutil
import tarfile

import fitsio
import numpy as np
import pytest
from astropy.io import fits
from matplotlib.figure import Figure

from desi_lae_afterburner import LaeError
from desi_lae_afterburner.datamodel.catalog import CATALOG
from desi_lae_afterburner.datamodel.columns import Column
from desi_lae_afterburner.io import atomic
from desi_lae_afterburner.io.catalog import read_table
from desi_lae_afterburner.io.fits import FitsFile
from desi_lae_afterburner.io.model import DEFAULT_MODEL
from desi_lae_afterburner.io.outputs import (
    FIGURE_METADATA,
    Kind,
    check_output,
    check_outputs,
    kind_of,
)
from desi_lae_afterburner.scripts import afterburner
from helpers import ROOT, assert_same, beside, rewrite, search_file

FORMAT_1 = ROOT / "test/data/format1"
OURS = {
    "lae-main-dark-10000.fits": Kind.CATALOG,
    "merged.fits": Kind.MERGED,
    "joined.fits": Kind.JOINED,
    "stack.fits": Kind.COMPOSITE,
    "validation.fits": Kind.VALIDATION,
    "model.npz": Kind.MODEL,
    "colors.png": Kind.FIGURE,
    **dict.fromkeys(["index.html", "inspect.html", "inspect.js", "style.css"], Kind.REPORT),
    **dict.fromkeys(["candidates.js", "spectra-0.js"], Kind.REPORT),
}
THEIRS = [
    "coadd-main-dark-10000.fits", "redrock-main-dark-10000.fits", "zpix-main-dark.fits",
    "selection.fits", "table.fits", "lae-grades.csv",
]  # fmt: skip


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The files of format 1, by name."""
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(FORMAT_1 / "files.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (folder / os.path.basename(member.name)).write_bytes(archive.extractfile(member).read())
    shutil.copy(FORMAT_1 / "model.npz", folder)
    return folder


@pytest.mark.parametrize("name", [*OURS, *THEIRS])
def test_a_file_of_format_1_is_replaced_by_its_own_kind_alone(stored, name):
    for kind in {*OURS.values(), Kind.TEMPLATE}:
        if kind == OURS.get(name):
            check_output(stored / name, kind)
        else:
            with pytest.raises(LaeError, match=f"{name}: exists and is not"):
                check_output(stored / name, kind)


def test_todays_files_are_known(merged, composite, tmp_path):
    Figure().savefig(tmp_path / "ours.png", metadata=FIGURE_METADATA)
    assert kind_of(tmp_path / "ours.png") == Kind.FIGURE
    assert kind_of(merged) == Kind.MERGED and kind_of(composite) == Kind.COMPOSITE
    assert kind_of(composite.with_name("template.fits")) == Kind.TEMPLATE
    assert kind_of(DEFAULT_MODEL) == Kind.MODEL


def test_strangers_files_that_look_like_ours_are_not(tmp_path):
    Figure().savefig(tmp_path / "plot.png")
    np.savez(tmp_path / "weights.npz", about=np.zeros(3))
    fitsio.write(tmp_path / "rrtemplate.fits", np.ones((2, 9)), extname="BASIS_VECTORS")
    (tmp_path / "style.css").write_text("body { margin: 0; }")
    (tmp_path / "job.sh").write_text("desi_lae_report merged.fits --outdir report")
    (tmp_path / "sparse").write_bytes(bytes(10**6) + b"data")
    os.mkfifo(tmp_path / "pipe")
    for path in tmp_path.iterdir():
        assert kind_of(path) in (Kind.OTHER, Kind.OTHER_FITS), path


def test_two_outputs_cannot_be_one_file(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    outputs = [(tmp_path / "a.fits", Kind.COMPOSITE), (tmp_path / "link/a.fits", Kind.TEMPLATE)]
    with pytest.raises(LaeError, match="two outputs"):
        check_outputs(outputs)


@pytest.mark.parametrize("victim", ["coadd-main-dark-10000.fits", "merged.fits", "model.npz"])
def test_the_afterburner_replaces_no_other_file_even_with_overwrite(good, stored, tmp_path, victim):
    path = shutil.copy(stored / victim, tmp_path / victim)
    model = ["--model", path] if victim == "model.npz" else []
    with pytest.raises(LaeError, match=f"{victim}: exists and is not a coadd's LAE catalog"):
        search_file(good, path, "--overwrite", *model)
    assert path.read_bytes() == (stored / victim).read_bytes()


def test_in_a_production_another_fits_file_at_a_catalogs_place_is_kept(production, good):
    place = shutil.copy(beside(good, "redrock"), next(production.rglob("lae-*0.fits")))
    with pytest.raises(LaeError, match="1 of 4 files failed"):
        afterburner.main(["--healpix", "all", "--specprod", production])
    assert place.read_bytes() == beside(good, "redrock").read_bytes()


def test_a_folder_as_the_output_is_one_line(good, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(LaeError, match=r"^\.: the output is a folder"):
        search_file(good, ".")


def test_an_output_named_gz_is_gzipped_and_then_current(good, expected, tmp_path, caplog):
    path = tmp_path / "lae.fits.gz"
    assert_same(search_file(good, path), expected)
    assert gzip.decompress(path.read_bytes()).startswith(b"SIMPLE")
    search_file(good, path)
    assert "1 already current" in caplog.text
    search_file(good, path, "--overwrite")


def test_a_file_reaches_the_disk_before_it_gets_its_name(tmp_path, monkeypatch):
    def fsync(descriptor):
        synced.append((os.pread(descriptor, 9, 0), (tmp_path / "file").exists()))

    synced = []
    monkeypatch.setattr(os, "fsync", fsync)
    atomic.write_bytes(tmp_path / "file", b"whole")
    assert synced == [(b"whole", False)]


def test_format_1_reads_with_later_columns_unmeasured_but_must_have_its_own(stored, tmp_path):
    columns = (*CATALOG, Column("LATER", "f4", "", empty=-7))
    path = stored / "lae-main-dark-10000.fits"
    with FitsFile(path) as file:
        table = read_table(file, "LAE", columns, "a catalog")
    assert_same(fitsio.read(path), table)
    assert (table["LATER"] == -7).all()
    cut = rewrite(
        path,
        tmp_path / "cut.fits",
        lambda h: h.update(LAE=h["LAE"]["TARGETID"].astype([("TARGETID", "i8")])),
    )
    with FitsFile(cut) as file, pytest.raises(LaeError, match="no column TARGET_RA"):
        read_table(file, "LAE", columns, "a catalog")
    fits.setval(newer := shutil.copy(path, tmp_path / "newer.fits"), "LAEFMT", value=2, ext=1)
    with FitsFile(newer) as file, pytest.raises(LaeError, match="no column LATER"):
        read_table(file, "LAE", columns[-1:], "a catalog")
