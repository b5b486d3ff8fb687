"""One pass over the coadds, gathering what the report needs from each."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .. import targets
from ..datamodel.catalog import LaeWarn
from ..datamodel.columns import column_names
from ..grid import NPIX, pixel_of
from ..io.candidates import Candidates
from ..io.coadd import Coadd
from ..io.redrock import read_oii_snr
from ..io.redrock_models import read_models
from ..merge.primary import has_candidate_class
from ..spectra import in_chunks, read_all, read_resolution
from .views import OVERVIEW_BINS, Views, line_waves, views_of

#: In r-z and in g-r. The rare color beyond them is counted in the last bin.
COLOR_EDGES = np.linspace(-4.0, 5.0, 91)
_PHOTOMETRY = ("FLUX_G", "FLUX_R", "FLUX_Z")
_CHUNK_ROWS = 32
_MOST_IMAGE_ROWS = 400  # What the figure has pixels for.
_FIT_REACH = 100.0  # Å. Wider than any zoom.


class SortedImage:
    """The S/N of spectra in the observed frame, in rows of rising redshift."""

    def __init__(self, z: np.ndarray, chosen: np.ndarray) -> None:
        by_z = np.flatnonzero(chosen)[np.argsort(z[chosen])]
        size = min(len(by_z), _MOST_IMAGE_ROWS)
        self._row = np.full(len(z), size)  # The others go to a spare row.
        self._row[by_z] = np.arange(len(by_z)) * size // max(len(by_z), 1)
        self._sums = np.zeros((size + 1, OVERVIEW_BINS))
        self._counts = np.zeros_like(self._sums)
        self.z = z[by_z][np.searchsorted(self._row[by_z], np.arange(size))]

    def add(self, indices: np.ndarray, drawn: Views) -> None:
        """A spectrum is scaled down where its continuum would outshine the others' lines."""
        snr = drawn.overview[:, 0] / drawn.overview[:, 1]
        seen, snr = np.isfinite(snr), np.nan_to_num(snr)
        snr /= np.maximum(np.median(np.abs(snr), axis=1, keepdims=True), 1)
        for row, values, has_data in zip(self._row[indices], snr, seen):
            self._sums[row] += values
            self._counts[row] += has_data

    def snr(self) -> np.ndarray:
        return (self._sums / np.sqrt(np.where(self._counts > 0, self._counts, np.nan)))[:-1]


@dataclass
class Gathered:
    """What the coadds add to the candidates. The first three have a value for each."""

    oii_snr: np.ndarray  #: NaN where no emline file gives it.
    coadd_names: np.ndarray
    spectrum_marks: np.ndarray  #: Fingerprints: grades are stored under them, so they never change.
    image: SortedImage
    coadd_marks: dict[str, str] = field(default_factory=dict)
    target_colors: np.ndarray = field(default_factory=lambda: color_counts(np.zeros(0)))


def in_sample(rows: np.ndarray) -> np.ndarray:
    """The LAEs and AGN, each target once."""
    return rows["LAE_PRIMARY"] & has_candidate_class(rows)


def color_counts(table: np.ndarray) -> np.ndarray:
    """A histogram in r-z and g-r of the rows with positive flux in g, r and z."""
    colors = np.zeros((2, 0))
    if set(_PHOTOMETRY) <= set(column_names(table)):
        fluxes = np.array([table[name] for name in _PHOTOMETRY], float)
        g, r, z = -2.5 * np.log10(fluxes[:, ((fluxes > 0) & np.isfinite(fluxes)).all(axis=0)])
        colors = np.clip([r - z, g - r], COLOR_EDGES[0], COLOR_EDGES[-1])
    return np.histogram2d(colors[0], colors[1], (COLOR_EDGES, COLOR_EDGES))[0]


def gather(found: Candidates, keep_views: Callable[[np.ndarray, Views], None]) -> Gathered:
    """Open every coadd once. ``keep_views`` is given candidates' indices and their views."""
    size, image = len(found.rows), SortedImage(found.rows["Z_LYA"], in_sample(found.rows))
    gathered = Gathered(np.full(size, np.nan), np.zeros(size, object), np.zeros(size, "U16"), image)
    selection = "elg" if found.header.get("SELECT") == "elg" else "all"
    for coadd, indices, rows in found.each_coadd(columns=_PHOTOMETRY, every=True):
        name, fibermap = _name(coadd), coadd.fibermap
        positions = [fibermap[c] for c in ("TARGETID", "TARGET_RA") if c in column_names(fibermap)]
        gathered.coadd_marks[name] = _mark(name, *positions)
        gathered.coadd_names[indices] = name
        gathered.target_colors += color_counts(fibermap[_searched(coadd, selection)])
        gathered.oii_snr[indices] = read_oii_snr(coadd.path, fibermap["TARGETID"][rows])
        for part in in_chunks(np.arange(len(rows)), _CHUNK_ROWS):
            drawn, marks = _look_at(coadd, rows[part], found.rows[indices[part]])
            gathered.spectrum_marks[indices[part]] = marks
            keep_views(indices[part], drawn)
            image.add(indices[part], drawn)
    return gathered


def _look_at(coadd: Coadd, rows: np.ndarray, candidates: np.ndarray) -> tuple[Views, list[str]]:
    """Some rows' views and fingerprints."""
    # Resolution matrices are large, so the arms redward of every line are left unread.
    reddest = pixel_of(np.nan_to_num(line_waves(candidates)).max() + _FIT_REACH)
    resolution = read_resolution(coadd, rows, 0, int(np.clip(reddest, 1, NPIX)))
    block, flux = read_all(coadd, rows), coadd.pixels(coadd.arms[0], rows).flux
    marks = [
        _mark(f"{_name(coadd)} {targetid}", spectrum)
        for targetid, spectrum in zip(candidates["TARGETID"], flux)
    ]
    return views_of(block, resolution, read_models(coadd, rows), candidates), marks


def _name(coadd: Coadd) -> str:
    return coadd.path.name.removeprefix("coadd-").removesuffix(".gz").removesuffix(".fits")


def _mark(text: str, *arrays: np.ndarray) -> str:
    """A fingerprint that is the same for a copy anywhere, and differs for other data."""
    digest = hashlib.sha256(text.encode(errors="replace"))
    for array in arrays:
        digest.update(array.astype(array.dtype.newbyteorder("<")).tobytes())
    return digest.hexdigest()[:16]


def _searched(coadd: Coadd, selection: str) -> np.ndarray:
    is_target = targets.fiber_warnings(coadd.fibermap) & LaeWarn.NOT_TARGET.value == 0
    return is_target & targets.selected(coadd.path, coadd.fibermap, selection)
