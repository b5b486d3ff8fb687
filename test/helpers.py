"""Plain spectra with known lines, built without the simulator, and ways to edit files."""

import os
import subprocess
import sys
from pathlib import Path

import fitsio
import numpy as np
from desispec.resolution import Resolution
from scipy.special import ndtr

from desi_lae_afterburner.datamodel.columns import empty_table
from desi_lae_afterburner.datamodel.truth import TRUTH
from desi_lae_afterburner.io.production import CoaddKey
from desi_lae_afterburner.scripts import afterburner
from desi_lae_afterburner.simulate.production import FIRST_TARGETID, write_unit
from desi_lae_afterburner.simulate.sample import Sample
from desi_lae_afterburner.spectra import ArraySource

ROOT = Path(__file__).parents[1]
C_KMS, LYA = 299792.458, 1215.67
WAVES = {
    "B": 3600 + 0.8 * np.arange(2751),
    "R": 5760 + 0.8 * np.arange(2326),
    "Z": 7520 + 0.8 * np.arange(2881),
}
LSF = np.array([0, 0, 0, 0.03, 0.235, 0.47, 0.235, 0.03, 0, 0, 0], "f4")
NOISE = 0.5
PIXEL = CoaddKey("healpix", 10000, "main", "dark")
REAL_LAE = 39089837499744649


def gaussian(wave, centre, sigma_kms, flux):
    """A Gaussian line, integrated over 0.8 Å pixels."""
    sigma = centre * sigma_kms / C_KMS
    return flux / 0.8 * (ndtr((wave + 0.4 - centre) / sigma) - ndtr((wave - 0.4 - centre) / sigma))


def lae(z=2.8, flux=25.0, sigma_kms=130.0):
    return [(LYA * (1 + z), sigma_kms, flux)]


def oii_galaxy(z=0.3, flux=25.0):
    lines = [(3727.09, 0.45), (3729.88, 0.55), (4862.7, 0.4), (5008.2, 0.8), (6564.6, 1.3)]
    return [(rest * (1 + z), 50, share * flux) for rest, share in lines]


def plain(rows, seed=0, continuum=0.05, noise=NOISE, lsf=LSF, noiseless=False):
    """A source with one row for each list of (wavelength, sigma in km/s, flux)."""
    rng, source = np.random.default_rng(seed), ArraySource({}, {}, {}, {})
    for arm, wave in WAVES.items():
        diagonals = np.repeat(lsf[:, None], len(wave), axis=1).astype("f4")
        matrix = Resolution(diagonals)
        flux = np.zeros((len(rows), len(wave)), "f4")
        for n, lines in enumerate(rows):
            near = [line for line in lines if wave[0] - 300 < line[0] < wave[-1] + 300]
            if near:
                flux[n] = matrix.dot(sum(gaussian(wave, *line) for line in near))
        flux += continuum + (not noiseless) * noise * rng.standard_normal(flux.shape, "f4")
        source.flux[arm], source.ivar[arm] = flux, np.full(flux.shape, noise**-2, "f4")
        source.mask[arm] = np.zeros(flux.shape, "u4")
        source.diagonals[arm] = np.broadcast_to(diagonals, (len(rows), *diagonals.shape))
    return source


def write_plain(root, source, unit=PIXEL, first=0, seed=0):
    """Write a source into a production, and return its coadd's path."""
    size = len(source.flux["B"])
    truth = empty_table(TRUTH, size)
    truth["KIND"], truth["Z"] = "elg", 1.0
    ids = np.arange(FIRST_TARGETID + first, FIRST_TARGETID + first + size)
    return write_unit(np.random.default_rng(seed), root, unit, Sample(source, truth), ids)


def rewrite(source, target, change):
    """Copy a FITS file, after ``change`` has edited the dict of its HDUs' data."""
    with fitsio.FITS(source) as file:
        header = file[0].read_header()
        hdus = {hdu.get_extname(): hdu.read() for hdu in file[1:]}
    change(hdus)
    target.parent.mkdir(parents=True, exist_ok=True)
    with fitsio.FITS(target, "rw", clobber=True) as file:
        file.write(None, header=header)
        for name, data in hdus.items():
            if data.size or data.dtype.names:
                file.write(data, extname=name)
            else:
                file.create_image_hdu(dims=list(data.shape), dtype=data.dtype, extname=name)
    return target


def beside(path, prefix):
    return path.with_name(f"{prefix}-{path.name.split('-', 1)[1]}")


def search_file(coadd, output, *options):
    assert afterburner.main(["--coadd", coadd, "--output", output, *options]) == 0
    return fitsio.read(output, "LAE")


def catalogs(folder):
    return {path.name: fitsio.read(path, "LAE") for path in sorted(folder.rglob("lae-*.fits"))}


def assert_same(one, other, but=(), rtol=0):
    assert len(one) == len(other)
    for name in [name for name in one.dtype.names if name not in but]:
        a, b = np.asarray(one[name]), np.asarray(other[name])
        if a.dtype.kind == "f":
            # A value near 0 is judged by its column's size, however small the column is.
            sizes = abs(a[np.isfinite(a) & (a != 0)])
            scale = np.median(sizes) if len(sizes) else 0
            np.testing.assert_allclose(a, b, rtol=rtol, atol=rtol * scale, err_msg=name)
        else:
            np.testing.assert_array_equal(a, b, err_msg=name)


def command(name, *options):
    return [sys.executable, str(ROOT / "bin" / name), *map(str, options)]


def run(arguments, **options):
    options.setdefault("timeout", 300)
    return subprocess.run(list(map(str, arguments)), capture_output=True, text=True, **options)


def leftovers(folder):
    return [path for path in folder.rglob("*") if path.name.startswith(".")]


def touch(path):
    """Make a file look remade."""
    os.utime(path, ns=(0, path.stat().st_mtime_ns + 10**9))
