"""The algorithms that a job can name."""

from pkgutil import resolve_name

from doe_dask.learners.base import Learner

# By path, so that a task imports only the kernels it runs.
ALGORITHMS = {
    "class_shares": "null:ClassShares",
    "recent_shares": "recent_shares:RecentShares",
    "ordered_logit": "ordered_logit:OrderedLogit",
    "kernel_logit": "kernel_logit:KernelLogit",
    "contest": "contest:Contest",
    "pair_logit": "pair_logit:PairLogit",
    "c50": "c50:C50",
    "svm": "svm.rbf_svm:RbfSvm",
    "knn": "knn:NearestNeighbours",
    "cart": "trees.cart:Cart",
    "forest": "trees.forest:RandomForest",
    "nets": "nets.averaged_nets:AveragedNets",
    "xgboost": "trees.boosting:BoostedTrees",
}


def learner_class(algorithm: str) -> type[Learner]:
    return resolve_name(f"doe_dask.learners.{ALGORITHMS[algorithm]}")


def algorithm_name(learner: Learner) -> str:
    by_class = {path.partition(":")[2]: name for name, path in ALGORITHMS.items()}
    return by_class[type(learner).__name__]
