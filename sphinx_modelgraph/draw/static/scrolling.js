/* Moves a figure in the window. It scrolls sideways by itself, but up and down only with the page,
   so that it never holds the wheel or a finger. */

class Scrolling {
  constructor(figure, view) {
    Object.assign(this, { figure, view });
    view.addEventListener("scroll", () => this.showEdges(), { passive: true });
    addEventListener("scroll", () => this.clearHeader(), { passive: true });
  }

  by(left, top) {
    this.view.scrollBy({ left, behavior: "instant" });
    this.scroller().scrollBy({ top, behavior: "instant" });
  }

  /* The page, or what scrolls in its place: the full screen, or a notebook's pane. */
  scroller() {
    for (
      let element = this.figure;
      element && element !== document.body;
      element = element.parentElement
    ) {
      const scrolls = /auto|scroll/.test(getComputedStyle(element).overflowY);
      if (
        scrolls &&
        (element.scrollHeight > element.clientHeight + 1 || element.matches(":fullscreen"))
      )
        return element;
    }
    return document.scrollingElement;
  }

  /* Shades each side beyond which there is more. */
  showEdges() {
    const { scrollLeft, scrollWidth, clientWidth, parentElement } = this.view;
    parentElement.classList.toggle("mg-more-left", scrollLeft > 1);
    parentElement.classList.toggle("mg-more-right", scrollLeft + clientWidth < scrollWidth - 1);
  }

  /* Keeps the toolbar below a header that the theme holds at the top. Gives that header's height. */
  clearHeader() {
    const { left, width, top, bottom } = this.figure.getBoundingClientRect();
    if (bottom < 0 || top > innerHeight) return 0;
    const isHeader = (element) =>
      !this.figure.contains(element) &&
      !element.contains(this.figure) &&
      /fixed|sticky/.test(getComputedStyle(element).position) &&
      element.offsetHeight < innerHeight / 3;
    const header = document.fullscreenElement
      ? null
      : document.elementsFromPoint(left + width / 2, 1).find(isHeader);
    const height = header?.getBoundingClientRect().bottom ?? 0;
    this.figure.style.setProperty("--mg-header", `${height}px`);
    this.figure.classList.toggle("mg-stuck", top < height);
    return height;
  }

  /* The part of the window that neither a header, the toolbar nor the details cover. */
  free() {
    const heightOf = (selector) => this.figure.querySelector(selector).offsetHeight;
    return {
      top: this.clearHeader() + heightOf(".mg-bar"),
      bottom: innerHeight - heightOf(".mg-details"),
    };
  }

  /* Scrolls just far enough to show `rect`, or its top left corner if it is too large. */
  reveal(rect) {
    const shift = (start, end, least, most) =>
      Math.min(start - least - 12, Math.max(0, end - most + 12));
    const { left, right } = this.view.getBoundingClientRect();
    const { top, bottom } = this.free();
    this.by(shift(rect.left, rect.right, left, right), shift(rect.top, rect.bottom, top, bottom));
  }

  /* Brings the top of the picture into the window. With `always`, it goes to the very top. */
  toTop(always = false) {
    const above = () => this.view.getBoundingClientRect().top - this.free().top;
    // The first move may bring the figure under a header.
    for (let move = 0; move < 2; move++) {
      if (always || above() < 0 || above() > innerHeight - 200) this.by(0, above());
    }
  }

  centre(rect) {
    const { left, width } = this.view.getBoundingClientRect();
    this.view.scrollBy({
      left: rect.left + rect.width / 2 - left - width / 2,
      behavior: "instant",
    });
  }
}
