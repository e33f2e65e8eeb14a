// The strongest states of a year, and one state's strength over time beside its CINC.

const cincText = (cinc) =>
  Number.isFinite(cinc)
    ? `${(100 * cinc).toLocaleString("en", { minimumSignificantDigits: 3, maximumSignificantDigits: 3 })}%`
    : "";
const strengthText = (row) => withError(row.strength, row.se_strength, 3);

function strengthPlot(explorer, rows, name) {
  const { band, t } = explorer.settings;
  const hasErrors = rows.some((row) => row.se_strength >= 0);
  const strength = (row, side) => row.strength + side * t * (row.se_strength || 0);
  const panel = (title, value, label, series, text, shownBand) => {
    const y = numberAxis(rows.flatMap((row) => [value(row, -1), value(row, 1)]).filter(Number.isFinite), text);
    return {
      title,
      x: yearAxis(rows),
      y,
      marks: [...shading(rows, explorer.shades, y), ...seriesMarks(rows, value, series, label, shownBand)],
    };
  };
  const subplots = [
    panel("Strength, in log odds", strength, "Strength", 0, String, hasErrors && band),
    panel("CINC, as a share of the world", (row) => 100 * row.cinc, "CINC", 2, (share) => `${share}%`),
  ];
  return yearPlot(subplots, name, byId("strength-note").textContent);
}

// `rows` is a year's states, the strongest first. The errors of two strengths do not give that of
// their difference, but the pair's own score does.
function strongestFinding(explorer, rows) {
  const [first, ...next] = rows.slice(0, 3).map((row) => explorer.nameIn(row.ccode, row.year));
  const [top] = explorer.pairRows(rows[0].ccode, rows[1]?.ccode, rows[0].year);
  const isClose = top && explorer.reach(top) > 0 && top.doe[explorer.decided] - explorer.reach(top) <= 0.5;
  const largest = rows.reduce((one, other) => (other.cinc > one.cinc ? other : one));
  return [
    `In ${explorer.when(rows[0])}, the strongest state is ${first}, ahead of ${listed(next).join("") || "none"}.`,
    ...(isClose ? [`Its lead over ${next[0]} is not clear.`] : []),
    `CINC puts ${largest === rows[0] ? "the same state" : explorer.nameIn(largest.ccode, largest.year)} first.`,
  ].join(" ");
}

function startStrength(explorer) {
  const showState = statePicker("strength-state", explorer.settings.states, (of) => choose("history", { of }));
  const showYear = yearPicker("strength-year", explorer.years, "strength");
  const showChart = yearChart("strength", (year) => choose("history", { year }));
  const statesOf = (year) => [...explorer.stateYears.get(year).values()];
  const rank = (row, by) => (Number.isFinite(row[by]) ? 1 + statesOf(row.year).filter((other) => other[by] > row[by]).length : "");
  const link = (year) => (code) => choiceLink(explorer.nameIn(code, year), "history", { of: code, year });

  function save(file, rows) {
    const cut = (value) => (Number.isFinite(value) ? +value.toPrecision(5) : null);
    const line = (row) => [
      row.ccode,
      explorer.name(row.ccode),
      row.year,
      ...[row.strength, row.se_strength, row.cinc].map(cut),
      +row.imputed,
      +row.projected,
    ];
    downloadCsv(
      file,
      ["ccode", "state", "year", "strength_log_odds", "se_strength", "cinc_share", "imputed", "projected"],
      rows.map(line),
    );
  }

  const overTime = remembered((code) => {
    const [rows, file] = [explorer.history(code), `doe_strength_${code}`];
    function describe(year) {
      const row = explorer.stateYear(code, year);
      if (!row) return [`${explorer.name(code)} was not a state`];
      return [`Strength ${strengthText(row)}; CINC ${cincText(row.cinc)}`, ...explorer.flags(row).map(([, mark]) => mark.label)];
    }
    return { rows, file, describe, plot: strengthPlot(explorer, rows, explorer.name(code)), save: () => save(file, rows) };
  });

  function showStrongest(year, code) {
    const rows = statesOf(year).sort((one, other) => other.strength - one.strength);
    byId("strongest-finding").textContent = strongestFinding(explorer, rows);
    byId("strongest-title").textContent = `The strongest states in ${year}`;
    const columns = [["Rank", `${NAME} number`], ["State", NAME], ["Strength", MAIN], ["CINC"], ["Rank by CINC"]];
    const line = (row) => [
      rank(row, "strength"),
      [link(year)(row.ccode), ...explorer.marks(row)],
      strengthText(row),
      cincText(row.cinc),
      rank(row, "cinc"),
    ];
    fillTable(byId("strongest"), columns, rows.map(line))[rows.findIndex((row) => row.ccode === code)]?.classList.add("own");
    byId("strongest-csv").onclick = () => save(`doe_strength_in_${year}`, rows);
  }

  return ([first], asked, complaints) => {
    const code = chosen("of", explorer.codes, first, complaints);
    const view = overTime(code);
    const year = asked ?? explorer.usualYear(view.rows);
    const [row, best] = [
      explorer.stateYear(code, year),
      view.rows.reduce((one, other) => (other.strength > one.strength ? other : one)),
    ];
    showState(code);
    showYear(year);
    showStrongest(year, code);
    showChart({ ...view, year });
    const place = (by) => ordinal(rank(row, by));
    const standing = () => `${place("strength")} of ${statesOf(year).length} by strength, and ${place("cinc")} by CINC`;
    const now = row
      ? [`In ${explorer.when(row)}, ${explorer.name(code)} ranks ${standing()}. `]
      : explorer.absence(code, [year], link(year));
    byId("history-finding").replaceChildren(
      ...now,
      `Its strength is highest in ${explorer.when(best)}, at ${fixed(best.strength, 2)}.`,
    );
  };
}
