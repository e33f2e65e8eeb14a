"""Contests that one side won, and the files at hand that add to a comparison of measures."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.messages import InputError, Listener, RunError
from doe_dask.data import releases
from doe_dask.data.disputes import WINS, dispute_rows, member_rows
from doe_dask.data.downloads import at_hand
from doe_dask.data.releases import CITATIONS
from doe_dask.data.study import Source, Study
from doe_dask.data.tables import Table
from doe_dask.job.schema import Job

LONGEST_GAP = 10  # years over which a state's GDP is filled in from its other years


@dataclass(frozen=True)
class Contests:
    """`table` has a row a contest: `kind`, `contest`, `year`, `end_year` and `a_won`."""

    table: pd.DataFrame
    members: Ints  # (contests, sides, the most of any side): codes by falling CINC, and then 0
    beckley: Floats | None  # for each row of the panel; NaN where it is not known
    major_power: Floats | None  # likewise, 1 or 0
    sources: tuple[Source, ...]


def _decided_events(job: Job, study: Study) -> pd.DataFrame:
    """Like the other kinds, a row for each state in a contest."""
    outcome = np.array(study.outcomes.classes)[study.events["outcome"]]
    events = study.events.assign(a_won=outcome == "win_a")[np.isin(outcome, ["win_a", "win_b"])]
    sides = [events.assign(ccode=events[f"ccode_{side}"], is_a=side == "a") for side in "ab"]
    return pd.concat(sides).assign(kind="events" if job.events else "bilateral")


def _multilateral(disputes: Table, participants: Table, job: Job, study: Study) -> pd.DataFrame:
    events = dispute_rows(disputes, job.data.min_hostility)
    events = events[events["outcome"].isin(WINS) & events["hostile"]]
    events = events[~events["event"].isin(study.events["event"])]
    rows = member_rows(participants).assign(joined=participants.years("styear")).merge(events)
    by_event = rows.groupby("event")
    all_have_sides = by_event["side"].transform("count") == by_event["side"].transform("size")
    rows = rows[all_have_sides & (by_event["ccode"].transform("nunique") > 2)]
    rows = rows[rows["joined"] == rows["year"]]
    a_won = rows["outcome"].map(WINS) == "win_a"
    return rows.assign(kind="multilateral", is_a=rows["side"] == 1, a_won=a_won)


def _wars(table: Table, panel: pd.DataFrame) -> pd.DataFrame:
    """Side A is that of the first initiator listed."""
    rows = pd.DataFrame({name: table.integers(name) for name in ("side", "initiator", "outcome")})
    ended = np.fmax(table.years_or_gaps("EndYear1"), table.years_or_gaps("EndYear2"))
    rows = rows.assign(
        event=table.integers("WarNum"), ccode=table.codes("ccode"), year=table.years("StartYear1")
    )
    rows["end_year"] = np.fmax(ended, rows["year"])
    rows["end_year"] = rows.groupby("event")["end_year"].transform("max").astype(int)
    rows = rows[rows["outcome"].isin([1, 2])]  # winners and losers
    rows = rows[rows["year"] == rows.groupby("event")["year"].transform("min")]
    initiators = rows[rows["initiator"] == 1].drop_duplicates("event")
    rows = rows.merge(initiators[["event", "side", "outcome"]], on="event", suffixes=("", "_a"))
    return rows.assign(
        kind="wars", is_a=rows["side"] == rows["side_a"], a_won=rows["outcome_a"] == 1
    )


def _beckley(table: Table, panel: pd.DataFrame) -> pd.Series:
    """GDP times GDP a head, as a share of the year's total, which is what CINC is."""
    product = pd.Series(table.numbers("pwtrgdp") * table.numbers("mrgdppc"))
    table.refuse(product.to_numpy() <= 0, "pwtrgdp", "times mrgdppc is not above zero")
    logs = product.map(np.log).groupby([table.years("year"), table.codes("ccode")]).mean().unstack()
    logs = logs.reindex(range(panel["year"].min(), panel["year"].max() + 1))
    filled = logs.interpolate(limit=LONGEST_GAP, limit_direction="both").unstack()
    values = np.exp(filled.reindex(pd.MultiIndex.from_frame(panel[["ccode", "year"]])))
    return values / values.groupby(level="year").transform("sum")


