/* The viewer: opens blocks in place, shows details, zooms and saves. Figures work without it. */
(() => {
  "use strict";
  const SVG = "http://www.w3.org/2000/svg";
  const MAX_ZOOM = 8;
  const STEP = 1.25;

  const all = (parent, selector) => [...parent.querySelectorAll(selector)];

  function make(tag, attributes, text = "", namespace = "http://www.w3.org/1999/xhtml") {
    const element = document.createElementNS(namespace, tag);
    for (const name in attributes) element.setAttribute(name, attributes[name]);
    element.textContent = text;
    return element;
  }

  function button(text, label, action) {
    const element = make("button", { type: "button", "aria-label": label, title: label }, text);
    element.addEventListener("click", action);
    return element;
  }

  const titleOf = (panel) => panel.querySelector(".mg-title b").textContent;

  function panelBehind(figure, opener) {
    const id = opener.getAttribute("href").split("#").pop();
    return all(figure, ".mg-panel").find((panel) => panel.id === id);
  }

  /* A picture too wide for the column starts at its first box, and scrolls by keyboard. */
  function prepareScrolling(parent) {
    for (const picture of all(parent, ".mg-picture")) {
      const first = picture.querySelector(".mg-is-input") || picture.querySelector(".node");
      if (!first || picture.scrollWidth <= picture.clientWidth) continue;
      const box = first.getBoundingClientRect();
      const frame = picture.getBoundingClientRect();
      picture.scrollLeft += box.left + box.width / 2 - frame.left - frame.width / 2;
    }
  }

  function addTooltips(figure) {
    const tooltip = make("div", { class: "mg-tooltip", role: "tooltip", hidden: "" });
    figure.append(tooltip);
    for (const box of all(figure, ".node")) {
      // The browser's own tooltip would cover ours.
      const title = box.querySelector("title");
      box.dataset.details = title.textContent;
      title.remove();
      box.setAttribute("role", "group");
      box.setAttribute("aria-label", box.dataset.details);
      if (!box.querySelector("a")) box.setAttribute("tabindex", "0");
    }
    function hide() {
      tooltip.hidden = true;
      for (const lit of all(figure, ".mg-lit")) lit.classList.remove("mg-lit");
    }
    function show(event) {
      const box = event.target.closest(".node");
      hide();
      if (!box) return;
      const id = box.dataset.box;
      const edges = all(box.ownerSVGElement, `[data-from="${id}"], [data-to="${id}"]`);
      const opener = box.querySelector(".mg-opens");
      for (const lit of [box, ...edges, opener && panelBehind(figure, opener)]) {
        if (lit) lit.classList.add("mg-lit");
      }
      tooltip.textContent = box.dataset.details;
      tooltip.hidden = false;
      const at = box.getBoundingClientRect();
      const frame = figure.getBoundingClientRect();
      const beside = at.right + 8 + tooltip.offsetWidth <= frame.right;
      const left = beside ? at.right + 8 : Math.min(at.left, frame.right - tooltip.offsetWidth);
      tooltip.style.left = `${Math.max(0, left - frame.left)}px`;
      tooltip.style.top = `${(beside ? at.top : at.bottom + 6) - frame.top + figure.scrollTop}px`;
    }
    figure.addEventListener("pointerover", show);
    figure.addEventListener("focusin", show);
    figure.addEventListener("pointerleave", hide);
    figure.addEventListener("focusout", hide);
    return hide;
  }

  /* Zooms the stage. Panning scrolls a view that the wheel cannot, so the page keeps the wheel. */
  function addZoom(figure, view, stage) {
    let scale = 1;
    let drag = null;
    function zoom(wanted, x, y) {
      const frame = view.getBoundingClientRect();
      x = x === undefined ? frame.width / 2 : x - frame.left;
      y = y === undefined ? Math.max(0, -frame.top) : y - frame.top;
      const next = Math.min(MAX_ZOOM, Math.max(1, wanted));
      const left = ((view.scrollLeft + x) * next) / scale - x;
      const top = ((view.scrollTop + y) * next) / scale - y;
      scale = next;
      stage.style.transform = scale > 1 ? `scale(${scale})` : "";
      view.classList.toggle("mg-zoomed", scale > 1);
      view.scrollTo(left, top);
    }
    view.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      zoom(scale * Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 160), event.clientX, event.clientY);
    }, { passive: false });
    view.addEventListener("pointerdown", (event) => {
      const pans = scale > 1 && event.pointerType !== "touch" && event.button === 0;
      drag = pans ? { x: event.clientX, y: event.clientY, moved: false } : null;
    });
    view.addEventListener("pointermove", (event) => {
      if (!drag || !event.buttons) return;
      const [dx, dy] = [drag.x - event.clientX, drag.y - event.clientY];
      if (!drag.moved && Math.hypot(dx, dy) < 4) return;
      view.setPointerCapture(event.pointerId);
      view.scrollBy(dx, dy);
      drag = { x: event.clientX, y: event.clientY, moved: true };
    });
    view.addEventListener("dragstart", (event) => scale > 1 && event.preventDefault());
    figure.addEventListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      const wanted = { "+": scale * STEP, "=": scale * STEP, "-": scale / STEP, 0: 1 }[event.key];
      const move = { ArrowLeft: [-60, 0], ArrowRight: [60, 0], ArrowUp: [0, -60], ArrowDown: [0, 60] }[event.key];
      if (wanted) zoom(wanted);
      if (!move || scale === 1) return;
      const before = view.scrollLeft + view.scrollTop;
      view.scrollBy(...move);
      // At the picture's edge, the key scrolls the page again.
      if (view.scrollLeft + view.scrollTop !== before) event.preventDefault();
    });
    return (factor) => zoom(scale * factor);
  }

  function addOpening(figure, stage, trail, onChange) {
    const steps = [{ content: stage.firstElementChild, title: titleOf(stage) }];
    function render() {
      steps.forEach((step, index) => (step.content.hidden = index < steps.length - 1));
      const crumbs = steps.flatMap(({ title }, index) =>
        index < steps.length - 1
          ? [button(title, `Back to ${title}`, () => back(index)), " › "]
          : [make("span", { "aria-current": "true" }, title)]);
      trail.replaceChildren(...(steps.length > 1 ? crumbs : []));
      onChange();
      prepareScrolling(steps[steps.length - 1].content);
    }
    function back(index) {
      const left = steps.splice(index + 1);
      for (const step of left) step.content.remove();
      render();
      left[0].opener.focus();
    }
    figure.addEventListener("click", (event) => {
      const opener = event.target.closest(".mg-opens");
      if (!opener) return;
      event.preventDefault();
      const panel = panelBehind(figure, opener).cloneNode(true);
      panel.removeAttribute("id");
      panel.tabIndex = -1;
      const content = make("div", { class: "mg-panels" });
      content.append(panel);
      stage.append(content);
      steps.push({ content, opener, title: titleOf(panel) });
      render();
      panel.focus({ preventScroll: true });
      const top = trail.getBoundingClientRect().top;
      if (top < 60 || top > innerHeight - 120) trail.scrollIntoView({ block: "center" });
    });
    figure.addEventListener("keydown", (event) => {
      if (event.key !== "Escape") return;
      if (steps.length > 1) back(steps.length - 2);
      else onChange();
    });
  }

  /* Saves the panels now on show, placed as they are, in the colours of a light page. */
  function download(figure, stage) {
    const file = make("svg", { "font-family": "Arial,Helvetica,sans-serif" }, "", SVG);
    file.append(make("rect", { width: "100%", height: "100%", fill: "#fff" }, "", SVG));
    let [x, height] = [8, 0];
    function write(text, at, y, size) {
      const attributes = { x: at, y, "font-size": size, "text-anchor": "middle" };
      file.append(make("text", attributes, text, SVG));
    }
    function writeNotes(parent, at, y, width) {
      const line = new RegExp(`\\S.{0,${Math.floor(width / 6.2)}}(?=\\s|$)|\\S+`, "g");
      for (const note of all(parent, ":scope > .mg-note")) {
        for (const text of note.textContent.match(line)) write(text, at, (y += 17), 12);
      }
      return y;
    }
    for (const panel of all(stage, ".mg-panels:not([hidden]) .mg-panel")) {
      const picture = panel.querySelector("svg").cloneNode(true);
      const size = picture.viewBox.baseVal;
      const heading = panel.querySelector(".mg-title").textContent;
      const width = Math.max(size.width, heading.length * 7, 240);
      for (const link of all(picture, "a")) link.replaceWith(...link.childNodes);
      picture.setAttribute("x", x + (width - size.width) / 2);
      picture.setAttribute("y", 30);
      file.append(picture);
      write(heading, x + width / 2, 20, 13);
      height = Math.max(height, writeNotes(panel, x + width / 2, 30 + size.height, width));
      x += width + 16;
    }
    file.setAttribute("width", x);
    file.setAttribute("height", writeNotes(figure, x / 2, height, x) + 10);
    const blob = new Blob([new XMLSerializer().serializeToString(file)], { type: "image/svg+xml" });
    const link = make("a", { href: URL.createObjectURL(blob), download: `${titleOf(stage)}.svg` });
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 10000);
  }

  function enhance(figure) {
    if (figure.querySelector(".mg-bar")) return;
    const view = figure.querySelector(".mg-view");
    const stage = figure.querySelector(".mg-stage");
    const bar = make("div", { class: "mg-bar" });
    const trail = make("div", { class: "mg-trail", role: "group", "aria-label": "Breadcrumb" });
    const hideTooltip = addTooltips(figure);
    const zoomBy = addZoom(figure, view, stage);
    addOpening(figure, stage, trail, () => {
      hideTooltip();
      zoomBy(0);
    });
    bar.append(
      trail,
      button("−", "Zoom out", () => zoomBy(1 / STEP)),
      button("+", "Zoom in", () => zoomBy(STEP)),
      button("Reset", "Reset zoom", () => zoomBy(0)),
    );
    if (document.fullscreenEnabled) {
      bar.append(button("Full screen", "Full screen", () =>
        document.fullscreenElement ? document.exitFullscreen() : figure.requestFullscreen()));
    }
    bar.append(button("SVG", "Download as SVG", () => download(figure, stage)));
    figure.prepend(bar);
    prepareScrolling(figure);
  }

  const start = () => all(document, ".modelgraph").forEach(enhance);
  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", start);
  else start();
})();
