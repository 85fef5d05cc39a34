/* Keeps each figure's place in the URL, as in `page.html?mg-resnet=layer3.2/conv2#resnet`.

   The steps before the last slash are opened, and the last one is selected. They go in the query,
   so the fragment stays an ordinary anchor, and following one leaves the figures as they are. */

class Address {
  /** @param {Viewer} viewer */
  constructor(viewer) {
    this.viewer = viewer;
    const { figure } = viewer;
    const holder = figure.parentElement.closest("figure");
    const labels = holder ? [holder, ...all(holder, ":scope > span[id]")].map(({ id }) => id) : [];
    // A name that the author gave lasts longer than a numbered one.
    this.names = [...labels.filter((id) => id && !/^id\d+$/.test(id)), figure.id];
    addEventListener("popstate", () => this.follow());
    document.addEventListener("click", (event) => this.followLink(event));
    this.follow();
    const isArrival = performance.getEntriesByType("navigation")[0]?.toJSON().type === "navigate";
    if (isArrival && this.route(location) && ["", ...this.names].includes(location.hash.slice(1))) {
      // After the browser's own jump to the anchor.
      addEventListener("load", () => requestAnimationFrame(() => viewer.reveal()));
    }
  }

  route(url) {
    const query = new URLSearchParams(url.search);
    return this.names.map((name) => query.get(`mg-${name}`)).find(Boolean) ?? "";
  }

  /* Shows the place that the URL names, or as much of the way there as the model still has. */
  follow() {
    const { top } = this.viewer;
    const steps = this.route(location).split("/");
    const last = steps.pop();
    const named = (path) =>
      top.everyPart.find((part) => part.path === path && part.goesByPath) ??
      top.everyPart.find((part) => part.path.startsWith(`${path}.`)) ??
      top.everyPart.find((part) => part.details.title === path) ??
      top.everyPart.find((part) => part.details.variables?.includes(path));
    let missing = "";
    const find = (level, key) => {
      const part = level.byKey.get(key) ?? named(wholePath(key, level.path));
      if (!part) missing ||= wholePath(key, level.path);
      return part;
    };
    let level = top;
    for (const key of steps) level = find(level, key)?.inside ?? level;
    const part = last ? find(level, last) : null;
    this.viewer.show(
      part?.level ?? level,
      part ?? null,
      missing && `This figure has no “${missing}”.`,
    );
  }

  /* A link in the page's prose moves the figure without loading the page again. */
  followLink(event) {
    const link = event.target.closest?.("a.modelgraph-link");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    if (link.pathname !== location.pathname || !this.route(link)) return;
    event.preventDefault();
    this.write(this.route(link), true);
    this.follow();
    this.viewer.focus();
    this.viewer.reveal();
  }

  /* Opening and leaving a block are steps for the Back button. Selecting and stepping are not. */
  note(level, selected, isStep) {
    this.write(
      [...level.trail.slice(1).map(({ opener }) => opener.key), selected?.key ?? ""].join("/"),
      isStep,
    );
  }

  write(route, isStep) {
    const url = new URL(location.href);
    for (const name of this.names) url.searchParams.delete(`mg-${name}`);
    if (route) url.searchParams.set(`mg-${this.names[0]}`, route);
    url.search = url.search.replaceAll("%2F", "/").replaceAll("%7E", "~");
    if (route) url.hash = this.names[0];
    try {
      history[isStep ? "pushState" : "replaceState"](history.state, "", url);
    } catch {
      // A sandboxed frame has no URL to change, and Safari limits how often a page may.
    }
  }
}
