"""The covariate tables that a job gets by name alone, as in `covariates.distance = true`."""

import tomllib
from importlib.resources import files
from typing import Any

from doe_dask.common.messages import InputError, nearest


def ready_made_table(name: str) -> dict[str, Any]:
    """The table as a job would write it out. Most sources end before the capabilities do."""
    tables = tomllib.loads(files("doe_dask.job").joinpath("ready_made.toml").read_text("utf-8"))
    if name not in tables:
        raise InputError(
            f"covariates.{name} = true asks for a ready-made covariate, and there is none of that "
            f"name. {nearest(name, tables)}"
        )
    return {"ready_made": name, "carry_forward": True, **tables[name]}


def with_ready_made(document: dict[str, Any]) -> dict[str, Any]:
    """The job's document with each such table written out, so that its keys can be changed."""
    covariates = document.get("covariates")
    if isinstance(covariates, dict):
        named = [name for name, table in covariates.items() if table is True]
        document["covariates"] = covariates | {name: ready_made_table(name) for name in named}
    return document
