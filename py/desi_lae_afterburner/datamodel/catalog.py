"""A coadd's catalog: its columns and warning bits."""

from enum import IntFlag

import numpy as np

from .columns import DENSITY_UNIT, FLUX_UNIT, Column, with_err, with_ivar

#: The layout of the files. Raise it, with a migration, when a column changes or goes.
FORMAT_VERSION = 2
#: Raise it when the same model and spectra would give another catalog: that makes outputs stale.
ALGORITHM_VERSION = 2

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
    FOREGROUND = 1 << 9
    BAD_CONTINUUM = 1 << 10
    PILE_UP = 1 << 11
    MAYBE_COSMIC = 1 << 12


#: The warnings that belong to a row's spectrum, and would keep any line in it from GOOD_LAE.
ROW_WARNINGS = (
    LaeWarn.NO_DATA
    | LaeWarn.BAD_FIBER
    | LaeWarn.NOT_SEARCHED
    | LaeWarn.NOT_TARGET
    | LaeWarn.NO_CATALOG
    | LaeWarn.FOREGROUND
    | LaeWarn.BAD_CONTINUUM
)
WARNING_MEANINGS = {
    LaeWarn.NO_DATA: "No good pixel in the searched range, or no camera for it",
    LaeWarn.BAD_FIBER: "COADD_FIBERSTATUS has a bit other than 3 and 20",
    LaeWarn.NOT_SEARCHED: "Left out by --target_selection",
    LaeWarn.NOT_TARGET: "A sky fiber, or any other OBJTYPE than TGT",
    LaeWarn.LINE_CUT: "Over 30% of the line, or of a typical line in its place, is masked or "
    "beyond the spectrum's edge",
    LaeWarn.FIT_FAILED: "The Gaussian fit found no line where the network did",
    LaeWarn.UNCHECKED: "No data where [OIII] or H alpha, or past 7300 Å the doublet's other "
    "member, would show the line to be [OII]",
    LaeWarn.MAYBE_AGN: "Classed LAE, but with a fair chance of being an active nucleus",
    LaeWarn.NO_CATALOG: "Merged with --allow-missing, and the row has no current catalog",
    LaeWarn.FOREGROUND: "The continuum is too bright, or of the wrong color, to be the LAE's own: "
    "a blend, perhaps a lens. The equivalent width means nothing",
    LaeWarn.BAD_CONTINUUM: "The continuum is far below zero, as beside an over-subtracted star",
    LaeWarn.PILE_UP: "Set by the merge: one of too many candidates at one wavelength, in one "
    "fiber, or beside bright neighbors",
    LaeWarn.MAYBE_COSMIC: "Taken for Lya, but with a fair chance of being a cosmic ray's track",
}


