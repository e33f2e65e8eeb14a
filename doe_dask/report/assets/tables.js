// Tables that fit the screen, and a chart's values as a table.

// In a table that is too wide, a row's name and main figure stay side by side, and the other cells
// go beneath them, each with its header. The classes of the headers say which cells are which.
function fitTable(holder) {
  const table = holder.querySelector("table");
  const headers = [...(table.rows[0]?.cells ?? [])];
  if (!table.querySelector("th.name")) headers.slice(0, 2).forEach((header, n) => header.classList.add(["name", "main"][n]));
  for (const cell of table.querySelectorAll("td:not([data-header])")) {
    cell.dataset.header = headers[cell.cellIndex].textContent;
    cell.classList.add(...headers[cell.cellIndex].classList);
  }
  holder.classList.remove("stacked");
  holder.classList.toggle("stacked", holder.scrollWidth > holder.clientWidth);
}

function startTables() {
  const fitAll = () => document.querySelectorAll(".scroll").forEach(fitTable);
  const fitChanged = (changes) => new Set(changes.map(({ target }) => target.closest(".scroll"))).forEach((holder) => holder && fitTable(holder));
  new MutationObserver(fitChanged).observe(document.body, { childList: true, subtree: true });
  addEventListener("resize", fitAll);
  fitAll();
}

// A column is its header, with the classes that say whether it stays in view on a phone.
function fillTable(table, columns, rows) {
  const classes = columns.map(([, className = "number"]) => className);
  const line = (tag, cells) => html("tr", {}, ...cells.map((cell, k) => html(tag, { className: classes[k] }, ...[cell].flat())));
  const lines = rows.map((row) => line("td", row));
  const head = line("th", columns.map(([header]) => header));
  for (const cell of head.cells) cell.scope = "col";
  table.replaceChildren(html("thead", {}, head), html("tbody", {}, ...lines));
  return lines;
}

// Four digits: of the column's largest number, or of each where they run into thousands.
function numberText(column) {
  const largest = column.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  const rounded = (options) => new Intl.NumberFormat("en", { ...options, signDisplay: "negative" }).format;
  const [whole, large] = [{}, { notation: "compact", compactDisplay: "long" }].map((more) => rounded({ maximumSignificantDigits: 4, ...more }));
  if (largest >= 1000) return (value) => (Math.abs(value) < 1e6 ? whole : large)(value);
  const decimals = column.every((value) => value % 1 === 0) ? 0 : Math.min(12, 3 - Math.floor(Math.log10(largest)));
  return rounded({ minimumFractionDigits: decimals, maximumFractionDigits: decimals });
}

// The leading columns of words or years name a row, and the first number is its main figure.
// An empty column is left out, as is a name that every row shares, unless it is the first or the year.
function showValues(table, { headers, rows }) {
  const columns = headers
    .map((header, n) => ({ header, n, cells: rows.map((row) => row[n]).filter((value) => value !== null) }))
    .map((column) => ({ ...column, words: column.header === "Year" || typeof column.cells[0] !== "number" }))
    .filter(({ header, n, cells, words }) => new Set(cells).size > (words && n && header !== "Year" ? 1 : 0));
  const main = columns.findIndex(({ words }) => !words);
  const texts = columns.map(({ cells, words }) => (words ? String : numberText(cells)));
  const role = (k) => [columns[k].header === "Year" && "year", !columns[k].words && "number", k < main && "name", k === main && "main"].filter(Boolean).join(" ");
  const line = (row) => columns.map(({ n }, k) => (row[n] === null ? "" : texts[k](row[n])));
  fillTable(table, columns.map(({ header }, k) => [header, role(k)]), rows.map(line));
}
