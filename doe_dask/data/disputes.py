"""Militarized Interstate Disputes: the sample of one-on-one disputes with a clear outcome."""

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools
from doe_dask.data.exclusions import (
    are_many,
    leave_out,
    require_capabilities,
    require_two_classes,
    year_reasons,
)
from doe_dask.data.study import COW_MISSING, DISPUTE_OUTCOMES
from doe_dask.data.tables.table import Table, first_of_each_key
from doe_dask.job.input_schema import Data

_ID = ("dispnum3", "dispnum")
WINS = {1: "win_a", 2: "win_b", 3: "win_b", 4: "win_a"}  # victory for A, for B; yield by A, by B
_CLASSES = {**WINS, 5: "stalemate"}
_POSITIONS = {code: DISPUTE_OUTCOMES.classes.index(name) for code, name in _CLASSES.items()}


def read_disputes(
    disputes: Table, participants: Table, panel: pd.DataFrame, data: Data
) -> tuple[pd.DataFrame, dict[str, int], list[str]]:
    """The training events by dispute number, the disputes left out by reason, and any warning."""
    _require_same_disputes(disputes, participants)
    crowded = "more than one state on a side"
    if data.sample == "originators":
        participants = participants.where(_originators(participants))
        crowded += " from the first day"
    events, members = dispute_rows(disputes, data.min_hostility), member_rows(participants)
    sides = members.groupby(["event", "side"])["ccode"].agg(["nunique", "first"]).unstack("side")
    sides = sides.reindex(
        index=events["event"], columns=pd.MultiIndex.from_product([["nunique", "first"], [1, 0]])
    )
    states = sides["nunique"].to_numpy(float)
    events[["ccode_a", "ccode_b"]] = sides["first"].fillna(0).to_numpy(np.int64)
    unknown_side = events["event"].isin(members["event"][members["side"].isna()]).to_numpy()
    years = events["year"].to_numpy()
    reasons = {
        "a participant's side is missing": unknown_side,
        "no state on one side": np.isnan(states).any(axis=1),
        crowded: (states > 1).any(axis=1),
        "the same state on both sides": (events["ccode_a"] == events["ccode_b"]).to_numpy(),
        "outcome is missing": events["outcome"].isna().to_numpy(),
        "outcome is not a victory, yield or stalemate": ~np.isin(events["outcome"], list(_CLASSES)),
        "hostility is missing or below data.min_hostility": ~events["hostile"].to_numpy(),
        **year_reasons(years, panel, data.years),
    }
    usable, left_out = leave_out(disputes.name, reasons)
    in_any_year, _ = leave_out(disputes.name, reasons | year_reasons(years, panel, None))
    decided = np.isin(events["outcome"], list(WINS))
    notes = _sharp_cut(int((decided & usable).sum()), int((decided & in_any_year).sum()))
    events = events[usable].reset_index(drop=True)
    events["outcome"] = events["outcome"].map(_POSITIONS)
    require_two_classes(disputes.name, events["outcome"].to_numpy())

    year = members["event"].map(events.set_index("event")["year"])
    used = year.notna().to_numpy()
    require_capabilities(participants.where(used), "ccode", year[used].to_numpy(np.int64), panel)
    return events[["event", "ccode_a", "ccode_b", "year", "end_year", "outcome"]], left_out, notes


def _sharp_cut(kept: int, decided: int) -> list[str]:
    said = (
        f"data.years keeps only {kept:,} of the {decided:,} decided disputes, from which the "
        "models learn who wins. If a covariate's years set that limit, it may cost more than the "
        "covariate adds."
    )
    return [said] if kept < decided / 2 else []


def dispute_rows(table: Table, min_hostility: int) -> pd.DataFrame:
    identifier = table.column(*_ID)
    event, year, end = table.integers(identifier), table.years("styear"), table.years("endyear")
    table.refuse(end < year, "endyear", "is before the year in which the dispute starts")
    outcome = table.numbers("outcome", missing=COW_MISSING)
    unknown = ~np.isin(outcome, range(1, 10)) & ~np.isnan(outcome)
    table.refuse(unknown, "outcome", "is not one of COW's outcome codes, 1 to 9 and -9")
    values = [year, end, outcome]
    rows = first_of_each_key(table, event, values, [identifier, "styear", "endyear", "outcome"])
    events = pd.DataFrame({"event": event, "year": year, "end_year": end, "outcome": outcome})
    events["hostile"] = min_hostility == 1 or table.numbers("hostlev") >= min_hostility
    return events.iloc[rows].reset_index(drop=True)


def _originators(table: Table) -> Bools:
    original = table.numbers("orig", required=True)
    table.refuse(~np.isin(original, (0, 1)), "orig", "is neither 1 (originator) nor 0 (joiner)")
    return np.asarray(original == 1)


def member_rows(table: Table) -> pd.DataFrame:
    side = table.numbers("sidea", missing=COW_MISSING)
    stray = ~np.isin(side, (0, 1)) & ~np.isnan(side)
    if are_many(stray):
        table.refuse(stray, "sidea", "is neither 1 (A) nor 0 (B)")
    side = np.where(stray, np.nan, side)
    event = table.integers(table.column(*_ID))
    return pd.DataFrame({"event": event, "ccode": table.codes("ccode"), "side": side})


def _require_same_disputes(disputes: Table, participants: Table) -> None:
    for one, other in ((disputes, participants), (participants, disputes)):
        column = one.column(*_ID)
        one.refuse(
            ~np.isin(one.integers(column), other.integers(other.column(*_ID))),
            column,
            f"is a dispute that {other.name} lacks. The two files must be whole and of one release",
        )
