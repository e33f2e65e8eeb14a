"""Williamson's (1996) networks for the USA's military personnel, and the tables of his report."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Floats
from doe_dask.common.compiling import compiled
from doe_dask.forecast.history import recent_mean
from doe_dask.forecast.members import NAIVE, naive_forecasts
from doe_dask.forecast.trend import WINDOW, lagged, recombine
from doe_dask.papers.williamson_inputs import SCALE, YEARS

RATE, SMOOTHING = 1.0, 0.9
HIDDEN_UNITS, START_RANGE = 10, 0.5
MARGIN = 0.1  # outputs are scaled into [MARGIN, 1 - MARGIN], which a sigmoid can reach
ROLLING_FROM, ROLLING_REFIT = 1900, 10


@compiled(fastmath=True)
def _respond(case: Floats, hidden: Floats, output: Floats, activity: Floats) -> float:
    signal = output[-1]
    for unit in range(len(hidden)):
        net_input = 0.0
        for i in range(len(case)):
            net_input += hidden[unit, i] * case[i]
        activity[unit] = 1 / (1 + np.exp(-net_input))
        signal += output[unit] * activity[unit]
    return 1 / (1 + np.exp(-signal))


@compiled(fastmath=True)
def train(
    inputs: Floats, targets: Floats, hidden: Floats, output: Floats, limit: float, max_runs: int
) -> tuple[Floats, Floats, int]:
    """
    Run through the cases until no error in a run reaches `limit`, or `max_runs` times. Returns the
    weights after the run with the least squared error, and the number of runs.

    `hidden` is (units, inputs); `output` has a weight a unit and then the bias. Both are changed.
    """
    activity = np.ones(len(output))
    hidden_step, output_step = np.zeros_like(hidden), np.zeros_like(output)
    best, least, runs, worst = (hidden.copy(), output.copy()), 1e300, 0, limit
    while runs < max_runs and worst >= limit:
        runs, worst, squares = runs + 1, 0.0, 0.0
        for row in range(len(inputs)):
            case = inputs[row]
            fitted = _respond(case, hidden, output, activity)
            error = targets[row] - fitted
            worst, squares = max(worst, abs(error)), squares + error**2
            delta = RATE * (1 - SMOOTHING) * error * fitted * (1 - fitted)
            for unit in range(len(hidden)):
                unit_delta = delta * output[unit] * activity[unit] * (1 - activity[unit])
                for i in range(len(case)):
                    hidden_step[unit, i] = SMOOTHING * hidden_step[unit, i] + unit_delta * case[i]
                    hidden[unit, i] += hidden_step[unit, i]
            for unit in range(len(output)):
                output_step[unit] = SMOOTHING * output_step[unit] + delta * activity[unit]
                output[unit] += output_step[unit]
        if squares < least:
            best, least = (hidden.copy(), output.copy()), squares
    return best[0], best[1], runs


@dataclass(frozen=True)
class Line:
    """A line of Table 2, or Table 1. `reported` has the report's test correlation by output."""

    inputs: tuple[str, ...]
    criterion: float
    max_runs: int
    reported: dict[str, float]
    first_year: int = 1837
    first_test: int = 1842

    @property
    def used(self) -> Bools:
        return np.isin(YEARS, range(self.first_year, YEARS[-1]))

    @property
    def test(self) -> Bools:
        return self.used & (self.first_test % 10 == YEARS % 10)


