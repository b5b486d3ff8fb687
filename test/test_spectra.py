"""Reading spectra onto the common grid: any span, from any storage, and no more than is needed."""

import os
from collections import Counter
from threading import current_thread, main_thread

import numpy as np
import pytest
from astropy.io import fits
from desispec.coaddition import coadd_cameras
from desispec.io import read_spectra, write_spectra
from hypothesis import given
from hypothesis import strategies as st

from desi_lae_afterburner.io.coadd import Coadd
from desi_lae_afterburner.io.production import CoaddKey
from desi_lae_afterburner.scripts import afterburner
from desi_lae_afterburner.spectra import ArraySource, read_all, read_resolution, read_span
from helpers import lae, plain, search_file, write_plain

STARTS, NPIX = {"B": 0, "R": 2700, "Z": 4900}, 7781
ROWS = np.array([0, 1, 3])


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    """A source in which every value differs, and its coadd."""
    source, rng = plain([[]] * 4), np.random.default_rng(5)
    for arm, flux in source.flux.items():
        source.ivar[arm] = rng.uniform(1, 9, flux.shape).astype("f4")
        source.mask[arm] = (rng.random(flux.shape) < 0.1) * np.uint32(2**31)
        source.diagonals[arm] = rng.random(source.diagonals[arm].shape, "f4")
    return source, write_plain(tmp_path_factory.mktemp("varied"), source)


@pytest.fixture
def bytes_read(monkeypatch):
    def preadv(descriptor, buffers, offset):
        counts.append(real(descriptor, buffers, offset))
        return counts[-1]

    counts, real = [], os.preadv
    monkeypatch.setattr(os, "preadv", preadv)
    return counts


@given(st.integers(0, 2699), st.integers(5027, NPIX), st.sets(st.sampled_from("BRZ"), min_size=1))
def test_a_span_is_the_weighted_mean_of_the_arms(varied, start, stop, arms):
    source, path = varied
    weight, weighted = np.zeros((2, len(ROWS), NPIX))
    diagonals = np.zeros((len(ROWS), 11, NPIX))
    for arm in sorted(arms, reverse=True):
        span = slice(STARTS[arm], STARTS[arm] + source.flux[arm].shape[1])
        ivar = (source.ivar[arm] * (source.mask[arm] == 0))[ROWS]
        weight[:, span] += ivar
        weighted[:, span] += ivar * source.flux[arm][ROWS]
        diagonals[..., span] = source.diagonals[arm][ROWS]
    mean = weighted / np.maximum(weight, 1e-9)
    some = ArraySource(
        {arm: source.flux[arm] for arm in arms}, source.ivar, source.mask, source.diagonals
    )
    with Coadd(path) as coadd:
        coadd.arms = some.arms
        for origin in (some, coadd):
            block = read_span(origin, ROWS, start, stop)
            assert block.flux.flags.c_contiguous and block.flux.dtype == np.float32
            np.testing.assert_allclose(block.ivar, weight[:, start:stop], rtol=1e-6)
            np.testing.assert_allclose(block.flux, mean[:, start:stop], atol=1e-6)
            assert (read_resolution(origin, ROWS, start, stop) == diagonals[..., start:stop]).all()


@pytest.mark.parametrize(("start", "stop", "pixels"), [(0, 2751, 2751), (3000, 7781, 2326 + 2881)])
def test_only_the_arms_that_a_span_needs_are_read(varied, bytes_read, start, stop, pixels):
    with Coadd(varied[1]) as coadd:
        bytes_read.clear()
        read_span(coadd, ROWS, start, stop)
        read_resolution(coadd, ROWS, start, stop)
    assert sum(bytes_read) == len(ROWS) * pixels * (3 + 11) * 4


@pytest.mark.parametrize(("card", "value"), [("BSCALE", 2), ("BZERO", 3)])
def test_scaled_float_images_are_scaled(varied, tmp_path, card, value):
    with fits.open(varied[1], do_not_scale_image_data=True) as hdus:
        hdus["B_FLUX"].header[card] = value
        hdus.writeto(tmp_path / "coadd.fits")
    with Coadd(varied[1]) as unscaled, Coadd(tmp_path / "coadd.fits") as scaled:
        before, after = (read_span(coadd, ROWS, 0, 2751) for coadd in (unscaled, scaled))
    right = before.flux * value if card == "BSCALE" else before.flux + value
    np.testing.assert_allclose(after.flux, right * (before.ivar > 0), atol=1e-6)


def test_masked_arrays_and_wide_masks_take_their_pixels_weight():
    flux, ivar = np.ma.ones((2, 1, 2751))
    mask = np.zeros((1, 2751), "i8")
    flux[0, 1], ivar[0, 2], mask[0, 3] = np.ma.masked, np.ma.masked, 2**40
    block = read_all(ArraySource({"B": flux}, {"B": ivar}, {"B": mask}), np.arange(1))
    assert block.ivar[0, :5].tolist() == block.flux[0, :5].tolist() == [1, 0, 0, 0, 1]


def test_a_coadd_of_the_b_and_r_cameras_joined_is_searched(good, expected, tmp_path, caplog):
    joined = coadd_cameras(read_spectra(str(good)).select(bands=["b", "r"]))
    write_spectra(str(tmp_path / "coadd.fits"), joined)
    catalog = search_file(tmp_path / "coadd.fits", tmp_path / "lae.fits")
    assert joined.bands == ["br"] and "without the Z camera" in caplog.text
    assert (catalog["LAE_CLASS"] == "LAE").tolist() == expected["GOOD_LAE"].tolist()
    assert catalog["LYA_FLUX"][::2] == pytest.approx(expected["LYA_FLUX"][::2], rel=0.02)


@pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="the system takes no advice")
def test_from_a_cold_cache_the_next_b_arm_and_the_proposals_are_asked_for(tmp_path, monkeypatch):
    def fadvise(descriptor, start, size, _):
        advised[os.fstat(descriptor).st_ino, current_thread() is main_thread()] += size

    source, advised = plain([lae(), *[[]] * 19], noiseless=True), Counter()
    paths = [write_plain(tmp_path, source, CoaddKey("healpix", n, "main", "dark")) for n in (1, 2)]
    monkeypatch.setattr(os, "posix_fadvise", fadvise)
    monkeypatch.delattr(os, "RWF_NOWAIT", raising=False)  # So nothing is known to be cached.
    afterburner.main(["--healpix", "all", "--specprod", tmp_path])
    second, b_arm, row = paths[1].stat().st_ino, 20 * 2751 * 12, (2751 + 2326 + 2881) * 4
    assert advised[second, False] == pytest.approx(b_arm, abs=3 * 2880)
    assert 3 * row <= advised[second, True] - advised[second, False] <= (3 + 11) * row
    advised.clear()
    afterburner.main(["--healpix", "all", "--specprod", tmp_path])
    assert not advised
