/* The picture on show: the figure as the page has it, its panels stacked, or an opened block. */

const GAP = 14;
const LINE = 16;
const CAPTION = 22;
const HEADING = 26;
// About the width of a letter, for the little text that only the script sets.
const LETTER = 6.4;

class Stage {
  constructor(figure, data) {
    this.data = data;
    this.view = figure.querySelector(".mg-view");
    this.picture = this.view.querySelector("svg");
    this.backdrop = this.picture.querySelector(".mg-backdrop");
    this.first = all(this.picture, ".mg-panel");
    const { width, height } = this.picture.viewBox.baseVal;
    this.page = { width, height };
  }

  /** @param {Level} level */
  show(level) {
    this.level = level;
    this.groups = level.opener ? [this.reworded(level.panels[0].source)] : this.first;
    for (const [at, panel] of level.panels.entries()) this.addControls(panel, this.groups[at]);
  }

  /* An element from its pattern, the numbers for that pattern's gaps, and its children. */
  built(element) {
    const [pattern, ...rest] = element;
    const [tag, ...pairs] = pattern.replaceAll("#", () => rest.shift()).split("\n");
    const attributes = Object.fromEntries(pairs.map((pair) => pair.split("=")));
    const children = rest.map((child) => (Array.isArray(child) ? this.built(child) : child));
    if (tag !== "a") return svg(tag, attributes, children);
    const { api, source } = this.data.symbols.get(attributes["data-symbol"]) ?? {};
    return api || source ? svg("a", { href: api || source }, children) : svg("tspan", {}, children);
  }

  /* A panel's picture, with the panel's own words in it. */
  reworded({ picture, words }) {
    const group = this.built(this.data.pictures[picture].elements);
    for (const [box, text, width, pieces] of words) {
      const element = group.querySelectorAll(`.node[data-box="${box}"] text`)[text];
      const nodes = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
      for (const piece of pieces) nodes.nextNode().nodeValue = piece;
      element.setAttribute("textLength", width);
    }
    return group;
  }

  addControls(panel, group) {
    if (group.querySelector(".mg-controls")) return;
    // The details have the same links, for the keyboard.
    for (const link of all(group, "a")) link.setAttribute("tabindex", "-1");
    const markers = ["frames", "boxes"].flatMap((kind) =>
      panel[kind].map((part, at) => {
        if (!part.opens) return null;
        const [x, y, width] = panel.picture[kind][at];
        const place = { transform: `translate(${x + width - 1} ${y + 1})` };
        const data = { [kind === "boxes" ? "data-box" : "data-frame"]: at };
        const name = {
          role: "img",
          "aria-label": `Open ${part.details.title} ${part.path}`.trim(),
        };
        return svg(
          "g",
          { class: "mg-open", ...place, ...data, ...name },
          svg("circle", { class: "mg-reach", r: 12 }),
          svg("circle", { r: 7 }),
          svg("path", { d: "M-1.5-3.5 2 0-1.5 3.5" }),
        );
      }),
    );
    const heading = svg("rect", {
      class: "mg-heading",
      width: panel.picture.width,
      height: HEADING,
    });
    group.prepend(heading);
    group.append(svg("g", { class: "mg-controls" }, svg("g", { class: "mg-rings" }), markers));
  }

