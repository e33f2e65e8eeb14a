// The parts of a chart over the years, and reading one by pointer, touch or keyboard.

function spells(rows) {
  const found = [];
  for (const row of rows) {
    if (found.at(-1)?.at(-1).year === row.year - 1) found.at(-1).push(row);
    else found.push([row]);
  }
  return found;
}

const spans = (rows) => spells(rows).map((spell) => [spell[0].year, spell.at(-1).year]);

function joined(lines) {
  const points = lines.flatMap((line) => [...line, [null, null]]);
  return { x: points.map(([x]) => x), y: points.map(([, y]) => y) };
}

function ticksOf(low, high, step, text = String) {
  const ticks = [];
  for (let n = Math.ceil(low / step); n * step <= high; n++) ticks.push([n * step, text(+(n * step).toPrecision(6))]);
  return ticks;
}

const roundStep = (least) => [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(least))).find((step) => step > least);

function yearAxis(rows) {
  const [first, last] = [rows[0].year, rows.at(-1).year];
  return { low: first - 0.5, high: last + 0.5, ticks: ticksOf(first, last, roundStep(Math.max(0.9, (last - first) / 6))) };
}

// With room for zero and all of `values`.
function numberAxis(values, text) {
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const margin = 0.04 * (high - low) || 0.5;
  return { low: low - margin, high: high + margin, ticks: ticksOf(low - margin, high + margin, roundStep(margin * 3.5), text) };
}

// `shades` pairs a flag of the rows with its mark.
function shading(rows, shades, { low, high }) {
  return shades.flatMap(([flag, mark]) => {
    const ends = spans(rows.filter((row) => row[flag])).map(([first, last]) => [first - 0.5, last + 0.5]);
    const top = low + mark.height * (high - low);
    const boxes = ends.map(([from, to]) => [
      [from, low],
      [to, low],
      [to, top],
      [from, top],
    ]);
    return boxes.length ? { ...mark, ...joined(boxes) } : [];
  });
}

// `value(row, side)` is the line at side 0, and the edges of any `band` at -1 and 1.
function seriesMarks(rows, value, series, label, band) {
  const stretches = spells(rows.filter((row) => Number.isFinite(value(row, 0))));
  const along = (spell, side = 0) => spell.map((row) => [row.year, value(row, side)]);
  const outline = (spell) => [...along(spell, -1), ...along(spell, 1).reverse()];
  return [
    ...(band ? [{ ...band, series, label, ...joined(stretches.map(outline)) }] : []),
    { kind: "line", series, label, ...joined(stretches.map((spell) => along(spell))) },
    { kind: "dots", series, size: 0.7, ...joined(stretches.filter((spell) => spell.length === 1).map((spell) => along(spell))) },
  ];
}

const yearPlot = (subplots, title, note) => ({
  subplots,
  title,
  note,
  columns: 2,
  layout: "plain",
  height: 2.1,
  printed: { height: 1 },
});

// Pointing reads a year, and a click, a tap or an arrow key chooses it. Returns the function that
// shows a view: its `plot`, its `year`, its `file` name, `describe(year)` and `save()`.
function yearChart(name, onChoose) {
  const [holder, readout] = [byId(`${name}-plot`), byId(`${name}-readout`)];
  let [view, subplots] = [{}, []];
  const ends = () => view.plot.subplots[0].x;
  const within = (year) => Math.min(Math.max(year, ends().low + 0.5), ends().high - 0.5);

  function read(year, held = false) {
    readout.replaceChildren(...(view.plot ? [html("b", {}, `${year}. `), `${view.describe(year).join(". ")}.`] : []));
    readout.classList.toggle("reading", held);
    for (const { cursor, toX, top, bottom } of view.plot ? subplots : []) {
      cursor.setAttribute("d", year === within(year) ? `M${toX(year)} ${top}V${bottom}` : "");
    }
  }
  function pick(year) {
    onChoose(within(year));
    read(view.year, true);
  }
  const draw = plotter(holder, (drawn) => {
    const { low, high } = ends();
    subplots = drawn.subplots;
    for (const subplot of subplots) {
      const { element, toX, top, bottom } = subplot;
      const target = svg("rect", { class: "target", x: toX(low), width: toX(high) - toX(low), y: top, height: bottom - top });
      element.append((subplot.cursor = svg("path", { class: "cursor" })), target);
      const yearAt = ({ clientX }) => {
        const { left, width } = target.getBoundingClientRect();
        return within(Math.round(low + ((clientX - left) / width) * (high - low)));
      };
      target.onpointermove = (event) => read(yearAt(event), true);
      target.onclick = (event) => pick(yearAt(event));
    }
    read(view.year);
  });
  holder.tabIndex = 0;
  holder.onpointerleave = () => read(view.year);
  holder.onkeydown = (event) => {
    const step = { ArrowRight: 1, ArrowLeft: -1, PageUp: 10, PageDown: -10, End: Infinity, Home: -Infinity }[event.key];
    if (!step || !view.plot || event.altKey || event.metaKey) return;
    event.preventDefault();
    pick(view.year + step);
  };
  byId(`${name}-csv`).onclick = () => view.save();
  for (const kind of ["png", "svg"]) byId(`${name}-${kind}`).onclick = () => downloadPlot(view.file, view.plot, kind);

  return (next) => {
    const isNew = next.plot !== view.plot;
    view = next;
    if (isNew) draw(view.plot);
    read(view.year);
    for (const kind of ["csv", "png", "svg"]) byId(`${name}-${kind}`).disabled = !view.plot;
  };
}
