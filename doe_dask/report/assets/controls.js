// What the reader chooses with. Every choice lives in the address, so that Back, a reload and a
// sent link all show the same view: controls write to it, and the page draws what it says.

const byId = (id) => document.getElementById(id);
const readJson = (element) => JSON.parse(element.textContent);
const page = readJson(byId("page-settings"));

function html(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const address = () => new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");

const followers = [];
const redraw = () => followers.forEach((draw) => draw());
const scrollToView = () => byId(address().get("at"))?.scrollIntoView();

// `at` is the part of the page that a link opens on.
const linkTo = (at, choices) => `#${new URLSearchParams({ ...Object.fromEntries(address()), ...choices, at })}`;

// It draws at once, so that no key or click meets a view that is about to change. Another year
// alone is no new page of the history.
function choose(at, choices) {
  const [link, onlyYear] = [linkTo(at, choices), /^[^,]*year$/.test(Object.keys(choices))];
  history[onlyYear || link === location.hash ? "replaceState" : "pushState"]("seen", "", link);
  redraw();
}

function followAddress(draw) {
  followers.push(draw);
  draw();
}

// A pasted link goes to its view. After Back, the browser returns to where the reader was.
history.replaceState("seen", "");
addEventListener("hashchange", () => {
  redraw();
  if (history.state === null) scrollToView();
  history.replaceState("seen", "");
});

function choiceLink(text, at, choices) {
  function onclick(event) {
    event.currentTarget.href = linkTo(at, choices);
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    choose(at, choices);
    scrollToView();
  }
  return html("a", { href: linkTo(at, choices), onclick }, text);
}

// The address's value for `key`, if `allowed` has it. `holder` tells the reader if it has not.
function chosen(key, allowed, otherwise, holder) {
  const text = address().get(key);
  const found = allowed.find((value) => String(value) === text);
  if (text !== null && found === undefined) {
    holder.append(`The address asks for ${key} = “${text}”, which this page does not have. `);
  }
  return found ?? otherwise;
}

const yearsText = (spells) =>
  spells.map(([first, last]) => (first === last ? first : `${first}–${last}`)).join(", ");
const plain = (text) => String(text).normalize("NFD").toLowerCase().replace(/[\p{M}.']/gu, "").trim();

// Whole matches come first, then the starts of words, then any part. Otherwise the order stays.
function search(states, query) {
  const wanted = plain(query);
  const closeness = (text) => {
    const tests = [text === wanted, text.startsWith(wanted), text.includes(` ${wanted}`), text.includes(wanted), true];
    return tests.indexOf(true);
  };
  return states
    .map((state) => {
      const texts = [state.name, state.abbreviation, state.code, ...state.aliases];
      const ranks = texts.map((text) => (wanted ? closeness(plain(text)) : 0));
      const rank = Math.min(...ranks);
      return { state, rank, alias: state.aliases[ranks.indexOf(rank) - 3] };
    })
    .filter(({ rank }) => rank < 4)
    .sort((one, other) => one.rank - other.rank);
}

// A search box for a state. Returns the function that makes it show one. Leaving the box picks what
// was typed, or else puts back the state that is drawn.
function statePicker(id, states, onPick) {
  const [input, list] = [byId(id), byId(`${id}-list`)];
  const details = (state) => [state.abbreviation, `code ${state.code}`, yearsText(state.spells)].filter(Boolean).join(", ");
  let [current, found, active, wanted] = [null, [], 0, null];

  function close() {
    list.hidden = true;
    input.setAttribute("aria-expanded", false);
    [input.value, wanted] = [current?.name ?? "", null];
    if (document.activeElement === input) input.select(); // so that typing starts afresh
  }
  function activate(index, isWanted = true) {
    [active, wanted] = [index, isWanted ? found[index]?.state : null];
    found.forEach((_, n) => list.children[n].setAttribute("aria-selected", n === index));
    input.setAttribute("aria-activedescendant", `${id}-${index}`);
    list.scrollTop = list.children[index].offsetTop - list.clientHeight / 2;
  }
  function pick(state) {
    close();
    onPick(state.code);
  }
  function open(query) {
    found = search(states, query);
    const options = found.map(({ state, alias }, index) => {
      const name = alias ? `${state.name} (${alias})` : state.name;
      const properties = { id: `${id}-${index}`, role: "option", onclick: () => { pick(state); input.blur(); } };
      return html("li", properties, name, html("small", {}, details(state)));
    });
    list.replaceChildren(...(found.length ? options : [html("li", {}, "No state matches.")]));
    list.hidden = false;
    input.setAttribute("aria-expanded", true);
    activate(query ? 0 : Math.max(0, states.indexOf(current)), query !== "");
  }

  input.addEventListener("focus", () => input.select());
  input.addEventListener("click", () => list.hidden && (input.select(), open("")));
  input.addEventListener("input", () => open(input.value.trim()));
  input.addEventListener("blur", () => (wanted ? pick(wanted) : close()));
  list.addEventListener("mousedown", (event) => event.preventDefault()); // keeps the focus
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing) return;
    if (step) event.preventDefault();
    if (step && list.hidden) open("");
    else if (step && found.length) activate((active + step + found.length) % found.length);
    else if (event.key === "Enter" && !list.hidden && found.length) pick(found[active].state);
    else if (event.key === "Escape") close();
  });
  return (code) => {
    current = states.find((state) => state.code === code);
    byId(`${id}-details`).textContent = details(current);
    close();
  };
}

