"""One small file of each type, written by the commands themselves."""

from pathlib import Path

from astropy.table import Table

from desi_lae_afterburner.scripts import afterburner, simulate, stack, validate, zcatalog


def write_samples(folder: Path) -> dict[str, Path]:
    """The files, by the names of their pages."""
    mock, source = folder / "mock", folder / "zpix-main-dark.fits"
    made = ("merged", "matched", "joined", "composite", "template", "validation")
    paths = {name: folder / f"lae-{name}.fits" for name in made}
    simulate.main([mock, "--pixels", 1, "--rows", 60])
    afterburner.main(["--healpix", "all", "--specprod", mock])
    catalog = next(mock.rglob("lae-*.fits"))

    rows = Table.read(catalog.with_name(catalog.name.replace("lae", "redrock")), "REDSHIFTS")
    rows = rows["TARGETID", "Z"]
    rows["HEALPIX"], rows.meta = int(catalog.parent.name), {"EXTNAME": "ZCATALOG"}
    rows.write(source)
    matching = ["--zcatalog", source]
    for name, options in (("merged", []), ("matched", matching), ("joined", [*matching, "--join"])):
        zcatalog.main(["--specprod", mock, "--output", paths[name], *options])
    stack.main([paths["merged"], "--output", paths["composite"], "--template", paths["template"]])
    validate.main(["--spectra", 300, "--output", paths["validation"]])
    return {"catalog": catalog, **paths, "truth": mock / "truth.fits"}
