"""C5.0 as a scikit-learn classifier."""

from collections import defaultdict
from collections.abc import Sequence
from numbers import Real

import numpy as np
from sklearn.base import clone

from doe_dask.arrays import Bools, Floats, Ints
from doe_dask.learners.base import Learner, Price, Setting, require, require_count
from doe_dask.learners.c50.boost import boost
from doe_dask.learners.c50.committee import Committee
from doe_dask.learners.c50.ranked_rows import RankedRows
from doe_dask.learners.c50.winnow import winnow
from doe_dask.learners.grid import StateGrid


class C50(Learner):
    """
    Quinlan's C5.0, with the defaults and the probabilities of R's C50 package.

    `trials` is the most boosting rounds, `rules` turns each tree into a ruleset, and `winnow`
    drops unhelpful features first. A lower `confidence` prunes harder, and each side of a split
    needs `min_cases`. Nothing is drawn at random, so `random_state` has no effect.

    As in R, rulesets and boosted models can give a class probability zero.
    """

    summary = "Quinlan's C5.0 decision trees or rules, which may be boosted."
    price = Price(0.0009, 0.002, 0.06, "trials", ("trials",), growth=1.3)

    def __init__(
        self,
        trials: int = 1,
        rules: bool = False,
        winnow: bool = False,
        confidence: float = 0.25,
        min_cases: int = 2,
        random_state: int | None = None,
    ) -> None:
        self.trials = trials
        self.rules = rules
        self.winnow = winnow
        self.confidence = confidence
        self.min_cases = min_cases
        self.random_state = random_state

    def check_params(self) -> None:
        require_count("trials", self.trials)
        require_count("min_cases", self.min_cases)
        for name, flag in (("rules", self.rules), ("winnow", self.winnow)):
            require(isinstance(flag, bool | np.bool_), name, "true or false", flag)
        is_share = isinstance(self.confidence, Real) and 0 < float(self.confidence) <= 1
        require(is_share, "confidence", "above 0 and at most 1", self.confidence)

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
        models = [clone(self).set_params(**setting) for setting in settings]
        runs: dict[tuple, list[int]] = defaultdict(list)
        for index, model in enumerate(models):
            model.check_params()
            runs[model.confidence, model.min_cases, model.winnow, model.rules].append(index)
        held_out = np.zeros((len(settings), len(y), y.max() + 1))
        for fold in np.unique(folds):
            test = folds == fold
            classes, codes = np.unique(y[~test], return_inverse=True)
            if len(classes) == 1:
                held_out[:, test, classes[0]] = 1
                continue
            sample = RankedRows.of(X[~test], codes)
            kept_by: dict[tuple, Bools] = {}
            committees: dict[tuple, Committee] = {}
            for (*pruning, winnows, rules), indices in runs.items():
                model, trials = models[indices[0]], [models[index].trials for index in indices]
                if (choice := (*pruning, winnows)) not in kept_by:
                    kept_by[choice] = model._kept(sample)
                kept = kept_by[choice]
                if (run := (*pruning, rules, max(trials), *kept)) not in committees:
                    committees[run] = model._boost(sample.keeping(kept), max(trials))
                shares = committees[run].predict_rows(X[test], trials)
                held_out[np.ix_(np.array(indices), test, classes)] = shares
        return held_out

    def _kept(self, sample: RankedRows) -> Bools:
        if self.winnow:
            return winnow(sample, float(self.confidence), float(self.min_cases))
        return np.ones(len(sample.features), bool)

    def _boost(self, sample: RankedRows, trials: int) -> Committee:
        members = boost(sample, trials, self.rules, float(self.confidence), float(self.min_cases))
        return Committee.of(members, sample)

    def _committee(self) -> Committee:
        return Committee(*(getattr(self, f"{name}_") for name in Committee._fields))
