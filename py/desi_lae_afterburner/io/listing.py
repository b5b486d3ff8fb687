"""Finding a production's coadds. What cannot be reached is named, never skipped."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from desiutil.log import get_logger

from ..errors import LaeError
from .production import GROUPINGS, TOP_FOLDERS, CoaddKey, Production
from .tiles import read_tile_programs, tile_program_of_coadd

#: Stands for every survey, program or night.
ALL = "all"


@dataclass
class Listing:
    """The coadds that were asked for, and a message on each folder that may hide more."""

    keys: list[CoaddKey] = field(default_factory=list)
    unreachable: list[str] = field(default_factory=list)


def list_pixels(
    production: Production,
    grouping: str,
    numbers: Sequence[int] | None = None,
    survey: str = ALL,
    program: str = ALL,
    with_catalogs: bool = False,
) -> Listing:
    """The pixels with the given numbers, or all on disk.

    A pixel that was asked for, or has a redrock file, is listed even if it has no coadd.
    ``with_catalogs`` adds those that have only a catalog.
    """
    if numbers is not None and ALL not in (survey, program):
        return Listing([CoaddKey(grouping, n, survey, program) for n in dict.fromkeys(numbers)])
    tree, wanted = _Tree(production, grouping, with_catalogs), numbers and set(numbers)
    keys = [
        CoaddKey(grouping, number, one_survey, one_program)
        for one_survey in ([survey] if survey != ALL else tree.folders())
        for one_program in ([program] if program != ALL else tree.folders(one_survey))
        for group in tree.numbered(one_survey, one_program)
        for number in tree.numbered(one_survey, one_program, group)
        if (not wanted or number in wanted) and tree.files(one_survey, one_program, group, number)
    ]
    for number in sorted(set(wanted or ()) - {key.number for key in keys}):
        tree.unreachable.append(
            f"{production.root}: no {grouping} {number} of survey {survey}, program {program}"
        )
    return Listing(sorted(set(keys)), tree.unreachable)


def list_tiles(
    production: Production,
    numbers: Sequence[int] | None = None,
    survey: str = ALL,
    program: str = ALL,
    with_catalogs: bool = False,
    nights: Sequence[int] | str | None = None,
) -> Listing:
    """The petals of the given tiles, or of all, with their survey and program ("" if unknown).

    Each petal is of the last night that has it, unless ``nights`` names some, or is ``ALL``.
    """
    tree, keys = _Tree(production, "tile", with_catalogs), []
    programs = read_tile_programs(production.root)
    for tile in tree.numbered() if numbers is None else dict.fromkeys(numbers):
        if not _fits(programs.get(tile, (ALL, ALL)), survey, program) and numbers is None:
            continue
        petals = _petals(tree, tile, nights, asked=numbers is not None)
        own = programs.get(tile, ("", ""))
        if petals and (survey, program) != (ALL, ALL):
            own = own if all(own) else _program_of_header(production, tile, *petals[0])
            if not _fits(own, survey, program):
                if numbers is not None or not all(own):
                    tree.unreachable.append(_misfit(production, tile, own))
                continue
        keys += [CoaddKey("tile", tile, *own, night, petal) for night, petal in petals]
    return Listing(keys, tree.unreachable)


def all_coadds(production: Production) -> list[Path]:
    """The coadds of the first grouping that has any. The others hold the same spectra."""
    for name in GROUPINGS:
        listing = list_tiles(production) if name == "tile" else list_pixels(production, name)
        if listing.unreachable:
            raise LaeError(listing.unreachable[0])
        if listing.keys:
            return [production.coadd(key) for key in listing.keys]
    raise LaeError(f"{production.root}: no coadds in this production")


def _fits(own: tuple[str, str], survey: str, program: str) -> bool:
    return all(ALL in (has, wanted) or has == wanted for has, wanted in zip(own, (survey, program)))


def _misfit(production: Production, tile: int, own: tuple[str, str]) -> str:
    if all(own):
        return f"{production.root}: tile {tile} is of survey {own[0]}, program {own[1]}"
    return (
        f"{production.root}: neither a tiles file nor the coadds give the survey and program of "
        f"tile {tile}: leave out --survey and --program"
    )


def _program_of_header(
    production: Production, tile: int, night: int, petal: int
) -> tuple[str, str]:
    return tile_program_of_coadd(production.coadd(CoaddKey("tile", tile, night=night, petal=petal)))


def _petals(
    tree: "_Tree", tile: int, nights: Sequence[int] | str | None, asked: bool
) -> list[tuple[int, int]]:
    """The night and petal of each of a tile's coadds."""
    troubles = len(tree.unreachable)
    named = [] if nights is None or isinstance(nights, str) else nights
    chosen = [night for night in tree.numbered(tile) if not named or night in named]
    found = [
        (night, petal)
        for night in chosen
        for petal in _petal_numbers(tree.files(tile, night), tile, night)
    ]
    if asked and not found and len(tree.unreachable) == troubles:
        when = f" of night {', '.join(map(str, named))}" if named else ""
        tree.unreachable.append(f"{tree.tops[0] / str(tile)}: no coadds{when}")
    if nights is not None:
        return found
    last = {petal: night for night, petal in found}
    if older := sorted(petal for petal, night in last.items() if night != chosen[-1]):
        get_logger().warning(
            "Tile %d: night %d lacks petals %s, so each is taken from its own last night",
            *(tile, chosen[-1], ", ".join(map(str, older))),
        )
    return [(last[petal], petal) for petal in sorted(last)]


def _petal_numbers(names: Iterable[str], tile: int, night: int) -> list[int]:
    pattern = re.compile(rf"[a-z]+-(\d)-{tile}-thru{night}\.fits(?:\.gz)?")
    return sorted({int(match[1]) for match in map(pattern.fullmatch, names) if match})


class _Tree:
    """One grouping's folders, in the production and perhaps among the catalogs too."""

    def __init__(self, production: Production, grouping: str, with_catalogs: bool) -> None:
        roots = [production.root, production.outdir] if with_catalogs else [production.root]
        self.tops = [root / TOP_FOLDERS[grouping] for root in dict.fromkeys(roots)]
        self.prefixes = ("coadd-", "redrock-", "lae-") if with_catalogs else ("coadd-", "redrock-")
        self.unreachable: list[str] = []

    def folders(self, *parts: object) -> list[str]:
        """Names without a dot: a production keeps tables beside its surveys."""
        return sorted(name for name in self._names(parts) if "." not in name)

    def numbered(self, *parts: object) -> list[int]:
        return sorted(int(name) for name in self._names(parts) if name.isdecimal())

    def files(self, *parts: object) -> list[str]:
        return [name for name in self._names(parts) if name.startswith(self.prefixes)]

    def _names(self, parts: tuple[object, ...]) -> set[str]:
        names: set[str] = set()
        for folder in (top.joinpath(*map(str, parts)) for top in self.tops):
            try:
                names.update(os.listdir(folder))
            except NotADirectoryError:
                pass
            except FileNotFoundError:
                for link in filter(_dangles, (folder, *folder.parents)):
                    self._note(f"{link}: a link to {os.readlink(link)}, which does not exist")
            except OSError as error:
                self._note(f"{folder}: cannot read the folder ({error.strerror})")
        return names

    def _note(self, message: str) -> None:
        if message not in self.unreachable[-len(self.tops) :]:
            self.unreachable.append(message)


def _dangles(path: Path) -> bool:
    return os.path.islink(path) and not os.path.exists(path)
