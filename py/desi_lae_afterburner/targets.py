"""What the FIBERMAP and Redrock say about each row, and matching rows by TARGETID."""

import numpy as np

from .datamodel.catalog import REDROCK, LaeWarn
from .datamodel.columns import column_names
from .errors import LaeError

_ELG_COLUMNS = ("DESI_TARGET", "SV1_DESI_TARGET", "SV2_DESI_TARGET", "SV3_DESI_TARGET")
_ELG_BIT = 1 << 1
#: The ELG bits of desitarget's cmx_mask, whose import would take longer than a pixel's search.
CMX_ELG_BITS = {"SV0_ELG": 1 << 11, "MINI_SV_ELG": 1 << 54}
_SKY_TARGETID_BIT = 1 << 59
# What DESI's GOOD_SPEC allows. Fixed here, so that desispec's version changes no result.
_HARMLESS_STATUS = (1 << 3) | (1 << 20)

#: The FIBERMAP columns that a search would like, and all those that it can use.
WANTED_COLUMNS = ("TARGETID", "TARGET_RA", "TARGET_DEC", "OBJTYPE", "COADD_FIBERSTATUS", "EBV")
FIBERMAP_COLUMNS = (*WANTED_COLUMNS, "FIBERSTATUS", *_ELG_COLUMNS, "CMX_TARGET")
REDROCK_COLUMNS = ("TARGETID", *(column.name.removesuffix("_RR") for column in REDROCK))


def check_targetids(origin: object, table: np.ndarray) -> None:
    """Refuse a table whose TARGETIDs are absent, inexact or repeated."""
    if "TARGETID" not in column_names(table):
        raise LaeError(f"{origin}: no TARGETID column")
    if table["TARGETID"].dtype.kind not in "iu":
        raise LaeError(f"{origin}: TARGETID is not an integer, so it may have been rounded")
    ids = np.sort(table["TARGETID"])
    repeated = ids[1:][ids[1:] == ids[:-1]]
    if len(repeated):
        raise LaeError(f"{origin}: TARGETID {repeated[0]} is repeated")


def check_coadded(origin: object, fibermap: np.ndarray) -> None:
    """Refuse single exposures, and anything else without one row for each target."""
    if "FIBERSTATUS" in column_names(fibermap) and "COADD_FIBERSTATUS" not in column_names(
        fibermap
    ):
        raise LaeError(
            f"{origin}: not a coadd: these are uncoadded spectra (see desi_coadd_spectra)"
        )
    check_targetids(origin, fibermap)


def locate(wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The index in ``among`` of each TARGETID in ``wanted``, or -1."""
    wanted, among = wanted.astype(np.int64), among.astype(np.int64)
    if not len(among):
        return np.full(len(wanted), -1)
    order = np.argsort(among, kind="stable")
    index = order[np.minimum(np.searchsorted(among, wanted, sorter=order), len(among) - 1)]
    return np.where(among[index] == wanted, index, -1)


def selected(origin: object, fibermap: np.ndarray, selection: str) -> np.ndarray:
    """Which rows a target selection (``all`` or ``elg``) includes."""
    if selection == "all":
        return np.ones(len(fibermap), bool)
    if selection != "elg":
        raise LaeError(f"unknown target selection {selection!r}: use 'all' or 'elg'")
    masks = {**dict.fromkeys(_ELG_COLUMNS, _ELG_BIT), "CMX_TARGET": sum(CMX_ELG_BITS.values())}
    bits = [fibermap[n].astype(np.int64) & masks[n] for n in column_names(fibermap) if n in masks]
    if not bits:
        raise LaeError(f"{origin}: cannot select ELGs: the FIBERMAP has no target bits")
    return np.any(bits, axis=0)


def fiber_warnings(fibermap: np.ndarray) -> np.ndarray:
    """The LAE_WARN bits that follow from the FIBERMAP alone."""
    if "OBJTYPE" in column_names(fibermap):
        no_target = np.char.strip(fibermap["OBJTYPE"].astype(str)) != "TGT"
    else:
        ids = fibermap["TARGETID"].astype(np.int64)
        no_target = (ids < 0) | (ids & _SKY_TARGETID_BIT != 0)
    warnings = no_target * LaeWarn.NOT_TARGET.value
    if "COADD_FIBERSTATUS" in column_names(fibermap):
        bad = fibermap["COADD_FIBERSTATUS"].astype(np.int64) & ~_HARMLESS_STATUS != 0
        warnings |= bad * LaeWarn.BAD_FIBER.value
    return warnings


def fill_redrock(origin: object, catalog: np.ndarray, redshifts: np.ndarray) -> None:
    """Copy Redrock's answers to the catalog's rows of the same TARGETID."""
    check_targetids(origin, redshifts)
    missing = [name for name in REDROCK_COLUMNS if name not in column_names(redshifts)]
    if missing:
        raise LaeError(f"{origin}: not a Redrock table: no {', '.join(missing)}")
    rows = locate(redshifts["TARGETID"], catalog["TARGETID"])
    known = rows >= 0
    # A coadd cut down to a few rows may keep its whole redrock file; the reverse is also ordinary.
    if known.sum() < min(len(redshifts), len(catalog)):
        stranger = redshifts["TARGETID"][~known][0]
        raise LaeError(f"{origin}: made for other targets: TARGETID {stranger} is not in the coadd")
    for name in REDROCK_COLUMNS[1:]:
        catalog[f"{name}_RR"][rows[known]] = redshifts[name][known]
    spectype = np.char.strip(catalog["SPECTYPE_RR"])
    catalog["SPECTYPE_RR"] = np.where(spectype == "", "NONE", spectype)
