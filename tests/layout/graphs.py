"""Panels made by hand or at random, for the tests of arrangements."""

from msgspec.structs import replace

from sphinx_modelgraph.view.figure import Arrow, Box, Frame, Name, Panel

WORDS = ("Linear", "Conv2d · BatchNorm2d · ReLU", "GELU", "Scaled dot-product attention", "Norm")


def card(title="Linear", **fields):
    return Box("card", fields.pop("family", "linear"), (Name(title),), **fields)


def pill(title, family="input", **fields):
    return Box("pill", family, (Name(title),), **fields)


def plus(**fields):
    return Box("junction", "junction", (Name("+"),), **fields)


def panel_of(boxes, arrows, frames=(), **fields):
    arrows = tuple(Arrow(*arrow) for arrow in arrows)
    return Panel(Name("Model"), "", tuple(boxes), arrows, tuple(frames), **fields)


def random_box(random, **fields):
    kind = random.random()
    if random.random() < 0.06:
        fields["note"] = "A few words beside this box"
    if kind < 0.2:
        return plus(**fields)
    if kind < 0.3:
        return pill("concat", "junction", **fields)
    path, lines = random.choice(("", "layer.0")), ("8 heads",) * (kind > 0.9)
    return card(random.choice(WORDS), path=path, lines=lines, results=("1×64",), **fields)


def random_frames(random, count):
    """Nested frames over runs of boxes, and the innermost frame of each box."""
    frames, stack, of_box = [], [], []
    for _ in range(count):
        while stack and random.random() < 0.25:
            stack.pop()
        while len(stack) < 3 and random.random() < 0.15:
            title = random.choice(("Block", "A rather long DecoderLayer"))
            fields = {
                "repeat": random.choice((1, 12)),
                "is_parallel": random.random() < 0.2,
                "lines": ("3 dense, then 58 with experts",) * (random.random() < 0.2),
            }
            frames.append(Frame(title, "layers", stack[-1] if stack else None, **fields))
            stack.append(len(frames) - 1)
        of_box.append(stack[-1] if stack else None)
    return frames, of_box


def random_panel(random, **fields):
    """Any graph: with frames, labels, notes, loops, and boxes that nothing touches."""
    count = random.randint(1, 18)
    frames, of_box = random_frames(random, count)
    if random.random() < 0.2:
        # An author's group need not be one run of boxes.
        random.shuffle(of_box)
    arrows = {}
    for target in range(1, count):
        for _ in range(random.choice((0, 1, 1, 1, 1, 2, 2, 3))):
            source = max(0, target - 1 - int(random.expovariate(0.4)))
            kind = "value" if random.random() < 0.05 else "tensor"
            arrows[source, target] = (kind, random.choice(("Q", "2 weights", *[""] * 12)))
        if random.random() < 0.04:
            arrows[target, random.randint(0, target)] = ("loop", random.choice(("", "state")))
    boxes = [random_box(random, frame=frame) for frame in of_box]
    return panel_of(boxes, [(*ends, *rest) for ends, rest in arrows.items()], frames, **fields)


def random_u_panel(random):
    """A U-Net with layers on its skips, side outputs, a side input, and a few stray arrows."""
    boxes, arrows = [pill("x", resolution=(256,))], {}

    def add(size, *sources):
        boxes.append(random_box(random, resolution=(size,)))
        arrows.update({(s, len(boxes) - 1): random.choice(("concat", "", "", "")) for s in sources})
        return len(boxes) - 1

    def run(size, last, *others):
        last = add(size, last, *others)
        return add(size, last) if random.random() < 0.4 else last

    sizes, taps = [256 >> level for level in range(random.randint(3, 5))], [0]
    for size in sizes:
        taps.append(run(size, taps[-1]))
    last = taps.pop()
    for size in sizes[-2::-1]:
        skip = add(size, taps.pop()) if random.random() < 0.3 else taps.pop()
        last = run(size, last, skip)
        if random.random() < 0.2:
            add(size, last)
    for _ in range(random.choice((0, 0, 1, 3))):
        arrows[tuple(sorted(random.sample(range(len(boxes)), 2)))] = ""
    if random.random() < 0.3:
        arrows.update({(len(boxes), target): "" for target in random.sample(range(1, last), 3)})
        boxes.append(pill("time"))
    frames = []
    if random.random() < 0.3:
        frames, of_box = random_frames(random, len(boxes))
        boxes = [replace(box, frame=frame) for box, frame in zip(boxes, of_box, strict=True)]
    return panel_of(boxes, [(*ends, "tensor", label) for ends, label in arrows.items()], frames)


def series_parallel_panel(random):
    """Runs of boxes, bypasses and parallel branches, nested; or several inputs and outputs."""
    boxes, arrows = [pill("x")], {}

    def add(*sources):
        boxes.append(random_box(random))
        for source in sources:
            arrows[source, len(boxes) - 1] = random.choice(("K", *[""] * 9))
        return len(boxes) - 1

    def grow(last, depth):
        for _ in range(random.randint(1, 2)):
            if depth and random.random() < 0.6:
                ends = [grow(last, depth - 1) for _ in range(random.choice((1, 1, 2, 2, 3, 4)))]
                last = add(*ends, *[last] * (len(ends) == 1 or random.random() < 0.2))
            else:
                last = add(last)
        return last

    def tower():
        boxes.append(pill("input"))
        return grow(len(boxes) - 1, 1) if random.random() < 0.6 else len(boxes) - 1

    if random.random() < 0.6:
        grow(0, 3)
    else:
        last = add(grow(0, 1), *[tower() for _ in range(random.randint(1, 3))])
        for _ in range(random.randint(0, 3)):
            grow(last, 1)
    return panel_of(boxes, [(*ends, "tensor", label) for ends, label in arrows.items()])
