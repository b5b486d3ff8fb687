"""Depth columns, ``completeness`` and the weights, against what the search really finds."""

import re
import textwrap
from dataclasses import asdict, replace

import numpy as np
import pytest
from astropy import units
from astropy.table import Table, join, vstack
from hypothesis import given
from hypothesis import strategies as st

from desi_lae_afterburner import LaeError, LaeWarn, completeness, find_laes, load_model
from desi_lae_afterburner.datamodel.catalog import CATALOG, DEPTH
from desi_lae_afterburner.datamodel.columns import dtype_of, empty_table
from desi_lae_afterburner.io.model import save_model
from desi_lae_afterburner.model.sensitivity import LOG_PRIORS, Sensitivity, Zone
from desi_lae_afterburner.pipeline import measure_at, search, search_unnamed
from desi_lae_afterburner.scope import Scope
from desi_lae_afterburner.train.sensitivity import fit_zone, measure_sensitivity
from helpers import LYA, ROOT, WAVES, lae, plain

BAND = Scope(0.5, (3.05, 3.15))


@pytest.fixture(scope="module")
def blank(model):
    return search_unnamed(plain([[]] * 2), 2, model)


def test_the_docs_example_recovers_the_counts():
    page, names = (ROOT / "doc/completeness.rst").read_text(), {}
    for code in re.findall(r"^\.\. code-block:: python\n\n((?:(?: {4}.*)?\n)+)", page, re.M):
        exec(textwrap.dedent(code), names)
    counts, targets = names["counts"], names["targets"]
    found = np.histogram(targets["TRUE_FLUX"][targets["GOOD_LAE"]], names["edges"])[0]
    complete, allowed = found / counts["TRUE"], np.maximum(counts["TRUE"] / 10, 2 * counts["ERROR"])
    assert np.any((complete > 0.5) & (complete < 0.9))  # So that the weights have work to do.
    assert (abs(counts["WEIGHTED"] - counts["TRUE"]) < allowed)[complete > 0.5].all()
    assert (abs(counts["OWN_WEIGHTS"] - counts["TRUE"]) < allowed)[complete > 0.75].all()
    assert np.min(names["own"]) > 0.99 and np.max(names["own"]) < 5.01


@pytest.mark.parametrize("scope", [Scope(), BAND], ids=["default", "narrow band"])
def test_the_prediction_is_what_the_search_finds(model, scope):
    flux = np.geomspace(2.5, 12, 800)
    rows = search_unnamed(plain([lae(3.1, one, 140) for one in flux]), len(flux), model, scope)
    chance = completeness(rows, 3.1, flux, 330)
    for part in np.split(np.arange(len(flux)), 4):
        assert chance[part].mean() == pytest.approx(rows["GOOD_LAE"][part].mean(), abs=0.13)


def test_the_depth_is_the_flux_at_which_half_are_found_and_follows_the_noise(model, blank):
    limit = 10 ** (17 - blank["DEPTH_7"][0] / 1000)
    middle = (3600 + 1950 * 6.5 / 8) / LYA - 1
    assert completeness(blank[:1], middle, limit, 300) == pytest.approx(0.49, abs=0.07)
    (deep,) = search_unnamed(plain([[]], noise=0.05, continuum=0.005), 1, model)
    assert deep["DEPTH_7"] - blank["DEPTH_7"][0] == pytest.approx(1000, abs=2)
    assert dtype_of(DEPTH).itemsize < 48


@given(st.floats(1.9, 3.7), st.floats(-5, 1e6), st.floats(0, 1e5), st.floats(1, 10))
def test_a_chance_lies_between_0_and_1_and_rises_with_flux(blank, z, flux, fwhm, factor):
    faint, bright = completeness(blank[0], z, [flux, max(flux, 0) * factor], fwhm)
    assert 0 <= faint <= bright <= 1


def test_rows_of_different_searches_share_a_table_and_survive_a_file(model, good, tmp_path):
    parts = [find_laes(good), find_laes(good, lae_share=BAND.lae_share, zrange=BAND.zrange)]
    both = vstack(parts, metadata_conflicts="silent")[[7, 1]]
    both.write(tmp_path / "both.fits")
    table = Table.read(tmp_path / "both.fits")
    band, default = completeness(table, 3.1, 5, 300)
    assert band == completeness(parts[1], 3.1, 5, 300)[1] > default + 0.15
    assert completeness(table, 2.5, 100, 300) == pytest.approx([0, 1], abs=0.05)
    assert completeness(table, 3.1, 5e-17 * units.erg / units.s / units.cm**2, 300)[0] == band
    assert completeness(table, 3.1, np.ones((3, 1)), 300).shape == (3, 2)
    assert completeness(table[:0], 3.1, 5, 300).shape == (0,)


