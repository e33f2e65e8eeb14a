"""Gradient-boosted trees: trained by XGBoost, stored and scored as plain arrays."""

import json
from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from doe_dask.common.arrays import Floats, Ints
from doe_dask.learners.base import Price, Setting, require
from doe_dask.learners.settings import (
    Count,
    Flag,
    Fraction,
    NotNegative,
    Seed,
    fold_by_fold,
    group_settings,
    with_settings,
)
from doe_dask.learners.trees.tree_learner import Tree, TreeLearner


@with_settings
class BoostedTrees(TreeLearner):
    """
    Softmax boosting from the class shares, with one tree for each class in each round.

    The settings are XGBoost's; `colsample` is the fraction of the features that a tree may use.
    With `monotone` there must be two classes, and the higher moves as `signs` says: a job fills
    that in with "+", "-" or "0" for each column.
    """

    summary = "Small decision trees, each of which corrects those before it."
    price = Price(1.6e-4, 5e-4, 0.02, "n_rounds", ("n_rounds",), setup=4.5e-4, widening=0.35)

    n_rounds: Count = 200
    max_depth: Count = 3
    learning_rate: Fraction = 0.05
    min_child_weight: NotNegative = 1.0
    subsample: Fraction = 1.0
    colsample: Fraction = 1.0
    reg_lambda: NotNegative = 1.0
    monotone: Flag = False
    signs: str | None = None
    random_state: Seed = None

    def check_params(self) -> None:
        _require_xgboost()
        super().check_params()

    def keeps_signs(self) -> bool:
        return self.monotone

    def _train(self, X: Floats, y: Ints) -> Any:
        """An XGBoost booster whose margins are to be added to the log class shares."""
        import xgboost

        start = _log_shares(y)
        params = {
            "objective": "multi:softprob",
            "num_class": len(start),
            "tree_method": "hist",
            "max_depth": self.max_depth,
            "learning_rate": self.learning_rate,
            "min_child_weight": self.min_child_weight,
            "subsample": self.subsample,
            "colsample_bytree": self.colsample,
            "reg_lambda": self.reg_lambda,
            "seed": int(np.random.SeedSequence(self.random_state).generate_state(1)[0]),
            "nthread": 1,
        }
        if self.monotone:
            require(len(start) == 2, "the classes of monotone trees", "two", len(start))
            signs = tuple("-0+".index(sign) - 1 for sign in self.signs or "0" * X.shape[1])
            params |= {
                "objective": "binary:logistic",
                "num_class": 1,
                "monotone_constraints": signs,
            }
            start = np.diff(start)
        data = xgboost.DMatrix(X, y, base_margin=np.tile(start, (len(y), 1)), nthread=1)
        booster = xgboost.Booster(params, [data])  # `xgboost.train` would end by copying it
        for number in range(self.n_rounds):
            booster.update(data, number)
        return booster

    def _fit(self, X: Floats, y: Ints) -> None:
        saved = json.loads(self._train(X, y).save_raw("json"))
        model = saved["learner"]["gradient_booster"]["model"]
        self.intercept_ = _log_shares(y)
        trees = []
        for nodes, code in zip(model["trees"], model["tree_info"], strict=True):
            tree, offset = _read_tree(nodes, code + self.monotone, len(self.classes_))
            trees.append(tree)
            self.intercept_[code + self.monotone] += offset
        self._store(trees)

    def _link(self, sums: Floats) -> Floats:
        margins = (sums.T + self.intercept_).T
        odds = np.exp(margins - margins.max(axis=0))
        return np.stack(list(odds / odds.sum(axis=0)), axis=-1)

    def tuning_predictions(
        self, X: Floats, y: Ints, settings: Sequence[Setting], folds: Ints
    ) -> Floats:
        import xgboost

        if any(model.monotone for model in self.variants(settings)):
            return super().tuning_predictions(X, y, settings, folds)
        groups = group_settings(self, settings, free=["n_rounds"])

        def predict(X: Floats, y: Ints, held_out: Floats) -> list[Floats]:
            start, shares = np.tile(_log_shares(y), (len(held_out), 1)), {}
            rows = xgboost.DMatrix(held_out, base_margin=start, nthread=1)
            for group in groups:
                booster = max(group.values(), key=lambda model: model.n_rounds)._train(X, y)
                for index, model in group.items():
                    shares[index] = booster.predict(rows, iteration_range=(0, model.n_rounds))
            return [shares[index] for index in range(len(settings))]

        held_out = fold_by_fold(predict, len(settings), X, y, folds)
        return held_out / held_out.sum(axis=2, keepdims=True)


def _require_xgboost() -> None:
    """Before any fit, or the run would go on without this candidate and give other scores."""
    try:
        import xgboost  # noqa: F401
    except (ImportError, ValueError) as error:  # XGBoost's own error is a ValueError
        raise ValueError(
            "XGBoost cannot be loaded. On a Mac, run `brew install libomp`, or install doe-dask "
            "with Python 3.12 or later. Elsewhere, importing xgboost in Python shows the cause."
        ) from error


def _log_shares(y: Ints) -> Floats:
    return np.log(np.bincount(y) / len(y))


def _read_tree(nodes: dict[str, Any], code: int, n_classes: int) -> tuple[Tree, float]:
    """One of XGBoost's trees, less the value of its heaviest leaf, which then needs no scoring."""
    left = np.maximum(nodes["left_children"], 0)
    numbers = np.array(nodes["split_conditions"], np.float32)  # a leaf's is its value
    offset = float(numbers[np.where(left == 0, nodes["sum_hessian"], -1).argmax()])
    values = np.zeros((len(left), n_classes))
    values[:, code] = numbers.astype(np.float64) - offset
    return Tree(np.array(nodes["split_indices"]), _last_below(numbers), left, values), offset


def _last_below(limits: Floats) -> Floats:
    """The greatest float64 that rounds to a float32 below each limit, which XGBoost sends left."""
    halfway = (np.nextafter(limits, np.float32(-inf)).astype(np.float64) + limits) / 2
    return np.where(halfway.astype(np.float32) < limits, halfway, np.nextafter(halfway, -inf))
