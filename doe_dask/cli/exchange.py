"""`doe export` and `doe merge`."""

import re
from typing import Annotated

import typer
from typer import Argument, Option

import doe_dask
from doe_dask.cli.options import Overwrite, RunFolder
from doe_dask.errors import InputError

app = typer.Typer()

OutFile = Annotated[str, Option(metavar="FILE", help="Ends in .csv, .dta or .parquet.")]
Directed = Annotated[
    bool | None,
    Option("--directed/--undirected", help="Whether the first state of a row is the initiator."),
]
Lag = Annotated[int, Option(metavar="K", help="Give year t the scores of t - K, as NAME_lagK.")]
Initiator = Annotated[
    str | None,
    Option(metavar="P|COLUMN", help="Undirected: the chance that A initiates; by default 0.5."),
]
KeyA = Annotated[str | None, Option(metavar="COLUMN", help="The column of A's COW code.")]
KeyB = Annotated[str | None, Option(metavar="COLUMN", help="The column of B's COW code.")]
KeyYear = Annotated[str | None, Option(metavar="COLUMN", help="The column of the year.")]
Details = Annotated[bool, Option("--details", help="Add the imputed flag, sd_* and distance.")]


def chosen_direction(directed: bool | None) -> bool:
    if directed is None:
        raise InputError(
            "Say --directed if the first state of each row is the (would-be) initiator, "
            "and --undirected if not."
        )
    return directed


def number_or_column(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def _year_range(text: str) -> range:
    if not (found := re.fullmatch(r"(\d{4})(?:[-:](\d{4}))?", text.strip())):
        raise InputError(f"--years takes a year or a range such as 1946-2000, not {text!r}.")
    return range(int(found[1]), int(found[2] or found[1]) + 1)


def _print_flags(simulated: bool, projected_rows: int) -> None:
    from doe_dask.store.layout import SIMULATED_NOTICE

    if simulated:
        print(SIMULATED_NOTICE)
    if projected_rows:
        print(f"{projected_rows:,} rows rest on forecast capabilities and are flagged projected.")


@app.command()
def export(
    run: RunFolder,
    out: OutFile,
    directed: Annotated[
        bool, Option("--directed/--undirected", help="Whether A is the initiator.")
    ] = True,
    initiator_probability: Annotated[
        float | None,
        Option(metavar="P", help="Undirected: the chance that A initiates; by default 0.5."),
    ] = None,
    years: Annotated[str | None, Option(metavar="FIRST-LAST", help="Only these years.")] = None,
    state: Annotated[
        list[str] | None,
        Option(help="Only pairs with this state (code, abbreviation or name); may be repeated."),
    ] = None,
    layout: Annotated[
        str, Option(metavar="doe2|doe1", help="doe1 has VictoryA, Stalemate and VictoryB.")
    ] = "doe2",
    details: Details = False,
    replace: Overwrite = False,
) -> None:
    """Write the scores as one CSV, Stata or Parquet file, with a codebook."""
    done = doe_dask.export_scores(
        run,
        out,
        directed=directed,
        initiator_probability=initiator_probability,
        years=None if years is None else _year_range(years),
        states=state or (),
        layout=layout,
        details=details,
        replace=replace,
    )
    from doe_dask.wording import without_credentials

    _print_flags(done.simulated, done.projected_rows)
    print(f"{done.rows:,} rows from {done.first_year} to {done.last_year}, {done.sides}.")
    print(without_credentials(f"Wrote {done.out} and {done.codebook}"))


@app.command()
def merge(
    run: RunFolder,
    table: Annotated[str, Argument(metavar="TABLE", help="Your file, a dyad-year a row.")],
    out: OutFile,
    directed: Directed = None,
    lag: Lag = 0,
    initiator_probability: Initiator = None,
    ccode_a: KeyA = None,
    ccode_b: KeyB = None,
    year: KeyYear = None,
    derived: Annotated[bool, Option(help="Add min, max, absolute difference and logs.")] = True,
    details: Details = False,
    prefix: Annotated[str, Option(help="Put this before the name of each new column.")] = "",
    replace: Overwrite = False,
) -> None:
    """Add scores to a copy of your dyad-year table."""
    from doe_dask.wording import without_credentials

    done = doe_dask.merge_scores(
        run,
        table,
        out,
        directed=chosen_direction(directed),
        lag=lag,
        initiator_probability=number_or_column(initiator_probability),
        ccode_a=ccode_a,
        ccode_b=ccode_b,
        year=year,
        derived=derived,
        details=details,
        replace=replace,
        prefix=prefix,
    )
    _print_flags(done.simulated, done.projected_rows)
    a, b, when = done.keys
    print(f"A is {a}, B is {b}; {done.sides}. Scores are those of {when}", end="")
    print(f" - {lag}." if lag else ".")
    print(f"{done.matched:,} of {done.rows:,} rows have scores.")
    for cause in done.unmatched:
        print(f"  {cause}")
    for note in done.notes:
        typer.echo(f"warning: {note}", err=True)
    print(f"Added {', '.join(done.columns)}")
    print(f"Wrote {without_credentials(done.out)}")
