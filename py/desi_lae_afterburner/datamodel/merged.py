"""The tables that the merge writes."""

from .catalog import CATALOG
from .columns import Column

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
