"""Composite files, and Redrock template files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .._version import __version__
from ..datamodel.columns import INVERSE_SQUARE
from ..datamodel.composite import COMPOSITE
from .atomic import write_atomically
from .catalog import check_sums, read_header, read_table
from .fits import Cards, FitsFile, TableHdu, dependency_cards, finish_hdu, new_fits, write_tables

_HDU, _WHAT = "COMPOSITE", "a file from desi_lae_stack"


@dataclass
class Stack:
    """One composite."""

    label: str
    size: int
    norm: str
    table: np.ndarray


@dataclass
class Template:
    """Non-negative basis vectors on a linear grid, and the redshifts to try."""

    wave: np.ndarray
    basis: np.ndarray
    redshifts: np.ndarray


def write_stacks(path: Path, stacks: Sequence[Stack], unit: str, cards: Cards) -> None:
    """HDU COMPOSITE, then COMPOSITE_2 and so on."""
    units = {"FLUX": unit, "FLUX_IVAR": INVERSE_SQUARE[unit]}
    columns = tuple(
        replace(column, unit=units.get(column.name, column.unit)) for column in COMPOSITE
    )
    tables = []
    for n, stack in enumerate(stacks, 1):
        about = {
            "LABEL": (stack.label, "The bin"),
            "NSPEC": (stack.size, "Number of targets"),
            "NORM": (stack.norm, "What each spectrum was divided by"),
        }
        tables.append(TableHdu(_HDU if n == 1 else f"{_HDU}_{n}", columns, [stack.table], about))
    write_tables(path, tables, cards)


def read_stacks(path: Path) -> list[Stack]:
    with FitsFile(path) as file:
        read_header(file, _HDU, _WHAT)
        stacks = []
        for name in (hdu.get_extname() for hdu in file.hdus.hdu_list):
            if name.startswith(_HDU):
                check_sums(file, name)
                header, table = file.header(name), read_table(file, name, COMPOSITE, _WHAT)
                stacks.append(Stack(header["LABEL"], header["NSPEC"], header["NORM"], table))
    return stacks


def write_template(path: Path, template: Template, subtype: str) -> None:
    """Write the file that ``redrock.templates.Template`` reads."""
    wave, basis, redshifts = template.wave, template.basis, template.redshifts
    cards = {
        "CRVAL1": (float(wave[0]), "First rest wavelength, Angstrom"),
        "CDELT1": (float(wave[1] - wave[0]), "Step, Angstrom"),
        "CRPIX1": (1.0, "Pixel of CRVAL1"),
        "CTYPE1": ("WAVE", "Vacuum wavelength"),
        "RRTYPE": ("GALAXY", "Redrock's SPECTYPE"),
        "RRSUBTYP": (subtype, "Redrock's SUBTYPE"),
        "RRMETHOD": ("NMF", "No negative lines"),
        "RRIGM": ("None", "The forest is already in the composite"),
        "VERSION": (__version__, "Of desi_lae_afterburner"),
    }

    def write(temporary: Path) -> None:
        with new_fits(temporary) as file:
            finish_hdu(file[0], {"EXTNAME": ("PRIMARY", ""), **dependency_cards()})
            for name, image, about in (
                ("BASIS_VECTORS", basis, cards),
                ("REDSHIFTS", redshifts, {}),
            ):
                file.write(image, extname=name)
                finish_hdu(file[-1], about)

    write_atomically(path, write)
