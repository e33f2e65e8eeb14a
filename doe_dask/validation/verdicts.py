"""What a run's numbers allow one to say. The terminal and the report both say it from here."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from doe_dask.common.messages import listed
from doe_dask.data.study import COMPONENTS
from doe_dask.ensemble.questions import is_dispute
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run
from doe_dask.store.strengths import ENOUGH, EXPLAINED, strength_notice

CONFIDENCE = 0.95
FEW_DECIDED = 50
MOST_LEAKAGE = 0.03  # of PRL; scores that are held out stay within 0.02 of the cross-validation's
MOST_DWARFS = 0.05
_WITHOUT_STATES = ("constant", "year", "trend")


def critical_value(tests: int = 1, df: float = np.inf) -> float:
    """In standard errors, half the width of so many intervals that all hold, by Bonferroni."""
    return float(stdtrit(df, 1 - (1 - CONFIDENCE) / 2 / tests))


def clear_leader(estimates: pd.Series, errors: pd.Series, df: float = np.inf) -> str | None:
    """
    The label of the largest estimate, if its gap to every other is clear of zero.

    A gap's error is taken as the sum of the two errors, which no correlation can exceed.
    """
    if estimates.count() < 2:
        return None
    top = estimates.idxmax()
    gaps, bounds = (estimates[top] - estimates).drop(top), (errors[top] + errors).drop(top)
    return str(top) if (gaps > critical_value(1, df) * bounds).all() else None


class Verdict(NamedTuple):
    passed: bool | None  # None: a figure, which tests nothing in this kind of run
    claim: str
    evidence: str


def _share(value: float) -> str:
    return "Under 0.1%" if 0 < value < 0.001 else f"{value:.1%}"  # zero would read as "never"


def _leakage(run: Run, value: float, cases: int) -> Verdict:
    said = f"The scores cut the log loss by {value:z.1%} at the {cases:,} events"
    if run.job.past_only:
        return Verdict(None, "Each year is scored from its past", f"{said} of the scored years.")
    held_out = run.table(TableName.LEADERBOARD).set_index("candidate")["prl"]["super_learner"]
    passed = bool(value <= held_out + MOST_LEAKAGE)
    said += f" that the models learned from, against {held_out:z.1%} in cross-validation."
    if passed and run.job.seen == "all":  # a small gap does not undo what the models saw
        return Verdict(None, "The scores are not held out", said)
    claim = "No sign of leakage" if passed else "The scores contain their own outcomes"
    return Verdict(passed, claim, f"{said} The limit is {100 * MOST_LEAKAGE:.0f} points more.")


def _verdict(run: Run, check: str, value: float, cases: int) -> Verdict:
    if check == "prl_at_training_events":
        return _leakage(run, value, cases)
    if check == "wrong_way_share":
        passed, claims = value == 0, ("More power did not hurt", "More power can hurt")
        evidence = (
            f"{_share(value)} of {cases:,} what-ifs that double a capability lower that state's "
            "chance of being the winner. None should."
        )
    elif check == "dwarf_favourite_share":
        passed = value < MOST_DWARFS
        claims = "Far weaker states are seldom favoured", "Far weaker states are often favoured"
        evidence = (
            f"{_share(value)} of {cases:,} initiators with at most a hundredth of their target's "
            f"CINC are likelier to win than to lose. The limit is {MOST_DWARFS:.0%}."
        )
    elif check == EXPLAINED:
        passed = value >= ENOUGH
        claims = "One ranking of states sums up the scores", "Strength is only a rough summary"
        evidence = f"{strength_notice(run)} The least allowed is {ENOUGH:.0%}."
    else:
        passed, claims = value == 0, ("No event is listed twice", "Some events seem to be repeated")
        evidence = (
            f"{value:,.0f} of {cases:,} rows give the outcome of another row of the same pair, in "
            "the same or an adjoining year. Such rows share a fold, but each is counted."
        )
    return Verdict(passed, claims[not passed], evidence)


def verdicts(run: Run) -> list[Verdict]:
    """One for each row of the validity table."""
    if not run.has_table(TableName.VALIDITY):
        return []
    rows = run.table(TableName.VALIDITY)[["check", "value", "cases"]].dropna()
    return [_verdict(run, *row) for row in rows.itertuples(index=False)]


def skill_warnings(run: Run) -> list[str]:
    """By the cross-validation, or else by every scheme of an evaluation."""
    models = {TableName.LEADERBOARD: "candidate", TableName.EVALUATION: "model"}
    ensembles = ["super_learner_corrected", "super_learner"]
    for (name, key), ensemble in zip(models.items(), ensembles, strict=True):
        if run.has_table(name) and run.table(name).set_index(key)["prl"][[ensemble]].max() <= 0:
            return [
                "NO SKILL: the ensemble does not beat the null model, which gives every pair the "
                "same chances. Do not rely on these scores. More events, as from more years, may "
                "help."
            ]
    return []


def few_winners(decided: int) -> list[str]:
    said = f"Only {decided} of the events had a winner, so little is known of who wins."
    return [said] if decided < FEW_DECIDED else []


def library_warnings(not_monotone: Sequence[str], singling: Sequence[str]) -> Iterator[str]:
    def some(names: Sequence[str]) -> str:
        return listed([*names[:4], f"{len(names) - 4} more"] if len(names) > 4 else names)

    if not_monotone:
        yield (
            f"Not monotone: with {some(not_monotone)}, more power can lower a state's chance of "
            "being the winner. That cannot happen in the job 'latest'."
        )
    if singling:
        yield (
            f"State records: {some(singling)} can learn one state's record, so its later disputes "
            "with others can reach its chances of stalemate, and mislead a model of onset. The "
            "job 'latest' has no such model."
        )


def model_warnings(run: Run, names: Mapping[str, str] = {}) -> list[str]:
    """Of the candidates that have weight in any refit, by their `names` if they have one."""
    outcomes = run.manifest.outcomes
    if not (run.has_table(TableName.WEIGHTS) and outcomes.has_winner):
        return []
    used = run.table(TableName.WEIGHTS).query("weight > 0").drop_duplicates("candidate")
    if "monotone" not in used:  # format 1, none of whose algorithms had these safeguards
        blind = used["features"].isin(_WITHOUT_STATES)
        used = used.assign(monotone=blind, singles_out_states=~blind)
    called = used["candidate"].map(lambda name: names.get(name, name))
    foresees = is_dispute(outcomes) and run.job.seen != "past"
    counts = run.table(TableName.OUTCOMES).set_index("outcome")["count"]
    return [
        *few_winners(counts["win_a"] + counts["win_b"]),
        *library_warnings(
            list(called[~used["monotone"].astype(bool)]),
            list(called[used["singles_out_states"].astype(bool) & foresees]),
        ),
    ]


def importance_of(run: Run) -> tuple[pd.DataFrame, str]:
    """The table, with intervals that all hold at once, and a sentence on its baseline."""
    table = run.table(TableName.IMPORTANCE)
    if "increase_low" not in table:  # an older folder, which does not say how many pairs it had
        rise, margin = table["loss_increase"], critical_value(len(table)) * table["se"]
        table = table.assign(increase_low=rise - margin, increase_high=rise + margin)
    groups = run.job.importance.groups
    table["members"] = [set(groups.get(str(name), [name])) for name in table["variable"]]
    inputs = "every input"
    if set().union(*table["members"]) & {*COMPONENTS, "capabilities"}:
        inputs += " but CINC, which would hand back any capability that is dropped"
    loss = table["full_loss"].iloc[0]
    return table, f"The baseline has {inputs}. Its log loss is {loss:.4f}."
