"""The commands that bring scores to a study: `doe export`, `merge`, `compare` and `archive`."""

import json
import re
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

import doe_dask
from doe_dask.cli.options import (
    AsJson,
    Cluster,
    Codes,
    Data,
    Directed,
    OutTable,
    Overwrite,
    RunFolder,
    Scores,
    Sharing,
    Workers,
    refuse_more_tables,
    text_option,
)
from doe_dask.common.messages import InputError, counted, without_credentials

if TYPE_CHECKING:
    from doe_dask.scores.descriptions import Written
    from doe_dask.scores.merge import Merged

app = typer.Typer()

OutFile = Annotated[str, Option(metavar="FILE", help="Ends in .csv, .dta or .parquet.")]
RowOrder = Annotated[
    bool | None,
    Option("--directed/--undirected", help="Whether the first state of a row is the initiator."),
]
Lag = Annotated[
    list[int] | None,
    Option("--lag", metavar="K", help="Give year t the scores of t - K, as NAME_lagK; repeatable."),
]
Lead = Annotated[
    list[int] | None,
    Option(
        "--lead", metavar="K", help="Give year t the scores of t + K, as NAME_leadK; repeatable."
    ),
]
ByState = Annotated[bool, Option("--states", help="A state-year a row, with its strength.")]
Strength = Annotated[bool, Option("--strength", help="Add strength_a, _b, _min and _max.")]
Capabilities = Annotated[bool, Option("--capabilities", help="Add CINC and its usual ratios.")]
Years = Annotated[str | None, Option(metavar="FIRST-LAST", help="Only these years.")]
Initiator = Annotated[
    str | None,
    Option(metavar="P|COLUMN", help="Undirected: the chance that A initiates; by default 0.5."),
]
KeyA = Annotated[str | None, Option(metavar="COLUMN", help="The column of A's code.")]
KeyB = Annotated[str | None, Option(metavar="COLUMN", help="The column of B's code.")]
KeyYear = Annotated[str | None, Option(metavar="COLUMN", help="The column of the year.")]
Details = Annotated[bool, Option("--details", help="Add se_*, sd_*, distance and the like.")]
Draws = Annotated[bool, Option("--draws", help="Also write a file for each draw, in NAME_draws/.")]
FirstDraws = Annotated[int | None, Option(metavar="N", min=1, help="Like --draws, but only N.")]
Relevant = Annotated[
    Literal["flag", "keep"] | None,
    Option(help="Flag politically relevant dyads, or keep only those."),
]


def _year_range(text: str) -> range:
    if not (found := re.fullmatch(r"(\d{4})(?:[-:](\d{4}))?", text.strip())):
        raise InputError(f"--years takes a year or a range such as 1946-2000, not {text!r}.")
    return range(int(found[1]), int(found[2] or found[1]) + 1)


def _given(context: typer.Context, *but: str) -> dict[str, Any]:
    """What the user gave. The options have the names of the Python functions' parameters."""
    given: dict[str, Any] = {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in context.params.items()
        if name not in but and context.get_parameter_source(name).name != "DEFAULT"  # type: ignore[union-attr]
    }
    if "first_draws" in given:
        given["draws"] = given.pop("first_draws")
    with suppress(KeyError, ValueError):  # it may name a column
        given["initiator_probability"] = float(given["initiator_probability"])
    return given | ({"years": _year_range(given["years"])} if "years" in given else {})


def _written(done: "Written") -> list[str]:
    from doe_dask.store.layout import SIMULATED_NOTICE

    projected = (
        f"Flagged projected, as resting on forecasts: {counted(done.projected_rows, 'row')}."
    )
    return [
        *[SIMULATED_NOTICE] * done.simulated,
        *[projected] * bool(done.projected_rows),
        *done.remarks,
        f"Scores {done.scores_id}. {done.hold_out}",
    ]


def _print_files(done: "Written", draws_file: str = "") -> None:
    *named, last = map(without_credentials, filter(None, [done.out, draws_file, done.codebook]))
    print(f"Wrote {', '.join(named)} and {last}")
    if done.draws:
        first, last = (without_credentials(done.draws[at]) for at in (0, -1))
        print(f"Wrote {counted(len(done.draws), 'draw')}, {first} to {last}")


