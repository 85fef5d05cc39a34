/* Finds any part by its path, its class, a variable, or what it computes. */

const MOST_RESULTS = 50;

/* Case makes no difference to a search, and "3x3" finds "3×3". */
const folded = (text) => text.toLowerCase().replaceAll("×", "x");

/* Whether `path` has all of `steps` in their order, as "layers.4.attn.k" has "layers", "4", "k". */
function hasSteps(path, steps) {
  let found = 0;
  for (const step of path.split(".")) if (step === steps[found]) found++;
  return found === steps.length;
}

/* What a search looks at. */
function termsOf(part) {
  const { title, settings, lines = [], variables = [] } = part.details;
  const path = part.goesByPath ? folded(part.path) : "";
  const names = [title, part.className, ...variables].map(folded);
  const remarks = lines.filter((line) => !line.startsWith("Hidden"));
  return { path, names, words: folded([path, ...names, settings, ...remarks].join(" ")) };
}

/* How well a part answers `query`, which it matches. The lower, the better. */
function rankOf(part, query) {
  const { path, names } = part.terms;
  const wanted = folded(query);
  return [
    part.isModule && part.path === query,
    path === wanted,
    part.isModule && path.endsWith(`.${wanted}`),
    names.includes(wanted),
    path.startsWith(wanted),
    path.includes(wanted) || names.some((name) => name.includes(wanted)),
    path.endsWith(wanted.slice(wanted.lastIndexOf("."))),
    true,
  ].indexOf(true);
}

/* The parts that answer `text`, the best first. A path may be typed as in Python: `layer3[2]`. */
function findParts(top, text) {
  const query = text
    .trim()
    .replace(/\[(\d+)\]/g, ".$1")
    .replace(/^self\./, "");
  const words = folded(query).split(/\s+/);
  const steps = words.join(".").split(".");
  const ranks = [];
  for (const part of query ? top.everyPart : []) {
    part.terms ??= termsOf(part);
    const hasWords = words.every((word) => part.terms.words.includes(word));
    if (!hasWords && !hasSteps(part.terms.path, steps)) continue;
    // A part that is drawn comes before the same one where it is not.
    const isDrawn = !part.spot.isUnboxed && part.spot.kind !== "heading";
    const rank = 2 * rankOf(part, query) + Number(!isDrawn);
    ranks[rank] ??= [];
    ranks[rank].push(part);
  }
  const distinct = new Map();
  for (const part of ranks.flat()) {
    const key = [placeOf(part), part.className || part.details.title, part.details.outputs].join();
    if (!distinct.has(key)) distinct.set(key, part);
  }
  return [...distinct.values()];
}

class Search {
  /** @param {Viewer} viewer */
  constructor(viewer) {
    this.viewer = viewer;
    // Each output of a notebook brings its own copy of the script, so a counter would repeat.
    this.list = html("div", {
      id: `mg-results-${Math.random().toString(36).slice(2)}`,
      class: "mg-results",
      role: "listbox",
      "aria-label": "Matches",
      tabindex: -1,
      hidden: "",
    });
    this.field = html("input", {
      type: "text",
      role: "combobox",
      placeholder: "Find a layer",
      "aria-label": "Find a layer by path, class or mechanism",
      "aria-controls": this.list.id,
      "aria-expanded": "false",
      "aria-autocomplete": "list",
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: "false",
      enterkeyhint: "search",
    });
    this.element = html(
      "div",
      { class: "mg-search" },
      icon("M7 2.5a4.5 4.5 0 1 0 .01 0m3.3 7.8L14 14"),
      this.field,
      this.list,
    );
    this.field.addEventListener("input", () => this.find());
    this.field.addEventListener("blur", () => this.close());
    this.field.addEventListener("keydown", (event) => this.press(event));
    // The field keeps the focus, or the list would close before the click.
    this.list.addEventListener("mousedown", (event) => event.preventDefault());
  }

  find() {
    const found = findParts(this.viewer.top, this.field.value);
    this.found = found.slice(0, MOST_RESULTS);
    const options = this.found.map((part, at) => {
      const option = html(
        "div",
        { id: `${this.list.id}-${at}`, role: "option", class: "mg-name" },
        headingOf(part),
        html("span", {}, part.details.outputs?.[0]),
      );
      option.addEventListener("click", () => this.choose(part));
      return option;
    });
    const more = found.length - options.length;
    const remark =
      more > 0
        ? `${counted(more)} more; type more of the path`
        : !found.length && "Nothing matches";
    refill(this.list, [
      options,
      remark && html("div", { role: "option", "aria-disabled": "true" }, remark),
    ]);
    this.setOpen(this.field.value.trim() !== "");
    this.point(0);
  }

  setOpen(isOpen) {
    this.list.hidden = !isOpen;
    this.field.setAttribute("aria-expanded", isOpen);
  }

  close() {
    this.setOpen(false);
    this.field.removeAttribute("aria-activedescendant");
  }

  point(index) {
    this.index = clamp(index, 0, this.found.length - 1);
    for (const at of this.found.keys())
      this.list.children[at].setAttribute("aria-selected", at === this.index);
    const option = this.found.length ? this.list.children[this.index] : null;
    if (!option) return this.field.removeAttribute("aria-activedescendant");
    this.field.setAttribute("aria-activedescendant", option.id);
    this.list.scrollTop = clamp(
      this.list.scrollTop,
      option.offsetTop + option.offsetHeight - this.list.clientHeight,
      option.offsetTop,
    );
  }

  choose(part) {
    this.close();
    this.viewer.select(part, { reveal: true });
  }

  press(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const wasClosed = this.list.hidden;
    if (
      event.isComposing ||
      !(step || event.key === "Enter" || (event.key === "Escape" && !wasClosed))
    )
      return;
    event.preventDefault();
    event.stopPropagation();
    if (event.key === "Escape") return this.close();
    if (wasClosed) this.find();
    if (step) this.point(wasClosed ? 0 : this.index + step);
    else if (this.found.length) this.choose(this.found[this.index]);
  }
}
