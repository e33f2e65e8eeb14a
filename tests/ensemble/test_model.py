import numpy as np
import pytest

from doe_dask.data.study import Outcomes
from doe_dask.ensemble.model import Ensembles, Member, Model
from doe_dask.learners.contest import Contest
from doe_dask.learners.ordered_logit import OrderedLogit
from doe_dask.learners.shares import ClassShares


@pytest.mark.parametrize("kind", [ClassShares, OrderedLogit, Contest])
def test_ensembles_are_the_weighted_sums_of_their_members(kind):
    """Even if several have the very same fit, or one of the fits saw a single class."""
    rng = np.random.default_rng(0)
    X, outcomes = rng.normal(size=(60, 2)), Outcomes(("a", "b", "c"), True, (2, 1, 0))
    fits = {name: kind().fit(X, rng.integers(int(name), size=60)) for name in ("1", "2", "3", "03")}
    weights = [{"3": 0.5, "03": 0.5}, {"1": 0.2, "2": 0.8}, {"3": 0.7, "1": 0.3}]
    members = [Member(n, "x", m, w, n) for m, some in enumerate(weights) for n, w in some.items()]
    ensembles = Ensembles(Model(outcomes, {"x": ()}, tuple(members), None, ""), fits.__getitem__)
    [found] = ensembles.answers(60, lambda _: lambda batch: map(batch.predict_rows, (X[:7], X[7:])))
    expected = np.zeros((3, 60, 3))
    for member in members:
        fit = fits[member.learner]
        expected[member.imputation][:, fit.classes_] += member.weight * fit.predict_proba(X)
    np.testing.assert_allclose(found, expected, atol=1e-12)
