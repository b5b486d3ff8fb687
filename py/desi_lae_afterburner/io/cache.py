"""Asking the system to bring parts of a file into its cache while we compute."""

import os
from collections.abc import Sequence
from contextlib import suppress

_ADVICE_BYTES = 1 << 19  # Linux cuts one piece of advice to the disk's read-ahead size.


def advise(descriptor: int, stretches: Sequence[tuple[int, int]]) -> None:
    """Say that some stretches of bytes, each a start and a size, will soon be read."""
    if not stretches or is_cached(descriptor, sum(stretches[-1]) - stretches[-1][1] // 2):
        return  # Advice on what is there already would cost a warm run 5%.
    with suppress(AttributeError, OSError):  # macOS takes no advice.
        for start, size in stretches:
            for skip in range(0, size, _ADVICE_BYTES):
                length = min(_ADVICE_BYTES, size - skip)
                os.posix_fadvise(descriptor, start + skip, length, os.POSIX_FADV_WILLNEED)


def is_cached(descriptor: int, offset: int) -> bool:
    """Whether a byte of a file is in the cache. False too where the system cannot say."""
    try:
        return os.preadv(descriptor, [bytearray(1)], offset, os.RWF_NOWAIT) == 1
    except (AttributeError, NotImplementedError, OSError):
        return False
