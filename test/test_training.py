import shutil

import fitsio
import numpy as np
import pytest

from desi_lae_afterburner import LaeError, load_model
from desi_lae_afterburner.grid import WAVE
from desi_lae_afterburner.io.model import DEFAULT_MODEL
from desi_lae_afterburner.pipeline import search_unnamed
from desi_lae_afterburner.scripts import simulate as simulate_script
from desi_lae_afterburner.scripts import train, validate
from desi_lae_afterburner.simulate import sources
from desi_lae_afterburner.simulate.conditions import FLAWLESS
from desi_lae_afterburner.simulate.production import FIRST_TARGETID
from desi_lae_afterburner.simulate.sample import simulate
from desi_lae_afterburner.spectra import read_all
from desi_lae_afterburner.train.recipe import Recipe
from desi_lae_afterburner.train.user_examples import is_held_out
from desi_lae_afterburner.validate.estimates import share
from helpers import C_KMS, LYA, lae, plain, write_plain


def test_the_shipped_model_is_small_and_made_by_the_default_recipe(model):
    assert DEFAULT_MODEL.stat().st_size < 5e6
    assert {name: model.recipe[name] for name in vars(Recipe())} == vars(Recipe())
    assert model.recipe["real_examples"] == 0


def test_simulated_noise_matches_its_ivar_and_lines_their_truth():
    sample = simulate(np.random.default_rng(1), ["lae"] * 300, conditions=FLAWLESS)
    block, truth = read_all(sample.source, np.arange(300)), sample.truth
    assert np.median(
        np.std(np.diff(block.flux) * np.sqrt(block.ivar[:, 1:] / 2), axis=1)
    ) == pytest.approx(1, abs=0.03)
    offsets = abs(WAVE / (LYA * (1 + truth["Z_LYA"][:, None])) - 1) * C_KMS
    inside, beside = offsets < 1200, (offsets > 1200) & (offsets < 2400)
    summed = 0.8 * ((block.flux * inside).sum(axis=1) - (block.flux * beside).sum(axis=1))
    assert np.median((summed / truth["LYA_FLUX"])[truth["LYA_SNR"] > 15]) == pytest.approx(
        1, abs=0.06
    )


def test_no_kind_of_source_has_its_own_depth_or_coverage():
    def summary(kind):
        source = simulate(np.random.default_rng(len(kind)), [kind] * 250).source
        ivar = source.ivar["B"]
        return np.median(np.log10(ivar.max(axis=1) + 1e-9)), np.mean((ivar == 0).mean(axis=1) > 0.2)

    depths, cut = np.array([summary(kind) for kind in ("lae", "elg", "oii", "cosmic")]).T
    assert np.ptp(depths) < 0.25 and np.ptp(cut) < 0.1 and cut.min() > 0.05


def test_every_kind_is_finite():
    source = simulate(np.random.default_rng(2), list(sources.KINDS) * 40).source
    assert all(
        np.isfinite(array).all() for part in (source.flux, source.ivar) for array in part.values()
    )


def test_a_seed_fixes_a_mock_and_an_existing_folder_is_safe(tmp_path):
    for name in "ab":
        simulate_script.main([tmp_path / name, "--pixels", 1, "--rows", 3, "--grouping", "tile"])
    one, other = (next((tmp_path / name).rglob("coadd-*")).read_bytes() for name in "ab")
    assert one == other
    with pytest.raises(LaeError, match="not empty"):
        simulate_script.main([tmp_path / "a"])


def test_training_from_nothing_learns_and_is_repeatable(tmp_path):
    for name in "ab":
        train.main(["--output", tmp_path / name, "--spectra", 6000, "--epochs", 5, "--mp", 2])
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    chances = search_unnamed(plain([lae(), []] * 20), 40, load_model(tmp_path / "a"))["LAE_PROB"]
    assert np.median(chances[::2]) > 0.5 and chances[1::2].max() < 0.1


def test_tuning_records_what_it_chose(tmp_path, caplog):
    train.main(["--output", tmp_path / "m", "--spectra", 1000, "--epochs", 1, "--tune", 3])
    recipe = load_model(tmp_path / "m").recipe
    trials = [record.args[2:] for record in caplog.records if record.msg.startswith("Trial")]
    assert len(trials) == recipe["tuning_trials"] == 3
    assert min(trials, key=lambda trial: trial[0])[1].items() <= recipe.items()


def haunted(seed, size):
    """Rows with a ghost (a line and a dip 24 Å to its red), with a true LAE, or with nothing."""
    rng = np.random.default_rng(seed)
    kinds = rng.choice(["ghost", "lae", "empty"], size, p=[0.3, 0.2, 0.5])
    waves, fluxes = rng.uniform(4200, 5400, size), rng.uniform(12, 30, size)
    lines = {
        "ghost": lambda w, f: [(w, 130, f), (w + 24, 130, -0.4 * f)],
        "lae": lambda w, f: [(w, 130, f)],
        "empty": lambda w, f: [],
    }
    return plain([lines[k](w, f) for k, w, f in zip(kinds, waves, fluxes)], seed), kinds, waves


