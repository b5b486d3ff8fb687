"""Print what the afterburner found in a mock production beside the truth."""

import sys
from pathlib import Path

import fitsio
import numpy as np
from astropy.table import Table, join, vstack

CLASSES = ("LAE", "AGN", "QSO", "INTERLOPER", "NONE")


def main(mock: Path) -> None:
    found = vstack([Table(fitsio.read(path)) for path in sorted(mock.rglob("lae-*.fits"))])
    rows = join(
        Table(fitsio.read(mock / "truth.fits")), found, "TARGETID", table_names=["TRUE", "FOUND"]
    )

    print("\nSimulated sources (rows), and the class given to them (columns)\n")
    print(f"{'':18}" + "".join(f"{name:>11}" for name in CLASSES))
    kinds = {kind: rows["KIND"] == kind for kind in np.unique(rows["KIND"])}
    clear = kinds.pop("lae") & (rows["LYA_SNR_TRUE"] > 7)
    faint = (rows["KIND"] == "lae") & ~clear
    for kind, chosen in {"lae, S/N above 7": clear, "lae, fainter": faint, **kinds}.items():
        print(
            f"{kind:18}" + "".join(f"{np.sum(rows['LAE_CLASS'][chosen] == c):11}" for c in CLASSES)
        )

    print(
        f"\n{'Some of the LAEs':18}{'true z':>11}{'found z':>11}{'true flux':>11}{'found flux':>11}"
    )
    for row in rows[rows["GOOD_LAE"]][:8]:
        redshifts = f"{row['Z_LYA_TRUE']:11.4f}{row['Z_LYA_FOUND']:11.4f}"
        print(
            f"{row['TARGETID']:<18}{redshifts}{row['LYA_FLUX_TRUE']:11.1f}{row['LYA_BOXFLUX']:11.1f}"
        )
    print()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