LINES = {
    "direct": Line(("dir_1", "cus_1"), 0.15, 500, {"dl_pr": 0.92}, 1820, 1825),
    "line 1": Line(("cap",), 0.2, 300, {"dm_pr": 0.93, "r_pr": 0.89, "s_pr": 0.90}),
    "line 2": Line(("cap", "cus_1"), 0.2, 300, {"dm_pr": 0.92, "r_pr": 0.88, "s_pr": 0.95}),
    "line 3": Line(("cap", "cus_2"), 0.2, 300, {"dm_pr": 0.98, "r_pr": 0.85, "s_pr": 0.96}),
    "line 4": Line(("cap", "cus_1", "ext_1"), 0.2, 300, {"r_pr": 0.93}),
    "line 5": Line(("cap", "cus_1", "ext_1"), 0.15, 500, {"dm_pr": 0.98, "s_pr": 0.94}),
    "line 6": Line(("cap", "cus_1", "ext_1"), 0.1, 500, {"r_pr": 0.98, "s_pr": 0.99}),
    "line 7": Line(("cap", "cus_1", "ext_2"), 0.1, 500, {"r_pr": 0.95, "s_pr": 0.98}),
}
# Table 3: the line that each component comes from, and the report's correlation of the net change.
TRIALS = {
    "trial 1": ({"dm_pr": "line 1", "r_pr": "line 1", "s_pr": "line 1"}, -0.10),
    "trial 2": ({"dm_pr": "line 3", "r_pr": "line 4", "s_pr": "line 5"}, -0.03),
    "trial 3": ({"dm_pr": "line 3", "r_pr": "line 6", "s_pr": "line 6"}, 0.70),
    "trial 4": ({"dm_pr": "line 3", "r_pr": "line 7", "s_pr": "line 7"}, 0.38),
}
_REPORTED_TRAINING = {  # Tables 1 and 4
    ("direct", "dl_pr"): 0.47,
    ("trial 3", "dm_pr"): 0.89,
    ("trial 3", "r_pr"): 0.91,
    ("trial 3", "s_pr"): 0.95,
    ("trial 3", "net_pr"): 0.74,
}
# The networks of the two results that the report trusts are also tested forward in time.
ROLLING = {"dl_pr": "direct", **TRIALS["trial 4"][0]}


def splits(line: Line, scheme: str) -> list[tuple[Bools, Bools]]:
    """The years that each fit learns from, and those that it projects."""
    if scheme == "tenth_years":
        return [(line.used & ~line.test, line.used)]
    return [
        (line.used & (refit > YEARS), line.used & ((YEARS - refit) // ROLLING_REFIT == 0))
        for refit in range(ROLLING_FROM, YEARS[-1], ROLLING_REFIT)
    ]


def network_projection(
    known: Floats, targets: Floats, wanted: Floats, line: Line, rng: np.random.Generator
) -> Floats:
    """Inputs and outputs are scaled by their range in the training cases."""
    low, span = known.min(axis=0), np.ptp(known, axis=0)
    known, wanted = (
        np.c_[(2 * (rows - low) - span) / np.where(span > 0, span, np.inf), np.ones(len(rows))]
        for rows in (known, wanted)
    )
    unit = np.ptp(targets) / (1 - 2 * MARGIN)
    hidden, output, _ = train(
        np.ascontiguousarray(known),
        MARGIN + (targets - targets.min()) / unit,
        rng.uniform(-START_RANGE, START_RANGE, (HIDDEN_UNITS, known.shape[1])),
        rng.uniform(-START_RANGE, START_RANGE, HIDDEN_UNITS + 1),
        line.criterion * (1 - 2 * MARGIN),
        line.max_runs,
    )
    signal = 1 / (1 + np.exp(-wanted @ hidden.T)) @ output[:-1] + output[-1]
    return targets.min() + (1 / (1 + np.exp(-signal)) - MARGIN) * unit


def project(
    cases: dict[str, dict[str, Floats]], name: str, output: str, scheme: str, seed: int
) -> Floats:
    """A value for each of YEARS, NaN in those that the scheme does not project."""
    line, rng = LINES[name], np.random.default_rng(seed)
    inputs = np.hstack([cases["inputs"][input_set] for input_set in line.inputs])
    projected, targets = np.full(len(YEARS), np.nan), cases["observed"][output]
    for known, wanted in splits(line, scheme):
        projected[wanted] = network_projection(
            inputs[known], targets[known], inputs[wanted], line, rng
        )
    return projected


def networks() -> list[tuple[str, str, str]]:
    """The line, output and scheme of each."""
    held_out = [(name, out, "tenth_years") for name, line in LINES.items() for out in line.reported]
    return held_out + [(name, output, "rolling") for output, name in ROLLING.items()]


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
