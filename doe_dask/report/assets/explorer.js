// The scores of the pair that the reader picks, and the ranking of one state's opponents.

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

function yearAxis(first, last) {
  const step = [1, 2, 5, 10, 20, 50, 100, 500].find((size) => (last - first) / size < 6) ?? 2000;
  const ticks = [];
  for (let year = Math.ceil(first / step) * step; year <= last; year += step) ticks.push([year, `${year}`]);
  return { low: first - 0.5, high: last + 0.5, ticks };
}

function fillTable(table, headers, rows) {
  const line = (tag, cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, ...[cell].flat())));
  table.replaceChildren(html("thead", {}, line("th", headers)), html("tbody", {}, ...rows.map((row) => line("td", row))));
}

class Explorer {
  constructor(settings, years, pairRows) {
    Object.assign(this, { settings, pairRows, years: years.map(({ year }) => year) });
    this.states = new Map(settings.states.map((state) => [state.code, state]));
    this.codes = [...this.states.keys()];
    this.existed = (code, year) => years[this.years.indexOf(year)]?.states.includes(code) ?? false;
    this.models = [["doe", "DOE scores"], ...(settings.ratio ? [["ratio", "Capability ratio"]] : [])];
    this.shades = Object.entries(settings.shades);
  }

  name = (code) => this.states.get(code).name;

  // In `parts`, 0 and 1 stand for the two names.
  worded = (parts, names) => parts.map((part) => (typeof part === "string" ? part : names[part])).join("");

  labels = (names) => this.settings.labels.map((parts) => this.worded(parts, names));

  valueText(row, model, k) {
    const error = model === "doe" ? row.errors[k] : null;
    return (row[model]?.[k]?.toFixed(4) ?? "") + (error == null ? "" : ` (${error.toFixed(4)})`);
  }

  flagsText = (row) => this.shades.map(([flag]) => flag).filter((flag) => row[flag]).join(", ");

  saveRows(name, rows) {
    const { estimates, errors, ratio } = this.settings;
    const ratioNames = ratio ? estimates.map((column) => `ratio_${column}`) : [];
    const headers = ["ccode_a", "ccode_b", "state_a", "state_b", "year", ...estimates, ...errors];
    const lines = rows.map((row) => [
      ...[row.a, row.b, this.name(row.a), this.name(row.b), row.year, ...row.doe, ...row.errors],
      ...[Number(row.imputed), Number(row.projected)],
      ...ratioNames.map((_, k) => (row.ratio ? Number(row.ratio[k].toFixed(4)) : null)),
    ]);
    downloadCsv(name, [...headers, "imputed", "projected", ...ratioNames], lines);
  }
}

function pairPlot(explorer, rows, names) {
  const { mirror, errors, band, z, chanceAxis, heading } = explorer.settings;
  const shading = explorer.shades.flatMap(([flag, mark]) => {
    const ends = spans(rows.filter((row) => row[flag])).map(([first, last]) => [first - 0.5, last + 0.5]);
    const boxes = ends.map(([from, to]) => [[from, 0], [to, 0], [to, 1], [from, 1]]);
    return boxes.length ? { ...mark, ...joined(boxes) } : [];
  });
  function series(model, k, label) {
    const stretches = spells(rows.filter((row) => row[model]?.[k] != null));
    const along = (spell, sign = 0) =>
      spell.map((row) => [row.year, Math.min(1, Math.max(0, row[model][k] + sign * z * (row.errors[k] ?? 0)))]);
    const outlines = stretches.map((spell) => [...along(spell, -1), ...along(spell, 1).reverse()]);
    const alone = stretches.filter((spell) => spell.length === 1).map((spell) => along(spell));
    return [
      ...(model === "doe" && errors.length ? [{ ...band, series: k, label, ...joined(outlines) }] : []),
      { kind: "line", series: k, label, ...joined(stretches.map((spell) => along(spell))) },
      { kind: "dots", series: k, size: 0.7, ...joined(alone) },
    ];
  }
  const x = yearAxis(rows[0].year, rows.at(-1).year);
  const subplots = explorer.models.flatMap(([model, title]) => {
    const all = explorer.labels(names).map((label, k) => series(model, k, label));
    return [[title, all.slice(0, mirror.length)], [`${title}, if decided`, all.slice(mirror.length)]]
      .filter(([, shown]) => shown.length)
      .map(([text, shown]) => ({ title: text, x, y: chanceAxis, marks: [...shading, ...shown.flat()] }));
  });
  return { subplots, columns: 2, height: 2.1, layout: "plain", title: explorer.worded(heading, names) };
}

