"""What several sections read from a run, and what they call things."""

import io
from typing import Any

import pandas as pd

from doe_dask.data.study import DISPUTE_OUTCOMES
from doe_dask.report.blocks import Block, Caution, tabulate
from doe_dask.store import layout
from doe_dask.store.columns import shown_classes
from doe_dask.store.run import Run
from doe_dask.store.table_names import TableName

_DISPUTE_LABELS = {"win_a": "A wins", "stalemate": "Stalemate", "win_b": "B wins"}
_MODEL_LABELS = {
    "super_learner": "Super learner",
    "super_learner_corrected": "Super learner, bias-corrected",
    "null_model": "Null model",
    "year_only": "Year only",
    "capability_ratio": "Capability ratio",
    "recent_shares": "Recent class shares",
    "best_candidate": "Best single candidate",
    "other_job": "The other job",
}
SCHEMES = {"random": "Random folds", "dyad": "Folds by dyad", "forward": "Forward in time"}


def model_label(name: str) -> str:
    return _MODEL_LABELS.get(name, name)


def class_labels(run: Run) -> dict[str, str]:
    """By class, in the order of the score columns."""
    names = shown_classes(run.manifest.outcomes)
    return _DISPUTE_LABELS if names == list(_DISPUTE_LABELS) else {name: name for name in names}


def events_noun(run: Run) -> str:
    own = run.job.events or run.manifest.outcomes != DISPUTE_OUTCOMES
    return "events" if own else "disputes"


def has_scores(run: Run) -> bool:
    return any(path.startswith("scores/undirected/") for path in run.files)


def read_parquet(run: Run, name: str, **options: Any) -> pd.DataFrame:
    """Part of a large table: `options` choose its columns and rows."""
    return pd.read_parquet(io.BytesIO(run.read(layout.table_path(name))), **options)


def state_names(run: Run) -> dict[int, str]:
    return {
        int(code): name or abbreviation or f"State {code}"
        for code, abbreviation, name in run.table(TableName.STATES)[
            ["ccode", "abbreviation", "name"]
        ].itertuples(index=False)
    }


def failure_blocks(run: Run, name: str) -> list[Block]:
    failures = run.table(name)
    if failures.empty:
        return []
    columns = {"candidate": ("Candidate", ""), "fits": ("Fits", ",.0f"), "error": ("Error", "")}
    return [
        Caution("Some fits failed. A candidate has no weight in an ensemble in which it failed."),
        tabulate("Failed candidates", failures, columns),
    ]
