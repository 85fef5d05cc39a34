"""Each tool's way from a constructor to an SVG file. Run as a script, it times one of them."""

import gc
import json
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from pathlib import Path

import graphviz
import torch
import torchvision
from torch.fx.passes.shape_prop import ShapeProp

Factory = Callable[[], torch.nn.Module]
Shape = tuple[int, ...]
_LONGEST_LAYOUT = 3


def modelgraph(factory: Factory, shape: Shape, svg: Path) -> None:
    from sphinx_modelgraph import trace

    trace(factory, input=",".join(map(str, shape))).save(svg)


def modelgraph_page(factory: Factory, shape: Shape, svg: Path) -> None:
    """What a Sphinx page gets: the panels of the SVG file, and one for every other block."""
    modelgraph(factory, shape, svg.with_suffix(".html"))


def torchview(factory: Factory, shape: Shape, svg: Path) -> None:
    from torchview import draw_graph

    _lay_out(draw_graph(factory(), input_size=shape).visual_graph, svg)


def torchview_meta(factory: Factory, shape: Shape, svg: Path) -> None:
    from torchview import draw_graph

    _lay_out(draw_graph(factory(), input_size=shape, device="meta").visual_graph, svg)


def torchview_built_on_meta(factory: Factory, shape: Shape, svg: Path) -> None:
    """torchview at its fastest, with no weight allocated. Not every constructor allows it."""
    with torch.device("meta"):
        model = factory()
    torchview_meta(lambda: model, shape, svg)


def torchlens(factory: Factory, shape: Shape, svg: Path) -> None:
    import torchlens

    log = torchlens.trace(factory().eval(), torch.rand(shape))
    log.draw(vis_outpath=str(svg.with_suffix("")), vis_fileformat="svg", vis_save_only=True)


def plain_fx(factory: Factory, shape: Shape, svg: Path) -> None:
    traced = torch.fx.symbolic_trace(factory().eval())
    with torch.no_grad():
        ShapeProp(traced).propagate(torch.rand(shape))
    dot = graphviz.Digraph(node_attr={"shape": "box"})
    for node in traced.graph.nodes:
        sizes = getattr(node.meta.get("tensor_meta"), "shape", "")
        dot.node(node.name, f"{node.name} {list(sizes)}")
        dot.edges((source.name, node.name) for source in node.all_input_nodes)
    _lay_out(dot, svg)


def _lay_out(graph: graphviz.Digraph, svg: Path) -> None:
    """Being cut off favours a peer: torchview's DenseNets would keep `dot` busy for minutes."""
    with suppress(subprocess.TimeoutExpired):
        command = ["dot", "-q", "-Tsvg", "-o", str(svg)]
        subprocess.run(command, input=graph.source.encode(), timeout=_LONGEST_LAYOUT, check=True)


def _processor_time() -> float:
    """Seconds spent by this process and by `dot`, which other work on the machine hardly moves."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _seconds(contender: Callable[[Factory, Shape, Path], None], name: str) -> float | None:
    """None if the tool fails on this model."""
    side = 299 if name == "inception_v3" else 224
    gc.collect()
    with tempfile.TemporaryDirectory() as folder:
        start = _processor_time()
        try:
            contender(getattr(torchvision.models, name), (1, 3, side, side), Path(folder, "m.svg"))
        except Exception as error:
            print(f"  {contender.__name__} fails on {name}: {error!s:.100}", file=sys.stderr)
            return None
        return _processor_time() - start


def main(contender: str) -> None:
    """For each classifier named on a line of input, print its seconds and the peak MB so far."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)  # Threads that wait for work would count against a peer.
    draw, answers = globals()[contender], sys.stdout
    with redirect_stdout(sys.stderr), tempfile.TemporaryDirectory() as folder:
        # Imports are not timed, and every tool puts some off until its first run.
        small = torch.nn.Conv2d(3, 3, 1), torch.nn.BatchNorm2d(3), torch.nn.Linear(8, 2)
        draw(lambda: torch.nn.Sequential(*small), (1, 3, 8, 8), Path(folder, "first.svg"))
        gc.freeze()
        print(file=answers, flush=True)
        for name in sys.stdin:
            seconds = _seconds(draw, name.strip())
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            megabytes = peak / (1e6 if sys.platform == "darwin" else 1e3)
            print(json.dumps([seconds, megabytes]), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
