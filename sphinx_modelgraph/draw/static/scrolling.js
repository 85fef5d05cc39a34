/* Moves a figure in the window. It scrolls sideways by itself, but up and down only with the page,
   so that it never holds the wheel or a finger. */

class Scrolling {
  /** @param {HTMLElement} figure @param {HTMLElement} view */
  constructor(figure, view) {
    this.figure = figure;
    this.view = view;
    view.addEventListener("scroll", () => this.showEdges(), { passive: true });
    addEventListener("scroll", () => this.dock(), { passive: true });
    addEventListener("resize", () => this.dock());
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

  /* Where the bars end that the theme holds at the top of the window, from `top` on. */
  header(top = 0) {
    const { left, width } = this.figure.getBoundingClientRect();
    const isHeader = (element) =>
      !this.figure.contains(element) &&
      !element.contains(this.figure) &&
      /fixed|sticky/.test(getComputedStyle(element).position) &&
      element.getBoundingClientRect().top <= top + 1 &&
      element.getBoundingClientRect().bottom < innerHeight / 3;
    if (document.fullscreenElement) return 0;
    const bar = document.elementsFromPoint(left + width / 2, top + 2).find(isHeader);
    const bottom = bar?.getBoundingClientRect().bottom ?? top;
    return bottom > top ? this.header(bottom) : top;
  }

  /* Keeps the toolbar and the details in the window for as long as the figure is. Their docks are
     sticky, which serves in a pane. In a page, most themes have an `overflow` that undoes that. */
  dock() {
    const { left, width, top, bottom } = this.figure.getBoundingClientRect();
    const isInSight = top < innerHeight && bottom > 0;
    const header = isInSight ? this.header() : 0;
    const mayFix = isInSight && this.scroller() === document.scrollingElement;
    const [bar, details] = all(this.figure, ".mg-dock > *");
    const fix = (element, isFixed) => {
      // First, or the page would be laid out once without it, and jump.
      element.parentElement.style.height = isFixed ? `${element.offsetHeight}px` : "";
      element.classList.toggle("mg-fixed", isFixed);
      Object.assign(element.style, { left: `${left}px`, width: isFixed ? `${width}px` : "" });
    };
    this.figure.classList.toggle("mg-in-sight", isInSight);
    this.figure.style.setProperty("--mg-header", `${header}px`);
    fix(bar, mayFix && top < header && bottom > header + bar.offsetHeight);
    fix(
      details,
      mayFix && bottom > innerHeight && top + bar.offsetHeight < innerHeight - details.offsetHeight,
    );
  }

  /* The part of the window that neither a header, the toolbar nor the details cover. */
  free() {
    const heightOf = (selector) => all(this.figure, selector)[0].offsetHeight;
    return {
      top: this.header() + heightOf(".mg-bar"),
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
