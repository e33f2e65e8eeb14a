"""The columns of the score stores, and what each means."""

from dataclasses import dataclass

import pandas as pd

from doe_dask.data.study import Outcomes

_MEANINGS = {"win_a": "A wins", "stalemate": "stalemate", "win_b": "B wins"}


@dataclass(frozen=True)
class ScoreColumn:
    name: str
    dtype: str
    label: str  # at most 80 characters, which is Stata's limit


KEY_COLUMNS = (
    ScoreColumn("ccode_a", "int32", "COW code of state A (the initiator, in directed scores)"),
    ScoreColumn("ccode_b", "int32", "COW code of state B (the target, in directed scores)"),
    ScoreColumn("year", "int32", "Year"),
)
# It follows from two stored columns, so readers compute it.
IF_DECIDED = ScoreColumn("pr_win_a_if_decided", "float64", "Probability: A wins, if either does")


def if_decided(scores: pd.DataFrame) -> pd.Series:
    return scores["pr_win_a"] / (scores["pr_win_a"] + scores["pr_win_b"])


def with_if_decided(scores: pd.DataFrame, outcomes: Outcomes) -> pd.DataFrame:
    """With that column after the other probabilities, if the outcomes have winners."""
    if outcomes.has_winner:
        after = max(j for j, name in enumerate(scores.columns) if name.startswith("pr_")) + 1
        scores.insert(after, IF_DECIDED.name, if_decided(scores))
    return scores


def shown_classes(outcomes: Outcomes) -> list[str]:
    """The classes in the order of the columns: DOE 2.0 puts A's win first."""
    return list(_MEANINGS if set(outcomes.classes) == set(_MEANINGS) else outcomes.classes)


def probability_columns(outcomes: Outcomes) -> list[ScoreColumn]:
    return [
        ScoreColumn(f"pr_{name}", "float64", f"Probability: {_MEANINGS.get(name, name)}")
        for name in shown_classes(outcomes)
    ]


def value_columns(outcomes: Outcomes, *, with_errors: bool = False) -> list[ScoreColumn]:
    """What a new run stores after the keys. Standard errors come with draws."""
    classes = shown_classes(outcomes)
    estimated = [*classes, *(["win_a_if_decided"] if outcomes.has_winner else [])]
    return [
        *probability_columns(outcomes),
        ScoreColumn("imputed", "bool", "An input of this dyad-year was missing and is imputed"),
        ScoreColumn("projected", "bool", "The year is past the data; capabilities are forecast"),
        *(
            ScoreColumn(f"sd_{k}", "float32", f"Standard deviation of pr_{k} across imputations")
            for k in classes
        ),
        ScoreColumn("distance", "float32", "Distance to the nearest training event; over 1 is far"),
        *(
            ScoreColumn(f"se_{k}", "float32", f"Standard error of pr_{k}, from the draws")
            for k in (estimated if with_errors else [])
        ),
    ]
