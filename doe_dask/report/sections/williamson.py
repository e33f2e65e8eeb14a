"""The reproduction of Williamson (1996)."""

import pandas as pd
from matplotlib.figure import Figure

from doe_dask.report.blocks import Block, Caution, Chart, Section, tabulate
from doe_dask.report.plotting import BLUE, FAINT, new_figure
from doe_dask.store.run import Run
from doe_dask.store.table_names import TableName

_TITLES = {
    1: "Table 1: the direct approach",
    2: "Table 2: the change components",
    3: "Table 3: the net change",
    4: "Table 4: trials 3 and 4",
    6: "Table 6: test cases of the direct approach",
    7: "Table 7: test cases of trial 4",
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


def _scatter(cases: pd.DataFrame) -> Figure:
    side = 1 if cases["output"].nunique() == 1 else 2
    figure, panels = new_figure(3.0 if side == 1 else 2.1, side, side, gap=0.85)
    for axes, (output, own) in zip(panels, cases.groupby("output", sort=False), strict=True):
        ends = [own["observed"].min(), own["observed"].max()]
        axes.plot(ends, ends, color=FAINT, linewidth=2.5)
        axes.hlines(own["observed"], own["projected_min"], own["projected_max"], BLUE, lw=0.6)
        axes.plot(own["projected_median"], own["observed"], "o", color=BLUE)
        axes.set(title=_OUTPUTS[str(output)], xlabel="Projected", ylabel="Observed")
    return figure


def section(run: Run) -> Section | None:
    if not run.has_table(TableName.WILLIAMSON_CORRELATIONS):
        return None
    correlations = run.table(TableName.WILLIAMSON_CORRELATIONS)
    correlations["model"] += correlations["uses_later_information"].map({True: "*", False: ""})
    cases = dict(list(run.table(TableName.WILLIAMSON_TEST_CASES).groupby("table")))
    spread = "Points are medians over the seeds, and lines their range."
    blocks: list[Block] = [
        "Next year's change in the USA's military personnel, by the networks of Williamson (1996). "
        f"Correlations of projected with observed are given over "
        f"{run.job.williamson.seeds} seeds, beside the report's best trial. 'Last "
        "value' repeats the output's value of the year before. 'No change' is the value that the "
        "output takes if personnel stays as it is.",
        Caution("* These use ext_1, which knows how a dispute later escalated."),
        *(
            tabulate(_TITLES[number], correlations[correlations["table"] == number], _CORRELATIONS)
            for number in (1, 2, 3, 4)
        ),
        Chart("williamson_1", "Figure 1: the direct approach", spread, _scatter(cases[6])),
        Chart("williamson_2", "Figure 2: trial 4", spread, _scatter(cases[7])),
        tabulate(
            "Against naive forecasts",
            run.table(TableName.WILLIAMSON_BASELINES),
            _BASELINES,
            "The change in log personnel. Rolling forecasts learn from earlier years alone.",
        ),
        *(tabulate(_TITLES[number], cases[number], _CASES, folded=True) for number in (6, 7)),
    ]
    return Section("Williamson (1996)", blocks)
