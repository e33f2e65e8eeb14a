"""The reproduction of Williamson (1996)."""

import pandas as pd

from doe_dask.report.blocks import Block, Caution, Chart, Section, tabulate
from doe_dask.report.plots import Mark, Plot, Subplot, joined, number_axis
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run

_TITLES = {  # by Williamson's numbers
    1: "The direct approach",
    2: "The change components",
    3: "The net change",
    4: "Trials 3 and 4",
    6: "Test cases of the direct approach",
    7: "Test cases of trial 4",
}
_OUTPUTS = {
    "dl_pr": "Change in log personnel (dl_pr)",
    "dm_pr": "Slope change times 1,000 (dm_pr)",
    "r_pr": "Residual times 10 (r_pr)",
    "s_pr": "Long-term shift times 10 (s_pr)",
    "net_pr": "Net change (net_pr)",
}
_CORRELATIONS = {
    **{name: (name.capitalize(), "") for name in ("model", "inputs", "output", "cases")},
    **{name: (name.capitalize(), ".2f") for name in ("reported", "median", "min", "max")},
    "last_value": ("Last value", ".2f"),
    "no_change": ("No change", ".2f"),
}
_CASES = {
    "output": ("Output", ""),
    "year": ("Reference year", ".0f"),
    "observed": ("Observed", ".2f"),
    **{f"projected_{k}": (f"Projected, {k}", ".2f") for k in ("median", "min", "max")},
}
_BASELINES = {
    "scheme": ("Test years", ""),
    "model": ("Model", ""),
    "correlation_median": ("Correlation", ".2f"),
    **{f"rmse_{k}": (f"RMSE, {k}", ".3f") for k in ("median", "min", "max")},
}


def _scatter(number: int, title: str, cases: pd.DataFrame) -> Chart:
    subplots = []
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
        subplots.append(Subplot(x, y, marks, _OUTPUTS[str(output)]))
    note = (
        "Points are medians over the seeds, and lines their range. Compare Figure "
        f"{number} of Williamson (1996)."
    )
    plot = Plot(subplots, columns=min(2, len(subplots)), height=2.4)
    return Chart(f"williamson_{number}", title, note, plot)


def _table(number: int, rows: pd.DataFrame) -> Block:
    of_cases, note = number >= 6, f"Compare Table {number} of Williamson (1996)."
    columns = _CASES if of_cases else _CORRELATIONS
    return tabulate(_TITLES[number], rows, columns, note, folded=of_cases)


def section(run: Run) -> Section | None:
    if not run.has_table(TableName.WILLIAMSON_CORRELATIONS):
        return None
    correlations = run.table(TableName.WILLIAMSON_CORRELATIONS)
    correlations["model"] += correlations["uses_later_information"].map({True: "*", False: ""})
    cases = dict(list(run.table(TableName.WILLIAMSON_TEST_CASES).groupby("table")))
    blocks: list[Block] = [
        "Next year's change in the USA's military personnel, by the networks of Williamson (1996). "
        f"Correlations of projected with observed are given over "
        f"{run.job.williamson.seeds} seeds, beside the report's best trial. 'Last "
        "value' repeats the output's value of the year before. 'No change' is the value that the "
        "output takes if personnel stays as it is.",
        Caution("* These use ext_1, which knows how a dispute later escalated."),
        *(_table(number, correlations[correlations["table"] == number]) for number in (1, 2, 3, 4)),
        _scatter(1, "Projected and observed, by the direct approach", cases[6]),
        _scatter(2, "Projected and observed, in trial 4", cases[7]),
        tabulate(
            "Against naive forecasts",
            run.table(TableName.WILLIAMSON_BASELINES),
            _BASELINES,
            "The change in log personnel. Rolling forecasts learn from earlier years alone.",
        ),
        *(_table(number, cases[number]) for number in (6, 7)),
    ]
    return Section("Williamson (1996)", blocks)