@app.command()
def export(
    context: typer.Context,
    run: Scores,
    out: OutFile,
    directed: Directed = True,
    initiator_probability: Annotated[
        float | None,
        Option(metavar="P", help="Undirected: the chance that A initiates; by default 0.5."),
    ] = None,
    years: Years = None,
    states: Annotated[
        list[str] | None,
        Option("--state", help="Only pairs with this state (code, letters or name); repeatable."),
    ] = None,
    layout: Annotated[
        str, Option(metavar="doe2|doe1", help="doe1 has VictoryA, Stalemate and VictoryB.")
    ] = "doe2",
    by_state: ByState = False,
    details: Details = False,
    strength: Strength = False,
    capabilities: Capabilities = False,
    draws: Draws = False,
    first_draws: FirstDraws = None,
    relevant: Relevant = None,
    data: Data = None,
    replace: Overwrite = False,
) -> None:
    """Write the scores as one CSV, Stata or Parquet file, with a codebook."""
    done = doe_dask.export_scores(**_given(context))
    if done.states:
        print(f"Only rows with {' or '.join(done.states)}.")
    print(f"{counted(done.rows, 'row')} from {done.first_year} to {done.last_year}, {done.sides}.")
    print(*_written(done), sep="\n")
    _print_files(done)


@app.command(context_settings={"allow_extra_args": True})
def merge(
    context: typer.Context,
    run: Scores,
    table: Annotated[
        str, Argument(metavar="TABLE", help="A dyad-year a row: a file, a folder or a pattern.")
    ],
    out: OutTable,
    directed: RowOrder = None,
    lags: Lag = None,
    leads: Lead = None,
    initiator_probability: Initiator = None,
    ccode_a: KeyA = None,
    ccode_b: KeyB = None,
    ccode: Annotated[
        str | None, Option(metavar="COLUMN", help="With --states: its column.")
    ] = None,
    year: KeyYear = None,
    codes: Codes = None,
    scores: Annotated[bool, Option(help="Without them, --draws-file draws those in TABLE.")] = True,
    derived: Annotated[bool, Option(help="Add min, max, absolute difference and logs.")] = True,
    by_state: ByState = False,
    details: Details = False,
    strength: Strength = False,
    capabilities: Capabilities = False,
    draws: Draws = False,
    first_draws: FirstDraws = None,
    draws_file: Annotated[
        str | None, Option(metavar="FILE", help="Write the draws as one long table instead.")
    ] = None,
    draws_of: Annotated[
        list[str] | None,
        Option(metavar="COLUMN|all", help="The columns of that table; may be repeated."),
    ] = None,
    relevant: Relevant = None,
    data: Data = None,
    prefix: Annotated[str, Option(help="Put this before the name of each new column.")] = "",
    replace: Overwrite = False,
    as_json: AsJson = False,
    cluster: Sharing = None,
    workers: Workers = None,
) -> None:
    """Add scores to a copy of your dyad-year table, or strengths to one of state-years."""
    from doe_dask.cli.progress import shown_progress

    refuse_more_tables(context)
    with shown_progress() as listener:
        done = doe_dask.merge_scores(**_given(context, "as_json"), listener=listener)
    if as_json:
        named = ("columns", "labels", "rows", "matched", "scores_id", "keys")
        record = {
            name: getattr(done, name) for name in (*named, "drawn", "draw_count", "row_column")
        }
        print(json.dumps(record | {"messages": _merged(done), "warnings": done.notes}, indent=2))
        return
    for note in done.notes:
        typer.echo(f"warning: {note}", err=True)
    print(
        *_merged(done),
        f"Added {', '.join(done.columns) or 'no column'}",
        *done.on_draws[1:],
        sep="\n",
    )
    _print_files(done, done.draws_file)


def _merged(done: "Merged") -> list[str]:
    *states, when = done.keys
    keys = "A is {}, B is {}; {}" if states[1:] else "The state is {}"
    return [
        f"{keys.format(*states, done.sides)}. The year is from the column '{when}'.",
        *(f"{name!r} is taken for {state}." for name, state in done.settled.items()),
        f"{done.matched:,} of {counted(done.rows, 'row has', 'rows have')} scores.",
        *(f"  {cause}" for cause in done.unmatched),
        *[f"Kept {done.rows_written:,} of {counted(done.rows, 'row')}."]
        * (done.rows_written < done.rows),
        *_written(done),
    ]


