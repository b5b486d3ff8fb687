"""The tables of a mock coadd and of the pipeline's files beside it.

They hold what this package and ``desi_zcatalog`` read. Redrock's answers are made up to be wrong
in the usual ways; Redrock is not run.
"""

import numpy as np
from numpy.random import Generator

from ..grid import WAVE
from ..io.production import CoaddKey
from ..lines import C_KMS, CENTRE, LYA
from ..spectra import read_all
from .sample import Sample

Table = dict[str, np.ndarray]

_BANDS = {"G": (4000, 5500), "R": (5600, 7100), "Z": (8400, 9800)}
_NANOMAGGY = 3.631e-29  # erg/s/cm2/Hz
_ELG, _QSO, _BGS, _MWS = 1 << 1, 1 << 2, 1 << 60, 1 << 61
_NIGHT = 20220101
_QN_LINES = ("LYA", "CIV", "CIII", "MgII", "Hbeta", "Halpha")


def fibermap(rng: Generator, sample: Sample, ids: np.ndarray, unit: CoaddKey) -> Table:
    size, kind = len(ids), sample.truth["KIND"]
    bits = np.select(
        [kind == "star", kind == "galaxy", np.char.startswith(kind, "qso")],
        [_MWS, _BGS, _QSO],
        _ELG,
    )
    table = {
        "TARGETID": ids,
        "COADD_FIBERSTATUS": np.zeros(size, "i4"),
        "TARGET_RA": (unit.number * 0.9 + rng.uniform(0, 0.9, size)) % 360,
        "TARGET_DEC": rng.uniform(2, 2.9, size),
        "OBJTYPE": np.full(size, "TGT"),
        "RELEASE": np.full(size, 9010, "i2"),
        "EBV": rng.uniform(0.005, 0.06, size).astype("f4"),
        **_photometry(sample),
        "DESI_TARGET": bits,
        **{f"{mask}_TARGET": np.zeros(size, "i8") for mask in ("BGS", "MWS", "SCND")},
        "MEAN_MJD": np.full(size, 59580.3),
    }
    if unit.survey in ("sv1", "sv2", "sv3"):
        table[f"{unit.survey.upper()}_DESI_TARGET"], table["DESI_TARGET"] = bits, 0 * bits
    return table


def _photometry(sample: Sample) -> Table:
    table = {}
    block = read_all(sample.source, np.arange(len(sample.truth)))
    for band, ends in _BANDS.items():
        span = slice(*np.searchsorted(WAVE, ends))
        density = block.flux[:, span].sum(axis=1) / np.maximum(
            (block.ivar[:, span] > 0).sum(axis=1), 1
        )
        flux = 1e-17 * density * (np.mean(ends) ** 2 / (1e13 * C_KMS) / _NANOMAGGY)
        table[f"FLUX_{band}"], table[f"FIBERFLUX_{band}"] = (
            flux.astype("f4"),
            (0.78 * flux).astype("f4"),
        )
    return table


def exposures(rng: Generator, targets: Table, unit: CoaddKey) -> Table:
    """EXP_FIBERMAP: one exposure of each target."""
    size = len(targets["TARGETID"])
    fiber, tile = rng.integers(0, 5000, size), 1000 + unit.number + rng.integers(0, 3, size)
    if unit.grouping == "tile":
        fiber, tile = 500 * unit.petal + np.arange(size) % 500, np.full(size, unit.number)
    return {
        "TARGETID": targets["TARGETID"],
        "NIGHT": np.full(size, max(unit.night, _NIGHT), "i4"),
        "TILEID": tile.astype("i4"),
        "PETAL_LOC": (fiber // 500).astype("i2"),
        "FIBER": fiber.astype("i4"),
        "PLATE_RA": targets["TARGET_RA"],
        "PLATE_DEC": targets["TARGET_DEC"],
        "PSF_TO_FIBER_SPECFLUX": np.full(size, 0.78),
    }


def redshifts(rng: Generator, truth: np.ndarray, ids: np.ndarray) -> Table:
    size, kind = len(ids), truth["KIND"]
    mistaken_for = rng.choice([CENTRE[name] for name in ("OII", "OII", "MGII", "CIV")], size)
    wrong = LYA * (1 + truth["Z_LYA"]) / mistaken_for - 1
    wrong = np.where((wrong > 0) & (rng.random(size) < 0.7), wrong, rng.uniform(0, 1.7, size))
    spectype = np.select(
        [kind == "star", np.char.startswith(kind, "qso")], ["STAR", "QSO"], "GALAXY"
    )
    deltachi2 = 10 ** rng.normal(1.5, 0.7, size)
    return {
        "TARGETID": ids,
        "Z": np.where(np.isin(kind, ["lae", "agn"]), wrong, truth["Z"]),
        "ZERR": np.full(size, 1e-4),
        "ZWARN": np.where(deltachi2 < 9, 4, 0),
        "CHI2": np.full(size, 8000.0),
        "COEFF": np.zeros((size, 10)),
        "SPECTYPE": spectype,
        "SUBTYPE": np.full(size, " "),
        "DELTACHI2": deltachi2,
    }


def afterburners(rng: Generator, redrock: Table) -> dict[str, tuple[str, Table]]:
    """For each file's prefix, the name and content of its table."""
    ids = {"TARGETID": redrock["TARGETID"]}
    size = len(redrock["Z"])
    oii = np.sqrt(redrock["DELTACHI2"]) * 10 ** rng.normal(-0.2, 0.3, size)
    quasarnet = {
        "IS_QSO_QN_NEW_RR": np.zeros(size, bool),
        **{f"C_{line}": np.zeros(size, "f4") for line in _QN_LINES},
        **{f"{name}_NEW": values for name, values in redrock.items() if name != "TARGETID"},
    }
    return {
        "emline": (
            "EMLINEFIT",
            {**ids, "OII_FLUX": oii.astype("f4"), "OII_FLUX_IVAR": np.ones(size, "f4")},
        ),
        "qso_mgii": ("MGII", {**ids, "IS_QSO_MGII": np.zeros(size, bool)}),
        "qso_qn": ("QN_RR", {**ids, **quasarnet}),
    }
