import os
import re
import shutil
import sys
from pathlib import Path

import fitsio
import numpy as np
import pytest
from astropy.table import Table
from desiutil.dust import dust_transmission
from hypothesis import given
from hypothesis import strategies as st
from redrock import templates

from desi_lae_afterburner import LaeError
from desi_lae_afterburner.io.production import CoaddKey
from desi_lae_afterburner.io.stacks import Template, read_stacks, write_template
from desi_lae_afterburner.scripts import afterburner, stack, zcatalog
from desi_lae_afterburner.spectra import Block, read_all
from desi_lae_afterburner.stack import composite as composites
from helpers import C_KMS, LYA, ROOT, WAVES, gaussian, lae, plain, run, write_plain


def stacked(block, z, ebv=0.0, seed=0):
    z = np.broadcast_to(z, len(block.flux)).astype(float)
    total = composites.Composite(len(z), np.random.default_rng(seed))
    total.add(block, z, np.full(len(z), ebv), 1 + z, np.ones(len(z)))
    return total.table()


def line_flux(table, rest, reach=3.0):
    near = table[abs(table["WAVE"] - rest) < reach]
    return 0.25 * near["FLUX"].sum()


def search_and_merge(root, output):
    afterburner.main(["--healpix", "all", "--specprod", root])
    zcatalog.main(["--specprod", root, "--output", output])
    return output


@given(st.floats(1.97, 4.0), st.floats(20, 200), st.floats(0, 0.5))
def test_stacking_conserves_flux_and_undoes_dust(z, sigma_kms, ebv):
    lines = [
        (rest * (1 + z), sigma_kms, 10 * dust_transmission(rest * (1 + z), ebv))
        for rest in (1549, 1908)
    ]
    table = stacked(read_all(plain([lines], continuum=0, noiseless=True), np.arange(1)), z, ebv)
    for rest in (1549, 1908):
        near = table[abs(table["WAVE"] - rest) < 8]
        assert line_flux(table, rest, 8) == pytest.approx(10, rel=2e-3)
        assert np.average(near["WAVE"], weights=near["FLUX"]) == pytest.approx(rest, abs=0.02)


def test_masked_pixels_do_not_dilute_a_composite():
    source = plain([[]] * 2, continuum=1, noiseless=True)
    source.mask["B"][0, 500:900:3] = source.mask["R"][1] = 1
    table = stacked(read_all(source, np.arange(2)), 2.5)
    assert table["FLUX"] == pytest.approx(3.5, rel=1e-4) and set(table["NSPEC"]) == {1, 2}


@pytest.mark.parametrize("most_groups", [1000, 30])
def test_bootstrap_errors_match_the_scatter_between_samples(monkeypatch, most_groups):
    monkeypatch.setattr(composites, "_MOST_GROUPS", most_groups)
    tables = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        noise = rng.uniform(0.3, 1, (80, 1)).astype("f4")
        block = Block(noise * rng.standard_normal((80, 7781), "f4"), np.tile(noise**-2, 7781))
        table = stacked(block, rng.uniform(2, 3.5, 80), seed=seed)
        tables.append(table[(table["WAVE"] > 1250) & (table["WAVE"] < 2100)])
    tables = np.array(tables)
    assert np.sqrt(
        tables["FLUX"].var(axis=0, ddof=1).mean() / np.mean(1 / tables["FLUX_IVAR"])
    ) == pytest.approx(1, abs=0.05)


def test_a_line_of_two_percent_of_lya_is_recovered(tmp_path):
    rng = np.random.default_rng(4)
    z, flux = rng.uniform(2.3, 3.5, 400), rng.uniform(25, 80, 400)
    weak = 1640.42 * (1 + z) / (1 + 205 / C_KMS)
    write_plain(
        tmp_path,
        plain([lae(*a) + [(w, 80, 0.02 * a[1])] for *a, w in zip(z, flux, weak)], continuum=0),
    )
    stack.main([search_and_merge(tmp_path, tmp_path / "c.fits"), "--output", tmp_path / "s.fits"])
    (result,) = read_stacks(tmp_path / "s.fits")
    near = result.table[abs(result.table["WAVE"] - 1640.42) < 1.6]
    error = 0.25 * np.sqrt(np.sum(1 / near["FLUX_IVAR"]))
    assert line_flux(result.table, LYA + 0.8, 4) == pytest.approx(1, abs=0.02)
    assert (
        line_flux(result.table, 1640.42, 1.6) == pytest.approx(0.02, abs=2.5 * float(error))
        and error < 0.002
    )
    assert result.size > 390 and (tmp_path / "s.png").read_bytes().startswith(b"\x89PNG")


