"""Make ``files.tar.xz`` and ``manual.rst``: run ``make.py CHECKOUT`` on a checkout of 054e0b7."""

import os
import re
import sys
import tarfile
import tempfile
from pathlib import Path

HERE, RELEASE = Path(__file__).resolve().parent, Path(sys.argv[1]).resolve()
sys.path[:0] = [str(RELEASE / "py"), str(RELEASE / "test")]
PAGES = ("quickstart", "production", "catalog", "science", "training")


def write_production():
    """Two pixels of four rows. Coarse noise and no resolution matrices keep them small."""
    from desi_lae_afterburner.io.production import Unit
    from helpers import lae, oii_galaxy, plain, rewrite, write_plain

    def shrink(hdus):
        for arm in "BRZ":
            del hdus[f"{arm}_RESOLUTION"]
            hdus[f"{arm}_FLUX"] = (hdus[f"{arm}_FLUX"] * 2).round() / 2

    agn = [*lae(2.6, 90, 350), (1549.5 * 3.6, 350, 45)]
    pixels = [[lae(2.8, 40), [], lae(2.3, 60), oii_galaxy()], [lae(3.4, 50), agn, [], lae(3.1, 45)]]
    for n, rows in enumerate(pixels):
        unit = Unit("healpix", 10000 + n, "main", "dark")
        coadd = write_plain(Path("mock"), plain(rows, seed=n), unit, first=4 * n)
        rewrite(coadd, coadd, shrink)
        for path in coadd.parent.iterdir():
            if path.name.startswith("rrmodel"):
                path.unlink()
            else:
                os.utime(path, (1_790_000_000, 1_790_000_000))  # Whole seconds, which tar keeps.


def write_outputs():
    from astropy.table import Table, vstack
    from desispec.io import read_spectra

    from desi_lae_afterburner import find_laes
    from desi_lae_afterburner.scripts import afterburner, report, stack, validate, zcatalog

    def run(script, options):
        script.main(options.split())

    run(afterburner, "--healpix all --specprod ./mock --outdir lae")
    paths = sorted(Path("mock").rglob("redrock-*.fits"))
    rows = vstack([Table.read(path, "REDSHIFTS")["TARGETID", "Z", "ZWARN"] for path in paths])
    rows["HEALPIX"], rows.meta = [10000] * 4 + [10001] * 4, {"EXTNAME": "ZCATALOG"}
    rows.write("zpix-main-dark.fits")
    merge = "--specprod ./mock --indir lae --zcatalog zpix-main-dark.fits --output"
    run(zcatalog, f"{merge} merged.fits")
    run(zcatalog, f"{merge} joined.fits --join")
    run(stack, "merged.fits --output stack.fits")
    run(validate, "--spectra 300 --output validation.fits")
    run(report, "merged.fits --outdir report")
    Path("stack.png").unlink()
    for figure in sorted(Path("report").rglob("*.png"))[1:]:
        figure.unlink()

    rows = Table.read("merged.fits", "LAE_CANDIDATES")
    rows[rows["GOOD_LAE"]][:3].write("selection.fits")
    find_laes(read_spectra(str(min(Path("mock").rglob("coadd-*"))))).write("table.fits")
    grades = [f'{row["TARGETID"]},{row["LAE_CLASS"]},{row["Z_LYA"]:.4f},"ok"' for row in rows]
    Path("lae-grades.csv").write_text("\r\n".join(["TARGETID,CLASS,Z,COMMENT", *grades, ""]))


def write_manual():
    """The examples that its own tests ran."""
    text = "".join((RELEASE / f"doc/{page}.rst").read_text() + "\n" for page in PAGES)
    blocks = re.findall(r"^\.\. code-block:: \w+\n\n(?:(?: {4}.*)?\n)+", text, re.M)
    (HERE / "manual.rst").write_text("".join(blocks))


if __name__ == "__main__":
    write_manual()
    with tempfile.TemporaryDirectory(prefix="format1-") as folder:
        os.chdir(folder)
        write_production()
        write_outputs()
        with tarfile.open(HERE / "files.tar.xz", "w:xz") as archive:
            for path in sorted(Path().iterdir()):
                archive.add(path)
