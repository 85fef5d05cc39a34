"""Which opened blocks get a frame, and what each frame says."""

from collections import Counter
from collections.abc import Iterable

from sphinx_modelgraph.view.compose.contents import Contents, OpenedBlock, chain
from sphinx_modelgraph.view.figure import Frame
from sphinx_modelgraph.view.simplify.items import Item
from sphinx_modelgraph.view.simplify.paths import relative_path
from sphinx_modelgraph.view.wording.labels import Labeller
from sphinx_modelgraph.view.wording.text import short_path
from sphinx_modelgraph.view.wording.titles import title_of


class Framing:
    """The regions of a panel that are worth a frame, outer ones first.

    Repeats and what the author names always get one, and other blocks only if `framed`.
    """

    def __init__(self, contents: Contents, framed: bool) -> None:
        self._contents = contents
        self.regions: list[OpenedBlock] = []
        sizes: Counter[OpenedBlock] = Counter()
        for region in contents.regions.values():
            sizes.update(reversed(chain(region)))
        counted = [region for region in sizes if region.count > 1]
        # A frame that holds just one counted frame would only double its border.
        doubles = {r for inner in counted for r in chain(inner) if sizes[r] == sizes[inner]}
        doubles |= {
            r
            for r in sizes
            if r.parent in counted and r.parent and r.parent.block.core.type == r.block.type
        }
        for region, size in sizes.items():
            is_wanted = framed and region not in doubles and self._helps(region, size)
            if region.count > 1 or region.block.is_named or is_wanted:
                self.regions.append(region)

    def around(self, item: Item) -> int | None:
        """The index of the innermost frame around `item`."""
        return self._around(self._contents.regions.get(item))

    def common(self, frames: Iterable[int | None]) -> int | None:
        """The innermost frame that is, or lies around, each of `frames`."""
        chains = [[] if frame is None else chain(self.regions[frame]) for frame in set(frames)]
        shared = (r for each in chains[:1] for r in each if all(r in other for other in chains))
        return self._around(next(shared, None))

    def is_counted(self, frame: int | None) -> bool:
        """Whether a frame, or one around it, repeats its contents."""
        return frame is not None and any(r.count > 1 for r in chain(self.regions[frame]))

    def path_within(self, path: str, frame: int | None) -> str:
        """`path` as seen from a frame, or for None from the panel's subject."""
        outer = self._contents.subject if frame is None else self.regions[frame].block.core
        if frame is not None and not (outer.scope and outer.scope.is_call):
            return self.path_within(path, self._around(self.regions[frame].parent))
        return relative_path(path, outer.path)

    def frames(self, labeller: Labeller) -> tuple[Frame, ...]:
        """The frames with their words."""
        return tuple(self._frame(region, labeller) for region in self.regions)

    def _frame(self, region: OpenedBlock, labeller: Labeller) -> Frame:
        item, parent = region.fold or region.block, self._around(region.parent)
        block, box = region.block.core, labeller.box(item)
        lines = box.remarks if item.count > 1 else ()
        if item.mechanism or region.block.mechanism:
            # That experts run side by side is told by the pile, and an MLP's inside tells all.
            has_lines = region.is_uniform and (item.count > 1 or item.family != "linear")
            settings = [box.settings, *box.lines] if has_lines else []
            lines = tuple(line for line in (*settings, *lines) if line not in ("", "in parallel"))
        # Otherwise the names are those of the boxes inside.
        is_titled = item.mechanism or block.is_named or (block.is_block and not block.is_container)
        title = title_of(
            item if item.mechanism or block is region.block else block, labeller.plumbing
        )
        path = self.path_within(region.path, parent) if "paths" in labeller.details else ""
        return Frame(
            title[0].text if is_titled else "",
            short_path(path, 28),
            parent,
            symbol=title[0].symbol if is_titled else "",
            repeat=item.count,
            is_parallel="in parallel" in box.remarks,
            lines=lines,
            id=region.path or labeller.flow.nodes[item.ops[0]].id,
            note=box.note if block.can_open else "",
            emphasis=box.emphasis if block.can_open else "",
        )

    def _around(self, region: OpenedBlock | None) -> int | None:
        return next((self.regions.index(r) for r in chain(region) if r in self.regions), None)

    def _helps(self, region: OpenedBlock, size: int) -> bool:
        """Whether a frame sets a real part of the picture apart from the rest."""
        block = region.block
        is_part = 1 < size < 0.75 * len(self._contents.regions) and not block.is_container
        is_outer = block.opened or block.mechanism or self._around(region.parent) is None
        # In a recursive model, no one level of the recursion deserves a border.
        is_recursive = any(outer.block.type == block.type for outer in chain(region.parent))
        return bool(is_part and is_outer and block.scope) and not is_recursive