def test_each_target_is_stacked_once_from_its_best_row(tmp_path):
    for program, flux in (("dark", 90), ("bright", 30)):
        write_plain(
            tmp_path, plain([lae(flux=flux)], continuum=0), CoaddKey("healpix", 1, "main", program)
        )
        afterburner.main(["--healpix", 1, "--specprod", tmp_path, "--program", program])
    stack.main(
        [
            search_and_merge(tmp_path, tmp_path / "c.fits"),
            "--output",
            tmp_path / "s.fits",
            "--norm",
            "none",
        ]
    )
    (result,) = read_stacks(tmp_path / "s.fits")
    assert result.size == 1 and 90 < line_flux(result.table, LYA + 0.8) < 115


def test_bins_share_out_the_sample(merged, tmp_path):
    rows = fitsio.read(merged, "LAE_CANDIDATES")
    rows = rows[
        (rows["LAE_WARN"] == 0) & (rows["LYA_BOXFLUX"] * np.sqrt(rows["LYA_BOXFLUX_IVAR"]) > 2)
    ]
    options = [merged, "--output", tmp_path / "s.fits", "--class", "lae", "agn", "--bin-by"]
    stack.main([*options, "z_lya", "--edges", 1.9, 2.8, 3.6])
    assert [s.size for s in read_stacks(tmp_path / "s.fits")] == [
        np.sum(rows["Z_LYA"] < 2.8),
        np.sum(rows["Z_LYA"] >= 2.8),
    ]
    stack.main([*options, "LAE_CLASS"])
    assert [s.label for s in read_stacks(tmp_path / "s.fits")] == [
        "LAE_CLASS = LAE",
        "LAE_CLASS = AGN",
    ]
    for more, cause in (
        (["COLOR"], "no column COLOR"),
        (["Z_LYA", "--edges", 5, 6], "no candidates"),
    ):
        with pytest.raises(LaeError, match=cause):
            stack.main([*options, *more])


def test_a_users_own_selection_can_be_stacked(merged, tmp_path):
    table = Table.read(merged, "LAE_CANDIDATES")
    table[table["GOOD_LAE"] & (table["LYA_SNR"] > 8)][:5].write(tmp_path / "mine.fits")
    stack.main([tmp_path / "mine.fits", "--output", tmp_path / "s.fits"])
    assert read_stacks(tmp_path / "s.fits")[0].size == 5


def test_the_manuals_steps_make_redrock_use_the_template(real, composite, tmp_path):
    """DESI's folder loads only what its list names, and that list may lack a last newline."""
    wave = np.arange(1300, 10000, 0.8)
    lines = [
        [(3727.09, 0.45), (3729.88, 0.55)],
        [(4862.7, 0.35), (6564.6, 1)],
        [(4960.3, 0.33), (5008.2, 1)],
    ]
    basis = [sum(gaussian(wave, rest, 70, flux) for rest, flux in group) for group in lines]
    basis += [(wave / 4000) ** slope / 100 for slope in (-2, 0, 1)]
    low = Template(wave, np.array(basis), 10 ** np.arange(0, 0.42, 3e-4) - 1)
    write_template(tmp_path / "desi/rrtemplate-GALAXY-LOW-v1.fits", low, "LOW")
    (tmp_path / "desi/templates-default.txt").write_text("rrtemplate-GALAXY-LOW-v1.fits")
    shutil.copy(composite.with_name("template.fits"), tmp_path / "rrtemplate-lae.fits")
    manual = (ROOT / "doc/science.rst").read_text()
    (steps,) = re.findall(r"^ {4}cp .*\n(?: {4}.*\n)+", manual, re.M)
    env = {**os.environ, "RR_TEMPLATE_DIR": str(tmp_path / "desi")}
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    for name, z in (("special-dark-27247", 3.149), ("4-80613-thru20210324", 0.369)):
        shutil.rmtree(tmp_path / "templates", ignore_errors=True)
        shutil.copyfile(real / f"coadd-{name}.fits", tmp_path / "coadd.fits")
        result = run(["bash", "-ec", steps.strip() + " --mp 1"], env=env, cwd=tmp_path)
        assert result.returncode == 0, result.stdout + result.stderr
        (fit,) = fitsio.read(tmp_path / "redrock.fits", "REDSHIFTS")
        assert fit["Z"] == pytest.approx(z, abs=0.003)
        assert fit["SUBTYPE"].strip() == ("LAE" if z > 2 else "LOW")


def test_the_template_covers_every_camera_at_every_redshift(composite):
    template = templates.Template(str(composite.with_name("template.fits")))
    assert template.wave[0] * (1 + template.redshifts[-1]) < WAVES["B"][0]
    assert template.wave[-1] * (1 + template.redshifts[0]) > WAVES["Z"][-1]
    assert (
        template.wave[template.flux[0].argmax()] == pytest.approx(LYA, abs=0.3)
        and template.flux.min() >= 0
    )
