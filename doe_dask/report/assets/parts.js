// What lies behind one pair's score in one year: the two states' inputs, and each one's part.

const compact = new Intl.NumberFormat("en", { notation: "compact", compactDisplay: "long", maximumSignificantDigits: 4 });
const thousandths = (value) => Math.round(1000 * value) / 1000;
const sum = (values) => values.reduce((total, value) => total + value, 0);

// Each capability's part in the log of the ratio of two CINCs.
function throughCinc({ totals, kept, shapley }, a, b) {
  const share = (isA, k) => Math.max(0, (isA ? a : b)[`value_${k}`]) / (totals[a.year][k] || Infinity);
  const logs = kept.map((sides) => Math.log(Math.max(1e-12, sum(sides.map(share)))));
  return kept[0].map((_, k) => sum(logs.map((log, n) => log * shapley[n][k])));
}

function pairParts(parts, a, b, count) {
  const key = Math.min(a.ccode, b.ccode) * parts.codeLimit + Math.max(a.ccode, b.ccode);
  const factors = parts.factors.find(({ last }) => a.year <= last).byPair[key];
  const combined = (k, sign) => (factors?.[k] ?? 1) * (a[`part_${k}`] + sign * b[`part_${k}`]);
  const [slope, ofCinc] = [combined(count, 1) / 2, throughCinc(parts, a, b)];
  return Array.from({ length: count }, (_, k) => thousandths(combined(k, -1) + slope * (ofCinc[k] ?? 0)));
}

// A line an input. If there are parts, one more line holds what they leave of the stored log odds.
function partLines(explorer, row) {
  const { inputs, pairInputs, parts } = explorer.settings;
  const [a, b] = [row.a, row.b].map((code) => explorer.stateYear(code, row.year));
  const chance = row.doe[explorer.decided];
  const logOdds = parts && chance > 0 && chance < 1 ? thousandths(Math.log(chance / (1 - chance))) : null;
  const split = logOdds === null ? [] : pairParts(parts, a, b, inputs.length);
  const lines = inputs.map(({ name, label, levels, unit, scale }, k) => {
    const values = [a, b].map((state) => levels[state[`value_${k}`]] ?? +(scale * state[`value_${k}`]).toPrecision(6));
    const part = split[k] ?? null;
    return { name, label, unit, values, part, imputed: [a, b].map((state) => state[`gap_${k}`] > 0 && !state.projected) };
  });
  if (logOdds === null) return { lines, totals: [] };
  lines.sort((one, other) => Math.abs(other.part) - Math.abs(one.part));
  const rest = thousandths(logOdds - sum(split));
  const total = (name, label, part) => ({ name, label, part, unit: "", values: ["", ""], imputed: [] });
  return {
    lines,
    totals: [
      total("remainder", listed([...pairInputs, pairInputs.length ? "remainder" : "Remainder"]).join(""), rest),
      total("log_odds", "Log odds", logOdds),
    ],
  };
}

function partsFinding(lines, names, isImputed) {
  const favouring = names.flatMap((name, side) => {
    const most = lines.find(({ part }) => (side ? -part : part) > 0);
    return most
      ? `For ${name}, ${most.label.replace(/^.(?=[a-z])/, (first) => first.toLowerCase())} counts most.`
      : `No input favours ${name}.`;
  });
  const named = (lead, has) =>
    names.flatMap((name, side) => {
      const labels = lines.filter((line) => has(line, side)).map(({ label }) => label);
      return labels.length ? `${lead} for ${name}: ${labels.join("; ")}.` : [];
    });
  const imputed = named("Imputed", (line, side) => line.imputed[side]);
  if (isImputed && !imputed.length) imputed.push("A covariate of the pair is imputed.");
  const zeros = named("Recorded as zero", (line, side) => line.unit && line.values[side] === 0 && !line.imputed[side]);
  return [...(lines[0].part === null ? [] : favouring), ...imputed, ...zeros].join(" ");
}

function showParts(explorer, row) {
  byId("parts-view").hidden = !row;
  if (!row) return;
  const names = [row.a, row.b].map(explorer.name);
  const { lines, totals } = partLines(explorer, row);
  const [all, ifParts] = [[...lines, ...totals], (...items) => (totals.length ? items : [])];
  const amount = (line, side) => {
    const value = line.values[side];
    const text = typeof value === "string" ? value : compact.format(value);
    return [text, ...explorer.marks({ imputed: line.imputed[side] })];
  };
  byId("parts-title").textContent = `What lies behind the score of ${names.join(" and ")} in ${explorer.when(row)}`;
  byId("parts-finding").textContent = partsFinding(lines, names, row.imputed);
  const columns = [
    ["Input", NAME],
    ...names.map((name) => [name, totals.length ? undefined : MAIN]),
    ...ifParts([`Part, for ${names[0]}`, MAIN]),
  ];
  const cells = (line) => [
    [line.label, html("small", {}, line.unit && `, ${line.unit}`)],
    amount(line, 0),
    amount(line, 1),
    ...ifParts(fixed(line.part, 3, "exceptZero")),
  ];
  fillTable(byId("parts"), columns, all.map(cells))
    .at(-1)
    .classList.toggle("own", totals.length > 0);
  const pair = { ccode_a: row.a, ccode_b: row.b, year: row.year, projected: +row.projected };
  const headers = [...Object.keys(pair), "input", "unit", "value_a", "value_b", "imputed_a", "imputed_b"];
  const saved = ({ name, unit, values, imputed, part }) =>
    [...Object.values(pair), name, unit, ...values, +!!imputed[0], +!!imputed[1], ...ifParts(part)];
  byId("parts-csv").onclick = () =>
    downloadCsv(`doe_parts_${row.a}_${row.b}_${row.year}`, [...headers, ...ifParts("approximate_part_of_log_odds")], all.map(saved));
}
