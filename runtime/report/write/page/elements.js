// Building elements and printing numbers. Every string enters the page as a text node.
"use strict";

const SVG_TAGS = new Set(["svg", "g", "rect", "line", "circle", "polyline", "text"]);
const ROWS_AT_A_TIME = 200;

// Control characters, and those that change the direction of text, are shown by their numbers.
function printable(text) {
  return String(text).replace(
    /[\x00-\x08\x0a-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/g,
    (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function fill(element, children) {
  element.replaceChildren();
  for (const child of [children].flat(Infinity)) {
    if (child !== null && child !== undefined && child !== false) {
      element.append(child instanceof Node ? child : printable(child));
    }
  }
  return element;
}

// make("td.number", {style: ...}, children...). A function is an event's listener, but for `tip`,
// which gives the lines to show under the pointer.
function make(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "tip") {
      element.tip = value;
    } else if (typeof value === "function") {
      element.addEventListener(name, value);
    } else if (value !== null) {
      element.setAttribute(name, value);
    }
  }
  return fill(element, children);
}

function followPointerWithTips() {
  const box = make("div.tip", { hidden: "" });
  document.body.append(box);
  document.addEventListener("pointermove", (event) => {
    box.hidden = !event.target.tip;
    if (!box.hidden) {
      fill(box, event.target.tip().filter(Boolean).map((line) => make("div", {}, line)));
      const below = event.clientY + 16 + box.offsetHeight < innerHeight;
      box.style.left = `${Math.min(event.clientX + 12, innerWidth - box.offsetWidth - 20)}px`;
      box.style.top = `${event.clientY + (below ? 16 : -12 - box.offsetHeight)}px`;
    }
  });
}

const sum = (items, of = (x) => x) => items.reduce((total, item) => total + of(item), 0);
const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (numbers) => numbers.reduce((a, b) => Math.min(a, b), Infinity);
const clamp = (x, low, high) => Math.min(Math.max(x, low), high);
const counted = (count, one, many = `${one}s`) => `${count} ${count === 1 ? one : many}`;

function fixed(value, decimals, suffix = "") {
  return Number.isFinite(value) ? value.toFixed(decimals).replace(/^-(?=[0.]*$)/, "") + suffix : "–";
}

const signed = (text) => (/^\d/.test(text) ? `+${text}` : text);
const percent = (value, decimals = 1) => fixed(value, decimals, "%");

function unitFor(ms) {
  const size = Math.abs(ms);
  const [name, perMs] = size >= 1 ? ["ms", 1] : size >= 1e-3 ? ["µs", 1e3] : ["ns", 1e6];
  const shown = size * perMs;
  const decimals = shown >= 1000 ? 0 : shown >= 100 || (name === "ns" && (shown >= 1 || shown < 5e-4)) ? 1 : shown >= 10 ? 2 : 3;
  return { name, perMs, decimals };
}

function duration(ms, unit = unitFor(ms)) {
  return ms === null ? "–" : fixed(ms * unit.perMs, unit.decimals, `\u00a0${unit.name}`);
}

// About one cycle of a fast processor. Only noise gives a launch or a part of a run less.
const RESOLUTION_MS = 2e-7;
const measured = (ms, count = 1) => (ms >= RESOLUTION_MS * count ? duration(ms) : "below resolution");
const ceilingPercent = (value) => (value > 110 ? "over" : percent(value, 0));

// Keeps a number with its unit, and a flag whole.
const unbroken = (text) => text.split(/(--[a-z-]+(?: [a-z]*\d+)?|[\d.]+ [mun]s\b)/)
  .map((part, i) => (i % 2 ? make("span.whole", {}, part.replace(" us", " µs")) : part));

function interval(ms, margin) {
  const unit = unitFor(Math.max(Math.abs(ms), margin ?? 0));
  const spread = margin === null ? "" : ` ± ${fixed(margin * unit.perMs, unit.decimals)}`;
  return duration(ms, unit) + spread;
}

const brief = (value) => Number(value.toPrecision(6)).toLocaleString("en", { maximumFractionDigits: 6 });
const briefDuration = (ms) => (ms ? `${brief(ms * unitFor(ms).perMs)} ${unitFor(ms).name}` : "0");

function byteSize(bytes) {
  const power = clamp(Math.floor(Math.log10(bytes) / 3), 0, 3);
  return fixed(bytes / 1000 ** power, power ? 1 : 0, ` ${["B", "kB", "MB", "GB"][power]}`);
}

function card(span, title, subtitle, ...body) {
  const heading = make("header", {}, make("h2", {}, title), make("span.soft", {}, subtitle));
  return make("section.card", { style: `--span: ${span}` }, heading, body);
}

function figure(label, value, detail, verdict = "") {
  return make(`div.figure.${verdict}`, {}, label, make("b", {}, value), detail);
}

const note = (text) => make("p.note", {}, text);
const swatch = (colour) => make("span.swatch", { style: `background: ${colour}` });
const legend = (entries) =>
  make("div.legend", {}, entries.map(([name, colour]) => make("span", {}, swatch(colour), name)));

// A part of a meter, between two fractions of its width.
function span(selector, from, to, colour = null) {
  const [left, right] = [clamp(from, 0, 1), clamp(to, 0, 1)].sort((a, b) => a - b);
  const place = `left: ${100 * left}%; width: ${100 * (right - left)}%`;
  return make(selector, { style: colour ? `${place}; background: ${colour}` : place });
}

const meter = (fraction, colour) => make("span.meter", {}, span("i", 0, fraction || 0, colour));

// A column has a `title`, `show` for a cell's contents, and `kind` for its class. One with a `key`
// sorts the table. The result's `list` method changes the items.
function table(columns, allItems) {
  let items = allItems;
  let shown = ROWS_AT_A_TIME;
  let order = null;
  const body = make("tbody");
  const more = make("button.button.more", { click: () => draw(shown * 5) });
  const headings = columns.map((column, i) => make(`th.${column.kind ?? ""}`, {},
    column.key ? make("button", { click: () => sortBy(i) }, column.title) : column.title));

  function sortBy(index) {
    const first = columns[index].kind === "number" ? -1 : 1;
    order = { index, sign: order?.index === index ? -order.sign : first };
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    headings[index].setAttribute("aria-sort", order.sign > 0 ? "ascending" : "descending");
    draw(shown);
  }

  function draw(count) {
    shown = count;
    const key = (item) => columns[order.index].key(item) ?? -Infinity;
    const sorted = order
      ? [...items].sort((a, b) => order.sign * ((key(a) > key(b)) - (key(a) < key(b))))
      : items;
    fill(body, sorted.slice(0, shown).map((item) =>
      make("tr", {}, columns.map((column) => make(`td.${column.kind ?? ""}`, {}, column.show(item))))));
    more.hidden = items.length <= shown;
    fill(more, `Show more (${items.length - shown} left)`);
  }

  const head = columns.some((column) => column.title) && make("thead", {}, make("tr", {}, headings));
  const element = make("div.scroll", {}, make("table", {}, head, body), more);
  element.list = (chosen) => {
    items = chosen;
    draw(ROWS_AT_A_TIME);
  };
  draw(shown);
  return element;
}

const numberColumn = (title, key, format) =>
  ({ title, key, kind: "number", show: (item) => format(key(item), item) });

// A table of labels and their values.
const facts = (pairs) =>
  table([{ show: (pair) => pair[0] }, { kind: "number", show: (pair) => pair[1] }], pairs.filter(Boolean));

// Buttons that each draw a view beneath them. The first is drawn at once.
function tabs(views) {
  const view = make("div");
  const buttons = views.map(([name], i) => make("button.button", { click: () => choose(i) }, name));
  function choose(index) {
    buttons.forEach((button, i) => button.setAttribute("aria-pressed", i === index));
    fill(view, views[index][1]());
  }
  choose(0);
  return [make("nav.tabs", {}, buttons), view];
}
