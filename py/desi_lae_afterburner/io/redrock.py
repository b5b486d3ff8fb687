"""The pipeline's files beside a coadd: Redrock's redshifts, and the [OII] fits."""

import os
from pathlib import Path

import numpy as np

from .. import targets
from ..datamodel.columns import column_names
from .fits import FitsFile
from .production import beside

_OII_COLUMNS = ("TARGETID", "OII_FLUX", "OII_FLUX_IVAR")


def read_redshifts(path: Path) -> np.ndarray:
    return read_redrock(path)[0]


def read_redrock(path: Path) -> tuple[np.ndarray, str]:
    """Redrock's answers, and the file's identity."""
    with FitsFile(path) as file:
        return file.table("REDSHIFTS", "a redrock file", targets.REDROCK_COLUMNS), file.identity


def read_oii_snr(coadd: Path, targetids: np.ndarray) -> np.ndarray:
    """The S/N of [OII] at Redrock's redshift; NaN where no emline file gives it."""
    snr, path = np.full(len(targetids), np.nan), beside(coadd, "emline")
    if len(targetids) and os.path.lexists(path):
        with FitsFile(path) as file:
            table = file.table("EMLINEFIT", "an emline file", _OII_COLUMNS)
        if len(column_names(table)) == len(_OII_COLUMNS):
            index = targets.locate(targetids, table["TARGETID"])
            fits = table[index[index >= 0]]
            weight = np.sqrt(np.maximum(fits["OII_FLUX_IVAR"], 0))
            snr[index >= 0] = np.nan_to_num(fits["OII_FLUX"] * weight)
    return snr
