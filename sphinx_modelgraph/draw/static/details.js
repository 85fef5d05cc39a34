/* All that is known of the selected part, in a card that stays at the foot of the window. */

const MOST_LAYERS = 40;
const counted = (number) => number.toLocaleString("en");

/* Where a part is: its path, its members' range, or the module around it. */
function placeOf(part) {
  const members = part.eachMember;
  if (members.length) return [...new Set([members[0].name, members.at(-1).name])].join(" … ");
  return part.isModule || !part.path ? part.path : `in ${part.path}`;
}

function headingOf(part) {
  const { title, settings } = part.details;
  const count = part.eachMember.length;
  return [
    html("b", {}, title, count > 0 && !title.endsWith(`×${count}`) && ` ×${count}`),
    part.className && part.className !== title && html("span", {}, part.className),
    settings && html("span", {}, settings),
    placeOf(part) && html("span", { class: "mg-path" }, placeOf(part)),
  ].flatMap((element) => (element ? [element, " "] : []));
}

/** Where a block's inputs come from. An input in its panel tells only of itself, if it can.
    @param {Part} part */
function originText(part) {
  const { kind, title } = part.details;
  const { origins } = kind === "input" ? part.level.panels[part.spot.panel].heading : part;
  const stem = (name) => name.split(/[.[]/)[0];
  const own = kind === "input" ? origins.filter(([name]) => stem(name) === stem(title)) : [];
  const told = own.length ? own : origins;
  const places = new Set(told.map(([, place]) => place));
  if (places.size < 2) return [...places].join("");
  return told.map(([name, place]) => (name ? `${place} (${name})` : place)).join(", ");
}

/** @param {Part} part */
function numbersOf(part) {
  const { inputs, outputs, parameters, frozen, flops, macs, backward_flops, activations } =
    part.details;
  const { isPerSample, sizes } = part.level.data;
  const each = isPerSample ? " per sample" : "";
  const [field, stride] = part.extent;
  const rows = [
    [inputs?.length > 1 ? "Inputs" : "Input", inputs?.join(", ")],
    ["From", originText(part)],
    [!inputs ? "Shape" : outputs?.length > 1 ? "Outputs" : "Output", outputs?.join(", ")],
    [
      "Size",
      parameters &&
        `${counted(parameters)} parameter${parameters > 1 ? "s" : ""}${frozen ? `, ${counted(frozen)} frozen` : ""}`,
    ],
    ["Receptive field", field],
    ["Stride", stride],
    [`FLOPs${each}`, flops],
    [`MACs${each}`, macs],
    [`Backward FLOPs${each}`, backward_flops],
    [isPerSample ? "Activations of the batch" : "Activations", activations],
    ["Counted at", (flops || activations) && sizes],
  ];
  const pairs = rows.filter(([, value]) => value);
  return (
    pairs.length > 0 &&
    html(
      "dl",
      {},
      pairs.map(([name, value]) =>
        html("div", {}, html("dt", {}, name), " ", html("dd", {}, value)),
      ),
    )
  );
}

class Details {
  /** @param {Viewer} viewer */
  constructor(viewer) {
    this.viewer = viewer;
    this.element = html("div", {
      class: "mg-details",
      role: "group",
      "aria-label": "Details",
      tabindex: -1,
      hidden: "",
    });
    makeOneTabStop(this.element);
  }

  show(part) {
    this.element.hidden = !part;
    if (part?.top !== this.top) this.makeRoomFor(part?.top);
    refill(this.element, part ? this.content(part) : []);
    this.element.scrollTop = 0;
    if (!this.element.contains(document.activeElement)) setTabStop(this.element);
  }

  /* The card of a counted box has one height for all its members, so the stepper stays put. */
  makeRoomFor(top) {
    this.top = top;
    this.element.style.height = "";
    if (!top?.members.length) return;
    const distinct = new Map([top, ...top.eachMember].map((part) => [part.details, part]));
    const heights = [...distinct.values()].map((part) => {
      refill(this.element, this.content(part));
      return this.element.offsetHeight + 1;
    });
    this.element.style.height = `${Math.max(...heights)}px`;
  }

  /** @param {Part} part */
  content(part) {
    const { viewer } = this;
    const { call, lines = [], source, symbol, variables, equations = [] } = part.details;
    const about = (part.members.length ? part.eachMember[0].details.symbol : null) ?? symbol;
    const { summary, ...urls } = viewer.data.symbols.get(about) ?? {};
    const link = (text, href) => href && html("a", { href }, text);
    const isUndrawn = part.spot.isUnboxed && !part.spot.indices.length;
    const members =
      part.top.members.length > 0 &&
      stepper(part.top, part.member ?? part.top, (member) => viewer.select(member), true);
    return [
      members,
      html(
        "div",
        { class: "mg-row" },
        html("div", { class: "mg-name" }, headingOf(part)),
        part.openable && button("Open", "Open", () => viewer.open(part.openable)),
        button(icon("m4 4 8 8m0-8-8 8"), "Close details", () => viewer.select(null)),
      ),
      summary && html("div", { class: "mg-summary" }, summary),
      numbersOf(part),
      call?.includes("(") && html("div", { class: "mg-call" }, call),
      equations.map((line) => html("div", { class: "mg-call" }, line)),
      variables && html("div", {}, `In the code: ${variables.join(", ")}`),
      [...lines, isUndrawn && "It ran here, and has no box."].map(
        (line) => line && html("div", {}, line),
      ),
      this.layers(part),
      html(
        "div",
        { class: "mg-links" },
        link("API reference", urls.api),
        link("Source", urls.source),
        source && html("span", {}, `Runs at ${source}`),
      ),
    ];
  }

  /* The layers of the part, or of the box that it is a layer of. */
  layers(part) {
    const holder = part.parent?.layers.includes(part) ? part.parent : part;
    if (!holder.layers.length) return null;
    const rows = holder.layers.slice(0, MOST_LAYERS).map((layer) => {
      const { title, settings, outputs, parameters } = layer.details;
      const path = relativePath(layer.path, holder.path);
      // An index alone would say too little.
      const name = !layer.isModule ? title : /^\D/.test(path) ? path : layer.path;
      const choose = button(name, `Select ${name}`, () => this.viewer.select(layer));
      const cells = [
        [title, settings].filter(Boolean).join(" "),
        outputs?.[0].split(" ")[0],
        parameters && counted(parameters),
      ];
      return html(
        "div",
        layer === part ? { "aria-current": "true" } : {},
        choose,
        cells.map((text) => html("span", {}, text)),
      );
    });
    const more = holder.layers.length - rows.length;
    return [
      holder !== part &&
        html("div", { class: "mg-summary" }, `In the box ${holder.details.title}:`),
      html("div", { class: "mg-layers" }, rows),
      more > 0 && html("div", {}, `The search finds the other ${more}.`),
    ];
  }
}
