import numpy as np
from numpy.testing import assert_allclose

from doe_dask.learners.base import StateGrid
from doe_dask.learners.shares import ClassShares


def test_matches_r_row_by_row(r_stack):
    assert_allclose(r_stack.ours(ClassShares()), r_stack.theirs("null"), atol=1e-12)


def test_one_constant_column_gives_the_shares_in_every_cell():
    model = ClassShares().fit(np.zeros((4, 1)), ["b", "a", "b", "b"])
    grid = StateGrid(np.zeros((2, 1)), np.zeros((3, 1)), np.array([False]))
    assert model.predict_proba([[7.0]]).tolist() == [[0.25, 0.75]]
    assert model.predict_grid(grid).tolist() == [[[0.25, 0.75]] * 3] * 2
