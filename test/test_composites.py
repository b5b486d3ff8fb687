"""Composites that do not mislead: their bins, lone lines, other ranges and other inputs."""

import shutil

import numpy as np
import pytest
from astropy.table import Table
from desispec.io import read_spectra

from desi_lae_afterburner import LaeError, LaeWarn, find_laes, measure_lya
from desi_lae_afterburner.datamodel.columns import empty_table
from desi_lae_afterburner.datamodel.merged import CANDIDATES
from desi_lae_afterburner.io.stacks import read_stacks
from desi_lae_afterburner.scripts import stack
from desi_lae_afterburner.spectra import read_all
from desi_lae_afterburner.stack import stacking
from desi_lae_afterburner.stack.bins import bins_of
from desi_lae_afterburner.stack.composite import Composite
from desi_lae_afterburner.stack.template import make_template
from helpers import LYA, WAVES, lae, plain, search_file, write_plain


def composite_of(source, z, clip=True):
    total = Composite(len(z), np.random.default_rng(0))
    total.add(read_all(source, np.arange(len(z))), z, np.zeros(len(z)), 1 + z, np.ones(len(z)))
    return total.table(clip)


def line_flux(table, rest, reach=3.0):
    """Above the continuum."""
    offset = abs(table["WAVE"] - rest)
    level = table["FLUX"][(offset > 8) & (offset < 30)].mean()
    return 0.25 * (table["FLUX"][offset < reach] - level).sum()


def members(rows, column, edges=None):
    return [np.flatnonzero(inside).tolist() for inside in bins_of(rows, column, edges).values()]


@pytest.mark.parametrize(
    ("column", "values", "count"),
    [
        ("HEALPIX", 10000 + np.arange(32) % 4, 4),
        ("HEALPIX", 10000 + np.arange(32), 4),
        ("TARGETID", 39627000000000001 + np.arange(32), 4),
        ("Z_LYA", 3.1 + 1e-6 * np.arange(32), 4),
        ("LYA_SNR", np.full(32, 7.5), 1),
    ],
)
def test_close_values_get_bins_of_their_own(column, values, count):
    rows = empty_table(CANDIDATES, len(values))
    rows[column] = values
    bins = members(rows, column)
    assert len(bins) == count and sorted(sum(bins, [])) == list(range(len(values)))


@pytest.mark.parametrize(
    "column", ["LYA_EW", "LYA_EW_LIMIT", "CIV_LYA_RATIO", "FLUX_G", "ZWARN_RR", "TILEID", "SURVEY"]
)
def test_an_unmeasured_value_is_in_no_bin(column, caplog):
    rows = empty_table(CANDIDATES, 9)
    with pytest.raises(LaeError, match="measured for none"):
        members(rows, column)
    rows[column][:6], rows["LYA_EW_IVAR"][:6] = 1 + np.arange(6), 1
    assert sorted(sum(members(rows, column), [])) == list(range(6))
    assert f"3 targets with no measured {column}" in caplog.text
    if column != "SURVEY":
        assert members(rows, column, [-5, 3, 5]) == [[0, 1], [2, 3, 4]]
        assert "1 beyond the edges" in caplog.text


def test_a_measured_zero_is_in_a_bin():
    rows = empty_table(CANDIDATES, 2)
    rows["CIV_FLUX_IVAR"] = 1
    assert members(rows, "CIV_FLUX", [-1, 1]) == members(rows, "LAE_WARN") == [[0, 1]]
    assert members(rows, "ZMAX") == members(rows, "LAE_CLASS") == [[0, 1]]


def test_a_forced_target_counts_by_its_deepest_row_and_not_its_luckiest():
    rows = empty_table(CANDIDATES, 4)
    rows["TARGETID"], rows["LINE_STAGE"] = [1, 1, 2, 3], "FORCED"
    rows["LYA_BOXFLUX_IVAR"], rows["LAE_PRIMARY"] = [1, 4, 2, 3], [True, False, True, True]
    rows["LAE_WARN"][2:] = LaeWarn.MAYBE_AGN, LaeWarn.BAD_FIBER
    assert stacking.choose(rows, ["FORCED"], False)["LYA_BOXFLUX_IVAR"].tolist() == [4, 2]


@pytest.mark.parametrize("size", [2, 5, 40])
def test_no_single_spectrum_makes_a_line_and_real_lines_keep_their_flux(size):
    rng = np.random.default_rng(size)
    z, flux = rng.uniform(2.3, 2.9, size), 30 + 30 * rng.lognormal(0, 1, size)
    rows = [[*lae(*a), (1640.4 * (1 + a[0]), 80, 0.2 * a[1])] for a in zip(z, flux)]
    strays = [(1721, 10, 300), (2372, 400, 900), (1400, 60, -200)]
    rows[0] += [(rest * (1 + z[0]), sigma, stray) for rest, sigma, stray in strays]
    if size > 10:  # Two that coincide are still no line; three active nuclei's CIV is one.
        rows[1].append((1721 * (1 + z[1]), 60, 100))
        for n in (2, 3, 4):
            rows[n].append((1549.5 * (1 + z[n]), 300, 60))
    source = plain(rows, noise=0.3)
    for arm in source.flux.values():
        arm[0] += 20  # Leaving so bright a spectrum out would make a dip.
    clipped, raw = composite_of(source, z), composite_of(source, z, clip=False)
    noise = 0.3 * np.sqrt(0.8 * 6 * 3.6 / size)
    for rest, _, _ in strays:
        assert abs(line_flux(raw, rest)) > 15 * noise > 5 * abs(line_flux(clipped, rest))
        assert clipped["NCLIPPED"][abs(clipped["WAVE"] - rest).argmin()] >= 1
    assert line_flux(clipped, LYA) == pytest.approx(flux.mean(), abs=3 * noise)
    for rest in (LYA, 1549.5, 1640.4):
        assert line_flux(clipped, rest) == pytest.approx(line_flux(raw, rest), abs=0.5 * noise)
    assert not raw["NCLIPPED"].any() and (clipped["NCLIPPED"] > 0).mean() < 0.04


