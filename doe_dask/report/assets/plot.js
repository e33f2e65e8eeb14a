// Draws a Plot of plots.py as SVG, for a given width. Text is never parsed as HTML.
// Colours are attributes, for a downloaded figure, and classes, which a dark theme overrides.

const FONT = "system-ui, sans-serif";
const [TEXT, LINE_HEIGHT, NARROWEST_SUBPLOT, PIXELS_AN_INCH] = [12, 20, 270, 96];
const PRINTED_WIDTH = 900; // then scaled to the paper, whatever the screen
const MARKER_PATHS = {
  o: (r) => `m${-r} 0a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`,
  s: (r) => `m${-r} ${-r}v${2 * r}h${2 * r}v${-2 * r}z`,
  "^": (r) => `m0 ${-1.2 * r}l${-1.2 * r} ${2.2 * r}h${2.4 * r}z`,
  D: (r) => `m0 ${-1.3 * r}l${-1.3 * r} ${1.3 * r}l${1.3 * r} ${1.3 * r}l${1.3 * r} ${-1.3 * r}z`,
  v: (r) => `m0 ${1.2 * r}l${1.2 * r} ${-2.2 * r}h${-2.4 * r}z`,
};
const ruler = document.createElement("canvas").getContext("2d");
let hatchings = 0;

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function textWidth(text, weight = 400) {
  ruler.font = `${weight} ${TEXT}px ${FONT}`;
  return ruler.measureText(text).width;
}

function wrapped(text, width, weight) {
  const lines = [];
  const words = text.split(/(?<=[ _])/).flatMap((w) => (textWidth(w, weight) > width ? [...w] : w));
  for (const word of words) {
    if (lines.length && textWidth(lines.at(-1) + word, weight) <= width) lines.push(lines.pop() + word);
    else if (word) lines.push(word);
  }
  return lines;
}

const label = (x, y, text, more = {}) => svg("text", { x, y, fill: "currentColor", ...more }, text);
const centred = { "text-anchor": "middle" };
const bold = { "font-weight": 600 };
const cyclic = (list, index) => list[(index ?? 0) % list.length];

function ink(series) {
  if (series === null) return { class: "guide", color: page.guideColour };
  return { class: `series-${series % page.colours.length}`, color: cyclic(page.colours, series) };
}

function drawMark(mark, toX, toY) {
  const { kind, series = null, size = 1, opacity = 1 } = mark;
  const points = mark.x.map((x, i) => (x === null || mark.y[i] === null ? null : [toX(x), toY(mark.y[i])]));
  const place = (point) => point.map((value) => +value.toFixed(3)).join(" ");
  const style = { ...ink(series), opacity, "data-kind": kind, "data-label": mark.label ?? "" };
  if (kind === "text") return label(...points[0], mark.label, { ...style, ...centred });
  if (kind === "dots") {
    const marker = MARKER_PATHS[cyclic(page.markers, series)](3 * size);
    const dots = points.filter(Boolean).map((point) => `M${place(point)}${marker}`);
    // Faint dots are apart, so that a pile of them is darker than one.
    const paths = (opacity < 1 ? dots : [dots.join("")]).map((d) => svg("path", { d }));
    const group = svg("g", { ...style, opacity: 1, "fill-opacity": opacity, fill: "currentColor" });
    for (const path of paths) group.append(path);
    return group;
  }
  const d = points.map((point, i) => (point ? (points[i - 1] ? "L" : "M") + place(point) : "")).join("");
  if (kind === "area") return svg("path", { ...style, d, fill: "currentColor" });
  if (kind === "hatch") {
    const tile = { id: `hatch-${++hatchings}`, width: 6, height: 6, patternUnits: "userSpaceOnUse" };
    const stripe = svg("rect", { width: 1.2, height: 6, fill: "currentColor" });
    const pattern = svg("pattern", { ...tile, patternTransform: "rotate(45)" }, stripe);
    return svg("g", style, pattern, svg("path", { d, fill: `url(#${tile.id})` }));
  }
  const dashes = kind === "line" ? cyclic(page.dashes, series).map((length) => 1.8 * length) : [];
  const stroke = { stroke: "currentColor", "stroke-width": 1.8 * size, "stroke-linejoin": "round" };
  return svg("path", { ...style, ...stroke, d, fill: "none", "stroke-dasharray": dashes.join(" ") || "none" });
}