function startPair(explorer) {
  const view = { pair: [], rows: [], plot: null, year: null, subplots: [] };
  const [holder, readout] = [byId("pair-plot"), byId("readout")];
  const absent = (year) => view.pair.filter((code) => !explorer.existed(code, year)).map(explorer.name);
  const absence = (names) => `${names.join(" and ")} ${names.length > 1 ? "were not states" : "was not a state"}`;

  function pointAt(year) {
    view.year = Math.min(Math.max(year, view.rows[0].year), view.rows.at(-1).year);
    const row = view.rows.find((candidate) => candidate.year === view.year);
    const labels = explorer.labels(view.pair.map(explorer.name));
    const values = (model) => labels.map((label, k) => `${label} ${explorer.valueText(row, model, k)}`).join("; ");
    const sentences = row
      ? [
          ...explorer.models.filter(([model]) => row[model]).map(([model, title]) => `${title}: ${values(model)}`),
          ...explorer.shades.filter(([flag]) => row[flag]).map(([, mark]) => mark.label),
        ]
      : [absence(absent(view.year))];
    readout.replaceChildren(html("b", {}, `${view.year}. `), `${sentences.join(". ")}.`);
    readout.className = "note reading";
    for (const { cursor, toX, top, bottom } of view.subplots) cursor.setAttribute("d", `M${toX(view.year)} ${top}V${bottom}`);
  }

  const draw = plotter(holder, ({ subplots }) => {
    view.subplots = subplots;
    for (const subplot of subplots) {
      const { element, toX, top, bottom } = subplot;
      const { low, high } = view.plot.subplots[0].x;
      const target = svg("rect", { class: "target", x: toX(low), width: toX(high) - toX(low), y: top, height: bottom - top });
      element.append((subplot.cursor = svg("path", { class: "cursor" })), target);
      for (const type of ["pointerdown", "pointermove"]) {
        target.addEventListener(type, (event) => {
          const { left, width } = target.getBoundingClientRect();
          pointAt(Math.round(low + ((event.clientX - left) / width) * (high - low)));
        });
      }
    }
  });
  holder.tabIndex = 0;
  holder.addEventListener("keydown", (event) => {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (step && view.plot) pointAt(view.year === null ? view.rows.at(-1).year : view.year + step);
  });

  function gapsText() {
    const gaps = new Map();
    for (const year of explorer.years.filter((year) => view.pair.some((code) => explorer.existed(code, year)))) {
      const names = absent(year);
      if (names.length) gaps.set(absence(names), [...(gaps.get(absence(names)) ?? []), { year }]);
    }
    const sentences = [...gaps].map(([text, years]) => `${text} in ${yearsText(spans(years))}`);
    return sentences.length ? `Some years have no scores because, in these data, ${sentences.join(", and ")}.` : "";
  }

  const go = ([a, b]) => choose("explorer", { a, b });
  const pickers = ["state-a", "state-b"].map((id, side) =>
    statePicker(id, explorer.settings.states, (code) => go(side ? [view.pair[0], code] : [code, view.pair[1]])),
  );
  const fileName = () => `doe_undirected_${view.pair.join("_")}`;
  byId("swap").onclick = () => go([...view.pair].reverse());
  byId("pair-csv").onclick = () => explorer.saveRows(fileName(), view.rows);
  for (const extension of ["png", "svg"]) byId(`pair-${extension}`).onclick = () => downloadPlot(fileName(), view.plot, extension);

  return (pair) => {
    const [names, rows] = [pair.map(explorer.name), explorer.pairRows(...pair)];
    Object.assign(view, { pair, rows, year: null, plot: rows.length ? pairPlot(explorer, rows, names) : null });
    pickers.forEach((show, side) => show(pair[side]));
    draw(view.plot);
    const nothing = pair[0] === pair[1] ? "Pick two different states." : "These states share no scored year.";
    readout.textContent = rows.length ? "Point at a plot, or tap it, to read a year's values." : nothing;
    readout.className = "note";
    byId("gaps").textContent = gapsText();
    for (const button of byId("pair-downloads").querySelectorAll("button")) button.disabled = !rows.length;
    const labels = explorer.labels(names);
    const headers = explorer.models.flatMap(([model]) => labels.map((label) => (model === "doe" ? label : `By ratio: ${label}`)));
    const values = (row) => explorer.models.flatMap(([model]) => labels.map((_, k) => explorer.valueText(row, model, k)));
    fillTable(byId("values"), ["Year", ...headers, "Note"], rows.map((row) => [row.year, ...values(row), explorer.flagsText(row)]));
  };
}