def test_no_line_is_expected_where_none_could_be_good(model):
    source = plain([[]] * 7)
    source.ivar["B"][1] = 0
    source.mask["B"][2, WAVES["B"] > 4700] = 1
    source.flux["B"][3] += 20
    source.flux["B"][4] -= 1
    fibermap = np.zeros(7, [("TARGETID", "i8"), ("COADD_FIBERSTATUS", "i4")])
    fibermap["TARGETID"], fibermap["COADD_FIBERSTATUS"][5] = np.arange(7), 1 << 9
    rows = search(source, fibermap, model, selected=np.arange(7) < 6)
    assert completeness(rows, 2.93, 100, 300) == pytest.approx([1, 0, 0, 0, 0, 0, 0], abs=0.05)
    assert completeness(rows[2], 2.8, 8, 300) == pytest.approx(
        completeness(rows[0], 2.8, 8, 300), abs=0.1
    )
    for arm in "RZ":  # A line at z = 2.4 can still be checked at [OIII], within the B arm.
        del source.flux[arm]
    (row, *_) = search_unnamed(source, 7, model)
    assert completeness(row, [2.4, 3.0], 100, 300) == pytest.approx([1, 0], abs=0.05)


def test_what_is_unknown_is_nan_and_what_is_missing_is_named(blank):
    assert np.isnan(completeness(empty_table(CATALOG, 1), 2.8, 10, 300)).all()
    assert np.isnan(completeness(blank, [np.nan, 2.8], np.ma.array([9, 9], mask=[0, 1]), 300)).all()
    joined = join(Table(blank), Table({"TARGETID": [1, 5]}), join_type="right")
    assert np.isnan(completeness(joined, 2.8, 10, 300)).tolist() == [False, True]
    with pytest.raises(LaeError, match="no column DEPTH_ZMIN"):
        completeness(Table(blank)["TARGETID", "LAE_WARN"], 2.8, 10, 300)
    with pytest.raises(LaeError, match=r"z \(3,\).* 2 rows"):
        completeness(blank, [2, 3, 4], 10, 300)


def test_a_rows_own_completeness_is_that_of_its_line(model):
    source = plain([lae(2.8, 9)] * 100 + [lae(2.8, 90), []])
    rows = search_unnamed(source, 102, model)
    good = rows[:100][rows["GOOD_LAE"][:100]]
    expected = completeness(good, good["Z_LYA"], good["LYA_FLUX"], 2.3548 * good["LYA_SIGMA"])
    assert np.median(abs(good["LYA_COMPLETENESS"] - expected)) < 0.07
    assert rows["LYA_COMPLETENESS"][100] > 0.9 and np.isnan(rows["LYA_COMPLETENESS"][101])
    source.flux["B"][100] -= 1
    flagged = measure_at(source, rows[["TARGETID"]], rows["Z_LYA"], model)[100]
    assert flagged["LAE_WARN"] == LaeWarn.BAD_CONTINUUM and flagged["LYA_COMPLETENESS"] == 0


def test_the_fit_recovers_a_known_sensitivity():
    rng, size = np.random.default_rng(0), 4000
    fields = [(name, "f8") for name in ("wave", "snr", "fwhm", "continuum_snr")]
    lines = np.zeros(size, [*fields, ("good", "?", len(LOG_PRIORS))])
    lines["wave"], lines["snr"], lines["fwhm"] = 4575, rng.uniform(2, 20, size), 300
    halves = np.array([10, 8, 6, 5, 4])
    chance = 0.9 / (1 + (halves / lines["snr"][:, None]) ** 8)
    lines["good"] = rng.random(chance.shape) < chance
    zone = fit_zone(lines, Zone())
    assert zone.half_snr == pytest.approx(halves, rel=0.04)
    assert zone.ceiling == pytest.approx(0.9, abs=0.02)


def test_a_models_stored_sensitivity_is_its_measured_one_and_reaches_the_catalog(model, tmp_path):
    blue = replace(model, submodels=model.submodels[:1])
    (zone,) = measure_sensitivity(blue, 5, 700).zones
    assert zone.half_snr[1:] == pytest.approx(model.sensitivity.zones[0].half_snr[1:], rel=0.1)

    blunt = Sensitivity((replace(zone, half_snr=tuple(10 * np.array(zone.half_snr))),))
    assert Sensitivity(**asdict(blunt)) == blunt
    save_model(tmp_path / "blunt.npz", replace(blue, sensitivity=blunt))
    models = replace(blue, sensitivity=Sensitivity((zone,))), load_model(tmp_path / "blunt.npz")
    usual, dulled = (search_unnamed(plain([[]]), 1, one)["DEPTH_4"][0] for one in models)
    assert usual - dulled == pytest.approx(1000, abs=1)
    with pytest.raises(ValueError, match="out of range"):
        Zone(ceiling=np.nan)