@app.command()
def archive(
    context: typer.Context,
    run: RunFolder,
    out: Annotated[str, Option(metavar="FILE.zip", help="The archive to write.")],
    draws: Annotated[bool, Option("--draws", help="Put the draws in too.")] = False,
    scores: Annotated[
        Literal["csv", "dta"] | None, Option(help="Also put the scores in as one such file.")
    ] = None,
    years: Years = None,
    rows: Annotated[
        str | None, Option(metavar="TABLE", help="That file gets this table's keys, and no more.")
    ] = None,
    directed: RowOrder = None,
    lags: Lag = None,
    leads: Lead = None,
    strength: Strength = False,
    by_state: ByState = False,
    initiator_probability: Initiator = None,
    ccode_a: KeyA = None,
    ccode_b: KeyB = None,
    year: KeyYear = None,
    codes: Codes = None,
    replace: Overwrite = False,
) -> None:
    """Pack the scores into one zip to deposit or share. It holds no data and no model."""
    done = doe_dask.archive_scores(**_given(context))
    print(done.methods)
    print(
        f"Wrote {without_credentials(done.out)}: scores {done.scores_id} and {done.draws} draws, "
        f"{done.size / 1e6:,.1f} MB."
    )


@app.command()
def compare(
    context: typer.Context,
    run: Scores,
    table: Annotated[
        str, Argument(metavar="TABLE", help="Your dyad-year file, or a .toml file of studies.")
    ],
    directed: RowOrder = None,
    model: Annotated[
        str | None,
        text_option("NAME", "logit (the default), probit, mlogit, oprobit or hetprobit."),
    ] = None,
    cinc: Annotated[str | None, text_option("FORMULA", "Such as 'y ~ x + log(capratio)'.")] = None,
    doe: Annotated[
        str | None, text_option("FORMULA", "Such as 'y ~ x + pr_win_a + pr_win_b'.")
    ] = None,
    where: Annotated[
        str | None, text_option("CONDITION", "Only rows such as 'year >= 1946'.")
    ] = None,
    cluster_by: Annotated[
        str | None,
        text_option("COLUMN", "Cluster the standard errors by this; by default by dyad."),
    ] = None,
    lag: Lag = None,
    lead: Lead = None,
    initiator_probability: Initiator = None,
    codes: Codes = None,
    ccode_a: KeyA = None,
    ccode_b: KeyB = None,
    year: KeyYear = None,
    folds: Annotated[
        int | None, text_option("N", "Folds of the cross-validation; by default 10.")
    ] = None,
    repeats: Annotated[int | None, text_option("N", "Times it is repeated; by default 10.")] = None,
    seed: Annotated[int | None, text_option("N", "The seed of the folds; by default 0.")] = None,
    random_folds: Annotated[
        bool, Option("--random-folds", help="Split a cluster's rows among folds, as in the paper.")
    ] = False,
    draws: Annotated[
        int | None, text_option("N", "Draws of the scores in the standard errors; by default all.")
    ] = None,
    against: Annotated[str | None, text_option("SCORE", "The score on the figure's axis.")] = None,
    out: Annotated[
        list[str] | None,
        text_option(
            "FILE", "Write tables (.txt, .csv, .tex) or the figure (.png, .pdf, .svg); repeatable."
        ),
    ] = None,
    replace: Overwrite = False,
    as_json: AsJson = False,
    cluster: Cluster = "local",
    workers: Workers = None,
) -> None:
    """Does my model fit better with DOE scores than with CINC?"""
    from doe_dask.cli.progress import shown_progress
    from doe_dask.compare import estimate_tables, fit_tables, specification
    from doe_dask.scores.sides import WHICH_DIRECTION

    given = _given(context, "run", "table", "out", "replace", "as_json", "cluster", "workers")
    if several := table.lower().endswith(".toml"):
        if given:
            raise InputError(f"With a file of studies, set {', '.join(given)} in that file.")
        studies = specification.read_studies(table)
    elif directed is None:
        raise InputError(WHICH_DIRECTION)
    elif cinc is None or doe is None:
        raise InputError("Give both formulas, as in --cinc 'y ~ ratio' --doe 'y ~ pr_win_a'.")
    else:
        studies = [specification.specify({"table": table} | given)]
    if out:
        fit_tables.plan_outputs(out, studies, replace=replace)
    with shown_progress() as listener:
        given |= {"cluster": cluster, "workers": workers, "listener": listener}
        if several:
            results = doe_dask.compare_studies(run, table, **given)
        else:
            results = [doe_dask.compare_models(run, table, **given)]
    if as_json:
        records = [fit_tables.as_record(result) for result in results]
        print(json.dumps(records if several else records[0], indent=2))
    else:
        details = "" if several else estimate_tables.details(results[0]) + "\n"
        print(details + fit_tables.as_text(results), end="")
    if out:
        written = doe_dask.write_comparisons(results, out, replace=replace)
        print(without_credentials(f"Wrote {', '.join(written)}"), file=sys.stderr)
