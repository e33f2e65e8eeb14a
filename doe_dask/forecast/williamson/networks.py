"""The report's networks: what each is given, and how it is trained and tested."""

from dataclasses import dataclass

import numpy as np

from doe_dask.arrays import Bools, Floats
from doe_dask.forecast.williamson.input_sets import YEARS

HIDDEN_UNITS, START_RANGE = 10, 0.5
MARGIN = 0.1  # outputs are scaled into [MARGIN, 1 - MARGIN], which a sigmoid can reach
ROLLING_FROM, ROLLING_REFIT = 1900, 10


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
    from doe_dask.forecast.williamson.backprop_kernel import train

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
