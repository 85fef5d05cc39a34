/* Mouse and touch: a click selects, the marker or a double click opens, and a drag moves. */

// Long enough for a second click, which must find the box where the first one did.
const DOUBLE_CLICK_TIME = 450;

/** @param {Viewer} viewer */
function addPointer(viewer) {
  const { figure, stage, tooltip, scrolling, zoom } = viewer;
  const { view } = stage;
  let [clicked, drag, timer] = [null, null, 0];

  view.addEventListener("click", (event) => {
    if (drag?.hasMoved) return event.preventDefault();
    const link = event.target.closest("a");
    if (link && (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) return;
    const part = stage.partAt(event.target) ?? null;
    const isMarker = event.target.closest(".mg-open");
    clicked = { part: isMarker ? null : part, x: event.clientX, y: event.clientY };
    if (isMarker) return viewer.open(part);
    if (link) {
      event.preventDefault();
      timer = setTimeout(() => follow(link), DOUBLE_CLICK_TIME);
      return;
    }
    viewer.select(part);
    if (part)
      timer = setTimeout(
        () => part === viewer.selected && viewer.reveal({ ifCovered: true }),
        DOUBLE_CLICK_TIME,
      );
  });
  // The second click may land on the details or on another panel, which the first one brought.
  figure.addEventListener(
    "click",
    (event) => {
      clearTimeout(timer);
      const isSecond =
        clicked &&
        event.detail > 1 &&
        Math.hypot(event.clientX - clicked.x, event.clientY - clicked.y) < 24;
      if (!isSecond) {
        clicked = null;
        return;
      }
      event.preventDefault();
      event.stopPropagation();
      if (clicked.part?.opens) viewer.open(clicked.part);
      else if (clicked.part) viewer.select(clicked.part);
      clicked.part = null;
    },
    { capture: true },
  );

  async function follow(link) {
    // Behind the full screen, the reader would not see the page move to the link's target.
    if (document.fullscreenElement) await document.exitFullscreen();
    location.assign(link.getAttribute("href"));
  }
  figure.addEventListener("click", (event) => {
    if (event.target.closest("a") && !event.defaultPrevented && document.fullscreenElement) {
      event.preventDefault();
      follow(event.target.closest("a"));
    }
  });

  view.addEventListener("pointerdown", (event) => {
    drag =
      event.pointerType !== "touch" && event.button === 0
        ? { x: event.clientX, y: event.clientY }
        : null;
  });
  view.addEventListener("pointermove", (event) => {
    if (!drag || !event.buttons) return;
    const [left, top] = [drag.x - event.clientX, drag.y - event.clientY];
    if (!drag.hasMoved && Math.hypot(left, top) < 5) return;
    view.setPointerCapture(event.pointerId);
    tooltip.hide();
    scrolling.by(left, top);
    drag = { x: event.clientX, y: event.clientY, hasMoved: true };
  });
  view.addEventListener("dragstart", (event) => event.preventDefault());
  view.addEventListener(
    "wheel",
    (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      zoom.by(Math.exp(-clamp(event.deltaY, -40, 40) / 160), event.clientX, event.clientY);
    },
    { passive: false },
  );

  function hover(part) {
    const isBox = part?.spot.kind === "boxes";
    stage.light(isBox ? part : viewer.selected);
    if (isBox && part !== viewer.selected?.top) tooltip.show(part, stage.windowRect(part));
    else tooltip.hide();
  }
  view.addEventListener("pointerover", (event) => {
    if (event.pointerType !== "touch" && !event.buttons) hover(stage.partAt(event.target));
  });
  view.addEventListener("pointerleave", () => hover(null));
  addEventListener("wheel", () => tooltip.hide(), { passive: true });
}
