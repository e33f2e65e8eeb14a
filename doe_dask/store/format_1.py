"""What a run folder of format 1 leaves unsaid. It describes a release, so it never changes."""

import re
from typing import Any

from doe_dask.data.study import Outcomes
from doe_dask.store.columns import ScoreColumn

_MEANINGS = {"win_a": "A wins", "stalemate": "stalemate", "win_b": "B wins"}

# It kept no list of its report's files, or of its fan charts.
REPORT_FILES = re.compile(
    r"report\.html|figures/doe_(calibration|evaluation|evaluation_calibration|forecast|importance"
    r"|imputed_series|pair|predictions|ternary|weights|williamson_[12])\.(png|pdf)"
)
FAN_CHARTS = re.compile(r"figures/forecast_\d+\.(png|pdf)")


def _columns(outcomes: Outcomes) -> list[ScoreColumn]:
    classes = _MEANINGS if set(outcomes.classes) == set(_MEANINGS) else outcomes.classes
    return [
        *(
            ScoreColumn(f"pr_{k}", "float64", f"Probability: {_MEANINGS.get(k, k)}")
            for k in classes
        ),
        ScoreColumn("imputed", "bool", "An input of this dyad-year was missing and is imputed"),
        ScoreColumn("projected", "bool", "The year is past the data; capabilities are forecast"),
        *(
            ScoreColumn(f"sd_{k}", "float32", f"Standard deviation of pr_{k} across imputations")
            for k in classes
        ),
        ScoreColumn("distance", "float32", "Distance to the nearest training event; over 1 is far"),
    ]


def complete_manifest(document: dict[str, Any]) -> None:
    """Add what format 2 records. Any new key whose default is not format 1's way belongs here."""
    for holder in filter(None, (document, document.get("against"))):
        holder["job"]["scoring"] |= {"hold_out": "none", "draws": 0}
    document["columns"] = _columns(Outcomes(**document["outcomes"]))
