"""Gradient-boosted trees: trained by XGBoost, stored and scored as plain arrays."""

import json
from collections.abc import Sequence
from math import inf
from numbers import Real
from typing import Any

import numpy as np

from doe_dask.common.arrays import Floats, Ints
from doe_dask.learners.base import Price, Setting, require, require_count
from doe_dask.learners.trees.tree_learner import Tree, TreeLearner, group_settings


class BoostedTrees(TreeLearner):
    """
    Softmax boosting from the class shares, with one tree for each class in each round.

    The settings are XGBoost's; `colsample` is the fraction of the features that a tree may use.
    With `monotone` there must be two classes, and the higher moves as `signs` says: a job fills
    that in with "+", "-" or "0" for each column.
    """

    summary = "Small decision trees, each of which corrects those before it."
    price = Price(0.0011, 0.002, 0.05, "n_rounds", ("n_rounds",), growth=0.6)

    def __init__(
        self,
        n_rounds: int = 200,
        max_depth: int = 3,
        learning_rate: float = 0.05,
        min_child_weight: float = 1.0,
        subsample: float = 1.0,
        colsample: float = 1.0,
        reg_lambda: float = 1.0,
        monotone: bool = False,
        signs: str | None = None,
        random_state: int | None = None,
    ) -> None:
        self.n_rounds = n_rounds
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.min_child_weight = min_child_weight
        self.subsample = subsample
        self.colsample = colsample
        self.reg_lambda = reg_lambda
        self.monotone = monotone
        self.signs = signs
        self.random_state = random_state

    def check_params(self) -> None:
        _require_xgboost()
        require_count("n_rounds", self.n_rounds)
        require_count("max_depth", self.max_depth)
        for name in ("learning_rate", "subsample", "colsample"):
            given = getattr(self, name)
            valid = isinstance(given, Real) and 0 < float(given) <= 1
            require(valid, name, "a number above 0 and at most 1", given)
        for name in ("min_child_weight", "reg_lambda"):
            given = getattr(self, name)
            valid = isinstance(given, Real) and 0 <= float(given) < inf
            require(valid, name, "a number of at least 0", given)
        require(isinstance(self.monotone, bool), "monotone", "true or false", self.monotone)
        if self.random_state is not None:
            require_count("random_state", self.random_state, least=0)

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
        return xgboost.train(params, data, self.n_rounds)

    def _fit(self, X: Floats, y: Ints) -> None:
        model = json.loads(self._train(X, y).save_raw("json"))["learner"]["gradient_booster"][
            "model"
        ]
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
        held_out = np.zeros((len(settings), len(y), y.max() + 1))
        groups = group_settings(self, settings, free=["n_rounds"])
        for fold in np.unique(folds):
            test = folds == fold
            present, codes = np.unique(y[~test], return_inverse=True)
            if len(present) == 1:
                held_out[:, test, present[0]] = 1.0
                continue
            start = np.tile(_log_shares(codes), (test.sum(), 1))
            rows = xgboost.DMatrix(X[test], base_margin=start, nthread=1)
            for group in groups:
                longest = max(group.values(), key=lambda model: model.n_rounds)
                booster = longest._train(X[~test], codes)
                for index, model in group.items():
                    shares = booster.predict(rows, iteration_range=(0, model.n_rounds))
                    held_out[index][np.ix_(test, present)] = shares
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
