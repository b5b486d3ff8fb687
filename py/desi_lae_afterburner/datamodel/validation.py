"""The tables of a validation file."""

import numpy as np

from .catalog import RESULTS, TARGETID
from .columns import FLUX_UNIT, Column


def _edges(name: str, quantity: str, unit: str = "") -> tuple[Column, Column]:
    comment = f"Edge of the bin in {quantity}"
    return Column(f"{name}_MIN", "f8", comment, unit), Column(f"{name}_MAX", "f8", comment, unit)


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
_FLUX_EDGES = _edges("FLUX", "flux", FLUX_UNIT)
_SHARES = (
    Column("N", "i8", "Number of lines injected"),
    Column("COMPLETENESS", "f8", "Share of them found; NaN if N is 0"),
    *_INTERVAL,
    Column("GOOD_LAE_SHARE", "f8", "Share of them found as GOOD_LAE"),
    Column("PREDICTED", "f8", "That share as the catalog's depths predict it", empty=np.nan),
)
SELECTION = (*_edges("Z", "redshift"), *_FLUX_EDGES, *_edges("FWHM", "width", "km/s"), *_SHARES)
BY_DEPTH = (*_edges("LIMIT", "flux limit", FLUX_UNIT), *_FLUX_EDGES, *_SHARES)
INJECTIONS = (
    TARGETID,
    Column("TRUE_Z", "f8", "Redshift of the injected line's peak"),
    Column("TRUE_FLUX", "f4", "Its flux", FLUX_UNIT),
    Column("TRUE_SNR", "f4", "Its optimal S/N"),
    Column("TRUE_FWHM", "f4", "Its intrinsic width", "km/s"),
    Column("FOUND", "?", "Found as Lya within 1000 km/s"),
    *(column for column in RESULTS if column.name in ("LAE_PROB", "GOOD_LAE", "Z_LYA")),
    Column("PREDICTED", "f4", "Chance of GOOD_LAE, from completeness()", empty=np.nan),
    Column(
        "FLUX_LIMIT",
        "f4",
        "The host's depth at TRUE_Z",
        FLUX_UNIT,
        np.nan,
        detail="From the DEPTH_n of that redshift; infinite where the host has no data",
    ),
)
#: The file's tables, in order.
HDUS = {
    "FIGURES": FIGURES,
    "CURVES": CURVES,
    "SELECTION": SELECTION,
    "INJECTIONS": INJECTIONS,
    "BY_DEPTH": BY_DEPTH,
}
