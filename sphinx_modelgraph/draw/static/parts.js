/* What a figure holds: levels that can be on the stage, and the parts that can be selected there.

   The data has each distinct part once. Here it becomes an object for each place that it is in,
   with its whole path, as the reader gets there. */

/** @returns {Record<string, any>} */
function readData(text) {
  const { figure, texts } = JSON.parse(text);
  const unpack = (value) =>
    Array.isArray(value) ? value.map(unpack) : typeof value === "string" ? texts[value] : value;
  const data = Object.fromEntries(Object.entries(figure).map(([k, v]) => [k, unpack(v)]));
  const named = (names) => (row) =>
    Object.fromEntries(
      names.map((name, at) => [name, row[at]]).filter(([, value]) => value !== undefined),
    );
  return {
    ...data,
    parts: data.parts.map((row) => named(data.fields)(row.map((value) => value || undefined))),
    pictures: data.pictures.map(named(["width", "height", "boxes", "frames", "elements"])),
    panels: data.panels.map(named(["picture", "words", "heading", "boxes", "frames", "unboxed"])),
    extents: new Map(data.extents.map(([path, ...texts]) => [path, texts])),
    origins: new Map(data.origins),
    symbols: new Map(
      data.symbols.map((row) => [row[0], named(["key", "summary", "api", "source"])(row)]),
    ),
  };
}

/* Each leading dot of `path` goes up one level from `outer`. */
function wholePath(path, outer) {
  const rest = path.replace(/^\.+/, "");
  const steps = outer.split(".");
  return [...steps.slice(0, steps.length - (path.length - rest.length)), rest]
    .filter(Boolean)
    .join(".");
}

const relativePath = (path, outer) =>
  path === outer ? "" : outer && path.startsWith(`${outer}.`) ? path.slice(outer.length + 1) : path;

class Part {
  /** `spot` says where it is drawn: {panel, kind, indices}. A member or layer shares its parent's.
      @param {Level} level @param {Part} parent */
  constructor(level, ref, spot, parent = null) {
    const [path, index] = ref;
    this.level = level;
    this.details = level.data.parts[index];
    this.spot = spot;
    this.key = "";
    this.parent = parent;
    this.top = parent ? parent.top : this;
    this.path = wholePath(path, parent ? parent.path : level.path);
    const inner = (refs = []) => refs.map((ref) => new Part(level, ref, spot, this));
    this.members = inner(this.details.members);
    this.layers = inner(this.details.layers);
    // The members, with those of a counted member in its place.
    this.eachMember = this.members.flatMap((member) =>
      member.members.length ? member.eachMember : [member],
    );
  }

  get isModule() {
    return this.details.kind === "module";
  }

  get goesByPath() {
    return this.isModule || this.details.kind === "repeat";
  }

  /* The class of a module, or that of all the members. */
  get className() {
    if (this.isModule) return this.details.call.split("(")[0];
    const names = new Set(this.members.map((member) => member.className));
    return names.size === 1 ? [...names][0] : "";
  }

  /* What tells it from the other members: its path, or else that of the first module in it. */
  get name() {
    if (this.isModule) return this.path;
    const inner =
      this.details.inside && this.path === this.parent?.path ? this.inside.parts : this.layers;
    return inner.find((part) => part.isModule)?.path || this.path || this.details.title;
  }

  /* The receptive field and stride of a module, or of the one in which a box ends. */
  get extent() {
    if (!this.isModule) return (this.members.at(-1) ?? this.lastLayer)?.extent ?? [];
    const { extents } = this.level.data;
    const steps = this.path.split(".");
    while (steps.length && !extents.has(steps.join("."))) steps.pop();
    return extents.get(steps.join(".")) ?? [];
  }

  /* For each input of a block, its name and what gives it. */
  get origins() {
    if (!this.isModule) return [];
    const { origins } = this.level.data;
    const found = origins.get(this.path) ?? origins.get(this.path.replace(/\d+/g, "#")) ?? [];
    const before = (_, dots) => dots + (Number(this.path.split(".").at(-dots.length)) - 1);
    return found.map(([name, what, relative]) => {
      const path = wholePath(relative.replace(/^(\.+)</, before), this.path);
      return [name, [what, path].filter(Boolean).join(" in ")];
    });
  }

