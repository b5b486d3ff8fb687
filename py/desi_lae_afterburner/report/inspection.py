"""The inspection page's data, as scripts: a page opened from a file may load nothing else."""

import base64
import hashlib
import json
from pathlib import Path

import numpy as np

from ..datamodel.catalog import LaeWarn
from ..grid import STEP, WAVE_MIN
from ..io.atomic import write_bytes
from ..io.candidates import Merged
from . import views

#: Candidates to a file of spectra. The page loads a file only when it shows one of them.
_PER_FILE = 50
#: The page's columns, and the decimals kept of each.
_COLUMNS = {
    "LAE_CLASS": None, "Z_LYA": 4, "LYA_SNR": 1, "LAE_PROB": 3, "LYA_FLUX": 1, "LYA_SIGMA": 0,
    "CIV_LYA_RATIO": 2, "LAE_WARN": None, "Z_RR": 4, "SPECTYPE_RR": None, "LINE_WAVE": 3,
}  # fmt: skip


class InspectionWriter:
    """Takes candidates' views in any order, and writes them to ``folder`` a file at a time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._order: list[int] = []
        self._waiting: list[np.ndarray] = []
        self._nfiles = 0

    def add(self, indices: np.ndarray, drawn: np.ndarray) -> None:
        self._order += indices.tolist()
        self._waiting += list(drawn)
        while len(self._waiting) >= _PER_FILE:
            self._write_spectra()

    def finish(self, merged: Merged) -> None:
        """Write the last spectra and the list of candidates, and drop an older report's spectra."""
        if self._waiting:
            self._write_spectra()
        rows = merged.candidates[self._order]
        columns: dict[str, list] = {
            "TARGETID": rows["TARGETID"].astype(str).tolist()
        }  # Too long for JavaScript.
        for name, decimals in _COLUMNS.items():
            values = rows[name] if decimals is None else rows[name].astype(float).round(decimals)
            columns[name] = [None if value != value else value for value in values.tolist()]
        pixel = np.maximum.reduce([rows[name] for name in ("HEALPIX", "UNIQPIX", "TILEID")])
        columns["ORIGIN"] = [
            f"{s} {p} {n}" for s, p, n in zip(rows["SURVEY"], rows["PROGRAM"], pixel)
        ]
        data = {
            "columns": columns,
            "decimals": _COLUMNS,
            # Grades belong to the production, so they outlive a new model or a new report.
            "store": hashlib.sha256(bytes(merged.production.root.resolve())).hexdigest()[:12],
            "warnings": {bit.name: bit.value for bit in LaeWarn},
            "layout": {
                "perFile": _PER_FILE,
                "values": views.NVALUES,
                "waveMin": WAVE_MIN,
                "step": STEP,
                "binning": views.OVERVIEW_BINNING,
                "bins": views.OVERVIEW_BINS,
                "zoomPix": views.ZOOM_PIX,
                "zooms": list(views.ZOOMS.items()),
            },
        }
        # JSON.parse of a string is quicker than the same data as a JavaScript literal.
        text = json.dumps(json.dumps(data, separators=(",", ":")))
        write_bytes(self._folder / "candidates.js", f"const DATA = JSON.parse({text});\n".encode())
        for path in self._folder.glob("spectra-*.js"):
            number = path.stem.removeprefix("spectra-")
            if number.isdecimal() and int(number) >= self._nfiles:
                path.unlink()

    def _write_spectra(self) -> None:
        packed = base64.b64encode(np.array(self._waiting[:_PER_FILE]).tobytes())
        write_bytes(
            self._folder / f"spectra-{self._nfiles}.js",
            b'spectraLoaded(%d, "%s");\n' % (self._nfiles, packed),
        )
        del self._waiting[:_PER_FILE]
        self._nfiles += 1
