"""The words of `style: paper`: a short title in each box, and a second line for what matters.

They are a choice from the full words, so nothing is said here that a full figure does not say.
A box "Conv2d · BatchNorm2d · ReLU", "3×3", "layer1.conv2", "B×64×56×56" becomes
"Conv · BN · ReLU" over "3×3, 64".
"""

import re
from collections import Counter
from dataclasses import dataclass

from msgspec.structs import replace

from sphinx_modelgraph.analysis.families import class_words, shared_start
from sphinx_modelgraph.request import ViewOptions
from sphinx_modelgraph.typeset import Typeset
from sphinx_modelgraph.view.context import ViewContext
from sphinx_modelgraph.view.figure import Box, Figure, Frame, Name, Panel
from sphinx_modelgraph.view.wording.shorter import abbreviated
from sphinx_modelgraph.view.wording.titles import title_of

# What papers call torch's layers and functions.
_USUAL_NAMES = {
    "MultiheadAttention": "Multi-head attention",
    "ConvTranspose": "Up-conv",
    "AdaptiveAvgPool": "Avg pool",
    "AdaptiveMaxPool": "Max pool",
    "adaptive_avg_pool": "Avg pool",
    "avg_pool": "Avg pool",
    "max_pool": "Max pool",
    "layer_norm": "LayerNorm",
    "leaky_relu": "LeakyReLU",
    **{name.lower(): name for name in ("ReLU", "GELU", "SiLU", "Linear", "Softmax", "Sigmoid")},
}
_DIMENSIONS = re.compile(r"(?<=[a-z])[123]d$")
_TORCH_LAYER = re.compile(r"[A-Z]\w+[123]d ")
_CLASS_NAME = re.compile(r"_?[A-Z][A-Za-z0-9_]*")
# Lines that stand in for arrows or say where something is, so that a box would mislead without.
_STRUCTURAL = re.compile(r"^(takes \d|from )|\b(only|every|except|but)\b|^in .*:")
_SAID_ELSEWHERE = re.compile(f"{_STRUCTURAL.pattern}|^returned as ")
# Remarks that tell what is inside a box, and how the first of a stack fits itself to its input.
_INCIDENTAL = re.compile(r"of |\d+ × |first (adds|downsamples|widens)")
_LONGEST_LINE, _LEAST_ROWS = 26, 4
_RESULT_DETAILS = {"shapes", "dtype", "grad", "memory-format"}
_ENDS = ("input", "output")


def paper_words(context: ViewContext) -> "PaperWords":
    """The words for a model, of which the legend may take its commonest row of layers."""
    words = PaperWords(context.graph.model, context.view)
    rows = (item for item in context.outline.root.walk() if item.is_row and item.family == "conv")
    titles = Counter(words.title(title_of(row, context.plumbing), "conv") for row in rows)
    # A colour can stand for the row only if there is a legend, and the author leaves it alone.
    may_explain = "legend" not in context.view.hide and not context.edits.colouring.rules
    for title, count in titles.most_common(1) if may_explain else ():
        if count >= _LEAST_ROWS and title[0].text == "Conv":
            return PaperWords(words.model, words.view, " · ".join(name.text for name in title))
    return words


