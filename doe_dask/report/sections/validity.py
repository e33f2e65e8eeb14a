"""Whether the scores contain the answer, and whether they rise with power."""

import pandas as pd

from doe_dask.common.messages import listed
from doe_dask.report.blocks import Block, Caution, Section, TableBlock, tabulate
from doe_dask.report.reading import events_noun, model_label
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run
from doe_dask.store.strengths import ENOUGH

# By check: what it measures, the format of its value, what its cases are, and how to read it.
_CHECKS = {
    "prl_at_training_events": (
        "PRL of the scores at the {events} that the models learned from",
        "z.1%",
        "{events}",
        "Far above the super learner's PRL in the summary, it means that the scores contain the "
        "outcomes that they should predict.",
    ),
    "wrong_way_share": (
        "What-ifs that go the wrong way",
        ".1%",
        "what-ifs",
        "One capability of one state is raised, and that state's chance of winning, if the "
        "dispute is decided, falls. This should never happen.",
    ),
    "dwarf_favourite_share": (
        "Dwarfs that are the favourite",
        ".1%",
        "dyad-years",
        "An initiator with at most a hundredth of its target's CINC score is likelier to win than "
        "to lose. This should be rare.",
    ),
    "explained_by_strength": (
        "Share of the log odds of winning that the states' strengths explain",
        ".2%",
        "dyad-years",
        f"Under {ENOUGH:.0%}, who wins depends on the particular pair, and the states' strengths "
        "are only a rough summary of the scores.",
    ),
    "repeated_events": (
        "Rows that seem to repeat an event",
        ",.0f",
        "{events}",
        "They list it in the other direction or in the next year. Such rows are kept together in "
        "every test, since one would give the other away.",
    ),
}


def _guarantee(board: pd.DataFrame) -> Block:
    promise = (
        "more of any capability never lowers a state's chance of winning, if the dispute is decided"
    )
    if "weight_winner" not in board:
        return Caution(
            f"There is no guarantee that {promise}. One model predicts all the outcomes at once "
            "here, and nothing holds it to that."
        )
    entrants = board[(board["role"] == "candidate") & (board["stage"] != "decided")]
    if len(free := entrants.loc[~entrants["monotone"].astype(bool), "candidate"]):
        return Caution(
            f"There is no guarantee that {promise}. These candidates help to say who wins, and are "
            f"not held to it: {listed(map(model_label, free))}."
        )
    return (
        f"It is guaranteed that {promise}, because every candidate that says who wins is built "
        "that way. The chance that the dispute is decided at all may move in either direction, and "
        "so may the plain chance of winning."
    )


def _later_news(run: Run, board: pd.DataFrame) -> list[Block]:
    if run.job.past_only or "weight_decided" not in board:
        return []
    if not len(names := board.loc[board["singles_out_states"].eq(True), "candidate"]):
        return []
    return [
        Caution(
            "The chance of stalemate may carry news of a state's later disputes, which would "
            "mislead a model of onset. These candidates can learn one state's record: "
            f"{listed(map(model_label, names))}."
        )
    ]


def _checks(run: Run) -> TableBlock:
    rows = []
    for check, value, cases in run.table(TableName.VALIDITY)[
        ["check", "value", "cases"]
    ].to_numpy():
        name, spec, unit, reading = (
            text.format(events=events_noun(run)) for text in _CHECKS[check]
        )
        result = "" if pd.isna(value) else format(value, spec)
        if check.endswith("_share") and 0 < value < 0.001:
            result = "under 0.1%"  # rounded to zero, it would read as "never"
        rows.append([name, result, f"{cases:,.0f} {unit}", reading])
    headers = ["Check", "Result", "Among", "How to read it"]
    columns = {header: (header, "") for header in headers}
    return tabulate("Checks on the scores", pd.DataFrame(rows, columns=headers), columns)


def section(run: Run) -> Section | None:
    blocks: list[Block] = []
    if run.has_table(TableName.LEADERBOARD) and run.manifest.outcomes.has_winner:
        board = run.table(TableName.LEADERBOARD)
        blocks += [_guarantee(board), *_later_news(run, board)]
    if run.has_table(TableName.VALIDITY):
        blocks.append(_checks(run))
    return Section("Validity", blocks) if blocks else None
