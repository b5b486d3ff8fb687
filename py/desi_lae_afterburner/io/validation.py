"""Writing a validation file."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..datamodel.validation import HDUS
from .fits import Cards, TableHdu, write_tables


def write_validation(path: Path, tables: Mapping[str, np.ndarray], cards: Cards) -> None:
    """``tables`` has one for each HDU, under its name in lower case."""
    hdus = [TableHdu(name, columns, [tables[name.lower()]]) for name, columns in HDUS.items()]
    write_tables(path, hdus, cards)
