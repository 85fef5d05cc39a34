/* Saves the picture on show as an SVG file, in the colours that it has on the page. */

const PAINT = ["fill", "fill-opacity", "stroke", "stroke-width", "stroke-dasharray"];

/** @param {Stage} stage */
function download(stage) {
  stage.light(null);
  const file = stage.picture.cloneNode(true);
  const drawn = "path, text, tspan";
  const copies = all(file, drawn);
  all(stage.picture, drawn).forEach((element, at) => {
    const style = getComputedStyle(element);
    for (const name of PAINT) copies[at].setAttribute(name, style.getPropertyValue(name));
  });
  // A word that is retyped in the file must not be squeezed into the width of the old one.
  for (const text of all(file, "text")) {
    text.removeAttribute("textLength");
    text.removeAttribute("lengthAdjust");
  }
  for (const control of all(file, ".mg-controls, .mg-heading")) control.remove();
  for (const link of all(file, "a")) link.replaceWith(...link.childNodes);
  const text = getComputedStyle(stage.picture.querySelector("text"));
  filled(
    file,
    { width: stage.width, height: stage.height, "font-family": text.fontFamily, "font-size": 12 },
    [],
  );
  // Other programs than browsers drop the space at the start of a tspan.
  file.setAttributeNS("http://www.w3.org/XML/1998/namespace", "xml:space", "preserve");
  file.prepend(svg("rect", { width: "100%", height: "100%", fill: backgroundOf(stage.view) }));

  const { opener, data } = stage.level;
  const name = opener
    ? [opener.className || opener.details.title, opener.path].filter(Boolean).join("-")
    : data.title;
  const blob = new Blob([new XMLSerializer().serializeToString(file)], { type: "image/svg+xml" });
  const link = html("a", {
    href: URL.createObjectURL(blob),
    download: `${name.replace(/[\s·/\\:]+/g, "-")}.svg`,
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 10000);
}

/* The colour of the page behind an element. */
function backgroundOf(element) {
  for (; element; element = element.parentElement) {
    const colour = getComputedStyle(element).backgroundColor;
    if (colour !== "rgba(0, 0, 0, 0)") return colour;
  }
  return "#fff";
}
