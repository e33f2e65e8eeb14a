"use strict";
// Draws Figure 2 from the scores that packing.py put in the page. Text is never parsed as HTML.

const byId = (id) => document.getElementById(id);
const settings = JSON.parse(byId("explorer-settings").textContent);
const years = [...document.querySelectorAll(".explorer-year")].map((e) => JSON.parse(e.textContent));
const names = new Map(settings.states);
const MODELS = [["doe", "DOE scores"], ...(settings.ratio ? [["ratio", "Capability ratio"]] : [])];
const MARKS = [["imputed", "An input is imputed"], ["projected", "Projected"]];
const BOX = { width: 440, height: 290, left: 36, right: 424, top: 28, bottom: 264 };

function html(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const mirrored = (scores) => settings.mirror.map((k) => scores[k]);

function storedValues(year, i, j) {
  const size = 2 * settings.labels.length;
  const [low, high] = [Math.min(i, j), Math.max(i, j)];
  const start = ((high * (high - 1)) / 2 + low) * size;
  // Four characters hold three bytes, so only these few need decoding.
  const text = year.scores.slice(4 * Math.floor(start / 3), 4 * Math.ceil((start + size) / 3));
  const bytes = atob(text).slice(start % 3);
  return settings.labels.map((_, k) => bytes.charCodeAt(2 * k) + 256 * bytes.charCodeAt(2 * k + 1));
}

function directedRatio(own, other) {
  const { slope, cutpoints, columns } = settings.ratio;
  const index = -slope * Math.log1p(Math.exp(other - own));
  const below = [0, ...cutpoints.map((cut) => 1 / (1 + Math.exp(index - cut))), 1];
  const scores = settings.labels.map(() => 0);
  columns.forEach((column, k) => (scores[column] = below[k + 1] - below[k]));
  return scores;
}

function ratioScores(a, b) {
  if (!settings.ratio || a === null || b === null) return null;
  const fromB = mirrored(directedRatio(b, a));
  return directedRatio(a, b).map((score, k) => (score + fromB[k]) / 2);
}

function pairRows(a, b) {
  return years.flatMap((year) => {
    const [i, j] = [year.states.indexOf(a), year.states.indexOf(b)];
    if (i < 0 || j < 0 || i === j) return [];
    const values = storedValues(year, i, j);
    const scores = values.map((value) => (value % settings.projected) / settings.unit);
    return {
      year: year.year,
      doe: i < j ? scores : mirrored(scores),
      ratio: ratioScores(year.logCinc[i], year.logCinc[j]),
      imputed: Boolean(values[0] & settings.imputed),
      projected: Boolean(values[0] & settings.projected),
    };
  });
}

function spells(rows) {
  const found = [];
  for (const row of rows) {
    if (found.at(-1)?.at(-1).year === row.year - 1) found.at(-1).push(row);
    else found.push([row]);
  }
  return found;
}

const colour = (k) => settings.colours[k % settings.colours.length];

function stroke(k) {
  const dashes = settings.dashes[k % settings.dashes.length].map((length) => 1.6 * length);
  return { class: "series", stroke: colour(k), "stroke-dasharray": dashes.join(" ") || "none" };
}

function scales(rows) {
  const [first, last] = [rows[0].year - 0.5, rows.at(-1).year + 0.5];
  return {
    first,
    last,
    x: (year) => BOX.left + ((year - first) / (last - first)) * (BOX.right - BOX.left),
    y: (score) => BOX.bottom - score * (BOX.bottom - BOX.top),
  };
}

function axes({ first, last, x, y }) {
  const parts = [0, 0.25, 0.5, 0.75, 1].flatMap((score) => [
    svg("line", { class: "rule", x1: BOX.left, x2: BOX.right, y1: y(score), y2: y(score) }),
    svg("text", { x: BOX.left - 6, y: y(score) + 4, "text-anchor": "end" }, score.toFixed(2)),
  ]);
  const step = [1, 2, 5, 10, 20, 50, 100, 500].find((each) => (last - first) / each <= 7) ?? 2000;
  for (let year = Math.ceil(first / step) * step; year < last; year += step) {
    parts.push(svg("text", { x: x(year), y: BOX.bottom + 17, "text-anchor": "middle" }, year));
  }
  return parts;
}

function bands(rows, { x }) {
  return MARKS.flatMap(([flag]) =>
    spells(rows.filter((row) => row[flag])).map((spell) => {
      const [from, to] = [x(spell[0].year - 0.5), x(spell.at(-1).year + 0.5)];
      const height = BOX.bottom - BOX.top;
      return svg("rect", { class: flag, x: from, width: to - from, y: BOX.top, height });
    }),
  );
}

function lines(rows, model, { x, y }) {
  return spells(rows.filter((row) => row[model])).flatMap((spell) =>
    settings.labels.map((_, k) => {
      const points = spell.map((row) => [x(row.year), y(row[model][k])]);
      const [cx, cy] = points[0];
      return spell.length === 1
        ? svg("circle", { "data-class": k, cx, cy, r: 2.5, fill: colour(k) })
        : svg("polyline", { "data-class": k, points: points.join(" "), ...stroke(k) });
    }),
  );
}

function describe(row) {
  const models = MODELS.filter(([model]) => row[model]).map(([model, title]) => {
    const scores = row[model].map((score, k) => `${settings.labels[k]} ${score.toFixed(4)}`);
    return `${title}: ${scores.join(", ")}`;
  });
  const marks = MARKS.filter(([flag]) => row[flag]).map(([, label]) => label);
  return [row.year, ...models, ...marks].join(". ") + ".";
}

function pointAt(row, { x }) {
  byId("readout").textContent = describe(row);
  for (const cursor of document.querySelectorAll(".cursor")) {
    cursor.setAttribute("d", `M${x(row.year)} ${BOX.top}V${BOX.bottom}`);
  }
}

function panel(rows, model, title) {
  const scale = scales(rows);
  const stripe = svg("rect", { width: 1.2, height: 6, fill: "#aab1ba" });
  const tile = { patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" };
  const hatch = svg("pattern", { id: "hatch", width: 6, height: 6, ...tile }, stripe);
  const heading = title + (settings.simulated ? " (simulated)" : "");
  const plot = svg(
    "svg",
    { id: model, viewBox: `0 0 ${BOX.width} ${BOX.height}`, role: "img", "aria-label": heading },
    ...(model === "doe" ? [hatch] : []),
    svg("text", { class: "title", x: BOX.left, y: 17 }, heading),
    ...bands(rows, scale),
    ...axes(scale),
    ...lines(rows, model, scale),
    svg("path", { class: "cursor" }),
  );
  plot.addEventListener("pointermove", (event) => {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(plot.getScreenCTM().inverse());
    const away = (row) => Math.abs(scale.x(row.year) - at.x);
    pointAt(rows.reduce((best, row) => (away(row) < away(best) ? row : best)), scale);
  });
  return plot;
}

function legend(rows) {
  const key = (sample, label) => html("span", svg("svg", {}, sample), label);
  return [
    ...settings.labels.map((label, k) => key(svg("path", { d: "M0 7H30", ...stroke(k) }), label)),
    ...MARKS.filter(([flag]) => rows.some((row) => row[flag])).map(([flag, label]) =>
      key(svg("rect", { class: flag, width: 30, height: 12 }), label),
    ),
  ];
}

function table(rows) {
  const line = (tag, texts) => html("tr", ...texts.map((text) => html(tag, text)));
  const headers = MODELS.flatMap(([, title]) => settings.labels.map((label) => `${title}: ${label}`));
  const cells = (row) => [
    row.year,
    ...MODELS.flatMap(([model]) => settings.labels.map((_, k) => row[model]?.[k].toFixed(4) ?? "")),
    ...MARKS.map(([flag]) => (row[flag] ? "yes" : "")),
  ];
  return [
    html("thead", line("th", ["Year", ...headers, "Imputed", "Projected"])),
    html("tbody", ...rows.map((row) => line("td", cells(row)))),
  ];
}

const pickers = [byId("state-a"), byId("state-b")];

function draw() {
  const [a, b] = pickers.map((picker) => Number(picker.value));
  const rows = pairRows(a, b);
  const nothing = a === b ? "Pick two different states." : "These states share no scored year.";
  byId("pair").textContent = `Figure 2. ${names.get(a)} (A) and ${names.get(b)} (B)`;
  byId("legend").replaceChildren(...(rows.length ? legend(rows) : []));
  byId("panels").replaceChildren(...(rows.length ? MODELS.map((each) => panel(rows, ...each)) : []));
  byId("readout").textContent = rows.length ? "Point at a plot to read a year's values." : nothing;
  byId("values").replaceChildren(...table(rows));
}

pickers.forEach((picker, side) => {
  picker.append(...settings.states.map(([code, name]) => new Option(`${name} (${code})`, code)));
  picker.value = settings.pair[side];
  picker.addEventListener("change", draw);
});
byId("swap").addEventListener("click", () => {
  [pickers[0].value, pickers[1].value] = [pickers[1].value, pickers[0].value];
  draw();
});
draw();
