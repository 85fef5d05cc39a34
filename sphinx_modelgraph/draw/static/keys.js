/* The keyboard. The picture is one stop for the Tab key, and the arrows move inside it. */

/** @param {Viewer} viewer */
function addKeys(viewer) {
  const { figure, stage, zoom } = viewer;

  /* The heading and the boxes in running order, with each frame before its first box. */
  function inOrder() {
    return viewer.level.panels.flatMap(({ heading, boxes, frames, picture }) => {
      const firsts = picture.frames.map(([x, y, width, height]) =>
        picture.boxes.findIndex(
          ([left, top]) => left >= x && left < x + width && top >= y && top < y + height,
        ),
      );
      return [
        heading,
        ...boxes.flatMap((box, at) => [...frames.filter((_, frame) => firsts[frame] === at), box]),
      ];
    });
  }

  function along(step) {
    const parts = inOrder();
    const at = parts.indexOf(viewer.selected?.top);
    return at < 0 ? parts[1] : parts[at + step];
  }

  /* The nearest box to the left or right, where being level counts for most. */
  function across(step) {
    if (!viewer.selected) return along(1);
    const from = stage.windowRect(viewer.selected);
    const distances = viewer.level.panels
      .flatMap((panel) => panel.boxes)
      .map((part) => {
        const to = stage.windowRect(part);
        const gap = step > 0 ? to.left - from.right : from.left - to.right;
        return [
          gap < 0
            ? Infinity
            : gap + 3 * Math.abs(to.top + to.height / 2 - from.top - from.height / 2),
          part,
        ];
      });
    const [distance, part] = distances.reduce((best, each) => (each[0] < best[0] ? each : best));
    return distance < Infinity ? part : along(step);
  }

  /* Steps through the selected counted box, or else through the one that is open. */
  function member(step) {
    const { selected, level } = viewer;
    const next = (part) => {
      const members = part.top.eachMember;
      return members.at(
        (Math.max(members.indexOf(part.member), step > 0 ? -1 : 0) + step) % members.length,
      );
    };
    if (selected?.top.members.length) viewer.select(next(selected));
    else if (level.member) viewer.stepTo(next(level.member));
  }

  const move = (find) => () => viewer.select(find() ?? viewer.selected, { reveal: true });
  const inPicture = {
    ArrowDown: move(() => along(1)),
    ArrowUp: move(() => along(-1)),
    ArrowRight: move(() => across(1)),
    ArrowLeft: move(() => across(-1)),
    Home: move(() => inOrder()[1]),
    End: move(() => inOrder().at(-1)),
    Enter: () => viewer.selected?.openable && viewer.open(viewer.selected.openable),
  };
  const anywhere = {
    "+": () => zoom.by(ZOOM_STEP),
    "=": () => zoom.by(ZOOM_STEP),
    "-": () => zoom.by(1 / ZOOM_STEP),
    0: () => zoom.reset(),
    f: () => zoom.fit(),
    "[": () => member(-1),
    "]": () => member(1),
    "/": () => viewer.toolbar.search.field.focus(),
  };
  figure.addEventListener("keydown", (event) => {
    // Many keyboards type brackets with AltGr, which Windows reports as Ctrl and Alt.
    const isShortcut =
      event.metaKey || (event.ctrlKey !== event.altKey && !"[]".includes(event.key));
    const isTyping = event.target.matches("input, select");
    const action =
      event.key === "Escape"
        ? () => viewer.back()
        : isTyping
          ? null
          : (anywhere[event.key] ??
            ((event.target === stage.view || event.target === figure) && inPicture[event.key]));
    if (isShortcut || !action) return;
    // Sphinx and its themes have their own uses for these keys.
    event.preventDefault();
    event.stopPropagation();
    action();
  });
}
