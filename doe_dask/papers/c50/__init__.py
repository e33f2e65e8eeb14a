"""Quinlan's C5.0 as a classifier of continuous features: trees, rules, boosting and winnowing."""

from collections.abc import Sequence

import numpy as np

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.common.compiling import compiled
from doe_dask.learners.base import Learner, Price, Setting, StateGrid
from doe_dask.learners.settings import (
    Count,
    Flag,
    Fraction,
    fold_by_fold,
    group_settings,
    with_settings,
)
from doe_dask.papers.c50.committee import Committee
from doe_dask.papers.c50.grow_kernel import FEATURE, START
from doe_dask.papers.c50.member import CommitteeMember, bits_of_tests, leaves_of, rules_of
from doe_dask.papers.c50.rules_kernel import trace_paths
from doe_dask.papers.c50.tree import PrunedTree, RankedRows, WeightedGrower, prune_globally

# Beyond this many rows, the lightest are left out of growing, though not of pruning.
_TRIM_ABOVE = 4001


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


def winnow(sample: RankedRows, confidence: float, min_cases: float) -> Bools:
    """Keep the features that the tree splits on, unless it does better without them."""
    training, held_out = _halves(sample.y)

    def trial(part: RankedRows) -> tuple[Bools, PrunedTree]:
        grower = WeightedGrower(
            part, np.ones(len(part.y)), max(min_cases / 2, 2.0), confidence, -1.0
        )
        nodes = grower.grow(training)
        split_on = np.isin(np.arange(len(part.features)), _features_of(nodes))
        return split_on, grower.prune(nodes, training, regrow=True)

    split_on, tree = trial(sample)
    errors = _errors(tree, sample, held_out)
    harmful = np.zeros_like(split_on)
    for feature in _features_of(tree.nodes):
        harmful[feature] = _errors(tree, sample, held_out, unknown=feature) < errors
    if harmful.any():
        rest = sample.keeping(~harmful)
        if _errors(trial(rest)[1], rest, held_out) <= errors:
            return split_on & ~harmful
    return split_on


def _halves(y: Ints) -> tuple[Ints, Ints]:
    """Each class's rows go to the two halves in turn."""
    first = np.zeros(len(y), bool)
    for label in np.unique(y):
        first[np.flatnonzero(y == label)[::2]] = True
    training = np.flatnonzero(first)[: len(y) // 2]
    return training, np.setdiff1d(np.arange(len(y)), training, assume_unique=True)


def _features_of(nodes: Ints) -> Ints:
    features = nodes[trace_paths(nodes)[0], FEATURE]
    return np.unique(features[features >= 0])


def _errors(tree: PrunedTree, sample: RankedRows, rows: Ints, unknown: int = -1) -> int:
    """At a test of the `unknown` feature a row takes both branches, in the training shares."""
    sizes, ranks = tree.counts.sum(axis=1), sample.ranks[:, rows]
    scores = np.zeros((sample.n_classes, len(rows)))
    pending = [(0, np.ones(len(rows)))]
    while pending:
        node, share = pending.pop()
        feature, cut, left, right = tree.nodes[node, :START].tolist()
        if feature < 0:
            scores += (tree.counts[node] / sizes[node])[:, None] * share
        elif feature == unknown:
            pending += [(child, share * (sizes[child] / sizes[node])) for child in (left, right)]
        else:
            share = share * (share >= 0.01)
            above = share * (ranks[feature] > cut)
            pending += [(left, share - above), (right, above)]
    return int((scores.argmax(axis=0) != sample.y[rows]).sum())


@with_settings
class C50(Learner):
    """
    Quinlan's C5.0, with the defaults and the probabilities of R's C50 package.

    `trials` is the most boosting rounds, `rules` turns each tree into a ruleset, and `winnow`
    drops unhelpful features first. A lower `confidence` prunes harder, and each side of a split
    needs `min_cases`. Nothing is drawn at random, so `random_state` has no effect.

    As in R, rulesets and boosted models can give a class probability zero.
    """

    summary = "The decision trees or rules of Quinlan's C5.0, which may be boosted."
    price = Price(8e-4, 0.002, 0.06, "trials", ("trials",), setup=5e-5, growth=1.3)

    trials: Count = 1
    rules: Flag = False
    winnow: Flag = False
    confidence: Fraction = 0.25
    min_cases: Count = 2
    random_state: int | None = None

    def _fit(self, X: Floats, y: Ints) -> None:
        sample = RankedRows.of(X, y)
        self.kept_ = self._kept(sample)
        for name, array in self._boost(sample.keeping(self.kept_), self.trials)._asdict().items():
            setattr(self, f"{name}_", array)

    def _predict(self, X: Floats) -> Floats:
        return self._committee().predict_rows(X, [self.trials])[0]

    def _predict_grid(self, grid: StateGrid) -> Floats:
        return self._committee().predict_grid(grid, self.trials)

    def tuning_predictions(
        self, X: Floats, y: Ints, settings: Sequence[Setting], folds: Ints
    ) -> Floats:
        """
        Settings that differ only in `trials` share the longest run, as they do in caret.

        A shorter run would give up on hopeless rows sooner, so between one trial and the most
        these predictions are near those of separate fits, not equal to them.
        """
        groups = group_settings(self, settings, free=["trials"])

        def predict(X: Floats, y: Ints, held_out: Floats) -> Floats:
            sample = RankedRows.of(X, y)
            shares = np.empty((len(settings), len(held_out), sample.n_classes))
            kept_by: dict[tuple, Bools] = {}
            committees: dict[tuple, Committee] = {}
            for group in groups:
                model, trials = group[min(group)], [model.trials for model in group.values()]
                pruning = model.confidence, model.min_cases
                if (choice := (*pruning, model.winnow)) not in kept_by:
                    kept_by[choice] = model._kept(sample)
                kept = kept_by[choice]
                if (run := (*pruning, model.rules, max(trials), *kept)) not in committees:
                    committees[run] = model._boost(sample.keeping(kept), max(trials))
                shares[list(group)] = committees[run].predict_rows(held_out, trials)
            return shares

        return fold_by_fold(predict, len(settings), X, y, folds)

    def _kept(self, sample: RankedRows) -> Bools:
        if self.winnow:
            return winnow(sample, float(self.confidence), float(self.min_cases))
        return np.ones(len(sample.features), bool)

    def _boost(self, sample: RankedRows, trials: int) -> Committee:
        members = boost(sample, trials, self.rules, float(self.confidence), float(self.min_cases))
        return Committee.of(members, sample)

    def _committee(self) -> Committee:
        return Committee(*(getattr(self, f"{name}_") for name in Committee._fields))
