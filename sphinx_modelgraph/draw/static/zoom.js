/* The size of the picture. The figure grows and shrinks with it. */

const ZOOM_STEP = 1.25;
const MOST_ZOOM = 8;
const FULL_SCREEN_ZOOM = 2;
const LEAST_READABLE = 11 / 12;

class Zoom {
  /** @param {HTMLElement} figure @param {Stage} stage @param {Scrolling} scrolling */
  constructor(figure, stage, scrolling) {
    this.figure = figure;
    this.stage = stage;
    this.scrolling = scrolling;
    this.chosen = null;
  }

  /* Arranges and sizes the picture for the room that there is now. */
  update() {
    const { stage } = this;
    this.room = stage.view.clientWidth;
    stage.arrange(this.room || Infinity, !this.figure.matches(".mg-sized"));
    this.apply();
  }

  apply() {
    const { stage } = this;
    this.scale = this.chosen ?? this.usual();
    stage.picture.setAttribute("width", Math.floor(stage.width * this.scale));
    stage.picture.setAttribute("height", Math.ceil(stage.height * this.scale));
    this.scrolling.showEdges();
    this.scrolling.dock();
  }

  /* As wide as the room allows, but readable, unless the author has set the width. */
  usual() {
    const filling = (this.room || Infinity) / this.stage.width;
    if (this.figure.matches(":fullscreen")) return clamp(filling, LEAST_READABLE, FULL_SCREEN_ZOOM);
    return clamp(filling, this.figure.matches(".mg-sized") ? 0 : LEAST_READABLE, 1);
  }

  fitting() {
    const { top, bottom } = this.scrolling.free();
    return Math.min(
      this.room / this.stage.width,
      (bottom - top - 8) / this.stage.height,
      FULL_SCREEN_ZOOM,
    );
  }

  /* Zooms about a point of the window; by default, the middle of what can be seen. */
  by(factor, x, y) {
    const before = this.stage.picture.getBoundingClientRect();
    const view = this.stage.view.getBoundingClientRect();
    x ??= view.left + view.width / 2;
    // While the picture's top is in sight it stays put, and with it the button that was pressed.
    y ??=
      before.top >= this.scrolling.free().top - 1
        ? before.top
        : Math.min(innerHeight / 2, before.bottom);
    this.chosen = clamp(this.scale * factor, Math.min(0.25, this.fitting()), MOST_ZOOM);
    this.apply();
    const after = this.stage.picture.getBoundingClientRect();
    const grown = after.width / before.width;
    this.scrolling.by(
      after.left + (x - before.left) * grown - x,
      after.top + (y - before.top) * grown - y,
    );
  }

  fit() {
    this.chosen = this.fitting();
    this.apply();
    this.scrolling.toTop(true);
  }

  reset() {
    this.by(this.usual() / this.scale);
    this.chosen = null;
    this.apply();
  }
}
