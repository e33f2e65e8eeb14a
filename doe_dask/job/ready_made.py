"""The covariate tables that a job gets by name alone, as in `covariates.distance = true`."""

from copy import deepcopy
from typing import Any

from doe_dask.common.messages import InputError, nearest

_LISTED = {"source": "*", "type": "binary", "absent": 0}
# Despite its name, this file has Gleditsch and Ward's codes: its 970 is Kiribati, not Nauru.
_SURPLUS_FILE = {"file": "cow_sdp_gdp.rda", "unit": "country-year", "codes": "gw"}
_TABLES: dict[str, dict[str, Any]] = {
    "distance": {
        "file": "cow_capitals.rda",
        "unit": "undirected-dyad-year",
        "columns": {"capital_distance": {"transform": "log1p"}},
    },
    "contiguity": {
        "file": "contdird.csv",
        "unit": "directed-dyad-year",
        "columns": {"contiguous": _LISTED},
    },
    "major_power": {
        "file": "majors2024.csv",
        "unit": "country-spell",
        "columns": {"major_power": {**_LISTED, "sign": 1}},
    },
    "allies": {
        "file": "atop_alliance.rda",
        "unit": "directed-dyad-year",
        "columns": {
            "allies_a": {"transform": "log1p", "sign": 1},
            "allies_b": {"transform": "log1p", "sign": -1},
        },
    },
    "gdp": {
        **_SURPLUS_FILE,
        "columns": {"gdp": {"transform": "log", "sign": 1}},
    },
    "sdp": {
        **_SURPLUS_FILE,
        "columns": {"sdp": {"transform": "log1p", "sign": 1}},
    },
}


def ready_made_table(name: str) -> dict[str, Any]:
    """The table as a job would write it out. Most sources end before the capabilities do."""
    if name not in _TABLES:
        raise InputError(
            f"covariates.{name} = true asks for a ready-made covariate, and there is none of that "
            f"name. {nearest(name, _TABLES)}"
        )
    return {"ready_made": name, "carry_forward": True, **deepcopy(_TABLES[name])}


def with_ready_made(document: dict[str, Any]) -> dict[str, Any]:
    """The job's document with each such table written out, so that its keys can be changed."""
    covariates = document.get("covariates")
    if isinstance(covariates, dict):
        named = [name for name, table in covariates.items() if table is True]
        document["covariates"] = covariates | {name: ready_made_table(name) for name in named}
    return document