TARGETID = Column("TARGETID", "i8", "Unique DESI target ID")
POSITION = (
    Column("TARGET_RA", "f8", "Right ascension", "deg", np.nan),
    Column("TARGET_DEC", "f8", "Declination", "deg", np.nan),
)
#: What the search decides.
DECIDED = (
    Column("LAE_CLASS", "U10", "LAE, AGN, QSO, INTERLOPER or NONE", empty="NONE"),
    Column("LAE_PROB", "f4", "Chance of Lya, for the share LAEPRIOR of LAEs"),
    Column("LAE_WARN", "i4", "Warning bits"),
    Column("GOOD_LAE", "?", "Class LAE and no warning: the clean sample"),
    Column("LINE_WAVE", "f8", "Observed wavelength of the best line, or 0", "Angstrom"),
    Column("LINE_SNR", "f4", "Its matched-filter S/N, even if turned down"),
    Column(
        "LINE_STAGE",
        "U10",
        "The step at which it was turned down, or FOUND",
        empty="NONE",
        detail="NO_PEAK, CONTRAST (too low beside the continuum), FINDER, IDENTIFIER or FOUND. "
        "FORCED if the row was measured at a given redshift; NONE if it was not searched",
    ),
    Column(
        "LINE_LABEL",
        "U7",
        "What the identifier thought it likeliest to be",
        empty="NONE",
        detail="LAE, AGN, QSO, one of LINE_ID's other lines, NOISE, COSMIC (a cosmic ray), FLAW "
        "(of the instrument or the sky subtraction) or FEATURE (of the continuum). "
        "NONE if the line did not get that far",
    ),
    Column(
        "LINE_ID",
        "U6",
        "Best identification of that line",
        "",
        "NONE",
        detail="LYA, OII, OIII, BALMER, CIV, CIII, MGII, OTHER or NONE. "
        "A row of class NONE has LYA if it missed the cut on LAE_PROB",
    ),
)
#: What is measured of Lyman alpha.
MEASURED = (
    *with_err("Z_LYA", "f8", "Redshift of Lya's highest peak", "Rest wavelength 1215.67 Å"),
    *with_err(
        "Z_SYS",
        "f8",
        "Systemic redshift",
        detail="Z_SYS_FROM says what it rests on",
    ),
    Column(
        "Z_SYS_FROM",
        "U6",
        "HEII, CIII, CIV, PEAKS, OFFSET or NONE",
        empty="NONE",
        detail="The first of those lines with S/N above 5; else midway between two peaks; "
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
        detail="Summed over ±1100 km/s, or over 3 sigma of each peak if that is wider",
    ),
    *with_ivar(
        "LYA_FWHM",
        "Intrinsic width of the main peak",
        "km/s",
        detail="The higher, if there are two",
    ),
    *with_ivar(
        "LYA_ASYM",
        "Skew of the main peak; positive for a red tail",
        "",
        detail="The red half-width less the blue, over their sum",
    ),
    *with_ivar(
        "LYA_PEAKSEP",
        "Separation of two peaks",
        "km/s",
        detail="Between their tops, each as the spectrograph shows it",
    ),
    *with_ivar("LYA_BLUERATIO", "The blue peak's flux over the red one's", ""),
    Column(
        "LYA_FIT_FLUX",
        "f4",
        "Flux of the fitted profile, all peaks together",
        FLUX_UNIT,
        detail="Of the Gaussian, where LYA_FWHM is unmeasured",
    ),
    Column("LYA_FIT_WAVE", "f4", "Where the fit puts the main peak", "Angstrom"),
    Column("LYA_FIT_WAVE2", "f4", "Where it puts the other peak, or 0", "Angstrom"),
    Column("LYA_FIT_FWHM2", "f4", "Intrinsic width of the other peak", "km/s"),
    Column("LYA_FIT_FLOOR", "f4", "The fit's continuum under the line", DENSITY_UNIT),
    Column(
        "LYA_COMPLETENESS",
        "f4",
        "Chance of GOOD_LAE for such a line in this row",
        empty=np.nan,
        detail="At the fitted profile's S/N and width, and at least 0.2 for a found line. "
        "Its inverse is the row's weight",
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
    *with_err("CIV_LYA_RATIO", "f4", "CIV_FLUX over LYA_FLUX"),
    *with_err(
        "LYA_LOGLUM",
        "f4",
        "log10 of Lya's luminosity in erg/s",
        detail="From LYA_BOXFLUX, or from LYA_FLUX in the rare row where that is not positive; "
        "for Planck18, and corrected for Milky Way dust",
    ),
)
#: A row's range of redshift is cut into equal bands, and more finely into parts.
DEPTH_BANDS = tuple(f"DEPTH_{n}" for n in range(1, 9))
DEPTH_PARTS = 48  # Few enough for their bits to survive a conversion to floats.
#: The depths are integers, to keep rows small: most are in units of 1 / DEPTH_SCALE.
DEPTH_SCALE = 1000
#: All that ``completeness`` needs to know of a row's spectrum, its search and the model.
DEPTH = (
    Column("DEPTH_ZMIN", "f4", "Lowest redshift searched", empty=np.nan),
    Column("DEPTH_ZMAX", "f4", "Highest redshift searched", empty=np.nan),
    *(
        Column(
            name,
            "i2",
            f"Flux limit in eighth {n} of that range, or 0",
            detail="-1000 log10 of the flux, in erg/s/cm², at which half the lines of FWHM "
            "300 km/s are found: 16000 is 1e-16" * (n == 1),
        )
        for n, name in enumerate(DEPTH_BANDS, 1)
    ),
    Column(
        "DEPTH_GAPS",
        "i8",
        "A bit for each 48th where no line is GOOD_LAE",
        detail="From the blue end: for want of data or of a camera, or under a continuum that is "
        "too bright or negative",
    ),
    Column("DEPTH_CEILING", "i2", "Bright lines that are GOOD_LAE, of 1000"),
    Column("DEPTH_STEEP", "i2", "1000 x slope of their log odds in ln flux"),
    Column("DEPTH_SLOPE", "i2", "1000 x power of the FWHM in the S/N needed"),
    Column("DEPTH_NARROW", "i2", "FWHM below which lines pass for cosmic rays", "km/s"),
    Column("DEPTH_BROAD", "i2", "FWHM at which half pass for active nuclei", "km/s"),
)
RESULTS = (*DECIDED, *MEASURED, *DEPTH)
REDROCK = (
    Column("Z_RR", "f8", "Redrock's redshift", empty=np.nan),
    Column("ZWARN_RR", "i8", "Redrock's warning bits; -1 if no answer", empty=-1),
    Column("SPECTYPE_RR", "U6", "Redrock's spectral type", empty="NONE"),
    Column("DELTACHI2_RR", "f8", "Redrock's chi-squared gap to its next fit"),
)
#: What ``desi_lae_zcatalog --join`` adds to a zcatalog.
JOINED = (*RESULTS, *REDROCK)
CATALOG = (TARGETID, *POSITION, *JOINED)
