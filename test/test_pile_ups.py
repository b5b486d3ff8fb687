import fitsio
import numpy as np
import pytest

from desi_lae_afterburner import LaeWarn
from desi_lae_afterburner.merge.loading import load_candidates
from desi_lae_afterburner.scope import Scope
from desi_lae_afterburner.scripts import afterburner
from helpers import LYA, lae, plain, write_plain
from made_up import around, merge, petal, pixel, scattered, write_search, write_zcatalog


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def outcome(root):
    """The TARGETIDs that were flagged, and the table that says why."""
    hdus = merge(root, root / "merged.fits")
    rows = hdus["LAE_CANDIDATES"]
    flagged = rows["LAE_WARN"] & LaeWarn.PILE_UP != 0
    assert (flagged == (rows["PILE_UP_ID"] >= 0)).all() and (flagged != rows["GOOD_LAE"]).all()
    reasons = hdus["PILE_UPS"][rows["PILE_UP_ID"][flagged]]
    assert reasons["FLAGGED"].all() and (reasons["KIND"] == rows["PILE_UP_KIND"][flagged]).all()
    return set(rows["TARGETID"][flagged]), hdus["PILE_UPS"]


def assert_flags(root, false, kind, place, real_lost=1):
    flagged, pile_ups = outcome(root)
    assert len(set(false) - flagged) <= 0.1 * len(false) and len(flagged - set(false)) <= real_lost
    assert (kind, place) in pile_ups[["KIND", "PLACE"]].tolist()
    return pile_ups


def test_a_stray_line_in_spectra_leaves_the_clean_sample_and_a_narrow_band_stays(tmp_path, rng):
    z = rng.uniform(3.09, 3.15, 30)
    write_plain(tmp_path, plain([lae(4800 / LYA - 1, 40)] * 30 + [lae(one, 40) for one in z]))
    afterburner.main(["--healpix", "all", "--specprod", tmp_path])
    rows = merge(tmp_path, tmp_path / "merged.fits")["LAE_CANDIDATES"]
    stray = abs(rows["LINE_WAVE"] - 4800) < 5
    assert stray.sum() > 25 and rows["GOOD_LAE"][stray].sum() <= 3
    assert (~stray).sum() > 25 and not (rows["LAE_WARN"][~stray] & LaeWarn.PILE_UP).any()
    alone = load_candidates(next(tmp_path.rglob("lae-*")))
    assert (alone.rows["LAE_WARN"] == rows["LAE_WARN"]).all() and alone.checked("WAVELENGTH")


@pytest.mark.parametrize(
    ("count", "wave", "sigma_kms", "zrange"),
    [
        (8, 4800, 15, (1.96, 3.57)),
        (60, 3603, 30, (1.96, 3.57)),
        (60, 4800, 70, (1.96, 3.57)),
        (700, 5547, 30, (1.96, 3.57)),
        (12, 9400, 20, (1.96, 7.0)),
        (40, 5000, 25, (3.07, 3.17)),
    ],
)
def test_a_stray_line_in_one_file_is_flagged(tmp_path, rng, count, wave, sigma_kms, zrange):
    scope = Scope(0.01, zrange)
    waves = scattered(rng, 800, 0.02, *scope.waves)
    waves[:count] = around(rng, wave, sigma_kms, count)
    ids = write_search(tmp_path, pixel(1), waves, scope=scope)
    write_search(tmp_path, pixel(2), [wave, 0, 0], scope=scope)
    flagged, pile_ups = outcome(tmp_path)
    assert len(flagged & set(ids[:count])) >= 0.9 * count and flagged <= set(ids)
    found = pile_ups[pile_ups["KIND"] == "WAVELENGTH"]
    assert len(flagged) <= count + 2 and (found["WAVE_MIN"] < wave).all()
    assert (found["WAVE_MAX"] > wave).all() and (found["WAVE_MAX"] - found["WAVE_MIN"] < 12).all()


def test_a_stray_line_is_listed_once_though_one_petal_has_much_of_it(tmp_path, rng):
    seen = [(row, 1, 50 * row if row < 10 else 100 * row) for row in range(40)]
    ids = write_search(tmp_path, pixel(1), around(rng, 4800, 10, 40), seen=seen)
    flagged, (pile_up,) = outcome(tmp_path)
    assert flagged == set(ids) and pile_up["NFOUND"] == 40


