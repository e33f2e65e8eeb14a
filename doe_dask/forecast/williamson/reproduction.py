"""The report's tables, with the spread over seeds and the naive baselines beside them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from doe_dask.arrays import Bools, Floats
from doe_dask.forecast.history import recent_mean
from doe_dask.forecast.members import NAIVE, naive_forecasts
from doe_dask.forecast.trend import WINDOW, lagged, recombine
from doe_dask.forecast.williamson.input_sets import SCALE, YEARS
from doe_dask.forecast.williamson.networks import LINES, ROLLING_FROM, TRIALS, Line, splits

_REPORTED_TRAINING = {  # Tables 1 and 4
    ("direct", "dl_pr"): 0.47,
    ("trial 3", "dm_pr"): 0.89,
    ("trial 3", "r_pr"): 0.91,
    ("trial 3", "s_pr"): 0.95,
    ("trial 3", "net_pr"): 0.74,
}


def _correlation(projected: Floats, observed: Floats) -> Floats:
    """For each row of `projected`; NaN if it does not vary."""
    x = projected - projected.mean(axis=-1, keepdims=True)
    y = observed - observed.mean()
    size = np.sqrt((x**2).sum(axis=-1) * (y @ y))
    return x @ y / np.where(size > 0, size, np.nan)


def _spread(values: Floats, prefix: str = "") -> dict[str, Any]:
    summaries = {"median": np.median(values, axis=0), "min": values.min(0), "max": values.max(0)}
    return {prefix + name: value for name, value in summaries.items()}


@dataclass(frozen=True)
class Reproduction:
    cases: dict[str, dict[str, Floats]]
    projections: dict[tuple[str, str, str], Floats]  # by line, output and scheme: (seeds, years)

    def _observed(self, output: str, kind: str = "observed") -> Floats:
        return self.cases[kind]["dl_pr" if output == "net_pr" else output]

    def _projected(self, model: str, output: str, scheme: str = "tenth_years") -> Floats:
        if output != "net_pr":
            line = TRIALS[model][0][output] if model in TRIALS else model
            return self.projections[line, output, scheme]
        slope, residual, shift = (self._projected(model, k, scheme) / SCALE[k] for k in SCALE)
        return recombine(slope, shift, residual - lagged(self._observed("r_pr"), 1) / SCALE["r_pr"])

    def _row(self, table: int, model: str, output: str, test: bool = True) -> dict[str, Any]:
        sources = TRIALS[model][0] if model in TRIALS else {output: model}
        lines = [LINES[name] for key, name in sources.items() if output in (key, "net_pr")]
        inputs = list(dict.fromkeys(name for line in lines for name in line.inputs))
        years = lines[0].test if test else lines[0].used & ~lines[0].test
        reported = TRIALS[model][1] if output == "net_pr" else lines[0].reported[output]
        observed = self._observed(output)
        return {
            "table": table,
            "model": model,
            "inputs": " ".join(inputs),
            "uses_later_information": "ext_1" in inputs,
            "output": output,
            "cases": "test" if test else "training",
            "reported": reported if test else _REPORTED_TRAINING[model, output],
            **_spread(_correlation(self._projected(model, output)[:, years], observed[years])),
            "last_value": float(_correlation(lagged(observed, 1)[years], observed[years])),
            "no_change": float(
                _correlation(self._observed(output, "no_change")[years], observed[years])
            ),
        }

    def correlations(self) -> pd.DataFrame:
        """
        Tables 1 to 4. `last_value` repeats the output's value of the year before; `no_change` is
        the value that the output takes if personnel stays as it is.
        """
        by_line = [(name, out) for name, line in LINES.items() for out in line.reported]
        table_4 = [("trial 3", True), ("trial 3", False), ("trial 4", True)]
        return pd.DataFrame(
            [self._row(1, "direct", "dl_pr", test) for test in (True, False)]
            + [self._row(2, name, output) for name, output in by_line if name != "direct"]
            + [self._row(3, trial, "net_pr") for trial in TRIALS]
            + [self._row(4, t, out, test) for t, test in table_4 for out in (*SCALE, "net_pr")]
        )

    def test_cases(self) -> pd.DataFrame:
        """Tables 6 and 7, which Figures 1 and 2 plot. Years are reference years."""
        shown = [(6, "direct", "dl_pr"), *((7, "trial 4", out) for out in (*SCALE, "net_pr"))]
        frames = []
        for table, model, output in shown:
            test = _years_of(model).test
            keys = {"table": table, "output": output, "year": YEARS[test]}
            projected = _spread(self._projected(model, output)[:, test], "projected_")
            frames.append(
                pd.DataFrame(keys | {"observed": self._observed(output)[test]} | projected)
            )
        return pd.concat(frames, ignore_index=True)

    def _naive(self, line: Line, scheme: str) -> Floats:
        observed, forecasts = self._observed("dl_pr"), np.full((len(NAIVE), len(YEARS)), np.nan)
        lags = np.column_stack([lagged(observed, lag, 0.0) for lag in (1, 2, 3)])
        drift = recent_mean(lagged(observed, 1), WINDOW)
        for known, wanted in splits(line, scheme):
            forecasts[:, wanted] = naive_forecasts(
                lags[known], observed[known, None], lags[wanted], drift[wanted]
            )[..., 0]
        return forecasts

    def _contests(self) -> Iterator[tuple[str, Bools, dict[str, Floats]]]:
        networks = {"direct": "dl_pr", "trial 4": "net_pr"}
        for model, output in networks.items():
            line = _years_of(model)
            naive = dict(zip(NAIVE, self._naive(line, "tenth_years")[:, None], strict=True))
            label = f"every tenth year from {line.first_test}"
            yield label, line.test, {model: self._projected(model, output), **naive}
        line = LINES["direct"]
        naive = dict(zip(NAIVE, self._naive(line, "rolling")[:, None], strict=True))
        ours = {model: self._projected(model, out, "rolling") for model, out in networks.items()}
        yield f"rolling from {ROLLING_FROM}", line.used & (YEARS >= ROLLING_FROM), ours | naive

    def against_naive(self) -> pd.DataFrame:
        """The change in log personnel, by the networks and by the baselines on the same years."""
        rows = []
        for scheme, years, forecasts in self._contests():
            observed = self._observed("dl_pr")[years]
            for model, values in forecasts.items():
                rmse = np.sqrt(((values[:, years] - observed) ** 2).mean(axis=1))
                correlation = _spread(_correlation(values[:, years], observed), "correlation_")
                keys = {"scheme": scheme, "years": years.sum(), "model": model}
                rows.append(keys | correlation | _spread(rmse, "rmse_"))
        return pd.DataFrame(rows)


def _years_of(model: str) -> Line:
    return LINES[TRIALS[model][0]["dm_pr"] if model in TRIALS else model]
