"""Back propagation case by case, with the stopping rule of the report's Appendix 4."""

import numpy as np

from doe_dask.arrays import Floats
from doe_dask.compiling import compiled

RATE, SMOOTHING = 1.0, 0.9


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
