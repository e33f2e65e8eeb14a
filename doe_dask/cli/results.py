"""The commands that read a finished run."""

from typing import Annotated

import typer

import doe_dask
from doe_dask.cli.options import RunFolder

app = typer.Typer()
_STATE = "A COW code, abbreviation or name."


@app.command()
def show(
    run: RunFolder,
    a: Annotated[str, typer.Argument(metavar="A", help=_STATE)],
    b: Annotated[str, typer.Argument(metavar="B", help=_STATE)],
    year: Annotated[list[int] | None, typer.Option(help="Only this year; may be repeated.")] = None,
    directed: Annotated[
        bool, typer.Option("--directed/--undirected", help="Whether A is the initiator.")
    ] = True,
) -> None:
    """Print the scores of one pair of states."""
    from doe_dask.cli.summaries import text_table
    from doe_dask.store.layout import SIMULATED_NOTICE

    scores = doe_dask.show_dyad(run, a, b, directed=directed, years=year)
    if "simulated" in scores:
        print(SIMULATED_NOTICE)
    print("Directed: A initiates." if directed else "Undirected: either side may initiate.")
    print(text_table(scores.drop(columns="simulated", errors="ignore")))


@app.command()
def report(run: RunFolder) -> None:
    """Draw the report again."""
    print(f"Wrote {doe_dask.draw_report(run)}")
