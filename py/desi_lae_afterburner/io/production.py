"""Where a production keeps its coadds, and where their catalogs go."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import LaeError

GROUPINGS = ("healpix", "uniqpix", "tile")
_FOLDERS = {"healpix": "healpix", "uniqpix": "spectra", "tile": "tiles/cumulative"}


@dataclass(frozen=True, order=True)
class Unit:
    """What one coadd covers: a pixel of a survey and program, or a petal of a tile on a night."""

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
        if not root.is_dir():
            raise LaeError(f"{root}: no such production")
        return cls(root, outdir or root)

    def coadd(self, unit: Unit) -> Path:
        """A unit's coadd, whether or not it exists."""
        from desispec.io import findfile

        if unit.grouping == "uniqpix":  # The released findfile does not know them.
            name = f"coadd-{unit.survey}-{unit.program}-{unit.number}.fits"
            return plain_or_gzipped(self._folder(unit) / name)
        if unit.grouping == "healpix":
            where = {"healpix": unit.number, "survey": unit.survey, "faprogram": unit.program}
        else:
            where = {"tile": unit.number, "night": unit.night, "spectrograph": unit.petal}
        group = "healpix" if unit.grouping == "healpix" else "cumulative"
        path = findfile("coadd", groupname=group, specprod_dir=str(self.root), **where)
        return plain_or_gzipped(self._folder(unit) / Path(path).name)

    def catalog(self, coadd: Path) -> Path:
        """Where a coadd's LAE catalog belongs."""
        return self.outdir / sibling(coadd, "lae").relative_to(self.root)

    def units(
        self, grouping: str, numbers: Sequence[int] | None, survey: str = "*", program: str = "*"
    ) -> list[Unit]:
        """The units with the given numbers, or all on disk. A tile's are of its last night."""
        if grouping == "tile":
            tiles = _numbered(self.root / _FOLDERS["tile"]) if numbers is None else numbers
            return [unit for tile in dict.fromkeys(tiles) for unit in self.petals(tile)]
        if numbers is not None:
            return [Unit(grouping, number, survey, program) for number in dict.fromkeys(numbers)]
        found = [
            Unit(grouping, number, folder.parent.parent.name, folder.parent.name)
            for folder in (self.root / _FOLDERS[grouping]).glob(f"{survey}/{program}/*/")
            for number in _numbered(folder)
        ]
        return sorted(unit for unit in found if _has_inputs(self._folder(unit)))

    def all_coadds(self) -> list[Path]:
        """The coadds of the first grouping that has any. The others hold the same spectra."""
        for grouping in GROUPINGS:
            if found := [
                path for path in map(self.coadd, self.units(grouping, None)) if path.exists()
            ]:
                return found
        raise LaeError(f"{self.root}: no coadds in this production")

    def petals(self, tile: int, night: int | None = None) -> list[Unit]:
        """A tile's petals on ``night``, or its last. A tile with none gives one missing unit."""
        nights = _numbered(self.root / _FOLDERS["tile"] / str(tile))
        unit = Unit("tile", tile, night=night or max(nights, default=0))
        pattern = re.compile(rf"(?:coadd|redrock)-(\d)-{tile}-thru{unit.night}\.fits(?:\.gz)?")
        matches = [pattern.fullmatch(name) for name in _names(self._folder(unit))]
        petals = sorted({int(match[1]) for match in matches if match})
        return [replace(unit, petal=petal) for petal in petals or [0]]

    def _folder(self, unit: Unit) -> Path:
        top = self.root / _FOLDERS[unit.grouping]
        if unit.grouping == "tile":
            return top / str(unit.number) / str(unit.night)
        return top / unit.survey / unit.program / str(unit.number // 100) / str(unit.number)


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
    packed = path.with_name(f"{path.name}.gz")
    return packed if not os.path.exists(path) and os.path.exists(packed) else path


def _names(folder: Path) -> list[str]:
    return os.listdir(folder) if folder.is_dir() else []


def _numbered(folder: Path) -> list[int]:
    return sorted(int(name) for name in _names(folder) if name.isdecimal())


def _has_inputs(folder: Path) -> bool:
    """A pixel whose redrock file has lost its coadd is a failure, not an absence."""
    return any(name.startswith(("coadd-", "redrock-")) for name in _names(folder))
