"""
The algorithms that a job can name, and what a run folder stores of each.

The stored names are the folder's format. One that comes later goes into `added`, with the value
under which older folders predict as they did. Any other change needs a migration.
"""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any, NamedTuple

from doe_dask.learners.base import Learner


class Algorithm(NamedTuple):
    path: str  # of its class, so that a task imports only the kernels it runs
    settings: str
    fitted: str  # beside `classes_` and `n_features_in_`, which every learner has
    added: Mapping[str, Any] = {}

    @property
    def stored(self) -> list[str]:
        return [*f"{self.settings} n_features_in_ classes_ {self.fitted}".split(), *self.added]


_TREES = "most_nodes_ values_ roots_ feature_ threshold_ splits_"
ALGORITHMS = {
    "class_shares": Algorithm("learners.shares:ClassShares", "", "shares_"),
    "recent_shares": Algorithm(
        "learners.shares:RecentShares", "half_life prior same_year", "years_ counts_"
    ),
    "ordered_logit": Algorithm(
        "learners.ordered_logit:OrderedLogit", "", "coef_ cutpoints_ cutpoints_se_ coef_se_"
    ),
    "kernel_logit": Algorithm(
        "learners.kernel_logit:KernelLogit",
        "local sharpness linear roles",
        "centre_ scale_ year_range_ order_ rows_ years_ offsets_ dual_",
    ),
    "contest": Algorithm(
        "learners.contest:Contest",
        "ridge lean pieces roles signs twins",
        "edges_ first_year_ slopes_ year_effects_",
        {"eras": 1, "knots_": None, "middles_": None, "level_": None},
    ),
    "pair_logit": Algorithm(
        "learners.pair_logit:PairLogit",
        "ridge free_ridge refits roles signs twins",
        "first_year_ refit_years_ levels_ slopes_ year_effects_",
    ),
    "c50": Algorithm(
        "papers.c50:C50",
        "trials rules winnow confidence min_cases random_state",
        "kept_ member_start_ default_ rule_start_ label_ support_ cover_ test_ threshold_",
    ),
    "svm": Algorithm(
        "papers.svm:RbfSvm",
        "sigma C random_state",
        "centre_ scale_ intercepts_ sigmoids_ support_columns_ dual_coef_",
    ),
    "knn": Algorithm(
        "learners.knn:NearestNeighbours", "k", "centre_ scale_ columns_ class_starts_"
    ),
    "cart": Algorithm(
        "learners.trees.cart:Cart",
        "max_depth cp min_split min_leaf tune_by_splits",
        f"commonest_ {_TREES}",
    ),
    "forest": Algorithm(
        "learners.trees.forest:RandomForest",
        "n_trees mtry min_leaf smoothing out_of_bag random_state",
        f"commonest_ {_TREES}",
    ),
    "nets": Algorithm(
        "learners.nets:AveragedNets",
        "size decay n_nets max_iter random_state",
        "n_iter_ mean_ scale_ hidden_weights_ hidden_biases_ output_weights_",
    ),
    "xgboost": Algorithm(
        "learners.trees.boosting:BoostedTrees",
        "n_rounds max_depth learning_rate min_child_weight subsample colsample reg_lambda "
        "monotone signs random_state",
        f"intercept_ {_TREES}",
    ),
}
IMPORTED = Algorithm("learners.imported:Imported", "estimator standardise", "model_")


def learner_class(algorithm: str) -> type[Learner]:
    return resolve_name(f"doe_dask.{ALGORITHMS[algorithm].path}")


def algorithm_name(learner: Learner) -> str:
    by_class = {known.path.partition(":")[2]: name for name, known in ALGORITHMS.items()}
    return by_class[type(learner).__name__]
