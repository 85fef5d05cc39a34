"""Which opened blocks get a frame, and what each frame says."""

from collections import Counter

from sphinx_modelgraph.view.compose.contents import Contents, Region, chain
from sphinx_modelgraph.view.figure import Frame
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.simplify.paths import relative_path
from sphinx_modelgraph.view.wording.labels import Labeller
from sphinx_modelgraph.view.wording.text import short_path


class Framing:
    """The regions of a panel that are worth a frame, outer ones first.

    Repeats and what the author names always get one, and other blocks only if `framed`.
    """

    def __init__(self, contents: Contents, framed: bool) -> None:
        self._contents = contents
        self.regions: list[Region] = []
        sizes: Counter[Region] = Counter()
        for region in contents.regions.values():
            sizes.update(reversed(chain(region)))
        counted = [region for region in sizes if region.count > 1]
        # A frame that holds just one counted frame would only double its border.
        doubles = {r for inner in counted for r in chain(inner) if sizes[r] == sizes[inner]}
        for region, size in sizes.items():
            is_wanted = framed and region not in doubles and self._helps(region, size)
            if region.count > 1 or region.block.is_named or is_wanted:
                self.regions.append(region)

    def around(self, item: Item) -> int | None:
        """The index of the innermost frame around `item`."""
        return self._around(self._contents.regions.get(item))

    def path_within(self, path: str, frame: int | None) -> str:
        """`path` as seen from a frame, or for None from the panel's subject."""
        outer = self._contents.subject if frame is None else self.regions[frame].block
        if frame is not None and not (outer.scope and outer.scope.is_call):
            return self.path_within(path, self._around(self.regions[frame].parent))
        return relative_path(path, outer.path)

    def frames(self, labeller: Labeller) -> tuple[Frame, ...]:
        """The frames with their words."""
        frames = []
        for region in self.regions:
            item, parent = region.fold or region.block, self._around(region.parent)
            box = labeller.box(item)
            is_parallel = "in parallel" in box.remarks
            is_nameless = not item.mechanism and (
                not region.block.scope or (region.block.is_container and not region.block.is_named)
            )
            lines = (
                tuple(r for r in box.remarks if r != "in parallel" or not item.mechanism)
                if item.count > 1
                else ()
            )
            if item.mechanism and region.is_uniform and (item.count > 1 or item.family != "linear"):
                lines = (*filter(None, [box.settings, *box.lines]), *lines)
            path = self.path_within(region.path, parent) if "paths" in labeller.details else ""
            frames.append(
                Frame(
                    "" if is_nameless or not region.block.can_open else box.heading,
                    short_path(path, 28),
                    parent,
                    symbol=box.title[0].symbol if len(box.title) == 1 else "",
                    repeat=item.count,
                    is_parallel=is_parallel,
                    lines=lines,
                    id=region.path or labeller.flow.nodes[item.ops[0]].id,
                    note=box.note if region.block.can_open else "",
                    emphasis=box.emphasis if region.block.can_open else "",
                )
            )
        return tuple(frames)

    def _around(self, region: Region | None) -> int | None:
        return next((self.regions.index(r) for r in chain(region) if r in self.regions), None)

    def _helps(self, region: Region, size: int) -> bool:
        """Whether a frame sets a real part of the picture apart from the rest."""
        block = region.block
        is_part = 1 < size < 0.75 * len(self._contents.regions) and not block.is_container
        is_outer = block.opened or block.mechanism or self._around(region.parent) is None
        # In a recursive model, no one level of the recursion deserves a border.
        is_recursive = any(outer.block.type == block.type for outer in chain(region.parent))
        return bool(is_part and is_outer and block.scope) and not is_recursive
