"""Wrong input: one line naming the file and the cause, a failure, and no output."""

import gzip
import io
import json
import pickle
import resource
import shutil
import signal

import numpy as np
import pytest
import torch

from desi_lae_afterburner import LaeError, load_model
from desi_lae_afterburner.io.model import DEFAULT_MODEL
from desi_lae_afterburner.scripts import afterburner
from helpers import beside, command, rewrite, run, search_file


@pytest.fixture
def refused(tmp_path):
    def check(culprit, cause, coadd, *options):
        with pytest.raises(LaeError, match=cause) as caught:
            search_file(coadd, tmp_path / "out" / "lae.fits", *options)
        assert str(caught.value).startswith(str(culprit)) and "\n" not in str(caught.value)
        assert not list(tmp_path.glob("out/*"))

    return check


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("coadd.fits", None, "No such file"),
        ("coadd.fits", lambda whole: b"", "empty"),
        ("coadd.fits", lambda whole: b"TARGETID,Z\n" * 500, "not a FITS file"),
        ("coadd.fits", lambda whole: whole[:1000], "truncated"),
        ("coadd.fits", lambda whole: whole[:4000], "truncated"),
        ("coadd.fits", lambda whole: whole[: 2880 * 200], "truncated"),
        ("coadd.fits", lambda whole: whole[:-2880], "truncated"),
        ("coadd.fits.gz", lambda whole: gzip.compress(whole, 1)[:-5000], "ended"),
    ],
)
def test_a_broken_coadd_is_refused(refused, good, tmp_path, name, content, cause):
    if content:
        (tmp_path / name).write_bytes(content(good.read_bytes()))
    refused(tmp_path / name, cause, tmp_path / name)


def float_ids(hdus):
    hdus["FIBERMAP"] = np.rec.fromarrays([np.arange(6.0)], names="TARGETID")


def uncoadded(hdus):
    hdus["FIBERMAP"] = np.rec.fromarrays(
        [np.arange(6), np.zeros(6, "i4")], names="TARGETID,FIBERSTATUS"
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda hdus: hdus["FIBERMAP"]["TARGETID"].fill(7), "TARGETID 7 is repeated"),
        (float_ids, "not an integer"),
        (uncoadded, "uncoadded"),
        (lambda hdus: hdus.pop("FIBERMAP"), "no FIBERMAP"),
        (lambda hdus: hdus.pop("R_IVAR"), "no R_IVAR"),
        (lambda hdus: hdus.update(B_WAVELENGTH=hdus["B_WAVELENGTH"] + 0.4), "wavelength grid"),
        (lambda hdus: hdus.update(Z_WAVELENGTH=hdus["Z_WAVELENGTH"][::2]), "wavelength grid"),
        (lambda hdus: hdus.update(B_FLUX=hdus["B_FLUX"][:5]), "B_FLUX has shape"),
    ],
)
def test_a_file_that_is_no_coadd_is_refused(refused, good, tmp_path, change, cause):
    coadd = rewrite(good, tmp_path / "coadd.fits", change)
    refused(coadd, cause, coadd)


def test_swapped_or_foreign_redrock_files_are_refused(refused, good, searched, tmp_path):
    redrock = beside(good, "redrock")
    refused(redrock, "not a coadd", redrock)
    refused(good, "not a redrock file", good, "--redrock", good)
    refused(tmp_path / "none.fits", "No such file", good, "--redrock", tmp_path / "none.fits")
    foreign = next(searched.rglob("redrock-*-10001.fits"))
    refused(foreign, "other targets", good, "--redrock", foreign)


def model_with(**changes):
    with np.load(DEFAULT_MODEL) as file:
        arrays = dict(file)
    arrays["about"] = np.bytes_(json.dumps({**json.loads(arrays["about"].item()), **changes}))
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot read the model"),
        (lambda whole: b"", "damaged"),
        (lambda whole: whole[:500_000], "damaged"),
        (lambda whole: whole[:500_000] + b"flip" + whole[500_004:], "damaged"),
        (lambda whole: model_with(format=3), "newer"),
        (lambda whole: model_with(compiled={"step": 1.0}), "another wavelength grid"),
    ],
)
def test_a_bad_model_is_refused(refused, good, tmp_path, content, cause):
    path = tmp_path / "model.npz"
    if content:
        path.write_bytes(content(DEFAULT_MODEL.read_bytes()))
    refused(path, cause, good, "--model", path)


def test_loading_a_model_runs_no_code_from_it(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    (tmp_path / "pickled").write_bytes(pickle.dumps(Trap()))
    np.savez(tmp_path / "inside.npz", about=np.array([Trap()]))
    for name in ("pickled", "inside.npz"):
        with pytest.raises(LaeError, match="not a model"):
            load_model(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_an_unwritable_folder_is_found_before_the_search(good, tmp_path, monkeypatch):
    monkeypatch.setattr("desi_lae_afterburner.run.job.search", lambda *_: pytest.fail("searched"))
    (tmp_path / "file").touch()
    with pytest.raises(LaeError, match="file/lae.fits: cannot write"):
        search_file(good, tmp_path / "file" / "lae.fits")


def test_an_input_is_never_replaced(good, tmp_path):
    coadd = shutil.copy(good, tmp_path / "coadd.fits")
    with pytest.raises(LaeError, match="would replace an input"):
        search_file(coadd, coadd, "--overwrite")
    assert coadd.read_bytes() == good.read_bytes()


def test_a_full_disk_at_any_moment_leaves_the_old_catalog(good, tmp_path):
    output = tmp_path / "lae.fits"
    search_file(good, output)
    before, limits = output.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    for room in range(0, len(before), 2000):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(LaeError, match="lae.fits: cannot write"):
                afterburner.main(["--coadd", good, "--output", output, "--overwrite"])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert output.read_bytes() == before and list(tmp_path.iterdir()) == [output]
    signal.signal(signal.SIGXFSZ, handler)


def test_the_command_prints_one_line_and_fails(good, tmp_path):
    (tmp_path / "coadd.fits").write_bytes(good.read_bytes()[:100_000])
    shutil.copy(beside(good, "redrock"), tmp_path / "redrock.fits")
    result = run(
        command("desi_lae_afterburner", "--coadd", "coadd.fits", "--output", "lae.fits"),
        cwd=tmp_path,
    )
    (line,) = (result.stdout + result.stderr).splitlines()
    assert result.returncode == 1 and "coadd.fits: truncated" in line
    assert not (tmp_path / "lae.fits").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--healpix", 1], r"set \$SPECPROD"),
        (["--healpix", 1, "--specprod", "loa"], r"set \$DESI_SPECTRO_REDUX"),
        (["--healpix", 1, "--specprod", "/no/such"], "no such production"),
    ],
)
def test_a_production_that_cannot_be_found_is_explained(options, cause):
    with pytest.raises(LaeError, match=cause):
        afterburner.main(options)


def test_cuda_without_a_gpu_is_refused(good, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(LaeError, match="no GPU"):
        search_file(good, tmp_path / "lae.fits", "--device", "cuda")
