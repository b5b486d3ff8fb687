"""What a column is, and tables made of columns."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Column:
    """One column of a table."""

    name: str
    dtype: str
    comment: str  #: For the FITS header, which has room for 47 characters.
    unit: str = ""
    empty: float | str = 0  #: Its value where nothing was measured.
    detail: str = ""  #: What the docs add to the comment.


FLUX_UNIT = "10**-17 erg/(s cm2)"
DENSITY_UNIT = "10**-17 erg/(s cm2 Angstrom)"
INVERSE_SQUARE = {
    FLUX_UNIT: "10**34 s2 cm4/erg2",
    DENSITY_UNIT: "10**34 s2 cm4 Angstrom2/erg2",
    "km/s": "s2/km2",
    "Angstrom": "Angstrom-2",
    "Angstrom-1": "Angstrom2",
    "": "",
}


def with_ivar(name: str, comment: str, unit: str, detail: str = "") -> tuple[Column, Column]:
    ivar = Column(f"{name}_IVAR", "f4", f"Inverse variance of {name}", INVERSE_SQUARE[unit])
    return Column(name, "f4", comment, unit, detail=detail), ivar


def with_err(name: str, dtype: str, comment: str, detail: str = "") -> tuple[Column, Column]:
    error = Column(f"{name}_ERR", dtype, f"Uncertainty of {name}", empty=np.nan)
    return Column(name, dtype, comment, empty=np.nan, detail=detail), error


def dtype_of(columns: Iterable[Column]) -> np.dtype:
    return np.dtype([(column.name, column.dtype) for column in columns])


def empty_table(columns: tuple[Column, ...], size: int) -> np.ndarray:
    """A table in which nothing has been measured yet."""
    row = np.array([tuple(column.empty for column in columns)], dtype_of(columns))
    return np.repeat(row.view(f"V{row.itemsize}"), size).view(row.dtype)


def copy_columns(table: np.ndarray, rows: np.ndarray | slice, values: np.ndarray) -> None:
    """Set ``table[rows]`` from whichever of its columns ``values`` has."""
    for name in column_names(values):
        if name in column_names(table):
            table[name][rows] = values[name]


def column_names(table: np.ndarray) -> tuple[str, ...]:
    return table.dtype.names or ()