def test_a_stray_line_is_found_among_a_narrow_bands_laes(tmp_path, rng):
    waves = scattered(rng, 500, 0.5, 4972, 5045)
    waves[:50] = around(rng, 5010, 25, 50)
    ids = write_search(tmp_path, petal(7, 2), waves)
    assert_flags(tmp_path, ids[:50], "WAVELENGTH", "tile 7, petal 2", real_lost=20)


@pytest.mark.parametrize(
    ("sigma_kms", "fiber", "place"),
    [(20, None, "all coadds"), (250, None, "all coadds"), (100, 1234, "fiber 1234")],
)
def test_a_stray_line_once_in_each_file_is_flagged(tmp_path, rng, sigma_kms, fiber, place):
    false = []
    for n in range(8 if fiber else 25):
        waves = np.r_[around(rng, 4580, sigma_kms, 1), scattered(rng, 99, 0.02)]
        seen = [(row, n, fiber + row) for row in range(100)] if fiber else None
        false.append(write_search(tmp_path, pixel(10 * n), waves, seen=seen)[0])
        if fiber:  # Enough clean targets that the fiber as such is not bad.
            write_search(
                tmp_path, pixel(10 * n + 1), np.zeros(99), seen=[(r, n, fiber) for r in range(99)]
            )
    flagged, pile_ups = outcome(tmp_path)
    assert len(flagged & set(false)) >= 0.9 * len(false) and len(flagged) <= len(false) + 2
    assert place in pile_ups["PLACE"]


def test_a_stray_line_of_one_petal_spares_the_other_petals(tmp_path, rng):
    false = []
    for tile in range(8):
        for number in (3, 4):
            waves = scattered(rng, 100, 0.05)
            places = rng.choice(100, 2, replace=False) if number == 3 else [tile][:1] * (tile < 1)
            waves[places] = around(rng, 4400, 20, len(places))
            ids = write_search(tmp_path, petal(tile, number), waves)
            false += list(ids[places]) * (number == 3)
    assert_flags(tmp_path, false, "WAVELENGTH", "petal 3", real_lost=0)


def test_real_structure_is_not_flagged(tmp_path, rng):
    for n in range(10):  # An ordinary field.
        write_search(tmp_path, pixel(n), scattered(rng, 800, 0.01))
    write_search(tmp_path, pixel(10), scattered(rng, 800, 60 / 800, 4972, 5045))
    write_search(tmp_path, pixel(11), scattered(rng, 800, 0.4))  # A deep tile.
    for n, (size, wave, sigma_kms) in enumerate(
        [(9, 4300, 200), (60, 3900, 250), (300, 5545, 400)]
    ):
        waves = np.r_[around(rng, wave, sigma_kms, size), scattered(rng, 400, 0.02)]
        write_search(tmp_path, pixel(12 + n), np.where(waves < 5550, waves, 0))
    for n in range(20, 24):  # One protocluster across four pixels.
        write_search(tmp_path, pixel(n), np.r_[around(rng, 4700, 300, 20), np.zeros(200)])
    for tile in range(100, 200, 10):  # Narrow-band tiles all over the sky, and narrow searches.
        write_search(tmp_path, petal(tile, 0), scattered(rng, 500, 0.55, 4150, 4225))
        scope = Scope(0.5, (3.2, 3.203 if tile % 20 else 3.216))
        write_search(
            tmp_path, petal(tile + 1, 1), scattered(rng, 90, 0.5, *scope.waves), scope=scope
        )
    flagged, pile_ups = outcome(tmp_path)
    assert not flagged and not pile_ups["FLAGGED"].any()
    assert ("TILE", 100) in pile_ups[["KIND", "TILE"]].tolist()


def test_a_target_seen_again_and_again_is_no_pile_up(tmp_path):
    for tile in range(15):
        write_search(tmp_path, petal(tile, 0), np.r_[4800, np.zeros(99)], first=0)
    assert outcome(tmp_path)[0] == set()


@pytest.mark.parametrize("share", [0.01, 0.2])
def test_a_fiber_with_14_candidates_among_15_targets_is_flagged(tmp_path, rng, share):
    false = []
    for tile in range(15):
        waves = scattered(rng, 60, share)
        waves[17] = rng.uniform(3600, 5550) * (tile > 0)
        false.append(write_search(tmp_path, petal(tile, 2), waves)[17])
    (pile_up,) = assert_flags(tmp_path, false[1:], "FIBER", "fiber 1017", real_lost=0)
    assert pile_up[["FIBER", "NFOUND", "NTARGETS"]].tolist() == (1017, 14, 15)
    assert pile_up["EXPECTED"] == pytest.approx(15 * share, rel=0.6)


