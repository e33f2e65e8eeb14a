"""`doe export`, `doe merge` and `doe archive`."""

import re
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

import doe_dask
from doe_dask.cli.options import Codes, Data, Directed, Overwrite, RunFolder, Scores
from doe_dask.common.messages import InputError

if TYPE_CHECKING:
    from doe_dask.scores.export import Exported
    from doe_dask.scores.merge import Merged

app = typer.Typer()

OutFile = Annotated[str, Option(metavar="FILE", help="Ends in .csv, .dta or .parquet.")]
RowOrder = Annotated[
    bool | None,
    Option("--directed/--undirected", help="Whether the first state of a row is the initiator."),
]
Lag = Annotated[int, Option(metavar="K", help="Give year t the scores of t - K, as NAME_lagK.")]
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


def _draws(draws: bool, first_draws: int | None) -> bool | int:
    return draws if first_draws is None else first_draws


def _print_written(done: "Exported | Merged") -> None:
    from doe_dask.common.messages import without_credentials
    from doe_dask.store.layout import SIMULATED_NOTICE

    if done.simulated:
        print(SIMULATED_NOTICE)
    if done.projected_rows:
        print(
            f"{done.projected_rows:,} rows rest on forecast capabilities and are flagged projected."
        )
    if done.relevance:
        print(done.relevance)
    print(f"Scores {done.scores_id}. {done.hold_out}")
    print(f"Wrote {without_credentials(done.out)} and {without_credentials(done.codebook)}")
    if done.draws:
        first, last = (without_credentials(done.draws[at]) for at in (0, -1))
        print(f"Wrote {len(done.draws)} draw(s), {first} to {last}")


@app.command()
def export(
    run: Scores,
    out: OutFile,
    directed: Directed = True,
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
    draws: Draws = False,
    first_draws: FirstDraws = None,
    relevant: Relevant = None,
    data: Data = None,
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
        draws=_draws(draws, first_draws),
        relevant=relevant,
        data=data,
        replace=replace,
    )
    if done.states:
        print(f"Only pairs with {' or '.join(done.states)}.")
    print(f"{done.rows:,} rows from {done.first_year} to {done.last_year}, {done.sides}.")
    _print_written(done)


@app.command()
def merge(
    run: Scores,
    table: Annotated[str, Argument(metavar="TABLE", help="Your file, a dyad-year a row.")],
    out: OutFile,
    directed: RowOrder = None,
    lag: Lag = 0,
    initiator_probability: Initiator = None,
    ccode_a: KeyA = None,
    ccode_b: KeyB = None,
    year: KeyYear = None,
    codes: Codes = None,
    derived: Annotated[bool, Option(help="Add min, max, absolute difference and logs.")] = True,
    details: Details = False,
    draws: Draws = False,
    first_draws: FirstDraws = None,
    relevant: Relevant = None,
    data: Data = None,
    prefix: Annotated[str, Option(help="Put this before the name of each new column.")] = "",
    replace: Overwrite = False,
) -> None:
    """Add scores to a copy of your dyad-year table."""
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
        codes=codes,
        derived=derived,
        details=details,
        draws=_draws(draws, first_draws),
        relevant=relevant,
        data=data,
        replace=replace,
        prefix=prefix,
    )
    a, b, when = done.keys
    print(f"A is {a}, B is {b}; {done.sides}. The year is from the column '{when}'", end="")
    print(f", less {lag}." if lag else ".")
    for name, state in done.settled.items():
        print(f"{name!r} is taken for {state}.")
    print(f"{done.matched:,} of {done.rows:,} rows have scores.")
    for cause in done.unmatched:
        print(f"  {cause}")
    for note in done.notes:
        typer.echo(f"warning: {note}", err=True)
    print(f"Added {', '.join(done.columns)}")
    if done.rows_written < done.rows:
        print(f"Kept {done.rows_written:,} of the {done.rows:,} rows.")
    _print_written(done)


@app.command()
def archive(
    run: RunFolder,
    out: Annotated[str, Option(metavar="FILE.zip", help="The archive to write.")],
    draws: Annotated[bool, Option("--draws", help="Put the draws in too.")] = False,
    replace: Overwrite = False,
) -> None:
    """Pack the scores into one zip to deposit or share. It holds no data and no model."""
    from doe_dask.common.messages import without_credentials

    done = doe_dask.archive_scores(run, out, draws=draws, replace=replace)
    print(done.methods)
    print(
        f"Wrote {without_credentials(done.out)}: scores {done.scores_id} and {done.draws} draws, "
        f"{done.size / 1e6:,.1f} MB."
    )
