"""C5.0's boosting: wrong rows gain equal weight, and hopeless rows leave in the second half."""

import numpy as np

from doe_dask.learners.c50.boost_kernel import review, reweigh
from doe_dask.learners.c50.grow_kernel import FEATURE
from doe_dask.learners.c50.member import CommitteeMember, bits_of_tests, leaves_of, rules_of
from doe_dask.learners.c50.prune_kernel import prune_globally
from doe_dask.learners.c50.ranked_rows import RankedRows
from doe_dask.learners.c50.tree import WeightedGrower

# Beyond this many rows, the lightest are left out of growing, though not of pruning.
_TRIM_ABOVE = 4001


def boost(
    sample: RankedRows, trials: int, rules: bool, confidence: float, min_cases: float
) -> list[CommitteeMember]:
    """Up to `trials` members; fewer once one is nearly perfect, or useless."""
    y, n = sample.y, len(sample.y)
    mdl_share = min(1.0, max(0.0, (n // sample.n_classes - 500) / 500))
    weight, votes = np.ones(n), np.zeros((n, sample.n_classes))
    every_row, lightest, leaves_per_case = np.arange(n), 1.0, np.inf
    rows = every_row
    members: list[CommitteeMember] = []
    for trial in range(trials):
        grower = WeightedGrower(sample, weight, min_cases, confidence, mdl_share, leaves_per_case)
        tree = grower.prune(grower.grow(rows), every_row, regrow=trial == 0)
        errors = prune_globally(tree.nodes, tree.counts, n)
        if trial == 0:
            leaves_per_case = 1.1 * len(leaves_of(tree).label) / n
            test_bits = bits_of_tests(tree, grower)
        member = rules_of(tree, errors, grower, test_bits) if rules else leaves_of(tree)
        members.append(member)
        if trial == trials - 1:
            break

        reach = float(trials - 1 - trial) if trial + 1 > trials / 2 else np.inf
        right, wrong, n_wrong, n_rows = review(
            votes, weight, y, member.predicted, member.sureness, reach
        )
        if wrong < 0.1:
            break
        is_trivial = tree.nodes[0, FEATURE] < 0 or not len(member.label)
        if (trial and is_trivial) or wrong >= 0.49 * n_rows:
            return members[: max(trial, 1)]
        # The wrong rows move halfway from their share of the weight to one half.
        moved, scale = 0.25 * (right - wrong), n_rows / (right + wrong)
        reweigh(weight, y, member.predicted, 1 - moved / right, moved / n_wrong, scale)
        lightest *= scale * (1 - moved / right)
        trim = n > _TRIM_ABOVE and lightest <= 0.2
        rows = np.flatnonzero(weight > (lightest + 1e-3 if trim else 0))
    return members
