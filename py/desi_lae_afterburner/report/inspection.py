"""The inspection page's data, as scripts: a page opened from a file may load nothing else."""

import base64
import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from ..datamodel.catalog import LYA_CLASSES, WARNING_MEANINGS
from ..grid import STEP, WAVE_MIN
from ..io import report as folder
from ..io.outputs import REPORT_SIGNATURE
from ..lines import CENTRE, LYA
from . import views
from .checks import Alarm
from .gathering import Gathered
from .names import verdict

#: Candidates to a file of spectra. The page loads a file only when it shows one of them.
_PER_FILE = 50
_LARGEST_FLOAT16 = 6e4
_SCRIPTS = ("page", "grades", "exchange", "list", "plot", "spectra", "inspect")
_SIGNED = f"/* Written by {REPORT_SIGNATURE}. */\n"
_COPIED = ("TARGET_RA", "TARGET_DEC", "LAE_PROB", "LAE_WARN", "LAE_PRIMARY", "Z_RR", "SPECTYPE_RR")
_WITH_IVAR = ("LYA_FLUX", "LYA_SIGMA", "LYA_FWHM", "LYA_ASYM", "LYA_PEAKSEP", "LYA_BLUERATIO")


class InspectionWriter:
    """Takes candidates' views in any order, and adds them to a draft a file at a time."""

    def __init__(self, draft: folder.Draft) -> None:
        self._draft = draft
        self._order: list[int] = []
        self._waiting: list[np.ndarray] = []
        self._files: list[str] = []
        self._values = 0

    def add(self, indices: np.ndarray, drawn: views.Views) -> None:
        parts = [a.reshape(len(indices), -1) for a in (drawn.overview, drawn.zooms, drawn.fit)]
        values = np.clip(np.hstack(parts), -_LARGEST_FLOAT16, _LARGEST_FLOAT16).astype("<f2")
        self._order += indices.tolist()
        self._waiting += list(values)
        self._values = values.shape[1]
        while len(self._waiting) >= _PER_FILE:
            self._write_spectra()

    def finish(self, rows: np.ndarray, gathered: Gathered, alarms: Sequence[Alarm]) -> None:
        """Add the last spectra, the list of candidates, and the page itself."""
        if self._waiting:
            self._write_spectra()
        columns = _columns(rows, gathered)
        position = np.argsort(self._order)
        data = {
            "columns": {name: _listed(values[self._order]) for name, values in columns.items()},
            "coadds": gathered.coadd_marks,
            "files": self._files,
            "alarms": [{"name": a.place, "rows": position[a.rows].tolist()} for a in alarms],
            "warnings": [
                {"name": bit.name, "bit": bit.value, "meaning": meaning}
                for bit, meaning in WARNING_MEANINGS.items()
            ],
            "layout": {**_layout(), "values": self._values},
        }
        # JSON.parse of a string is quicker than the same data as a JavaScript literal.
        text = json.dumps(json.dumps(data, separators=(",", ":")))
        self._draft.add(folder.CANDIDATES, f"{_SIGNED}const DATA = JSON.parse({text});\n")
        scripts = "\n".join(folder.read_asset(f"{name}.js") for name in _SCRIPTS)
        self._draft.add(folder.SCRIPT, _SIGNED + scripts)
        self._draft.add(folder.STYLE, _SIGNED + folder.read_asset(folder.STYLE))
        self._draft.add(folder.PAGE, folder.read_asset(folder.PAGE))

    def _write_spectra(self) -> None:
        packed = base64.b64encode(np.array(self._waiting[:_PER_FILE]).tobytes())
        name = hashlib.sha256(packed).hexdigest()[:16]
        call = b'spectraLoaded("%s", "%s");\n' % (name.encode(), packed)
        self._draft.add(f"data/spectra-{name}.js", _SIGNED.encode() + call)
        del self._waiting[:_PER_FILE]
        self._files.append(name)


def _columns(rows: np.ndarray, gathered: Gathered) -> dict[str, np.ndarray]:
    """The page's columns, with NaN where nothing was measured."""
    waves, measured = views.line_waves(rows), rows["LYA_FLUX_IVAR"] > 0
    others = np.where(views.is_forced(rows), "forced", "near miss")
    classes = np.where(np.isin(rows["LAE_CLASS"], LYA_CLASSES), rows["LAE_CLASS"], others)
    return {
        "TARGETID": rows["TARGETID"].astype(str),  # Too long for JavaScript's numbers.
        "SPECTRUM": gathered.spectrum_marks,
        "COADD": gathered.coadd_names,
        "FIBER": np.where(rows["FIBER"] >= 0, rows["FIBER"], np.nan),
        "CLASS": classes,
        "VERDICT": np.array([verdict(*row) for row in rows[["LINE_STAGE", "LINE_LABEL"]].tolist()]),
        "LINE_WAVE": waves,
        "Z": (waves / LYA - 1).round(6),
        "SNR": np.where(measured, rows["LYA_SNR"], _positive(rows["LINE_SNR"])),
        "ZOOMS": views.chosen_zooms(waves),
        "CIV_LYA_RATIO": rows["CIV_LYA_RATIO"],
        "LYA_COMPLETENESS": _positive(rows["LYA_COMPLETENESS"]),
        **{name: rows[name] for name in _COPIED},
        **{name: np.where(rows[f"{name}_IVAR"] > 0, rows[name], np.nan) for name in _WITH_IVAR},
    }


def _positive(values: np.ndarray) -> np.ndarray:
    return np.where(values > 0, values, np.nan)


def _listed(values: np.ndarray) -> list:
    if values.dtype.kind != "f":
        return values.tolist()
    shortest = values.astype(str).astype(float) if values.itemsize == 4 else values
    return np.where(np.isfinite(values), shortest, np.array(None)).tolist()


def _layout() -> dict[str, object]:
    return {
        "perFile": _PER_FILE,
        "waveMin": WAVE_MIN,
        "step": STEP,
        "binning": views.OVERVIEW_BINNING,
        "bins": views.OVERVIEW_BINS,
        "zoomPix": views.ZOOM_PIX,
        "zoomsShown": views.ZOOMS_SHOWN,
        "zooms": [asdict(zoom) for zoom in views.ZOOMS],
        "oii": CENTRE["OII"],
    }
