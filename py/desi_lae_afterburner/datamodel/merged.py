"""The tables that the merge writes."""

import numpy as np

from ..scope import DEFAULT_SHARE, DEFAULT_ZRANGE
from .catalog import CATALOG, JOINED
from .columns import Column

FIBERS_PER_PETAL, PETALS = 500, 10
#: The kinds of pile-up whose candidates get the PILE_UP bit.
FLAGGED_KINDS = ("WAVELENGTH", "FIBER", "NEIGHBOR")
#: Those that are only listed, since depth or targeting can cause them.
LISTED_KINDS = ("PETAL", "TILE")
#: For each kind, the header keyword that says on how many observations its check could run.
CHECK_CARDS = {
    "WAVELENGTH": "PILEWAVE",
    "FIBER": "PILEFIB",
    "NEIGHBOR": "PILENBR",
    "PETAL": "PILEPET",
    "TILE": "PILETILE",
}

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
#: What that coadd's search was asked. Format 1 knew only the defaults.
SCOPE = (
    Column("LAE_SHARE", "f8", "The search's --lae-share", empty=DEFAULT_SHARE),
    Column("ZMIN", "f8", "Lowest redshift at which Lya was sought", empty=DEFAULT_ZRANGE[0]),
    Column("ZMAX", "f8", "Highest redshift at which Lya was sought", empty=DEFAULT_ZRANGE[1]),
)
#: The way back to that coadd. Every candidate has it, so that any selection does.
SOURCE = (
    Column(
        "COADD_FILE",
        "U80",
        "The coadd's path, within PRODDIR if relative",
        empty="unknown",
        detail="Percent-encoded. The column is wider if a path needs it",
    ),
    Column("COADD_ID", "U56", "Size, time and hash of the coadd searched", empty="unknown"),
)
COADDS = (
    *ORIGIN,
    Column("NROWS", "i4", "Rows in its catalog", empty=-1),
    Column("MERGED", "?", "False if --allow-missing left it out"),
    *SCOPE,
    Column("SELECT", "U8", "The search's target selection", empty="unknown"),
    Column("ZLISTSUM", "U32", "Hash of its --redshifts table, or none", empty="none"),
    Column("NSEARCHED", "i4", "Targets that were searched and have data", empty=-1),
    Column("NFORCED", "i4", "Rows measured at a given redshift", empty=-1),
    Column(
        "SUM_LAE_PROB",
        "f4",
        "LAE_PROB summed over those targets",
        empty=-1,
        detail="Without classes AGN and QSO: about as many as there are detectable LAEs",
    ),
    *SOURCE,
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
PRIMARY = Column(
    "LAE_PRIMARY",
    "?",
    "This is the target's best row",
    detail="Class LAE or AGN comes first, then no warning, then the highest LYA_SNR",
)
#: A candidate's row, but for SOURCE.
CANDIDATE = (
    *CATALOG,
    *ORIGIN,
    *TARGETING,
    PRIMARY,
    Column(
        "FIBER",
        "i4",
        "Fiber that observed the target, or -1",
        empty=-1,
        detail="Of several, the one of its pile-up, or else the one with the most exposures",
    ),
    Column("PETAL", "i2", "That fiber's petal, or -1", empty=-1),
    Column("TILE", "i4", "The tile on which it did so, or -1", empty=-1),
    Column("PILE_UP_KIND", "U10", "WAVELENGTH, FIBER, NEIGHBOR or NONE", empty="NONE"),
    Column("PILE_UP_ID", "i4", "Its row of PILE_UPS, or -1", empty=-1),
    *SCOPE,
)
CANDIDATES = (*CANDIDATE, *SOURCE)
PILE_UPS = (
    Column("PILE_UP_ID", "i4", "Row number, from 0"),
    Column("KIND", "U10", "WAVELENGTH, FIBER, NEIGHBOR, PETAL or TILE"),
    Column("FLAGGED", "?", "Its candidates have the PILE_UP bit"),
    Column("PLACE", "U64", "Where the candidates pile up, in words"),
    Column("WAVE_MIN", "f8", "Start of the flagged wavelengths", "Angstrom", np.nan),
    Column("WAVE_MAX", "f8", "End of the flagged wavelengths", "Angstrom", np.nan),
    Column("FIBER", "i4", "The fiber, if that is the place; or -1", empty=-1),
    Column("PETAL", "i2", "The petal, likewise", empty=-1),
    Column("TILE", "i4", "The tile, likewise", empty=-1),
    Column("NFOUND", "i4", "Targets of class LAE or AGN counted there"),
    Column("NTARGETS", "i4", "Among this many; -1 for a wavelength", empty=-1),
    Column("EXPECTED", "f4", "As many as a clean sample would have"),
)
#: What a zcatalog's rows get beside their catalog's columns.
ANSWER = (
    Column(
        "LAE_PRIMARY",
        "?",
        "This is the target's best row",
        detail="Its best row of class LAE or AGN; else its ZCAT_PRIMARY row; else its first",
    ),
    Column("Z_WITH_LAE", "f8", "Z_SYS if GOOD_LAE, else Z_BEST, else Z", empty=np.nan),
)
#: HDU ZCATALOG_LAE, and what ``--join`` adds to a zcatalog.
MATCHED = (*CATALOG, *ANSWER)
ADDED = (*JOINED, *ANSWER)
