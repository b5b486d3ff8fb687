"""What is known of a simulated source."""

import numpy as np

from .catalog import TARGETID
from .columns import FLUX_UNIT, Column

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
