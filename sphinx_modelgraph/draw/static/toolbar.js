/* The search field and the buttons, and below them the way back from an opened block. */

class Toolbar {
  /** @param {Viewer} viewer */
  constructor(viewer) {
    const { figure, zoom } = viewer;
    this.viewer = viewer;
    this.search = new Search(viewer);
    this.trail = html("div", {
      class: "mg-trail",
      role: "group",
      "aria-label": "Breadcrumb",
      hidden: "",
    });
    this.notice = html("div", { class: "mg-notice", role: "alert" });
    const fullScreen = () =>
      document.fullscreenElement ? document.exitFullscreen() : figure.requestFullscreen();
    const tools = html(
      "div",
      { class: "mg-row" },
      this.search.element,
      button(icon("M3 8h10"), "Zoom out", () => zoom.by(1 / ZOOM_STEP)),
      button(icon("M3 8h10M8 3v10"), "Zoom in", () => zoom.by(ZOOM_STEP)),
      button("Fit", "Fit to the window", () => zoom.fit()),
      button("1:1", "Reset zoom", () => zoom.reset()),
      document.fullscreenEnabled &&
        button(icon("M2 6V2h4m4 0h4v4m0 4v4h-4m-4 0H2v-4"), "Full screen", fullScreen),
      button(icon("M8 2v8M4.5 7 8 10.5 11.5 7M3 14h10"), "Download as SVG", () =>
        download(viewer.stage),
      ),
    );
    this.element = html(
      "div",
      { class: "mg-bar", role: "toolbar", "aria-label": "Figure" },
      tools,
      this.trail,
      this.notice,
    );
    makeOneTabStop(this.element);
  }

  show(level) {
    const { viewer } = this;
    const { opener, trail } = level;
    const crumbs = trail.flatMap((each, at) => {
      const title = each.opener?.details.title ?? viewer.data.title;
      const path = each.opener ? relativePath(each.path, each.opener.level.path) : "";
      const name = [title, path && html("span", { class: "mg-path" }, ` ${path}`)];
      if (each === level) return [html("b", { "aria-current": "true" }, name)];
      return [
        button(name, `Back to ${title}`, () =>
          viewer.select(trail[at + 1].opener, { reveal: true }),
        ),
        " › ",
      ];
    });
    const { member } = level;
    const members = member && stepper(member.top, member, (other) => viewer.stepTo(other));
    this.trail.hidden = !opener;
    refill(this.trail, opener ? [html("span", { class: "mg-crumbs" }, crumbs), members] : []);
    if (!this.element.contains(document.activeElement)) setTabStop(this.element);
  }
}
