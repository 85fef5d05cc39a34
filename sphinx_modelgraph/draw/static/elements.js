/* Makes elements without parsing any text, so that a model's words stay words. */

const all = (parent, selector) => [...parent.querySelectorAll(selector)];
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter(Boolean));
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function button(content, label, action) {
  const element = html("button", { type: "button", "aria-label": label, title: label }, content);
  element.addEventListener("click", action);
  return element;
}

const icon = (path) =>
  svg(
    "svg",
    { class: "mg-icon", viewBox: "0 0 16 16", "aria-hidden": "true" },
    svg("path", { d: path }),
  );

const CONTROLS = "button, input, select, a[href]";

/* Makes the controls in `group` one stop for the Tab key. Left and Right move between them. */
function makeOneTabStop(group) {
  group.addEventListener("focusin", (event) => {
    if (event.target.matches(CONTROLS)) setTabStop(group, event.target);
  });
  group.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
    const { selectionStart, selectionEnd, value } = event.target;
    const edge = step < 0 ? 0 : value?.length;
    if (event.target.matches("input") && (selectionStart !== edge || selectionEnd !== edge)) return;
    const controls = all(group, CONTROLS).filter((control) => control.getClientRects().length);
    controls.at((controls.indexOf(event.target) + step) % controls.length).focus();
    event.preventDefault();
    event.stopPropagation();
  });
}

function setTabStop(group, stop = group.querySelector(CONTROLS)) {
  for (const control of all(group, CONTROLS)) control.tabIndex = control === stop ? 0 : -1;
}

/* Replaces the children of `parent`. The focus passes to the new control with the same label. */
function refill(parent, children) {
  const label = parent.contains(document.activeElement) && document.activeElement.ariaLabel;
  parent.replaceChildren(...children.flat().filter(Boolean));
  if (label)
    all(parent, CONTROLS)
      .find((c) => c.ariaLabel === label)
      ?.focus({ preventScroll: true });
}
