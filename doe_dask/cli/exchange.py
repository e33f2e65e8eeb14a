"""`doe export`, `doe merge` and `doe archive`."""

import json
import re
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

import doe_dask
from doe_dask.cli.options import AsJson, Codes, Data, Directed, Overwrite, RunFolder, Scores
from doe_dask.common.messages import InputError, without_credentials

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
    Option(metavar="K", help="Give year t the scores of t - K, as NAME_lagK; may be repeated."),
]
Lead = Annotated[
    list[int] | None,
    Option(metavar="K", help="Give year t the scores of t + K, as NAME_leadK; may be repeated."),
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


def number_or_column(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def _year_range(text: str | None) -> range | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"(\d{4})(?:[-:](\d{4}))?", text.strip())):
        raise InputError(f"--years takes a year or a range such as 1946-2000, not {text!r}.")
    return range(int(found[1]), int(found[2] or found[1]) + 1)


def _draws(draws: bool, first_draws: int | None) -> bool | int:
    return draws if first_draws is None else first_draws


def _written(done: "Written") -> list[str]:
    from doe_dask.store.layout import SIMULATED_NOTICE

    projected = (
        f"{done.projected_rows:,} rows rest on forecast capabilities and are flagged projected."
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
    years: Years = None,
    state: Annotated[
        list[str] | None,
        Option(help="Only pairs with this state (code, abbreviation or name); may be repeated."),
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
    done = doe_dask.export_scores(
        run,
        out,
        directed=directed,
        initiator_probability=initiator_probability,
        years=_year_range(years),
        states=state or (),
        layout=layout,
        by_state=by_state,
        details=details,
        strength=strength,
        capabilities=capabilities,
        draws=_draws(draws, first_draws),
        relevant=relevant,
        data=data,
        replace=replace,
    )
    if done.states:
        print(f"Only rows with {' or '.join(done.states)}.")
    print(f"{done.rows:,} rows from {done.first_year} to {done.last_year}, {done.sides}.")
    print(*_written(done), sep="\n")
    _print_files(done)


@app.command()
def merge(
    run: Scores,
    table: Annotated[str, Argument(metavar="TABLE", help="Your file, a dyad-year a row.")],
    out: OutFile,
    directed: RowOrder = None,
    lag: Lag = None,
    lead: Lead = None,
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
) -> None:
    """Add scores to a copy of your dyad-year table, or strengths to one of state-years."""
    done = doe_dask.merge_scores(
        run,
        table,
        out,
        directed=directed,
        lag=lag or (),
        leads=lead or (),
        ccode=ccode,
        scores=scores,
        draws_file=draws_file,
        draws_of=draws_of or (),
        initiator_probability=number_or_column(initiator_probability),
        ccode_a=ccode_a,
        ccode_b=ccode_b,
        year=year,
        codes=codes,
        derived=derived,
        by_state=by_state,
        details=details,
        strength=strength,
        capabilities=capabilities,
        draws=_draws(draws, first_draws),
        relevant=relevant,
        data=data,
        replace=replace,
        prefix=prefix,
    )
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
        f"{done.matched:,} of {done.rows:,} rows have scores.",
        *(f"  {cause}" for cause in done.unmatched),
        *[f"Kept {done.rows_written:,} of the {done.rows:,} rows."]
        * (done.rows_written < done.rows),
        *_written(done),
    ]


@app.command()
def archive(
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
    lag: Lag = None,
    lead: Lead = None,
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
    options: dict[str, Any] = {
        "directed": directed,
        "lags": lag,
        "leads": lead,
        "strength": strength or None,
        "by_state": by_state or None,
        "initiator_probability": number_or_column(initiator_probability),
        "ccode_a": ccode_a,
        "ccode_b": ccode_b,
        "year": year,
        "codes": codes,
    }
    done = doe_dask.archive_scores(
        run,
        out,
        draws=draws,
        scores=scores,
        years=_year_range(years),
        rows=rows,
        replace=replace,
        **{key: value for key, value in options.items() if value is not None},
    )
    print(done.methods)
    print(
        f"Wrote {without_credentials(done.out)}: scores {done.scores_id} and {done.draws} draws, "
        f"{done.size / 1e6:,.1f} MB."
    )
