// Starts the page. Until then, or without scripts, each figure is the picture that was saved.

function offerDownloads(figure, plot, file, values) {
  const [key, title] = [figure.dataset.name, figure.querySelector(".plot").ariaLabel];
  const whole = { ...plot, title: plot.title || title, note: figure.querySelector("figcaption").textContent };
  byId(`${key}-csv`).onclick = () => downloadCsv(file, values.headers, values.rows);
  for (const kind of ["png", "svg"]) byId(`${key}-${kind}`).onclick = () => downloadPlot(file, whole, kind);
}

function startChart(figure) {
  const [key, plot] = [figure.dataset.name, readJson(figure.querySelector(".plot-data"))];
  plotter(figure.querySelector(".plot"))(plot);
  offerDownloads(figure, plot, `doe_${key}`, plot.values);
  figure.nextElementSibling.ontoggle = () => showValues(byId(`${key}-values`), plot.values);
}

function startStateCharts(figure) {
  const { first, states, codes, plots } = readJson(figure.querySelector(".state-charts"));
  const [key, at] = [figure.dataset.name, figure.closest("section").id];
  const [draw, complaints, menu] = [plotter(figure.querySelector(".plot")), byId(`${key}-complaints`), byId(`${key}-year`)];
  const showState = statePicker(`${key}-state`, states, (code) => choose(at, { [key]: code }));
  menu.onchange = () => choose(at, { [menu.id]: menu.value });
  async function show() {
    complaints.replaceChildren();
    const code = chosen(key, codes, first, complaints);
    const plot = await new Response(await inflate(plots[codes.indexOf(code)])).json();
    if (code !== chosen(key, codes, first, html("p"))) return; // the reader has moved on
    const { headers, rows } = plot.values;
    const yearOf = (row) => row[headers.indexOf("Year")];
    const years = [...new Set(rows.map(yearOf))].sort((a, b) => b - a);
    menu.replaceChildren(...years.map((year) => new Option(year)));
    menu.value = chosen(menu.id, years, years[0], complaints);
    showState(code);
    draw(plot);
    showValues(byId(`${key}-values`), { headers, rows: rows.filter((row) => yearOf(row) === +menu.value) });
    const { name } = states.find((state) => state.code === code);
    offerDownloads(figure, plot, `doe_${key}_${code}`, { headers: ["ccode", "State", ...headers], rows: rows.map((row) => [code, name, ...row]) });
  }
  return new Promise((done) => followAddress(() => done(show())));
}

async function start() {
  document.body.classList.add("scripted");
  startTables();
  // What was folded had no width to be drawn at.
  addEventListener("toggle", () => dispatchEvent(new Event("resize")), true);
  for (const data of document.querySelectorAll(".plot-data")) startChart(data.parentElement);
  for (const data of document.querySelectorAll(".state-charts")) await startStateCharts(data.parentElement);
  // A plain link to a section would drop the reader's choices from the address.
  for (const link of document.querySelectorAll("nav a")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      choose(link.hash.slice(1), {});
      byId(link.hash.slice(1)).scrollIntoView();
      byId(link.hash.slice(1)).querySelector("h2").focus({ preventScroll: true });
    });
  }
  if (byId("explorer-settings")) await startExplorer();
  // After Back or a reload, the browser returns to where the reader was.
  if (performance.getEntriesByType("navigation")[0]?.type === "navigate") scrollToView();
  document.body.classList.add("ready");
}

start().catch((error) => {
  document.body.classList.remove("scripted");
  throw error;
});
