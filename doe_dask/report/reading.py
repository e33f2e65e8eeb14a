"""What several sections read from a run, and what they call things."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats, Ints
from doe_dask.data.events import class_names
from doe_dask.data.states import search_names
from doe_dask.data.study import DISPUTE_OUTCOMES
from doe_dask.report.blocks import Block, Caution, tabulate
from doe_dask.scores.names import model_names, variable_name, with_code
from doe_dask.store import layout
from doe_dask.store.columns import shown_classes
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run
from doe_dask.store.score_files import parquet_frame
from doe_dask.validation.verdicts import critical_value

_DISPUTE_LABELS = {"win_a": "Initiator wins", "stalemate": "Stalemate", "win_b": "Target wins"}
PAPER = "Carroll and Kenkel (2016)"  # the working paper, whose numbering the captions cite
SCHEMES = {"random": "Random folds", "dyad": "Folds by dyad", "forward": "Forward in time"}


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def coded_names(run: Run) -> dict[str, str]:
    """Each model's plain name, with the one that the run's tables have for it."""
    return {code: with_code(plain, code) for code, plain in model_names(run.job).items()}


def coded_variables(run: Run, names: pd.Series) -> list[str]:
    return [with_code(variable_name(name, run.job), name) for name in names.astype(str)]


def class_labels(run: Run) -> dict[str, str]:
    """By class, in the order of the score columns."""
    names = shown_classes(run.manifest.outcomes)
    if names == list(_DISPUTE_LABELS):
        return _DISPUTE_LABELS
    listed = [str(label) for label in (run.job.events and run.job.events.classes) or ()]
    as_written = dict(zip(class_names(listed), listed, strict=True))
    return {name: as_written.get(name, name.replace("_", " ")) for name in names}


def errors_to_a_side(run: Run) -> float:
    """Of a 95% interval. Student's t, since the standard errors rest on few draws."""
    return round(critical_value(1, max(1, run.job.scoring.draws - 1)), 2)


def events_noun(run: Run) -> str:
    return "events" if run.job.events or run.manifest.outcomes != DISPUTE_OUTCOMES else "disputes"


def models_events(run: Run) -> bool:
    """A folder may hold only forecasts of capabilities, or Williamson's networks."""
    return bool(set(run.manifest.parts) - {"forecast", "williamson"})


def has_scores(run: Run) -> bool:
    return any(path.startswith("scores/undirected/") for path in run.files)


def read_parquet(run: Run, name: str, **options: Any) -> pd.DataFrame:
    """Part of a large table: `options` choose its columns and rows."""
    return parquet_frame(run.read(layout.table_path(name)), **options)


def three_digits(values: Floats) -> Floats:
    """A page gets passed on, which COW's data may not be. So it holds them only roughly."""
    return np.array([float(f"{value:.3g}") for value in values.tolist()])


def data_terms(run: Run) -> str:
    said = "The data on capabilities are rounded to three digits."
    releases = [i.release for i in run.manifest.all_inputs if i.role == "data.capabilities"]
    return said + any(release.startswith("NMC") for release in releases) * (
        " They are the Correlates of War project's, which asks to be cited and forbids commercial "
        "use of its data, and passing them on. Get them from correlatesofwar.org."
    )


def state_names(states: pd.DataFrame) -> dict[int, str]:
    return {
        code: next(iter(names), f"State {code}") for code, names in search_names(states).items()
    }


def state_choices(run: Run, states: pd.DataFrame, codes: list[int]) -> list[dict[str, Any]]:
    """What a picker on the page shows of each of these states, and finds it by."""
    names, abbreviations = state_names(states), states.set_index("ccode")["abbreviation"]
    called = search_names(states)
    table = TableName.OBSERVED if run.has_table(TableName.OBSERVED) else TableName.FORECAST_OBSERVED
    years = read_parquet(run, table, columns=["ccode", "year"]).groupby("ccode")["year"]
    return [
        {
            "code": code,
            "name": names[code],
            "abbreviation": abbreviations[code],
            "aliases": [name for name in called[code][1:] if name != abbreviations[code]],
            "spells": [[spell[0], spell[-1]] for spell in spells(years.get_group(code))],
        }
        for code in sorted(codes, key=lambda code: (names[code].casefold(), code))
    ]


def spells(years: Iterable[int]) -> list[Ints]:
    """The runs of consecutive years."""
    ordered = np.sort(list(years))
    return np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1) if len(ordered) else []


def failure_blocks(run: Run, name: str) -> list[Block]:
    if not run.has_table(name) or (failures := run.table(name)).empty:
        return []
    failures["candidate"] = failures["candidate"].replace(coded_names(run))
    columns = {"candidate": ("Candidate", ""), "fits": ("Fits", ",.0f"), "error": ("Error", "")}
    return [
        Caution("Some fits failed. A candidate has no weight in an ensemble in which it failed."),
        tabulate("Failed candidates", failures, columns),
    ]