  /* Places the panels for a view that is `room` wide, and sets `width` and `height`. */
  arrange(room, mayStack) {
    const { opener, panels } = this.level;
    // Below this size, the smallest text would be under 11 px.
    const isStacked = mayStack && panels.length > 1 && room < this.page.width * (11 / 12);
    let extras = [this.backdrop];
    this.places = this.data.places;
    Object.assign(this, this.page);
    if (opener || isStacked) {
      const caption = opener ? captionOf(opener) : "";
      const widths = panels.map((panel) => panel.picture.width);
      this.width = Math.max(...widths, Math.ceil(caption.length * LETTER));
      let y = caption ? CAPTION : 0;
      this.places = panels.map(({ picture }) => {
        // A narrow panel stays in sight above one that must scroll.
        const across = isStacked ? Math.min(this.width, Math.max(room, picture.width)) : this.width;
        const place = [Math.floor((across - picture.width) / 2), y];
        y += picture.height + GAP;
        return place;
      });
      const notes = opener ? [] : wrapped(this.data.notes, Math.min(this.width, room) / LETTER);
      const write = (text, x, at) =>
        svg("text", { x, y: at, "font-size": 12 }, svg("tspan", { class: "mg-muted" }, text));
      extras = notes.map((text, at) => write(text, 3, y + 6 + at * LINE));
      if (caption) extras.push(write(caption, 3, 14));
      this.height = y + (notes.length ? notes.length * LINE : -GAP);
    }
    for (const [at, group] of this.groups.entries())
      group.setAttribute("transform", `translate(${this.places[at]})`);
    this.picture.replaceChildren(...extras, ...this.groups);
    this.picture.setAttribute("viewBox", `0 0 ${this.width} ${this.height}`);
    this.isStacked = isStacked;
  }

  /* The part that an element of the picture belongs to. */
  partAt(element) {
    const panel = this.level.panels[this.groups.indexOf(element.closest(".mg-panel"))];
    const { box, frame } = element.closest("[data-box], [data-frame]")?.dataset ?? {};
    if (!panel) return undefined;
    if (box || frame) return box ? panel.boxes[box] : panel.frames[frame];
    const bottom = this.groups[panel.heading.spot.panel].firstChild.getBoundingClientRect().bottom;
    const text = element.closest("text, .mg-heading");
    return text && text.getBoundingClientRect().bottom <= bottom + 1 ? panel.heading : undefined;
  }

  /* The rectangles of a part, each as [x, y, width, height] within its panel. */
  rectsOf({ spot }) {
    const { picture } = this.level.panels[spot.panel];
    if (spot.kind === "heading") return [[3, 3, picture.width - 6, HEADING - 6]];
    return spot.indices.map((index) => picture[spot.kind][index]);
  }

  /* Where a part's first rectangle is in the window. */
  windowRect(part) {
    const [x, y, width, height] = this.rectsOf(part)[0] ?? [0, 0, 0, 0];
    const [left, top] = this.places[part.spot.panel];
    const whole = this.picture.getBoundingClientRect();
    const scale = whole.width / this.width;
    return new DOMRect(
      whole.x + (left + x) * scale,
      whole.y + (top + y) * scale,
      width * scale,
      height * scale,
    );
  }

  ring(part) {
    for (const rings of all(this.picture, ".mg-rings")) rings.replaceChildren();
    for (const [x, y, width, height] of part ? this.rectsOf(part) : []) {
      const rect = { x: x - 2, y: y - 2, width: width + 4, height: height + 4, rx: 6 };
      this.groups[part.spot.panel].querySelector(".mg-rings").append(svg("rect", rect));
    }
  }

  /* Lights the arrows into and out of a box. */
  light(part) {
    for (const lit of all(this.picture, ".mg-lit")) lit.classList.remove("mg-lit");
    for (const box of part?.spot.kind === "boxes" ? part.spot.indices : []) {
      const edges = all(this.groups[part.spot.panel], `[data-from="${box}"], [data-to="${box}"]`);
      for (const edge of edges) edge.classList.add("mg-lit");
    }
  }
}

function captionOf({ path, isModule, details: { parameters } }) {
  const place = path.length > 48 ? `…${path.slice(-47)}` : path;
  const count = parameters && `${parameters.toLocaleString("en")} parameters`;
  return [place && (isModule ? place : `in ${place}`), count].filter(Boolean).join(" · ");
}

function wrapped(notes, letters) {
  const line = new RegExp(`\\S.{0,${Math.max(20, Math.floor(letters))}}(?=\\s|$)|\\S+`, "g");
  return notes.flatMap((note) => note.match(line) ?? []);
}
