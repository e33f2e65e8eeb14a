"""
A run's whole ensemble on some years, by grid and row by row.

    python -m benchmarks.grid_scoring RUN [YEAR ...]

Years are evenly spaced, or given after RUN. Both ways score the same cells, imputations included,
and the grid's time also covers the spread and the distance.
"""

import json
import sys
import time
from functools import cache

import numpy as np
from threadpoolctl import threadpool_limits

from doe_dask import open_run
from doe_dask.ensemble.folds import dyad_ids
from doe_dask.ensemble.model import Ensembles, by_row
from doe_dask.ensemble.questions import as_scores
from doe_dask.ensemble.year_scores import YearCells, score_years
from doe_dask.store.codec import unpack


def compare(run, years):
    """CPU seconds by grid and by row, and the largest difference in a score."""
    load = cache(lambda name: unpack(run.read(f"model/{name}.npz")))
    model = load(json.loads(run.read("model/index.json"))[0]["model"])
    world = load(model.world)
    score_years(model, load, world, run.years[:1])  # loads the learners and their kernels
    first = YearCells(world, run.years[0])
    ensembles = Ensembles(model, load)
    ensembles.answers(2, by_row(first.pairs[:2]))
    by_grid = by_rows = difference = 0.0
    for year in years:
        start = time.process_time()
        grid = score_years(model, load, world, [year])[0][0].probabilities
        middle = time.process_time()
        cells = YearCells(world, year)
        answers = ensembles.answers(len(cells.pairs), by_row(cells.pairs))
        dyads = dyad_ids(*world.ccode[[cells.pairs.a, cells.pairs.b]])
        ensembles.hold_out(cells.pairs, dyads, answers)
        means = [answer.mean(axis=0)[cells.position].mean(axis=0) for answer in answers]
        rows = as_scores(model.questions, means)
        by_grid, by_rows = by_grid + middle - start, by_rows + time.process_time() - middle
        difference = max(difference, np.abs(grid - rows).max())
    return by_grid, by_rows, difference


if __name__ == "__main__":
    run = open_run(sys.argv[1])
    years = [int(year) for year in sys.argv[2:]] or run.years[
        len(run.years) // 8 :: len(run.years) // 4
    ]
    with threadpool_limits(1):
        by_grid, by_rows, difference = compare(run, years)
    print(
        f"years {years}: grid {by_grid:.2f} s, rows {by_rows:.2f} s, {by_rows / by_grid:.1f} times"
    )
    print(f"largest difference {difference:.1e}")
