"""The columns of the score stores, and what each means."""

from dataclasses import dataclass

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


def shown_classes(outcomes: Outcomes) -> list[str]:
    """The classes in the order of the columns: DOE 2.0 puts A's win first."""
    return list(_MEANINGS if set(outcomes.classes) == set(_MEANINGS) else outcomes.classes)


def value_columns(outcomes: Outcomes) -> list[ScoreColumn]:
    meanings = {name: _MEANINGS.get(name, name) for name in shown_classes(outcomes)}
    return [
        *(ScoreColumn(f"pr_{k}", "float64", f"Probability: {v}") for k, v in meanings.items()),
        ScoreColumn("imputed", "bool", "An input of this dyad-year was missing and is imputed"),
        ScoreColumn("projected", "bool", "The year is past the data; capabilities are forecast"),
        *(
            ScoreColumn(f"sd_{k}", "float32", f"Standard deviation of pr_{k} across imputations")
            for k in meanings
        ),
        ScoreColumn("distance", "float32", "Distance to the nearest training event; over 1 is far"),
    ]