// A menu of years between two buttons that step through them. Returns the function that shows one.
function yearPicker(id, years, at) {
  const menu = byId(id);
  const [earlier, later] = menu.closest(".stepper").querySelectorAll("button");
  const step = (by) => () => choose(at, { year: years[years.indexOf(+menu.value) + by] ?? menu.value });
  menu.append(...years.map((year) => new Option(year)).reverse());
  [earlier.onclick, menu.onchange, later.onclick] = [-1, 0, 1].map(step);
  return (year) => (menu.value = year);
}

function download(name, blob) {
  const href = URL.createObjectURL(blob);
  html("a", { href, download: (page.notice ? "simulated_" : "") + name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function downloadCsv(name, headers, rows) {
  const cell = (value) => {
    // A spreadsheet would run a text that starts like a formula.
    const text = typeof value === "string" ? value.replace(/^(?=[=+\-@\t\r])/, "'") : String(value ?? "");
    return /[",\n\r]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  const lines = page.notice ? [[...headers, "simulated"], ...rows.map((row) => [...row, 1])] : [headers, ...rows];
  const text = lines.map((line) => line.map(cell).join(",") + "\n").join("");
  const mark = /[^\0-\x7f]/.test(text) ? "\ufeff" : ""; // without it, Excel garbles other scripts
  download(`${name}.csv`, new Blob([mark + text], { type: "text/csv" }));
}

// At one width and in the light colours, whatever the reader's screen.
async function downloadPlot(name, plot, extension) {
  const [width, margin, scale] = [780, 12, 3];
  const { element } = drawPlot(plot, width, plot.note);
  const size = { width: width + 2 * margin, height: element.viewBox.baseVal.height + 2 * margin };
  for (const side of "xy") element.setAttribute(side, margin);
  const sheet = svg("svg", { ...size, color: "#1c2530" }, svg("rect", { ...size, fill: "#fff" }), element);
  const text = new XMLSerializer().serializeToString(sheet);
  if (extension === "svg") return download(`${name}.svg`, new Blob([text], { type: "image/svg+xml" }));
  const image = html("img", { src: `data:image/svg+xml,${encodeURIComponent(text)}` });
  await image.decode();
  const canvas = html("canvas", { width: scale * size.width, height: scale * size.height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  canvas.toBlob((blob) => download(`${name}.png`, blob));
}
