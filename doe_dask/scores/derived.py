"""The functions of the scores that regressions usually take."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from doe_dask.arrays import Floats
from doe_dask.data.study import Outcomes
from doe_dask.scores.sides import mirrored_names, probability_names
from doe_dask.store.columns import IF_DECIDED, if_decided

Term = tuple[str, str, Floats]  # name, label, values


def _opposites(outcomes: Outcomes) -> dict[str, tuple[str, str]]:
    """Each two classes that swap with the sides, by the words that their names share."""
    names, mirrors = probability_names(outcomes), mirrored_names(outcomes)
    pairs = [(a, mirrors[a]) for a in names if names.index(a) < names.index(mirrors[a])]
    stems = ["_".join(word for word in a.split("_") if word in b.split("_")) for a, b in pairs]
    if len(set(stems)) < len(stems):
        stems = [f"{a}_{b.removeprefix('pr_')}" for a, b in pairs]
    return dict(zip(stems, pairs, strict=True))


def derived_terms(scores: pd.DataFrame, outcomes: Outcomes) -> Iterator[Term]:
    """The least, greatest and absolute difference do not depend on which side is called A."""
    logged = {name: scores[name].to_numpy() for name in probability_names(outcomes)}
    for stem, (a, b) in _opposites(outcomes).items():
        logged[f"{stem}_min"] = np.minimum(logged[a], logged[b])
        logged[f"{stem}_max"] = np.maximum(logged[a], logged[b])
        yield f"{stem}_min", f"Lesser of {a}, {b}", logged[f"{stem}_min"]
        yield f"{stem}_max", f"Greater of {a}, {b}", logged[f"{stem}_max"]
        yield f"{stem}_absdiff", f"|{a} - {b}|", np.abs(logged[a] - logged[b])
    for name, values in logged.items():
        yield f"log_{name}", f"Natural log of {name}", np.log(values)
    if outcomes.has_winner:
        yield IF_DECIDED.name, IF_DECIDED.label, if_decided(scores).to_numpy()
        # An undirected model needs it for the favourite, whichever side that is.
        lesser, greater = np.sort(scores[["pr_win_a", "pr_win_b"]].to_numpy()).T
        yield (
            "pr_win_max_if_decided",
            "The favourite wins, if either does",
            greater / (lesser + greater),
        )
        yield "log_pr_win_ratio", "Natural log of pr_win_max / pr_win_min", np.log(greater / lesser)
