"""find_laes and measure_lya on each kind of object in which users hold spectra."""

from types import SimpleNamespace

import numpy as np
import pytest
from astropy import units
from astropy.nddata import StdDevUncertainty, VarianceUncertainty
from astropy.table import Table, join
from astropy.utils.masked import Masked
from desispec.coaddition import coadd_cameras
from desispec.io import read_spectra
from desispec.spectra import Spectra

from desi_lae_afterburner import LaeError, find_laes, measure_lya
from desi_lae_afterburner.io.redrock import read_oii_snr
from helpers import LSF, LYA, assert_same, beside

specutils = pytest.importorskip("specutils")
DESI_UNIT = units.Unit("1e-17 erg / (s cm2 AA)")
REDROCK = ["Z_RR", "ZWARN_RR", "SPECTYPE_RR", "DELTACHI2_RR"]


@pytest.fixture
def spectra(good):
    return read_spectra(str(good), single=True)


@pytest.fixture(scope="module")
def brz(good):
    return coadd_cameras(read_spectra(str(good)))


@pytest.fixture
def redrock(good):
    return Table.read(beside(good, "redrock"), "REDSHIFTS")


def assert_same_laes(table, expected, rel=0.03):
    laes = expected["GOOD_LAE"]
    assert table["GOOD_LAE"].tolist() == laes.tolist()
    assert table["Z_LYA"][laes].data == pytest.approx(expected["Z_LYA"][laes], abs=1e-4)
    assert table["LYA_FLUX"][laes].data == pytest.approx(expected["LYA_FLUX"][laes], rel=rel)
    assert table["LYA_SNR"][laes].data == pytest.approx(expected["LYA_SNR"][laes], rel=rel)


def retrieved(brz, leave_out=(), lsf_sigma=None):
    """What sparclclient makes of the server's answer."""
    results = pytest.importorskip("sparcl.Results")
    lsf_sigma = lsf_sigma or 0.8 * np.sqrt(LSF @ (np.arange(11) - 5) ** 2)
    records = [
        {
            "_dr": "DESI-DR1",
            "specid": int(row["TARGETID"]),
            "ra": float(row["TARGET_RA"]),
            "wavelength": brz.wave["brz"],
            "wave_sigma": np.full(len(brz.wave["brz"]), lsf_sigma),
            **{name: getattr(brz, name)["brz"][n] for name in ("flux", "ivar", "mask")},
        }
        for n, row in enumerate(brz.fibermap)
    ]
    records = [{k: v for k, v in record.items() if k not in leave_out} for record in records]
    flux = "1e-17 erg cm-2 s-1 AA-1"
    unit_of = {"flux": flux, "wavelength": "AA", "wave_sigma": "AA", "ra": "deg"}
    client = SimpleNamespace(fields=SimpleNamespace(_science_name=lambda name, release: name))
    return results.Retrieved([{"status": {}, "UNITS": {"DESI-DR1": unit_of}}, *records], client)


def test_a_path_gives_the_commands_catalog(good, expected):
    for path in (good, str(good)):
        assert_same(expected, find_laes(path))


def test_the_range_and_the_share_are_followed_and_recorded(good):
    table = find_laes(good, lae_share=0.5, zrange=(2.7, 2.9))
    assert np.flatnonzero(table["GOOD_LAE"]).tolist() == [0]
    assert [table.meta[key] for key in ("LAEPRIOR", "ZMIN", "ZMAX")] == [0.5, 2.7, 2.9]


def test_a_left_joined_redrock_table_gives_no_row_anothers_redshift(spectra, redrock, expected):
    joined = join(spectra.fibermap[["TARGETID"]], redrock[:3], join_type="left")
    for redshifts in (joined, joined[::-1]):
        table = find_laes(spectra, redshifts)
        assert table["Z_RR"][:3].tolist() == expected["Z_RR"][:3].tolist()
        assert np.isnan(table["Z_RR"][3:]).all() and (table["ZWARN_RR"][3:] == -1).all()
        assert set(table["SPECTYPE_RR"][3:]) == {"NONE"}


