"""How this package compiles its Numba kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: with it, a kernel just compiled rounds differently from the same kernel loaded
# from the cache, so that two ranks of one job would write different catalogs.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile ``function`` on first use, with a disk cache where one can be written."""
    try:
        return cast(Function, numba.njit(function, cache=True, **_OPTIONS))
    except RuntimeError:  # Both the installation and the home folder are read-only.
        return cast(Function, numba.njit(function, **_OPTIONS))
