// What the explorer's views share: the states, their scores, and the words for them.

const NAME = "name";
const MAIN = "main number";
const percent = (chance, digits = 0) =>
  chance < 0.005 ? "under 1%" : chance >= 0.995 ? "over 99%" : `${(100 * chance).toFixed(digits)}%`;
const fixed = (value, digits, signDisplay = "negative") =>
  Number.isFinite(value)
    ? value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay })
    : "";
const withError = (value, error, digits) => fixed(value, digits) + (Number.isFinite(error) ? ` (${fixed(error, digits)})` : "");
const ordinal = (n) => n + (((n % 100 < 10 || n % 100 > 20) && ["th", "st", "nd", "rd"][n % 10]) || "th");
const listed = (items) => items.flatMap((item, n) => [n === 0 ? "" : n < items.length - 1 ? ", " : " and ", item]);

// Calls `make` again only when its arguments change.
function remembered(make) {
  let [key, made] = [];
  return (...given) => {
    if (key !== String(given)) [key, made] = [String(given), make(...given)];
    return made;
  };
}

class Explorer {
  constructor(settings, years, pairRows, stateYears) {
    Object.assign(this, { settings, pairRows, stateYears, years: years.map(({ year }) => year) });
    this.states = new Map(settings.states.map((state) => [state.code, state]));
    this.codes = [...this.states.keys()];
    this.models = [["doe", "DOE scores"], ...(settings.ratio ? [["ratio", "Capability-ratio model"]] : [])];
    this.shades = Object.entries(settings.shades);
    this.decided = settings.estimates.indexOf("pr_win_a_if_decided");
  }

  name = (code) => this.states.get(code).name;

  // "Soviet Union (Russia)": the boxes and the files know a state by one name in all years.
  nameIn(code, year) {
    const [then] = this.settings.formerNames[code]?.find(([, first, last]) => first <= year && year <= last) ?? [];
    return then && then !== this.name(code) ? `${then} (${this.name(code)})` : this.name(code);
  }

  stateYear = (code, year) => this.stateYears.get(year)?.get(code);

  history = (code) => this.years.flatMap((year) => this.stateYear(code, year) ?? []);

  // Where the address has no year, a view opens on the last that rests on data.
  usualYear = (rows) => (rows.findLast((row) => !row.projected) ?? rows.at(-1))?.year ?? this.years.at(-1);

  when = (row) => `${row.year}${row.projected ? " (projected)" : ""}`;

  // In `parts`, 0 and 1 stand for the two names.
  worded = (parts, names) => parts.map((part) => (typeof part === "string" ? part : names[part])).join("");

  labels = (names) => this.settings.labels.map((parts) => this.worded(parts, names));

  valueText = (row, model, k) => withError(row[model]?.[k], model === "doe" ? row.errors[k] : null, 4);

  // How far the 95% interval of the chance of winning, if decided, reaches to either side.
  reach = (row) => this.settings.t * (row.errors[this.decided] ?? 0);

  flags = (row) => this.shades.filter(([flag]) => row[flag]);

  // After a row's name, so that they stay in view with it.
  marks = (row) => this.flags(row).flatMap(([flag]) => [" ", html("small", { className: "flag" }, flag)]);

  holders(code, years) {
    const held = ([holder, first, last]) => years.some((year) => first <= year && year <= last && this.stateYear(holder, year));
    return [...new Set((this.settings.holders[code] ?? []).filter(held).map(([holder]) => holder))];
  }

  // That a state did not exist in these years, and who held its territory. `link` leads to a holder.
  absence(code, years, link) {
    const holders = listed(this.holders(code, years).map(link));
    const text = `In these data, ${this.name(code)} was not a state in ${yearsText(spans(years.map((year) => ({ year }))))}. `;
    const lead = years.length > 1 ? "For some or all of that time, its" : "Its";
    return holders.length ? [text, `${lead} territory, or much of it, was held by `, ...holders, ". "] : [text];
  }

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

async function startExplorer() {
  const settings = readJson(byId("explorer-settings"));
  const years = [...document.querySelectorAll(".explorer-year")].map(readJson);
  const stateYears = await loadStateYears(settings);
  const explorer = new Explorer(settings, years, await loadScores(settings, years, stateYears), stateYears);
  const views = [startPair, startRanking, ...(byId("strength") ? [startStrength] : [])].map((start) => start(explorer));
  const complaints = byId("explorer-complaints");
  followAddress(() => {
    complaints.replaceChildren();
    const pair = ["a", "b"].map((key, side) => chosen(key, explorer.codes, settings.pair[side], complaints));
    const year = chosen("year", explorer.years, null, complaints);
    for (const show of views) show(pair, year, complaints);
  });
}