def _major_power(table: Table, panel: pd.DataFrame) -> pd.Series:
    ccode, year = (panel[[key]].to_numpy() for key in ("ccode", "year"))
    first, last = table.years("styear"), table.years("endyear")
    listed = ((ccode == table.codes("ccode")) & (year >= first) & (year <= last)).any(axis=1)
    return pd.Series(listed, dtype=float).where(panel["year"].between(first.min(), last.max()))


class Extra(NamedTuple):
    file: str
    adds: str
    read: Callable[[Table, pd.DataFrame], pd.DataFrame | pd.Series]
    release: str = ""
    citation: str = ""


WARS, GDP, MAJOR_POWERS = "evaluation.wars", "evaluation.gdp", "evaluation.major_powers"
_EXTRAS = {
    WARS: Extra(
        "Inter-StateWarData_v4.0.csv", "wars", _wars, "COW inter-state wars", CITATIONS["wars"]
    ),
    GDP: Extra(
        "cw_gdppop.csv", "Beckley's measure", _beckley, "GDP from isard", CITATIONS["Beckley"]
    ),
    MAJOR_POWERS: Extra("majors2024.csv", "the share of major powers", _major_power),
}


def _extras_for(job: Job) -> dict[str, Extra]:
    """Wars are no test of the user's own events, and no one past-only model ranks every year."""
    unwanted = {WARS: job.events, MAJOR_POWERS: job.past_only}
    return {} if job.simulation else {k: v for k, v in _EXTRAS.items() if not unwanted.get(k)}


def what_would_add(job: Job, read: list[Source]) -> list[str]:
    """A sentence for each file that the comparison went without."""
    return [
        f"{extra.file} in the data folder would add {extra.adds}."
        for role, extra in _extras_for(job).items()
        if role not in {source.role for source in read}
    ]


def _line_up(rows: pd.DataFrame, panel: pd.DataFrame) -> tuple[pd.DataFrame, Ints]:
    """`table` and `members`. Both sides must have capabilities, and may share no state."""
    keys = ["kind", "event"]
    rows = rows[[*keys, "year", "end_year", "a_won", "is_a", "ccode"]].drop_duplicates()
    rows = rows.merge(panel[["ccode", "year", "cinc"]])
    by_contest = rows.groupby(keys)
    opposed = by_contest["is_a"].transform("nunique") == 2
    distinct = by_contest["ccode"].transform("nunique") == by_contest["ccode"].transform("size")
    rows = rows[opposed & distinct].sort_values(["cinc", "ccode"], ascending=False)
    contest, place = rows.groupby(keys).ngroup(), rows.groupby([*keys, "is_a"]).cumcount()
    members = np.zeros((contest.max() + 1, 2, place.max() + 1), np.int64)
    members[contest, np.where(rows["is_a"], 0, 1), place] = rows["ccode"]
    table = rows.groupby(keys, as_index=False)[["year", "end_year", "a_won"]].first()
    return table.rename(columns={"event": "contest"}), members


def read_contests(
    job: Job, study: Study, data_dir: str | None, listener: Listener
) -> Contests | None:
    """None if no event has a winner. Nothing is downloaded, and a bad file is only noted."""
    if not study.outcomes.has_winner or (decided := _decided_events(job, study)).empty:
        return None
    kinds, found, sources = [decided], {}, []
    try:
        if study.disputes is not None and study.participants is not None:
            kinds.append(_multilateral(study.disputes, study.participants, job, study))
    except InputError as error:
        listener.notice(f"The comparison of measures goes without multilateral disputes. {error}")
    for role, extra in _extras_for(job).items():
        try:
            if (table := at_hand(extra.file, data_dir)) is not None:
                found[role] = extra.read(table, study.panel)
                named = Source(role, table.name, table.sha256, extra.release, extra.citation)
                sources.append(named if extra.citation else releases.other_source(role, table))
        except (InputError, RunError) as error:
            listener.notice(f"The comparison of measures goes without {extra.adds}. {error}")
    # Only in the years of the events are the job's covariates sure to be known.
    covered = study.panel["year"].between(study.events["year"].min(), study.events["year"].max())
    listed, members = _line_up(pd.concat([*kinds, found.get(WARS)]), study.panel[covered])
    beckley, major = (
        np.where(covered, found[k], np.nan) if k in found else None for k in (GDP, MAJOR_POWERS)
    )
    return Contests(listed, members, beckley, major, tuple(sources))
