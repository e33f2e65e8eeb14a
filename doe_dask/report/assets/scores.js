// Reads the scores and the state-years that packing.py put in the page.

async function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

// Resolves to the rows of state_years.py, by year and then by code.
async function loadStateYears({ stateYears: { columns, bytes }, inputs }) {
  const planes = await inflate(bytes);
  const [size, whole] = [4 * columns.length, new Uint8Array(planes.length)];
  for (let byte = 0, from = 0; byte < size; byte++) {
    for (let to = byte; to < whole.length; to += size) whole[to] = planes[from++];
  }
  const [numbers, byYear] = [new Float32Array(whole.buffer), new Map()];
  const gaps = inputs.map((_, k) => `gap_${k}`);
  for (let start = 0; start < numbers.length; start += columns.length) {
    const row = {};
    columns.forEach((name, k) => (row[name] = numbers[start + k]));
    Object.assign(row, { cinc: Math.exp(row.log_cinc), imputed: !row.projected && gaps.some((gap) => row[gap]) });
    if (!byYear.has(row.year)) byYear.set(row.year, new Map());
    byYear.get(row.year).set(row.ccode, row);
  }
  return byYear;
}

// Resolves to a function from two codes to their rows, seen from the first's side: a year each, or
// that of one year.
async function loadScores(settings, years, stateYears) {
  const { fields, estimates, errors, mirror, ratio, unit, missing } = settings;
  for (const year of years) year.places = new Map(year.states.map((code, place) => [code, place]));
  await Promise.all(years.map(async (year) => (year.changes = await inflate(year.changes))));

  const hasWinner = estimates.length > mirror.length;
  const mirrored = (values) => values.map((_, k) => values[mirror[k] ?? k]);
  const [winA, winB] = ["pr_win_a", "pr_win_b"].map((name) => estimates.indexOf(name));

  function directedRatio(initiator, target) {
    const index = -ratio.slope * Math.log1p(Math.exp(target - initiator));
    const below = [0, ...ratio.cutpoints.map((cut) => 1 / (1 + Math.exp(index - cut))), 1];
    const scores = mirror.map(() => 0);
    ratio.columns.forEach((column, k) => (scores[column] = below[k + 1] - below[k]));
    return scores;
  }

  function ratioScores(a, b) {
    if (!ratio) return null;
    const fromB = mirrored(directedRatio(b, a));
    const scores = directedRatio(a, b).map((score, k) => (score + fromB[k]) / 2);
    return hasWinner ? [...scores, scores[winA] / (scores[winA] + scores[winB])] : scores;
  }

  return function pairRows(a, b, only) {
    const counts = new Uint16Array(fields.length); // sums wrap around, as the changes did
    return years.flatMap(({ year, places, changes }) => {
      const [i, j] = [places.get(a), places.get(b)];
      if (i === undefined || j === undefined || i === j) return [];
      const pairs = changes.length / (2 * fields.length);
      const slot = (Math.max(i, j) * (Math.max(i, j) - 1)) / 2 + Math.min(i, j);
      for (let k = 0; k < fields.length; k++) {
        const folded = changes[2 * k * pairs + slot] + 256 * changes[(2 * k + 1) * pairs + slot];
        counts[k] += (folded >> 1) ^ -(folded & 1);
      }
      if (only !== undefined && year !== only) return [];
      const values = (names) =>
        names.map((name) => {
          const count = counts[fields.indexOf(name)];
          if (count === missing) return null;
          return (a > b && hasWinner && name === estimates.at(-1) ? unit - count : count) / unit;
        });
      const facing = a < b ? (list) => list : mirrored;
      return {
        a,
        b,
        year,
        doe: facing(values(estimates)),
        errors: facing(values(errors)),
        ratio: ratioScores(...[a, b].map((code) => stateYears.get(year).get(code).log_cinc)),
        imputed: counts[fields.indexOf("imputed")] > 0,
        projected: counts[fields.indexOf("projected")] > 0,
      };
    });
  };
}