def test_fine_tuning_cuts_a_new_artefact_fivefold_and_holds_completeness(model, tmp_path):
    source, kinds, waves = haunted(1, 1200)
    coadd = write_plain(tmp_path, source)
    graded = [n for n in range(900) if kinds[n] != "empty"]  # Some ghosts and LAEs stay unlabelled.
    rows = [
        f"{FIRST_TARGETID + n},{'LAE' if kinds[n] == 'lae' else 'NONE'},{waves[n] / LYA - 1}"
        for n in graded
    ]
    (tmp_path / "labels.csv").write_text("\n".join(["TARGETID,CLASS,Z", *rows]))
    options = [
        "--backgrounds",
        coadd.parent,
        "--labels",
        tmp_path / "labels.csv",
        "--spectra",
        15000,
    ]
    train.main([*options, "--output", tmp_path / "tuned.npz"])
    tuned = load_model(tmp_path / "tuned.npz")
    assert tuned.recipe["base"]["checksum"] == model.checksum and "held_out" in tuned.recipe

    source, kinds, _ = haunted(2, 1000)
    before, after = (search_unnamed(source, 1000, m)["LAE_CLASS"] == "LAE" for m in (model, tuned))
    assert before[kinds == "ghost"].mean() > 0.5
    assert after[kinds == "ghost"].sum() * 5 <= before[kinds == "ghost"].sum()
    assert after[kinds == "lae"].mean() >= before[kinds == "lae"].mean() - 0.03
    sample = simulate(np.random.default_rng(3), ["lae"] * 1000)
    clear = sample.truth["LYA_SNR"] > 7
    before, after = (
        np.isfinite(search_unnamed(sample.source, 1000, m)["Z_LYA"])[clear].mean()
        for m in (model, tuned)
    )
    assert after >= before - 0.02


def test_a_fifth_of_the_targets_are_held_out_whatever_their_numbering():
    for step in (1, 5, 1 << 22):
        assert is_held_out(FIRST_TARGETID + step * np.arange(5000)).mean() == pytest.approx(
            0.2, abs=0.02
        )


def figures_of(path):
    return {(row["NAME"], row["METHOD"]): row for row in fitsio.read(path, "FIGURES")}


def test_validation_on_simulations_beats_the_matched_filter(validation):
    figures = figures_of(validation)
    assert figures["completeness_above_7", "model"]["VALUE"] > 0.93
    assert figures["z_nmad", "model"]["HIGH"] < figures["z_nmad", "matched_filter"]["LOW"]
    assert (
        figures["labelled_purity", "model"]["LOW"]
        > figures["labelled_purity", "matched_filter"]["HIGH"]
    )
    assert figures["false_rate_flipped", "model"]["VALUE"] < 0.002
    assert all(row["LOW"] <= row["VALUE"] <= row["HIGH"] for row in figures.values() if row["N"])
    assert {"roc", "calibration", "completeness_fwhm"} <= set(
        fitsio.read(validation, "CURVES")["NAME"]
    )


def test_the_selection_function_counts_every_injection(validation):
    selection, injections = (
        fitsio.read(validation, "SELECTION"),
        fitsio.read(validation, "INJECTIONS"),
    )
    assert selection["N"].sum() == len(injections)
    assert np.nansum(selection["N"] * selection["COMPLETENESS"]) == pytest.approx(
        injections["FOUND"].sum()
    )
    assert np.nanmean(selection["COMPLETENESS"][selection["FLUX_MAX"] < 1]) < 0.1
    assert np.nanmean(selection["COMPLETENESS"][selection["FLUX_MIN"] > 60]) > 0.8


def test_validation_sees_false_lines_in_sky_fibers_and_flipped_spectra(tmp_path, capsys):
    rows = [lae()] * 10 + [lae(flux=-25)] * 20 + [lae()] * 4 + [[]] * 66
    coadd = write_plain(tmp_path, plain(rows))
    with fitsio.FITS(coadd, "rw") as file:
        file["FIBERMAP"].write_column(
            "OBJTYPE", np.array(["TGT"] * 30 + ["SKY"] * 20 + ["TGT"] * 50)
        )
    labels = [f"{FIRST_TARGETID + n},{'LAE' if n < 8 else 'NONE'},2.8" for n in range(12)]
    (tmp_path / "labels.csv").write_text("\n".join(["TARGETID,CLASS,Z", *labels]))
    before = shutil.copy(coadd, tmp_path / "before").read_bytes()
    validate.main(
        [
            "--specprod",
            tmp_path,
            "--labels",
            tmp_path / "labels.csv",
            "--output",
            tmp_path / "v.fits",
        ]
    )
    names = ("false_rate_sky", "false_rate_flipped", "labelled_purity", "labelled_completeness")
    assert [figures_of(tmp_path / "v.fits")[name, "model"]["VALUE"] for name in names] == [
        0.2,
        0.2,
        0.8,
        1,
    ]
    assert "purity needs" in capsys.readouterr().out and coadd.read_bytes() == before


def test_an_interval_is_wilsons():
    assert share(np.arange(100) < 50) == pytest.approx((0.5, 0.4502, 0.5498, 100), abs=1e-4)
