"""Find the Lyman-alpha emitters that DESI's redshift pipeline misses."""

from importlib import import_module
from typing import Any

from ._version import __version__

# Imported on first use, so that a command's --help need not wait for torch.
_HOMES = {
    "find_laes": ".api",
    "plot_lae": ".report.spectrum",
    "measure_lya": ".api",
    "completeness": ".measure.completeness",
    "load_model": ".io.model",
    "LaeWarn": ".datamodel.catalog",
    "LaeError": ".errors",
}
__all__ = ["__version__", *_HOMES]


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
