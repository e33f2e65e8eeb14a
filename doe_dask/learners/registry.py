"""The algorithms that a job can name."""

from pkgutil import resolve_name

from doe_dask.learners.base import Learner

# By path, so that a task imports only the kernels it runs.
ALGORITHMS = {
    "class_shares": "learners.null:ClassShares",
    "recent_shares": "learners.recent_shares:RecentShares",
    "ordered_logit": "learners.ordered_logit:OrderedLogit",
    "kernel_logit": "learners.kernel_logit:KernelLogit",
    "contest": "learners.contest:Contest",
    "pair_logit": "learners.pair_logit:PairLogit",
    "c50": "papers.c50:C50",
    "svm": "papers.svm:RbfSvm",
    "knn": "learners.knn:NearestNeighbours",
    "cart": "learners.trees.cart:Cart",
    "forest": "learners.trees.forest:RandomForest",
    "nets": "learners.nets:AveragedNets",
    "xgboost": "learners.trees.boosting:BoostedTrees",
}


def learner_class(algorithm: str) -> type[Learner]:
    return resolve_name(f"doe_dask.{ALGORITHMS[algorithm]}")


def algorithm_name(learner: Learner) -> str:
    by_class = {path.partition(":")[2]: name for name, path in ALGORITHMS.items()}
    return by_class[type(learner).__name__]
