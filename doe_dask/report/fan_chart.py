"""One state's capabilities, and their forecasts with intervals."""

from dataclasses import dataclass
from typing import Self

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from doe_dask.forecast.tabulation import INTERVALS
from doe_dask.report.plotting import BLUE, GREY, INK, new_figure, shorten
from doe_dask.store.run import Run
from doe_dask.store.table_names import TableName

SHOWN_YEARS = 35
_COMPONENTS = {  # title, and COW's unit
    "milper": ("Military personnel", 1e3),
    "milex": ("Military spending, current prices", 1e3),
    "irst": ("Iron and steel, tons", 1e3),
    "pec": ("Energy, tons of coal", 1e3),
    "tpop": ("Population", 1e3),
    "upop": ("Urban population", 1e3),
}
_SOURCES = (
    (TableName.FORECAST, TableName.FORECAST_OBSERVED, TableName.FORECAST_STATES),
    (TableName.PROJECTION, TableName.OBSERVED, TableName.STATES),
)


def _amount(value: float, _: float) -> str:
    return EngFormatter(sep="")(value).replace("G", "B")


@dataclass(frozen=True)
class Forecasts:
    table: pd.DataFrame
    observed: pd.DataFrame
    states: pd.DataFrame

    @classmethod
    def of(cls, run: Run) -> Self | None:
        names = next((own for own in _SOURCES if run.has_table(own[0])), None)
        return cls(*map(run.table, names)) if names else None

    @property
    def origin(self) -> int:
        return int(self.observed["year"].max())

    def name(self, ccode: int) -> str:
        state = self.states.set_index("ccode").loc[ccode]
        return str(state["name"] or state["abbreviation"] or f"State {ccode}")

    def fan_figure(self, ccode: int) -> Figure:
        years = range(self.origin - SHOWN_YEARS, self.origin + 1)
        past = self.observed[self.observed["ccode"] == ccode].set_index("year").reindex(years)
        own = self.table[self.table["ccode"] == ccode].set_index("year")
        figure, panels = new_figure(1.7, 2, 3, top=0.9, bottom=0.5, gap=0.65, sharex=True)
        for axes, (component, (title, unit)) in zip(panels, _COMPONENTS.items(), strict=True):
            ahead = own[own["component"] == component]
            axes.axvline(self.origin, color=GREY, linewidth=0.6)
            axes.plot(past[component] * unit, ".-", color=INK, markersize=2, label="Data")
            axes.plot(ahead["median"] * unit, color=BLUE, dashes=(3, 1), label="Median forecast")
            for width, alpha in zip(INTERVALS, (0.35, 0.2, 0.1), strict=True):
                low, high = ahead[f"lower_{width}"] * unit, ahead[f"upper_{width}"] * unit
                axes.fill_between(ahead.index, low, high, fc=BLUE, alpha=alpha, label=f"{width}%")
            guessed = " (no data: guessed)" if ahead["never_observed"].any() else ""
            axes.set(title=title.split(",")[0] + guessed if guessed else title)
            axes.set_ylim(0, max(axes.get_ylim()[1], unit))
            axes.yaxis.set_major_formatter(_amount)
            axes.locator_params(nbins=4, integer=True)
        figure.suptitle(f"{shorten(self.name(ccode), 50)}: projected after {self.origin}", y=0.985)
        handles = panels[0].get_legend_handles_labels()
        figure.legend(*handles, loc="upper center", ncols=5, bbox_to_anchor=(0.5, 0.945))
        return figure
