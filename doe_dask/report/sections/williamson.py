"""The reproduction of Williamson (1996)."""

import pandas as pd

from doe_dask.report.blocks import Block, Caution, Chart, Finding, Section, tabulate
from doe_dask.report.plots import Mark, Plot, Subplot, joined, number_axis
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run

_TITLES = {  # by Williamson's numbers
    1: "The direct approach",
    2: "The change components",
    3: "The net change",
    4: "Trials 3 and 4",
}
_OUTPUTS = {
    "dl_pr": "Log change",
    "dm_pr": "Slope change",
    "r_pr": "Residual",
    "s_pr": "Long-term shift",
    "net_pr": "Net change",
}
_SCALES = {"dm_pr": " times 1,000", "r_pr": " times 10", "s_pr": " times 10"}
_MODELS = {"direct": "Direct", "no_change": "No change"}
_NETWORKS = ("direct", "trial 4")
_INPUTS = (
    "The inputs are dir_1 for the direct approach, cap for capabilities, cus_1 and cus_2 for the "
    "USA's conflicts, and ext_1 and ext_2 for the major powers' armies and disputes."
)
_CORRELATIONS = {
    **{name: (name.capitalize(), "") for name in ("model", "output", "cases", "inputs")},
    **{name: (name.capitalize(), ".2f") for name in ("reported", "median", "min", "max")},
    "last_value": ("Last value", ".2f"),
    "no_change": ("No change", ".2f"),
}
_CASES = {
    "output": "Output",
    "year": "Year",
    "observed": "Observed",
    **{f"projected_{k}": f"Projected, {k}" for k in ("median", "min", "max")},
}
_BASELINES = {
    "scheme": ("Test years", ""),
    "model": ("Model", ""),
    "correlation_median": ("Correlation", ".2f"),
    **{f"rmse_{k}": (f"RMSE, {k}", ".3f") for k in ("median", "min", "max")},
}


def _scatter(number: int, title: str, cases: pd.DataFrame) -> Chart:
    labels = {code: f"{name}{_SCALES.get(code, '')} ({code})" for code, name in _OUTPUTS.items()}
    cases, subplots = cases.assign(output=cases["output"].map(labels)), []
    for output, rows in cases.groupby("output", sort=False):
        observed, spans = rows["observed"], rows[["projected_min", "projected_max"]].to_numpy()
        ends = [observed.min(), observed.max()]
        ranges = joined([[x0, y], [x1, y]] for (x0, x1), y in zip(spans, observed, strict=True))
        marks = [
            Mark("rule", ends, ends, size=1.8, opacity=0.3),
            Mark("rule", *ranges, 0, size=0.5),
            Mark("dots", rows["projected_median"], observed, 0),
        ]
        x, y = number_axis([*ends, *spans.ravel()], "Projected"), number_axis(ends, "Observed")
        subplots.append(Subplot(x, y, marks, str(output)))
    note = (
        "Points are medians over the seeds, and lines their range. Compare Figure "
        f"{number} of Williamson (1996), and the values with its Table {5 + number}."
    )
    values = cases[list(_CASES)].rename(columns=_CASES)
    plot = Plot(subplots, columns=min(2, len(subplots)), height=2.4, values=values)
    return Chart(f"williamson_{number}", title, note, plot)


def _named(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(model=table["model"].replace(_MODELS).str.capitalize())


def _table(number: int, correlations: pd.DataFrame) -> Block:
    rows = _named(correlations[correlations["table"] == number])
    rows["model"] += rows["uses_later_information"].map({True: "*", False: ""})
    rows["output"] = rows["output"].map(_OUTPUTS)
    note = f"Compare Table {number} of Williamson (1996)."
    name, main = ["model", "output"], ["reported", "median"]
    return tabulate(_TITLES[number], rows, _CORRELATIONS, note, name=name, main=main)


def forward_finding(baselines: pd.DataFrame) -> Finding:
    """Only the rolling forecasts are made without sight of later years."""
    rolling = baselines[baselines["scheme"].str.startswith("rolling")].set_index("model")
    errors = rolling["rmse_median"]
    direct, trial = ratios = errors[list(_NETWORKS)] / errors["no_change"]
    text = (
        "Forecasting the USA's military personnel from earlier years alone, the direct approach "
        f"has {direct:.2f} times the error of assuming no change, and trial 4 {trial:.2f} times."
    )
    if (ratios >= 1).all():
        return Finding(text, "failed", "No better than no change")
    if (rolling.loc[list(_NETWORKS), "rmse_max"] < errors["no_change"]).all():
        return Finding(f"{text} Every seed did better.", "passed", "Better than no change")
    return Finding(text, "unclear", "Mixed")


def reproduction_finding(correlations: pd.DataFrame) -> Finding:
    """The report gives its best trial, so the best seed is set against it."""
    [row] = correlations.query("table == 1 and cases == 'test'").to_dict("records")
    text = (
        f"Williamson gives the direct approach a correlation of {row['reported']:.2f} on its test "
        f"years. Here the best seed has {row['max']:.2f}, and the median is {row['median']:.2f}."
    )
    if round(row["max"], 2) >= row["reported"]:
        return Finding(text, "passed", "Reached")
    return Finding(text, "failed", "Not reached")


def section(run: Run) -> Section | None:
    if not run.has_table(TableName.WILLIAMSON_CORRELATIONS):
        return None
    correlations = run.table(TableName.WILLIAMSON_CORRELATIONS)
    baselines = run.table(TableName.WILLIAMSON_BASELINES)
    cases = dict(list(run.table(TableName.WILLIAMSON_TEST_CASES).groupby("table")))
    blocks: list[Block] = [
        forward_finding(baselines),
        reproduction_finding(correlations),
        "Next year's change in the USA's military personnel, by the networks of Williamson (1996). "
        f"Correlations of projected with observed are given over "
        f"{run.job.williamson.seeds} seeds, beside the report's best trial. 'Last "
        "value' repeats the output's value of the year before. 'No change' is the value that the "
        f"output takes if personnel stays as it is. {_INPUTS}",
        tabulate(
            "Against naive forecasts",
            _named(baselines),
            _BASELINES,
            "The change in log personnel. Rolling forecasts learn from earlier years alone. "
            "RMSE is the root mean squared error; lower is better.",
            name=["scheme", "model"],
            main=["rmse_median"],
        ),
        Caution("Models marked * use ext_1, which knows how a dispute later escalated."),
        *(_table(number, correlations) for number in (1, 2, 3, 4)),
        _scatter(1, "Projected and observed, by the direct approach", cases[6]),
        _scatter(2, "Projected and observed, in trial 4", cases[7]),
    ]
    return Section("Williamson (1996)", blocks)
