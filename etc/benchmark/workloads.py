"""The benchmark's productions. All are simulated; large ones repeat the spectra of small ones."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import fitsio
import numpy as np

from desi_lae_afterburner.io.production import Production, sibling
from desi_lae_afterburner.scripts import simulate
from desi_lae_afterburner.simulate.production import mock_units

_PREFIXES = ("coadd", "redrock")


class Workloads:
    """The inputs that several cases share, and a folder for each case's own."""

    def __init__(self, folder: Path, scale: float) -> None:
        self._shared, self._scale, self.folder = folder, scale, folder / "case"
        self.rows = self.size(1000, 20)

    def size(self, full: int, least: int = 1) -> int:
        return max(round(full * self._scale), least)

    @contextmanager
    def scratch(self) -> Iterator[None]:
        self.folder.mkdir()
        try:
            yield
        finally:
            shutil.rmtree(self.folder)

    @cached_property
    def reference(self) -> Path:
        """Four pixels with 1% LAEs."""
        return simulated(self._shared / "reference", 4, self.rows, "--mix", "reference")

    @cached_property
    def laes(self) -> Path:
        """One pixel of nothing but LAEs."""
        return simulated(self._shared / "laes", 1, self.rows, "--lae-share", 0.99999)


def simulated(root: Path, pixels: int, rows: int, *options: object) -> Path:
    simulate.main([root, "--pixels", pixels, "--rows", rows, *options])
    return root


def coadds(root: Path) -> list[Path]:
    return sorted(root.rglob("coadd-*.fits"))


def searching(root: Path, *more: object) -> list[object]:
    """The afterburner's options for a whole production."""
    return ["--healpix", "all", "--specprod", root, "--overwrite", *more]


def linked(source: Path, root: Path, pixels: int) -> Path:
    """A production of hard links to another's files."""
    originals = coadds(source)
    for n, coadd in enumerate(_places(root, pixels)):
        for prefix in _PREFIXES:
            os.link(sibling(originals[n % len(originals)], prefix), sibling(coadd, prefix))
    return root


def repeated(source: Path, root: Path, pixels: int, times: int) -> Path:
    """Pixels that each hold the rows of ``source``'s first, so many ``times``, as new targets."""
    original = coadds(source)[0]
    for n, coadd in enumerate(_places(root, pixels)):
        for prefix in _PREFIXES:
            copies = range(n * times, (n + 1) * times)
            _write_copies(sibling(original, prefix), sibling(coadd, prefix), copies)
    return root


def evict(root: Path) -> None:
    """Drop a production's files from the page cache."""
    for path in root.rglob("*.fits"):
        with open(path) as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _places(root: Path, pixels: int) -> Iterator[Path]:
    for key in mock_units("healpix", pixels):
        coadd = Production(root, root).coadd(key)
        coadd.parent.mkdir(parents=True)
        yield coadd


def _write_copies(source: Path, target: Path, copies: range) -> None:
    with fitsio.FITS(source) as old, fitsio.FITS(target, "rw") as new:
        new.write(None, header=old[0].read_header())
        for hdu in old[1:]:
            data, name = hdu.read(), hdu.get_extname()
            if data.dtype.names:
                rows = np.tile(data, len(copies))
                rows["TARGETID"] += np.repeat(copies, len(data)) << 32
                new.write(rows, extname=name)
            elif data.ndim == 1:
                new.write(data, extname=name)
            else:
                dims = [len(data) * len(copies), *data.shape[1:]]
                new.create_image_hdu(dims=dims, dtype=data.dtype, extname=name)
                for start in range(0, dims[0], len(data)):
                    new[-1].write(data, start=[start, *[0] * (data.ndim - 1)])
