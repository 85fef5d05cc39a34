/* One figure's state: the level that is on the stage, and the part that is selected there. */

class Viewer {
  constructor(figure) {
    this.figure = figure;
    this.data = readData(figure.querySelector("template").content.firstChild.textContent);
    this.top = new Level(this.data);
    this.stage = new Stage(figure, this.data);
    this.scrolling = new Scrolling(figure, this.stage.view);
    this.zoom = new Zoom(figure, this.stage, this.scrolling);
    this.toolbar = new Toolbar(this);
    this.details = new Details(this);
    this.tooltip = new Tooltip();
    this.status = html("div", { class: "mg-status", role: "status" });
    const docked = ({ element }) => html("div", { class: "mg-dock" }, element);
    figure.prepend(docked(this.toolbar));
    figure.append(docked(this.details), this.tooltip.element, this.status);
    // So that a click anywhere in the figure gives it the keys.
    filled(figure, { tabindex: -1 }, []).classList.add("mg-live");
    filled(
      this.stage.view,
      {
        tabindex: 0,
        role: "application",
        "aria-label": "Diagram. Arrows move, Enter opens, Escape goes back.",
      },
      [],
    );
    addPointer(this);
    addKeys(this);
    this.show(this.top, null);
    this.address = figure.id ? new Address(this) : null;
    // A frame later, since the picture's new size would call the observer again at once.
    new ResizeObserver(() => requestAnimationFrame(() => this.resize())).observe(this.stage.view);
    figure.addEventListener("fullscreenchange", () => {
      this.zoom.chosen = null;
      this.zoom.update();
    });
  }

  resize() {
    if (this.stage.view.clientWidth === this.zoom.room) return;
    this.zoom.update();
    this.startAtFirstBox();
  }

  startAtFirstBox() {
    const first = this.selected ?? this.level.panels[0].boxes[0];
    if (first && this.zoom.chosen === null) this.scrolling.centre(this.stage.windowRect(first));
  }

  /** @param {Level} level @param {Part} selected */
  show(level, selected, notice = "") {
    const hadFocus = this.figure.contains(document.activeElement);
    const isNew = level !== this.level;
    this.level = level;
    this.selected = selected;
    this.toolbar.notice.textContent = notice;
    if (isNew) {
      this.stage.show(level);
      this.toolbar.show(level);
      this.zoom.chosen = null;
      this.zoom.update();
      this.startAtFirstBox();
    }
    this.stage.ring(selected);
    this.stage.light(selected);
    this.details.show(selected);
    this.scrolling.dock();
    this.tooltip.hide();
    this.status.textContent = selected ? `${selected.details.title} ${placeOf(selected)}` : "";
    // The control that was used may be gone now.
    const focused = document.activeElement;
    if (hadFocus && !(this.figure.contains(focused) && focused.getClientRects().length))
      this.focus();
  }

  /* The same as `show`, as something that the reader did. */
  go(level, selected, { isSideways = false } = {}) {
    const isNew = level !== this.level;
    // Before the page's height changes, so that Back returns to where it was scrolled.
    this.address?.note(level, selected, isNew && !isSideways);
    this.show(level, selected);
    if (isNew) this.scrolling.toTop();
  }

  select(part, { reveal = false } = {}) {
    this.go(part?.level ?? this.level, part);
    if (reveal) this.reveal();
  }

  open(part) {
    this.go(part.inside, null);
    this.focus();
  }

  /* Opens another member of the counted box that is open, at the same place inside it. */
  stepTo(member) {
    const level = this.level.counterpart(member);
    if (level) this.go(level, level.byKey.get(this.selected?.key) ?? null, { isSideways: true });
    else this.select(member);
  }

  back() {
    this.select(this.level.opener, { reveal: true });
    if (this.selected) this.focus();
  }

  focus() {
    this.stage.view.focus({ preventScroll: true });
  }

  reveal({ ifCovered = false } = {}) {
    if (!this.selected) return;
    const rect = this.stage.windowRect(this.selected);
    if (
      !ifCovered ||
      (rect.bottom > this.scrolling.free().bottom && this.selected.spot.kind === "boxes")
    ) {
      this.scrolling.reveal(rect);
    }
  }
}

function start() {
  for (const figure of all(document, ".modelgraph:not(.mg-live):has(> template)"))
    new Viewer(figure);
}
if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", start);
else start();