def test_a_fiber_that_chanced_to_serve_only_rich_tiles_is_not_flagged(tmp_path, rng):
    for tile in range(15):
        write_search(
            tmp_path, petal(tile, 0), np.r_[rng.uniform(3600, 5550), scattered(rng, 60, 0.8)]
        )
        write_search(tmp_path, petal(tile + 100, 1), scattered(rng, 500, 0.01))
    assert outcome(tmp_path)[0] == set()


def test_candidates_beside_bright_neighbors_are_flagged_only_if_too_many(tmp_path, rng):
    flux = np.where(np.arange(400) % 20 == 10, 3000, 0.2)
    beside = np.flatnonzero(np.isin(np.arange(400) % 20, (9, 11)))[:30]
    waves = scattered(rng, 400, 0.05) * (flux < 1)
    write_search(tmp_path, petal(1, 0), waves, FIBERFLUX_G=flux)
    assert waves[beside].any() and outcome(tmp_path)[0] == set()
    waves[beside] = rng.uniform(3600, 5550, 30)
    ids = write_search(tmp_path, petal(1, 0), waves, FIBERFLUX_G=flux)
    # Two pixels share a tile: fiber 498 is beside the star, but 500 is on the next spectrograph.
    write_search(tmp_path, pixel(1), [0], seen=[(0, 9, 499)], FIBERFLUX_R=np.array([5000.0]))
    across = write_search(tmp_path, pixel(2), [4000, 4100], seen=[(0, 9, 498), (1, 9, 500)])
    assert_flags(tmp_path, ids[beside], "NEIGHBOR", "beside fibers with over 1000 nanomaggies", 3)
    assert outcome(tmp_path)[0] & set(across) == {across[0]}


def test_each_candidate_has_the_fiber_that_saw_it_most(tmp_path):
    seen = [(0, 5, 100), (0, 6, 2600), (0, 6, 2600), (1, 7, 4999)]
    write_search(tmp_path, pixel(1), [4000, 4100, 4200], seen=seen)
    rows = merge(tmp_path, tmp_path / "merged.fits")["LAE_CANDIDATES"]
    expected = [(2600, 5, 6), (4999, 9, 7), (-1, -1, -1)]
    assert rows[["FIBER", "PETAL", "TILE"]].tolist() == expected


@pytest.mark.parametrize("join", [[], ["--join"]])
def test_a_zcatalogs_rows_get_the_flag_from_all_the_candidates(tmp_path, rng, join):
    ids = write_search(tmp_path, pixel(1), np.r_[4000, around(rng, 4800, 20, 30)])
    rows = [(ids[7], 1, 0.5), (ids[0], 1, 0.6)]
    zpix = write_zcatalog(tmp_path / "zpix-main-dark.fits", "TARGETID,HEALPIX,Z", rows)
    hdus = merge(tmp_path, tmp_path / "merged.fits", "--zcatalog", zpix, *join)
    answers = hdus["ZCATALOG" if join else "ZCATALOG_LAE"]
    assert answers[["LAE_WARN", "GOOD_LAE"]].tolist() == [(LaeWarn.PILE_UP, False), (0, True)]
    assert answers["Z_WITH_LAE"] == pytest.approx([0.5, 4000 / LYA - 1])
    assert sorted(hdus["LAE_CANDIDATES"]["TARGETID"]) == [ids[0], ids[7]]


def test_without_coadds_wavelengths_are_checked_and_fibers_are_said_not_to_be(tmp_path, rng):
    ids = write_search(tmp_path, pixel(1), around(rng, 4800, 20, 30))
    next(tmp_path.rglob("coadd-*")).unlink()
    assert outcome(tmp_path)[0] == set(ids)
    header = fitsio.read_header(tmp_path / "merged.fits")
    assert [header[card] for card in ("PILEWAVE", "PILEFIB", "PILENBR")] == [30, 0, 0]


def test_a_clean_mock_has_no_pile_ups(merged):
    assert not fitsio.read(merged, "PILE_UPS")["FLAGGED"].any()
