"""What a search is asked: where to seek Lyman alpha, and how common it is expected to be."""

from dataclasses import dataclass

from .errors import LaeError

#: From the blue end of the B arm nearly to the red end of the Z arm.
WIDEST_ZRANGE = (1.96, 7.0)
DEFAULT_ZRANGE = (1.96, 3.57)
#: The share of LAEs among DESI's ELG targets (Chan et al. 2026).
DEFAULT_SHARE = 0.01
# Repeated from ``lines`` and ``grid``, whose NumPy would slow every command's --help.
_LYA, _GRID_START = 1215.67, 3600.0
# What z = 3.57 stands for, to two decimals: the search stops short of the 5579 Å sky line's wing.
_DEFAULT_END = 5550.0


@dataclass(frozen=True)
class Scope:
    """The two options that LAE_PROB, the gate and the cut follow."""

    lae_share: float = DEFAULT_SHARE  #: Of the searched targets, those that are LAEs in ``zrange``.
    zrange: tuple[float, float] = DEFAULT_ZRANGE

    def __post_init__(self) -> None:
        try:
            share, (low, high) = float(self.lae_share), map(float, self.zrange)
        except (TypeError, ValueError):
            raise LaeError("the LAE share must be a number, and the redshift range two") from None
        if not 0 < share < 1:
            raise LaeError(f"the LAE share must lie between 0 and 1, not at {share:g}")
        if not WIDEST_ZRANGE[0] <= low < high <= WIDEST_ZRANGE[1]:
            raise LaeError(
                f"the redshift range must rise, within {WIDEST_ZRANGE[0]}-{WIDEST_ZRANGE[1]}: "
                f"{low:g}-{high:g} does not"
            )
        object.__setattr__(self, "lae_share", share)
        object.__setattr__(self, "zrange", (low, high))

    @property
    def waves(self) -> tuple[float, float]:
        """The ends of the range, in Å."""
        start, end = (max(_LYA * (1 + z), _GRID_START) for z in self.zrange)
        if self.zrange[1] == DEFAULT_ZRANGE[1] and start < _DEFAULT_END:
            end = _DEFAULT_END
        return start, end


DEFAULT_SCOPE = Scope()
