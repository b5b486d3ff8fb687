"""Every column, unit and warning bit, once. The writers and the docs read them from here."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntFlag

import numpy as np

#: The layout of the files. Raise it, with a migration, when a column changes or goes.
FORMAT_VERSION = 1
#: Raise it when the same model and spectra would give another catalog: that makes outputs stale.
ALGORITHM_VERSION = 1
#: The share of LAEs in the sample for which LAE_PROB is calibrated.
LAE_PRIOR = 0.01

CANDIDATE_CLASSES = ("LAE", "AGN")
LYA_CLASSES = (*CANDIDATE_CLASSES, "QSO")
COMPANION_LINES = ("NV", "CIV", "HEII", "CIII")


class LaeWarn(IntFlag):
    """The bits of LAE_WARN."""

    NO_DATA = 1 << 0
    BAD_FIBER = 1 << 1
    NOT_SEARCHED = 1 << 2
    NOT_TARGET = 1 << 3
    LINE_CUT = 1 << 4
    FIT_FAILED = 1 << 5
    UNCHECKED = 1 << 6
    MAYBE_AGN = 1 << 7
    NO_CATALOG = 1 << 8


WARNING_MEANINGS = {
    LaeWarn.NO_DATA: "No good pixel in the searched range, or no B camera",
    LaeWarn.BAD_FIBER: "COADD_FIBERSTATUS has a bit other than 3 and 20",
    LaeWarn.NOT_SEARCHED: "Left out by --target_selection",
    LaeWarn.NOT_TARGET: "A sky fiber, or any other OBJTYPE than TGT",
    LaeWarn.LINE_CUT: "Over 30% of the line is masked or beyond the spectrum's edge",
    LaeWarn.FIT_FAILED: "The Gaussian fit found no line where the network did",
    LaeWarn.UNCHECKED: "No data where [OIII] or H alpha would show the line to be [OII]",
    LaeWarn.MAYBE_AGN: "Classed LAE, but with a fair chance of being an active nucleus",
    LaeWarn.NO_CATALOG: "Merged with --allow-missing, and the row has no current catalog",
}


@dataclass(frozen=True)
class Column:
    """One column of a table."""

    name: str
    dtype: str
    comment: str  #: For the FITS header, which has room for 47 characters.
    unit: str = ""
    empty: float | str = 0  #: Its value where nothing was measured.
    detail: str = ""  #: What the docs add to the comment.


FLUX_UNIT = "10**-17 erg/(s cm2)"
DENSITY_UNIT = "10**-17 erg/(s cm2 Angstrom)"
INVERSE_SQUARE = {
    FLUX_UNIT: "10**34 s2 cm4/erg2",
    DENSITY_UNIT: "10**34 s2 cm4 Angstrom2/erg2",
    "km/s": "s2/km2",
    "Angstrom": "Angstrom-2",
    "Angstrom-1": "Angstrom2",
    "": "",
}


def with_ivar(name: str, comment: str, unit: str, detail: str = "") -> tuple[Column, Column]:
    ivar = Column(f"{name}_IVAR", "f4", f"Inverse variance of {name}", INVERSE_SQUARE[unit])
    return Column(name, "f4", comment, unit, detail=detail), ivar


def _with_err(name: str, dtype: str, comment: str, detail: str = "") -> tuple[Column, Column]:
    error = Column(f"{name}_ERR", dtype, f"Uncertainty of {name}", empty=np.nan)
    return Column(name, dtype, comment, empty=np.nan, detail=detail), error


TARGETID = Column("TARGETID", "i8", "Unique DESI target ID")
POSITION = (
    Column("TARGET_RA", "f8", "Right ascension", "deg", np.nan),
    Column("TARGET_DEC", "f8", "Declination", "deg", np.nan),
)
RESULTS = (
    Column("LAE_CLASS", "U10", "LAE, AGN, QSO, INTERLOPER or NONE", empty="NONE"),
    Column("LAE_PROB", "f4", "Chance of Lya, in a sample with 1% LAEs"),
    Column("LAE_WARN", "i4", "Warning bits"),
    Column("GOOD_LAE", "?", "Class LAE and no warning: the clean sample"),
    Column("LINE_WAVE", "f8", "Observed wavelength of the line found", "Angstrom"),
    Column(
        "LINE_ID",
        "U6",
        "Best identification of that line",
        "",
        "NONE",
        detail="LYA, OII, OIII, BALMER, CIV, CIII, MGII, OTHER or NONE. "
        "A row of class NONE has LYA if it missed the cut on LAE_PROB",
    ),
    *_with_err("Z_LYA", "f8", "Redshift of Lya's highest peak", "Rest wavelength 1215.67 Å"),
    *_with_err(
        "Z_SYS",
        "f8",
        "Systemic redshift",
        detail="From HeII, CIII] or CIV where one has S/N above 5; "
        "else 205 km/s below Z_LYA for a galaxy, and Z_LYA for an active nucleus",
    ),
    *with_ivar("LYA_FLUX", "Flux of the Gaussian fit to Lya", FLUX_UNIT),
    *with_ivar("LYA_SIGMA", "Intrinsic width of that Gaussian", "km/s"),
    Column("LYA_SNR", "f4", "LYA_FLUX over its uncertainty"),
    Column("LYA_CHI2", "f4", "Chi-squared per degree of freedom of the fit"),
    *with_ivar(
        "LYA_BOXFLUX",
        "Flux of the whole line",
        FLUX_UNIT,
        detail="Summed over ±1100 km/s, or ±3 sigma if that is wider",
    ),
    *with_ivar("LYA_CONT", "Continuum at rest 1265-1380 Angstrom", DENSITY_UNIT),
    *with_ivar(
        "LYA_EW",
        "Rest-frame equivalent width of LYA_BOXFLUX",
        "Angstrom",
        detail="Where LYA_CONT has S/N above 3",
    ),
    Column(
        "LYA_EW_LIMIT",
        "f4",
        "Lower limit where no continuum is detected",
        "Angstrom",
        detail="For a continuum 2 sigma above the measured one",
    ),
    *with_ivar("NV_FLUX", "Forced flux of NV 1239, 1243", FLUX_UNIT),
    *with_ivar("CIV_FLUX", "Forced flux of CIV 1548, 1551", FLUX_UNIT),
    *with_ivar("HEII_FLUX", "Forced flux of HeII 1640", FLUX_UNIT),
    *with_ivar("CIII_FLUX", "Forced flux of CIII] 1907, 1909", FLUX_UNIT),
    *_with_err("CIV_LYA_RATIO", "f4", "CIV_FLUX over LYA_FLUX"),
    *_with_err(
        "LYA_LOGLUM",
        "f4",
        "log10 of Lya's luminosity in erg/s",
        detail="From LYA_BOXFLUX, or from LYA_FLUX in the rare row where that is not positive; "
        "for Planck18, and corrected for Milky Way dust",
    ),
)
REDROCK = (
    Column("Z_RR", "f8", "Redrock's redshift", empty=np.nan),
    Column("ZWARN_RR", "i8", "Redrock's warning bits; -1 if no answer", empty=-1),
    Column("SPECTYPE_RR", "U6", "Redrock's spectral type", empty="NONE"),
    Column("DELTACHI2_RR", "f8", "Redrock's chi-squared gap to its next fit"),
)
#: What ``desi_lae_zcatalog --join`` adds to a zcatalog.
JOINED = (*RESULTS, *REDROCK)
CATALOG = (TARGETID, *POSITION, *JOINED)

#: Which coadd a row of a merged catalog came from.
ORIGIN = (
    Column("SURVEY", "U16", "Survey", empty="unknown"),
    Column("PROGRAM", "U16", "Program", empty="unknown"),
    Column("HEALPIX", "i4", "Healpix of the coadd, or -1", empty=-1),
    Column("UNIQPIX", "i8", "Uniqpix of the coadd, or -1", empty=-1),
    Column("TILEID", "i4", "Tile of the coadd, or -1", empty=-1),
    Column("LASTNIGHT", "i4", "Last night of that tile's coadd, or -1", empty=-1),
    Column("PETAL_LOC", "i2", "Petal of that tile's coadd, or -1", empty=-1),
)
COADDS = (
    *ORIGIN,
    Column("NROWS", "i4", "Rows in its catalog"),
    Column("MERGED", "?", "False if --allow-missing left it out"),
)
_TARGET_BITS = [
    f"{survey}{mask}_TARGET"
    for survey in ("", "SV1_", "SV2_", "SV3_")
    for mask in ("DESI", "BGS", "MWS", "SCND")
]
#: What a merged catalog copies from the FIBERMAP. Nanomaggies are no FITS unit.
TARGETING = (
    *(Column(name, "i8", "Target selection bits") for name in (*_TARGET_BITS, "CMX_TARGET")),
    Column("EBV", "f4", "Milky Way reddening E(B-V)", "mag"),
    *(Column(f"FLUX_{b}", "f4", f"Imaging flux in {b}, in nanomaggies") for b in ("G", "R", "Z")),
    *(
        Column(f"FIBERFLUX_{b}", "f4", f"Fiber flux in {b}, in nanomaggies")
        for b in ("G", "R", "Z")
    ),
)
CANDIDATES = (
    *CATALOG,
    *ORIGIN,
    *TARGETING,
    Column(
        "LAE_PRIMARY",
        "?",
        "This is the target's best row",
        detail="No warning comes first, then the highest LYA_SNR",
    ),
)

COMPOSITE = (
    Column("WAVE", "f8", "Rest-frame vacuum wavelength", "Angstrom"),
    Column("FLUX", "f4", "Mean normalised flux density", detail="Its unit depends on NORM"),
    Column("FLUX_IVAR", "f4", "Inverse variance of FLUX, from the bootstrap"),
    Column("NSPEC", "i4", "Number of spectra with data here"),
)
_INTERVAL = (
    Column("LOW", "f8", "Lower end of the 68% interval"),
    Column("HIGH", "f8", "Upper end of the 68% interval"),
)
_METHOD = Column("METHOD", "U14", "model, or matched_filter")
FIGURES = (
    Column("NAME", "U32", "What was measured"),
    _METHOD,
    Column("VALUE", "f8", "Its value"),
    *_INTERVAL,
    Column("N", "i8", "Number of spectra behind it"),
)
CURVES = (
    Column("NAME", "U32", "What was measured, against what"),
    _METHOD,
    Column("X_MIN", "f8", "Lower edge of the bin"),
    Column("X_MAX", "f8", "Upper edge of the bin"),
    *FIGURES[2:],
)
SELECTION = (
    *(Column(f"Z_{end}", "f8", "Edge of the bin in redshift") for end in ("MIN", "MAX")),
    *(Column(f"FLUX_{end}", "f8", "Edge of the bin in flux", FLUX_UNIT) for end in ("MIN", "MAX")),
    *(Column(f"FWHM_{end}", "f8", "Edge of the bin in width", "km/s") for end in ("MIN", "MAX")),
    Column("N", "i8", "Number of lines injected"),
    Column("COMPLETENESS", "f8", "Share of them found; NaN if N is 0"),
    *_INTERVAL,
    Column("GOOD_LAE_SHARE", "f8", "Share of them found as GOOD_LAE"),
)
INJECTIONS = (
    TARGETID,
    Column("TRUE_Z", "f8", "Redshift of the injected line's peak"),
    Column("TRUE_FLUX", "f4", "Its flux", FLUX_UNIT),
    Column("TRUE_SNR", "f4", "Its optimal S/N"),
    Column("TRUE_FWHM", "f4", "Its intrinsic width", "km/s"),
    Column("FOUND", "?", "Found as Lya within 1000 km/s"),
    *(column for column in RESULTS if column.name in ("LAE_PROB", "GOOD_LAE", "Z_LYA")),
)
TRUTH = (
    Column("KIND", "U9", "Kind of simulated source"),
    Column("Z", "f8", "Its systemic redshift"),
    Column("SIGMA", "f4", "Width of its lines other than a galaxy's Lya", "km/s"),
    Column("Z_LYA", "f8", "Redshift of Lya's peak, seen without noise", empty=np.nan),
    Column("LYA_FLUX", "f4", "Flux of Lya", FLUX_UNIT),
    Column("LYA_SNR", "f4", "Optimal (matched-filter) S/N of Lya"),
    Column("LYA_FWHM", "f4", "Intrinsic width of Lya", "km/s"),
)
MOCK_TRUTH = (TARGETID, *TRUTH)


def dtype_of(columns: Iterable[Column]) -> np.dtype:
    return np.dtype([(column.name, column.dtype) for column in columns])


def empty_table(columns: tuple[Column, ...], size: int) -> np.ndarray:
    """A table in which nothing has been measured yet."""
    row = np.array([tuple(column.empty for column in columns)], dtype_of(columns))
    return np.repeat(row.view(f"V{row.itemsize}"), size).view(row.dtype)


def copy_columns(table: np.ndarray, rows: np.ndarray | slice, values: np.ndarray) -> None:
    """Set ``table[rows]`` from whichever of its columns ``values`` has."""
    for name in column_names(values):
        if name in column_names(table):
            table[name][rows] = values[name]


def column_names(table: np.ndarray) -> tuple[str, ...]:
    return table.dtype.names or ()
