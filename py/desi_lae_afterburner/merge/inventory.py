"""Which catalogs a merge needs: of a production's tree, or of a flat folder."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from desiutil.log import get_logger

from ..errors import LaeError
from ..io.listing import ALL, Listing, list_pixels, list_tiles
from ..io.origins import NO_KEY, CoaddFinder, default_production
from ..io.production import GROUPINGS, CoaddKey, Production
from ..io.searches import (
    Folder,
    Search,
    examine_file,
    examine_in_production,
    has_tree_of_catalogs,
    list_folder,
)
from ..io.zcatalog import ANY_PIXEL

_PIXEL_GROUPINGS = ("healpix", "uniqpix")


class Tree:
    """Catalogs in folders like a production's. Without that, ``finder`` seeks their coadds."""

    def __init__(self, production: Production, finder: CoaddFinder | None = None) -> None:
        self._production, self._finder = production, finder
        self.folder, self.root = production.outdir, None if finder else production.root

    def searched(self, grouping: str | None, survey: str, program: str) -> list[Search]:
        """Every coadd of each grouping, survey and program in which the afterburner has run."""
        if not grouping and (survey, program) != (ALL, ALL):  # Tiles only if there are no pixels.
            pixels = self._searched(_PIXEL_GROUPINGS, survey, program)
            return pixels or self._searched(["tile"], survey, program)
        return self._searched([grouping] if grouping else GROUPINGS, survey, program)

    def holding(self, group: CoaddKey) -> list[Search]:
        """The coadds that hold the rows of one of a zcatalog's pixels or tiles."""
        if group.grouping == "tile":
            listing = list_tiles(self._production, [group.number], ALL, ALL, True, [group.night])
            labels = {
                name: text for name in ("survey", "program") if (text := getattr(group, name))
            }
            listing.keys = [replace(key, **labels) for key in listing.keys]
            hint = f"; search it with --tile {group.number} --night {group.night}"
            return [
                replace(s, problem=s.problem + hint) if s.problem.endswith(": missing") else s
                for s in self._examine(listing, group)
            ]
        if group.number != ANY_PIXEL:
            return self._examine(Listing([group]))
        for grouping in _PIXEL_GROUPINGS:
            listing = self._list(grouping, group.survey, group.program)
            if listing.keys or listing.unreachable:
                return self._examine(listing, group)
        return []

    def _searched(self, groupings: Sequence[str], survey: str, program: str) -> list[Search]:
        wanted = Listing()
        for grouping in groupings:
            listing = self._list(grouping, survey, program)
            begun = set()
            for key in listing.keys:
                if (key.survey, key.program) not in begun and self._has_catalog(key):
                    begun.add((key.survey, key.program))
            wanted.keys += [key for key in listing.keys if (key.survey, key.program) in begun]
            wanted.unreachable += listing.unreachable
            if grouping == "tile" and listing.keys:
                self._note_older_nights(listing.keys)
        return self._examine(wanted)

    def _note_older_nights(self, latest: list[CoaddKey]) -> None:
        last = {(key.number, key.petal): key.night for key in latest}
        every = list_tiles(self._production, sorted({n for n, _ in last}), ALL, ALL, True, ALL).keys
        older = [k for k in every if k.night < last[k.number, k.petal] and self._has_catalog(k)]
        if older:
            get_logger().warning(
                "%d catalogs are of a tile's earlier night, such as night %d of tile %d: "
                "they are merged only with a --zcatalog that names them",
                *(len(older), older[0].night, older[0].number),
            )

    def _list(self, grouping: str, survey: str, program: str) -> Listing:
        if grouping == "tile":
            return list_tiles(self._production, None, survey, program, with_catalogs=True)
        return list_pixels(self._production, grouping, None, survey, program, with_catalogs=True)

    def _catalog(self, key: CoaddKey) -> Path:
        return self._production.catalog(self._production.coadd(key))

    def _has_catalog(self, key: CoaddKey) -> bool:
        return os.path.lexists(self._catalog(key))

    def _examine(self, listing: Listing, group: CoaddKey = NO_KEY) -> list[Search]:
        searches = [
            examine_file(self._catalog(key), self._finder, key)
            if self._finder
            else examine_in_production(self._production, key)
            for key in listing.keys
        ]
        return searches + [Search(group, self.folder, problem=why) for why in listing.unreachable]


