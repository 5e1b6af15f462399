// Helpers that build the page's elements. Ids and labels enter the page as text nodes alone, never as markup.

const byId = (id) => document.getElementById(id);
const TEXT_COLOUR = "#566172";

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// A colour, a name and a detail. A name that is too long loses its middle, since ids mostly differ at their ends.
function row(tag, colour, name, detail) {
  const swatch = element("span", "swatch");
  swatch.style.background = colour;
  const letters = [...name];
  const parts = letters.length > 12 ? [letters.slice(0, -6).join(""), letters.slice(-6).join("")] : [name];
  const nameElement = element("span", "name", ...parts.map((part) => element("span", "", part)));
  const made = element(tag, "row", swatch, nameElement, element("span", "detail", detail));
  made.title = name;
  return made;
}

// Sizes a canvas to its box on the screen, and clears it.
function prepare(canvas, width = canvas.clientWidth, height = canvas.clientHeight) {
  const ratio = window.devicePixelRatio;
  [canvas.width, canvas.height] = [width * ratio, height * ratio];
  const pen = canvas.getContext("2d");
  pen.scale(ratio, ratio);
  return { pen, width, height };
}

function circle(pen, x, y, radius) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
}

function polygon(pen, corners) {
  pen.beginPath();
  for (const [x, y] of corners) pen.lineTo(x, y);
  pen.closePath();
}