function drawLegend(plot, width, top) {
  const entries = new Map();
  for (const { marks } of plot.subplots) {
    for (const { label: text } of marks.filter((mark) => mark.label && mark.kind !== "text")) {
      if (!entries.has(text)) entries.set(text, marks.filter((mark) => mark.label === text));
    }
  }
  const samples = { dots: [[13], [0]], area: [[0, 26, 26, 0], [-6, -6, 6, 6]], line: [[0, 26], [0, 0]] };
  const parts = [];
  let [left, bottom] = [Infinity, top];
  for (const [text, marks] of entries) {
    if (left + 32 + textWidth(text) > width) [left, bottom] = [0, bottom + LINE_HEIGHT];
    for (const mark of marks) {
      const [x, y] = samples[{ hatch: "area", rule: "line" }[mark.kind] ?? mark.kind];
      parts.push(drawMark({ ...mark, x, y }, (at) => left + at, (at) => bottom - 10 + at));
    }
    wrapped(text, width - 32).forEach((line, index) => {
      bottom += index ? LINE_HEIGHT : 0;
      parts.push(label(left + 32, bottom - 6, line));
    });
    left += 50 + textWidth(text);
  }
  return { element: svg("g", { class: "legend" }, ...parts), bottom };
}

// Where a subplot's marks go within a cell of this width, and how high the cell is.
function layOut(plot, width) {
  const [{ x, y }] = plot.subplots;
  const names = plot.subplots.flatMap((subplot) => subplot.y.ticks.map(([, text]) => text));
  const longest = Math.max(0, ...names.map((name) => textWidth(name)));
  const namesAbove = plot.layout === "rows" && longest > 0.4 * width;
  const overhang = Math.max(10, ...x.ticks.map(([, text]) => textWidth(text) / 2 + 2)); // of a tick at either end
  const left = Math.max(overhang, 10 + (namesAbove ? 0 : longest) + (y.label ? LINE_HEIGHT : 0));
  const right = width - overhang;
  const titles = plot.subplots.map((subplot) => wrapped(subplot.title, right - left, 600));
  const top = 10 + 16 * Math.max(...titles.map((lines) => lines.length)) + (titles[0].length ? 6 : 0);
  const high = {
    plain: plot.height * PIXELS_AN_INCH,
    rows: plot.height * PIXELS_AN_INCH + (namesAbove ? 26 * y.ticks.length : 0),
    equal: ((right - left) * (y.high - y.low)) / (x.high - x.low),
  }[plot.layout];
  const below = 4 + (x.ticks.length ? LINE_HEIGHT : 0) + (x.label ? LINE_HEIGHT : 0);
  return { left, right, top, bottom: top + high, height: top + high + below, titles, namesAbove };
}

