/* The main numbers of the box under the mouse. */

class Tooltip {
  constructor() {
    this.element = html("div", { class: "mg-tooltip", role: "tooltip", hidden: "" });
  }

  hide() {
    this.element.hidden = true;
  }

  /* Beside `rect` if the window has room there, else below or above it. */
  show(part, rect) {
    const { element } = this;
    const named = part.members.length ? part.eachMember[0] : part;
    const calls = (named.isModule || !named.layers.length ? [named] : named.layers.slice(0, 4)).map(
      (each) => each.details.call,
    );
    const isNews = (call) => call && call !== part.details.title && call !== part.className;
    refill(element, [
      html("div", { class: "mg-name" }, headingOf(part)),
      calls.map((call) => isNews(call) && html("div", { class: "mg-call" }, call)),
      numbersOf(part),
    ]);
    element.hidden = false;
    const { offsetWidth: width, offsetHeight: height } = element;
    const { clientWidth } = document.documentElement;
    const beside = [rect.right + 12, rect.left - 12 - width].find(
      (x) => x >= 0 && x + width <= clientWidth,
    );
    const below = rect.bottom + 6 + height <= innerHeight ? rect.bottom + 6 : rect.top - 6 - height;
    const x = clamp(beside ?? rect.left, 0, clientWidth - width);
    const y = clamp(beside === undefined ? below : rect.top, 0, innerHeight - height);
    // In a notebook, a fixed element starts at the corner of its pane and not of the window.
    element.style.translate = "";
    const origin = element.getBoundingClientRect();
    element.style.translate = `${x - origin.x}px ${y - origin.y}px`;
  }
}
