"""`doe compare`."""

import json
import sys
from typing import Annotated, Any

import typer
from typer import Argument, Option

import doe_dask
from doe_dask.cli import exchange
from doe_dask.cli.options import AsJson, Cluster, Codes, Overwrite, Scores, Workers
from doe_dask.common.messages import InputError, without_credentials

app = typer.Typer()


def _text(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help)


@app.command()
def compare(
    run: Scores,
    table: Annotated[
        str, Argument(metavar="TABLE", help="Your dyad-year file, or a .toml file of studies.")
    ],
    directed: exchange.RowOrder = None,
    model: Annotated[
        str | None, _text("NAME", "logit (the default), probit, mlogit, oprobit or hetprobit.")
    ] = None,
    cinc: Annotated[str | None, _text("FORMULA", "Such as 'y ~ x + log(capratio)'.")] = None,
    doe: Annotated[str | None, _text("FORMULA", "Such as 'y ~ x + pr_win_a + pr_win_b'.")] = None,
    where: Annotated[str | None, _text("CONDITION", "Only rows such as 'year >= 1946'.")] = None,
    cluster_by: Annotated[
        str | None, _text("COLUMN", "Cluster the standard errors by this; by default by dyad.")
    ] = None,
    lag: exchange.Lag = None,
    lead: exchange.Lead = None,
    initiator_probability: exchange.Initiator = None,
    codes: Codes = None,
    ccode_a: exchange.KeyA = None,
    ccode_b: exchange.KeyB = None,
    year: exchange.KeyYear = None,
    folds: Annotated[
        int | None, _text("N", "Folds of the cross-validation; by default 10.")
    ] = None,
    repeats: Annotated[int | None, _text("N", "Times it is repeated; by default 10.")] = None,
    seed: Annotated[int | None, _text("N", "The seed of the folds; by default 0.")] = None,
    random_folds: Annotated[
        bool, Option("--random-folds", help="Split a cluster's rows among folds, as in the paper.")
    ] = False,
    draws: Annotated[
        int | None, _text("N", "Draws of the scores in the standard errors; by default all.")
    ] = None,
    against: Annotated[str | None, _text("SCORE", "The score on the figure's axis.")] = None,
    out: Annotated[
        list[str] | None,
        _text(
            "FILE", "Write tables (.txt, .csv, .tex) or the figure (.png, .pdf, .svg); repeatable."
        ),
    ] = None,
    replace: Overwrite = False,
    as_json: AsJson = False,
    cluster: Cluster = "local",
    workers: Workers = None,
) -> None:
    """Does my model fit better with DOE scores than with CINC?"""
    options = {
        "directed": directed,
        "model": model,
        "cinc": cinc,
        "doe": doe,
        "where": where,
        "cluster_by": cluster_by,
        "lag": lag,
        "lead": lead,
        "initiator_probability": exchange.number_or_column(initiator_probability),
        "codes": codes,
        "ccode_a": ccode_a,
        "ccode_b": ccode_b,
        "year": year,
        "folds": folds,
        "repeats": repeats,
        "seed": seed,
        "random_folds": random_folds or None,
        "draws": draws,
        "against": against,
    }
    given = {key: value for key, value in options.items() if value is not None}
    several = table.lower().endswith(".toml")
    _check_options(given, several)
    _check_outputs(table, given, out or [], replace)
    results = _compared(run, table, given, {"cluster": cluster, "workers": workers})
    _show(results, several, as_json)
    if out:
        written = doe_dask.write_comparisons(results, out, replace=replace)
        print(without_credentials(f"Wrote {', '.join(written)}"), file=sys.stderr)


def _check_options(given: dict[str, Any], several: bool) -> None:
    if several and given:
        raise InputError(f"With a file of studies, set {', '.join(given)} in that file.")
    if not several:
        from doe_dask.scores.sides import WHICH_DIRECTION

        if "directed" not in given:
            raise InputError(WHICH_DIRECTION)
        if not {"cinc", "doe"} <= set(given):
            raise InputError("Give both formulas, as in --cinc 'y ~ ratio' --doe 'y ~ pr_win_a'.")


def _check_outputs(table: str, given: dict[str, Any], outs: list[str], replace: bool) -> None:
    from doe_dask.compare.fit_tables import plan_outputs
    from doe_dask.compare.specification import read_studies, specify

    studies = [specify({"table": table} | given)] if given else read_studies(table)
    if outs:
        plan_outputs(outs, studies, replace=replace)


def _compared(run: str, table: str, given: dict[str, Any], cluster: dict[str, Any]) -> list[Any]:
    from doe_dask.cli.progress import shown_progress

    with shown_progress() as listener:
        if given:
            return [doe_dask.compare_models(run, table, **given, **cluster, listener=listener)]
        return doe_dask.compare_studies(run, table, **cluster, listener=listener)


def _show(results: list[Any], several: bool, as_json: bool) -> None:
    from doe_dask.compare import estimate_tables, fit_tables

    if as_json:
        records = [fit_tables.as_record(result) for result in results]
        print(json.dumps(records if several else records[0], indent=2))
        return
    if not several:
        print(estimate_tables.details(results[0]))
    print(fit_tables.as_text(results), end="")
