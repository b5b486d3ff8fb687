"""desi_lae_validate: its scope, its hosts, its test of the prediction, and the files it touches."""

import shutil

import fitsio
import numpy as np
import pytest

from desi_lae_afterburner import LaeError
from desi_lae_afterburner.io.folders import coadds_in
from desi_lae_afterburner.scripts import validate
from desi_lae_afterburner.simulate.production import FIRST_TARGETID
from helpers import beside, lae, oii_galaxy, plain, write_plain


def validated(folder, *options):
    output = folder / "validation.fits"
    assert validate.main(["--output", output, *options]) == 0
    rows = fitsio.read(output, "FIGURES")
    return output, {row["NAME"]: row for row in rows[rows["METHOD"] == "model"]}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Rows 0-99 are deep, 100-199 shallow, 200-219 have [OII], and 220-249 a bright continuum."""
    folder = tmp_path_factory.mktemp("mixed")
    source = plain([[]] * 200 + [oii_galaxy()] * 20 + [[]] * 30)
    for arm in source.flux:
        source.flux[arm][100:200] *= 3
        source.ivar[arm][100:200] /= 9
        source.flux[arm][220:] += 3
    coadd = write_plain(folder, source)
    return coadd, *validated(folder, "--coadd", coadd, "--injections", 8)


def test_lines_go_only_into_faint_spectra_with_no_line_of_their_own(mixed):
    hosts = set(fitsio.read(mixed[1], "INJECTIONS")["TARGETID"] - FIRST_TARGETID)
    assert len(hosts) > 190 and max(hosts) < 200


def test_the_selection_by_depth_does_not_overcorrect_a_deep_sample(mixed):
    lines, table = (fitsio.read(mixed[1], hdu) for hdu in ("INJECTIONS", "BY_DEPTH"))
    assert table["N"].sum() == len(lines)
    deep = lines["TARGETID"] - FIRST_TARGETID < 100
    sample = lines[deep & (lines["TRUE_FLUX"] > 8) & (lines["TRUE_FLUX"] < 22)]
    weights = []
    for line in sample[sample["GOOD_LAE"]]:
        (cell,) = table[
            (table["LIMIT_MIN"] <= line["FLUX_LIMIT"])
            & (line["FLUX_LIMIT"] < table["LIMIT_MAX"])
            & (table["FLUX_MIN"] <= line["TRUE_FLUX"])
            & (line["TRUE_FLUX"] < table["FLUX_MAX"])
        ]
        weights.append(1 / cell["GOOD_LAE_SHARE"])
    assert sum(weights) == pytest.approx(len(sample), rel=0.05)
    everywhere = lines[(lines["TRUE_FLUX"] > 8) & (lines["TRUE_FLUX"] < 22)]
    assert sample["GOOD_LAE"].mean() > 1.2 * everywhere["GOOD_LAE"].mean()


def test_the_prediction_holds_on_sound_spectra_and_fails_where_the_ivar_lies(mixed, tmp_path):
    assert mixed[2]["weighted_count_ratio"]["VALUE"] == pytest.approx(1, abs=0.08)
    curves = fitsio.read(mixed[1], "CURVES")
    bins = curves[curves["NAME"] == "prediction"]
    assert (bins["HIGH"] > bins["X_MIN"] - 0.1).all() and (bins["LOW"] < bins["X_MAX"] + 0.1).all()

    source = plain([[]] * 100)
    for arm in source.ivar:
        source.ivar[arm] *= 1.8
    _, figures = validated(tmp_path, "--coadd", write_plain(tmp_path, source), "--injections", 5)
    assert figures["weighted_count_ratio"]["HIGH"] < 0.95


def test_the_hosts_lines_beyond_the_range_do_not_lower_the_selection_function(tmp_path):
    outcomes = []
    for name, lines in {"bare": [], "elg": oii_galaxy(z=0.9, flux=40)}.items():
        coadd = write_plain(tmp_path / name, plain([lines] * 100))
        output, _ = validated(tmp_path / name, "--coadd", coadd, "--injections", 6)
        rows = fitsio.read(output, "INJECTIONS")
        marginal = rows[(rows["PREDICTED"] > 0.3) & (rows["TRUE_SNR"] < 12)]
        outcomes.append(marginal["GOOD_LAE"].sum() / marginal["PREDICTED"].sum())
    assert outcomes == pytest.approx([1, 1], abs=0.17)


def test_each_false_rate_has_the_added_lines_found_beside_it(mixed):
    figures = mixed[2]
    assert figures["false_rate_bright"]["N"] == figures["added_found_bright"]["N"] == 30
    assert figures["added_found_flipped"]["VALUE"] > 0.85
    assert figures["false_rate_sky"]["N"] == figures["added_found_sky"]["N"] == 0


def test_everything_follows_the_range_and_the_share(mixed, tmp_path):
    options = "--zrange", 3.05, 3.15, "--lae-share", 0.5, "--injections", 8
    output, _ = validated(tmp_path, "--coadd", mixed[0], *options)
    header, selection = fitsio.read_header(output), fitsio.read(output, "SELECTION")
    assert (header["LAEPRIOR"], header["ZMIN"], header["ZMAX"]) == (0.5, 3.05, 3.15)
    assert (selection["Z_MIN"][0], selection["Z_MAX"][-1]) == pytest.approx((3.05, 3.15))
    band, default = (fitsio.read(path, "INJECTIONS") for path in (output, mixed[1]))
    assert abs(band["TRUE_Z"] - 3.1).max() < 0.07
    band, default = (t["FOUND"][abs(t["TRUE_SNR"] - 4.7) < 1.2].mean() for t in (band, default))
    assert band > default + 0.15


def test_a_target_labelled_outside_the_range_is_neither_found_nor_false(tmp_path):
    coadd = write_plain(tmp_path, plain([lae(2.4), lae(3.1), [], []]))
    rows = [f"{FIRST_TARGETID + n},{row}" for n, row in enumerate(["LAE,2.4", "LAE,3.1", "NONE,"])]
    (tmp_path / "labels.csv").write_text("\n".join(["TARGETID,CLASS,Z", *rows]))
    options = "--labels", tmp_path / "labels.csv", "--zrange", 3.0, 3.2
    _, figures = validated(tmp_path, "--coadd", coadd, *options)
    assert figures["labelled_completeness"][["VALUE", "N"]].tolist() == (1, 1)
    assert figures["labelled_false_rate"]["N"] == 1 and figures["false_rate_flipped"]["N"] == 3


def test_it_replaces_only_a_validation_file(mixed, tmp_path):
    redrock = shutil.copy(beside(mixed[0], "redrock"), tmp_path / "mine.fits")
    before = redrock.read_bytes()
    with pytest.raises(LaeError, match=r"mine\.fits"):
        validate.main(["--spectra", 1, "--output", redrock])
    assert redrock.read_bytes() == before
    output = shutil.copy(mixed[1], tmp_path / "old.fits")
    assert validate.main(["--spectra", 1, "--output", output]) == 0
    assert fitsio.read_header(output)["DATA"] == "simulated spectra"


def test_linked_folders_are_followed_once_and_a_dangling_link_is_named(mixed, tmp_path):
    for name, target in {"one": mixed[0].parent, "again": mixed[0].parent, "loop": "."}.items():
        (tmp_path / name).symlink_to(target)
    assert [path.resolve() for path in coadds_in([tmp_path, mixed[0]])] == [mixed[0].resolve()]
    assert validate.main(["--coadd", tmp_path, "--spectra", 20]) == 0
    (tmp_path / "10001").symlink_to(tmp_path / "gone")
    with pytest.raises(LaeError, match="10001: a link that leads nowhere"):
        validate.main(["--coadd", tmp_path])


def test_the_prediction_holds_on_the_simulator(validation):
    rows = fitsio.read(validation, "FIGURES")
    (ratio,) = rows["VALUE"][rows["NAME"] == "weighted_count_ratio"]
    assert ratio == pytest.approx(1, abs=0.08)
    assert np.isfinite(fitsio.read(validation, "INJECTIONS")["PREDICTED"]).all()
