"""What boosting learns from one trial's verdicts on the training rows."""

from doe_dask.arrays import Floats, Ints
from doe_dask.compiling import compiled


@compiled()
def review(
    votes: Floats, weight: Floats, y: Ints, predicted: Ints, sureness: Floats, reach: float
) -> tuple[float, float, int, int]:
    """
    Count the trial's votes, and take all weight from rows whose class trails by more than `reach`.
    Of the rows that remain, gives the weight right, the weight wrong, the number wrong and of all.
    """
    right = wrong = 0.0
    n_wrong = n_rows = 0
    for row in range(len(y)):
        votes[row, predicted[row]] += sureness[row]
        for c in range(votes.shape[1]):
            if votes[row, c] > votes[row, y[row]] + reach:
                weight[row] = 0.0
        if weight[row] > 0:
            missed = predicted[row] != y[row]
            right += weight[row] * (not missed)
            wrong += weight[row] * missed
            n_wrong += missed
            n_rows += 1
    return right, wrong, n_wrong, n_rows


@compiled()
def reweigh(
    weight: Floats, y: Ints, predicted: Ints, shrink: float, raise_by: float, scale: float
) -> None:
    for row in range(len(y)):
        if weight[row] > 0:
            if predicted[row] == y[row]:
                weight[row] = max(1e-3, scale * shrink * weight[row])
            else:
                weight[row] = scale * (weight[row] + raise_by)