class FlatFolder:
    """Catalogs side by side, under any names. Their headers say what they are of."""

    def __init__(self, folder: Path, files: Folder, finder: CoaddFinder) -> None:
        self.folder, self.root = folder, finder.asked.root if finder.asked else None
        alone = len(files.catalogs) == 1
        self._searches = [examine_file(path, finder, alone=alone) for path in files.catalogs]
        _note_unused(files, self._searches)
        self._by_group: dict[CoaddKey, list[Search]] = {}
        for search in self._searches:
            anywhere = CoaddKey("healpix", ANY_PIXEL, search.key.survey, search.key.program)
            for group in {search.key, anywhere} if search.key.grouping != "tile" else [search.key]:
                self._by_group.setdefault(_whole(group), []).append(search)

    def searched(self, grouping: str | None, survey: str, program: str) -> list[Search]:
        def wanted(key: CoaddKey) -> bool:
            asked = zip((grouping or ALL, survey, program), (key.grouping, key.survey, key.program))
            return all(name in (ALL, own) for name, own in asked)

        # A damaged catalog may be of anything.
        return [s for s in self._searches if wanted(s.key) or (s.problem and s.key == NO_KEY)]

    def holding(self, group: CoaddKey) -> list[Search]:
        searches = self._by_group.get(_whole(group), [])
        first: dict[CoaddKey, Search] = {}
        for search in searches:
            if search.key.grouping and first.setdefault(search.key, search) is not search:
                raise LaeError(
                    f"{search.catalog}: of the same coadd as {first[search.key].catalog}, "
                    "but a zcatalog's row takes one answer"
                )
        problem = f"{self.folder}: no readable catalog of {describe(group)}"
        return searches or [Search(group, self.folder, problem=problem)]


Inventory = Tree | FlatFolder


def take_inventory(specprod: str | None, indir: Path | None, coadds: Sequence[Path]) -> Inventory:
    """The catalogs in ``indir``, or in the production. ``coadds`` are those of a flat folder."""
    if indir is None:
        return Tree(Production.named(specprod))
    if not os.path.isdir(indir):
        raise LaeError(f"{indir}: no such folder")
    files = list_folder(indir)
    if files.catalogs and not has_tree_of_catalogs(indir):
        return FlatFolder(indir, files, CoaddFinder(specprod, coadds))
    for path in files.catalogs:
        get_logger().warning("%s: not merged, since it lies outside the tree of catalogs", path)
    production = Production.named(specprod) if specprod else default_production()
    if production and not coadds:
        return Tree(Production(production.root, indir))
    get_logger().info("Without a production, nothing shows whether %s lacks catalogs", indir)
    return Tree(Production(indir, indir), CoaddFinder(specprod, coadds))


def describe(group: CoaddKey) -> str:
    """One of a zcatalog's groups, in words."""
    if group.grouping == "tile":
        return f"tile {group.number}, night {group.night}"
    pixel = "" if group.number == ANY_PIXEL else f"{group.grouping} {group.number} of "
    return f"{pixel}{group.survey}/{group.program}"


def _note_unused(files: Folder, searches: list[Search]) -> None:
    used = {search.coadd.name for search in searches if search.coadd}
    for path in files.coadds:
        if path.name not in used:
            get_logger().warning("%s: no current catalog of it lies in its folder", path)
    for path in files.strangers:
        if path.name not in used:
            get_logger().info("%s: not a catalog from desi_lae_afterburner, so not merged", path)


def _whole(key: CoaddKey) -> CoaddKey:
    """A pixel, or the tile that a petal is of."""
    return CoaddKey("tile", key.number, night=key.night) if key.grouping == "tile" else key