  /* The layer whose result is that of a fused box. */
  get lastLayer() {
    return this.details.inside ? null : this.layers.at(-1);
  }

  /* The member of its counted box that it is, or is a layer of. */
  get member() {
    return this.top.eachMember.includes(this) ? this : this.parent?.member;
  }

  /* The level that it opens to, if any. A counted box opens to its first member. */
  get inside() {
    if (!this.details.inside) return this.eachMember.find((each) => each.details.inside)?.inside;
    this.opened = this.opened ?? new Level(this.level.data, this);
    return this.opened;
  }

  get opens() {
    return Boolean(this.details.inside) || this.members.some((member) => member.opens);
  }

  /* What opens when the reader opens it: itself, or the box that it is a wrapper around. */
  get openable() {
    return this.opens
      ? this
      : this.parent?.layers.includes(this) && this.parent.opens
        ? this.parent
        : null;
  }

  *walk() {
    yield this;
    for (const part of [...this.members, ...this.layers]) yield* part.walk();
  }
}

/* The panels that are shown at first, or the inside of the part `opener`. */
class Level {
  /** @param {Part} opener */
  constructor(data, opener = null) {
    this.data = data;
    this.opener = opener;
    this.path = opener?.path ?? "";
    const panels = opener
      ? [data.panels[opener.details.inside]]
      : data.panels.slice(0, data.places.length);
    this.panels = panels.map((source, panel) => {
      const parts = (kind) =>
        source[kind].map((ref, at) => new Part(this, ref, { panel, kind, indices: [at] }));
      return {
        source,
        picture: data.pictures[source.picture],
        boxes: parts("boxes"),
        frames: parts("frames"),
        unboxed: source.unboxed.map(
          ([ref, indices]) =>
            new Part(this, ref, { panel, kind: "boxes", indices, isUnboxed: true }),
        ),
        heading: new Part(this, source.heading, { panel, kind: "heading", indices: [0] }),
      };
    });
    const tops = ["frames", "boxes", "unboxed", "heading"].flatMap((kind) =>
      this.panels.flatMap((p) => p[kind]),
    );
    this.parts = tops.flatMap((part) => [...part.walk()]);
    this.byKey = new Map();
    // Modules have the first claim on their paths.
    for (const isModule of [true, false]) {
      for (const part of this.parts) if (part.isModule === isModule) this.giveKey(part);
    }
  }

  /* A key names a part in the URL. It comes from the path, so it outlasts a change elsewhere. */
  giveKey(part) {
    const path = part.goesByPath ? relativePath(part.path, this.path) : "";
    const title = this.byKey.has(path) && !part.isModule ? `${path} ${part.details.title}` : path;
    const stem = (title || part.details.title).replace(/[\s/·~]+/g, "-");
    part.key = stem;
    for (let count = 2; this.byKey.has(part.key); count++) part.key = `${stem}~${count}`;
    this.byKey.set(part.key, part);
  }

  /* The levels on the way here, the first one first. */
  get trail() {
    return [...(this.opener?.level.trail ?? []), this];
  }

  /* The nearest member of a counted box among the blocks that were opened on the way here. */
  get member() {
    return this.opener?.member ?? this.opener?.level.member;
  }

  /* The level that is to `member` as this one is to its own member, or the nearest one to that. */
  counterpart(member) {
    const { opener } = this;
    if (opener === this.member) return member.inside;
    if (opener.member) return member.layers[opener.member.layers.indexOf(opener)]?.inside;
    const outer = opener.level.counterpart(member);
    return outer?.byKey.get(opener.key)?.inside ?? outer;
  }

  /* Every part here and further in, the nearest first. */
  get everyPart() {
    if (!this.found) {
      const levels = [this];
      for (const level of levels) {
        for (const part of level.parts) if (part.details.inside) levels.push(part.inside);
      }
      this.found = levels.flatMap((level) => level.parts);
    }
    return this.found;
  }
}