@dataclass(frozen=True)
class PaperWords:
    """Rewords the panels of the model called `model`. What the author has typed stays as it is."""

    model: str
    view: ViewOptions
    #: A title such as "Conv · BN · ReLU" that the legend gives once, in place of each box.
    usual_row: str = ""

    def panel(self, panel: Panel) -> Panel:
        """`panel` as a paper would word it. Its notes move to the description."""
        if "legend" not in self.view.hide and sum(box.is_frozen for box in panel.boxes) > 2:
            panel = replace(panel, boxes=tuple(map(_without_frozen, panel.boxes)))
        panel = panel if "notes" in self.view.show else with_notes_aside(panel)
        return replace(
            panel,
            title=self._name(panel.title),
            subtitle="",
            boxes=tuple(map(self._box, panel.boxes, _shapes(panel))),
            frames=tuple(self._frame(frame, panel) for frame in panel.frames),
            style="paper",
        )

    def title(self, names: tuple[Name, ...], family: str) -> tuple[Name, ...]:
        """ "Conv · BN · ReLU" for a row, and "Decoder layer" for a class."""
        is_row = len(names) > 1 and family != "block"
        return tuple(self._name(name, "norm" if is_row else family) for name in abbreviated(names))

    def _is_own(self, name: Name) -> bool:
        own = (*(text for _, text in self.view.labels), *(title for title, _ in self.view.groups))
        return name.text in own or isinstance(name.text, Typeset)

    def _name(self, name: Name, family: str = "") -> Name:
        """ "Decoder layer" for "LlamaDecoderLayer" in a "LlamaModel"."""
        if self._is_own(name):
            return name
        text = _DIMENSIONS.sub("", name.text).strip("_")
        if name.symbol.startswith("torch.") and text in _USUAL_NAMES:
            return name._replace(text=_USUAL_NAMES[text])
        if not _CLASS_NAME.fullmatch(name.text):
            return name
        words = class_words(text)
        shared = len(shared_start([words[:-1], class_words(self.model)]))
        if len("".join(words[:shared])) > 1 and len("".join(words[shared:])) > 4:
            words = words[shared:]
        is_clipped = any(len(w) <= 2 or (len(w) == 3 and w[1:].islower()) for w in words)
        if family in ("norm", "activation") or (is_clipped and words[-1] != "Pool"):
            # LayerNorm, ReLU, MBConv and ResNet are known by these spellings.
            return name._replace(text="".join(words))
        later = (word.lower() if word[1:].islower() else word for word in words[1:])
        return name._replace(text=" ".join([words[0], *later]).replace("_", ""))

    def _end_name(self, name: Name) -> Name:
        """ "pixel values" for the input "inputs.pixel_values"."""
        if self._is_own(name):
            return name
        *_, outer, last = ["", *name.text.split(".")]
        text = f"{outer} {last}" if last.isdigit() else last
        return name._replace(text=text.replace("_", " ").strip() or name.text)

    def _box(self, box: Box, shape: str) -> Box:
        show = self.view.show
        if box.form == "entry":
            return box
        results = box.results if _RESULT_DETAILS.intersection(show) else ()
        if box.form == "junction":
            return replace(box, results=results)
        feature_map = _feature_map(box, "".join(box.results))
        if box.form == "pill":
            title = (self._end_name(box.title[0]),) if box.family in _ENDS else box.title
            return replace(box, title=title, results=results or feature_map)
        if box.family == "parameter":
            box = replace(box, title=tuple(map(self._end_name, box.title)))
        if box.family == "block":
            results = results or feature_map
        structural = [line for line in box.lines if _STRUCTURAL.search(line)]
        telling = [line for line in box.lines[:1] if len(line) <= _LONGEST_LINE]
        # Beside a name such as "Patch embedding", the class of its layer is no news.
        telling = [line for line in telling if not _TORCH_LAYER.match(line)]
        telling = [line for line in box.lines if isinstance(line, Typeset)] or telling
        contents = [remark for remark in box.remarks if remark.startswith("of ")]
        box = replace(
            box,
            title=self.title(box.title, box.family),
            settings="" if results and box.settings.endswith(" size") else box.settings,
            path=box.path if "paths" in show else "",
            results=results,
            lines=tuple(
                n
                for n in (*contents, *telling)
                if isinstance(n, Typeset) or not _SAID_ELSEWHERE.search(n)
            ),
            remarks=(*(r for r in box.remarks if not _INCIDENTAL.match(r)), *structural),
        )
        return self._convolution(box, shape) if box.family == "conv" else box

    def _convolution(self, box: Box, shape: str) -> Box:
        """Its kernel and its channels, which are all of its title if the legend has the rest."""
        axes = shape.split("×")
        is_known = box.resolution and len(axes) == len(box.resolution) + 2 and not box.results
        # A row that ends in pooling or a transposed map has no such second axis.
        is_known = is_known and tuple(axes[2:]) == tuple(map(str, box.resolution))
        settings = ", ".join(
            filter(None, [box.settings, axes[1] if is_known and box.settings else ""])
        )
        if not self.usual_row:
            return replace(box, settings=settings)
        if box.heading == self.usual_row and box.settings[:1].isdigit():
            title = (Name(settings, box.title[0].symbol),)
            return replace(box, title=title, settings="", legend=self.usual_row)
        return replace(box, settings=settings, colour="other-conv")

    def _frame(self, frame: Frame, panel: Panel) -> Frame:
        name = Name(frame.title, frame.symbol)
        # A count says enough of a stack, unless its name tells it from another.
        is_named_above = frame.parent is not None and panel.frames[frame.parent].title
        is_alone = sum(other.repeat > 1 for other in panel.frames) == 1
        is_stack = frame.repeat > 1 and not (frame.is_parallel or self._is_own(name))
        return frame._replace(
            title="" if is_stack and (is_named_above or is_alone) else self._name(name).text,
            path=frame.path if "paths" in self.view.show else "",
            lines=tuple(line for line in frame.lines if not _INCIDENTAL.match(line)),
        )


def _without_frozen(box: Box) -> Box:
    """Its dashed outline says that it is frozen, and the legend says so once for all."""
    return replace(box, remarks=tuple(remark for remark in box.remarks if remark != "frozen"))


def without_idle_legend(figure: Figure) -> Figure:
    """The figure with each row named in its box again, if the legend would serve only one."""
    boxes = [box for panel in figure.panels for box in panel.boxes if box.family == "conv"]
    if sum(bool(box.legend) for box in boxes) > 1:
        return figure

    def in_full(box: Box) -> Box:
        if box.legend:
            title = (Name(box.legend, box.title[0].symbol),)
            return replace(box, title=title, settings=box.heading, legend="")
        return replace(box, colour="") if box.colour == "other-conv" else box

    panels = (replace(panel, boxes=tuple(map(in_full, panel.boxes))) for panel in figure.panels)
    return replace(figure, panels=tuple(panels))


def with_notes_aside(panel: Panel) -> Panel:
    """`panel` with its notes only in its description and its details."""
    return replace(panel, notes=(), hidden_text=" ".join([*panel.notes, panel.hidden_text]).strip())


def _shapes(panel: Panel) -> list[str]:
    """The shape that each card gives. One that states none gives the shape that it takes."""
    shapes = ["".join(box.results) for box in panel.boxes]
    for arrow in sorted(panel.arrows, key=lambda arrow: arrow.target):
        if arrow.kind == "tensor" and panel.boxes[arrow.target].form == "card":
            shapes[arrow.target] = shapes[arrow.target] or shapes[arrow.source]
    return shapes


def _feature_map(box: Box, shape: str) -> tuple[str, ...]:
    """The shape of an image or a feature map, without its batch. Other shapes are left out."""
    axes = shape.split("×")
    if len(box.resolution) < 2 or len(axes) != len(box.resolution) + 2 or " " in shape:
        return ()
    return ("×".join(axes[1:]),)
