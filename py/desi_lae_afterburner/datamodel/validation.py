"""The tables of a validation file."""

from .catalog import RESULTS, TARGETID
from .columns import FLUX_UNIT, Column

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