function startRanking(explorer) {
  const { estimates, states, mirror } = explorer.settings;
  const [yearMenu, orderMenu] = [byId("ranking-year"), byId("ranking-order")];
  const showState = statePicker("ranking-state", states, (state) => choose("ranking", { state }));
  yearMenu.append(...explorer.years.map((year) => new Option(year)).reverse());
  yearMenu.onchange = () => choose("ranking", { year: yearMenu.value });
  orderMenu.onchange = () => choose("ranking", { order: orderMenu.value });

  return (first, complaints) => {
    const state = chosen("state", explorer.codes, first, complaints);
    const lastYear = Math.min(explorer.states.get(state).spells.at(-1)[1], explorer.years.at(-1));
    const year = chosen("year", explorer.years, Math.max(lastYear, explorer.years[0]), complaints);
    const order = chosen("order", estimates, estimates[mirror.length] ?? estimates[0], complaints);
    const [name, by] = [explorer.name(state), estimates.indexOf(order)];
    // Each row is seen from the opponent's side, so that the most dangerous comes first.
    const rows = explorer.codes
      .flatMap((a) => explorer.pairRows(a, state).filter((row) => row.year === year))
      .sort((one, other) => other.doe[by] - one.doe[by]);
    const labels = explorer.labels(["Opponent", name]);
    showState(state);
    orderMenu.replaceChildren(...labels.map((label, k) => new Option(label, estimates[k])));
    [yearMenu.value, orderMenu.value] = [year, order];
    byId("ranking-title").textContent = `Every state against ${name} in ${year}`;
    byId("ranking-absence").textContent = rows.length ? "" : `In these data, ${name} was not a state in ${year}.`;
    const shown = [by, ...[...labels.keys()].filter((k) => k !== by)];
    const lines = rows.map((row) => [
      1 + rows.findIndex((other) => other.doe[by] === row.doe[by]),
      explorer.name(row.a),
      ...shown.map((k) => explorer.valueText(row, "doe", k)),
      explorer.flagsText(row),
    ]);
    fillTable(byId("ranks"), ["Rank", "Opponent", ...shown.map((k) => labels[k]), "Note"], lines);
    Object.assign(byId("ranking-csv"), { disabled: !rows.length, onclick: () => explorer.saveRows(`doe_undirected_against_${state}_${year}`, rows) });
  };
}

async function startExplorer() {
  const settings = readJson(byId("explorer-settings"));
  const years = [...document.querySelectorAll(".explorer-year")].map(readJson);
  const explorer = new Explorer(settings, years, await loadScores(settings, years));
  const [showPair, showRanking] = [startPair(explorer), startRanking(explorer)];
  const complaints = byId("explorer-complaints");
  followAddress(() => {
    complaints.replaceChildren();
    const pair = ["a", "b"].map((key, side) => chosen(key, explorer.codes, settings.pair[side], complaints));
    showPair(pair);
    showRanking(pair[0], complaints);
  });
}