function drawSubplot(plot, index, box) {
  const { x, y, marks } = plot.subplots[index];
  const { left, right, top, bottom } = box;
  const toX = (value) => left + ((value - x.low) / (x.high - x.low)) * (right - left);
  const toY = (value) => bottom - ((value - y.low) / (y.high - y.low)) * (bottom - top);
  const grid = (d) => svg("path", { ...ink(null), d, stroke: "currentColor", opacity: 0.25 });
  const rows = plot.layout === "rows";
  const middle = (left + right) / 2;
  const rowName = (at, text) =>
    box.namesAbove
      ? label(left, toY(at - 0.5) + TEXT, text, { class: "row-name" })
      : label(left - 6, toY(at) + 4, text, { class: "y-tick", "text-anchor": "end" });
  // Under its name, a row's marks are drawn closer together.
  const markY = (at) => {
    const [row, isEdge] = [toY(Math.round(at)), Math.abs(at % 1) === 0.5];
    return box.namesAbove && !isEdge ? row + 6 + 0.6 * (toY(at) - row) : toY(at);
  };
  const turned = { ...centred, transform: "rotate(-90)" };
  const element = svg(
    "g",
    { class: "subplot" },
    ...box.titles[index].map((line, n) => label(middle, 20 + 16 * n, line, { ...centred, ...bold })),
    ...(rows ? x.ticks.map(([at]) => grid(`M${toX(at)} ${top}V${bottom}`)) : []),
    ...(rows ? [] : y.ticks.map(([at]) => grid(`M${left} ${toY(at)}H${right}`))),
    ...(x.ticks.length ? [grid(`M${left} ${bottom}H${right}`)] : []),
    ...x.ticks.map(([at, text]) => label(toX(at), bottom + 16, text, { class: "x-tick", ...centred })),
    ...(x.label ? [label(middle, bottom + 16 + LINE_HEIGHT, x.label, centred)] : []),
    ...(y.label ? [label(-(top + bottom) / 2, TEXT + 2, y.label, turned)] : []),
    ...marks.map((mark) => drawMark(mark, toX, markY)),
    ...y.ticks.map(([at, text]) => rowName(at, text)),
  );
  return { element, toX, top, bottom };
}

// Gives the <svg>, and for each subplot its group and where an x lies in it.
// Away from its caption, a figure needs its `note`.
function drawPlot(plot, width, note = "") {
  const columns = Math.max(1, Math.min(plot.columns, plot.subplots.length, Math.floor(width / NARROWEST_SUBPLOT)));
  const box = layOut(plot, width / columns);
  const title = wrapped(plot.title, width, 600).map((line, n) => label(0, 14 + 16 * n, line, bold));
  const legend = drawLegend(plot, width, 18 * title.length);
  const subplots = plot.subplots.map((_, index) => {
    const drawn = drawSubplot(plot, index, box);
    const [x, y] = [((index % columns) * width) / columns, Math.floor(index / columns) * box.height];
    drawn.element.setAttribute("transform", `translate(${x} ${legend.bottom + y})`);
    return drawn;
  });
  const end = legend.bottom + Math.ceil(subplots.length / columns) * box.height;
  const lines = [[note, {}], [page.notice, ink(2)]].flatMap(([text, style]) => wrapped(text, width).map((line) => [line, style]));
  const notice = lines.map(([line, style], n) => label(0, end + 12 + 16 * n, line, style));
  const height = Math.ceil(end + 16 * notice.length);
  const frame = { width, height, viewBox: `0 0 ${width} ${height}`, "font-family": FONT, "font-size": TEXT };
  const parts = [...title, legend.element, ...subplots.map(({ element }) => element), ...notice];
  return { element: svg("svg", frame, ...parts), subplots };
}

// Keeps `holder` filled with the plot that it was last given, at the width that it has.
function plotter(holder, onDrawn = () => {}) {
  let [shown, width, printing] = [undefined, 0, false];
  function draw(plot, wanted = holder.clientWidth) {
    [shown, width] = [plot, wanted];
    const drawn = plot && drawPlot(printing ? { ...plot, ...plot.printed } : plot, Math.max(width, NARROWEST_SUBPLOT));
    holder.replaceChildren(...(drawn ? [drawn.element] : []));
    if (drawn) onDrawn(drawn);
  }
  addEventListener("resize", () => shown && !printing && holder.clientWidth !== width && draw(shown));
  for (const type of ["beforeprint", "afterprint"]) {
    addEventListener(type, () => {
      printing = type === "beforeprint";
      draw(shown, printing ? PRINTED_WIDTH : undefined);
    });
  }
  return draw;
}
