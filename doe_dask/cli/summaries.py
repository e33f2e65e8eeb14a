"""What the commands print."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from doe_dask.common.messages import counted, stage_title
from doe_dask.data.contests import what_would_add
from doe_dask.scores.descriptions import wrap
from doe_dask.scores.names import UNITS, variable_name, with_code
from doe_dask.store.layout import SIMULATED_NOTICE, TableName
from doe_dask.store.run import Run
from doe_dask.validation.verdicts import (
    importance_of,
    library_warnings,
    model_warnings,
    skill_warnings,
    verdicts,
)

if TYPE_CHECKING:
    from doe_dask.api.explaining import Explanation


def text_table(table: pd.DataFrame, digits: int = 3) -> str:
    return table.to_string(index=False, na_rep="", float_format=f"{{:.{digits}f}}".format)


def _listed(title: str, items: Iterable[str]) -> list[str]:
    lines = [f"  {item}" for item in items]
    return [title, *lines] if lines else []


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} CPU-seconds"
    return (
        f"{seconds / 3600:.1f} CPU-hours" if seconds > 5400 else f"{seconds / 60:.0f} CPU-minutes"
    )


def _some(items: Sequence[Any], most: int = 8) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def _covariate(row: dict[str, Any]) -> list[str]:
    """A row of `Study.coverage`, in words."""
    years = f", {row['first_year']} to {row['last_year']}" if row["last_year"] else ""
    years += f", then frozen to {row['carried_to']}" if row["carried_to"] else ""
    values = _some(row["levels"]) or f"{row['minimum']:g} to {row['maximum']:g}"
    lists = {
        "rows left out": row["left_out"],
        "codes that the capabilities lack": row["unmatched_codes"],
        "long gaps, which are imputed": row["long_gaps"],
    }
    return [
        f"{row['column']} (covariates.{row['table']}, {row['unit']}{years})",
        f"  values: {values}; {row['share_missing']:.1%} missing",
        f"  rows matched: {row['rows_matched']:,} of {row['rows']:,}",
        *(f"  {title}: {_some(items)}" for title, items in lists.items() if items),
    ]


def _repeats(count: int) -> list[str]:
    said = (
        f"Repeated events: {counted(count, 'row gives', 'rows give')} the outcome of another row "
        "of the same pair, in the same or an adjoining year. Such rows always share a fold, but "
        "each is counted."
    )
    return [said] if count else []


def check_summary(check: dict[str, Any]) -> str:
    outcomes = ", ".join(f"{name} {count:,}" for name, count in check["outcomes"].items())
    steps = (f"{stage_title(stage)}: {counted(n, 'task')}" for stage, n in check["tasks"].items())
    inputs = (
        f"{read['role']}: {read['file']}" + (f" ({read['release']})" if read["release"] else "")
        for read in check["inputs"]
    )
    lines = [
        *([SIMULATED_NOTICE] if check["simulated"] else []),
        *_listed("Inputs:", inputs),
        f"Disputes: {check['disputes']:,} ({outcomes})",
        *_listed("Left out:", (f"{n:,}: {reason}" for reason, n in check["left_out"].items())),
        *_repeats(check["repeated_events"]),
        *_listed("Covariates:", (line for row in check["covariates"] for line in _covariate(row))),
        *_listed("Notes:", check["notes"]),
        "Directed dyad-years: {:,}, from {} to {}".format(check["dyad_years"], *check["years"]),
        f"Candidates: {check['candidates']}",
        *library_warnings(check["not_monotone"], check["singling_out_states"]),
        *_listed("Steps:", steps),
        f"Estimated time: {_duration(check['estimated_cpu_seconds'])}",
        f"Estimated memory: {check['estimated_worker_bytes'] / 1e9:.1f} GB a worker",
        *_listed("Please cite:", check["cite"]),
    ]
    return "\n".join(lines)


def _summary(run: Run, failures: str, body: list[str]) -> str:
    failed = run.table(failures).itertuples()
    lines = [
        *([SIMULATED_NOTICE] if run.manifest.simulated else []),
        *body,
        *_listed(
            "Failed, so given no weight:",
            (f"{f.candidate} ({counted(f.fits, 'fit')}): {f.error}" for f in failed),
        ),
        *_listed("Please cite:", run.manifest.citations),
        "",
        f"Results are in {run.store}; start with report.html.",
    ]
    return "\n".join(lines)


def _validity(run: Run) -> list[str]:
    words = {True: "Passed. ", False: "FAILED. ", None: ""}
    checks = (f"{words[v.passed]}{v.claim}.\n    {v.evidence}" for v in verdicts(run))
    return [run.manifest.hold_out_notice, *_listed("Validity:", checks), *model_warnings(run)]


def _skill(run: Run) -> list[str]:
    """The finding with which the report opens, and the gains behind it."""
    from doe_dask.report.blocks import Bullets  # slow to import, like all of the report
    from doe_dask.report.sections.headline import summary_skill

    finding, blocks = summary_skill(run)
    gains = (gain for block in blocks if isinstance(block, Bullets) for gain in block.items)
    return ["", wrap(f"{finding.word}. {finding.text}"), *map(wrap, gains), ""]


def run_summary(run: Run) -> str:
    board = run.table(TableName.LEADERBOARD)
    prl = board.set_index("candidate")["prl"]
    members = board[board["role"] == "candidate"]
    left_out = sum(run.manifest.left_out.values())
    weights = list(members.filter(regex="^weight_")) or ["weight"]
    body = [
        "The candidate models, with their cross-validated log loss and their weight in the scores:",
        text_table(members[["candidate", "cv_loss", "prl", *weights]]),
        "",
        f"Disputes: {run.table(TableName.OUTCOMES)['count'].sum():,} used, {left_out:,} left out "
        "(`doe check` gives the reasons).",
        "Proportional reduction in log loss (PRL) against the null model:",
        f"  {prl['super_learner_corrected']:6.3f}  super learner, bias-corrected",
        f"  {prl['super_learner']:6.3f}  super learner, on the predictions that chose its weights "
        "(optimistic)",
        f"  {prl['year_only']:6.3f}  a model that sees only the year, out of fold",
        "`doe evaluate` gives the super learner's out-of-sample figure.",
    ]
    if run.job.past_only:
        body.append("These are the figures of the last refit; tables/weights.csv has them all.")
    body += [*_skill(run), *_validity(run)]
    if run.job.scoring.universe:
        draws = f", with {run.job.scoring.draws} draws" if run.job.scoring.draws else ""
        body.append(
            f"Scores cover {run.years[0]} to {run.years[-1]}{draws}. Their id is {run.scores_id}."
        )
    return _summary(run, TableName.FAILURES, body + skill_warnings(run))


def _contests(run: Run) -> list[str]:
    if not run.has_table(TableName.EVALUATION_CONTESTS):
        return []
    table = run.table(TableName.EVALUATION_CONTESTS).drop(columns="simulated", errors="ignore")
    shares = table.groupby("measure", sort=False).first().get("major_share", pd.Series())
    return [
        "",
        "Who wins? Each measure is fitted to the same events, without the contests it predicts.",
        text_table(table.drop(columns="major_share", errors="ignore")),
        "A negative loss_less_* is in favour of the row's measure. Errors are clustered by pair.",
        *_listed(
            "Major powers among the top places:", (f"{v:4.0%}  {k}" for k, v in shares.items())
        ),
        *what_would_add(run.job, run.manifest.all_inputs),
    ]


def evaluation_summary(run: Run) -> str:
    table = run.table(TableName.EVALUATION)
    hidden = ["prl_min", "prl_max", "events", "simulated"]
    body = [
        text_table(table.drop(columns=hidden, errors="ignore"), digits=4),
        "",
        "Every figure is out of sample. ensemble_gain is a model's loss less the ensemble's;",
        "standard errors are clustered by dyad.",
        *(
            ["loss_winner is the mean over decided disputes only."]
            if "loss_winner" in table
            else []
        ),
        *_contests(run),
        *_skill(run),
        *skill_warnings(run),
    ]
    return _summary(run, TableName.EVALUATION_FAILURES, body)


def importance_summary(run: Run) -> str:
    table, baseline = importance_of(run)
    shown = table[["variable", "side", "loss_increase", "se", "increase_low", "increase_high"]]
    clear = table.loc[table["increase_low"] > 0, "variable"].astype(str).unique()
    body = [
        text_table(shown, digits=4),
        "",
        "The rise in nested log loss without the variable. The intervals are 95% for all the rows",
        "together, and are clustered by dyad.",
        baseline,
        f"A clear rise: {', '.join(clear)}." if len(clear) else "No variable shows a clear rise.",
    ]
    return _summary(run, TableName.IMPORTANCE_FAILURES, body)


def screen_summary(run: Run) -> str:
    table = run.table(TableName.SCREEN)[["covariates", "scheme", "gain", "gain_low", "gain_high"]]
    helps = table.loc[table["gain_low"] > 0, "covariates"].unique()
    body = [
        text_table(table, digits=4),
        "",
        "The gain is the log loss that the covariates save on each held-out event. The intervals",
        "are 95% for all the rows of a scheme together, so they allow for the number of tables.",
        f"A clear gain: {', '.join(helps)}." if len(helps) else "No table shows a clear gain.",
    ]
    return _summary(run, TableName.SCREEN_FAILURES, body)


def _amount(value: float | str, imputed: bool) -> str:
    if not isinstance(value, str):
        value = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return value + ("*" if imputed else " ")


def _reasons(run: Run, found: "Explanation") -> str:
    inputs = {name: found.parts[name] for name in found.values}
    total, largest = sum(inputs.values()), max(inputs, key=lambda name: abs(inputs[name]))
    said = [
        f"{subject} {'A' if part > 0 else 'B'} by {abs(part):.2f}."
        for subject, part in (
            ("Together, the inputs favour", total),
            (f"{variable_name(largest, run.job)} counts most, and favours", inputs[largest]),
            (f"Starting the dispute, in {found.year}, favours", found.parts["initiator"]),
        )
        if abs(part) >= 0.005
    ]
    return " ".join(said)


def explanation_summary(run: Run, found: "Explanation", order: str) -> str:
    names = [*sorted(found.values, key=lambda name: -abs(found.parts[name])), "initiator"]
    # Rounding the running total makes the printed parts add up too.
    parts = np.diff(np.cumsum([0, *(found.parts[name] for name in names)]).round(3))
    rows = []
    for name, part in zip(names, parts, strict=True):
        values, imputed = found.values.get(name, {}), found.imputed.get(name, [])
        cells = {side.upper(): _amount(value, side in imputed) for side, value in values.items()}
        label = with_code(variable_name(name, run.job), name)
        rows.append({"": label, **cells, "PART": f"{part:+z.3f}"})
    table = pd.DataFrame([*rows, {"": "Log odds", "PART": f"{found.log_odds:+z.3f}"}])
    table = table[[name for name in ("", "A", "B", "PAIR", "PART") if name in table]]
    table[""] = table[""].str.ljust(table[""].str.len().max())
    units = ", ".join(f"{name} of {unit}" for name, unit in UNITS.items())
    error = f" (standard error {found.se:.3f})" if found.se is not None else ""
    lines = [
        *([SIMULATED_NOTICE] if run.manifest.simulated else []),
        f"A is {found.a}, and B is {found.b}, in {found.year}.",
        order,
        run.manifest.hold_out_notice,
        f"If the dispute is decided, A's chance is {found.pr_win_a_if_decided:.3f}{error}.",
        "",
        text_table(table.rename(columns=str.capitalize)),
        *(["* Imputed or forecast: the median of its copies."] if found.imputed else []),
        wrap(f"Capabilities are in COW's units, which are thousands: {units}."),
        "",
        wrap(f"A positive part favours A. {_reasons(run, found)}"),
    ]
    return "\n".join(lines)
