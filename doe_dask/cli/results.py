"""The commands that read a finished run."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

import doe_dask
from doe_dask.cli.options import (
    AsJson,
    Codes,
    Directed,
    OutTable,
    Overwrite,
    RunFolder,
    Scores,
    Sharing,
    Workers,
    refuse_more_tables,
)
from doe_dask.common.messages import counted

app = typer.Typer()
_STATE = "A COW code, abbreviation or name, or a coalition such as USA+UKG."
Trust = Annotated[
    list[str] | None, typer.Option(metavar="MODULE", help="Your module that has an estimator.")
]
_ORDER = {True: "Directed: A initiates.", False: "Undirected: either side may initiate."}


@app.command()
def show(
    run: Scores,
    a: Annotated[str, typer.Argument(metavar="A", help=_STATE)],
    b: Annotated[str, typer.Argument(metavar="B", help=_STATE)],
    year: Annotated[list[int] | None, typer.Option(help="Only this year; may be repeated.")] = None,
    directed: Directed = True,
    trust: Trust = None,
) -> None:
    """Print the scores of one pair of states."""
    from doe_dask.cli.summaries import text_table
    from doe_dask.store.layout import SIMULATED_NOTICE

    opened = doe_dask.open_run(run)
    scores = doe_dask.show_dyad(opened, a, b, directed=directed, years=year, trust=trust or ())
    if "simulated" in scores:
        print(SIMULATED_NOTICE)
    print("A is {}, and B is {}.".format(*scores.attrs["sides"]))
    print(_ORDER[directed])
    print(opened.manifest.hold_out_notice)
    if "change_if_decided" in scores:
        from doe_dask.scores.what_if import why_no_errors

        a, b = (side.split(" + ")[0] for side in scores.attrs["sides"])
        change = f"The change is from {a} against {b}, the first-named members, alone."
        print(change, *why_no_errors(opened), sep="\n")
    has_errors = any(column.name.startswith("se_") for column in opened.columns)
    # Beside standard errors, the far smaller spread over imputations would only mislead.
    hidden = "^(simulated|sd_)" if has_errors else "^simulated"
    print(text_table(scores.drop(columns=scores.filter(regex=hidden).columns)))


@app.command()
def explain(
    run: RunFolder,
    a: Annotated[str, typer.Argument(metavar="A", help=_STATE)],
    b: Annotated[str, typer.Argument(metavar="B", help=_STATE)],
    year: Annotated[int, typer.Option(help="The year of the score.")],
    directed: Directed = True,
    trust: Trust = None,
    as_json: AsJson = False,
) -> None:
    """Split one score into the part of each input and that of the initiator."""
    from doe_dask.cli.summaries import explanation_summary

    opened = doe_dask.open_run(run)
    found = doe_dask.explain_dyad(opened, a, b, year, directed=directed, trust=trust or ())
    if as_json:
        print(json.dumps(asdict(found), indent=2))
    else:
        print(explanation_summary(opened, found, _ORDER[directed]))


@app.command()
def report(run: RunFolder) -> None:
    """Draw the report again."""
    print(f"Wrote {doe_dask.draw_report(run)}")


@app.command(context_settings={"allow_extra_args": True})
def score(
    context: typer.Context,
    run: RunFolder,
    table: Annotated[
        str,
        typer.Argument(
            metavar="TABLE", help="A year and two states a row: a file, a folder or a pattern."
        ),
    ],
    out: OutTable,
    directed: Directed = True,
    ccode_a: Annotated[str | None, typer.Option(help="The column of A's codes.")] = None,
    ccode_b: Annotated[str | None, typer.Option(help="The column of B's codes.")] = None,
    year: Annotated[str | None, typer.Option(help="The column of years.")] = None,
    codes: Codes = None,
    trust: Trust = None,
    replace: Overwrite = False,
    cluster: Sharing = None,
    workers: Workers = None,
) -> None:
    """Apply the stored ensemble to your own rows, real or hypothetical."""
    from doe_dask.cli.progress import shown_progress
    from doe_dask.job.input_schema import Keys
    from doe_dask.scores.what_if import why_no_errors
    from doe_dask.store.layout import SIMULATED_NOTICE

    refuse_more_tables(context)
    keys = Keys(ccode_a=ccode_a, ccode_b=ccode_b, year=year)
    opened = doe_dask.open_run(run)
    with shown_progress() as listener:
        result = doe_dask.score_table(
            opened,
            table,
            out,
            directed=directed,
            keys=keys,
            codes=codes,
            trust=trust or (),
            replace=replace,
            cluster=cluster,
            workers=workers,
            listener=listener,
            keep=False,
        )
    if opened.manifest.simulated:
        print(SIMULATED_NOTICE)
    print(_ORDER[directed], *why_no_errors(opened), sep="\n")
    if result.layout.members > 1 and opened.manifest.outcomes.has_winner:
        print("A coalition's change is from the two sides' first-named members alone.")
    for name, state in result.settled.items():
        print(f"{name!r} is taken for {state}.")
    for column, count in result.given.items():
        rows = f"{count:,} of {counted(result.rows, 'row')}"
        print(f"{column}: taken from your table; it differs from the run's data in {rows}.")
    for note in result.notes:
        typer.echo(f"warning: {note}", err=True)
    print(
        f"Wrote {out}: {counted(result.rows, 'row')}, {result.imputed:,} with an imputed input, "
        f"{result.far:,} far from any training event (distance over 1)."
    )
