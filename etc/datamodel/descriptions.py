"""What the pages say beyond the files' own comments."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class FileType:
    title: str
    summary: str
    naming: str
    regex: str = r".+\.fits"
    #: The keywords that a file may lack, each with an example.
    optional: dict[str, Any] = field(default_factory=dict)


_RED = {"REDGATE": 4.0, "REDFIND": 0.0, "REDPROB": 0.5}
_GROUPING = {
    "SPGRP": "healpix", "SPGRPVAL": 27247, "HPXPIXEL": 27247, "HPXNSIDE": 64, "HPXNEST": True,
    "UNIQPIX": 43631, "SURVEY": "main", "PROGRAM": "dark", "TILEID": 80613, "PETAL": 4,
    "SPECTRO": 4, "NIGHT": 20210324, "EXPID": 81234,
}  # fmt: skip
# A merge leaves out those on which its catalogs differ, and has no folder for loose catalogs.
_MERGED = {"LAEPRIOR": 0.01, "GATESNR": 4.0, "FINDLOGO": 0.0, "MINPROB": 0.5, "PRODDIR": "", **_RED}

FILES = {
    "catalog": FileType(
        "A coadd's catalog",
        "The afterburner's answer for each row of a coadd, in the coadd's order.",
        "The coadd's name with ``lae`` for ``coadd``, such as ``lae-main-dark-27247.fits``.",
        r"lae-.+\.fits",
        {**_GROUPING, **_RED},
    ),
    "merged": FileType(
        "A merged file",
        "The candidates of many coadds.",
        "The ``--output`` of ``desi_lae_zcatalog``.",
        optional=_MERGED,
    ),
    "matched": FileType(
        "A merged file matched to a zcatalog",
        "The candidates of a zcatalog's coadds, and an answer for each of its rows.",
        "The ``--output`` of ``desi_lae_zcatalog --zcatalog``.",
        optional=_MERGED,
    ),
    "joined": FileType(
        "A joined zcatalog",
        "A copy of a zcatalog with the LAE columns added. It keeps the zcatalog's own keywords, "
        "columns and other extensions, of which this page shows only a few.",
        "The ``--output`` of ``desi_lae_zcatalog --join``.",
        optional=_MERGED,
    ),
    "composite": FileType(
        "Composite spectra",
        "A composite spectrum. With ``--bin-by``, the other bins follow in the same form, as "
        "``COMPOSITE_2``, ``COMPOSITE_3`` and so on.",
        "The ``--output`` of ``desi_lae_stack``.",
        optional={"MODEL": "", "MODELSUM": ""},
    ),
    "template": FileType(
        "A Redrock template",
        "Basis vectors in the form that ``redrock.templates.Template`` reads.",
        "The ``--template`` of ``desi_lae_stack``, such as ``rrtemplate-lae.fits``.",
        r"rrtemplate-.+\.fits",
    ),
    "validation": FileType(
        "A validation",
        "A model's figures of merit, and its selection function.",
        "The ``--output`` of ``desi_lae_validate``.",
        optional=_RED,
    ),
    "truth": FileType(
        "A mock production's truth",
        "What ``desi_lae_simulate`` put in each spectrum. The mock's other files follow DESI's "
        "data model, with fewer columns; their redshifts and line fits are made up, not fitted.",
        "``truth.fits``, at the production's root.",
        r"truth\.fits",
    ),
}

#: Each HDU's first sentence also stands in the table of contents.
HDUS = {
    "PRIMARY": "Keywords only",
    "LAE": "One row for each row of the coadd",
    "LAE_CANDIDATES": "The candidates. These are the rows of class LAE or AGN, the forced rows, "
    "and any near misses that were asked for. A FIBERMAP column that a coadd lacks is 0",
    "ZCATALOG_LAE": "One row for each of the zcatalog's, in its order",
    "ZCATALOG": "The zcatalog, with the LAE columns added",
    "COADDS": "One row for each coadd, with or without candidates",
    "PILE_UPS": "One row for each place with too many candidates",
    "COMPOSITE": "The composite. With ``NORM`` lya, the flux is a share of Lyα's per rest-frame Å; "
    "with continuum it has no unit; with none it is in 10⁻¹⁷ erg/s/cm² per rest-frame Å",
    "BASIS_VECTORS": "Six vectors, each of unit length",
    "REDSHIFTS": "The redshifts to try. They rise in steps of 10⁻⁴ in log₁₀(1 + z)",
    "FIGURES": "The figures that the command prints. Those of redshift are of Δz/(1 + z) above "
    "S/N 7, and an outlier is off by 300 km/s. One that could not be measured is NaN, with ``N`` 0",
    "CURVES": "Figures in bins. They are the completeness against S/N, flux, redshift and width "
    "(the last two above S/N 7); the redshift scatter against S/N; the calibration; and the ROC "
    "curve, whose bin is the interval of the false rate",
    "SELECTION": "Completeness in bins of redshift, flux and width",
    "INJECTIONS": "One row for each injected line",
    "BY_DEPTH": "Measured and predicted completeness in bins of depth and flux",
    "TRUTH": "One row for each simulated spectrum",
}

#: For keywords whose cards have no comment, no room for it, or that the samples lack.
KEYWORDS = {
    "NAXIS1": "Length of a row",
    "NAXIS2": "Number of rows",
    "CHECKSUM": "Checksum of the HDU",
    "DATASUM": "Checksum of the data",
    "LONGSTRN": "Long strings go on in CONTINUE cards",
    "MODELSUM": "First half of the model file's SHA-256",
    "COADDFIL": "The coadd's name",
    "COADDDIR": "Its folder, URL-quoted",
    "COADDID": "Its size in bytes, modification time, and a hash of its checksums",
    "RRFILE": "The redrock file's name, or none",
    "RRID": "As COADDID, for that file",
    "ZCATFILE": "The zcatalog's name",
    "ZCATID": "As a catalog's COADDID, for the zcatalog",
    "PRODDIR": "The production's folder, URL-quoted",
    "DATA": "What spectra were used",
    "SEED": "Seed of the random numbers",
    "REDGATE": "GATESNR in the red arms",
    "REDFIND": "FINDLOGO in the red arms",
    "REDPROB": "MINPROB in the red arms",
    "UNIQPIX": "Uniqpix number",
    "TILEID": "Tile",
    "PETAL": "Petal",
    "SPECTRO": "Spectrograph",
    "NIGHT": "Last night",
    "EXPID": "Exposure",
}
