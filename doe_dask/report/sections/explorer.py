"""The paper's Figure 2, for any two states that the reader picks."""

from typing import Any

import numpy as np
import pandas as pd

from doe_dask.report import packing
from doe_dask.report.blocks import Block, Caution, Chart, Explorer, Section
from doe_dask.report.pair_figure import pair_figure
from doe_dask.report.plotting import COLOURS, DASHES
from doe_dask.report.reading import class_labels, events_noun, has_scores, state_names
from doe_dask.store.run import Run
from doe_dask.store.table_names import TableName

USA_AND_RUSSIA = [2, 365]


def _first_pair(exists: pd.DataFrame) -> list[int] | None:
    """The paper's pair, or else the leading states that share a year."""
    if set(USA_AND_RUSSIA) <= set(exists) and exists[USA_AND_RUSSIA].all(axis=1).any():
        return USA_AND_RUSSIA
    for state in exists:
        others = exists[exists[state]].drop(columns=state).any()
        if others.any():
            return [int(state), int(others.idxmax())]
    return None


def _ratio_model(run: Run, shown: list[str]) -> dict[str, Any] | None:
    """Table 2. `columns` places its classes, lowest first, among those shown."""
    if not run.has_table(TableName.CAPABILITY_RATIO):
        return None
    slope, *cutpoints = run.table(TableName.CAPABILITY_RATIO)["estimate"].tolist()
    seen = np.array(run.manifest.outcomes.classes)[run.table(TableName.OUTCOMES)["count"] > 0]
    return {"slope": slope, "cutpoints": cutpoints, "columns": [shown.index(k) for k in seen]}


def _settings(run: Run, states: list[int], pair: list[int]) -> dict[str, Any]:
    labels, names, outcomes = class_labels(run), state_names(run), run.manifest.outcomes
    shown = list(labels)
    mirrored = dict(zip(outcomes.classes, outcomes.mirror, strict=True))
    return {
        "states": sorted(([code, names[code]] for code in states), key=lambda each: each[::-1]),
        "pair": pair,
        "labels": list(labels.values()),
        "mirror": [shown.index(outcomes.classes[mirrored[name]]) for name in shown],
        "ratio": _ratio_model(run, shown),
        "simulated": run.manifest.simulated,
        "colours": COLOURS,
        "dashes": DASHES,
        "unit": packing.UNIT,
        "imputed": packing.IMPUTED,
        "projected": packing.PROJECTED,
    }


def _introduction(run: Run, has_ratio: bool) -> str:
    text = (
        "Pick two states. The scores are undirected, so each state is as likely to initiate, and "
        "are rounded here to four decimals. A break in a line is a time when one of the two was "
        "not a state."
    )
    if past_only := run.job.past_only:
        text += f" A jump in a year divisible by {past_only.refit} may only be the refit."
    if has_ratio:
        text += " Beside the scores is what the capability ratio predicts, by the model of Table 2."
    if has_ratio and past_only:
        text += f" Unlike the scores, that model was fitted on the {events_noun(run)} of all years."
    return text


def section(run: Run) -> Section | None:
    if not has_scores(run):
        return None
    exists = packing.presence(run, packing.ranked_states(run))
    exists = exists.loc[:, exists.any()]
    states = packing.states_that_fit(exists, len(class_labels(run)))
    if (pair := _first_pair(exists[states])) is None:
        return None
    settings, years = _settings(run, states, pair), list(packing.packed_years(run, states))
    blocks: list[Block] = [_introduction(run, settings["ratio"] is not None)]
    if len(states) < exists.shape[1]:
        blocks.append(
            Caution(
                f"To keep this page small, it holds {len(states):,} of the {exists.shape[1]:,} "
                f"states: those in the most {events_noun(run)}. “doe show” gives any pair."
            )
        )
    note = "The pair shown first is also saved as"
    figure = Chart("pair", "Figure 2", note, pair_figure(settings, years), on_page=False)
    return Section("Explore the scores", [*blocks, Explorer(settings, years), figure])
