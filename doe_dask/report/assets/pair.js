// The scores of the pair that the reader picks.

function pairPlot(explorer, rows, names) {
  const { mirror, errors, band, t, chanceAxis, heading, figureNote } = explorer.settings;
  const [x, shades] = [yearAxis(rows), shading(rows, explorer.shades, chanceAxis)];
  const subplots = explorer.models.flatMap(([model, title]) => {
    const all = explorer.labels(names).map((label, k) => {
      const value = (row, side) => Math.min(1, Math.max(0, (row[model]?.[k] ?? NaN) + side * t * (row.errors[k] ?? 0)));
      return seriesMarks(rows, value, k, label, model === "doe" && errors.length && band);
    });
    return [
      [title, all.slice(0, mirror.length)],
      [`${title}, if decided`, all.slice(mirror.length)],
    ]
      .filter(([, shown]) => shown.length)
      .map(([text, shown]) => ({ title: text, x, y: chanceAxis, marks: [...shades, ...shown.flat()] }));
  });
  return yearPlot(subplots, explorer.worded(heading, names), figureNote);
}

function pairFinding(explorer, row, names) {
  const { decided, settings } = explorer;
  if (decided < 0) {
    const k = row.doe.indexOf(Math.max(...row.doe));
    return `In ${explorer.when(row)}, the likeliest outcome for ${names.join(" against ")} is “${explorer.labels(names)[k]}”, at ${percent(row.doe[k])}.`;
  }
  const [first, second] = row.doe[decided] >= 0.5 ? names : [...names].reverse();
  const [chance, reach] = [Math.max(row.doe[decided], 1 - row.doe[decided]), explorer.reach(row)];
  // Enough digits to tell the interval's ends, or else the chance, from what lies next to them.
  const digits = Math.min(2, Math.max(0, Math.ceil(-Math.log10(100 * (reach || chance - 0.5)))));
  const [low, middle, high] = [-1, 0, 1].map((side) => percent(chance + side * reach, digits));
  const verdict =
    chance - reach > 0.5
      ? `${first} is the favourite against ${second}`
      : `neither ${first} nor ${second} is clearly the favourite`;
  const interval = reach ? ` (95% interval ${low} to ${high})` : "";
  const either = row.doe[settings.estimates.indexOf("pr_win_a")] + row.doe[settings.estimates.indexOf("pr_win_b")];
  return `In ${explorer.when(row)}, ${verdict}. If one of them wins, the chance that it is ${first} is ${middle}${interval}. The chance that either wins is ${percent(either)}.`;
}

function startPair(explorer) {
  const go = (choices) => choose("explorer", choices);
  const pickers = ["a", "b"].map((key) => statePicker(`state-${key}`, explorer.settings.states, (code) => go({ [key]: code })));
  const showYear = yearPicker("pair-year", explorer.years, "explorer");
  const showChart = yearChart("pair", (year) => choose("explorer", { year }));
  const link =
    (side, more = {}) =>
    (code) =>
      choiceLink(explorer.name(code), "explorer", { ["ab"[side]]: code, ...more });

  // A sentence for each stretch of years in which only one of the two existed.
  const gaps = (pair) =>
    pair.flatMap((code, side) => {
      const lacking = spells(explorer.history(pair[1 - side]).filter(({ year }) => !explorer.stateYear(code, year)));
      const byHolders = new Map();
      for (const years of lacking.map((spell) => spell.map(({ year }) => year))) {
        const key = String(explorer.holders(code, years));
        byHolders.set(key, [...(byHolders.get(key) ?? []), ...years]);
      }
      return [...byHolders.values()].flatMap((years) => explorer.absence(code, years, link(side)));
    });

  const overTime = remembered((...pair) => {
    const [names, rows, file] = [pair.map(explorer.name), explorer.pairRows(...pair), `doe_undirected_${pair.join("_")}`];
    const labels = explorer.labels(names);
    const headers = explorer.models.flatMap(([model]) => labels.map((label) => (model === "doe" ? label : `By ratio: ${label}`)));
    const values = (row) => explorer.models.flatMap(([model]) => labels.map((_, k) => explorer.valueText(row, model, k)));
    const columns = headers.map((header, k) => [header, k === Math.max(0, explorer.decided) ? MAIN : undefined]);
    fillTable(
      byId("values"),
      [["Year", NAME], ...columns],
      rows.map((row) => [[row.year, ...explorer.marks(row)], ...values(row)]),
    );
    function describe(year) {
      const row = rows.find((candidate) => candidate.year === year);
      if (!row)
        return pair.filter((code) => !explorer.stateYear(code, year)).map((code) => `${explorer.name(code)} was not a state`);
      const read = ([model, title]) =>
        `${title}: ${labels.map((label, k) => `${label} ${explorer.valueText(row, model, k)}`).join("; ")}`;
      return [...explorer.models.filter(([model]) => row[model]).map(read), ...explorer.flags(row).map(([, mark]) => mark.label)];
    }
    return {
      names,
      rows,
      file,
      describe,
      plot: rows.length ? pairPlot(explorer, rows, names) : null,
      save: () => explorer.saveRows(file, rows),
    };
  });

  return (pair, asked) => {
    const view = overTime(...pair);
    const year = asked ?? explorer.usualYear(view.rows);
    const row = view.rows.find((candidate) => candidate.year === year);
    pickers.forEach((show, side) => show(pair[side]));
    showYear(year);
    showChart({ ...view, year });
    showParts(explorer, row);
    byId("swap").onclick = () => go({ a: pair[1], b: pair[0] });
    byId("gaps").replaceChildren(...gaps(pair));
    const absences = pair.flatMap((code, side) =>
      explorer.stateYear(code, year) ? [] : explorer.absence(code, [year], link(side, { year })),
    );
    const why =
      pair[0] === pair[1] ? ["Pick two different states."] : [...absences, view.plot ? "" : "These states share no scored year."];
    byId("pair-finding").replaceChildren(...(row ? [pairFinding(explorer, row, view.names)] : why));
  };
}