@pytest.mark.parametrize("zrange", [(4.45, 4.55), (6.5, 7.0), (1.96, 7.0)])
def test_composites_and_templates_follow_the_range(zrange):
    z = np.linspace(*zrange, 6).clip(2, 6.95)
    table = composite_of(plain([lae(each, 50) for each in z], noise=0.1), z)
    assert line_flux(table, LYA) == pytest.approx(50, rel=0.02)
    assert table["WAVE"][0] == pytest.approx(3600 / (1 + z.max()), abs=0.5)
    template = make_template(table, zrange)
    assert template.redshifts[[0, -1]] == pytest.approx(zrange, abs=0.003)
    assert template.wave[0] * (1 + template.redshifts[-1]) < WAVES["B"][0]
    assert template.wave[-1] * (1 + template.redshifts[0]) > WAVES["Z"][-1]
    assert template.wave[template.basis[0].argmax()] == pytest.approx(LYA, abs=0.3)


def test_bins_and_a_template_need_one_reading(merged, composite, tmp_path, monkeypatch):
    read = []
    monkeypatch.setattr(
        stacking, "read_all", lambda c, rows: read.extend(rows) or read_all(c, rows)
    )
    options = ["--bin-by", "Z_LYA", "--template", tmp_path / "t.fits"]
    stack.main([merged, "--output", tmp_path / "s.fits", *options])
    stacks = read_stacks(tmp_path / "s.fits")
    assert len(stacks) == 4
    assert len(read) == sum(one.size for one in stacks) == read_stacks(composite)[0].size


def test_a_single_catalog_and_a_saved_table_can_be_stacked(good, tmp_path):
    search_file(good, tmp_path / "catalog.fits")
    find_laes(good).write(tmp_path / "from-path.fits")
    find_laes(read_spectra(str(good))).write(tmp_path / "from-memory.fits")
    tables = []
    for name, more in (("catalog", []), ("from-path", []), ("from-memory", ["--coadd", good])):
        stack.main([tmp_path / f"{name}.fits", "--output", tmp_path / "s.fits", *more])
        (result,) = read_stacks(tmp_path / "s.fits")
        assert result.size == 3
        tables.append(result.table["FLUX"])
    assert np.allclose(tables[1:], tables[0], atol=1e-5)


def test_forced_rows_too_faint_to_find_stack_to_their_true_flux(tmp_path):
    z = np.random.default_rng(1).uniform(2.2, 3.4, 60)
    coadd = write_plain(tmp_path, plain([lae(each, 2.5) for each in z], continuum=0))
    table = measure_lya(coadd, z)
    assert table["GOOD_LAE"].sum() < 6
    table.write(tmp_path / "forced.fits")
    stack.main([tmp_path / "forced.fits", "--output", tmp_path / "s.fits", "--redshift", "Z_LYA"])
    (result,) = read_stacks(tmp_path / "s.fits")
    assert (result.label, result.norm, result.size) == ("FORCED", "none", 60)
    dust = 10 ** (0.4 * 3.9 * Table.read(coadd, "FIBERMAP")["EBV"].mean())
    assert line_flux(result.table, LYA, 1.5) == pytest.approx(2.5 * dust, abs=0.6)


def test_the_stack_replaces_only_its_own_kinds_of_file(merged, good, composite, tmp_path):
    coadd, own = shutil.copy(good, tmp_path), shutil.copy(composite, tmp_path)
    (tmp_path / "holiday.png").write_bytes(b"\x89PNG of somebody else")
    (tmp_path / "link.fits").symlink_to(tmp_path / "new.fits")
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.exists()}
    for options in (
        ["--output", coadd],
        ["--output", tmp_path / "holiday.fits"],
        ["--output", tmp_path / "s.png"],
        ["--output", tmp_path / "s.fits", "--template", coadd],
        ["--output", tmp_path / "s.fits", "--template", own],
        ["--output", tmp_path / "new.fits", "--template", tmp_path / "link.fits"],
        ["--output", tmp_path / "new.fits", "--template", tmp_path / "x/../new.fits"],
        ["--output", "."],
    ):
        with pytest.raises(LaeError, match="will not be replaced|one file|is a folder"):
            stack.main([merged, *options])
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    for _ in range(2):
        stack.main([merged, "--output", own, "--template", tmp_path / "t.fits"])


@pytest.mark.parametrize("column", ["DEPTH_1", "DEPTH_CEILING"])
def test_an_unmeasured_depth_is_in_no_bin(column):
    rows = empty_table(CANDIDATES, 3)
    rows[column][1:], rows["DEPTH_ZMIN"][1:] = 900, 2
    assert members(rows, column) == [[1, 2]]
