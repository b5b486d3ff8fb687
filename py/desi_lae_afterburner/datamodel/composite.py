"""The table of a composite spectrum."""

from .columns import Column

COMPOSITE = (
    Column("WAVE", "f8", "Rest-frame vacuum wavelength", "Angstrom"),
    Column("FLUX", "f4", "Mean normalised flux density", detail="Its unit depends on NORM"),
    Column("FLUX_IVAR", "f4", "Inverse variance of FLUX, from the bootstrap"),
    Column("NSPEC", "i4", "Number of spectra with data here"),
    Column(
        "NCLIPPED",
        "i4",
        "Number of spectra clipped here",
        detail="Each would have made a line that the others lack",
    ),
)
