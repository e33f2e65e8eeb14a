// Every state against one, in one year.

function startRanking(explorer) {
  const { estimates, errors, states } = explorer.settings;
  const orderMenu = byId("ranking-order");
  const showState = statePicker("ranking-state", states, (state) => choose("ranking", { state }));
  const showYear = yearPicker("ranking-year", explorer.years, "ranking");
  orderMenu.onchange = () => choose("ranking", { order: orderMenu.value });

  return ([first], asked, complaints) => {
    const state = chosen("state", explorer.codes, first, complaints);
    const year = asked ?? explorer.usualYear(explorer.history(state));
    const order = chosen("order", estimates, estimates[Math.max(0, explorer.decided)], complaints);
    const [name, by, own] = [explorer.name(state), estimates.indexOf(order), explorer.stateYear(state, year)];
    // Each row is seen from the opponent's side, so that the most dangerous comes first. The state
    // itself stands at even odds, and has no rank by any other score.
    const itself = {
      ...own,
      a: state,
      b: state,
      doe: estimates.map((_, k) => (k === explorer.decided ? 0.5 : null)),
      errors: errors.map(() => null),
    };
    const ranked = [
      ...(own && by === explorer.decided ? [itself] : []),
      ...explorer.codes.flatMap((a) => explorer.pairRows(a, state, year)),
    ];
    ranked.sort((one, other) => other.doe[by] - one.doe[by]);
    const rows = !own || ranked.includes(itself) ? ranked : [itself, ...ranked];
    const rank = (row) => 1 + ranked.findIndex((other) => other.doe[by] === row.doe[by]) || "";
    const labels = explorer.labels(["Opponent", name]);

    showState(state);
    showYear(year);
    orderMenu.replaceChildren(...labels.map((label, k) => new Option(label, estimates[k], false, k === by)));
    byId("ranking-title").textContent = `Every state against ${name} in ${year}`;
    function finding() {
      const top = ranked.find((row) => row !== itself);
      if (!top) return "";
      const highest = `“${labels[by]}” is likeliest against ${explorer.nameIn(top.a, year)}, at ${percent(top.doe[by])}.`;
      const closest = `Its hardest opponent, ${explorer.nameIn(top.a, year)}, has a chance of ${percent(top.doe[by])} if one of them wins.`;
      return `In ${explorer.when(own)}, ${by === explorer.decided ? `${name} ranks ${ordinal(rank(itself))} of ${rows.length}. ${closest}` : highest}`;
    }
    const link = (code) => choiceLink(explorer.nameIn(code, year), "ranking", { state: code, year });
    byId("ranking-finding").replaceChildren(...(own ? [finding()] : explorer.absence(state, [year], link)));
    const shown = [by, ...[...labels.keys()].filter((k) => k !== by)];
    const lines = rows.map((row) => [
      rank(row),
      [
        row === itself ? `${name} itself` : choiceLink(explorer.nameIn(row.a, year), "explorer", { a: row.a, b: state, state, year }),
        ...explorer.marks(row),
      ],
      ...shown.map((k) => explorer.valueText(row, "doe", k)),
    ]);
    const columns = [["Rank", `${NAME} number`], ["Opponent", NAME], ...shown.map((k) => [labels[k], k === by ? MAIN : undefined])];
    fillTable(byId("ranks"), columns, lines)[rows.indexOf(itself)]?.classList.add("own");
    Object.assign(byId("ranking-csv"), {
      disabled: !own,
      onclick: () => explorer.saveRows(`doe_undirected_against_${state}_${year}`, rows),
    });
  };
}
