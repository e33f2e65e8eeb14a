// Starts the page. Until then, or without scripts, each figure is the picture that was saved.

function startStateCharts(figure) {
  const { first, states, plots } = readJson(figure.querySelector(".state-charts"));
  const key = figure.dataset.name;
  const [draw, complaints] = [plotter(figure.querySelector(".plot")), byId(`${key}-complaints`)];
  const showState = statePicker(`${key}-state`, states, (code) => choose(figure.closest("section").id, { [key]: code }));
  followAddress(() => {
    complaints.replaceChildren();
    const code = chosen(key, states.map((state) => state.code), first, complaints);
    showState(code);
    draw(plots[code]);
  });
}

async function start() {
  document.body.classList.add("scripted");
  for (const data of document.querySelectorAll(".plot-data")) {
    plotter(data.parentElement.querySelector(".plot"))(readJson(data));
  }
  for (const data of document.querySelectorAll(".state-charts")) startStateCharts(data.parentElement);
  // A plain link to a section would drop the reader's choices from the address.
  for (const link of document.querySelectorAll("nav a")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      choose(link.hash.slice(1), {});
      byId(link.hash.slice(1)).scrollIntoView();
    });
  }
  if (byId("explorer-settings")) await startExplorer();
  // After Back or a reload, the browser returns to where the reader was.
  if (performance.getEntriesByType("navigation")[0]?.type === "navigate") byId(address().get("at"))?.scrollIntoView();
  document.body.classList.add("ready");
}

start().catch((error) => {
  document.body.classList.remove("scripted");
  throw error;
});