@pytest.mark.parametrize("masked", [np.ma.array, Masked])
@pytest.mark.parametrize("part", ["flux", "ivar"])
def test_what_lies_under_a_mask_does_not_count(spectra, masked, part):
    hidden = np.zeros(spectra.flux["b"].shape, bool)
    hidden[0] = abs(spectra.wave["b"] - LYA * 3.8) < 20
    arrays = getattr(spectra, part)
    arrays["b"] = masked(arrays["b"], mask=hidden)
    assert np.flatnonzero(find_laes(spectra)["GOOD_LAE"]).tolist() == [2, 4]


def test_a_missing_ebv_is_reported(spectra, caplog):
    spectra.fibermap["EBV"] = 0.1
    corrected = find_laes(spectra)["LYA_LOGLUM"]
    assert "EBV" not in caplog.text
    spectra.fibermap["EBV"] = np.ma.array([0.1] * 6, mask=[1, 0, 0, 0, 0, 0])
    luminosity = find_laes(spectra)["LYA_LOGLUM"]
    assert "no EBV for 1 of the lines" in caplog.text
    assert luminosity[0] < corrected[0] - 0.1 and luminosity[2] == corrected[2]
    del spectra.fibermap["EBV"]
    find_laes(spectra)
    assert "no EBV for 3 of the lines" in caplog.text


def test_a_target_seen_twice_keeps_both_rows(spectra, redrock, expected):
    spectra.fibermap["TARGETID"][2] = spectra.fibermap["TARGETID"][0]
    table = find_laes(spectra, redrock[[5, 4, 3, 1, 0]])
    assert_same_laes(table, expected, rel=1e-5)
    assert table["SPECTRUM_ROW"].tolist() == list(range(6))
    assert table["Z_RR"][2] == table["Z_RR"][0] == expected["Z_RR"][0]
    redrock["TARGETID"], redrock["Z"] = spectra.fibermap["TARGETID"], np.arange(6.0)
    assert find_laes(spectra, redrock)["Z_RR"].tolist() == list(range(6))
    with pytest.raises(LaeError, match="is repeated"):
        find_laes(spectra, redrock[::-1])


@pytest.mark.parametrize("part", [slice(None), slice(100, 7700)])
def test_one_band_on_the_grid_works_under_any_name(brz, expected, part):
    arrays = [{"coadd": a["brz"][..., part]} for a in (brz.wave, brz.flux, brz.ivar, brz.mask)]
    table = find_laes(Spectra(["coadd"], *arrays))
    assert_same_laes(table, expected)
    assert table["TARGETID"].tolist() == list(range(6))


def test_specutils_lists_of_cameras_give_the_files_catalog(good, spectra, expected):
    assert_same(expected, find_laes(spectra.to_specutils()), but=REDROCK, rtol=1e-4)


@pytest.mark.parametrize("unit", ["erg / (s cm2 nm)", "uJy"])
@pytest.mark.parametrize(("kind", "power"), [(StdDevUncertainty, 1), (VarianceUncertainty, 2)])
def test_a_specutils_spectrum_may_have_any_units(brz, expected, unit, kind, power):
    wave = brz.wave["brz"] * units.AA
    flux, sigma = (
        (values * DESI_UNIT).to(unit, units.spectral_density(wave))
        for values in (brz.flux["brz"][0], brz.ivar["brz"][0] ** -0.5)
    )
    spectrum = specutils.Spectrum(
        flux=flux, spectral_axis=wave.to("nm"), uncertainty=kind(sigma**power), redshift=0.3
    )
    assert_same_laes(find_laes(spectrum), expected[:1])


