import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from doe_dask.ensemble.folds import grouped_folds, random_folds

labels = st.lists(st.integers(0, 12), min_size=20, max_size=200).map(np.array)


@given(labels, st.integers(2, 10), st.integers(0, 99))
def test_random_folds_deal_each_class_evenly(y, n_folds, seed):
    folds = random_folds(y, n_folds, seed)
    for rows in (np.ones(len(y), bool), *(y == label for label in set(y))):
        assert np.ptp(np.bincount(folds[rows], minlength=n_folds)) <= 1


@given(labels, st.integers(2, 10), st.integers(0, 99))
def test_no_group_is_split(groups, n_folds, seed):
    folds = grouped_folds(groups, n_folds, seed)
    assert all(len(set(folds[groups == group])) == 1 for group in set(groups))
    assert len(set(folds)) == min(n_folds, len(set(groups)))
