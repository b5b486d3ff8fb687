"""Rows that arrive in any order and leave in order, through a scratch file."""

import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from ..errors import blaming

_PIECE_ROWS = 1 << 15
_BUFFER_ROWS = 1 << 17


def scratch_beside(output: Path) -> IO[bytes]:
    """A file with no name, so that a kill leaves none, on the disk that must hold the output."""
    with blaming(output, "cannot write the output"):
        return TemporaryFile(dir=output.parent)


class Spool:
    """A table of ``size`` rows on disk. Each piece's rows are appended to that piece's region."""

    def __init__(self, size: int, dtype: np.dtype, scratch: IO[bytes]) -> None:
        self._size, self._dtype = size, dtype
        # NumPy copies plain bytes many times faster than it copies fields.
        self._bytes = np.dtype(f"V{dtype.itemsize}")
        self._file = scratch
        self._filled = np.zeros(-(-size // _PIECE_ROWS), np.int64)
        self._waiting: list[tuple[np.ndarray, np.ndarray]] = []
        self._nwaiting = 0

    def put(self, places: np.ndarray, rows: np.ndarray) -> None:
        """Store ``rows`` for the row numbers ``places``. Every place must be given once."""
        # A view would keep each small catalog's large dtype alive.
        self._waiting.append((places.astype(np.int64), rows.view(self._bytes).copy()))
        self._nwaiting += len(rows)
        if self._nwaiting >= _BUFFER_ROWS:
            self._flush()

    def __iter__(self) -> Iterator[np.ndarray]:
        self._flush()
        for piece, count in enumerate(self._filled.tolist()):
            places, rows = np.empty(count, np.int64), np.empty(count, self._bytes)
            for array, offset in zip((places, rows), self._offsets(piece, 0)):
                os.preadv(self._file.fileno(), [array.view(np.uint8).data], offset)
            yield rows.take(np.argsort(places, kind="stable")).view(self._dtype)

    def _offsets(self, piece: int, filled: int) -> tuple[int, int]:
        slot = piece * _PIECE_ROWS + filled
        return 8 * slot, 8 * self._size + self._bytes.itemsize * slot

    def _flush(self) -> None:
        if not self._waiting:
            return
        places, rows = (np.concatenate(part) for part in zip(*self._waiting))
        self._waiting, self._nwaiting = [], 0
        order = np.argsort(places // _PIECE_ROWS, kind="stable")
        pieces, starts = np.unique(places[order] // _PIECE_ROWS, return_index=True)
        for piece, chosen in zip(pieces.tolist(), np.split(order, starts[1:])):
            for array, offset in zip(
                (places, rows), self._offsets(piece, int(self._filled[piece]))
            ):
                self._file.seek(offset)
                self._file.write(array.take(chosen).view(np.uint8).data)
            self._filled[piece] += len(chosen)
        self._file.flush()
