"""A model file holds all that its weights depend on, and a wrong one is refused."""

import json
from dataclasses import replace

import numpy as np
import pytest

from assorted import assorted
from desi_lae_afterburner import LaeError, lines, load_model
from desi_lae_afterburner.io.model import DEFAULT_MODEL, save_model
from desi_lae_afterburner.pipeline import search_unnamed
from desi_lae_afterburner.scope import Scope
from desi_lae_afterburner.train.designs import DESIGNS
from helpers import ROOT, assert_same

FORMAT_1 = ROOT / "test/data/format1"


@pytest.fixture(scope="module")
def spectra():
    return assorted()


def edited(source, target, change):
    with np.load(source) as file:
        arrays = dict(file)
    about = json.loads(arrays["about"].item())
    change(about)
    np.savez(target, **arrays | {"about": np.bytes_(json.dumps(about))})
    return target


def test_a_format_1_model_gives_the_classes_that_its_release_gave(spectra):
    released = np.genfromtxt(
        FORMAT_1 / "classes.csv", None, delimiter=",", names=True, encoding=None
    )
    catalog = search_unnamed(spectra, len(released), load_model(FORMAT_1 / "model.npz"))
    assert len(set(released["LAE_CLASS"])) == 5
    for name in ("LAE_CLASS", "LINE_ID"):
        assert catalog[name].tolist() == released[name].tolist()
    assert catalog["LAE_PROB"] == pytest.approx(released["LAE_PROB"], abs=2e-4)
    assert catalog["Z_LYA"] == pytest.approx(released["Z_LYA"], abs=2e-6, nan_ok=True)


def test_a_format_1_model_saved_again_is_the_same_model(spectra, tmp_path):
    old = load_model(FORMAT_1 / "model.npz")
    save_model(tmp_path / "again.npz", old)
    again = load_model(tmp_path / "again.npz")
    assert again.submodels[0].spec == old.submodels[0].spec
    assert_same(search_unnamed(spectra, 240, old), search_unnamed(spectra, 240, again))


def test_a_format_1_model_serves_a_narrow_range_and_refuses_the_red_arms(spectra):
    old = load_model(FORMAT_1 / "model.npz")
    z = search_unnamed(spectra, 240, old, Scope(0.5, (2.5, 3.0)))["Z_LYA"]
    assert np.isfinite(z).sum() > 10 and np.nanmin(z) > 2.49 and np.nanmax(z) < 3.01
    with pytest.raises(LaeError, match="model.npz.*1.96-3.57.*4.4-4.6"):
        search_unnamed(spectra, 240, old, Scope(0.5, (4.4, 4.6)))


def test_the_shipped_model_has_todays_designs(model):
    assert [submodel.spec for submodel in model.submodels] == [design.spec for design in DESIGNS]


def test_the_file_and_not_the_code_decides_what_the_networks_see(model, spectra, monkeypatch):
    usual = search_unnamed(spectra, 240, model)
    monkeypatch.setitem(lines.CENTRE, "OII", 3000.0)
    assert_same(usual, search_unnamed(spectra, 240, load_model()))
    other = load_model()
    spec = other.submodels[0].spec
    backward = replace(spec.cutouts, companions=spec.cutouts.companions[::-1])
    other.submodels[0].spec = replace(spec, cutouts=backward)
    assert (search_unnamed(spectra, 240, other)["LAE_CLASS"] != usual["LAE_CLASS"]).sum() > 5


@pytest.mark.parametrize(
    ("part", "name", "value"),
    [
        ("thresholds", "min_prob", float("nan")),
        ("thresholds", "min_prob", 1.5),
        ("thresholds", "gate_snr", -1),
        ("thresholds", "finder_logit", float("inf")),
        ("calibration", "scale", 0),
        ("calibration", "shifts", [0.0]),
        ("sizes", "hidden", 20000),
    ],
)
@pytest.mark.parametrize("source", [FORMAT_1 / "model.npz", DEFAULT_MODEL], ids=["old", "shipped"])
def test_an_impossible_setting_is_refused_by_name(source, part, name, value, tmp_path):
    def change(about):
        settings = about["submodels"][-1] if "submodels" in about else about
        settings[part if part in settings else "spec"][name] = value

    with pytest.raises(LaeError, match=f"bad.npz: damaged model: .*{name}"):
        load_model(edited(source, tmp_path / "bad.npz", change))