@pytest.mark.parametrize("form", ["results", "records", "Spectrum", "collection", "SpectrumList"])
def test_sparcls_results_work_in_each_of_their_forms(brz, expected, form):
    results, convert = retrieved(brz), pytest.importorskip("sparcl.specutils")
    spectra = {
        "results": lambda: results,
        "records": lambda: results.records,
        "Spectrum": results.to_specutils,
        "collection": lambda: convert.to_Spectrum(results, collection=True),
        "SpectrumList": lambda: convert.to_SpectrumList(results),
    }[form]()
    table = find_laes(spectra)
    assert_same_laes(table, expected)
    assert table["TARGETID"].tolist() == expected["TARGETID"].tolist()
    assert table["TARGET_RA"].tolist() == expected["TARGET_RA"].tolist()


def test_sparcls_line_spread_is_taken_out_of_the_width(brz, expected):
    sharp, blurred = (find_laes(retrieved(brz, lsf_sigma=s).records[0]) for s in (0.7, 1.2))
    kms = 299792.458 / sharp["LINE_WAVE"][0]
    difference = sharp["LYA_SIGMA"][0] ** 2 - blurred["LYA_SIGMA"][0] ** 2
    assert difference == pytest.approx((1.2**2 - 0.7**2) * kms**2, rel=0.1)


def test_sparcls_default_fields_are_refused_with_the_remedy(brz):
    results = retrieved(brz, leave_out=["ivar"])
    for spectra in (results, results.to_specutils()):
        with pytest.raises(LaeError, match="include.*'ivar'"):
            find_laes(spectra)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda s: setattr(s, "fibermap", s.fibermap[:4]), "6 rows of flux, but 4 of TARGETID"),
        (lambda s: s.ivar.update(b=s.ivar["b"][:4]), "ivar has shape"),
        (lambda s: s.wave.update(b=s.wave["b"] - 1.1), "not part of DESI's"),
        (lambda s: s.wave.update(b=s.wave["b"] * np.nan), "not part of DESI's"),
        (lambda s: s.resolution_data.update(r=s.resolution_data["r"][:2]), "resolution has"),
        (lambda s: s.fibermap.rename_column("COADD_FIBERSTATUS", "FIBERSTATUS"), "uncoadded"),
        (lambda s: s.fibermap.replace_column("TARGETID", np.arange(6.0)), "not an integer"),
    ],
)
def test_inconsistent_spectra_are_refused(spectra, change, cause):
    change(spectra)
    with pytest.raises(LaeError, match=cause):
        find_laes(spectra)


@pytest.mark.parametrize("thing", [None, np.zeros((2, 7781)), [], [1, 2], "nothing.fits"])
def test_other_things_are_refused(thing):
    with pytest.raises(LaeError):
        find_laes(thing)


def test_measure_lya_takes_a_redshift_for_each_row_or_one_for_all(good, spectra, expected):
    z = np.ma.array([2.8, 2.8, 2.3, np.nan, 3.4, 2.5], mask=[0, 0, 0, 0, 1, 0])
    table = measure_lya(spectra, z)
    assert table.colnames == list(expected.dtype.names)
    assert (table["LINE_STAGE"] == "FORCED").tolist() == [True, True, True, False, False, True]
    error = table["LYA_FLUX_IVAR"][0] ** -0.5
    assert table["LYA_FLUX"].data == pytest.approx([25, 0, 40, 0, 0, 0], abs=4 * float(error))
    assert measure_lya(good, 2.8)["LYA_FLUX"][:2].data == pytest.approx(table["LYA_FLUX"][:2].data)
    for wrong, cause in (([2.8], "1 redshifts for 6 spectra"), ("high", "not redshifts")):
        with pytest.raises(LaeError, match=cause):
            measure_lya(spectra, wrong)


def test_a_dangling_link_beside_a_coadd_is_not_taken_for_no_file(good, tmp_path):
    (path := tmp_path / good.name).symlink_to(good)
    for prefix in ("redrock", "emline"):
        beside(path, prefix).symlink_to(tmp_path / "gone")
    with pytest.raises(LaeError, match=r"redrock-.*cannot read"):
        find_laes(path)
    with pytest.raises(LaeError, match=r"emline-.*cannot read"):
        read_oii_snr(path, np.arange(1))
