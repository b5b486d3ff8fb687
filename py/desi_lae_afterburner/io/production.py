"""Where a production keeps its coadds, and where their catalogs go."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..errors import LaeError

GROUPINGS = ("healpix", "uniqpix", "tile")
TOP_FOLDERS = {"healpix": "healpix", "uniqpix": "spectra", "tile": "tiles/cumulative"}
_PIXELS_PER_FOLDER = 100


@dataclass(frozen=True, order=True)
class CoaddKey:
    """What names one coadd: a pixel of a survey and program, or a petal of a tile on a night."""

    grouping: str
    number: int
    survey: str = ""
    program: str = ""
    night: int = -1
    petal: int = -1


@dataclass(frozen=True)
class Production:
    """A production's root, and the root of the tree that holds its LAE catalogs."""

    root: Path
    outdir: Path

    @classmethod
    def named(cls, specprod: str | None, outdir: Path | None = None) -> "Production":
        """The production with a name or path; by default, ``$SPECPROD``."""
        from desispec.io import specprod_root

        try:
            root = Path(specprod_root(specprod))
        except KeyError as error:
            needed = "SPECPROD" if error.args[0] == "SPECPROD" else "DESI_SPECTRO_REDUX"
            raise LaeError(
                f"cannot find the production: set ${needed}, or give --specprod a path such as "
                f"./{specprod or 'NAME'}"
            ) from None
        if not os.path.isdir(root):
            raise LaeError(f"{root}: no such production")
        return cls(root, outdir or root)

    def coadd(self, key: CoaddKey) -> Path:
        """A key's coadd, whether or not it exists."""
        place = _layout(key.grouping).format(**vars(key), group=key.number // _PIXELS_PER_FOLDER)
        return plain_or_gzipped(self.root / place)

    def catalog(self, coadd: Path) -> Path:
        """Where a coadd's LAE catalog belongs."""
        return self.outdir / sibling(coadd, "lae").relative_to(self.root)


@cache
def _layout(grouping: str) -> str:
    """A coadd's path within any production, as a format string.

    findfile is asked once, with marker values: its 0.3 ms a call adds up over 30,000 pixels.
    """
    if grouping == "uniqpix":  # The released findfile does not know them.
        return "spectra/{survey}/{program}/{group}/{number}/coadd-{survey}-{program}-{number}.fits"
    from desispec.io import findfile

    markers = {"number": 12345, "group": 123, "night": 20770707, "petal": 9}
    where: dict[str, object] = {"healpix": 12345, "survey": "{survey}", "faprogram": "{program}"}
    if grouping == "tile":
        where = {"tile": 12345, "night": markers["night"], "spectrograph": markers["petal"]}
    layout = os.path.relpath(findfile("coadd", specprod_dir=os.devnull, **where), os.devnull)
    for name, marker in markers.items():
        layout = layout.replace(str(marker), f"{{{name}}}")
    return layout


def sibling(coadd: Path, prefix: str) -> Path:
    """The file that is named as ``coadd`` is, with another prefix."""
    name = coadd.name.removesuffix(".gz")
    return coadd.with_name(
        prefix + (name.removeprefix("coadd") if name.startswith("coadd") else f"-{name}")
    )


def beside(coadd: Path, prefix: str) -> Path:
    """One of the pipeline's files beside a coadd, whether or not it exists."""
    return plain_or_gzipped(sibling(coadd, prefix))


def plain_or_gzipped(path: Path) -> Path:
    """``path``, unless only a gzipped copy exists."""
    packed = f"{path}.gz"
    return Path(packed) if not os.path.exists(path) and os.path.exists(packed) else path
